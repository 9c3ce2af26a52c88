//! More columns for the fragments that exist: a file for each, with a row for every stored row.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take_arrays;
use colfmt_common::{Error, Result};
use colfmt_lance::{FileVersion, Schema};
use colfmt_scan::pipeline::DEFAULT_BATCH_ROWS;
use foldhash::HashMap;

use super::commit::PendingCommit;
use super::conform::batch_of;
use super::data_files::{DataWriter, FragmentWriter};
use super::fragment::TableFragment;
use super::messages::{DataFile, Fragment};
use super::table_version::TableVersion;

/// The files that have been written for one version after another.
#[derive(Default)]
pub(super) struct ColumnFiles {
    /// The table's fields that they were written beside, and their own.
    schemas: Option<[Schema; 2]>,
    /// By fragment id: the files that it had, and the new one.
    written: HashMap<u64, (Vec<DataFile>, DataFile)>,
}

impl ColumnFiles {
    /// The fragments of `latest`, each with one more file of the fields in `schema`. `fill` writes
    /// the values of a fragment's live rows, unless it has for an earlier version.
    pub fn attach(
        &mut self,
        latest: &TableVersion,
        schema: &Schema,
        pending: &mut PendingCommit,
        fill: impl FnMut(&Arc<TableFragment>, &mut ColumnFile) -> Result<()>,
    ) -> Result<Vec<Fragment>> {
        self.attach_where(latest, schema, pending, |_| true, fill)
    }

    /// [`Self::attach`], where only the fragments that `need` a file get one.
    pub fn attach_where(
        &mut self,
        latest: &TableVersion,
        schema: &Schema,
        pending: &mut PendingCommit,
        need: impl Fn(&Fragment) -> bool,
        mut fill: impl FnMut(&Arc<TableFragment>, &mut ColumnFile) -> Result<()>,
    ) -> Result<Vec<Fragment>> {
        let version = latest.file_version()?;
        FragmentWriter::new(schema.clone(), version)?;
        let schemas = Some([latest.schema().clone(), schema.clone()]);
        if schemas != self.schemas {
            pending.count_rewrite()?;
            *self = Self { schemas, written: HashMap::default() };
        }
        let mut fragments = Vec::new();
        for fragment in latest.fragments() {
            let mut entry = fragment.entry.clone();
            if entry.live_rows() > 0 && need(&entry) {
                if self.written.get(&entry.id).is_none_or(|(beside, _)| *beside != entry.files) {
                    let mut file = ColumnFile::new(pending, schema, version, fragment)?;
                    fill(fragment, &mut file)?;
                    self.written.insert(entry.id, (entry.files.clone(), file.finish()?));
                }
                entry.files.extend(self.written.get(&entry.id).map(|(_, file)| file.clone()));
            }
            fragments.push(entry);
        }
        Ok(fragments)
    }
}

pub(super) fn columns_differ() -> Error {
    Error::invalid("the new columns differ from one batch to the next")
}

/// Takes values for a fragment's live rows. The deleted ones get nulls, or where a column allows
/// none, the value of a live row.
pub(super) struct ColumnFile<'a> {
    writer: DataWriter,
    schema: &'a Schema,
    /// The rows that are given values.
    pub live: BooleanBuffer,
    row: usize,
    /// The last row that was given.
    last: Vec<ArrayRef>,
}

impl<'a> ColumnFile<'a> {
    pub fn new(
        pending: &mut PendingCommit,
        schema: &'a Schema,
        version: FileVersion,
        fragment: &TableFragment,
    ) -> Result<Self> {
        let live = fragment.live_selection()?.to_mask();
        let writer = DataWriter::new(pending, schema, version)?;
        Ok(Self { writer, schema, live, row: 0, last: Vec::new() })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if columns.len() != self.schema.fields.len() {
            return Err(columns_differ());
        }
        let rows = columns.first().map_or(0, |column| column.len());
        let slice = |first, count| columns.iter().map(|c| c.slice(first, count)).collect();
        let allows_nulls = self.allows_nulls();
        let mut used = 0;
        while used < rows {
            let first = used;
            let mut picks = Vec::new();
            while used < rows && picks.len() < DEFAULT_BATCH_ROWS {
                let is_live = self.live.value(self.row + picks.len());
                picks.push((is_live || !allows_nulls).then_some(used as u32));
                used += usize::from(is_live);
            }
            self.push(match picks.len() == used - first {
                true => slice(first, used - first),
                false => take_arrays(columns, &UInt32Array::from(picks), None)?,
            })?;
        }
        if rows > 0 {
            self.last = slice(rows - 1, 1);
        }
        Ok(())
    }

    fn allows_nulls(&self) -> bool {
        self.schema.fields.iter().all(|field| field.nullable)
    }

    fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = batch_of(self.schema, columns)?;
        self.row += batch.num_rows();
        self.writer.write_beside_others(&batch)
    }

    pub fn finish(mut self) -> Result<DataFile> {
        let pick = (!self.allows_nulls()).then_some(0);
        while let rows @ 1.. = DEFAULT_BATCH_ROWS.min(self.live.len() - self.row) {
            self.push(take_arrays(&self.last, &UInt32Array::from(vec![pick; rows]), None)?)?;
        }
        self.writer.finish()
    }
}

/// Hands out the rows of some batches in other portions.
pub(super) struct RowCursor<'a> {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
    rest: Option<RecordBatch>,
}

impl<'a> RowCursor<'a> {
    pub fn new(batches: impl Iterator<Item = Result<RecordBatch>> + 'a) -> Self {
        Self { batches: Box::new(batches.fuse()), rest: None }
    }

    /// At least one row and at most `limit`, unless none is left.
    pub fn next(&mut self, limit: usize) -> Result<Option<RecordBatch>> {
        while let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()) {
            let batch = batch?;
            let rows = batch.num_rows();
            if rows > limit {
                self.rest = Some(batch.slice(limit, rows - limit));
                return Ok(Some(batch.slice(0, limit)));
            } else if rows > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// Calls `each` with the next `rows`, some at a time, and says how many there were.
    pub fn take(
        &mut self,
        rows: u64,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let mut taken = 0;
        while taken < rows
            && let Some(batch) = self.next(usize::try_from(rows - taken).unwrap_or(usize::MAX))?
        {
            taken += batch.num_rows() as u64;
            each(batch)?;
        }
        Ok(taken)
    }
}
