//! Commits that add or drop an index.

use std::time::SystemTime;

use colfmt_common::Result;
use uuid::Uuid;

use super::commit::PendingCommit;
use super::conflicts::conflict;
use super::deletions::encode_bitmap;
use super::index::IndexMetadata;
use super::messages::{self, Any, CreateIndex, Fragment, IndexFile, IndexId, Operation};
use super::store::{INDEXES, NewFile, inside};
use super::table_version::TableVersion;

impl TableVersion {
    /// Starts an index of this version's rows.
    pub fn begin_index(&self) -> Result<PendingIndex> {
        let pending = PendingCommit::new(self)?;
        Ok(PendingIndex { pending, base: self.clone(), id: Uuid::new_v4() })
    }

    /// Makes a version without the index `name`, unless there is no such index.
    pub fn drop_index(&self, name: &str) -> Result<TableVersion> {
        PendingCommit::new(self)?.commit(self.clone(), |latest, _| {
            let mut removed = latest.file.indexes()?;
            removed.retain(|index| index.name == name);
            let is_found = !removed.is_empty();
            Ok(is_found.then_some(Operation::CreateIndex(CreateIndex { added: vec![], removed })))
        })
    }
}

/// The files of an index that is being built. Dropping it deletes them.
pub struct PendingIndex {
    pending: PendingCommit,
    base: TableVersion,
    id: Uuid,
}

impl PendingIndex {
    /// The name of its folder.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Starts a file in the index's folder. It must be committed before the index is.
    pub fn create_file(&mut self, name: &str) -> Result<NewFile> {
        self.pending.create(inside(&format!("{INDEXES}/{}", self.id), name)?)
    }

    /// Makes a version that has `index`, in place of every other of that name but the segments
    /// that are to be `kept`. Rows may have been appended, deleted or moved meanwhile.
    pub fn commit(self, index: IndexMetadata, kept: &[Uuid]) -> Result<TableVersion> {
        let Self { pending, base, id } = self;
        let file = |(path, size): &(String, u64)| IndexFile { path: path.clone(), size: *size };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let entry = messages::Index {
            id: Some(IndexId { uuid: id.into_bytes().into() }),
            fields: index.fields.clone(),
            name: index.name.clone(),
            table_version: base.version(),
            fragments: encode_bitmap(&index.fragments)?,
            details: Some(Any {
                type_url: index.details_type.clone(),
                value: index.details.clone(),
            }),
            index_version: Some(index.format_version),
            created_millis: Some(now.as_millis() as u64),
            base: None,
            files: index.files.iter().map(file).collect(),
        };
        pending.commit(base.clone(), |latest, _| {
            check_same_values(&index, &base, latest)?;
            let same_name = latest.file.indexes()?.into_iter().filter(|old| old.name == index.name);
            let (staying, removed): (Vec<_>, _) =
                same_name.partition(|old| old.uuid().is_ok_and(|id| kept.contains(&id)));
            if staying.len() != kept.len() {
                return Err(conflict(format_args!("replaced the index {:?}", index.name)));
            }
            Ok(Some(Operation::CreateIndex(CreateIndex { added: vec![entry.clone()], removed })))
        })
    }
}

fn check_same_values(
    index: &IndexMetadata,
    built_on: &TableVersion,
    latest: &TableVersion,
) -> Result<()> {
    let exists = |id: &i32| latest.manifest().fields.iter().any(|field| field.id == *id);
    let all = built_on.schema().fields.iter().flat_map(|column| column.walk());
    let indexed: Vec<_> = all.filter(|field| index.fields.contains(&field.id)).collect();
    let indexed_files = |fragment: &Fragment| -> Vec<String> {
        // A file of lists may name only their items.
        let files = fragment.files.iter().filter(|file| indexed.iter().any(|it| file.holds(it)));
        files.map(|file| file.path.clone()).collect()
    };
    let is_same = |id: u32| {
        let [then, now] = [built_on, latest].map(|version| version.manifest().fragment(id.into()));
        then.zip(now).is_none_or(|(then, now)| indexed_files(then) == indexed_files(now))
    };
    match index.fields.iter().all(exists) && index.fragments.iter().all(is_same) {
        true => Ok(()),
        false => Err(conflict("changed the indexed column")),
    }
}
