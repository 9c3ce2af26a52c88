//! The protobuf messages of manifests and transactions, as far as colfmt understands them.
//!
//! Decoding drops any other field, so [`super::support`] looks for those before a write.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};

use super::link_messages::{Link, LinkedFile, Relink};

pub(super) use colfmt_lance::FieldMessage as Field;

/// One version of a table.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Manifest {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<Field>,
    /// Ascending by id.
    #[prost(message, repeated, tag = "2")]
    pub fragments: Vec<Fragment>,
    #[prost(uint64, tag = "3")]
    pub version: u64,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
    #[prost(uint64, optional, tag = "6")]
    pub index_section: Option<u64>,
    #[prost(message, optional, tag = "7")]
    pub timestamp: Option<Timestamp>,
    #[prost(uint64, tag = "9")]
    pub reader_flags: u64,
    #[prost(uint64, tag = "10")]
    pub writer_flags: u64,
    #[prost(uint32, optional, tag = "11")]
    pub max_fragment_id: Option<u32>,
    #[prost(string, tag = "12")]
    pub transaction_file: String,
    #[prost(message, optional, tag = "13")]
    pub writer: Option<Writer>,
    #[prost(uint64, tag = "14")]
    pub next_row_id: u64,
    #[prost(message, optional, tag = "15")]
    pub data_format: Option<DataFormat>,
    #[prost(btree_map = "string, string", tag = "16")]
    pub config: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "18")]
    pub bases: Vec<BasePath>,
    #[prost(btree_map = "string, string", tag = "19")]
    pub table_metadata: BTreeMap<String, String>,
    /// Absent on the main branch.
    #[prost(string, optional, tag = "20")]
    pub branch: Option<String>,
    #[prost(uint64, optional, tag = "21")]
    pub former_transaction_section: Option<u64>,
    #[prost(uint64, optional, tag = "23")]
    pub transaction_section: Option<u64>,
    /// Set in tables that never hand out a field id twice.
    #[prost(int32, optional, tag = "24")]
    pub max_field_id: Option<i32>,
    #[prost(message, optional, tag = "1000")]
    pub link: Option<Link>,
}

/// A [`Manifest`], of which all else is passed over.
#[derive(Clone, PartialEq, Message)]
pub(super) struct BranchOfManifest {
    #[prost(string, optional, tag = "20")]
    pub branch: Option<String>,
}

