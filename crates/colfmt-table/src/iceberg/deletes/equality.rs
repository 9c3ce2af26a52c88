//! Equality delete files, whose rows delete the older rows that have the same values in some
//! fields. Null equals null.
//!
//! All files with the same fields and scope go into one hash table, which has the newest delete of
//! each key. So a data file is read once, however many delete files apply to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_select::nullif::nullif;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::Resolver;
use crate::data_file::DataFileReader;
use crate::iceberg::manifest::{Content, Entry};
use crate::iceberg::schema::{find_primitive, project};

/// One for each set of key fields.
pub(super) struct EqualityDeletes(Vec<KeyedDeletes>);

struct KeyedDeletes {
    /// It reads only the key fields.
    reader: Arc<DataFileReader>,
    converter: RowConverter,
    /// By partition. Those without one apply to all.
    scopes: HashMap<Option<Arc<str>>, DeletedKeys>,
}

#[derive(Default)]
struct DeletedKeys {
    /// For each key, the highest sequence number at which it was deleted.
    keys: HashMap<Box<[u8]>, i64>,
    newest: i64,
}

impl Resolver<'_> {
    pub(super) fn equality_deletes(&self, deletes: &[Entry]) -> Result<EqualityDeletes> {
        let mut by_fields = BTreeMap::<&[i32], Vec<&Entry>>::new();
        for entry in deletes {
            if let Content::EqualityDeletes { field_ids } = &entry.content {
                by_fields.entry(field_ids).or_default().push(entry);
            }
        }
        let read = by_fields.into_iter().map(|(ids, files)| self.keyed_deletes(ids, &files));
        read.collect::<Result<_>>().map(EqualityDeletes)
    }

    fn keyed_deletes(&self, ids: &[i32], files: &[&Entry]) -> Result<KeyedDeletes> {
        // A field may have been dropped since. The newest schema that has it has its widest type.
        let mut schemas = self.table.metadata.schemas.iter().rev();
        let schema =
            schemas.find(|it| ids.iter().all(|&id| find_primitive(&it.fields, id).is_some()));
        let schema = schema.ok_or_else(|| {
            let cause =
                format_args!("it deletes by the fields {ids:?}, which no schema has as keys");
            Error::corrupt(cause).with_file(&files[0].path)
        })?;
        let reader = self.table.reader(self.mapper.columns(&project(&schema.fields, ids))?);
        let leaves = leaves(RecordBatch::new_empty(reader.schema.clone()).columns())?;
        let types = leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone()));
        let converter = RowConverter::new(types.collect())?;
        let mut deletes = KeyedDeletes { reader, converter, scopes: HashMap::default() };
        for some in files.chunks(self.threads() * 4) {
            let read = |file: &Entry| {
                let mut keys = Vec::new();
                self.scan(file, &deletes.reader, |batch| {
                    deletes.keys(&batch).map(|it| keys.push(it))
                })?;
                Ok(keys)
            };
            let keys = map_parallel(some.to_vec(), self.threads(), read)?;
            some.iter().zip(keys).for_each(|(file, keys)| deletes.insert(file, &keys));
        }
        Ok(deletes)
    }
}

impl KeyedDeletes {
    fn keys(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&leaves(batch.columns())?)?)
    }

    fn insert(&mut self, Entry { partition, sequence_number, .. }: &Entry, keys: &[Rows]) {
        let scope = (!partition.is_unpartitioned()).then(|| partition.key.clone());
        let deleted = self.scopes.entry(scope).or_default();
        deleted.newest = deleted.newest.max(*sequence_number);
        for key in keys.iter().flatten() {
            let newest = deleted.keys.entry(key.data().into()).or_insert(*sequence_number);
            *newest = (*newest).max(*sequence_number);
        }
    }
}

impl EqualityDeletes {
    /// The rows that they delete from a data `file`.
    pub fn rows_of(&self, file: &Entry, resolver: &Resolver) -> Result<RoaringTreemap> {
        let mut rows = RoaringTreemap::new();
        let is_newer = |sequence_number: &i64| *sequence_number > file.sequence_number;
        for deletes in &self.0 {
            let scopes = [None, Some(file.partition.key.clone())];
            let scopes = scopes.iter().filter_map(|scope| deletes.scopes.get(scope));
            let scopes: Vec<_> = scopes.filter(|scope| is_newer(&scope.newest)).collect();
            if scopes.is_empty() {
                continue;
            }
            let is_deleted =
                |key: &[u8]| scopes.iter().any(|it| it.keys.get(key).is_some_and(is_newer));
            let mut numbers = 0..;
            resolver.scan(file, &deletes.reader, |batch| {
                let keys = deletes.keys(&batch)?;
                let deleted =
                    keys.iter().zip(&mut numbers).filter(|(key, _)| is_deleted(key.data()));
                rows.extend(deleted.map(|(_, number)| number));
                Ok(())
            })?;
        }
        Ok(rows)
    }
}

/// The primitive fields within `columns`. Each is null where a struct around it is.
fn leaves(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let mut all = Vec::new();
    for column in columns {
        let Some(parent) = column.as_struct_opt() else {
            all.push(column.clone());
            continue;
        };
        let is_null = parent.nulls().map(|nulls| BooleanArray::new(!nulls.inner(), None));
        for leaf in leaves(parent.columns())? {
            all.push(is_null.as_ref().map_or(Ok(leaf.clone()), |is_null| nullif(&leaf, is_null))?);
        }
    }
    Ok(all)
}
