//! Keeps the bytes of remote files on a local disk, for later reads and for other processes.
//!
//! A file is cut into blocks, and a run of blocks is one segment file in the cache's
//! folder. The bytes are kept as the store sent them, so before any decryption.

mod folder;
mod segment;
mod source;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use colfmt_common::url::{split_url, without_secrets};
use colfmt_common::{Error, Result};
use folder::Folder;
use segment::{BLOCK_BYTES, FileKey, SEGMENT_BLOCKS, Segment};
pub(crate) use source::CachedSource;

const DEFAULT_LIMIT: u64 = 10 << 30;

/// A folder that keeps what is read from remote files, so that it is fetched only once. Any number
/// of processes may share it.
///
/// ```
/// # use colfmt_io::{DiskCache, Session};
/// let session = Session::new().disk_cache(DiskCache::new("/scratch/cache").limit(200 << 30));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct DiskCache {
    path: PathBuf,
    limit: u64,
}

impl DiskCache {
    /// A cache in the folder at `path`, which is made when a remote file is first read.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let mut path = path.into();
        // The working directory may change. What is no path is refused when it is used.
        if split_url(&path).is_none() {
            path = std::path::absolute(&path).unwrap_or(path);
        }
        Self { path, limit: DEFAULT_LIMIT }
    }

    /// How many bytes it may hold. The default is 10 GiB. What was unused for longest goes first.
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its limit.
    pub fn max_bytes(&self) -> u64 {
        self.limit
    }

    fn folder(&self) -> Result<Folder> {
        let opened = match self.path.is_absolute() {
            true => Folder::open(&self.path).map_err(Error::from),
            false => Err(Error::invalid("it must be a folder on a local disk")),
        };
        let shown = || without_secrets(&self.path.to_string_lossy());
        // Whatever the cause is, it must not pass for a remote file that is missing.
        opened.map_err(|cause| Error::invalid(format_args!("the cache {:?}: {cause}", shown())))
    }

    /// Makes its folder, and brings it within a limit that may have been lowered.
    fn prepare(&self) -> Result<()> {
        note_failure(
            self.folder()?.writer().and_then(|mut it| it.reserve(0, self.limit).map(drop)),
        );
        Ok(())
    }

    /// Fills `out` with the bytes of `file` from `offset` on. It calls `fetch` at most once, for
    /// the blocks from the first that it lacks to the last.
    fn read(
        &self,
        file: &CachedFile,
        offset: u64,
        out: &mut [u8],
        fetch: impl FnOnce(u64, &mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let end = offset.checked_add(out.len() as u64).filter(|&end| end <= file.size);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        if out.is_empty() {
            return Ok(());
        }
        let folder = self.folder()?;
        let mut missing: Option<Range<u64>> = None;
        let mut buffer = vec![0; BLOCK_BYTES as usize];
        for blocks in by_segment(offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)) {
            let segment = Segment::open(&folder, file.key, blocks.start / SEGMENT_BLOCKS).ok();
            for block in blocks {
                let bytes = &mut buffer[..file.block_length(block)];
                if segment.as_ref().is_some_and(|segment| segment.read(block, bytes)) {
                    copy_overlap(block * BLOCK_BYTES, bytes, offset, out);
                } else {
                    missing.get_or_insert(block..block).end = block + 1;
                }
            }
        }
        let Some(missing) = missing else { return Ok(()) };
        let start = missing.start * BLOCK_BYTES;
        buffer.resize((file.size.min(missing.end * BLOCK_BYTES) - start) as usize, 0);
        fetch(start, &mut buffer)?;
        copy_overlap(start, &buffer, offset, out);
        note_failure(self.store(&folder, file.key, missing, &buffer));
        Ok(())
    }

    fn store(
        &self,
        folder: &Folder,
        key: FileKey,
        blocks: Range<u64>,
        mut bytes: &[u8],
    ) -> io::Result<()> {
        for blocks in by_segment(blocks) {
            let length = ((blocks.end - blocks.start) * BLOCK_BYTES) as usize;
            let (content, rest) = bytes.split_at(length.min(bytes.len()));
            segment::append(&mut folder.writer()?, self.limit, key, blocks.start, content)?;
            bytes = rest;
        }
        Ok(())
    }
}

/// One version of a remote file.
struct CachedFile {
    key: FileKey,
    size: u64,
}

impl CachedFile {
    fn block_length(&self, block: u64) -> usize {
        BLOCK_BYTES.min(self.size - block * BLOCK_BYTES) as usize
    }
}

/// Cuts a run of blocks where one segment ends and the next begins.
fn by_segment(blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (blocks.start / SEGMENT_BLOCKS..blocks.end.div_ceil(SEGMENT_BLOCKS)).map(move |segment| {
        blocks.start.max(segment * SEGMENT_BLOCKS)..blocks.end.min((segment + 1) * SEGMENT_BLOCKS)
    })
}

/// Copies between two overlapping parts of one file, each given with its offset.
fn copy_overlap(from_offset: u64, from: &[u8], to_offset: u64, to: &mut [u8]) {
    let from = &from[to_offset.saturating_sub(from_offset) as usize..];
    let to = &mut to[from_offset.saturating_sub(to_offset) as usize..];
    let length = from.len().min(to.len());
    to[..length].copy_from_slice(&from[..length]);
}

/// A full disk does not fail a read that has its bytes.
fn note_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "the disk cache could not be written");
    }
}
