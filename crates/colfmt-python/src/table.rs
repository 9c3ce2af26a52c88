//! Lance tables and catalogs. What they report goes out as tuples, which Python names.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use arrow_array::RecordBatch;
use colfmt::Result;
use colfmt::format::parse_plain_type;
use colfmt::table::{CompactOptions, RefreshOptions};
use pyo3::prelude::*;

use crate::arguments::set;
use crate::backfill::{BackfillOptions, compute, compute_column};
use crate::dataset::Dataset;
use crate::encryption::{KmsClient, keyring};
use crate::error::exception;
use crate::import;
use crate::search::{Index, IndexOptions, index};
use crate::signals::{self, run};
use crate::sql::{ComputedColumns, Expression, SqlValues, select_items};
use crate::stream::BatchStream;

#[derive(FromPyObject)]
pub enum Version {
    Number(u64),
    Text(String),
}

impl From<Version> for colfmt::table::Version {
    fn from(version: Version) -> Self {
        match version {
            Version::Number(number) => number.into(),
            Version::Text(text) => Self::Tag(text),
        }
    }
}

fn or_latest(version: Option<Version>) -> colfmt::table::Version {
    version.map(Into::into).unwrap_or_default()
}

type BranchInfo = (String, String, u64, SystemTime);
type CommitSummary = (u64, u64, u64, u64, bool);
type Names = Vec<String>;
type CompactionSummary = (u64, u64, u64, Names, u64, Names, Names, Names, u64);
type RefreshSummary = (u64, u64, u64, u64, u64, Names, Names, Names);
type VersionInfo = (u64, SystemTime, String, u64, Option<i64>, Vec<String>);

