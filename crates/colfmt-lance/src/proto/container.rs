//! Messages that every version shares: the schema, and where each column's pages lie.

use bytes::Bytes;
use prost::Message;

/// The keys and values attached to a field or a schema.
pub type Metadata = std::collections::BTreeMap<String, Vec<u8>>;

/// One field of a schema, in a file or in a manifest. Children follow their parent.
#[derive(Clone, PartialEq, Message)]
#[expect(missing_docs, reason = "the fields are those of the format's `Field` message")]
pub struct FieldMessage {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub id: i32,
    #[prost(int32, tag = "4")]
    pub parent_id: i32,
    #[prost(string, tag = "5")]
    pub logical_type: String,
    #[prost(bool, tag = "6")]
    pub nullable: bool,
    #[prost(int32, tag = "7")]
    pub legacy_encoding: i32,
    /// Where a version 1 file has the dictionary. pylance still writes it, empty.
    #[prost(bytes = "vec", optional, tag = "8")]
    pub legacy_dictionary: Option<Vec<u8>>,
    #[prost(string, tag = "9")]
    pub extension_name: String,
    #[prost(btree_map = "string, bytes", tag = "10")]
    pub metadata: Metadata,
    #[prost(bool, tag = "12")]
    pub primary_key: bool,
    #[prost(uint32, tag = "13")]
    pub primary_key_position: u32,
    #[prost(uint32, tag = "15")]
    pub clustering_key_position: u32,
}

/// Global buffer 0.
#[derive(Clone, PartialEq, Message)]
pub struct FileDescriptor {
    #[prost(message, optional, tag = "1")]
    pub schema: Option<SchemaMessage>,
    #[prost(uint64, tag = "2")]
    pub rows: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct SchemaMessage {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<FieldMessage>,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub metadata: Metadata,
}

#[derive(Clone, PartialEq, Message)]
pub struct ColumnMetadata {
    #[prost(message, optional, tag = "1")]
    pub encoding: Option<Encoding>,
    #[prost(message, repeated, tag = "2")]
    pub pages: Vec<Page>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Page {
    #[prost(uint64, repeated, tag = "1")]
    pub buffer_offsets: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub buffer_sizes: Vec<u64>,
    #[prost(uint64, tag = "3")]
    pub rows: u64,
    #[prost(message, optional, tag = "4")]
    pub encoding: Option<Encoding>,
    #[prost(uint64, tag = "5")]
    pub first_row: u64,
}

/// The format also allows for an encoding that is stored elsewhere, which no writer uses.
#[derive(Clone, PartialEq, Message)]
pub struct Encoding {
    #[prost(message, optional, tag = "2")]
    pub direct: Option<DirectEncoding>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DirectEncoding {
    #[prost(message, optional, tag = "1")]
    pub any: Option<Any>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Any {
    #[prost(bytes = "bytes", tag = "1")]
    pub type_url: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

impl Encoding {
    pub fn new(type_url: &'static str, value: Vec<u8>) -> Self {
        let any = Any { type_url: type_url.into(), value: value.into() };
        Self { direct: Some(DirectEncoding { any: Some(any) }) }
    }

    pub fn into_value(self) -> Option<Bytes> {
        Some(self.direct?.any?.value)
    }
}
