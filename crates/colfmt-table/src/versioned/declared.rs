//! The categories of a table's ordered and categorical columns, which new rows take over.
//!
//! Every page starts with the categories that the table had when it was written.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, downcast_dictionary_array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, FieldRef};
use arrow_select::filter::filter;
use colfmt_common::Result;
use colfmt_common::categories::{Categoricals, encode_categories};
use colfmt_common::category_order::CategoryOrder;
use colfmt_lance::Schema;
use colfmt_scan::selection::Selection;
use foldhash::{HashMap, HashSet};

use super::categories::if_too_many;
use super::conform::conform;
use super::fragment::TableFragment;
use super::table_version::TableVersion;

/// Beyond this, the order of an unordered column is not worth a pass over it for every batch.
const MAX_UNORDERED: usize = 1 << 16;

/// The columns of a batch that have categories.
#[derive(Clone, Default)]
pub(super) struct DeclaredCategories(Vec<Column>);

#[derive(Clone)]
struct Column {
    position: usize,
    field: FieldRef,
    known: Vec<ArrayRef>,
    /// Whether the entries of a batch's own dictionary are dropped unless a row has them.
    is_purged: bool,
}

impl DeclaredCategories {
    /// For batches of some `columns` of `table`. A row at each end of the table tells them.
    pub fn of(table: &TableVersion, columns: &Schema) -> Result<Self> {
        let categoricals = Categoricals::of(table.arrow_schema());
        Self::read(table, columns, |field| categoricals.includes(field, true))
    }

    fn read(
        table: &TableVersion,
        columns: &Schema,
        wanted: impl Fn(&Field) -> bool,
    ) -> Result<Self> {
        let in_batch: HashMap<_, usize> = columns.fields.iter().map(|it| it.id).zip(0..).collect();
        let mut declared = Vec::new();
        for (column, field) in table.arrow_schema().fields().iter().enumerate() {
            if wanted(field)
                && let Some(&position) = in_batch.get(&table.schema().fields[column].id)
            {
                let mut known = Vec::new();
                for batch in end_rows(table, &[column])? {
                    known.push(entries_of(batch.column(0)));
                }
                known.dedup();
                declared.push(Column { position, field: field.clone(), known, is_purged: false });
            }
        }
        Ok(Self(declared))
    }

    /// For whole rows of `table`, but without the unordered categories that no live row has: they
    /// may be of deleted ones. It also gives the ids of the fragments that hold any of those.
    pub fn purged(table: &TableVersion) -> Result<(Self, HashSet<u64>)> {
        // pylance stores a source's whole dictionary, whether or not its entries are categories.
        let is_keyed = |field: &Field| matches!(field.data_type(), DataType::Dictionary(..));
        let mut declared = Self::read(table, table.schema(), is_keyed)?;
        let mut holders = HashSet::default();
        for column in declared.0.iter_mut().filter(|column| !column.is_ordered()) {
            column.keep_used(table, &mut holders)?;
        }
        Ok((declared, holders))
    }

    /// `batch`, with dictionaries that start with the categories.
    pub fn add_to(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.0.is_empty() {
            return Ok(batch.clone());
        }
        let mut arrays = batch.columns().to_vec();
        for column in &self.0 {
            let keyed = column.add_to(&arrays[column.position]);
            arrays[column.position] =
                keyed.map_err(|error| error.with_column(column.field.name()))?;
        }
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        Ok(RecordBatch::try_from_iter(names.zip(arrays))?)
    }
}

impl Column {
    fn is_ordered(&self) -> bool {
        self.field.dict_is_ordered() == Some(true)
    }

    fn add_to(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let DataType::Dictionary(keys, plain) = self.field.data_type() else {
            return Ok(array.clone());
        };
        let own = array.as_any_dictionary_opt().filter(|_| !self.is_purged);
        let own = own.map(|keyed| conform(keyed.values(), plain)).transpose()?;
        let count: usize = self.known.iter().map(|entries| entries.len()).sum();
        let known = if count <= MAX_UNORDERED || self.is_ordered() { &self.known[..] } else { &[] };
        if own.as_ref().is_some_and(|own| known.iter().all(|known| known == own)) {
            return Ok(array.clone());
        }
        let all: Vec<_> = known.iter().cloned().chain(own).collect();
        let keyed = encode_categories(&all, &conform(array, plain)?, keys);
        keyed.map_err(if_too_many)
    }

    fn keep_used(&mut self, table: &TableVersion, holders: &mut HashSet<u64>) -> Result<()> {
        let DataType::Dictionary(_, plain) = self.field.data_type() else { return Ok(()) };
        let converter = RowConverter::new(vec![SortField::new(plain.as_ref().clone())])?;
        let mut used = HashSet::<Box<[u8]>>::default();
        let mut dictionaries = Vec::new();
        for fragment in table.fragments() {
            let rows = vec![(fragment.unopened(), fragment.live_selection()?)];
            for batch in table.table_schema.scan(rows, &[self.position])? {
                let column = batch?.remove_column(0);
                let array = column.as_ref();
                let occupied =
                    downcast_dictionary_array!(array => array.occupancy(), _ => continue);
                let in_use = filter(&entries_of(&column), &BooleanArray::new(occupied, None))?;
                used.extend(
                    converter.convert_columns(&[in_use])?.iter().map(|it| it.data().into()),
                );
                let dictionary = (fragment.entry.id, entries_of(&column));
                dictionaries
                    .extend((dictionaries.last() != Some(&dictionary)).then_some(dictionary));
            }
        }
        let used_among = |entries: &ArrayRef| -> Result<ArrayRef> {
            let rows = converter.convert_columns(std::slice::from_ref(entries))?;
            let is_used: Vec<bool> = rows.iter().map(|row| used.contains(row.data())).collect();
            Ok(filter(entries, &is_used.into())?)
        };
        for (id, entries) in &dictionaries {
            holders.extend((used_among(entries)?.len() < entries.len()).then_some(id));
        }
        self.known = self.known.iter().map(used_among).collect::<Result<_>>()?;
        self.is_purged = true;
        Ok(())
    }
}

/// The order that the rows of `table` give its categories.
pub(super) fn stored_order(table: &TableVersion) -> Result<CategoryOrder> {
    let positions = CategoryOrder::new(table.arrow_schema()).columns();
    let mut stored = CategoryOrder::new(&table.arrow_schema().project(&positions)?);
    if !positions.is_empty() {
        // If another program has left two orders, the first one counts.
        end_rows(table, &positions)?.iter().for_each(|batch| drop(stored.check(batch)));
    }
    Ok(stored)
}

/// A row of the first fragment and one of the last.
fn end_rows(table: &TableVersion, columns: &[usize]) -> Result<Vec<RecordBatch>> {
    let ends = [table.fragments().first(), table.fragments().last()];
    let first_row = |fragment: &Arc<TableFragment>| {
        (fragment.unopened(), Selection::all(fragment.entry.stored_rows as usize).window(0..1))
    };
    let batches =
        table.table_schema.scan(ends.into_iter().flatten().map(first_row).collect(), columns)?;
    batches.collect()
}

fn entries_of(keyed: &ArrayRef) -> ArrayRef {
    keyed.as_any_dictionary().values().clone()
}
