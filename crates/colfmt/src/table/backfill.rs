//! Columns that are computed from others.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::ArrowError;

use super::{BackfillOptions, CommitSummary, Table, with_names};
use crate::Result;
use crate::filter::{Expr, SelectItem};

/// Computes columns of a table, in one commit; see [`Table::backfill`].
#[derive(Clone, Debug)]
pub struct Backfill<'a> {
    table: &'a Table,
    options: BackfillOptions,
}

impl Table {
    /// Computes new columns, or the nulls of one that exists, with these `options`.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use colfmt::arrow_array::cast::AsArray;
    /// use colfmt::arrow_array::{ArrayRef, RecordBatch, UInt64Array};
    /// use colfmt::table::{BackfillOptions, Resume};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let rows = || colfmt::Dataset::open("samples/shards")?.scan().batches();
    /// # let table = colfmt::Table::create(folder.path().join("posts.lance"), rows()?)?;
    /// fn model(batch: &RecordBatch) -> ArrayRef {
    ///     let texts = batch["text"].as_string::<i32>().iter();
    ///     Arc::new(texts.map(|text| Some(text?.len() as u64)).collect::<UInt64Array>())
    /// }
    /// let options = BackfillOptions::new().batch_size(256).resume("model-1", Resume::Checked);
    /// let backfill = table.backfill(options);
    /// backfill.add_columns(["text"], |batch| RecordBatch::try_from_iter([("size", model(batch))]))?;
    ///
    /// let appended = table.append(rows()?)?;
    /// let filled = backfill.fill_column("size", ["text"], |batch| Ok(model(batch)))?;
    /// assert_eq!(filled.rows_updated, appended.rows_added);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn backfill(&self, options: BackfillOptions) -> Backfill<'_> {
        Backfill { table: self, options }
    }
}

impl Backfill<'_> {
    /// [`Table::add_computed_columns`] with these options.
    pub fn add_columns(
        &self,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        mut compute: impl FnMut(&RecordBatch) -> Result<RecordBatch, ArrowError>,
    ) -> Result<u64> {
        with_names(inputs, |inputs| {
            self.table.run("add_columns", |store| {
                store.add_computed_columns(inputs, &self.options, |batch| Ok(compute(batch)?))
            })
        })
    }

    /// [`Table::add_expression_columns`] with these options.
    pub fn add_expression_columns(
        &self,
        columns: impl IntoIterator<Item = impl Into<SelectItem>>,
    ) -> Result<u64> {
        let columns: Vec<SelectItem> = columns.into_iter().map(Into::into).collect();
        self.table.run("add_columns", |store| store.add_expression_columns(&columns, &self.options))
    }

    /// Gives the rows in which `column` is null the values that `compute` makes of their `inputs`.
    /// It sees no other rows, and no row moves. An index on the column stops covering the fragments
    /// that had a null, until it is extended.
    pub fn fill_column(
        &self,
        column: &str,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        mut compute: impl FnMut(&RecordBatch) -> Result<ArrayRef, ArrowError>,
    ) -> Result<CommitSummary> {
        with_names(inputs, |inputs| {
            self.table.run("fill_column", |store| {
                store.fill_column(column, inputs, &self.options, |batch| Ok(compute(batch)?))
            })
        })
    }

    /// [`Self::fill_column`] with an expression, which is converted as in [`Table::update`].
    pub fn fill_column_by_expression(&self, column: &str, value: &Expr) -> Result<CommitSummary> {
        self.table.run("fill_column", |store| {
            store.fill_column_by_expression(column, value, &self.options)
        })
    }
}
