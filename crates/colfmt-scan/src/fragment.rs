//! What a file format gives the pipeline.
//!
//! ```text
//! Fragment      a Parquet file, or a Lance fragment: open, and shared by every scan
//! Part          some of its rows (a row group), for one scan
//! ColumnReader  one column of a part, under a selection
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{FieldRef, SchemaRef};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_expr::{Condition, Match, ValueStats};

use crate::check::Checks;
use crate::context::ScanContext;
use crate::layout_stats::LayoutStats;
use crate::metrics::PruningStage;
use crate::selection::Selection;
use crate::summary::{FileSummary, SummaryOptions};

/// Rows that are stored together.
pub trait Fragment: Send + Sync + 'static {
    /// What error messages call it.
    fn name(&self) -> &str;

    /// Its columns, in the types that they have unless others are asked for.
    fn schema(&self) -> &SchemaRef;

    /// Whether reading it takes round trips over a network.
    fn is_remote(&self) -> bool;

    /// The rows stored, deleted ones included. Selections and parts count these.
    fn stored_rows(&self) -> usize;

    /// The rows that are not deleted.
    fn live_rows(&self) -> usize {
        self.stored_rows()
    }

    /// Which rows are not deleted.
    fn live(&self) -> Result<Selection> {
        Ok(Selection::all(self.stored_rows()))
    }

    /// Pairs of a lower and an upper bound, in a top-level column's own type, such that each of its
    /// values lies within one pair. It does no I/O, and may know none.
    fn bounds(&self, _column: usize) -> Option<ArrayRef> {
        None
    }

    /// The one value that a top-level column has in all rows, if that is known without I/O.
    fn constant(&self, _column: usize) -> Option<ArrayRef> {
        None
    }

    /// What is known of each condition in all of its rows without I/O, or nothing at all.
    fn prune(&self, _conditions: &[&Condition]) -> Vec<PruneResult> {
        Vec::new()
    }

    /// False while it knows only what its table says of it. Even estimates then take I/O.
    fn is_open(&self) -> bool {
        true
    }

    /// Reads ahead what [`Self::part_ranges`] would have to, so that several fragments can at once.
    fn prepare(&self, _context: &ScanContext) -> Result<()> {
        Ok(())
    }

    /// What its metadata states about the layout of `columns`.
    fn layout_stats(
        &self,
        _columns: &[ColumnRequest],
        _context: &ScanContext,
    ) -> Result<LayoutStats> {
        Err(Error::unsupported("its layout is not known"))
    }

    /// The stored rows, in the stretches that are best read as one part.
    fn part_ranges(&self) -> Vec<Range<usize>>;

    /// The part for one of [`Self::part_ranges`], or for a row group. It does no I/O yet.
    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part>;

    /// What its metadata says of it. No values are read.
    fn summary(&self, _detail: &SummaryOptions, _context: &ScanContext) -> Result<FileSummary> {
        Err(Error::unsupported("it has no metadata to show").with_file(self.name()))
    }

    /// The work of verifying what it has stored.
    fn checks(self: Arc<Self>, _context: Arc<ScanContext>) -> Checks {
        Box::new(std::iter::empty())
    }
}

/// One wanted top-level column.
#[derive(Clone, Debug)]
pub struct ColumnRequest {
    /// Its position in the fragment's schema.
    pub index: usize,
    /// The field as it is to come out. That is the fragment's own, except that structs may lack
    /// children (the rest are in their stored order), a string or binary leaf may have another
    /// layout (offsets, large offsets, views), and a leaf may gain or lose a dictionary.
    pub field: FieldRef,
    /// What the values are for.
    pub purpose: Purpose,
}

/// What a column is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The caller gets the arrays, so they have exactly the requested type.
    Output,
    /// A filter tests them. A leaf outside any list may then come, batch by batch, in whichever
    /// layout is cheapest: as views, or as `UInt32` keys into the same dictionary `Arc` as before.
    Test {
        /// The part will be asked for this column again, so its pages are worth keeping.
        again: bool,
    },
}

