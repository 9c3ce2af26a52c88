//! Columns that are all null in one file. Its writer had to give them some type, which then says
//! nothing, so they take the type that the other files have.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::DataType::{self, Null, Struct};
use arrow_schema::{FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::nesting::{item, retyped, with_item, without_extension};
use colfmt_common::threads::map_parallel;
use colfmt_common::unite::unite_types;
use colfmt_common::{Limits, Result};
use colfmt_expr::Column;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};

/// A file or a table, as one of those whose schemas are united.
pub struct SchemaSource {
    /// What error messages call it.
    pub name: String,
    /// Its columns.
    pub schema: SchemaRef,
    /// `None` for rows that are still to come, and so may have any value.
    pub fragments: Option<Vec<Arc<dyn Fragment>>>,
}

/// The way from a field to one inside it.
#[derive(Clone, Copy)]
enum PathStep<'a> {
    Field(&'a str),
    Item,
}

/// Gives the type `Null` to each field without values whose type differs between the `inputs`.
pub fn erase_types(inputs: &mut [SchemaSource], threads: usize) -> Result<()> {
    if inputs.windows(2).all(|pair| pair[0].schema.fields() == pair[1].schema.fields()) {
        return Ok(());
    }
    let schemas: Vec<SchemaRef> = inputs.iter().map(|input| input.schema.clone()).collect();
    let search = NullSearch { inputs, threads };
    let mut found = Vec::new();
    search.members(schemas.iter().map(|s| s.fields()).enumerate().collect(), &[], &mut found)?;
    for (input, path) in found {
        let schema = &mut inputs[input].schema;
        let fields = erased_among(schema.fields(), &path);
        *schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    }
    Ok(())
}

/// Fields to erase, each with the position of its input.
type Found<'a> = Vec<(usize, Vec<PathStep<'a>>)>;

struct NullSearch<'a> {
    inputs: &'a [SchemaSource],
    threads: usize,
}

impl NullSearch<'_> {
    fn members<'a>(
        &self,
        parents: Vec<(usize, &'a Fields)>,
        path: &[PathStep<'a>],
        found: &mut Found<'a>,
    ) -> Result<()> {
        let mut by_name = HashMap::<&str, Vec<(usize, &DataType)>>::new();
        for (input, fields) in parents {
            for field in fields {
                let types = by_name.entry(field.name()).or_default();
                // A name that is repeated stands for its first field.
                if types.last().is_none_or(|(last, _)| *last != input) {
                    types.push((input, field.data_type()));
                }
            }
        }
        for (name, types) in by_name {
            self.field(types, &[path, &[PathStep::Field(name)]].concat(), found)?;
        }
        Ok(())
    }

    fn field<'a>(
        &self,
        mut types: Vec<(usize, &'a DataType)>,
        path: &[PathStep<'a>],
        found: &mut Found<'a>,
    ) -> Result<()> {
        types.retain(|(_, data_type)| !data_type.is_null());
        if types.windows(2).all(|pair| pair[0].1 == pair[1].1) {
            return Ok(());
        }
        let is_nested_alike = types.iter().all(|(_, t)| matches!(t, Struct(_)))
            || types.iter().all(|(_, t)| item(t).is_some());
        if !is_nested_alike {
            // Statistics do not tell of the items of lists, so those are read only if they clash.
            let unite = |known, (_, new): &(_, &DataType)| unite_types(&known, new, "");
            let is_in_list = path.iter().any(|step| matches!(step, PathStep::Item));
            if is_in_list && types.iter().try_fold(Null, unite).is_ok() {
                return Ok(());
            }
            let inputs = types.iter().map(|(input, _)| &self.inputs[*input]).collect();
            let filled = map_parallel(inputs, self.threads, |input| has_values(input, path))?;
            let mut filled = filled.into_iter();
            let (kept, mut empty): (Vec<_>, Vec<_>) =
                types.into_iter().partition(|_| filled.next() == Some(true));
            if kept.is_empty() {
                empty.remove(0);
            }
            found.extend(empty.into_iter().map(|(input, _)| (input, path.to_vec())));
            types = kept;
        }
        let (mut structs, mut items) = (Vec::new(), Vec::new());
        for (input, data_type) in types {
            match data_type {
                Struct(fields) => structs.push((input, fields)),
                other => items.extend(item(other).map(|item| (input, item.data_type()))),
            }
        }
        self.members(structs, path, found)?;
        self.field(items, &[path, &[PathStep::Item]].concat(), found)
    }
}

/// Whether any row has a value at `path`. Statistics mostly tell, or else the first batch.
fn has_values(input: &SchemaSource, path: &[PathStep]) -> Result<bool> {
    let names: Vec<&str> = (path.iter())
        .map_while(|step| if let PathStep::Field(name) = step { Some(*name) } else { None })
        .collect();
    let column =
        names[1..].iter().fold(Column::named(names[0]), |column, name| column.field(*name));
    let Some(fragments) = &input.fragments else { return Ok(true) };
    let entries =
        fragments.iter().map(|it| FragmentEntry::new(it.clone(), Origin::Other)).collect();
    let snapshot =
        Snapshot::new(input.name.clone(), input.schema.clone(), entries, Limits::default())?;
    // A filter cannot look into lists, so such a column is read.
    let is_read = names.len() < path.len();
    let position = input.schema.index_of(names[0]).ok().filter(|_| is_read);
    let mut options = ScanOptions {
        filter: Some(column.is_not_null()),
        limit: (!is_read).then_some(1),
        threads: Some(1),
        ..ScanOptions::default()
    };
    options.projection.columns = Some(Columns::Numbered(Vec::from_iter(position)));
    let Ok(plan) = Plan::new(&Arc::new(snapshot), &options) else { return Ok(true) };
    let context = plan.context();
    for batch in plan.pipeline(&context) {
        if batch?.columns().first().is_none_or(|column| has_value_at(column, &path[1..])) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_value_at(array: &ArrayRef, path: &[PathStep]) -> bool {
    let child = match path.first() {
        None => return array.logical_null_count() < array.len(),
        Some(PathStep::Field(name)) => {
            array.as_struct_opt().and_then(|s| s.column_by_name(name)).cloned()
        }
        Some(PathStep::Item) => array.to_data().child_data().first().cloned().map(make_array),
    };
    child.is_none_or(|child| has_value_at(&child, &path[1..]))
}

fn erased_among(fields: &Fields, path: &[PathStep]) -> Fields {
    let mut fields = fields.to_vec();
    if let [PathStep::Field(name), below @ ..] = path
        && let Some(field) = fields.iter_mut().find(|field| field.name() == name)
    {
        *field = erased(field, below);
    }
    fields.into()
}

fn erased(field: &FieldRef, path: &[PathStep]) -> FieldRef {
    match (path, field.data_type()) {
        ([], _) => without_extension(&retyped(field, Null)),
        (_, Struct(fields)) => retyped(field, Struct(erased_among(fields, path))),
        ([_, below @ ..], list) => match item(list) {
            Some(item) => retyped(field, with_item(list, erased(item, below))),
            None => field.clone(),
        },
    }
}
