//! The files of a vector index.
//!
//! ```text
//! index.idx       lance:index        {"type", "distance_type"}
//!                 lance:ivf          the global buffer with the centroids, and each partition's rows
//!   IVF_…         no rows; lance:flat has an empty string for each partition
//!   IVF_HNSW_…    __vector_id, __neighbors, _distance: a partition's nodes, level after level
//!                 lance:hnsw         for each partition, its entry point and where its levels start
//! auxiliary.idx   _rowid, and flat, __pq_code or __sq_code, partition after partition
//!                 lance:ivf          the global buffer with each partition's rows
//!                 storage_metadata   the quantizer; a codebook is in another global buffer
//! ```
//!
//! Product codes are transposed: a partition's rows hold byte 0 of all its codes, then byte 1.

mod messages;
mod read;
mod write;

use colfmt_common::{Error, Result};
pub use colfmt_table::versioned::vector_details::Hints;
use colfmt_table::versioned::vector_details::{HEADER_KEY, Header, INDEX_FILE};
use colfmt_vector::{Codes, Graph, Model, Quantizer};
pub use read::VectorReader;
pub use write::{VectorWriter, WrittenIndex};

use crate::options::IndexType;

/// A type of vector index, and what it consists of.
#[derive(Clone, Copy)]
pub struct Layout {
    pub kind: IndexType,
    /// What Lance calls it.
    pub name: &'static str,
    pub codes: Codes,
    pub has_graphs: bool,
}

impl Layout {
    const ALL: [Self; 6] = [
        Self::new(IndexType::IvfFlat, "IVF_FLAT", Codes::Flat, false),
        Self::new(IndexType::IvfPq, "IVF_PQ", Codes::Product, false),
        Self::new(IndexType::IvfSq, "IVF_SQ", Codes::Scalar, false),
        Self::new(IndexType::HnswFlat, "IVF_HNSW_FLAT", Codes::Flat, true),
        Self::new(IndexType::HnswPq, "IVF_HNSW_PQ", Codes::Product, true),
        Self::new(IndexType::Hnsw, "IVF_HNSW_SQ", Codes::Scalar, true),
    ];

    const fn new(kind: IndexType, name: &'static str, codes: Codes, has_graphs: bool) -> Self {
        Self { kind, name, codes, has_graphs }
    }

    pub fn find(is_wanted: impl Fn(&Self) -> bool) -> Result<Self> {
        let found = Self::ALL.into_iter().find(is_wanted);
        found.ok_or_else(|| Error::corrupt("it is of an unknown kind"))
    }
}

/// A partition is read and written this many rows at a time.
const BATCH_ROWS: usize = 4096;

const CODES_FILE: &str = "auxiliary.idx";

const PARTITIONS_KEY: &str = "lance:ivf";
const GRAPHS_KEY: &str = "lance:hnsw";
const QUANTIZER_KEY: &str = "storage_metadata";

const ADDRESSES: &str = "_rowid";
const OWNERS: &str = "__vector_id";
const LINKS: &str = "__neighbors";

/// The rows of one partition.
pub struct StoredPartition {
    /// Or their stable ids.
    pub addresses: Vec<u64>,
    /// Row after row.
    pub codes: Vec<u8>,
    /// If the index has graphs, unless there are no rows.
    pub graph: Option<Graph>,
}

fn codes_column(codes: Codes) -> &'static str {
    match codes {
        Codes::Flat => "flat",
        Codes::Product => "__pq_code",
        Codes::Scalar => "__sq_code",
    }
}

/// The columns of a matrix that has so many `rows`, one after the other.
fn transpose(matrix: &[u8], rows: usize) -> Vec<u8> {
    let mut turned = vec![0; matrix.len()];
    if !matrix.is_empty() {
        for (index, row) in matrix.chunks_exact(matrix.len() / rows).enumerate() {
            turned[index..].iter_mut().step_by(rows).zip(row).for_each(|(to, byte)| *to = *byte);
        }
    }
    turned
}
