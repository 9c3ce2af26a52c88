//! What tells a file from another of the same size, without reading all of it.

use colfmt_arrow::read::ParquetFile;
use colfmt_common::{Error, Result};
use colfmt_io::storage::{Location, StoredFile};
use colfmt_io::traffic::IoCounter;
use twox_hash::XxHash64;

/// With a usual footer, this is within what opening a file in a store brings anyway.
const HASHED_DATA_BYTES: u64 = 128 << 10;

/// Hashes of a file. Each is an XXH64 with the seed 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fingerprint {
    /// Of its Thrift metadata: its footer less the last eight bytes.
    pub footer: u64,
    /// Of the last bytes of its pages. Corrected or reordered rows often leave a footer the same.
    pub data: u64,
    /// Of its size with its time or ETag. While that stays, `data` need not be read again.
    pub stamp: u64,
    /// Of the absolute path at which it had that stamp; a copy has another of both. It is `None` for
    /// a file of Delta Lake or Iceberg, which are never written again.
    pub place: Option<u64>,
}

impl Fingerprint {
    /// That of `file`, which was opened from `source`, and which may be one that is `known`.
    pub(super) fn of(
        file: &ParquetFile,
        source: &dyn StoredFile,
        location: &Location,
        known: Option<Self>,
        counter: &IoCounter,
    ) -> Result<Self> {
        let version = source.version().map_err(|it| Error::from(it).with_file(location))?;
        let [footer, stamp] = [&file.footer().bytes()[..], version.as_bytes()].map(hash);
        let place = Some(hash(location.absolute()?.as_os_str().as_encoded_bytes()));
        if let Some(known) = known.filter(|it| (it.footer, it.stamp) == (footer, stamp)) {
            return Ok(Self { place, ..known });
        }
        let end = end_of_pages(file);
        let data = file.input().read(end.saturating_sub(HASHED_DATA_BYTES)..end, counter)?;
        Ok(Self { footer, data: hash(&data), stamp, place })
    }

    /// Whether a file of this `size` may have been written again since it was `known`, in a part
    /// that no hash covers.
    pub fn is_in_doubt(&self, known: &Self, size: u64) -> bool {
        known.place.is_some() && self.stamp != known.stamp && size > HASHED_DATA_BYTES
    }

    /// Whether it is [in doubt](Self::is_in_doubt), and no copy explains its new stamp.
    pub fn is_written_again(&self, known: &Self, size: u64) -> bool {
        self.place == known.place && self.is_in_doubt(known, size)
    }
}

/// Bloom filters and page indexes may follow, which say little about the order of rows.
fn end_of_pages(file: &ParquetFile) -> u64 {
    let (footer, size) = (file.footer(), file.input().size());
    let last =
        footer.row_groups.len().checked_sub(1).zip(footer.schema.leaves().len().checked_sub(1));
    let chunk = last.and_then(|(group, leaf)| footer.stored_chunk(group, leaf).ok()?.metadata);
    chunk.map_or(size, |chunk| chunk.byte_range().end.min(size))
}

fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}
