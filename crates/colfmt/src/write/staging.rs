//! A folder that appears whole, as far as its storage allows.
//!
//! On a disk it is filled under a hidden name, and renamed. An object store cannot rename, so there
//! the files appear one by one: old ones are deleted last, and new ones if the writing fails.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use colfmt_scan::internal::{AtomicOutput, Entry, IfExists, Location};
use tempfile::TempDir;

use crate::{Error, ErrorKind, Result};

/// Dropping it removes the new files.
pub struct StagedFolder {
    destination: Location,
    if_exists: IfExists,
    place: Place,
    /// How the names of the files end that other processes write.
    shared_ending: Option<String>,
}

enum Place {
    Disk { hidden: TempDir, path: PathBuf },
    Store { old: Vec<Entry>, new: Vec<Location>, suffix: String },
}

/// The name of the new folder inside the hidden one, and of the old while they are swapped.
const NEW: &str = "new";
const OLD: &str = "old";

impl StagedFolder {
    /// Starts a folder that is to be at `destination`.
    pub fn new(destination: &Location, if_exists: IfExists) -> Result<Self> {
        let old = replaceable_files(destination, if_exists)?;
        let place = if destination.as_path().is_some() {
            let path = destination.absolute()?;
            // A link stays, and what it points to is replaced.
            let path = fs::canonicalize(&path).unwrap_or(path);
            let parent = path.parent().unwrap_or(&path);
            fs::metadata(parent).map_err(|error| Error::from(error).context("its folder"))?;
            let hidden =
                tempfile::Builder::new().prefix(".colfmt-").suffix(".tmp").tempdir_in(parent)?;
            Place::Disk { hidden, path }
        } else {
            let suffix = if old.is_empty() { String::new() } else { fresh_suffix() };
            Place::Store { old, new: Vec::new(), suffix }
        };
        Ok(Self { destination: destination.clone(), if_exists, place, shared_ending: None })
    }

    /// Starts file number `index` in `folder`, which is empty or ends in a slash.
    pub(super) fn create(&self, folder: &str, index: usize) -> Result<AtomicOutput> {
        match &self.place {
            Place::Disk { hidden, .. } => {
                let folder = Location::local(hidden.path().join(NEW)).join(folder);
                folder.create_folder()?;
                folder.join(&format!("part-{index:06}.parquet")).create(IfExists::Fail)
            }
            Place::Store { suffix, .. } => {
                let name = format!("{folder}part-{index:06}{suffix}.parquet");
                self.destination.join(&name).create(IfExists::Fail)
            }
        }
    }

    /// Completes a file that [`Self::create`] started. Only now is its name known to be ours to
    /// delete: another writer may have taken it meanwhile.
    pub(super) fn commit_file(&mut self, file: AtomicOutput) -> Result<()> {
        let location = file.location().clone();
        file.commit()?;
        if let Place::Store { new, .. } = &mut self.place {
            new.push(location);
        }
        Ok(())
    }

    /// Lets other processes write files: into this folder, under names with this ending.
    pub fn share(&mut self) -> Result<(PathBuf, String)> {
        if let Place::Disk { hidden, .. } = &self.place {
            let folder = hidden.path().join(NEW);
            fs::create_dir_all(&folder)?;
            return Ok((folder, ".parquet".to_owned()));
        }
        let ending = self.shared_ending.insert(format!("{}.parquet", fresh_suffix()));
        Ok((self.destination.absolute()?, ending.clone()))
    }

    /// Puts the new files in place of the old.
    pub fn commit(mut self) -> Result<()> {
        self.shared_ending = None;
        match &mut self.place {
            Place::Disk { hidden, path } => {
                // Files may have arrived since the start.
                replaceable_files(&self.destination, self.if_exists)?;
                let replacing = self.if_exists == IfExists::Replace && path.exists();
                swap_in(hidden, path, replacing)
            }
            Place::Store { old, new, .. } => {
                new.clear();
                old.iter().try_for_each(|file| file.location.delete())
            }
        }
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        if let Place::Store { new, .. } = &self.place {
            new.iter().for_each(|file| drop(file.delete()));
        }
        if let Some(ending) = &self.shared_ending {
            let files = self.destination.list().into_iter().flatten();
            files
                .filter(|file| file.name.ends_with(ending))
                .for_each(|f| drop(f.location.delete()));
        }
    }
}

fn fresh_suffix() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("-{:x}", now.as_micros())
}

/// The files in the way. Anything but a dataset's own files is never replaced, so that a mistyped
/// path cannot wipe out a folder.
fn replaceable_files(folder: &Location, if_exists: IfExists) -> Result<Vec<Entry>> {
    if folder.is_file()? {
        return Err(Error::invalid("this is a file, but the output is a folder"));
    }
    if if_exists == IfExists::Fail {
        return match folder.list()?.is_empty() {
            true => Ok(Vec::new()),
            false => Err(Error::new(ErrorKind::AlreadyExists, "the folder is not empty")),
        };
    }
    let files = folder.list_files(|_| true)?;
    let is_ours = |file: &&Entry| {
        let name = file.name.rsplit('/').next().unwrap_or_default();
        [".parquet", ".crc"].iter().any(|ending| name.ends_with(ending))
            || ["_SUCCESS", "_metadata", "_common_metadata"].contains(&name)
    };
    match files.iter().find(|file| !is_ours(file)) {
        Some(other) => Err(Error::invalid(format_args!(
            "the folder is not replaced, because {:?} in it is not part of a Parquet dataset",
            other.name
        ))),
        None => Ok(files),
    }
}

fn swap_in(hidden: &mut TempDir, path: &Path, replacing: bool) -> Result<()> {
    let (new, old) = (hidden.path().join(NEW), hidden.path().join(OLD));
    if replacing {
        fs::rename(path, &old)?;
    }
    if let Err(error) = fs::rename(new, path) {
        if replacing && fs::rename(&old, path).is_err() {
            hidden.disable_cleanup(true);
            return Err(
                Error::from(error).context(format!("the old files are in {}", old.display()))
            );
        }
        return Err(error.into());
    }
    // Some file systems cannot sync a folder.
    drop(path.parent().map(|parent| fs::File::open(parent)?.sync_all()));
    Ok(())
}
