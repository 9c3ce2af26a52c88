//! The values that rows are sorted by, as bytes that compare in the same way.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Fields, Schema, SortOptions};
use arrow_select::concat::concat_batches;
use arrow_select::nullif::nullif;
use arrow_select::take::take_record_batch;
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::names::unknown_column;

use super::radix::stable_order;
use crate::{Error, Result};

pub struct Keys {
    /// For each key, its position in the schema and then in each struct on the way.
    paths: Vec<(usize, Vec<usize>)>,
    converter: RowConverter,
}

impl Keys {
    pub fn new(schema: &Schema, keys: &[(String, SortOptions)]) -> Result<Self> {
        let mut paths = Vec::new();
        let mut fields = Vec::new();
        for (name, options) in keys {
            let all = schema.fields().iter().map(|field| field.name().as_str());
            let (path, data_type) =
                find(schema.fields(), name).ok_or_else(|| unknown_column(name, all, None))?;
            if data_type.is_nested() {
                let cause = "rows cannot be sorted by a list, a map or a whole struct";
                return Err(Error::invalid(cause).with_column(name));
            }
            fields.push(SortField::new_with_options(data_type.clone(), *options));
            paths.push(path);
        }
        if paths.is_empty() {
            return Err(Error::invalid("a sort needs at least one column"));
        }
        Ok(Self { paths, converter: RowConverter::new(fields)? })
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = self.paths.iter().map(|(column, inner)| key(batch.column(*column), inner));
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }

    /// A copy of the rows of `batches`, of which there is at least one, in order.
    pub fn sort(&self, batches: &[RecordBatch]) -> Result<RecordBatch> {
        // Two quick copies take less time than picking each value from its own batch.
        let batch = &concat_batches(batches[0].schema_ref(), batches)?;
        let keys = self.of(batch)?;
        let order = stable_order(&Vec::from_iter(keys.iter().map(|key| key.data())));
        Ok(take_record_batch(batch, &UInt32Array::from(order))?)
    }
}

/// A name is taken as it stands before it is taken as a path.
fn find<'a>(fields: &'a Fields, name: &str) -> Option<((usize, Vec<usize>), &'a DataType)> {
    if let Some((index, field)) = fields.find(name) {
        return Some(((index, Vec::new()), field.data_type()));
    }
    fields.iter().enumerate().find_map(|(index, field)| {
        let DataType::Struct(inner) = field.data_type() else { return None };
        let rest = name.strip_prefix(field.name().as_str())?.strip_prefix('.')?;
        let ((next, further), data_type) = find(inner, rest)?;
        Some(((index, [vec![next], further].concat()), data_type))
    })
}

fn key(column: &ArrayRef, inner: &[usize]) -> Result<ArrayRef> {
    if let [next, further @ ..] = inner {
        let field = key(column.as_struct().column(*next), further)?;
        return match column.nulls() {
            Some(nulls) => Ok(nullif(&field, &(!nulls.inner()).into())?),
            None => Ok(field),
        };
    }
    Ok(with_canonical_floats(column.clone()))
}
