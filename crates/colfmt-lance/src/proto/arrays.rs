//! How version 2.0 describes a page.

use bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct ArrayEncoding {
    #[prost(oneof = "ArrayEncodingKind", tags = "1, 2, 3, 4, 6, 7, 8, 9, 11")]
    pub kind: Option<ArrayEncodingKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum ArrayEncodingKind {
    #[prost(message, tag = "1")]
    Flat(Flat),
    #[prost(message, tag = "2")]
    Nullable(Nullable),
    #[prost(message, tag = "3")]
    FixedSizeList(FixedSizeList),
    #[prost(message, tag = "4")]
    List(List),
    #[prost(message, tag = "6")]
    Binary(Binary),
    #[prost(message, tag = "7")]
    Dictionary(Dictionary),
    #[prost(message, tag = "8")]
    Fsst(Fsst),
    #[prost(message, tag = "9")]
    PackedStruct(PackedStruct),
    #[prost(message, tag = "11")]
    FixedSizeBinary(FixedSizeBinary),
}

#[derive(Clone, PartialEq, Message)]
pub struct BufferReference {
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// Zero for a buffer of the page.
    #[prost(int32, tag = "2")]
    pub owner: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Flat {
    #[prost(uint64, tag = "1")]
    pub bits: u64,
    #[prost(message, optional, tag = "2")]
    pub buffer: Option<BufferReference>,
    #[prost(message, optional, tag = "3")]
    pub compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Compression {
    #[prost(string, tag = "1")]
    pub scheme: String,
}

/// Exactly one of the three is set.
#[derive(Clone, PartialEq, Message)]
pub struct Nullable {
    #[prost(message, optional, tag = "1")]
    pub no_nulls: Option<NoNulls>,
    #[prost(message, optional, tag = "2")]
    pub some_nulls: Option<SomeNulls>,
    #[prost(message, optional, tag = "3")]
    pub all_nulls: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NoNulls {
    #[prost(message, optional, boxed, tag = "1")]
    pub values: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SomeNulls {
    #[prost(message, optional, boxed, tag = "1")]
    pub validity: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub values: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FixedSizeList {
    #[prost(uint32, tag = "1")]
    pub size: u32,
    #[prost(message, optional, boxed, tag = "2")]
    pub items: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(message, optional, boxed, tag = "1")]
    pub ends: Option<Box<ArrayEncoding>>,
    #[prost(uint64, tag = "2")]
    pub null_adjustment: u64,
    #[prost(uint64, tag = "3")]
    pub items: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Binary {
    #[prost(message, optional, boxed, tag = "1")]
    pub ends: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub bytes: Option<Box<ArrayEncoding>>,
    #[prost(uint64, tag = "3")]
    pub null_adjustment: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dictionary {
    #[prost(message, optional, boxed, tag = "1")]
    pub keys: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub entries: Option<Box<ArrayEncoding>>,
    #[prost(uint32, tag = "3")]
    pub entry_count: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fsst {
    #[prost(message, optional, boxed, tag = "1")]
    pub codes: Option<Box<ArrayEncoding>>,
    #[prost(bytes = "bytes", tag = "2")]
    pub symbol_table: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct PackedStruct {
    #[prost(message, optional, tag = "2")]
    pub buffer: Option<BufferReference>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FixedSizeBinary {
    #[prost(message, optional, boxed, tag = "1")]
    pub bytes: Option<Box<ArrayEncoding>>,
    #[prost(uint32, tag = "2")]
    pub width: u32,
}
