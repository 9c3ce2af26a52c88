//! Locks on local files, which the system gives back when a process dies.

use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// An empty file that exists only while it is locked, or after its holder was killed.
pub struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    /// Waits for the lock. On a file system without locks, everybody gets it at once.
    pub fn take(path: PathBuf) -> Result<Self> {
        loop {
            let file = open(&path).map_err(|error| Error::from(error).with_file(path.display()))?;
            let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            if !is_taken && is_at(&file, &path) {
                return Ok(Self { path, file });
            }
            std::thread::sleep(RETRY_PAUSE);
            check_interrupt()?;
        }
    }

    /// The lock, if it is certain that nobody has it.
    pub fn try_take(path: PathBuf) -> Option<Self> {
        let file = open(&path).ok()?;
        (file.try_lock().is_ok() && is_at(&file, &path)).then(|| Self { path, file })
    }
}

fn open(path: &Path) -> io::Result<File> {
    // NFS locks only a file that is open for writing, so whoever shares the folder must be able to.
    let file = File::options().append(true).create(true).open(path);
    let file = file.or_else(|error| File::open(path).map_err(|_| error))?;
    if fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() == 0) {
        let _ = file.set_permissions(Permissions::from_mode(0o666));
    }
    Ok(file)
}

/// Whether `file` still has that name. The holder before may have removed it since it was opened.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: Metadata| (found.dev(), found.ino());
    file.metadata()
        .is_ok_and(|own| fs::metadata(path).is_ok_and(|named| identity(named) == identity(own)))
}

/// Whether it belongs to the user of this process.
pub fn is_own(found: &Metadata) -> bool {
    found.uid() == rustix::process::geteuid().as_raw()
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // A forked child may still have the file open.
        let _ = self.file.unlock();
    }
}
