//! The served folder: the names of its tables, and whether one has changed.
//!
//! A client's name for a table is only ever looked up in a listing. It never becomes part of a path.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use colfmt::format::Format;
use colfmt::storage::{Entry, Location};
use colfmt::{Error, ErrorKind, OpenOptions, Result};

use crate::ServerOptions;
use crate::token::fingerprint;

/// Where Delta Lake and Lance have a file for each version. Delta goes first, as when it is opened.
const LOGS: [&str; 2] = ["_delta_log", "_versions"];
const ICEBERG_LOG: &str = "metadata";
/// How deep a table may lie, as `warehouse/sales/orders` does.
const MAX_DEPTH: usize = 3;

pub struct Folder {
    root: Location,
    /// The root, as errors show it.
    pub place: PathBuf,
    /// They reach only the root, and the places that the operator allows.
    pub options: OpenOptions,
}

impl Folder {
    pub fn open(place: &Path, server: &ServerOptions) -> Result<Self> {
        let session = server.open_options.current_session().clone();
        let place = session.locate(place)?.resolved()?;
        let session = session.confine(server.allowed.iter().chain([&place]))?;
        let root = session.locate(&place)?;
        if root.as_path().is_some_and(|path| !path.exists()) {
            return Err(Error::new(ErrorKind::NotFound, "there is no such folder").with_file(root));
        }
        if root.as_path().is_some_and(Path::is_file) || log_of(&root)?.is_some() {
            return Err(Error::invalid("this is one table; serve the folder above").with_file(root));
        }
        Ok(Self { root, place, options: server.open_options.clone().session(&session) })
    }

    /// Its datasets and tables by name, and the tables in those of its folders that `may_hold` one.
    pub fn list(&self, may_hold: impl Fn(&str) -> bool) -> Result<BTreeMap<String, Entry>> {
        let mut found = BTreeMap::new();
        for (name, entry) in self.named_in(&self.root)? {
            // A folder that cannot be looked into fails as a dataset, and the log then says why.
            let inner = match may_hold(&name) && may_hold_tables(&entry).unwrap_or(false) {
                true => self.tables_in(&name, &entry.location).unwrap_or_default(),
                false => Vec::new(),
            };
            if inner.is_empty() {
                found.insert(name, entry);
            }
            found.extend(inner);
        }
        Ok(found)
    }

    /// The tables below the `folder` of this `name`, which is no table itself.
    fn tables_in(&self, name: &str, folder: &Location) -> Result<Vec<(String, Entry)>> {
        let mut found = Vec::new();
        for (inner, entry) in self.named_in(folder)? {
            if !entry.is_folder || is_partition(&entry) {
                continue;
            }
            let name = format!("{name}/{inner}");
            if is_table(&entry)? {
                found.push((name, entry));
            } else if name.split('/').count() < MAX_DEPTH {
                found.append(&mut self.tables_in(&name, &entry.location)?);
            }
        }
        Ok(found)
    }

    /// What has this name. It looks only into the folders on the way.
    pub fn find(&self, name: &str) -> Result<Option<Entry>> {
        let mut parts = name.splitn(MAX_DEPTH, '/');
        let mut found = self.named_in(&self.root)?.remove(parts.next().unwrap_or_default());
        for part in parts {
            found = match found {
                Some(it) if may_hold_tables(&it)? => self.named_in(&it.location)?.remove(part),
                _ => None,
            };
        }
        // Plain files belong to the outermost folder, so no name depends on what lies beside them.
        match found {
            Some(it) if name.contains('/') && (is_partition(&it) || !is_table(&it)?) => Ok(None),
            found => Ok(found),
        }
    }