/// What one kind of metadata says of a condition in a part.
#[derive(Clone, Debug)]
pub enum PruneResult {
    /// One verdict for all rows.
    Whole(Match),
    /// A verdict for each stretch of rows, in order. Rows that are left out are in doubt.
    Ranges(Vec<(Range<usize>, Match)>),
    /// The answer to a condition that [is a probe](Condition::is_probe).
    Stats {
        /// In order. Nothing is known of rows that are left out.
        ranges: Vec<RangeStats>,
        /// Whether they are trusted to prove that rows match, and not only to rule them out.
        may_prove: bool,
    },
    /// Nothing, for a reason such as "no page index".
    Missing(&'static str),
}

/// What is known of a column's values in a stretch of rows.
#[derive(Clone, Debug)]
pub struct RangeStats {
    /// Counted from the part's first row.
    pub rows: Range<usize>,
    /// Their bounds and nulls.
    pub stats: ValueStats,
    /// All values that they may have, if a dictionary lists them.
    pub values: Option<ArrayRef>,
}

/// A stretch of a fragment's rows, within one scan.
pub trait Part: Send + Sync {
    /// About how many bytes the column has here once decoded, for all rows. It steers batch
    /// sizes and the balance of threads, and need not be right.
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64;

    /// About how many pieces of the column a reader can start at without decoding those before.
    fn starting_points(&self, _column: &ColumnRequest) -> u64 {
        1
    }

    /// What testing the column costs beside others, in bytes. It steers the order of filters.
    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        self.decoded_bytes(column)
    }

    /// What the metadata of `stage` says of each condition, or nothing at all. Only the selected
    /// `rows` are still of interest.
    fn prune(
        &self,
        _stage: PruningStage,
        _conditions: &[&Condition],
        _rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        Ok(Vec::new())
    }

    /// The same rows, to be read without the file's index of where pages lie, if this part has gone
    /// by one. It is asked for when the part seems damaged, since it may be the index that is.
    fn without_index(&self) -> Option<Arc<dyn Part>> {
        None
    }

    /// Plans the reads of `columns` together, and returns a reader for each. `selection` counts
    /// from the part's first row, and is not empty. Several threads may ask at once, for other rows.
    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>>;
}

/// The part to read in place of one that has failed with `error`, if there is any hope in that.
pub(crate) fn fallback(part: &dyn Part, error: &Error) -> Option<Arc<dyn Part>> {
    (error.kind() == ErrorKind::Corrupt).then(|| part.without_index())?
}

/// Names the `file` if the fault is in its values. An expression is the first to decode a Variant.
pub(crate) fn blame(error: Error, file: &str) -> Error {
    match error.kind() {
        ErrorKind::Corrupt | ErrorKind::Unsupported | ErrorKind::Limit => error.with_file(file),
        _ => error,
    }
}

/// Decodes the selected rows of one column, in order.
pub trait ColumnReader: Send {
    /// Exactly the next `rows` selected rows, of which there are that many left.
    ///
    /// After an error the reader is dropped. If that was an
    /// [`overflow`](colfmt_common::error::overflow), a new reader is asked for fewer rows.
    fn read(&mut self, rows: usize) -> Result<ArrayRef>;

    /// Between one and `rows` rows: as many as have about so many `bytes`. A reader that does not
    /// measure its values gives them all.
    fn read_within(&mut self, rows: usize, _bytes: usize) -> Result<SizedArray> {
        self.read(rows).map(|array| SizedArray { array, bytes: 0 })
    }
}

/// A reader that passes each array of `stored` through `convert`, which keeps its length.
pub fn converted(
    stored: Box<dyn ColumnReader>,
    convert: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + 'static,
) -> Box<dyn ColumnReader> {
    struct Converted<F>(Box<dyn ColumnReader>, F);

    impl<F: Fn(&ArrayRef) -> Result<ArrayRef> + Send> ColumnReader for Converted<F> {
        fn read(&mut self, rows: usize) -> Result<ArrayRef> {
            self.1(&self.0.read(rows)?)
        }

        fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
            let stored = self.0.read_within(rows, bytes)?;
            Ok(SizedArray { array: self.1(&stored.array)?, ..stored })
        }
    }
    Box::new(Converted(stored, convert))
}

/// Decoded rows, and their size.
pub struct SizedArray {
    /// The rows.
    pub array: ArrayRef,
    /// About how many bytes their values have; zero if that was not measured.
    pub bytes: usize,
}
