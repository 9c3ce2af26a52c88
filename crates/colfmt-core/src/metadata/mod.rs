//! The footer, and the headers and indexes that it points to.

mod chunk;
mod codes;
mod footer;
mod logical_type;
mod page_header;
mod page_index;
mod schema;
mod write;

pub use chunk::{ChunkKey, ColumnChunk, PageCount, Statistics, StoredChunk};
pub use codes::{Codec, ColumnOrder, Encoding, PageType, PhysicalType, Repetition};
pub use footer::{Footer, RowGroup, SortingColumn, TRAILER_BYTES, footer_length};
pub use logical_type::{LogicalType, TimeUnit};
pub use page_header::{PageHeader, PageKind};
pub use page_index::{BoundaryOrder, ColumnIndex, PageLocation, read_offset_index};
pub use schema::{Leaf, NodeKind, Schema, SchemaNode};
pub use write::{NewFooter, NewRowGroup, write_offset_index};

/// The first and the last four bytes of a Parquet file.
pub const MAGIC: [u8; 4] = *b"PAR1";
