//! Changes to a table's columns. None touches a data file that exists.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType};

use super::{BackfillOptions, Table, Version, with_names};
use crate::Result;
use crate::filter::SelectItem;

/// Each of these returns the version that it made. New columns always allow nulls.
impl Table {
    /// Adds the columns of `values`, which has one row for each of the table's, in their order.
    pub fn add_columns(&self, values: impl RecordBatchReader) -> Result<u64> {
        self.add_columns_at(values, Version::Latest)
    }

    /// [`Self::add_columns`] for the rows of the `version` that the values were made from. Rows
    /// may have been deleted since; it is a conflict if any were added or moved.
    pub fn add_columns_at(
        &self,
        values: impl RecordBatchReader,
        version: impl Into<Version>,
    ) -> Result<u64> {
        self.run("add_columns", |store| store.add_columns_by_position(values, &version.into()))
    }

    /// Adds the columns of `values` other than those `on` which rows are matched. A row without a
    /// match gets nulls. No key may occur twice in `values`.
    pub fn add_columns_on(
        &self,
        values: impl RecordBatchReader,
        on: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<u64> {
        with_names(on, |key| self.run("add_columns", |store| store.add_columns_by_key(values, key)))
    }

    /// Adds a column for each name and expression.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let rows = colfmt::Dataset::open("samples/shards")?.scan().batches()?;
    /// # let table = colfmt::Table::create(folder.path().join("posts.lance"), rows)?;
    /// table.add_expression_columns([("length", colfmt::Expr::parse("length(text)")?)])?;
    /// assert!(table.dataset()?.schema()?.index_of("length").is_ok());
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn add_expression_columns(
        &self,
        columns: impl IntoIterator<Item = impl Into<SelectItem>>,
    ) -> Result<u64> {
        self.backfill(BackfillOptions::new()).add_expression_columns(columns)
    }

    /// Adds the columns that `compute` makes of the `inputs` columns, batch by batch. It must
    /// return as many rows as it is given, and may see a row twice if another writer moves it.
    /// For a slow function, see [`Self::backfill`].
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use colfmt::arrow_array::cast::AsArray;
    /// use colfmt::arrow_array::{RecordBatch, UInt64Array};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let rows = colfmt::Dataset::open("samples/shards")?.scan().batches()?;
    /// # let table = colfmt::Table::create(folder.path().join("posts.lance"), rows)?;
    /// table.add_computed_columns(["text"], |batch| {
    ///     let texts = batch["text"].as_string::<i32>().iter();
    ///     let lengths: UInt64Array = texts.map(|text| Some(text?.len() as u64)).collect();
    ///     RecordBatch::try_from_iter([("length", Arc::new(lengths) as _)])
    /// })?;
    /// assert!(table.dataset()?.schema()?.index_of("length").is_ok());
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn add_computed_columns(
        &self,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        compute: impl FnMut(&RecordBatch) -> Result<RecordBatch, ArrowError>,
    ) -> Result<u64> {
        self.backfill(BackfillOptions::new()).add_columns(inputs, compute)
    }

    /// Drops columns, or fields of structs as `a.b`, and any index on them.
    pub fn drop_columns(
        &self,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<u64> {
        with_names(columns, |columns| self.run("drop_columns", |store| store.drop_columns(columns)))
    }

    /// Gives a column, or a field of a struct as `a.b`, a type that holds all of its values: a wider
    /// number, say, or a fixed-size list for lists of one length. An index on the column is dropped.
    pub fn cast_column(&self, column: &str, data_type: &DataType) -> Result<u64> {
        self.run("cast_column", |store| store.cast_column(column, data_type))
    }

    /// Gives a column, or a field of a struct as `a.b`, another name.
    pub fn rename_column(&self, column: &str, new_name: &str) -> Result<u64> {
        self.run("rename_column", |store| store.rename_column(column, new_name))
    }
}
