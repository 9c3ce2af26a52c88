//! What happens to rows before they are encoded: labels, new names, a new order, and a limit.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::check::check_columns;
use colfmt_common::format::Format;
use colfmt_common::metadata::{Labeller, RowChange, with_names, with_rows};
use colfmt_common::names::unknown_column;

use super::WriteOptions;
use crate::{Error, Note, Result};
use colfmt_sort::Sorter;

pub struct Preparer {
    /// The schema of what comes out.
    pub schema: SchemaRef,
    pub notes: Vec<Note>,
    /// That of the batches, if the output does not check them itself.
    expected: Option<SchemaRef>,
    labeller: Labeller,
    renames: HashMap<String, String>,
    /// It holds all rows until the end. An error stays, because rows were lost with it.
    sorter: Option<Result<Sorter>>,
    /// A sorter joins the dictionaries before the output can check them.
    categories: CategoryOrder,
}

impl Preparer {
    pub fn new(
        source: SchemaRef,
        format: Format,
        options: &mut WriteOptions,
        destination: Option<&Path>,
    ) -> Result<Self> {
        let change = match options.limit {
            Some(_) => Some(RowChange::Subset),
            None => options.order.is_wanted().then_some(RowChange::Reordered),
        };
        // A pandas range index belongs to the positions in one file that has its metadata.
        let labeller = Labeller::when(&source, |_| match change.is_some() || format.is_text() {
            true => !options.omits_index,
            false => format.is_table() || options.is_folder(),
        });
        let mut schema = renamed(labeller.schema(), &options.renames)?;
        if let Some(change) = change {
            schema = with_rows(&schema, change);
        }
        let mut notes = Vec::from_iter(options.order.note());
        for key in &options.dropped_metadata {
            // No error, since only the first file's metadata comes this far, and only if it is text.
            if schema.metadata.remove(key).is_none() {
                notes.push(Note::new(format_args!("the metadata has no key {key:?} to drop"), []));
            }
        }
        let schema = if schema == *source { source.clone() } else { Arc::new(schema) };
        let sorter = options.start_sorter(&schema, destination)?.map(Ok);
        let renames: HashMap<_, _> = options.renames.iter().cloned().collect();
        let is_checked = sorter.is_some() || !renames.is_empty() || format.is_text();
        let categories = CategoryOrder::new(&schema);
        let expected = is_checked.then_some(source);
        Ok(Self { schema, notes, expected, labeller, renames, sorter, categories })
    }

    /// The rows as they are to be written, unless they must wait for the others.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        if let Some(expected) = &self.expected {
            check_columns(expected, batch)?;
        }
        let mut batch = self.labeller.label(batch)?;
        if !self.renames.is_empty() {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let schema = Schema::new(with_new_names(batch.schema_ref().fields(), &self.renames));
            batch =
                RecordBatch::try_new_with_options(schema.into(), batch.into_parts().1, &options)?;
        }
        let Some(state) = &mut self.sorter else { return Ok(Some(batch)) };
        self.categories.check(&batch)?;
        let pushed = state.as_mut().map_err(|error| error.clone())?.push(&batch);
        pushed.inspect_err(|error| *state = Err(error.clone())).map(|()| None)
    }

    /// The rows that have waited, in their new order.
    pub fn finish(&mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let sorter = self.sorter.take().transpose()?;
        self.labeller.finish()?;
        Ok(sorter.map(Sorter::finish).transpose()?.into_iter().flatten())
    }
}

/// `schema` with the second name of each pair in place of the first.
fn renamed(schema: &Schema, pairs: &[(String, String)]) -> Result<Schema> {
    let mut names = HashMap::new();
    for (old, new) in pairs {
        if schema.column_with_name(old).is_none() {
            let all = schema.fields().iter().map(|field| field.name().as_str());
            return Err(unknown_column(old, all, None).context("renaming"));
        }
        if names.insert(old.clone(), new.clone()).is_some() {
            return Err(Error::invalid(format_args!("{old:?} is renamed twice")));
        }
    }
    let fields = with_new_names(schema.fields(), &names);
    let mut counts = HashMap::<&String, usize>::new();
    fields.iter().for_each(|field| *counts.entry(field.name()).or_default() += 1);
    match pairs.iter().find(|(_, new)| counts[new] > 1) {
        Some((_, new)) => {
            Err(Error::invalid(format!("renaming gives two columns the name {new:?}")))
        }
        None => Ok(with_names(schema, fields)),
    }
}

fn with_new_names(fields: &Fields, names: &HashMap<String, String>) -> Fields {
    let rename = |field: &FieldRef| match names.get(field.name()) {
        Some(new) => Arc::new(Field::clone(field).with_name(new)),
        None => field.clone(),
    };
    fields.iter().map(rename).collect()
}
