//! A dataset that has only some columns and rows of another.
//!
//! The view is a snapshot of its own. Its schema lacks the other columns, so no name finds them.
//! The other rows count as deleted, so no expression runs on them, and no number counts them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use colfmt_common::metadata::geoarrow_fields;
use colfmt_scan::compose::{ROW_NUMBER, WithDeletions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use colfmt_table::open::{LazySnapshot, Opener};
use tracing::info_span;

use super::{BatchIterator, BatchSource, Dataset};
use crate::{Error, ErrorKind, Filter, Result, Scan};

impl Dataset {
    /// A dataset that has only these `columns` of the `rows` that match. For its scans, takes and
    /// searches the rest does not exist: not in row numbers, scores, or the messages about a
    /// mistaken request, which call it `name`. Its schema has no metadata, so GeoParquet's columns
    /// get GeoArrow's extension types.
    ///
    /// Columns are named as for [`Scan::columns`], keep the dataset's order, and are passed over
    /// if they are absent. `rows` may test any column, and is applied now. Indexes are not used if
    /// it rejects any. A view that has only some fields of a struct is read in order, like text.
    ///
    /// Dictionaries, the buffers of views and the sizes of batches still come from the files.
    ///
    /// ```
    /// let posts = colfmt::Dataset::open("samples/shards")?;
    /// let view = posts.view("late", Some(&["text".into()]), Some(colfmt::col("id").gt(6)))?;
    /// assert_eq!(view.num_rows()?, 3);
    /// assert!(view.scan().columns(["id"]).schema().is_err());
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn view(
        &self,
        name: &str,
        columns: Option<&[String]>,
        rows: Option<Filter>,
    ) -> Result<Self> {
        let all = self.snapshot()?.with_labels();
        let scan = rows.clone().into_iter().fold(self.scan(), Scan::filter);
        let scan = match columns {
            Some(names) => scan.columns(self.present_columns(names, &all.schema)),
            None => scan.column_indices(0..all.schema.fields().len()),
        };
        // Any scan of only some rows has the labels of a pandas index as a column.
        let scan = scan.limit(usize::MAX);
        let plan = scan.plan_all_files()?;
        let schema = Arc::new(Schema::new(geoarrow_fields(&plan.schema)));
        let stored: HashSet<&FieldRef> = all.schema.fields().iter().collect();
        let is_whole = |field: &FieldRef| stored.contains(field);
        // The view's own row numbers would be found under the same name.
        let hides_numbers =
            all.schema.index_of(ROW_NUMBER).is_ok() && schema.index_of(ROW_NUMBER).is_err();
        let is_sequential =
            all.source.is_some() || hides_numbers || !plan.schema.fields().iter().all(is_whole);
        let mut snapshot = if is_sequential {
            let rows = all.num_rows().filter(|_| rows.is_none());
            let source = ViewSource { name: name.to_owned(), scan, schema, rows };
            Snapshot::sequential(Arc::new(source), all.limits)?
        } else {
            let mut entries = all.fragments.clone();
            if rows.is_some() {
                let span = info_span!("view", dataset = self.0.files.name());
                let matching = self.run(span, || plan.matching_rows(&plan.context()))?;
                entries = entries.into_iter().filter_map(|it| narrowed(it, &matching)).collect();
            }
            Snapshot::new(name.to_owned(), schema, entries, all.limits)?
        };
        snapshot.numeric_keys.clone_from(&all.numeric_keys);
        // The tables still tell a search its default metric and tokenizer.
        let tables = self.0.files.tables().to_vec();
        let opener = Opener::new(self.0.options.settings.clone());
        Ok(Self::new(LazySnapshot::of_snapshot(snapshot, tables, opener), &self.0.options))
    }

    /// Those of `names` that it stores, in the order of its `schema`.
    fn present_columns(&self, names: &[String], schema: &Schema) -> Vec<String> {
        let position = |name: &String| {
            let found = self.scan().columns([name]).limit(0).schema().ok()?;
            Some((schema.index_of(found.fields().first()?.name()).ok()?, name.clone()))
        };
        let mut found: Vec<_> = names.iter().filter_map(position).collect();
        found.sort_by_key(|(position, _)| *position);
        found.into_iter().map(|(_, name)| name).collect()
    }
}

/// The fragment with only the `matching` rows of its snapshot, unless it has none.
fn narrowed(entry: FragmentEntry, matching: &Selection) -> Option<FragmentEntry> {
    let kept = matching.slice(entry.rows());
    let live_rows = Some(kept.count()).filter(|&rows| rows > 0)?;
    let stored = entry.fragment.clone();
    let read_live = move || Ok(stored.live()?.narrow(&kept));
    let fragment = Arc::new(WithDeletions { stored: entry.fragment, live_rows, read_live });
    Some(FragmentEntry { fragment, origin: Origin::Other, ..entry })
}

/// A scan's rows. A filter on a whole struct would otherwise read all of its stored fields.
struct ViewSource {
    name: String,
    scan: Scan,
    schema: SchemaRef,
    rows: Option<u64>,
}

impl BatchSource for ViewSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn num_rows(&self) -> Option<u64> {
        self.rows
    }

    fn batches(&self) -> Result<BatchIterator> {
        let schema = self.schema.clone();
        Ok(Box::new(self.scan.batches().map_err(of_source)?.map(move |batch| {
            let (_, columns, rows) = batch.map_err(|error| of_source(error.into()))?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        })))
    }
}

/// It may show a hidden value, so it must not pass for a mistake in a request to the view.
fn of_source(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Cancelled | ErrorKind::Corrupt | ErrorKind::Io => error,
        _ => Error::new(ErrorKind::Io, error),
    }
}
