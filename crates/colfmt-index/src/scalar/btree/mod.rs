//! Lance's B-tree: all values in order, in pages, and a table of the pages' bounds.
//!
//! ```text
//! page_data.lance     values, ids                       nulls first; page n starts at row n * batch_size
//! page_lookup.lance   min, max, null_count, page_idx    a page's first and last value, null or not
//!                     batch_size                        the rows of a page
//! ```
//!
//! The checksums are in `page_data.lance`: one for each page, and then one for the other file.

mod bounds;
mod read;
mod write;

pub(super) use read::BTree;
pub(super) use write::write;

const DATA_FILE: &str = "page_data.lance";
const DATA_COLUMNS: [&str; 2] = ["values", "ids"];
const LOOKUP_FILE: &str = "page_lookup.lance";
const LOOKUP_COLUMNS: [&str; 4] = ["min", "max", "null_count", "page_idx"];

const PAGE_ROWS_KEY: &str = "batch_size";
const PAGE_ROWS: usize = 4096;
/// Set to `true` if the pages are in several files.
const PARTITIONED_KEY: &str = "range_partitioned";
