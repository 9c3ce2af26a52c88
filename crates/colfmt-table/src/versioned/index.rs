//! The indexes of a version, as far as the manifest is concerned: what they cover, and their files.

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_io::Source;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::deletions::decode_bitmap;
use super::messages::{self, Any};
use super::store::{INDEXES, TableStore, inside};
use super::table_version::TableVersion;

/// An index, or one of several segments that share its name and cover different fragments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IndexMetadata {
    /// The name of its folder. Committing its pending commit sets it.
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
    /// The base path that has its folder, if it is inherited from another branch or table.
    pub base: Option<u32>,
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
            base: index.base,
        })
    }

    /// Where its files are, as a store and a path in that.
    pub(super) fn folder(&self, table: &TableStore) -> Result<(TableStore, String)> {
        table.in_base(self.base, format!("{INDEXES}/{}", self.id))
    }
}

impl TableVersion {
    /// Its indexes of columns.
    pub fn indexes(&self) -> Result<Vec<IndexMetadata>> {
        let of_columns = self.file.indexes()?.into_iter().filter(|index| !index.fields.is_empty());
        self.file.placed(of_columns.map(IndexMetadata::from_message).collect())
    }

    /// Whether colfmt can tell which rows its indexes name. It cannot after pylance has compacted
    /// and put off remapping them, or has moved the row ids into data files.
    pub fn can_use_indexes(&self) -> Result<bool> {
        let is_deferred =
            self.file.indexes()?.iter().any(|index| index.name == "__lance_frag_reuse");
        Ok(!is_deferred && !self.has_row_ids_in_files())
    }

    /// Opens one of an index's files.
    pub fn open_index_file(&self, index: &IndexMetadata, name: &str) -> Result<Arc<dyn Source>> {
        let (store, folder) = index.folder(self.store())?;
        store.open(&inside(&folder, name)?)
    }
}
