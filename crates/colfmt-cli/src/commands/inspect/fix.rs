//! The commands that fix findings. None of them replaces or deletes anything.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use colfmt::display::without_secrets;
use colfmt::inspect::{Finding, Inspection, Remedy, TableSummary};

use crate::keys::KeyFlags;
use crate::source::Stored;
use crate::terminal::quote;

/// With more costly dictionaries than this, the encodings are left to the writer.
const MAX_ENCODINGS: usize = 8;
/// More Bloom filters than this were not chosen by anyone, and would fill the screen.
const MAX_FILTERS: usize = 20;
/// More paths than this, as a shell's glob gives, are not repeated on the screen.
const MAX_PATHS: usize = 8;

/// The words after `colfmt`.
#[derive(Clone, PartialEq)]
pub struct Command {
    verb: &'static str,
    sources: Vec<OsString>,
    rest: Vec<OsString>,
}

impl Command {
    /// With `flag` once for each of the `values` that a shell can pass.
    fn with_each(mut self, flag: &str, values: impl Iterator<Item = String>) -> Self {
        let values = values.filter(|value| !value.contains('\0'));
        self.rest.extend(values.flat_map(|value| flag_with(flag, value)));
        self
    }

    /// For a shell.
    pub fn whole(&self) -> String {
        format!("colfmt {} {}", self.verb, words(self.sources.iter().chain(&self.rest)))
    }

    /// For people.
    pub fn brief(&self) -> String {
        match self.sources.len() > MAX_PATHS {
            true => format!("colfmt {} PATH… {}", self.verb, words(self.rest.iter())),
            false => self.whole(),
        }
    }
}

pub fn command(finding: &Finding, found: &Inspection, stored: &Stored) -> Command {
    let mut command = match &finding.remedy {
        Remedy::Compact(table) => compact(&found.tables[*table], stored),
        // Only this command loses anything, so the other findings do not share it.
        Remedy::DropMetadata(keys) => {
            rewrite(found, stored).with_each("--drop-metadata", keys.iter().cloned())
        }
        _ => rewrite(found, stored),
    };
    if let Some(flags) = KeyFlags::chosen().filter(|_| !found.encryptions.is_empty()) {
        let keys = flags.keys.as_deref().unwrap_or(Path::new("KEYS.json"));
        command.rest.extend(["--keys".into(), argument(keys)]);
        command = command.with_each("--aad-prefix", flags.aad_prefix.iter().cloned());
    }
    command
}

/// The flags that encrypt a copy as all of its sources are. Where there are none, `convert` asks.
fn encryption_flags(found: &Inspection) -> Option<Vec<OsString>> {
    let only = found.encryptions.first().filter(|_| found.encryptions.len() == 1)?;
    // A pair that the flag cannot take must not be left out: its column would be in the clear.
    let word = |text: &String| (!text.contains([',', '=', '\0'])).then(|| text.clone());
    let mut flags = flag_with("--footer-key", word(only.footer_key.as_ref()?)?);
    for (path, key) in &only.column_keys {
        let pair = format!("{}={}", word(path)?, word(key.as_ref()?)?);
        flags.extend(flag_with("--column-key", pair));
    }
    flags.extend(only.has_plaintext_footer.then(|| "--plaintext-footer".into()));
    Some(flags)
}

fn words<'a>(arguments: impl Iterator<Item = &'a OsString>) -> String {
    arguments.map(|argument| quote(argument)).collect::<Vec<_>>().join(" ")
}

/// Compacts the table; or copies it, if colfmt cannot commit to it or the version may be an old one.
fn compact(table: &TableSummary, stored: &Stored) -> Command {
    let path = match &stored.paths[..] {
        [only] => only,
        _ => Path::new(&table.name),
    };
    let sources = vec![argument(path)];
    let command = if table.is_writable && stored.version.is_none() {
        Command { verb: "table compact", sources, rest: Vec::new() }
    } else {
        // A tag also says which branch.
        let version = stored.version.clone().unwrap_or_else(|| table.version.to_string());
        let copy = Command { verb: "convert", sources, rest: vec![destination(path, ".lance")] };
        copy.with_each("--version", std::iter::once(version))
    };
    command.with_each("--branch", stored.branch.iter().cloned())
}

/// Writes all rows again, which fixes every finding about Parquet's layout at once. It keeps the
/// partitions and the Bloom filters, and makes text or bytes of columns whose types clash.
fn rewrite(found: &Inspection, stored: &Stored) -> Command {
    // In a folder of its own, the copy is out of reach of the glob that named the files.
    let is_folder =
        found.files > 1 || !found.partition_keys.is_empty() || is_glob(&stored.paths[0]);
    let mut rest = vec![destination(&stored.paths[0], if is_folder { "" } else { ".parquet" })];
    if is_folder {
        rest.extend(["--max-file-size", "1GB"].map(OsString::from));
    }
    let mut clashes = &BTreeMap::new();
    let mut costly: &[String] = &[];
    for finding in &found.findings {
        match &finding.remedy {
            Remedy::Retype(types) => clashes = types,
            Remedy::EncodePlain => costly = &finding.columns,
            _ => {}
        }
    }
    // A column that becomes text no longer has its fields, nor suits its encoding.
    let is_kept = |path: &str| {
        let above = path.match_indices('.').map(|(dot, _)| &path[..dot]);
        !above.chain([path]).any(|path| clashes.contains_key(path))
    };
    let filtered = (found.all_columns())
        .filter(|(_, column)| column.usage.bloom_filters > 0 && is_kept(&column.path));
    let filtered: Vec<String> = filtered.map(|(_, column)| column.path.clone()).collect();
    rest.extend(list_flag("--partition-by", found.partition_keys.iter().cloned()));
    if filtered.len() <= MAX_FILTERS {
        rest.extend(list_flag("--bloom", filtered.into_iter()));
    }
    if costly.len() <= MAX_ENCODINGS {
        let choices = costly.iter().filter(|path| is_kept(path));
        rest.extend(list_flag("--column-encoding", choices.map(|path| format!("{path}=plain"))));
    }
    rest.extend(encryption_flags(found).unwrap_or_default());
    let sources = stored.paths.iter().map(|path| argument(path)).collect();
    let types = clashes.iter().map(|(path, name)| format!("{path}={name}"));
    Command { verb: "convert", sources, rest }.with_each("--type", types)
}

/// The flag with those `items` that it can take, unless there are none.
fn list_flag(flag: &str, items: impl Iterator<Item = String>) -> Vec<OsString> {
    let items: Vec<String> = items.filter(|item| !item.contains([',', '\0'])).collect();
    if items.is_empty() { Vec::new() } else { flag_with(flag, items.join(",")) }
}

fn flag_with(flag: &str, value: String) -> Vec<OsString> {
    match value.starts_with('-') {
        true => vec![format!("{flag}={value}").into()],
        false => vec![flag.into(), value.into()],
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
        name.push(format!("fixed{number}{extension}"));
        named.as_ref().map_or_else(|| name.clone().into(), |named| named.with_file_name(&name))
    };
    let free = (1..).map(candidate).find(|path| path.symlink_metadata().is_err());
    argument(&free.unwrap_or_default())
}
