//! Parquet column chunks into Arrow arrays.
//!
//! ```text
//! file      the footer and the schema                    part      row groups, for one scan
//! plan      which bytes a leaf needs                     pages     a leaf's pages, by row
//! leaf      a leaf's levels and values under a selection
//! values    pages into Arrow buffers                     assemble  levels into lists and structs
//! ```

pub(crate) mod assemble;
mod cursor;
mod decryption;
mod delta_array;
mod file;
mod layout_stats;
pub(crate) mod leaf;
mod lists;
mod options;
mod page_table;
pub(crate) mod pages;
mod part;
pub(crate) mod plan;
mod reader;
mod slots;
#[cfg(test)]
mod tests;
mod values;
pub(crate) mod variant;

pub(crate) use cursor::LocatedPage;
pub(crate) use decryption::decrypt_index;
pub use decryption::read_key_material;
pub use file::ParquetFile;
pub(crate) use layout_stats::layout_stats;
pub use options::ReadOptions;
pub use page_table::PageTable;
pub(crate) use pages::{allocate_page, omits_dictionary_header};
pub(crate) use part::ParquetPart;
pub use reader::Reader;
pub(crate) use values::{decode_plain, dictionary_type};
