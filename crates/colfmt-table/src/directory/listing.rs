//! The files that a folder or a glob stands for, whatever their format.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use colfmt_common::format::Format;
use colfmt_common::threads::map_parallel;
use colfmt_common::url::{split_url, without_secrets};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::Session;
use colfmt_io::pattern::Pattern;
use colfmt_io::storage::{Entry, Location};
use colfmt_scan::snapshot::Partition;

use super::markers::MarkedListing;
use super::stable_listing::list_marked;
use super::{hive, split_name};
use crate::format::TableFormat;

/// The data files in `folder` that match, in name order. No table may hold them.
pub(crate) fn list(folder: &Location, pattern: &Pattern) -> Result<Vec<Entry>> {
    let is_wanted = |file: &Entry| pattern.matches(&file.name) && is_data(file);
    let refusal = |format, root: &Location| {
        let treatment = match format {
            TableFormat::Delta if !cfg!(feature = "delta") => "needs colfmt's `delta` feature",
            TableFormat::Iceberg if !cfg!(feature = "iceberg") => {
                "needs colfmt's `iceberg` feature"
            }
            TableFormat::Hudi => "colfmt does not read",
            _ => "is read by naming its own folder",
        };
        let cause = format_args!(
            "this is {format}, which {treatment}: its files also hold deleted and uncommitted \
             rows; to read single files, name each"
        );
        // A Lance table's files are refused one by one, which tells a store's table from a folder.
        (format != TableFormat::Lance).then(|| Error::unsupported(cause).with_file(root))
    };
    let found =
        list_outside_tables(folder, &|path| pattern.leads_to_match(path), &is_wanted, &refusal);
    Ok(found?.files)
}

/// The wanted files in `folder` that `keep` leads to, as for [`Location::list_files`]. It gives the
/// `refusal` for a table that is `folder`, lies above it, or has some of the files.
pub fn list_outside_tables(
    folder: &Location,
    keep: &dyn Fn(&str) -> bool,
    is_wanted: &dyn Fn(&Entry) -> bool,
    refusal: &dyn Fn(TableFormat, &Location) -> Option<Error>,
) -> Result<MarkedListing> {
    // Asked first, since all files of a large table in a store take many requests to list.
    if let Some(error) = nearest_table(folder, true)?.and_then(|(it, root)| refusal(it, &root)) {
        return Err(error);
    }
    let metadata_folders = RefCell::new(BTreeSet::new());
    let mut marked = list_marked(folder, &|path| {
        if TableFormat::is_metadata_folder(split_name(path).1) {
            metadata_folders.borrow_mut().insert(path.to_owned());
        }
        keep(path)
    })?;
    marked.files.retain(is_wanted);
    for path in metadata_folders.into_inner() {
        let (root, name) = split_name(&path);
        let has_files =
            root.is_empty() || marked.files.iter().any(|file| file.name.starts_with(root));
        let root = if root.is_empty() { folder.clone() } else { folder.join(root) };
        if has_files && let Some(format) = TableFormat::by_child(&root, name)? {
            refusal(format, &root).map_or(Ok(()), Err)?;
        }
    }
    Ok(marked)
}

/// The table that `folder` lies inside, and its root.
pub fn enclosing_table(folder: &Location) -> Result<Option<(TableFormat, Location)>> {
    nearest_table(folder, false)
}

/// [`enclosing_table`]. Meanwhile, it can ask a store whether `folder` itself is a Delta Lake table
/// that is old enough to have a checkpoint.
fn nearest_table(folder: &Location, or_own: bool) -> Result<Option<(TableFormat, Location)>> {
    let own = (or_own && folder.is_remote()).then_some(None);
    let above: Vec<_> = own.into_iter().chain(folder.ancestors()?.into_iter().map(Some)).collect();
    let names = TableFormat::ALL.map(|(_, name)| name);
    let threads = if folder.is_remote() { above.len() } else { 1 };
    let found = map_parallel(above, threads, |root| {
        let Some(root) = root else {
            let is_delta = folder.join("_delta_log/_last_checkpoint").is_file().unwrap_or(false);
            return Ok(is_delta.then(|| (TableFormat::Delta, folder.clone())));
        };
        for name in root.folders_among(&names)? {
            if let Some(format) = TableFormat::by_child(&root, name)? {
                return Ok(Some((format, root)));
            }
        }
        Ok(None)
    })?;
    Ok(found.into_iter().flatten().next())
}

/// Whether it has one of Parquet's extensions.
pub fn is_named_parquet(path: &str) -> bool {
    Format::of_name(path) == Some(Format::Parquet)
}

/// Whether it is neither a README nor a marker. An empty `*.parquet` is a write that failed.
pub fn is_data(file: &Entry) -> bool {
    let name = split_name(&file.name).1;
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let has = |word: &str| extension.to_ascii_lowercase().contains(word);
    let is_readme = stem.eq_ignore_ascii_case("readme") && !has("csv") && !has("json");
    (file.size > 0 && !is_readme) || is_named_parquet(name)
}

/// The data files, in name order, if `place` is a folder or a glob. A name is taken as it stands
/// before it is taken as a glob.
pub fn expand(place: &Path, session: &Session) -> Result<Option<Vec<Entry>>> {
    let location = session.locate(place)?;
    if matches!(split_url(place), Some(("http" | "https", _))) || location.is_file()? {
        return Ok(None);
    }
    let files = list(&location, &Pattern::default())?;
    if files.is_empty() { list_glob(place, session) } else { Ok(Some(files)) }
}

/// The data files that `place` matches, if it is a glob. It is an error if there are none.
pub(crate) fn list_glob(place: &Path, session: &Session) -> Result<Option<Vec<Entry>>> {
    let Some((folder, glob)) = place.to_str().and_then(Pattern::split) else { return Ok(None) };
    let location = session.locate(place)?;
    let pattern = Pattern::new(glob).map_err(|error| error.with_file(&location))?;
    let files = list(&session.locate(folder)?, &pattern)?;
    if files.is_empty() {
        let cause = "no file has this name or matches it";
        return Err(Error::new(ErrorKind::NotFound, cause).with_file(location));
    }
    Ok(Some(files))
}

/// For each of `places`, the keys of its folders below the deepest one that holds them all. So the
/// files or folders that a shell's glob lists get the keys that the glob itself would give.
pub fn outer_partitions<'a>(places: impl Iterator<Item = &'a Path>) -> Vec<Partition> {
    let folders: Vec<String> = places.map(folder_of).collect();
    let Some(first) = folders.first() else { return Vec::new() };
    let shared =
        |path: &String| first.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
    let shared = &first.as_bytes()[..folders.iter().map(shared).min().unwrap_or(0)];
    let start = shared.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    folders.iter().map(|folder| hive::parse(&folder[start..])).collect()
}

/// The absolute path of the folder that `place` is, or is in, or that its glob starts from. It ends
/// in a slash.
fn folder_of(place: &Path) -> String {
    let (path, is_folder) = match split_url(place) {
        Some(_) => {
            let url = without_secrets(&place.to_string_lossy());
            let is_folder = Path::new(&url).extension().is_none();
            (url, is_folder)
        }
        None => {
            let mut path = PathBuf::new();
            for part in std::path::absolute(place).unwrap_or_default().components() {
                if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
            }
            (path.to_string_lossy().into_owned(), place.is_dir())
        }
    };
    match Pattern::split(&path).filter(|_| !place.exists()) {
        Some((folder, _)) => folder.to_owned(),
        None if is_folder => format!("{}/", path.trim_end_matches('/')),
        None => split_name(&path).0.to_owned(),
    }
}
