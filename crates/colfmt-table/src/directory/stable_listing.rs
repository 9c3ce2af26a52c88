//! Lists a folder as it was at one moment, although writers may be changing it.

use std::collections::HashSet;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::storage::{Entry, Location};

use super::markers::{MarkedListing, Marker, PREFIX, WriteId};

/// A store gives so many names in one answer, which no write gets in between.
const PAGE_FILES: usize = 1000;
const MAX_LISTINGS: usize = 12;

/// The files under `folder` that `keep` passes, as for [`Location::list_files`].
///
/// It lists until no write has come between two listings in a row. Files that other tools add
/// meanwhile are taken as they come.
pub fn list_marked(folder: &Location, keep: &dyn Fn(&str) -> bool) -> Result<MarkedListing> {
    let roots = possible_roots(folder)?;
    let keep = |path: &str| Marker::parse(path).is_some() || keep(path);
    // Names will do for the first listing, unless a marker may hide some.
    let names = if roots.is_empty() { folder.list_names(keep)? } else { None };
    let names = names.filter(|names| names.iter().all(|name| Marker::parse(name).is_none()));
    let mut before: Option<HashSet<String>> = names.map(HashSet::from_iter);
    for _ in 0..MAX_LISTINGS {
        let files = folder.list_files(keep)?;
        let is_one_answer = folder.is_remote() && roots.is_empty() && files.len() < PAGE_FILES;
        let now = match with_markers_above(folder, files, &roots) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            outcome => outcome?,
        };
        if is_one_answer || before.is_some_and(|before| is_same_state(&before, &now.files)) {
            return Ok(now);
        }
        before = Some(now.files.into_iter().map(|file| file.name).collect());
    }
    let cause = "the folder keeps changing while it is listed; try again";
    Err(Error::new(ErrorKind::Conflict, cause).with_file(folder))
}

fn is_same_state(before: &HashSet<String>, now: &[Entry]) -> bool {
    let (kept, added): (Vec<_>, Vec<_>) = now.iter().partition(|file| before.contains(&file.name));
    kept.len() == before.len() && added.iter().all(|file| WriteId::of_file(&file.name).is_none())
}

/// If `folder` is a partition, the folders that may be its dataset's root: the nearest first, each
/// with the name of its child on the way.
fn possible_roots(folder: &Location) -> Result<Vec<(Location, String)>> {
    let mut roots = Vec::new();
    let mut child = folder.resolved()?;
    for above in folder.ancestors()? {
        let name = child.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !name.contains('=') {
            break;
        }
        child.pop();
        roots.push((above, name));
    }
    Ok(roots)
}

fn with_markers_above(
    folder: &Location,
    mut files: Vec<Entry>,
    roots: &[(Location, String)],
) -> Result<MarkedListing> {
    // Markers name files from their own folder, so all names start from the outermost for now.
    let mut prefix_length = 0;
    for (root, child) in roots {
        let prefix = format!("{child}/");
        files.iter_mut().for_each(|file| file.name.insert_str(0, &prefix));
        prefix_length += prefix.len();
        let markers = root.files_starting_with(PREFIX)?;
        files.extend(markers.into_iter().filter(|file| Marker::parse(&file.name).is_some()));
    }
    let mut marked = MarkedListing::new(files)?;
    for file in &mut marked.files {
        file.name.drain(..prefix_length);
    }
    for write in marked.writes.values_mut() {
        write.hidden.iter_mut().for_each(|file| drop(file.name.drain(..prefix_length)));
        let depth = write.root.matches('/').count();
        write.other_root = match write.root.get(prefix_length..) {
            Some("") => None,
            Some(inside) => Some(folder.join(inside)),
            None => roots.iter().nth_back(depth).map(|(root, _)| root.clone()),
        };
    }
    Ok(marked)
}
