//! The build of one segment of an index: its rows in, and its entry in the manifest out.

use arrow_array::{Array, ArrayRef};
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, Result};
use colfmt_lance::Field;
use colfmt_table::versioned::{IndexMetadata, PendingIndex, TableVersion};

use crate::column::IndexedColumn;
use crate::listing::{ListedIndex, ListedSegment, rows_of};
use crate::options::IndexOptions;
use crate::row_ids::{IdKind, some_live_ids};

/// The ids of at most so many rows are worked out at a time. A linked file can have far more.
const ID_ROWS: usize = 1 << 20;

pub(crate) struct IndexJob<'a> {
    pub version: &'a TableVersion,
    pub name: &'a str,
    pub column: IndexedColumn,
    /// The positions of the fragments that are indexed, ascending.
    pub fragments: Vec<usize>,
    pub options: &'a IndexOptions,
    /// The index of the same name that a new one takes the place of.
    pub replaced: Option<&'a ListedIndex>,
    /// The index that is being extended, whose settings the segment must have.
    pub extended: Option<&'a ListedIndex>,
    /// Those of its segments that stay, the largest first.
    pub kept: &'a [ListedSegment],
}

/// The version that has a new segment.
pub(crate) struct Built {
    pub version: TableVersion,
    /// Of a vector index that has just been trained.
    pub recall: Option<f64>,
}

impl IndexJob<'_> {
    pub fn threads(&self) -> usize {
        self.options.threads.unwrap_or_else(default_threads)
    }

    /// How many rows are indexed.
    pub fn rows(&self) -> usize {
        self.fragments.iter().map(|&at| self.version.snapshot().fragments[at].rows().len()).sum()
    }

    /// Tells the caller how far a stage is. An error ends the build.
    pub fn report(&self, stage: &str, done: usize, total: usize) -> Result<()> {
        (self.options.progress)(stage, done as u64, total as u64)
    }

    /// Calls `take` with the column's values and their row ids, in the order of the rows and at
    /// most `batch_rows` at a time. It reports that as the stage `reading`.
    pub fn read(
        &self,
        batch_rows: usize,
        take: impl FnMut(ArrayRef, &[u64]) -> Result<()>,
    ) -> Result<()> {
        self.read_with(IdKind::RowId, batch_rows, take)
    }

    /// [`Self::read`] with the rows' addresses, even where they have stable ids.
    pub fn read_addresses(
        &self,
        batch_rows: usize,
        take: impl FnMut(ArrayRef, &[u64]) -> Result<()>,
    ) -> Result<()> {
        self.read_with(IdKind::Address, batch_rows, take)
    }

    fn read_with(
        &self,
        kind: IdKind,
        batch_rows: usize,
        mut take: impl FnMut(ArrayRef, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let rows = rows_of(self.version.snapshot(), &self.fragments);
        let mut pieces = self.fragments.iter().flat_map(|&position| {
            let rows = self.version.snapshot().fragments[position].rows().len();
            (0..rows).step_by(ID_ROWS).map(move |first| (position, first..first + ID_ROWS))
        });
        let mut ids = Vec::new();
        let mut used = 0;
        let mut done = 0;
        self.report("reading", 0, rows.count())?;
        for values in self.column.read(&rows, batch_rows, self.threads())? {
            let values = values?;
            let count = values.len();
            while ids.len() - used < count {
                let (position, ranks) =
                    pieces.next().ok_or_else(|| Error::corrupt("a scan has extra rows"))?;
                ids.drain(..std::mem::take(&mut used));
                ids.append(&mut some_live_ids(self.version, position, ranks, kind)?);
            }
            take(values, &ids[used..][..count])?;
            used += count;
            done += count;
            self.report("reading", done, rows.count())?;
        }
        Ok(())
    }

    /// Makes a version that has the segment. `entry` gives its details, format and files.
    pub fn commit(&self, pending: PendingIndex, entry: IndexMetadata) -> Result<Built> {
        let entry = IndexMetadata {
            id: pending.id(),
            name: self.name.into(),
            fields: field_at(&self.version.schema().fields, &self.column.path),
            fragments: self.fragments.iter().map(|&at| self.version.fragments()[at].id()).collect(),
            ..entry
        };
        let kept: Vec<_> = self.kept.iter().map(|segment| segment.entry.id).collect();
        Ok(Built { version: pending.commit(entry, &kept)?, recall: None })
    }
}

/// The id of the field at `path`, as an index's entry lists it.
pub(crate) fn field_at(fields: &[Field], path: &[String]) -> Vec<i32> {
    match (fields.iter().find(|field| Some(&field.name) == path.first()), path.len()) {
        (Some(field), 1) => vec![field.id],
        (Some(field), _) => field_at(&field.children, &path[1..]),
        (None, _) => Vec::new(),
    }
}
