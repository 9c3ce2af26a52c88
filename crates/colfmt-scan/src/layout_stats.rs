//! What a fragment's metadata states about its layout.
//!
//! These are facts, never estimates: the loader's order rests on them, so for the same file they
//! stay the same in every version.

use std::ops::Range;

use arrow_schema::DataType;
use bytes::Bytes;

/// The layout of some columns of a fragment.
pub struct LayoutStats {
    /// Metadata that tells this content from other content, wherever it is stored.
    pub identity: Bytes,
    /// The row groups. A format without row groups has one.
    pub groups: Vec<RowGroupLayout>,
}

/// A row group.
pub struct RowGroupLayout {
    /// Its stored rows.
    pub rows: Range<usize>,
    /// The leaves of the columns that were asked about.
    pub leaves: Vec<LeafLayout>,
}

/// One leaf of a row group. What the format or the writer does not record is `None`.
pub struct LeafLayout {
    /// The type that it is read as.
    pub data_type: DataType,
    /// How many values and nulls it has.
    pub values: Option<u64>,
    /// The size of its pages as stored.
    pub stored_bytes: u64,
    /// The size of its pages once decompressed.
    pub uncompressed_bytes: Option<u64>,
    /// The size of its strings once decoded.
    pub string_bytes: Option<u64>,
    /// The stored size of its dictionary page.
    pub dictionary_bytes: u64,
    /// How many data pages it has, and how many of those need the dictionary.
    pub pages: Option<(u64, u64)>,
    /// How a row is found.
    pub seek: Seek,
    /// Whether its values are blobs, which lie outside its pages.
    pub has_blobs: bool,
}

/// What it takes to find a row in a leaf, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seek {
    /// Rows are addressed within pages.
    Row,
    /// An index gives its page.
    Index,
    /// The headers of the pages before it tell their rows.
    Headers,
    /// The pages before it have to be read.
    Pages,
}
