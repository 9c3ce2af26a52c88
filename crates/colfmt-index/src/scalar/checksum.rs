//! Checksums of what an index holds, without which its answers have to be tested again.
//!
//! Lance's files have none, so one wrong bit can turn an entry into that of another row. colfmt
//! adds a global buffer of little-endian CRC-32s, which pylance ignores. They are of decoded values.
//!
//! ```text
//! colfmt:crc   <the first 8 digits of the index's id> <the number of the buffer>
//! ```
//!
//! The id tells them from a key that another tool has copied into an index of its own.

use arrow_array::{Array, ArrayRef};
use colfmt_common::{Result, ensure};
use colfmt_lance::required;
use crc32fast::Hasher;
use uuid::Uuid;

use super::Files;
use super::values::RawValues;
use crate::file::{IndexFile, IndexFileWriter};

const KEY: &str = "colfmt:crc";

/// It is the same however the values are cut into arrays.
#[derive(Default)]
pub(super) struct Checksum {
    lengths: Hasher,
    bytes: Hasher,
}

impl Checksum {
    pub fn of(columns: &[ArrayRef]) -> Result<u32> {
        let mut checksum = Self::default();
        columns.iter().try_for_each(|column| checksum.add(column))?;
        Ok(checksum.finish())
    }

    pub fn add(&mut self, array: &dyn Array) -> Result<()> {
        let values = RawValues::of(array)?;
        let length = |value: Option<&[u8]>| value.map_or(u32::MAX, |it| it.len() as u32).to_le();
        self.lengths.update(bytemuck::cast_slice(&Vec::from_iter(values.iter().map(length))));
        values.runs().into_iter().for_each(|run| self.bytes.update(run));
        Ok(())
    }

    pub fn finish(mut self) -> u32 {
        self.bytes.combine(&self.lengths);
        self.bytes.finalize()
    }
}

/// Those of a file, if it has any.
pub(super) struct Checksums(Option<Vec<u32>>);

impl Checksums {
    pub fn write(file: &mut IndexFileWriter, index: Uuid, checksums: &[u32]) -> Result<()> {
        let bytes: Vec<u8> = checksums.iter().flat_map(|it| it.to_le_bytes()).collect();
        let buffer = file.writer.add_global_buffer(&bytes)?;
        file.writer.set_metadata(KEY, format!("{}{buffer}", prefix(index)));
        Ok(())
    }

    /// There must be `count` of them, or none.
    pub fn read(file: &IndexFile, files: &Files, count: usize) -> Result<Self> {
        let prefix = prefix(files.entry.id);
        let Some(number) = file.metadata(KEY).and_then(|it| it.strip_prefix(prefix.as_bytes()))
        else {
            return Ok(Self(None));
        };
        file.placed(|| {
            let number = required(parse_number(number), "the number of the checksums' buffer")?;
            let bytes = file.reader.global_buffer(number, &files.context.traffic.metadata)?;
            ensure!(bytes.len() / 4 == count, "it does not have {count} checksums");
            Ok(Self(Some(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect())))
        })
    }

    pub fn exist(&self) -> bool {
        self.0.is_some()
    }

    /// Fails if the one with that `number` is not what `compute` gives.
    pub fn check(&self, number: usize, compute: impl FnOnce() -> Result<u32>) -> Result<()> {
        if let Some(stored) = &self.0 {
            ensure!(stored[number] == compute()?, "checksum {number} does not match");
        }
        Ok(())
    }
}

fn prefix(index: Uuid) -> String {
    format!("{:08x} ", index.as_fields().0)
}

/// A number in a file's metadata.
pub(super) fn parse_number(text: &[u8]) -> Option<u32> {
    str::from_utf8(text).ok()?.parse().ok()
}
