//! Page headers and the page index.

use crate::metadata::{ColumnIndex, Encoding, PageHeader, PageKind, PageLocation, PageType};
use crate::thrift::{StructWriter, write_struct};
use crate::{Error, ErrorKind, Result};

impl PageHeader {
    /// The header of a page whose stored body is `parts`, one after the other, with its checksum.
    pub fn for_body(kind: PageKind, parts: &[&[u8]], uncompressed_bytes: usize) -> Result<Self> {
        let compressed_bytes: usize = parts.iter().map(|part| part.len()).sum();
        let count = match kind {
            PageKind::Dictionary { values, .. } => values,
            PageKind::DataV1 { levels, .. } | PageKind::DataV2 { levels, .. } => levels,
            PageKind::Other => 0,
        };
        // The offset index stores the size of header and body together.
        const MAX_PAGE_BYTES: usize = i32::MAX as usize - 64;
        if compressed_bytes.max(uncompressed_bytes).max(count) > MAX_PAGE_BYTES {
            let message = "a row is too large for a Parquet page, which holds under 2 GiB";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let mut checksum = crc32fast::Hasher::new();
        parts.iter().for_each(|part| checksum.update(part));
        Ok(Self { kind, compressed_bytes, uncompressed_bytes, checksum: Some(checksum.finalize()) })
    }

    /// Appends the header.
    pub fn write(&self, out: &mut Vec<u8>) {
        write_struct(out, |fields| {
            fields.value(1, self.kind.page_type().code());
            fields.value(2, self.uncompressed_bytes as i32);
            fields.value(3, self.compressed_bytes as i32);
            fields.optional(4, self.checksum.map(u32::cast_signed));
            self.kind.write(fields);
        });
    }
}

impl PageKind {
    fn page_type(self) -> PageType {
        match self {
            Self::Dictionary { .. } => PageType::Dictionary,
            Self::DataV1 { .. } => PageType::Data,
            Self::DataV2 { .. } => PageType::DataV2,
            Self::Other => PageType::Index,
        }
    }

    fn write(self, header: &mut StructWriter) {
        let numbers = |fields: &mut StructWriter, numbers: &[usize]| {
            (1..).zip(numbers).for_each(|(id, &number)| fields.value(id, number as i32));
        };
        let code = |encoding: Encoding| encoding.code() as usize;
        match self {
            Self::DataV1 { levels, encoding, repetition_encoding, definition_encoding } => {
                let [a, b, c] = [encoding, definition_encoding, repetition_encoding].map(code);
                header.nested(5, |fields| numbers(fields, &[levels, a, b, c]));
            }
            Self::Other => header.marker(6),
            Self::Dictionary { values, encoding } => {
                header.nested(7, |fields| numbers(fields, &[values, code(encoding)]));
            }
            Self::DataV2 {
                levels,
                nulls,
                rows,
                encoding,
                repetition_bytes: repetition,
                definition_bytes: definition,
                compressed,
            } => header.nested(8, |fields| {
                numbers(fields, &[levels, nulls, rows, code(encoding), definition, repetition]);
                fields.flag(7, compressed);
            }),
        }
    }
}

/// Appends an `OffsetIndex`.
pub fn write_offset_index(pages: impl ExactSizeIterator<Item = PageLocation>, out: &mut Vec<u8>) {
    write_struct(out, |index| {
        index.structs(1, pages, |fields, page| {
            fields.value(1, page.offset as i64);
            fields.value(2, page.bytes as i32);
            fields.value(3, page.first_row as i64);
        });
    });
}

impl ColumnIndex {
    /// Appends the index.
    pub fn write(&self, out: &mut Vec<u8>) {
        write_struct(out, |fields| {
            fields.flags(1, &self.null_pages);
            fields.values(2, self.min_values.iter().map(|bound| &bound[..]));
            fields.values(3, self.max_values.iter().map(|bound| &bound[..]));
            fields.value(4, self.boundary_order as i32);
            for (id, counts) in [(5, &self.null_counts), (8, &self.nan_counts)] {
                if let Some(counts) = counts {
                    fields.values(id, counts.iter().copied());
                }
            }
        });
    }
}
