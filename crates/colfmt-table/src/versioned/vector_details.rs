//! What a manifest says of a vector index.

use std::collections::BTreeMap;
use std::sync::Arc;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_lance::{FileReader, parse, required};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::index::IndexMetadata;
use super::table_version::TableVersion;

/// The protobuf type of [`DetailsMessage`].
pub const DETAILS_TYPE: &str = "/lance.index.pb.VectorIndexDetails";
/// What it is called for a column of lists whose type fixes no length. pylance passes over an index
/// of a type that it does not know, but would fail on a vector index of such a column.
pub const LIST_DETAILS_TYPE: &str = "/colfmt.VectorListIndexDetails";
/// The file of an index that has its [`Header`].
pub const INDEX_FILE: &str = "index.idx";
/// The key of that header in the file's metadata.
pub const HEADER_KEY: &str = "lance:index";
const METRICS: [&str; 4] = ["l2", "cosine", "dot", "hamming"];

/// Notes by an index's builder, which any other tool may ignore.
pub type Hints = BTreeMap<String, String>;

/// What an index's own file says of its kind, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Header {
    /// Lance's name, such as `IVF_PQ`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The metric.
    pub distance_type: String,
}

/// How a graph was built. It is the same in the manifest and, as JSON, in the file.
#[derive(Clone, Copy, PartialEq, Message, Serialize, Deserialize)]
pub struct GraphParameters {
    /// The links of a new node.
    #[prost(uint32, tag = "1")]
    pub m: u32,
    /// The candidates for those.
    #[prost(uint32, tag = "2")]
    pub ef_construction: u32,
    /// The most levels.
    #[prost(uint32, tag = "3")]
    pub max_level: u32,
}

/// The message in a vector index's entry.
#[derive(Clone, PartialEq, Message)]
pub struct DetailsMessage {
    /// A position in [`METRICS`].
    #[prost(uint32, tag = "1")]
    metric: u32,
    #[prost(message, optional, tag = "3")]
    graph: Option<GraphParameters>,
    #[prost(message, optional, tag = "4")]
    product: Option<Codes>,
    #[prost(message, optional, tag = "5")]
    scalar: Option<Codes>,
    #[prost(bytes = "vec", optional, tag = "6")]
    rabit: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "8")]
    flat: Option<Vec<u8>>,
    /// Its builder's notes.
    #[prost(btree_map = "string, string", tag = "9")]
    pub hints: Hints,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Codes {
    #[prost(uint32, tag = "1")]
    bits: u32,
    #[prost(uint32, tag = "2")]
    pieces: u32,
}

impl DetailsMessage {
    /// Of an index of whole vectors, with a `graph` for each partition or without.
    pub fn new(metric: &str, graph: Option<GraphParameters>) -> Self {
        let metric = METRICS.iter().position(|name| *name == metric).unwrap_or(0) as u32;
        Self { metric, graph, flat: Some(Vec::new()), ..Self::default() }
    }

    /// The same with product codes, which have so many `pieces` of so many `bits`.
    pub fn with_product_codes(self, bits: u32, pieces: u32) -> Self {
        Self { product: Some(Codes { bits, pieces }), flat: None, ..self }
    }

    /// The same with scalar codes.
    pub fn with_scalar_codes(self) -> Self {
        Self { scalar: Some(Codes { bits: 8, pieces: 0 }), flat: None, ..self }
    }

    fn kind(&self) -> Option<String> {
        let codes = [
            self.product.map(|_| "PQ"),
            self.scalar.map(|_| "SQ"),
            self.rabit.as_ref().map(|_| "RQ"),
            self.flat.as_ref().map(|_| "FLAT"),
        ];
        let graph = if self.graph.is_some() { "HNSW_" } else { "" };
        codes.into_iter().flatten().next().map(|codes| format!("IVF_{graph}{codes}"))
    }
}

/// The kind and the metric of a vector index.
pub struct VectorDetails {
    /// Lance's name, such as `IVF_PQ`. It is empty for an index in the legacy file format.
    pub kind: String,
    /// `l2`, `cosine`, `dot` or `hamming`.
    pub metric: String,
    /// Its builder's notes.
    pub hints: Hints,
}

impl TableVersion {
    /// Opens one of an index's files, which is a Lance file.
    pub fn index_reader(
        &self,
        index: &IndexMetadata,
        name: &str,
        cache: Arc<Cache>,
    ) -> Result<FileReader> {
        let source = self.open_index_file(index, name)?;
        FileReader::open(source, cache, self.store().limits, &IoCounter::default())
    }

    fn index_header(&self, index: &IndexMetadata) -> Result<Header> {
        let file = self.index_reader(index, INDEX_FILE, Arc::default())?;
        let text = required(file.schema().metadata.get(HEADER_KEY), HEADER_KEY);
        let header = text.and_then(|text| serde_json::from_slice(text).map_err(Error::corrupt));
        header.map_err(|error| error.with_file(file.name()))
    }

    /// What kind of vector index this is, if it is one.
    pub fn vector_details(&self, index: &IndexMetadata) -> Result<Option<VectorDetails>> {
        if !index.details_type.ends_with(".VectorIndexDetails")
            && index.details_type != LIST_DETAILS_TYPE
        {
            return Ok(None);
        }
        let what = format!("the entry of the index {:?}", index.name);
        let details: DetailsMessage =
            parse(&index.details[..], &what).map_err(|error| error.with_file(self.store()))?;
        let metric = METRICS.get(details.metric as usize).unwrap_or(&"unknown").to_string();
        let (kind, metric) = match details.kind() {
            Some(kind) => (kind, metric),
            // Older writers leave the entry empty.
            None => match self.index_header(index) {
                Ok(header) => (header.kind, header.distance_type),
                Err(error)
                    if error.kind() == ErrorKind::Unsupported || index.fragments.is_empty() =>
                {
                    (String::new(), metric)
                }
                Err(error) => return Err(error),
            },
        };
        Ok(Some(VectorDetails { kind, metric, hints: details.hints }))
    }
}
