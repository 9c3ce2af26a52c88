//! Reads a file on a local disk, within the process's budget of descriptors.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

use super::StoredFile;
use crate::{Error, Result, Source};

/// Beside a read of this size, asking whether the file has changed costs nothing.
const CHECKED_READ: usize = 64 << 10;
const MOST_DESCRIPTORS: u64 = 4096;

static KEPT_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

/// A file on a local disk. It is read rather than mapped, because a mapped file that someone
/// truncates kills the process.
///
/// Files stay open until they hold a quarter of the process's descriptors. The others are opened
/// for each read, which takes no lock and so is safe after a fork.
#[derive(Debug)]
pub(super) struct FileSource {
    name: String,
    path: PathBuf,
    identity: Identity,
    kept: OnceLock<Kept>,
}

#[derive(Debug, PartialEq, Eq)]
struct Identity {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Identity {
    fn from(file: Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

/// An open file that counts against the budget.
#[derive(Debug)]
struct Kept(File);

impl Kept {
    fn new(file: File) -> Option<Self> {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let budget = (allowed / 4).min(MOST_DESCRIPTORS);
        let one_more = |kept| (kept < budget).then_some(kept + 1);
        KEPT_DESCRIPTORS.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(file))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}

impl FileSource {
    /// Opens the file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path).map_err(|error| error.in_file(path.display()))
    }

    fn try_open(path: &Path) -> Result<Self> {
        // Asked first, because opening a pipe waits for its writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(Error::invalid("not a regular file, so it cannot be read by byte range"));
        }
        let file = File::open(path)?;
        let source = Self {
            name: path.display().to_string(),
            path: std::path::absolute(path)?,
            identity: file.metadata()?.into(),
            kept: OnceLock::new(),
        };
        source.keep(file);
        Ok(source)
    }

    fn keep(&self, file: File) {
        if let Some(kept) = Kept::new(file) {
            self.kept.get_or_init(|| kept);
        }
    }

    fn check(&self, now: Metadata) -> io::Result<()> {
        if self.identity == now.into() { Ok(()) } else { Err(super::changed()) }
    }
}

impl Source for FileSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.identity.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if let Some(Kept(file)) = self.kept.get() {
            let outcome = file.read_exact_at(out, offset);
            if outcome.is_err() || out.len() >= CHECKED_READ {
                self.check(file.metadata()?)?;
            }
            return outcome;
        }
        let file = File::open(&self.path)?;
        let outcome = file.read_exact_at(out, offset);
        self.check(file.metadata()?)?;
        self.keep(file);
        outcome
    }
}

impl StoredFile for FileSource {
    fn version(&self) -> io::Result<String> {
        // Not the inode, which machines that mount the same files need not agree on.
        let Identity { size, modified: (seconds, nanos), .. } = self.identity;
        Ok(format!("{size}@{seconds}.{nanos:09}"))
    }

    fn check_unchanged(&self) -> io::Result<()> {
        self.kept.get().map_or(Ok(()), |Kept(file)| self.check(file.metadata()?))
    }
}
