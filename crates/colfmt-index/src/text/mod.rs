//! Keyword search by BM25 over any snapshot, and the full-text indexes of a table.
//!
//! ```text
//! tokenizer   the settings                  search     a search of one or more columns
//! analyzer    text into words and terms     choose     its tokenizer and its index
//! terms       terms as numbers              query      its terms, and phrases
//! documents   a column, for each thread     index      postings from an index
//! invert      documents into postings       scan       postings from the text itself
//! build       a segment, within a budget    postings   what either gives
//! format      Lance's index files           rank       the best k rows of those, by `bm25`
//! verify      a segment against its table
//! ```

#[cfg_attr(not(feature = "full-text"), path = "no_analyzer.rs")]
mod analyzer;
mod bm25;
mod build;
mod choose;
mod documents;
mod format;
mod index;
mod invert;
mod postings;
mod query;
mod rank;
mod scan;
mod search;
mod terms;
mod tokenizer;
mod verify;

use std::sync::Arc;

pub(crate) use build::build;
pub(crate) use choose::TextIndexes;
use colfmt_common::ErrorKind;
pub use query::Match;
pub(crate) use search::TextPlan;
pub use search::TextQuery;
pub use tokenizer::Tokenizer;
pub(crate) use verify::check;

use self::format::Details;
use self::index::{NO_ROW, OpenIndex};
use crate::column::IndexedColumn;
use crate::listing::{ListedIndex, ListedSegment};
use crate::options::IndexType;

/// Gives `index` its type, if it is a full-text index that colfmt can use.
pub(crate) fn recognize(index: &mut ListedIndex) {
    let is_known = |segment: &ListedSegment| Details::is_supported(&segment.entry);
    if cfg!(feature = "full-text")
        && index.segments.iter().all(is_known)
        && IndexedColumn::at(index.version.snapshot(), &index.path)
            .is_ok_and(|column| documents::check_can_be_indexed(&column).is_ok())
    {
        index.kind = Some(IndexType::FullText);
    }
}

/// Whether the files of `index` may hold words of a row that is gone.
pub(crate) fn has_dead_entries(index: &ListedIndex) -> bool {
    match OpenIndex::open(index, &index.segments, &Arc::default()) {
        // After pylance has moved an index's rows, only reading every list would tell.
        Ok(open) => {
            !open.has_checksums()
                || open.partitions.iter().any(|partition| partition.rows.contains(&NO_ROW))
                || index.segments.iter().any(|it| it.rows == 0 && !it.entry.fragments.is_empty())
        }
        Err(error) => error.kind() != ErrorKind::Unsupported,
    }
}
