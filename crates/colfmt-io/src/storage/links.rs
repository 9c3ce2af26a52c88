//! Using a path of the local disk, with or without following symbolic links.
//!
//! A path that has been checked can gain a link before it is used. So [`Links::Refuse`] opens its
//! folders one by one, each in the one before, and then acts within the last.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, Mode, OFlags, RenameFlags, linkat, mkdirat, openat, renameat, renameat_with,
    unlinkat,
};
use rustix::io::Errno;
use tempfile::TempPath;

use super::IfExists;

/// For a folder that is only passed through, which on Linux need not be readable.
#[cfg(target_os = "linux")]
const THROUGH: OFlags = OFlags::PATH.union(FOLDER);
#[cfg(not(target_os = "linux"))]
const THROUGH: OFlags = FOLDER;
const FOLDER: OFlags = OFlags::DIRECTORY.union(UNFOLLOWED);
/// It does not block, since the file may have become a pipe.
const UNFOLLOWED: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// What a symbolic link in a path does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Links {
    Follow,
    /// It is an error, in any part of the path.
    Refuse,
}

impl Links {
    pub fn open(self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlags::RDONLY, 0)
    }

    pub fn append(self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlags::WRONLY | OFlags::APPEND, 0)
    }

    pub fn create_new(self, path: &Path, mode: u16) -> io::Result<File> {
        self.open_with(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
    }

    fn open_with(self, path: &Path, flags: OFlags, mode: u16) -> io::Result<File> {
        let mode = Mode::from_raw_mode(mode as _);
        if self == Self::Follow {
            let open = || openat(CWD, path, flags | OFlags::CLOEXEC, mode);
            return Ok(rustix::io::retry_on_intr(open)?.into());
        }
        let (folder, name) = split(path)?;
        match openat(folder, name, flags | UNFOLLOWED, mode) {
            Err(Errno::LOOP) => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "it is a symbolic link that leads nowhere, or that has just changed",
            )),
            opened => Ok(opened?.into()),
        }
    }

    /// Gives a temporary file its name, in the same folder.
    pub fn persist(self, hidden: TempPath, path: &Path, if_exists: IfExists) -> io::Result<()> {
        match (self, if_exists) {
            (Self::Follow, IfExists::Fail) => Ok(hidden.persist_noclobber(path)?),
            (Self::Follow, IfExists::Replace) => Ok(hidden.persist(path)?),
            (Self::Refuse, _) => {
                let ((at, old), new) = (split(&hidden)?, path.file_name().unwrap_or_default());
                if if_exists == IfExists::Replace {
                    return Ok(renameat(&at, old, &at, new)?);
                }
                // Not every file system has the first. After the second, `hidden` removes its name.
                let renamed = renameat_with(&at, old, &at, new, RenameFlags::NOREPLACE);
                Ok(renamed.or_else(|_| linkat(&at, old, &at, new, AtFlags::empty()))?)
            }
        }
    }

    /// Makes the folder at `path`, and those above it.
    pub fn create_folders(self, path: &Path) -> io::Result<()> {
        if self == Self::Follow {
            return fs::create_dir_all(path);
        }
        let open = |above: &OwnedFd, name: &OsStr| {
            let made = mkdirat(above, name, Mode::from_raw_mode(0o777));
            openat(above, name, THROUGH, Mode::empty()).map_err(|error| made.err().unwrap_or(error))
        };
        walk(path, open).map(drop)
    }

    pub fn remove_file(self, path: &Path) -> io::Result<()> {
        if self == Self::Follow {
            return fs::remove_file(path);
        }
        let (folder, name) = split(path)?;
        Ok(unlinkat(folder, name, AtFlags::empty())?)
    }

    /// Removes the folder at `path`, and all that is in it.
    pub fn remove_folder(self, path: &Path) -> io::Result<()> {
        if self == Self::Follow {
            return fs::remove_dir_all(path);
        }
        let (folder, name) = split(path)?;
        remove_all(&folder, name)
    }
}

/// The open folder that `path` lies in, and its name there.
fn split(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let open = |above: &OwnedFd, name: &OsStr| openat(above, name, THROUGH, Mode::empty());
    Ok((walk(path.parent().unwrap_or(path), open)?, path.file_name().unwrap_or(".".as_ref())))
}

/// Opens the folder at an absolute `path`, one part at a time.
fn walk(
    path: &Path,
    open: impl Fn(&OwnedFd, &OsStr) -> rustix::io::Result<OwnedFd>,
) -> io::Result<OwnedFd> {
    let root = openat(CWD, "/", THROUGH, Mode::empty())?;
    Ok(path.iter().skip(1).try_fold(root, |above, name| open(&above, name))?)
}

fn remove_all(above: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let folder = match openat(above, name, FOLDER, Mode::empty()) {
        Err(Errno::NOTDIR | Errno::LOOP) => return Ok(unlinkat(above, name, AtFlags::empty())?),
        opened => opened?,
    };
    for entry in Dir::read_from(&folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => remove_all(&folder, OsStr::from_bytes(name))?,
        }
    }
    Ok(unlinkat(above, name, AtFlags::REMOVEDIR)?)
}
