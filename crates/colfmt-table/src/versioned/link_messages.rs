//! What a linked table adds to Lance's messages. `docs/linked-tables.md` specifies it.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::messages::{DeletionFile, Field, Fragment};

/// Where a table's linked files come from, and what it remembers of them.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Link {
    #[prost(message, repeated, tag = "1")]
    pub sources: Vec<Source>,
    /// `parquet`, `delta` or `iceberg`.
    #[prost(string, tag = "2")]
    pub format: String,
    #[prost(message, repeated, tag = "3")]
    pub columns: Vec<SourceColumn>,
    #[prost(message, repeated, tag = "4")]
    pub released: Vec<ReleasedFile>,
    /// Bounds and partition values outlast their column, so no id below this is handed out again.
    #[prost(int32, tag = "5")]
    pub next_field_id: i32,
    /// The last version that followed the source.
    #[prost(uint64, tag = "6")]
    pub refreshed: u64,
    /// The digits of a second in which INT96 timestamps are read, if not the writer's.
    #[prost(uint32, optional, tag = "7")]
    pub int96_digits: Option<u32>,
    /// Whether a column's name also finds one that differs from it in case.
    #[prost(bool, tag = "8")]
    pub ignores_case: bool,
    /// The id that a Delta Lake or Iceberg source has for itself.
    #[prost(string, tag = "9")]
    pub table_id: String,
    /// The Delta Lake version or the Iceberg snapshot id that `refreshed` followed.
    #[prost(uint64, optional, tag = "10")]
    pub source_version: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Source {
    /// Of a file, a folder or a table.
    #[prost(string, tag = "1")]
    pub path: String,
    /// Which files of the folder; empty for all.
    #[prost(string, tag = "2")]
    pub glob: String,
}

/// A column of the source, or a field within one.
#[derive(Clone, PartialEq, Message)]
pub(super) struct SourceColumn {
    /// The first id that the table had for it.
    #[prost(int32, tag = "1")]
    pub id: i32,
    /// The table's field that shows it. The schema lacks that if it was dropped.
    #[prost(int32, tag = "2")]
    pub field: i32,
    /// What the source calls it.
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(int32, optional, tag = "4")]
    pub parquet_id: Option<i32>,
    #[prost(string, repeated, tag = "5")]
    pub parquet_names: Vec<String>,
    /// Its value in the files that lack it, as an Arrow IPC stream. Empty stands for null.
    #[prost(bytes = "bytes", tag = "6")]
    pub default: Bytes,
    #[prost(message, repeated, tag = "7")]
    pub children: Vec<SourceColumn>,
    /// Whether the user chose the field's type, so that it does not follow the source's.
    #[prost(bool, tag = "8")]
    pub is_cast: bool,
    /// Whether it is a partition key of text whose values are all numbers, such as `01`.
    #[prost(bool, tag = "9")]
    pub is_numeric_key: bool,
}

/// The Parquet file that has a fragment's rows.
#[derive(Clone, PartialEq, Message)]
pub(super) struct LinkedFile {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    #[prost(fixed64, tag = "3")]
    pub footer_hash: u64,
    #[prost(message, repeated, tag = "4")]
    pub partition: Vec<PartitionValue>,
    /// A [`FileBounds`], which is decoded when a filter needs it.
    #[prost(bytes = "bytes", tag = "5")]
    pub bounds: Bytes,
    /// Those of the fragment's deleted rows that the source has deleted, and the table has not.
    #[prost(message, optional, tag = "6")]
    pub source_deletions: Option<DeletionFile>,
    /// How many rows both have deleted.
    #[prost(uint64, tag = "7")]
    pub shared_deletions: u64,
    #[prost(fixed64, tag = "8")]
    pub data_hash: u64,
    /// While the file has this, `data_hash` need not be checked.
    #[prost(fixed64, tag = "9")]
    pub stamp: u64,
    /// A hash of the absolute path at which it had that stamp, if its source may write it again.
    #[prost(fixed64, optional, tag = "10")]
    pub place: Option<u64>,
    /// A hash of the `partition` that a purge has removed.
    #[prost(fixed64, optional, tag = "11")]
    pub purged_partition: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct PartitionValue {
    /// A [`SourceColumn::id`].
    #[prost(int32, tag = "1")]
    pub column: i32,
    /// Absent for null.
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub text: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FileBounds {
    /// Ascending by field.
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<FieldBounds>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FieldBounds {
    #[prost(int32, tag = "1")]
    pub field: i32,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub min: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub max: Option<Bytes>,
    #[prost(uint64, optional, tag = "4")]
    pub nulls: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    pub nans: Option<u64>,
}

/// A file that no fragment reads any more, and whose rows must not all come in again.
#[derive(Clone, PartialEq, Message)]
pub(super) struct ReleasedFile {
    #[prost(message, required, tag = "1")]
    pub file: LinkedFile,
    /// A Roaring bitmap of the rows that the table has deleted, updated or copied.
    #[prost(bytes = "bytes", tag = "2")]
    pub excluded: Bytes,
    /// Whether the table was materialized since.
    #[prost(bool, tag = "3")]
    pub is_copied: bool,
    /// Whether the source lacked it at the last refresh.
    #[prost(bool, tag = "4")]
    pub is_gone: bool,
    /// Whether a forced refresh has since taken in files that may have its rows.
    #[prost(bool, tag = "5")]
    pub is_superseded: bool,
}

/// Linking, refreshing or materializing: the table as it is afterwards.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Relink {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Field>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
    #[prost(message, optional, tag = "4")]
    pub link: Option<Link>,
}
