//! The footer of a data file.
//!
//! ```text
//! pages … | schema | column metadata … | column table | global buffer table | footer
//!
//! table entry   position (u64) | size (u64)
//! footer        positions of the first column metadata and of the two tables (3 × u64)
//!               | global buffers (u32) | columns (u32) | major, minor (2 × u16) | "LANC"
//! ```

use std::ops::Range;

use colfmt_common::{Result, ensure};

use super::FileVersion;
use super::codec::little_endian;

pub const FOOTER_BYTES: usize = 40;
pub const TABLE_ENTRY_BYTES: usize = 16;
/// From version 2.1 on, every buffer starts at a multiple of this.
pub const BUFFER_ALIGNMENT: u64 = 64;
const MAGIC: &[u8] = b"LANC";

pub struct Footer {
    pub metadata_start: u64,
    pub column_table: u64,
    pub buffer_table: u64,
    pub buffers: u32,
    pub columns: u32,
    pub version: FileVersion,
}

impl Footer {
    /// The footer with which `tail` ends.
    pub fn parse(tail: &[u8]) -> Result<Self> {
        let footer = &tail[tail.len().saturating_sub(FOOTER_BYTES)..];
        ensure!(
            footer.len() == FOOTER_BYTES && footer.ends_with(MAGIC),
            "it does not end as a Lance file does; it may have been cut short"
        );
        let number = |bytes: Range<usize>| little_endian(&footer[bytes]);
        Ok(Self {
            metadata_start: number(0..8),
            column_table: number(8..16),
            buffer_table: number(16..24),
            buffers: number(24..28) as u32,
            columns: number(28..32) as u32,
            version: FileVersion::from_numbers(number(32..34) as u32, number(34..36) as u32)?,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let (major, minor) = self.version.numbers();
        let positions = [self.metadata_start, self.column_table, self.buffer_table];
        out.extend(positions.into_iter().flat_map(u64::to_le_bytes));
        out.extend([self.buffers, self.columns].into_iter().flat_map(u32::to_le_bytes));
        out.extend([major as u16, minor as u16].into_iter().flat_map(u16::to_le_bytes));
        out.extend(MAGIC);
    }
}

/// The bytes that a position and a size stand for. Past the largest position, it is in no file.
pub fn extent(position: u64, size: u64) -> Range<u64> {
    position..position.saturating_add(size)
}

pub fn parse_table(table: &[u8]) -> Vec<Range<u64>> {
    let entry = |entry: &[u8]| extent(little_endian(&entry[..8]), little_endian(&entry[8..]));
    table.chunks_exact(TABLE_ENTRY_BYTES).map(entry).collect()
}

pub fn write_table(entries: &[Range<u64>], out: &mut Vec<u8>) {
    let numbers = entries.iter().flat_map(|entry| [entry.start, entry.end - entry.start]);
    out.extend(numbers.flat_map(u64::to_le_bytes));
}
