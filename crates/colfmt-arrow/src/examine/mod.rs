//! Summarizes a Parquet file's metadata, and verifies it against the pages.
//!
//! ```text
//! leaves    each leaf's path, order and trust      order    compares stored values
//! pages     a chunk's page headers, one by one     summary  sizes, counts and bounds, from metadata
//! verify    decodes every page, and holds the metadata to the values
//! ```

mod leaves;
mod order;
mod pages;
mod summary;
mod verify;

pub(crate) use summary::summary;
pub(crate) use verify::checks;
