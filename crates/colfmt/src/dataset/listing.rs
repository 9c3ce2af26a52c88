//! The files that a folder or a glob stands for, whatever their format.

use std::path::Path;

use colfmt_scan::internal::{Entry, Location, Storage};

use super::pattern::Pattern;
use crate::{Error, ErrorKind, Result};

pub(super) fn list(folder: &Location, pattern: &Pattern) -> Result<Vec<Entry>> {
    let mut files = folder.list_files(|path| pattern.leads_to_match(path))?;
    files.retain(|file| pattern.matches(&file.name));
    Ok(files)
}

/// The files that are not hidden, in name order, if `place` is a local folder or a glob. A name is
/// taken as it stands before it is taken as a glob.
pub fn expand(place: &Path) -> Result<Option<Vec<Entry>>> {
    let storage = Storage::new(Default::default());
    let location = storage.locate(place)?;
    if location.as_path().is_some_and(Path::is_dir) {
        return list(&location, &Pattern::default()).map(Some);
    }
    let text =
        place.to_str().filter(|text| !text.starts_with("http://") && !text.starts_with("https://"));
    let Some((folder, glob)) = text.and_then(Pattern::split) else { return Ok(None) };
    if location.is_file()? {
        return Ok(None);
    }
    let pattern = Pattern::new(glob).map_err(|error| error.in_file(&location))?;
    match list(&storage.locate(folder)?, &pattern)? {
        files if files.is_empty() => {
            Err(Error::new(ErrorKind::NotFound, "no file has this name or matches it")
                .in_file(location))
        }
        files => Ok(Some(files)),
    }
}
