//! Reading: an open file, and the columns of one or several files as Arrow arrays.
//!
//! ```text
//! columns     which file holds a field
//! readers     plans the reads of several fields together
//! budget      how many rows a batch has room for
//! tree        a field's shape: joins the arrays of its leaves into lists and structs
//! leaf        one column: walks the wanted rows, page by page
//! page        what is kept of a page; mini_block, full_zip and constant read its rows
//! structure   levels into offsets and validity
//! decode      codecs into `values` and `strings`, which become `arrays`
//! ```

mod arrays;
mod batch;
mod blob;
mod budget;
mod columns;
mod constant;
mod decode;
mod entries;
mod file;
mod fragment;
mod full_zip;
mod leaf;
mod mini_block;
mod page;
mod plan;
mod readers;
mod sizes;
mod strings;
mod structure;
mod summary;
mod tree;
mod v2_0;
mod values;

pub use blob::Blob;
pub use columns::{Columns, WantedField};
pub use file::FileReader;
pub use fragment::{FileFragment, part_ranges};
