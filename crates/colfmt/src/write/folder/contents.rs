//! What a destination holds, and whether that is one dataset that a write may change.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::PathBuf;

use arrow_schema::{Schema, SchemaRef};
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_common::threads::map_parallel;
use colfmt_io::pattern::is_hidden;
use colfmt_io::storage::{Entry, Location};
use colfmt_table::directory::hive;
use colfmt_table::directory::listing::{
    enclosing_table, is_data, is_named_parquet, list_outside_tables,
};
use colfmt_table::directory::markers::{FileStamp, MarkedWrite, WriteId};
use colfmt_table::directory::split_name;
use colfmt_table::format::TableFormat;
use colfmt_table::open::{Opener, threads_for};
use rustix::fs::{Access, access};

use crate::write::sources::Sources;
use crate::{Error, OpenOptions, Result, Session};

const LANCE_VERSIONS: &str = "_versions";

/// Files in which other writers sum up a dataset.
const SUMMARIES: [&str; 3] = ["_metadata", "_common_metadata", "_SUCCESS"];

pub struct Contents {
    /// The files that a reader would take.
    pub data: Vec<Entry>,
    /// Summaries, checksums and key material of those.
    sidecars: Vec<Entry>,
    pub writes: BTreeMap<WriteId, MarkedWrite>,
    /// The folders in it that may be linked tables, none of whose files a reader would take.
    inner_tables: BTreeSet<String>,
}

impl Contents {
    /// It fails if `folder` is a table, holds one or lies in one.
    pub fn list(folder: &Location) -> Result<Self> {
        let inner_tables = RefCell::new(BTreeSet::new());
        let keep = |path: &str| {
            let (parent, name) = split_name(path);
            if name == LANCE_VERSIONS {
                inner_tables.borrow_mut().insert(parent.to_owned());
            }
            !is_hidden(name) || is_sidecar(name)
        };
        let refusal = |format, root: &Location| Some(of_a_table(format, root));
        let marked = list_outside_tables(folder, &keep, &|_| true, &refusal)?;
        let (sidecars, mut data): (Vec<_>, Vec<_>) =
            marked.files.into_iter().partition(|file| is_sidecar(split_name(&file.name).1));
        data.retain(is_data);
        Ok(Self { data, sidecars, writes: marked.writes, inner_tables: inner_tables.into_inner() })
    }

    /// Fails if the `removed` files of `folder` may be those of a table that lies in it, or are
    /// those of one that the rows come from.
    pub(super) fn check_unneeded(
        &self,
        folder: &Location,
        removed: &[Entry],
        sources: &Sources,
    ) -> Result<()> {
        for path in self.inner_tables.iter().filter(|_| !removed.is_empty()) {
            let root = folder.join(path.trim_end_matches('/'));
            if TableFormat::by_child(&root, LANCE_VERSIONS)?.is_some() {
                return Err(Error::invalid(format_args!(
                    "the folder is left as it is: it holds the table {root}, which may link the \
                     files that would be replaced; write to another folder"
                )));
            }
        }
        sources.check_unneeded(removed.iter().map(|file| &file.location))
    }

    /// The sidecars that are false once files are added and `removed` are gone.
    pub fn stale_sidecars(&self, removed: &[Entry], is_all: bool) -> Vec<Entry> {
        let checksum = |path: &str| {
            let (folder, name) = split_name(path);
            format!("{folder}.{name}.crc")
        };
        let summaries = &SUMMARIES[..2];
        let gone = removed.iter().map(|file| &*file.name).chain(summaries.iter().copied());
        let checksums: HashSet<String> = gone.map(checksum).collect();
        let material: HashSet<String> =
            removed.iter().map(|file| KeyMaterialFile::path_for(&file.name)).collect();
        let is_stale = |file: &&Entry| match KeyMaterialFile::has_name(split_name(&file.name).1) {
            // The rest may be that of new files.
            true => material.contains(&file.name),
            false => is_all || summaries.contains(&&*file.name) || checksums.contains(&file.name),
        };
        self.sidecars.iter().filter(is_stale).cloned().collect()
    }

    /// The data files that `other` lacks, or has with another content.
    pub fn data_not_in(&self, other: &Self) -> Vec<Entry> {
        let stamp = |file: &Entry| (FileStamp::new(&*file.name, file), file.modified);
        let known: HashSet<_> = other.data.iter().map(stamp).collect();
        self.data.iter().filter(|file| !known.contains(&stamp(file))).cloned().collect()
    }
}

/// Fails if there is a file here, and it lies in a table.
pub fn check_not_of_a_table(file: &Location) -> Result<()> {
    let table = if file.is_file()? { enclosing_table(file)? } else { None };
    table.map_or(Ok(()), |(format, root)| Err(of_a_table(format, &root)))
}

fn of_a_table(format: TableFormat, root: &Location) -> Error {
    Error::invalid(format_args!("{root} is {format}, whose files must not be changed one by one"))
}

fn is_sidecar(name: &str) -> bool {
    SUMMARIES.contains(&name)
        || KeyMaterialFile::has_name(name)
        || (name.starts_with('.') && name.ends_with(".crc"))
}

