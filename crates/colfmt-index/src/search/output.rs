//! The result of a search: the dataset's columns of the rows that were found, and then its own.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use colfmt_common::nesting::item;
use colfmt_common::{Error, Result, metadata};
use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_table::open::LazySnapshot;

use super::threads_for;
use crate::column::quoted;

pub(super) struct Output {
    plan: Plan,
    added: &'static [&'static str],
}

impl Output {
    pub fn new(
        mut columns: Option<Columns>,
        added: &'static [&'static str],
        dataset: &LazySnapshot,
    ) -> Result<Self> {
        let snapshot = dataset.snapshot()?;
        let fields = snapshot.schema.fields();
        match &mut columns {
            Some(Columns::Named(names)) => {
                names.retain(|name| !added.contains(&name.as_str()) || fields.find(name).is_some());
            }
            None if fields.iter().any(has_blob) => {
                columns = Some(Columns::Named(names_without_blobs(fields, &[])));
            }
            _ => {}
        }
        let mut options = ScanOptions::default();
        options.projection.columns = columns;
        let plan = Plan::for_take(snapshot, &options)?;
        match added.iter().find(|name| plan.schema.fields().find(name).is_some()) {
            Some(clash) => Err(Error::invalid(format_args!(
                "a search adds the column {clash}, which the dataset has too; choose columns \
                 without it"
            ))),
            None => Ok(Self { plan, added }),
        }
    }

    /// Reads `rows`, and adds as many of `values` as there are added columns.
    pub fn read(
        self,
        rows: &[u64],
        values: impl IntoIterator<Item = ArrayRef>,
        threads: usize,
    ) -> Result<RecordBatch> {
        let context = ScanContext::new(Some(threads_for(rows.len(), threads)));
        let (schema, mut columns, _) =
            self.plan.take(rows, &context)?.into_widened_batch()?.into_parts();
        let mut fields = schema.fields().to_vec();
        for (name, values) in self.added.iter().zip(values) {
            fields.push(Field::new(*name, values.data_type().clone(), false).into());
            columns.push(values);
        }
        Ok(RecordBatch::try_new(metadata::with_fields(&schema, fields).into(), columns)?)
    }
}

fn is_blob(field: &Field) -> bool {
    field.metadata().contains_key("lance-encoding:blob")
        || field.extension_type_name() == Some("lance.blob.v2")
}

fn has_blob(field: &FieldRef) -> bool {
    match field.data_type() {
        _ if is_blob(field) => true,
        DataType::Struct(inner) => inner.iter().any(has_blob),
        other => item(other).is_some_and(has_blob),
    }
}

/// The names of `fields`, which lie at `parents`. A struct with a blob keeps its other fields.
fn names_without_blobs(fields: &Fields, parents: &[String]) -> Vec<String> {
    let names = |field: &FieldRef| {
        let path = [parents, &[field.name().clone()]].concat();
        match field.data_type() {
            _ if !has_blob(field) => vec![quoted(&path)],
            DataType::Struct(inner) if !is_blob(field) => names_without_blobs(inner, &path),
            _ => Vec::new(),
        }
    };
    fields.iter().flat_map(names).collect()
}
