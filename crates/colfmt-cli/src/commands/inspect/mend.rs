//! The commands that mend findings. None of them replaces or deletes anything.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use arrow_schema::DataType;
use colfmt::internal::{Finding, Inspection, TableOutline, without_secrets};

use crate::source::Stored;
use crate::terminal::{children, quote};

/// With more costly dictionaries than this, the encodings are left to the writer.
const MOST_ENCODINGS: usize = 8;
/// More Bloom filters than this were not chosen by anyone, and would fill the screen.
const MOST_FILTERS: usize = 20;
/// More paths than this, as a shell's glob gives, are not repeated on the screen.
const MOST_PATHS: usize = 8;

/// The words after `colfmt`.
#[derive(Clone, PartialEq)]
pub struct Command {
    verb: &'static str,
    sources: Vec<OsString>,
    rest: Vec<OsString>,
}

impl Command {
    /// For a shell.
    pub fn whole(&self) -> String {
        format!("colfmt {} {}", self.verb, words(self.sources.iter().chain(&self.rest)))
    }

    /// For people.
    pub fn brief(&self) -> String {
        match self.sources.len() > MOST_PATHS {
            true => format!("colfmt {} PATH… {}", self.verb, words(self.rest.iter())),
            false => self.whole(),
        }
    }
}

fn words<'a>(arguments: impl Iterator<Item = &'a OsString>) -> String {
    arguments.map(|argument| quote(argument)).collect::<Vec<_>>().join(" ")
}

/// Compacts the table; or copies it, if colfmt cannot commit to it or the version may be an old one.
pub fn compact(table: &TableOutline, stored: &Stored) -> Command {
    let path = match &stored.paths[..] {
        [only] => only,
        _ => Path::new(&table.name),
    };
    let sources = vec![argument(path)];
    if table.is_writable && stored.version.is_none() {
        return Command { verb: "table compact", sources, rest: Vec::new() };
    }
    let mut rest = vec![destination(path, ".lance"), "--version".into()];
    rest.push(table.version.to_string().into());
    Command { verb: "convert", sources, rest }
}

/// Writes all rows again, which mends every finding about Parquet's layout at once. It keeps the
/// partitions and the Bloom filters.
pub fn rewrite(found: &Inspection, stored: &Stored) -> Command {
    // In a folder of its own, the copy is out of reach of the glob that named the files.
    let is_folder =
        found.files > 1 || !found.partition_keys.is_empty() || is_glob(&stored.paths[0]);
    let mut rest = vec![destination(&stored.paths[0], if is_folder { "" } else { ".parquet" })];
    if is_folder {
        rest.extend(["--max-file-size", "1GB"].map(OsString::from));
    }
    let filtered = found.all_columns().filter(|(_, column)| column.usage.bloom_filters > 0);
    let filtered: Vec<String> = filtered.map(|(_, column)| column.path.clone()).collect();
    rest.extend(list_flag("--partition-by", found.partition_keys.iter().cloned()));
    if filtered.len() <= MOST_FILTERS {
        rest.extend(list_flag("--bloom", filtered.into_iter()));
    }
    for finding in &found.findings {
        if let Finding::CostlyDictionaries { columns } = finding
            && columns.len() <= MOST_ENCODINGS
        {
            let choices = (columns.iter())
                .map(|(path, field, _)| format!("{path}={}", direct_encoding(field.data_type())));
            rest.extend(list_flag("--column-encoding", choices));
        }
    }
    Command { verb: "convert", sources: stored.paths.iter().map(|p| argument(p)).collect(), rest }
}

/// An encoding without a dictionary that suits the values within any lists.
fn direct_encoding(data_type: &DataType) -> &'static str {
    match children(data_type)[..] {
        [item] => direct_encoding(item.data_type()),
        _ if data_type.is_integer() || matches!(data_type, DataType::Timestamp(..)) => {
            "delta-binary-packed"
        }
        _ if data_type.is_string() => "delta-length-byte-array",
        _ => "plain",
    }
}

/// The flag with those `items` that it can take, unless there are none.
fn list_flag(flag: &str, items: impl Iterator<Item = String>) -> Vec<OsString> {
    let items: Vec<String> = items.filter(|item| !item.contains([',', '\0'])).collect();
    match items.join(",") {
        list if list.is_empty() => Vec::new(),
        list if list.starts_with('-') => vec![format!("{flag}={list}").into()],
        list => vec![flag.into(), list.into()],
    }
}

/// The path such that it is not taken for a flag, and without a web address's secrets.
fn argument(path: &Path) -> OsString {
    match path.to_str() {
        _ if path.as_os_str().as_encoded_bytes().starts_with(b"-") => {
            Path::new(".").join(path).into()
        }
        Some(text) => without_secrets(text).into(),
        None => path.into(),
    }
}

fn is_glob(path: &Path) -> bool {
    !path.exists() && without_secrets(&path.to_string_lossy()).contains(['*', '?', '['])
}

/// A free name beside `source`, or in the working directory if that is a glob or a URL.
fn destination(source: &Path, extension: &str) -> OsString {
    let named = match source.file_name() {
        _ if !source.exists() => None,
        Some(_) => Some(source.to_owned()),
        // Such as `.`, within which the copy would become part of the dataset.
        None => source.canonicalize().ok(),
    };
    let candidate = |attempt: usize| -> PathBuf {
        let stem = named.as_deref().and_then(Path::file_stem);
        let mut name =
            stem.map_or_else(OsString::new, |stem| [stem, OsStr::new("-")].into_iter().collect());
        let number = if attempt > 1 { format!("-{attempt}") } else { String::new() };
        name.push(format!("mended{number}{extension}"));
        named.as_ref().map_or_else(|| name.clone().into(), |named| named.with_file_name(&name))
    };
    let free = (1..).map(candidate).find(|path| path.symlink_metadata().is_err());
    argument(&free.unwrap_or_default())
}
