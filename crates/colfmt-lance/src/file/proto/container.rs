//! Messages that every version shares: the schema, and where each column's pages lie.

use prost::Message;

use crate::file::Metadata;

/// One field of a schema, in a file or in a manifest. Children follow their parent.
#[derive(Clone, PartialEq, Message)]
pub struct FieldMessage {
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(int32, tag = "3")]
    pub(crate) id: i32,
    #[prost(int32, tag = "4")]
    pub(crate) parent_id: i32,
    #[prost(string, tag = "5")]
    pub(crate) logical_type: String,
    #[prost(bool, tag = "6")]
    pub(crate) nullable: bool,
    #[prost(int32, tag = "7")]
    pub(crate) legacy_encoding: i32,
    #[prost(string, tag = "9")]
    pub(crate) extension_name: String,
    #[prost(btree_map = "string, bytes", tag = "10")]
    pub(crate) metadata: Metadata,
    #[prost(bool, tag = "12")]
    pub(crate) primary_key: bool,
    #[prost(uint32, tag = "13")]
    pub(crate) primary_key_position: u32,
    #[prost(uint32, tag = "15")]
    pub(crate) clustering_key_position: u32,
}
