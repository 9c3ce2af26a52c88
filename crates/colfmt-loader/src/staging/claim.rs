//! A private folder that the loaders of the same rows share, and that the last of them removes.
//!
//! Each holds a shared lock on it. Whoever then gets the lock alone knows that it is unused.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use colfmt_common::{Error, Result};
use colfmt_io::lock::{is_at, is_own};

const PREFIX: &str = "colfmt-staging-";

pub struct FolderLease {
    path: PathBuf,
    folder: File,
    process: u32,
}

/// The folder in `scratch` for the rows that have this `key`.
pub fn path(scratch: &Path, key: u64) -> PathBuf {
    scratch.join(format!("{PREFIX}{}-{key:016x}", rustix::process::geteuid().as_raw()))
}

impl FolderLease {
    pub fn new(path: PathBuf) -> Result<Self> {
        loop {
            match DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error.into());
                }
                _ => {}
            }
            let folder = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                    continue;
                }
                outcome => outcome?,
            };
            if !is_private(&path) && is_at(&folder, &path) {
                return Err(
                    Error::invalid("it is not private to this user").with_file(path.display())
                );
            }
            folder.lock_shared()?;
            if is_at(&folder, &path) {
                return Ok(Self { path, folder, process: std::process::id() });
            }
        }
    }
}

impl Drop for FolderLease {
    fn drop(&mut self) {
        // A forked child has its parent's lock, not one of its own.
        if self.process == std::process::id() && self.folder.unlock().is_ok() {
            remove_if_unused(&self.path, &self.folder);
        }
    }
}

pub fn is_private(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|found| found.is_dir() && is_own(&found) && found.mode() & 0o077 == 0)
}

fn remove_if_unused(path: &Path, folder: &File) {
    if folder.try_lock().is_ok() {
        let _ = is_at(folder, path).then(|| fs::remove_dir_all(path));
        let _ = folder.unlock();
    }
}

/// Removes what loaders that were killed have left in `scratch`.
pub fn remove_abandoned(scratch: &Path) {
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        let is_ours =
            entry.file_name().to_string_lossy().starts_with(PREFIX) && is_private(&entry.path());
        if is_ours && let Ok(folder) = File::open(entry.path()) {
            remove_if_unused(&entry.path(), &folder);
        }
    }
}