    /// The files and folders in `folder`, by their names as tables. Those that would share one keep
    /// their own.
    fn named_in(&self, folder: &Location) -> Result<BTreeMap<String, Entry>> {
        let mut entries: Vec<_> = folder.list()?.into_iter().filter(is_served).collect();
        let mut registered = HashMap::new();
        let is_nested = |it: &Entry| {
            it.is_folder && is_in_namespace(&it.name) && Format::of_name(&it.name).is_none()
        };
        if entries.iter().any(is_nested)
            && let Some(folders) = self.options.open_catalog(folder.absolute()?)?.register()?
        {
            registered.extend(folders.into_iter().map(|(name, folder)| (folder, name)));
            // Under its folder's name, such a table would escape the grant that names it.
            entries.retain(|it| !is_nested(it) || registered.contains_key(&it.name));
        }
        let wanted = |entry: &Entry| match registered.get(&entry.name) {
            Some(name) if !name.contains('/') => name.clone(),
            _ => short_name(&entry.name).to_owned(),
        };
        let mut uses = HashMap::<String, usize>::new();
        for entry in &entries {
            let short = Some(wanted(entry)).filter(|short| *short != entry.name);
            for name in short.into_iter().chain([entry.name.clone()]) {
                *uses.entry(name).or_default() += 1;
            }
        }
        let named = |entry: Entry| {
            let short = Some(wanted(&entry)).filter(|short| uses[short] == 1);
            (short.unwrap_or_else(|| entry.name.clone()), entry)
        };
        Ok(entries.into_iter().map(named).collect())
    }
}

/// Whether it may be that of a table in a nested namespace of pylance, whose catalog can give it to
/// another folder at any time.
pub fn is_in_namespace(name: &str) -> bool {
    name.contains('$')
}

fn is_table(entry: &Entry) -> Result<bool> {
    Ok(entry.is_folder && log_of(&entry.location)?.is_some())
}

/// Partitions are many, and are no tables.
fn is_partition(entry: &Entry) -> bool {
    entry.name.contains('=')
}

fn may_hold_tables(entry: &Entry) -> Result<bool> {
    Ok(entry.is_folder && !is_partition(entry) && !is_table(entry)?)
}

/// A `.json` file is more often settings or keys than rows.
fn is_served(entry: &Entry) -> bool {
    let is_data = Format::of_name(&entry.name).is_some()
        && !entry.name.to_ascii_lowercase().ends_with(".json");
    !entry.name.starts_with(['.', '_']) && (entry.is_folder || is_data)
}

/// `a` for `a.parquet` and for `a.csv.gz`.
pub fn short_name(mut name: &str) -> &str {
    while Format::of_name(name).is_some()
        && let Some((stem, extension)) = name.rsplit_once('.')
    {
        name = stem;
        if extension.to_ascii_lowercase().parse::<Format>().is_ok() {
            break;
        }
    }
    name
}

/// A number that changes when the file, the folder or the table does.
pub fn stamp(entry: &Entry) -> Result<u64> {
    let version = |file: &Location| Ok::<_, Error>(file.open()?.version()?);
    if !entry.is_folder {
        let file = entry.location.open()?;
        return Ok(fingerprint(&(&entry.name, file.version()?, file.identity())));
    }
    if let Some((log, names)) = log_of(&entry.location)? {
        // A table that was made again has the same names, but its newest file is another.
        let ends = [names.first(), names.last()].map(|name| version(&log.join(name?)).ok());
        return Ok(fingerprint(&(&entry.name, names, ends)));
    }
    let files = entry.location.list_files(|_| true)?;
    let files: Vec<_> = files.iter().map(|it| (&it.name, it.size, it.modified, &it.tag)).collect();
    Ok(fingerprint(&(&entry.name, files)))
}

/// The folder in which a table at `root` has a file for each version, and their sorted names.
fn log_of(root: &Location) -> Result<Option<(Location, Vec<String>)>> {
    for folder in root.folders_among(&[LOGS[0], LOGS[1], ICEBERG_LOG])? {
        let log = root.join(folder);
        let (mut names, _) = log.first_names(None)?;
        names.retain(|name| match folder {
            ICEBERG_LOG => name.contains(".metadata.json") || name == "version-hint.text",
            _ => name.starts_with(|first: char| first.is_ascii_digit()),
        });
        if !names.is_empty() {
            names.sort_unstable();
            return Ok(Some((log, names)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_the_extension_of_its_format() {
        let names = ["a.parquet", "a.v2.lance", "a.CSV.gz", "a.csv.parquet", "a.v2", "a"];
        assert_eq!(names.map(short_name), ["a", "a.v2", "a", "a.csv", "a.v2", "a"]);
    }
}
