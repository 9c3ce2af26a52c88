//! The indexes of a table, and searches over any snapshot.
//!
//! ```text
//! manage    create, extend, list and drop, for every kind
//! listing   a manifest's indexes, by name
//! column    the column that an index is on
//! job       the build of one segment: its rows in, its entry in the manifest out
//! file      the Lance files that a segment consists of
//! row_ids   between the ids in those files and the rows of a version
//! verify    an index against its table
//!
//! vector    nearest neighbours
//! text      rows by their words
//! scalar    rows by value, for filters
//! search    a search by a vector, by words or by both
//! ```
//!
//! Use it through the `colfmt` crate.

mod column;
mod file;
mod job;
mod listing;
mod manage;
mod options;
mod row_ids;
mod scalar;
mod search;
mod text;
mod vector;
pub mod verify;

pub use manage::{IndexInfo, TableIndexes};
pub use options::{IndexOptions, IndexType};
pub use scalar::{attach_indexes, list_indexes};
pub use search::{IndexCache, SearchOptions, SearchPlan};
pub use text::{Match, TextQuery, Tokenizer};
pub use vector::VectorQuery;
