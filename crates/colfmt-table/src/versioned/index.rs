//! The indexes of a version, as far as the manifest is concerned: what they cover, and their files.

use std::sync::Arc;
use std::time::SystemTime;

use colfmt_common::Result;
use colfmt_io::Source;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::commit::{PendingCommit, conflict};
use super::deletions::{decode_bitmap, encode_bitmap};
use super::messages::{self, Any, CreateIndex, Fragment, IndexFile, IndexId, Operation};
use super::store::{INDEXES, NewFile, inside};
use super::support::STABLE_ROW_IDS;
use super::table_version::TableVersion;

/// An index, or one of several segments that share its name and cover different fragments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IndexMetadata {
    /// The name of its folder. Committing its draft sets it.
    pub id: Uuid,
    /// What users call it.
    pub name: String,
    /// The ids of the fields that it is on.
    pub fields: Vec<i32>,
    /// The fragments that it has entries for. Some may be gone, and some rows of the others
    /// deleted: a search must pass over those entries, and scan every fragment that is not here.
    pub fragments: RoaringBitmap,
    /// The protobuf type of `details`, which tells the kind of index.
    pub details_type: String,
    /// An encoded message.
    pub details: Vec<u8>,
    /// The version of that kind's format.
    pub format_version: i32,
    /// The names and sizes of its files, if they were recorded.
    pub files: Vec<(String, u64)>,
}

impl IndexMetadata {
    pub(super) fn from_message(index: messages::Index) -> Result<Self> {
        let id = index.uuid()?;
        let Any { type_url, value } = index.details.unwrap_or_default();
        let is_recorded = !index.fragments.is_empty();
        let fragments = is_recorded.then(|| decode_bitmap(&index.fragments)).transpose()?;
        Ok(Self {
            id,
            name: index.name,
            fields: index.fields,
            fragments: fragments.unwrap_or_default(),
            details_type: type_url,
            details: value,
            format_version: index.index_version.unwrap_or(0),
            files: index.files.into_iter().map(|file| (file.path, file.size)).collect(),
        })
    }
}

impl TableVersion {
    /// Its indexes of columns.
    pub fn indexes(&self) -> Result<Vec<IndexMetadata>> {
        let of_columns = self.file.indexes()?.into_iter().filter(|index| !index.fields.is_empty());
        self.file.placed(of_columns.map(IndexMetadata::from_message).collect())
    }

    /// Whether the row ids in its indexes are `fragment << 32 | offset` as of this version. They
    /// are not with stable row ids, or after pylance has compacted and put off mending its indexes.
    pub fn indexes_hold_addresses(&self) -> Result<bool> {
        let is_deferred =
            self.file.indexes()?.iter().any(|index| index.name == "__lance_frag_reuse");
        Ok(!is_deferred && self.manifest().reader_flags & STABLE_ROW_IDS == 0)
    }

    /// Opens one of an index's files.
    pub fn open_index_file(&self, index: &IndexMetadata, name: &str) -> Result<Arc<dyn Source>> {
        self.store().open(&inside(&format!("{INDEXES}/{}", index.id), name)?)
    }

    /// Starts an index of this version's rows.
    pub fn begin_index(&self) -> Result<PendingIndex> {
        Ok(PendingIndex {
            pending: PendingCommit::new(self)?,
            base: self.clone(),
            id: Uuid::new_v4(),
        })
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
    let indexed_files = |fragment: &Fragment| -> Vec<String> {
        let files = fragment.files.iter();
        let files = files.filter(|file| file.fields.iter().any(|id| index.fields.contains(id)));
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
