//! The column that an index is on: a top-level one, or a field of structs.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, FieldRef};
use colfmt_common::{Error, Result};
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;

pub(crate) struct IndexedColumn {
    pub snapshot: Arc<Snapshot>,
    /// As the caller gave it.
    pub name: String,
    /// The names from the top-level column down.
    pub path: Vec<String>,
    /// The field at the end of the path.
    pub field: FieldRef,
}

impl IndexedColumn {
    /// The column `name`, in which a dot leads into a struct.
    pub fn find(snapshot: &Arc<Snapshot>, name: &str) -> Result<Self> {
        let schema = plan(snapshot, name, None)?.schema;
        let [field] = &schema.fields()[..] else {
            return Err(Error::invalid(format_args!("{name:?} is not one column")));
        };
        let mut field = field;
        let mut path = vec![field.name().clone()];
        while let DataType::Struct(inner) = field.data_type()
            && let [only] = &inner[..]
        {
            field = only;
            path.push(field.name().clone());
        }
        Ok(Self { snapshot: snapshot.clone(), name: name.into(), path, field: field.clone() })
    }

    /// The column with these names from the top-level one down.
    pub fn at(snapshot: &Arc<Snapshot>, path: &[String]) -> Result<Self> {
        Self::find(snapshot, &quoted(path))
    }

    pub fn refuse(&self, cause: impl Display) -> Error {
        Error::invalid(cause).with_file(&self.snapshot.name).with_column(self.path.join("."))
    }

    /// Its values in `rows`, in order. A value is null where a struct above it is.
    pub fn read(
        &self,
        rows: &Selection,
        batch_rows: usize,
        threads: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef>> + use<>> {
        let plan = plan(&self.snapshot, &self.name, Some(threads))?.of_rows(rows.clone());
        let context = plan.context();
        Ok(plan.run(batch_rows, &context).map(|batch| Ok(innermost(batch?.column(0)))))
    }
}

/// The name under which a scan finds the field at `path`, whatever characters that has.
pub(crate) fn quoted(path: &[String]) -> String {
    let names = path.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
    names.collect::<Vec<_>>().join(".")
}

fn plan(snapshot: &Arc<Snapshot>, column: &str, threads: Option<usize>) -> Result<Plan> {
    let mut options = ScanOptions { threads, ..ScanOptions::default() };
    options.projection.columns = Some(Columns::Named(vec![column.to_owned()]));
    Plan::new(snapshot, &options)
}

fn innermost(array: &ArrayRef) -> ArrayRef {
    match array.as_struct_opt() {
        Some(parent) if parent.num_columns() == 1 => innermost(&parent.flatten().1[0]),
        _ => array.clone(),
    }
}
