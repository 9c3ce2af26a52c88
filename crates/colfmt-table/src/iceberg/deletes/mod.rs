//! The deleted rows of each data file.
//!
//! ```text
//! kind               applies to                                          is read
//! deletion vector    its data file, unless that is newer                 when the file is
//! position deletes   the same, unless it has a deletion vector           now
//! equality deletes   older files of its partition; of all if it has none now, with their keys
//! ```
//!
//! Only a deletion vector's entry says how many rows it deletes, and row numbers depend on that.

mod equality;
mod positions;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Result, ensure};
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use roaring::RoaringTreemap;
use twox_hash::XxHash64;

use super::manifest::{Content, Entry};
use super::places::Places;
use super::schema::SchemaMapper;
use super::{IcebergTable, data_file};
use crate::data_file::{DataFileReader, DeletedRows};
use crate::open::threads_for;

pub(super) struct Resolver<'a> {
    pub table: &'a IcebergTable,
    pub mapper: &'a SchemaMapper,
    pub places: &'a Places<'a>,
}

impl Resolver<'_> {
    /// For each of the `data` files, the rows that the `deletes` take from it.
    pub fn run(&self, data: &[Entry], deletes: &[Entry]) -> Result<Vec<Option<DeletedRows>>> {
        if deletes.is_empty() {
            return Ok(vec![None; data.len()]);
        }
        let vectors = self.vectors(data, deletes)?;
        let without_vector = data.iter().filter(|file| !vectors.contains_key(file.path.as_str()));
        let by_position = self.position_deletes(without_vector, deletes)?;
        let by_equality = self.equality_deletes(deletes)?;
        let resolve = |file: &Entry| {
            let vector = vectors.get(file.path.as_str());
            let mut rows = by_equality.rows_of(file, self)?;
            if rows.is_empty() && vector.is_some() {
                return Ok(vector.cloned());
            }
            if let Some(positions) = by_position.get(file.path.as_str()) {
                rows |= positions;
            }
            if let Some(vector) = vector {
                rows |= (vector.read)()?;
            }
            (!rows.is_empty()).then(|| known(rows)).transpose()
        };
        map_parallel(data.iter().collect(), self.threads(), resolve)
    }

    /// By the path of their data files.
    fn vectors<'e>(
        &self,
        data: &[Entry],
        deletes: &'e [Entry],
    ) -> Result<HashMap<&'e str, DeletedRows>> {
        let ages: HashMap<&str, i64> =
            data.iter().map(|it| (&*it.path, it.sequence_number)).collect();
        let mut vectors = HashMap::new();
        for entry in deletes {
            if let Content::DeletionVector { data_file, offset, length } = &entry.content
                && ages.get(data_file.as_str()).is_some_and(|&age| age <= entry.sequence_number)
            {
                let file = self.places.resolve(&entry.path)?;
                let (offset, length, limits) = (*offset, *length, self.table.limits);
                let rows = DeletedRows {
                    count: Some(entry.rows),
                    identity: format!("{} at {offset}", entry.path),
                    read: Arc::new(move || vector::read(&file, offset, length, &limits)),
                };
                let is_first = vectors.insert(data_file.as_str(), rows).is_none();
                ensure!(is_first, "the data file {data_file:?} has two deletion vectors");
            }
        }
        Ok(vectors)
    }

    fn threads(&self) -> usize {
        threads_for(self.table.file.is_remote())
    }

    /// Calls `each` with all stored rows of a data or delete file, in order.
    fn scan(
        &self,
        entry: &Entry,
        reader: &Arc<DataFileReader>,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let fragment = reader.fragment(data_file(entry, reader, self.places)?);
        let name = fragment.name().to_owned();
        let entries = vec![FragmentEntry::new(fragment, Origin::Other)];
        let snapshot = Snapshot::new(name.clone(), reader.schema.clone(), entries, reader.limits)?;
        // Files are read side by side.
        let options = ScanOptions { threads: Some(1), ..ScanOptions::default() };
        let plan = Plan::new(&Arc::new(snapshot), &options)?;
        let context = plan.context();
        plan.pipeline(&context).try_for_each(|batch| each(batch?)).map_err(|e| e.with_file(name))
    }
}

fn known(rows: RoaringTreemap) -> Result<DeletedRows> {
    let mut bytes = Vec::new();
    rows.serialize_into(&mut bytes)?;
    Ok(DeletedRows {
        count: Some(rows.len() as usize),
        identity: format!("{:016x}", XxHash64::oneshot(0, &bytes)),
        read: Arc::new(move || Ok(rows.clone())),
    })
}