/// The partition keys that all of `files` have. It fails if their folders are not one dataset's.
pub fn common_keys(files: &[Entry]) -> Result<Vec<String>> {
    let keys_of = |file: &Entry| -> Result<Vec<String>> {
        let mut folders = split_name(&file.name).0.split_terminator('/');
        if folders.any(|folder| !folder.contains('=')) {
            return Err(other_data(file, "is in a folder that is not named key=value"));
        }
        Ok(hive::parse(&file.name).into_iter().map(|(key, _)| key).collect())
    };
    let Some(last) = files.last() else { return Ok(Vec::new()) };
    let keys = keys_of(last)?;
    for file in files {
        if keys_of(file)? != keys {
            return Err(other_data(file, &format!("is not partitioned as {:?} is", last.name)));
        }
    }
    Ok(keys)
}

/// Fails unless `files` are one Parquet dataset, which rows with the columns `new` may replace.
pub fn check_one_dataset(files: &[Entry], session: &Session, new: Option<&Schema>) -> Result<()> {
    // The one file of a dataset without rows has no partition, and stays when another tool's come.
    let has_partitions = files.iter().any(|file| file.name.contains('/'));
    let is_placeholder = |file: &&Entry| {
        has_partitions && file.name.starts_with("part-") && !file.name.contains('/')
    };
    common_keys(&Vec::from_iter(files.iter().filter(|file| !is_placeholder(file)).cloned()))?;

    let is_remote = files.first().is_some_and(|file| file.location.is_remote());
    let opener = Opener::new(OpenOptions::new().session(session).settings);
    let with_schema = |file: &Entry| match opener.listed(file) {
        Ok(member) => Ok(Some((file.clone(), member.fragment.schema().clone()))),
        // A damaged dataset may be replaced.
        Err(_) if is_named_parquet(&file.name) => Ok(None),
        Err(_) => Err(other_data(file, "is not Parquet")),
    };
    let schemas = map_parallel(files.iter().collect(), threads_for(is_remote), with_schema)?;
    let schemas: Vec<(Entry, SchemaRef)> = schemas.into_iter().flatten().collect();
    let Some((_, widest)) = schemas.iter().max_by_key(|(_, schema)| schema.fields().len()) else {
        return Ok(());
    };
    for (file, schema) in &schemas {
        // The columns of a dataset's parts may drift far. A file with a name of its own must fit.
        let is_named = !file.name.contains('/') && !is_numbered(&file.name);
        if shared_columns(schema, widest) == 0 || (is_named && !is_related(schema, widest)) {
            return Err(other_data(file, "has other columns than the files beside it"));
        } else if is_named && new.is_some_and(|new| !is_related(schema, new)) {
            return Err(other_data(file, "has other columns than the new rows"));
        }
    }
    Ok(())
}

/// Whether it is named as writers name the files of a dataset: `part-00000-….snappy.parquet`,
/// `data_0.parquet`, `000000_0` or a UUID.
fn is_numbered(name: &str) -> bool {
    let rest = ["part", "data"].iter().find_map(|word| name.strip_prefix(word)).unwrap_or(name);
    let first =
        rest.trim_start_matches(['-', '_', '.']).split(['-', '_', '.']).next().unwrap_or("");
    first.chars().all(|c| c.is_ascii_hexdigit()) && first.contains(|c: char| c.is_ascii_digit())
}

fn shared_columns(a: &Schema, b: &Schema) -> usize {
    let names: HashSet<&String> = a.fields().iter().map(|field| field.name()).collect();
    b.fields().iter().filter(|field| names.contains(field.name())).count()
}

/// Whether most of the narrower one's columns are in both.
fn is_related(a: &Schema, b: &Schema) -> bool {
    2 * shared_columns(a, b) > a.fields().len().min(b.fields().len())
}

fn other_data(file: &Entry, why: &str) -> Error {
    Error::invalid(format_args!(
        "the folder is left as it is, because it holds more than one dataset: {:?} {why}; \
         write to a folder of its own",
        file.name
    ))
}

/// Fails if the new rows come from some of the `removed` files but not from all: whoever rewrites
/// a part of a folder into that folder does not mean to delete the rest.
pub fn check_sources(removed: &[Entry], sources: &[PathBuf]) -> Result<()> {
    if removed.is_empty() || sources.is_empty() {
        return Ok(());
    }
    let resolve = |place: PathBuf| fs::canonicalize(&place).unwrap_or(place);
    let sources: HashSet<PathBuf> = sources.iter().cloned().map(resolve).collect();
    let is_source =
        |file: &&Entry| file.location.absolute().is_ok_and(|p| sources.contains(&resolve(p)));
    let (read, unread): (Vec<_>, Vec<_>) = removed.iter().partition(is_source);
    let (Some(read), Some(unread)) = (read.first(), unread.first()) else { return Ok(()) };
    Err(Error::invalid(format_args!(
        "the folder is left as it is: the rows come from {:?} in it, but not from {:?}, which \
         would be deleted too; read the whole folder, or write to another",
        read.name, unread.name
    )))
}

/// Fails if one of the `removed` files may not be deleted, or is behind a link to another folder.
pub fn check_removable(folder: &Location, removed: &[Entry]) -> Result<()> {
    let Some(root) = folder.as_path().and_then(|path| fs::canonicalize(path).ok()) else {
        return Ok(());
    };
    let folders: BTreeMap<&str, &Entry> =
        removed.iter().map(|f| (split_name(&f.name).0, f)).collect();
    for (path, file) in folders {
        if fs::canonicalize(root.join(path))? != root.join(path) {
            return Err(other_data(file, "is behind a link to another folder"));
        }
        access(root.join(path), Access::WRITE_OK).map_err(|cause| {
            Error::from(std::io::Error::from(cause))
                .context("it cannot be replaced")
                .with_file(&file.location)
        })?;
    }
    Ok(())
}
