//! Finds the incoming row that has a table row's key.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SchemaRef};
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::{Error, Result};
use colfmt_scan::selection::Selection;
use foldhash::HashMap;

use super::conform::conform;
use super::fragment::TableFragment;
use super::table_schema::TableSchema;

/// The keys of a source's rows. A key that holds a null equals no other, as in SQL.
pub(super) struct KeyIndex {
    columns: Vec<KeyColumn>,
    converter: RowConverter,
    rows: HashMap<Box<[u8]>, usize>,
    count: usize,
}

struct KeyColumn {
    name: String,
    in_source: usize,
    data_type: DataType,
}

impl KeyIndex {
    pub fn new(names: &[&str], source: &SchemaRef, table: &TableSchema) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("a key needs at least one column"));
        }
        let column = |&name: &&str| {
            let data_type = match table.arrow.field(table.position(name)?).data_type() {
                DataType::Dictionary(_, values) => values.as_ref().clone(),
                other if other.is_nested() => {
                    return Err(Error::invalid("a nested column cannot be a key").with_column(name));
                }
                other => other.clone(),
            };
            let missing = |_| Error::invalid(format_args!("the new rows lack the key {name:?}"));
            let in_source = source.index_of(name).map_err(missing)?;
            Ok(KeyColumn { name: name.to_owned(), in_source, data_type })
        };
        let columns: Vec<_> = names.iter().map(column).collect::<Result<_>>()?;
        let fields = columns.iter().map(|column| SortField::new(column.data_type.clone()));
        let converter = RowConverter::new(fields.collect())?;
        Ok(Self { columns, converter, rows: HashMap::default(), count: 0 })
    }

    /// How many rows the source has had.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Notes the source's next rows, none of whose keys may have come before.
    pub fn insert(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = self.columns.iter().map(|column| batch.column(column.in_source));
        let (columns, nulls) = self.in_key_types(columns)?;
        for (row, key) in self.converter.convert_columns(&columns)?.iter().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
                && self.rows.insert(key.data().into(), self.count + row).is_some()
            {
                let values = columns.iter().map(|column| array_value_to_string(column, row));
                let key = values.collect::<Result<Vec<_>, _>>()?.join(", ");
                return Err(Error::invalid(format_args!(
                    "the new rows have the key {key:?} twice"
                )));
            }
        }
        self.count += batch.num_rows();
        Ok(())
    }

    /// For each of a fragment's `rows`, the source's row with the same key.
    pub fn find(
        &self,
        fragment: &Arc<TableFragment>,
        rows: Selection,
    ) -> Result<Vec<Option<usize>>> {
        let positions =
            self.columns.iter().map(|column| fragment.table_schema.position(&column.name));
        let (positions, mut found) = (positions.collect::<Result<Vec<_>>>()?, Vec::new());
        for batch in fragment.table_schema.scan(vec![(fragment.unopened(), rows)], &positions)? {
            let (columns, _) = self.in_key_types(batch?.columns().iter())?;
            let keys = self.converter.convert_columns(&columns)?;
            found.extend(keys.iter().map(|key| self.rows.get(key.data()).copied()));
        }
        Ok(found)
    }

    /// The columns of some keys, and which of those keys hold a null.
    fn in_key_types<'a>(
        &self,
        arrays: impl Iterator<Item = &'a ArrayRef>,
    ) -> Result<(Vec<ArrayRef>, Option<NullBuffer>)> {
        let (mut columns, mut nulls) = (Vec::new(), None);
        for (array, key) in arrays.zip(&self.columns) {
            let array =
                conform(array, &key.data_type).map_err(|error| error.with_column(&key.name))?;
            nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
            columns.push(with_canonical_floats(array));
        }
        Ok((columns, nulls))
    }
}