/// Another folder that has some of a version's files.
#[derive(Clone, PartialEq, Message)]
pub(super) struct BasePath {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    /// Whether it has a table's folders, and not the files themselves.
    #[prost(bool, tag = "3")]
    pub is_table: bool,
    #[prost(string, tag = "4")]
    pub path: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Writer {
    #[prost(string, tag = "1")]
    pub library: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataFormat {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

/// Rows whose columns are spread over some files. A column that is in none of them is null.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Fragment {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<DataFile>,
    #[prost(message, optional, tag = "3")]
    pub deletions: Option<DeletionFile>,
    /// Deleted rows included.
    #[prost(uint64, tag = "4")]
    pub stored_rows: u64,
    /// With stable row ids: three lists that [`super::row_ids`] decodes.
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub row_ids: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    pub updated_at: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub created_at: Option<Bytes>,
    /// It gives the source's columns, unless one of `files` holds them.
    #[prost(message, optional, boxed, tag = "1000")]
    pub link: Option<Box<LinkedFile>>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataFile {
    /// From the table's `data` folder.
    #[prost(string, tag = "1")]
    pub path: String,
    /// Ids of the table's fields. A negative one marks a column that is no part of the schema.
    #[prost(int32, repeated, tag = "2")]
    pub fields: Vec<i32>,
    /// For each of `fields`, its column in the file, or -1.
    #[prost(int32, repeated, tag = "3")]
    pub columns: Vec<i32>,
    #[prost(uint32, tag = "4")]
    pub major_version: u32,
    #[prost(uint32, tag = "5")]
    pub minor_version: u32,
    /// Zero if unknown.
    #[prost(uint64, tag = "6")]
    pub size: u64,
    #[prost(uint32, optional, tag = "7")]
    pub base: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DeletionFile {
    /// 0 for an Arrow file, 1 for a Roaring bitmap.
    #[prost(int32, tag = "1")]
    pub format: i32,
    #[prost(uint64, tag = "2")]
    pub read_version: u64,
    #[prost(uint64, tag = "3")]
    pub id: u64,
    /// Zero if unknown.
    #[prost(uint64, tag = "4")]
    pub rows: u64,
    #[prost(uint32, optional, tag = "7")]
    pub base: Option<u32>,
    /// The bitmap itself, in which case there is no file.
    #[prost(bytes = "bytes", optional, tag = "8")]
    pub inline: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct IndexSection {
    #[prost(message, repeated, tag = "1")]
    pub indexes: Vec<Index>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Index {
    #[prost(message, optional, tag = "1")]
    pub id: Option<IndexId>,
    #[prost(int32, repeated, tag = "2")]
    pub fields: Vec<i32>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(uint64, tag = "4")]
    pub table_version: u64,
    /// A Roaring bitmap of fragment ids.
    #[prost(bytes = "vec", tag = "5")]
    pub fragments: Vec<u8>,
    #[prost(message, optional, tag = "6")]
    pub details: Option<Any>,
    #[prost(int32, optional, tag = "7")]
    pub index_version: Option<i32>,
    #[prost(uint64, optional, tag = "8")]
    pub created_millis: Option<u64>,
    #[prost(uint32, optional, tag = "9")]
    pub base: Option<u32>,
    #[prost(message, repeated, tag = "10")]
    pub files: Vec<IndexFile>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct IndexId {
    #[prost(bytes = "vec", tag = "1")]
    pub uuid: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct IndexFile {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(uint64, tag = "2")]
    pub size: u64,
}

/// What a commit did. Other writers read it to learn whether their own change still fits.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Transaction {
    #[prost(uint64, tag = "1")]
    pub read_version: u64,
    #[prost(string, tag = "2")]
    pub uuid: String,
    #[prost(btree_map = "string, string", tag = "4")]
    pub properties: BTreeMap<String, String>,
    /// Absent if it is of a kind that colfmt does not know.
    #[prost(
        oneof = "Operation",
        tags = "100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 113, 1000"
    )]
    pub operation: Option<Operation>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Operation {
    #[prost(message, tag = "100")]
    Append(Append),
    #[prost(message, tag = "101")]
    Delete(Delete),
    #[prost(message, tag = "102")]
    Overwrite(Overwrite),
    #[prost(message, tag = "103")]
    CreateIndex(CreateIndex),
    #[prost(message, tag = "104")]
    Rewrite(Rewrite),
    #[prost(message, tag = "105")]
    Merge(Merge),
    #[prost(message, tag = "106")]
    Restore(Restore),
    #[prost(message, tag = "107")]
    ReserveFragments(OpaqueMessage),
    #[prost(message, tag = "108")]
    Update(Update),
    #[prost(message, tag = "109")]
    Project(Project),
    #[prost(message, tag = "110")]
    UpdateConfig(OpaqueMessage),
    #[prost(message, tag = "111")]
    ReplaceData(OpaqueMessage),
    #[prost(message, tag = "113")]
    Branch(Branch),
    #[prost(message, tag = "1000")]
    Relink(Box<Relink>),
}

/// An operation that only other writers make, and whose effect the manifest shows.
#[derive(Clone, PartialEq, Message)]
pub(super) struct OpaqueMessage {}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Append {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Delete {
    #[prost(message, repeated, tag = "1")]
    pub changed: Vec<Fragment>,
    #[prost(uint64, repeated, tag = "2")]
    pub removed: Vec<u64>,
    /// colfmt leaves it empty: a filter often spells out the very value that is to be deleted.
    #[prost(string, tag = "3")]
    pub predicate: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Overwrite {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CreateIndex {
    #[prost(message, repeated, tag = "1")]
    pub added: Vec<Index>,
    #[prost(message, repeated, tag = "2")]
    pub removed: Vec<Index>,
}

/// A compaction.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Rewrite {
    #[prost(message, repeated, tag = "3")]
    pub groups: Vec<RewriteGroup>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct RewriteGroup {
    #[prost(message, repeated, tag = "1")]
    pub old: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub new: Vec<Fragment>,
}

/// New columns.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Merge {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
    /// Rows that were written for the schema before may still be appended.
    #[prost(bool, tag = "4")]
    pub preserves_nullability: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Restore {
    #[prost(uint64, tag = "1")]
    pub version: u64,
}

/// The first version of a branch or, without a `name`, of a clone.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Branch {
    #[prost(bool, tag = "1")]
    pub is_shallow: bool,
    #[prost(string, optional, tag = "2")]
    pub parent: Option<String>,
    #[prost(uint64, tag = "3")]
    pub parent_version: u64,
    #[prost(string, tag = "4")]
    pub parent_path: String,
    #[prost(string, optional, tag = "5")]
    pub name: Option<String>,
}

/// The mode of an [`Update`] that gives fragments new files for some columns.
pub(super) const REWRITE_COLUMNS: i32 = 1;

/// Rows that were deleted and written again into new fragments, or new values in place.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Update {
    #[prost(uint64, repeated, tag = "1")]
    pub removed: Vec<u64>,
    #[prost(message, repeated, tag = "2")]
    pub changed: Vec<Fragment>,
    #[prost(message, repeated, tag = "3")]
    pub added: Vec<Fragment>,
    /// The fields that have new values in the `changed` fragments.
    #[prost(uint32, repeated, tag = "4")]
    pub fields_modified: Vec<u32>,
    #[prost(int32, tag = "7")]
    pub mode: i32,
}

/// Dropped or renamed columns.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Project {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<Field>,
    #[prost(bool, tag = "2")]
    pub preserves_nullability: bool,
}
