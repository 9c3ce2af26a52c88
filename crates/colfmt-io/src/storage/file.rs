//! Reads a file on a local disk, within the process's budget of descriptors.

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use colfmt_common::error::changed;
use colfmt_common::sync::with_local;
use colfmt_common::{Error, Result};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, getrlimit};

use super::StoredFile;
use super::links::Links;
use crate::Source;

const MAX_DESCRIPTORS: u64 = 4096;
/// With a few of the program's own, these fill the table that a process starts with.
const MANY_DESCRIPTORS: u64 = 48;

static OPEN_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Within [`with_one_check`], the files that have been read.
    static UNCHECKED: RefCell<Option<Vec<Arc<OpenFile>>>> = const { RefCell::new(None) };
}

/// Does `work`, and only then asks whether the files that it has read have changed. Otherwise that
/// is asked after each read, which takes as long as a small read itself.
pub fn with_one_check<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    with_local(&UNCHECKED, Some(Vec::new()), || {
        let outcome = work();
        for kept in UNCHECKED.take().into_iter().flatten() {
            kept.check().map_err(|error| Error::from(error).with_file(&kept.name))?;
        }
        outcome
    })
}

/// A file on a local disk. It is read rather than mapped, because a mapped file that someone
/// truncates kills the process.
///
/// Files stay open until they hold a quarter of the process's descriptors. The others are opened
/// for each read, which takes no lock and so is safe after a fork.
#[derive(Debug)]
pub(super) struct FileSource {
    name: String,
    path: PathBuf,
    links: Links,
    identity: Identity,
    kept: OnceLock<Arc<OpenFile>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Identity {
    inode: u64,
    size: u64,
    modified: SystemTime,
}

impl From<Metadata> for Identity {
    fn from(file: Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.len(),
            modified: file.modified().unwrap_or(UNIX_EPOCH),
        }
    }
}

impl Identity {
    fn check(self, file: &File) -> io::Result<()> {
        if self == file.metadata()?.into() { Ok(()) } else { Err(changed()) }
    }
}

/// An open file that counts against the budget.
#[derive(Debug)]
struct OpenFile {
    file: File,
    name: String,
    identity: Identity,
}

impl OpenFile {
    fn new(file: File, source: &FileSource) -> Option<Self> {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let budget = (allowed / 4).min(MAX_DESCRIPTORS);
        let one_more = |kept| (kept < budget).then_some(kept + 1);
        if OPEN_DESCRIPTORS.fetch_update(Relaxed, Relaxed, one_more).ok()? == MANY_DESCRIPTORS {
            // Each time that Linux doubles the table of descriptors, a process with threads waits
            // for milliseconds. A high number grows it in one step.
            drop(fcntl_dupfd_cloexec(&file, budget as i32 - 1));
        }
        Some(Self { file, name: source.name.clone(), identity: source.identity })
    }

    fn check(&self) -> io::Result<()> {
        self.identity.check(&self.file)
    }

    fn check_now_or_later(self: &Arc<Self>) -> io::Result<()> {
        UNCHECKED.with_borrow_mut(|unchecked| {
            let Some(unchecked) = unchecked else { return self.check() };
            if !unchecked.iter().rev().any(|known| Arc::ptr_eq(known, self)) {
                unchecked.push(self.clone());
            }
            Ok(())
        })
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        OPEN_DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}

impl FileSource {
    /// Opens the file at `path`, which errors call `name`.
    pub fn open(name: String, path: &Path, links: Links) -> Result<Self> {
        // Asked first, because opening a pipe waits for its writer.
        if !std::fs::metadata(path)?.is_file() {
            return Err(Error::invalid("not a regular file, so it cannot be read by byte range"));
        }
        let file = links.open(path)?;
        let source = Self {
            name,
            path: std::path::absolute(path)?,
            links,
            identity: file.metadata()?.into(),
            kept: OnceLock::new(),
        };
        source.keep(file);
        Ok(source)
    }

    fn keep(&self, file: File) {
        if let Some(kept) = OpenFile::new(file, self) {
            self.kept.get_or_init(|| Arc::new(kept));
        }
    }
}

impl Source for FileSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.identity.size)
    }

    fn identity(&self) -> Option<String> {
        Some(format!("{:?} {:?}", self.path, self.identity))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if let Some(kept) = self.kept.get() {
            let outcome = kept.file.read_exact_at(out, offset);
            return kept.check_now_or_later().and(outcome);
        }
        let file = self.links.open(&self.path)?;
        let outcome = file.read_exact_at(out, offset);
        self.identity.check(&file)?;
        self.keep(file);
        outcome
    }
}

impl StoredFile for FileSource {
    fn version(&self) -> io::Result<String> {
        // Not the inode, which machines that mount the same files need not agree on.
        let age = self.identity.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(format!("{}@{}.{:09}", self.identity.size, age.as_secs(), age.subsec_nanos()))
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(self.identity.modified)
    }

    fn check_unchanged(&self) -> io::Result<()> {
        self.kept.get().map_or(Ok(()), |kept| kept.check())
    }
}