fn change(
    py: Python<'_>,
    work: impl FnOnce() -> Result<colfmt::table::CommitSummary> + Send,
) -> PyResult<CommitSummary> {
    let done = run(py, work)?;
    Ok((done.version, done.rows_added, done.rows_updated, done.rows_deleted, done.compaction_due))
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct Table(pub colfmt::Table);

#[pymethods]
impl Table {
    fn dataset(&self, py: Python<'_>, version: Option<Version>) -> PyResult<Dataset> {
        run(py, || self.0.dataset_at(or_latest(version))).map(Dataset::from)
    }

    fn append(
        &self,
        py: Python<'_>,
        rows: &BatchStream,
        merge_schema: bool,
    ) -> PyResult<CommitSummary> {
        change(py, || match merge_schema {
            true => self.0.append_merging_schema(rows.for_table(self.0.options())),
            false => self.0.append(rows.for_table(self.0.options())),
        })
    }

    fn overwrite(
        &self,
        py: Python<'_>,
        rows: &BatchStream,
        filter: Option<Expression>,
    ) -> PyResult<CommitSummary> {
        change(py, || match filter {
            Some(filter) => self.0.overwrite_where(rows.for_table(self.0.options()), filter.0),
            None => self.0.overwrite(rows.for_table(self.0.options())),
        })
    }

    fn upsert(
        &self,
        py: Python<'_>,
        rows: &BatchStream,
        key: Vec<String>,
    ) -> PyResult<CommitSummary> {
        change(py, || self.0.upsert(rows.for_table(self.0.options()), key))
    }

    fn delete(&self, py: Python<'_>, filter: Expression) -> PyResult<CommitSummary> {
        change(py, || self.0.delete(filter.0))
    }

    fn update(
        &self,
        py: Python<'_>,
        assignments: &str,
        values: &SqlValues,
        filter: Expression,
    ) -> PyResult<CommitSummary> {
        change(py, || self.0.update_columns(values.assignments(assignments)?, filter.0))
    }

    fn add_columns(
        &self,
        py: Python<'_>,
        values: &BatchStream,
        key: Option<Vec<String>>,
        version: Option<Version>,
    ) -> PyResult<u64> {
        run(py, || match key {
            Some(key) => self.0.add_columns_on(values.for_table(self.0.options()), key),
            None => self.0.add_columns_at(values.for_table(self.0.options()), or_latest(version)),
        })
    }

    fn add_expression_columns(
        &self,
        py: Python<'_>,
        columns: ComputedColumns,
        how: &BackfillOptions,
    ) -> PyResult<u64> {
        let columns = select_items(columns);
        run(py, || self.0.backfill(how.0.clone()).add_expression_columns(columns))
    }

    fn add_computed_columns(
        &self,
        py: Python<'_>,
        inputs: Vec<String>,
        function: Py<PyAny>,
        how: &BackfillOptions,
    ) -> PyResult<u64> {
        run(py, || self.0.backfill(how.0.clone()).add_columns(inputs, |it| compute(&function, it)))
    }

    fn fill_column(
        &self,
        py: Python<'_>,
        column: &str,
        inputs: Vec<String>,
        function: Py<PyAny>,
        how: &BackfillOptions,
    ) -> PyResult<CommitSummary> {
        let values = |batch: &RecordBatch| compute_column(&function, batch, column);
        change(py, || self.0.backfill(how.0.clone()).fill_column(column, inputs, values))
    }

    fn fill_column_by_expression(
        &self,
        py: Python<'_>,
        column: &str,
        value: Expression,
        how: &BackfillOptions,
    ) -> PyResult<CommitSummary> {
        change(py, || self.0.backfill(how.0.clone()).fill_column_by_expression(column, &value.0))
    }

    fn drop_columns(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<u64> {
        run(py, || self.0.drop_columns(columns))
    }

    fn rename_column(&self, py: Python<'_>, column: &str, new_name: &str) -> PyResult<u64> {
        run(py, || self.0.rename_column(column, new_name))
    }

    fn cast_column(&self, py: Python<'_>, column: &str, to: &Bound<'_, PyAny>) -> PyResult<u64> {
        let to = match to.extract::<&str>() {
            Ok(name) => parse_plain_type(name).map_err(exception)?,
            Err(_) => import::field(to)?.data_type().clone(),
        };
        run(py, || self.0.cast_column(column, &to))
    }

    fn log(&self, py: Python<'_>) -> PyResult<Vec<VersionInfo>> {
        let log = run(py, || self.0.log())?.into_iter();
        Ok(log.map(|e| (e.version, e.time, e.operation, e.rows, e.row_change, e.tags)).collect())
    }

    fn restore(&self, py: Python<'_>, version: Version) -> PyResult<u64> {
        run(py, || self.0.restore(version))
    }

    fn tag(&self, py: Python<'_>, name: &str, version: Option<Version>) -> PyResult<u64> {
        run(py, || self.0.tag(name, or_latest(version)))
    }

    fn tags(&self, py: Python<'_>) -> PyResult<BTreeMap<String, u64>> {
        run(py, || self.0.tags())
    }

    fn delete_tag(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.0.delete_tag(name))
    }

    fn branch(&self) -> Option<&str> {
        self.0.branch()
    }

    fn create_branch(
        &self,
        py: Python<'_>,
        name: &str,
        version: Option<Version>,
    ) -> PyResult<Self> {
        run(py, || self.0.create_branch(name, or_latest(version))).map(Self)
    }

    fn branches(&self, py: Python<'_>) -> PyResult<Vec<BranchInfo>> {
        let all = run(py, || self.0.branches())?.into_iter();
        Ok(all.map(|it| (it.name, it.parent, it.parent_version, it.time)).collect())
    }

    fn delete_branch(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.0.delete_branch(name))
    }

    fn compact(
        &self,
        py: Python<'_>,
        purge: bool,
        target_bytes: Option<u64>,
    ) -> PyResult<CompactionSummary> {
        let options = CompactOptions::new().purge(purge);
        let options = set(options, target_bytes, CompactOptions::target_bytes);
        let done = run(py, || self.0.compact_with(options))?;
        Ok((
            done.version,
            done.fragments_removed,
            done.fragments_added,
            done.outdated_indexes,
            done.deleted_rows_kept,
            done.dropped_indexes,
            done.kept_by_tags,
            done.kept_by_branches,
            done.linked_files,
        ))
    }

    fn refresh(
        &self,
        py: Python<'_>,
        sources: Vec<PathBuf>,
        force: bool,
        touched: bool,
    ) -> PyResult<RefreshSummary> {
        let options = RefreshOptions::new().sources(sources).force(force).touched(touched);
        let done = run(py, || self.0.refresh_with(options))?;
        Ok((
            done.version,
            done.files_added,
            done.files_removed,
            done.rows_added,
            done.rows_removed,
            done.columns_added,
            done.columns_removed,
            done.columns_changed,
        ))
    }

    fn materialize(
        &self,
        py: Python<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(u64, u64, u64)> {
        let report = |done, total| match &progress {
            Some(report) => {
                signals::call(|py| report.call1(py, ("copying", done, total)).map(drop))
            }
            None => Ok(()),
        };
        let done = run(py, || self.0.materialize_with_progress(report))?;
        Ok((done.version, done.files_copied, done.rows_copied))
    }

    fn cleanup(
        &self,
        py: Python<'_>,
        older_than: Duration,
        grace: Option<Duration>,
    ) -> PyResult<(u64, u64, u64)> {
        let done = run(py, || match grace {
            Some(grace) => self.0.cleanup_with_grace(older_than, grace),
            None => self.0.cleanup(older_than),
        })?;
        Ok((done.versions_removed, done.files_removed, done.bytes_removed))
    }

    fn create_index(&self, py: Python<'_>, column: &str, how: &IndexOptions) -> PyResult<Index> {
        run(py, || self.0.create_index(column, how.0.clone())).map(index)
    }

    fn extend_index(&self, py: Python<'_>, name: &str, how: &IndexOptions) -> PyResult<Index> {
        run(py, || self.0.extend_index(name, how.0.clone())).map(index)
    }

    fn drop_index(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        run(py, || self.0.drop_index(name))
    }

    fn indexes(&self, py: Python<'_>) -> PyResult<Vec<Index>> {
        Ok(run(py, || self.0.indexes())?.into_iter().map(index).collect())
    }

    fn has_secrets(&self) -> bool {
        self.0.is_remote() || !self.0.options().current_keyring().is_empty()
    }

    fn kms(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        KmsClient::of(self.0.options().current_keyring(), py)
    }

    fn to_bytes(&self, with_secrets: bool) -> PyResult<Vec<u8>> {
        self.0.serialize(with_secrets).map_err(exception)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyfunction]
pub fn table_from_bytes(
    py: Python<'_>,
    saved: Vec<u8>,
    kms: Option<&Bound<'_, PyAny>>,
) -> PyResult<Table> {
    let keyring = keyring(None, kms, None)?;
    signals::read(py, true, move || colfmt::Table::deserialize_with_keys(&saved, &keyring))
        .map(Table)
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct Catalog(pub colfmt::table::Catalog);

#[pymethods]
impl Catalog {
    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run(py, || self.0.table_names())
    }

    fn open_table(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        run(py, || self.0.open_table(name)).map(Table)
    }

    fn create_table(&self, py: Python<'_>, name: &str, rows: &BatchStream) -> PyResult<Table> {
        run(py, || self.0.create_table(name, rows.for_table(self.0.options()))).map(Table)
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        run(py, || self.0.drop_table(name))
    }
}
