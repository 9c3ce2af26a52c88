//! How versions 2.1 and 2.2 describe a page.

use bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct PageLayout {
    #[prost(oneof = "LayoutKind", tags = "1, 2, 3, 4")]
    pub layout: Option<LayoutKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum LayoutKind {
    #[prost(message, tag = "1")]
    MiniBlock(MiniBlockLayout),
    #[prost(message, tag = "2")]
    Constant(ConstantLayout),
    #[prost(message, tag = "3")]
    FullZip(FullZipLayout),
    #[prost(message, tag = "4")]
    Blob(BlobLayout),
}

/// A codec, where the message has one.
pub type OptionalCodec = Option<Box<CodecMessage>>;

#[derive(Clone, PartialEq, Message)]
pub struct MiniBlockLayout {
    #[prost(message, optional, boxed, tag = "1")]
    pub repetition: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub definition: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "3")]
    pub values: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "4")]
    pub dictionary: Option<Box<CodecMessage>>,
    #[prost(uint64, tag = "5")]
    pub dictionary_entries: u64,
    #[prost(int32, repeated, tag = "6")]
    pub layers: Vec<i32>,
    #[prost(uint64, tag = "7")]
    pub value_buffers: u64,
    #[prost(uint32, tag = "8")]
    pub repetition_index_depth: u32,
    #[prost(uint64, tag = "9")]
    pub slots: u64,
    #[prost(bool, tag = "10")]
    pub large_chunks: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct FullZipLayout {
    #[prost(uint32, tag = "1")]
    pub repetition_bits: u32,
    #[prost(uint32, tag = "2")]
    pub definition_bits: u32,
    #[prost(uint32, optional, tag = "3")]
    pub value_bits: Option<u32>,
    #[prost(uint32, optional, tag = "4")]
    pub length_bits: Option<u32>,
    #[prost(uint32, tag = "5")]
    pub levels: u32,
    #[prost(uint32, tag = "6")]
    pub slots: u32,
    #[prost(message, optional, boxed, tag = "7")]
    pub values: Option<Box<CodecMessage>>,
    #[prost(int32, repeated, tag = "8")]
    pub layers: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConstantLayout {
    #[prost(int32, repeated, tag = "5")]
    pub layers: Vec<i32>,
    #[prost(bytes = "vec", optional, tag = "6")]
    pub inline_value: Option<Vec<u8>>,
    #[prost(message, optional, boxed, tag = "7")]
    pub repetition: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "8")]
    pub definition: Option<Box<CodecMessage>>,
    #[prost(uint64, tag = "9")]
    pub repetition_levels: u64,
    #[prost(uint64, tag = "10")]
    pub definition_levels: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlobLayout {
    #[prost(message, optional, boxed, tag = "1")]
    pub descriptors: Option<Box<PageLayout>>,
    #[prost(int32, repeated, tag = "2")]
    pub layers: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CodecMessage {
    #[prost(oneof = "CodecKind", tags = "1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13")]
    pub kind: Option<CodecKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum CodecKind {
    #[prost(message, tag = "1")]
    Flat(Width),
    #[prost(message, tag = "2")]
    Variable(Wrapper),
    #[prost(message, tag = "3")]
    Constant(Constant),
    #[prost(message, tag = "4")]
    OutOfLineBitpacking(OutOfLineBitpacking),
    #[prost(message, tag = "5")]
    InlineBitpacking(Width),
    #[prost(message, tag = "6")]
    Fsst(Fsst),
    #[prost(message, tag = "8")]
    RunLength(RunLength),
    #[prost(message, tag = "9")]
    ByteStreamSplit(Wrapper),
    #[prost(message, tag = "10")]
    General(General),
    #[prost(message, tag = "11")]
    FixedSizeList(FixedSizeList),
    #[prost(message, tag = "12")]
    PackedStruct(PackedStruct),
    #[prost(message, tag = "13")]
    VariablePackedStruct(VariablePackedStruct),
}

#[derive(Clone, PartialEq, Message)]
pub struct Width {
    #[prost(uint64, tag = "1")]
    pub bits: u64,
    #[prost(message, optional, tag = "2")]
    pub compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Wrapper {
    #[prost(message, optional, boxed, tag = "1")]
    pub inner: Option<Box<CodecMessage>>,
    #[prost(message, optional, tag = "2")]
    pub compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Constant {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OutOfLineBitpacking {
    #[prost(uint64, tag = "1")]
    pub word_bits: u64,
    #[prost(message, optional, boxed, tag = "3")]
    pub packed: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fsst {
    #[prost(bytes = "bytes", tag = "1")]
    pub symbol_table: Bytes,
    #[prost(message, optional, boxed, tag = "2")]
    pub codes: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RunLength {
    #[prost(message, optional, boxed, tag = "1")]
    pub values: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub lengths: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Compression {
    #[prost(int32, tag = "1")]
    pub scheme: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct General {
    #[prost(message, optional, tag = "1")]
    pub compression: Option<Compression>,
    #[prost(message, optional, boxed, tag = "3")]
    pub inner: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FixedSizeList {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    #[prost(message, optional, boxed, tag = "2")]
    pub items: Option<Box<CodecMessage>>,
    #[prost(bool, tag = "3")]
    pub has_validity: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct PackedStruct {
    #[prost(uint64, repeated, tag = "1")]
    pub field_bits: Vec<u64>,
    #[prost(message, optional, boxed, tag = "2")]
    pub rows: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct VariablePackedStruct {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<PackedField>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PackedField {
    #[prost(message, optional, boxed, tag = "1")]
    pub values: Option<Box<CodecMessage>>,
    #[prost(uint64, optional, tag = "2")]
    pub value_bits: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub length_bits: Option<u64>,
}
