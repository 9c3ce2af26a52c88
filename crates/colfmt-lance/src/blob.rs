//! What reading and writing blobs have in common.

use arrow_schema::{DataType, Field as ArrowField};
use colfmt_common::{Error, Result};

use super::Field;

/// In blob v1, a null's position is its definition level shifted by this.
pub const DEFINITION_SHIFT: u32 = 16;

/// Where a blob of blob v2 lies.
#[derive(Clone, Copy)]
pub enum BlobKind {
    /// In the data file.
    Inline = 0,
    /// In a side file, with others.
    Shared = 1,
    /// In a side file of its own.
    Dedicated = 2,
    /// At a URI.
    External = 3,
}

impl BlobKind {
    pub fn parse(number: u8) -> Result<Self> {
        let known = [Self::Inline, Self::Shared, Self::Dedicated, Self::External];
        let unknown =
            || Error::unsupported(format_args!("blobs of kind {number} are not supported"));
        known.get(usize::from(number)).copied().ok_or_else(unknown)
    }
}

/// Whether the blob `field` is of blob v2, which came with version 2.2.
pub fn is_v2(field: &Field) -> bool {
    field.logical_type == "struct"
}

/// What the pages of a blob column hold, as a packed struct.
pub fn descriptor_type(is_v2: bool) -> DataType {
    let all = [
        ("kind", DataType::UInt8),
        ("position", DataType::UInt64),
        ("size", DataType::UInt64),
        ("blob_id", DataType::UInt32),
        ("blob_uri", DataType::Utf8),
    ];
    let used = if is_v2 { &all[..] } else { &all[1..3] };
    let field =
        |(name, data_type): &(&str, DataType)| ArrowField::new(*name, data_type.clone(), false);
    DataType::Struct(used.iter().map(field).collect())
}

pub fn side_file_name(id: u32) -> String {
    format!("{:032b}.blob", id.reverse_bits())
}
