//! Which files are a table's own, so that making, cleaning and dropping it harm no others.

use std::path::Path;

use colfmt_common::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::store::{BACKFILL, DATA, DELETIONS, INDEXES, TRANSACTIONS, TREE, TableStore, VERSIONS};
use crate::directory::listing::{enclosing_table, is_named_parquet};
use crate::format::TableFormat;

/// The folders in which a write puts its files.
pub(super) const WRITTEN: [&str; 6] = [BACKFILL, DATA, DELETIONS, INDEXES, TRANSACTIONS, VERSIONS];

/// Whether a table could have a file at `path`, apart from its manifests. Nothing that another
/// table in one of these folders has is at such a path.
pub(super) fn is_written_by_lance(path: &str) -> bool {
    let is_named = |name: &str, endings: &[&str]| {
        name.starts_with(".colfmt-") || endings.iter().any(|ending| name.ends_with(ending))
    };
    match path.split('/').collect::<Vec<_>>()[..] {
        [DATA, name] => is_named(name, &[".lance"]),
        [DATA, _, name] => name.ends_with(".blob"),
        [BACKFILL, _, name] => is_named(name, &[".arrows"]),
        [DELETIONS, name] => is_named(name, &[".arrow", ".bin"]),
        [TRANSACTIONS, name] => is_named(name, &[".txn"]),
        [VERSIONS, name] => is_named(name, &[]),
        [INDEXES, id, _, ..] => Uuid::parse_str(id).is_ok(),
        _ => false,
    }
}

fn is_hidden(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('.'))
}

/// Whether the file at `path` may be of a table's first write, running or interrupted.
fn is_of_first_write(path: &str) -> bool {
    let stem = |name: &str| name.split(['.', '/']).next().unwrap_or_default().to_owned();
    let is_random =
        |stem: String| stem.len() >= 32 && stem.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    match path.split_once('/') {
        _ if is_hidden(path) => true,
        Some((DATA, name)) => is_random(stem(name)),
        Some((VERSIONS, _)) => true,
        _ => path.starts_with(TRANSACTIONS) && is_written_by_lance(path),
    }
}

impl TableStore {
    /// A file or a folder here that no write of a first version has made.
    fn other_data(&self) -> Result<Option<String>> {
        for entry in self.list("")? {
            let other = match entry.is_folder {
                true if WRITTEN.contains(&entry.name.as_str()) => {
                    let mut paths = self.own_files(&entry.name)?.into_iter().map(|file| file.name);
                    paths.find(|path| !is_of_first_write(path))
                }
                false if is_hidden(&entry.name) => None,
                _ => Some(entry.name),
            };
            if other.is_some() {
                return Ok(other);
            }
        }
        Ok(None)
    }

    /// Refuses to start a table among other data, which a cleanup or a drop would then delete, or
    /// where another table's upkeep would delete it.
    pub(super) fn check_vacant(&self) -> Result<()> {
        if let Some((format, root)) = enclosing_table(self.root())?
            && format != TableFormat::Lance
        {
            return Err(Error::invalid(format_args!(
                "it would lie inside {format}, {root}, whose upkeep removes files that it does not \
                 list; put it beside that"
            )));
        }
        match self.other_data()? {
            // Another writer has just made the table, and the commit will find that out.
            Some(_) if self.is_table()? => Ok(()),
            Some(other) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format_args!(
                    "it holds other data, such as {other:?}; a table needs its own folder"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Whether all that is here was left by a creation that did not end.
    pub fn is_unfinished(&self) -> Result<bool> {
        let exists = !self.list("")?.is_empty() || self.root().as_path().is_some_and(Path::is_dir);
        Ok(exists && self.other_data()?.is_none())
    }

    /// Deletes the table and its folder, unless it has a branch, or another table or a Parquet file
    /// lies inside.
    pub fn destroy(&self) -> Result<()> {
        let files = self.own_files("")?;
        let paths = files.iter().map(|file| file.name.trim_start_matches('/'));
        let mut inner =
            paths.filter(|path| !Path::new(path).starts_with(TREE) && path.ends_with(".manifest"));
        if let Some((inner, _)) = inner.find_map(|path| path.split_once(&format!("/{VERSIONS}/"))) {
            let cause = format_args!("it holds another table, {inner:?}; drop or move that first");
            return Err(Error::invalid(cause).with_file(self));
        }
        if let Some(file) = files.iter().find(|file| is_named_parquet(&file.name)) {
            let name = file.name.trim_start_matches('/');
            let cause = format_args!("it holds {name:?}, which a table may link; move that first");
            return Err(Error::invalid(cause).with_file(self));
        }
        let versions = self.versions()?;
        let store = self.clone().opened().unwrap_or_else(|_| self.clone());
        if let Some(name) =
            store.branch().map(str::to_owned).or(store.branches()?.pop().map(|it| it.name))
        {
            let cause = format_args!("the branch {name:?} needs its files; delete that first");
            return Err(Error::invalid(cause).with_file(self));
        }
        self.delete_manifests(versions.numbers.iter().map(|&it| versions.path(it)).collect())?;
        self.call(|| self.root().delete_folder())
    }
}
