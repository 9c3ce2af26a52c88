//! Record batches into a Parquet file.
//!
//! ```text
//! batches -> pending rows -> row block -> for each leaf, page by page: shred, encode, compress
//!         -> chunks of the open row group -> the sink
//! ```
//!
//! Row blocks, pages and row groups are cut by counting rows and estimating the size of values. So the
//! bytes of a file depend neither on how its rows were batched nor on how many threads encoded them.

mod bounds;
mod categories;
mod choose;
mod chunk;
mod column;
mod dictionary;
mod encrypt;
mod encryption;
mod file;
mod front;
mod gather;
mod indirect;
mod leaf_type;
mod live;
mod options;
mod page;
mod pending;
mod row_group;
mod schema;
mod seed;
mod shred;
mod size;
mod sorted;
mod standalone;
#[cfg(test)]
mod tests;
mod values;
mod variant;
mod workers;
mod writer;

pub(crate) use bounds::Order;
pub use categories::has_categories;
pub use colfmt_core::encryption::Algorithm;
pub use encryption::Encryption;
pub use front::ParquetWriter;
pub use options::{Compression, Encoding, PageVersion, ParquetOptions, Profile};
pub use standalone::{WriteOptions, Writer};
