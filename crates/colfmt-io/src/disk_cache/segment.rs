//! One file of the cache: up to 64 blocks of a remote file, in the order in which they came.
//!
//! ```text
//! name     <key: 32 hexadecimal digits>-<number of the segment>.blocks
//! header   "colfmt", 0, version 1 | 64 x (offset: u32, checksum: u64), little-endian
//! blocks   64 KiB each, or less at the end of the remote file
//! ```
//!
//! A block that is absent has the offset 0. A checksum is the XXH64 of the block, seeded with the
//! XXH64 of the key and the block's number. So a block that is damaged, half written or from
//! another file counts as absent, and readers need no lock.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use ring::digest::{SHA256, digest};
use rustix::fs::OFlags;
use twox_hash::XxHash64;

use super::folder::{Folder, FolderWriter};

pub(super) const BLOCK_BYTES: u64 = 64 << 10;
pub(super) const SEGMENT_BLOCKS: u64 = 64;

const MAGIC: &[u8; 8] = b"colfmt\0\x01";
const SLOT_BYTES: usize = 12;
const HEADER_BYTES: usize = MAGIC.len() + SEGMENT_BLOCKS as usize * SLOT_BYTES;
const EXTENSION: &str = ".blocks";

/// The start of the SHA-256 of a remote file's place and version, so no URL is stored.
#[derive(Clone, Copy)]
pub(super) struct FileKey([u8; 16]);

impl FileKey {
    pub fn new(identity: &str, size: u64) -> Self {
        let hash = digest(&SHA256, format!("{size} {identity}").as_bytes());
        Self(std::array::from_fn(|at| hash.as_ref()[at]))
    }

    fn segment_name(self, number: u64) -> String {
        format!("{:032x}-{number}{EXTENSION}", u128::from_be_bytes(self.0))
    }

    fn checksum(self, block: u64, bytes: &[u8]) -> u64 {
        XxHash64::oneshot(XxHash64::oneshot(block, &self.0), bytes)
    }
}

/// Whether the cache gives its files such a name.
pub(super) fn is_segment_name(name: &str) -> bool {
    let parts = name.strip_suffix(EXTENSION).and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(key, number)| {
        key.len() == 32 && u128::from_str_radix(key, 16).is_ok() && number.parse::<u64>().is_ok()
    })
}

pub(super) struct Segment {
    file: File,
    key: FileKey,
    header: [u8; HEADER_BYTES],
}

impl Segment {
    /// Opens it for reading, and marks it as used.
    pub fn open(folder: &Folder, key: FileKey, number: u64) -> io::Result<Self> {
        let file = folder.file(&key.segment_name(number), OFlags::RDONLY)?;
        let header = read_header(&file).ok_or(io::ErrorKind::InvalidData)?;
        let _ = file.set_modified(SystemTime::now());
        Ok(Self { file, key, header })
    }

    /// Fills `out`, which has the block's length, and says whether the block is sound.
    pub fn read(&self, block: u64, out: &mut [u8]) -> bool {
        let slot = &self.header[slot_offset(block)..];
        let offset = u32::from_le_bytes(std::array::from_fn(|at| slot[at]));
        let checksum = u64::from_le_bytes(std::array::from_fn(|at| slot[4 + at]));
        offset != 0
            && self.file.read_exact_at(out, offset.into()).is_ok()
            && self.key.checksum(block, out) == checksum
    }
}

/// Adds the blocks of `content`, from `first_block` on, unless they do not fit within `limit`. They
/// are all of one segment.
pub(super) fn append(
    writer: &mut FolderWriter<'_>,
    limit: u64,
    key: FileKey,
    first_block: u64,
    content: &[u8],
) -> io::Result<()> {
    let number = first_block / SEGMENT_BLOCKS;
    let mut blocks: Vec<_> = (first_block..).zip(content.chunks(BLOCK_BYTES as usize)).collect();
    // Another reader may have added some meanwhile.
    if let Ok(segment) = Segment::open(writer.folder, key, number) {
        let mut buffer = vec![0; BLOCK_BYTES as usize];
        blocks.retain(|(block, bytes)| !segment.read(*block, &mut buffer[..bytes.len()]));
    }
    let new_bytes = HEADER_BYTES + blocks.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
    if blocks.is_empty() || !writer.reserve(new_bytes as u64, limit)? {
        return Ok(());
    }
    // Only now, since making room may have removed it.
    let file = writer.folder.file(&key.segment_name(number), OFlags::RDWR | OFlags::CREATE)?;
    let mut header = match read_header(&file) {
        Some(header) => header,
        None => {
            file.set_len(0)?;
            std::array::from_fn(|at| MAGIC.get(at).copied().unwrap_or(0))
        }
    };
    let mut end = file.metadata()?.len().max(HEADER_BYTES as u64);
    for (block, bytes) in blocks {
        let offset = u32::try_from(end).map_err(io::Error::other)?;
        file.write_all_at(bytes, end)?;
        end += bytes.len() as u64;
        let slot = &mut header[slot_offset(block)..][..SLOT_BYTES];
        slot[..4].copy_from_slice(&offset.to_le_bytes());
        slot[4..].copy_from_slice(&key.checksum(block, bytes).to_le_bytes());
    }
    file.write_all_at(&header, 0)
}

fn read_header(file: &File) -> Option<[u8; HEADER_BYTES]> {
    let mut header = [0; HEADER_BYTES];
    (file.read_exact_at(&mut header, 0).is_ok() && header.starts_with(MAGIC)).then_some(header)
}

fn slot_offset(block: u64) -> usize {
    MAGIC.len() + (block % SEGMENT_BLOCKS) as usize * SLOT_BYTES
}
