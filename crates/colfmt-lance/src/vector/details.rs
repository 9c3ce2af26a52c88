//! What a manifest says of a vector index.

use std::collections::BTreeMap;

use colfmt_common::{ErrorKind, Result};
use prost::Message;

use super::messages::GraphParameters;
use super::{StoredModel, StoredQuantizer, read};
use crate::file::parse;
use crate::table::{Index, Snapshot};

pub(super) const DETAILS_TYPE: &str = "/lance.index.pb.VectorIndexDetails";
const METRICS: [&str; 4] = ["l2", "cosine", "dot", "hamming"];

/// Notes by an index's builder, which any other tool may ignore.
pub type Hints = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Details {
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

impl Details {
    pub fn new(model: &StoredModel, graph: GraphParameters) -> Self {
        let metric = METRICS.iter().position(|name| *name == model.metric).unwrap_or(0) as u32;
        let details = Self { metric, ..Self::default() };
        match model.quantizer {
            StoredQuantizer::Product { bits, pieces, .. } => {
                Self { product: Some(Codes { bits, pieces: pieces as u32 }), ..details }
            }
            StoredQuantizer::Scalar(..) => {
                Self { graph: Some(graph), scalar: Some(Codes { bits: 8, pieces: 0 }), ..details }
            }
        }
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

impl Snapshot {
    /// What kind of vector index this is, if it is one.
    pub fn vector_details(&self, index: &Index) -> Result<Option<VectorDetails>> {
        if !index.details_type.ends_with(".VectorIndexDetails") {
            return Ok(None);
        }
        let what = format!("the entry of the index {:?}", index.name);
        let details: Details =
            parse(&index.details[..], &what).map_err(|error| error.with_file(self.folder()))?;
        let metric = METRICS.get(details.metric as usize).unwrap_or(&"unknown").to_string();
        let (kind, metric) = match details.kind() {
            Some(kind) => (kind, metric),
            // Older writers leave the entry empty.
            None => match read::header(self, index) {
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
