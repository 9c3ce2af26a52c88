//! Finds the incoming row that has a table row's key.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SchemaRef};
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};
use colfmt_expr::Predicate;
use colfmt_scan::context::ScanContext;
use colfmt_scan::row_index::IndexedRows;
use colfmt_scan::selection::Selection;
use foldhash::HashMap;

use super::conform::conform;
use super::fragment::TableFragment;
use super::table_schema::TableSchema;
use super::table_version::TableVersion;

/// With more keys than one for so many of the table's rows, and than this, no index is asked.
const ROWS_PER_KEY: usize = 100;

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

    /// The live rows of `table`, less those that its indexes know to have none of the keys.
    pub fn candidates(&self, table: &TableVersion) -> Result<Selection> {
        let snapshot = table.indexed_snapshot();
        let all = Selection::all(snapshot.rows);
        let is_few = self.rows.len() <= ROWS_PER_KEY.max(snapshot.rows / ROWS_PER_KEY);
        // Another writer may have changed a column since the keys were converted.
        let is_unchanged = |column: &KeyColumn| {
            let field = snapshot.schema.field_with_name(&column.name);
            field.is_ok_and(|field| *value_type(field.data_type()) == column.data_type)
        };
        if !is_few || !self.columns.iter().all(is_unchanged) || table.indexes()?.is_empty() {
            return Ok(all);
        }
        let parser = self.converter.parser();
        let values = self.converter.convert_rows(self.rows.keys().map(|key| parser.parse(key)))?;
        let columns: Vec<_> = self.columns.iter().map(|it| it.name.as_str()).zip(values).collect();
        let predicate = Predicate::among(&snapshot.schema, &columns)?;
        let context = ScanContext::new(Some(1));
        let found = IndexedRows::find(&snapshot, &predicate, || all.clone(), None, &context)?;
        Ok(found.map_or(all, |found| found.possible))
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
