//! The cache's own folder, `colfmt-<user id>`, and its size.
//!
//! Its file `usage` holds a count of bytes and that count's complement, as little-endian `u64`s.
//! Writers take turns by a lock on that file, and count their bytes before they write them. So
//! after a kill, the count can only be too high. The files are counted again before any is removed.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat, unlinkat};

use super::segment::is_segment_name;
use crate::lock::is_own;

const USAGE_FILE: &str = "usage";
/// A process that was suspended may hold the lock. Then the others read on without caching.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(10);
const LOCK_PAUSE: Duration = Duration::from_millis(1);
/// Removing frees this part of the limit at once, because it starts with a look at every file.
const FREED_PART: u64 = 10;

/// All files are reached through its descriptor, so nobody can swap it after it has been checked.
pub(super) struct Folder(File);

impl Folder {
    /// Opens this user's folder in `parent`, and makes both if need be.
    pub fn open(parent: &Path) -> io::Result<Self> {
        let name = format!("colfmt-{}", rustix::process::geteuid().as_raw());
        let path = parent.join(&name);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = || io::Result::Ok(File::from(rustix::fs::open(&path, flags, Mode::empty())?));
        let folder = open().or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            open()
        })?;
        let found = folder.metadata()?;
        if !is_own(&found) || found.mode() & 0o077 != 0 {
            let cause = format!("its folder {name} must be yours, and closed to others (mode 700)");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        Ok(Self(folder))
    }

    pub fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// Waits until nobody else writes.
    pub fn writer(&self) -> io::Result<FolderWriter<'_>> {
        let usage = self.file(USAGE_FILE, OFlags::RDWR | OFlags::CREATE)?;
        let start = Instant::now();
        loop {
            match usage.try_lock() {
                Ok(()) => return Ok(FolderWriter { folder: self, usage }),
                Err(TryLockError::WouldBlock) if start.elapsed() < MAX_LOCK_WAIT => {
                    std::thread::sleep(LOCK_PAUSE);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// The right to add and remove files.
pub(super) struct FolderWriter<'a> {
    pub folder: &'a Folder,
    usage: File,
}

impl FolderWriter<'_> {
    /// Makes room for so many more `bytes` and counts them, unless they alone exceed the `limit`.
    pub fn reserve(&mut self, bytes: u64, limit: u64) -> io::Result<bool> {
        let Some(room) = limit.checked_sub(bytes) else { return Ok(false) };
        let used = match self.counted_bytes() {
            Some(used) if used <= room => used,
            _ => self.remove_oldest(room.saturating_sub(limit / FREED_PART))?,
        };
        let count = used + bytes;
        self.usage.write_all_at([count, !count].map(u64::to_le_bytes).as_flattened(), 0)?;
        Ok(true)
    }

    fn counted_bytes(&self) -> Option<u64> {
        let mut stored = [[0; 8]; 2];
        self.usage.read_exact_at(stored.as_flattened_mut(), 0).ok()?;
        let [count, complement] = stored.map(u64::from_le_bytes);
        (count == !complement).then_some(count)
    }

    /// Removes segments until they have at most `max_bytes`, and returns how many bytes they have.
    fn remove_oldest(&self, max_bytes: u64) -> io::Result<u64> {
        let folder = &self.folder.0;
        let mut segments = Vec::new();
        for entry in Dir::read_from(folder)? {
            let name = entry?.file_name().to_owned();
            if name.to_str().is_ok_and(is_segment_name)
                && let Ok(found) = statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)
                && FileType::from_raw_mode(found.st_mode) == FileType::RegularFile
            {
                let last_use = (found.st_mtime, found.st_mtime_nsec);
                segments.push((last_use, found.st_size as u64, name));
            }
        }
        segments.sort_unstable();
        let mut used = segments.iter().map(|(_, size, _)| size).sum();
        for (_, size, name) in segments {
            if used <= max_bytes {
                break;
            }
            unlinkat(folder, &name, AtFlags::empty())?;
            used -= size;
        }
        Ok(used)
    }
}

impl Drop for FolderWriter<'_> {
    fn drop(&mut self) {
        // A forked child may still have the file open.
        let _ = self.usage.unlock();
    }
}
