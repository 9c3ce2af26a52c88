//! Nearest-neighbour search over any snapshot, and the vector indexes of a table.
//!
//! ```text
//! column    vectors as slices of floats       listing   a manifest's indexes, by name
//! search    which rows go through an index    segment   one segment, ready to be searched
//! index     the search of one index           format    Lance's index files
//! build     training and writing a segment    verify    an index against its table
//! ```
//!
//! Use it through the `colfmt` crate.

mod buckets;
mod build;
mod column;
mod format;
mod index;
mod listing;
mod manage;
mod options;
mod probe;
mod search;
mod segment;
pub mod verify;

pub use index::IndexCache;
pub use manage::{IndexInfo, TableIndexes};
pub use options::{IndexOptions, IndexType};
pub use search::{SearchOptions, SearchPlan};
