//! The files of a vector index: IVF_PQ, and IVF_HNSW_SQ.
//!
//! ```text
//! index.idx       lance:index        {"type", "distance_type"}
//!                 lance:ivf          the global buffer with the centroids, and each partition's rows
//!   IVF_PQ        no rows; lance:flat has an empty string for each partition
//!   IVF_HNSW_SQ   __vector_id, __neighbors, _distance: a partition's nodes, level after level
//!                 lance:hnsw         for each partition, its entry point and where its levels start
//! auxiliary.idx   _rowid, and __pq_code or __sq_code, partition after partition
//!                 lance:ivf          the global buffer with each partition's rows
//!                 storage_metadata   the quantizer; a codebook is in another global buffer
//! ```
//!
//! Product codes are transposed: a partition's rows hold byte 0 of all its codes, then byte 1.

mod messages;
mod read;
mod write;

pub use colfmt_table::versioned::vector_details::Hints;
use colfmt_table::versioned::vector_details::{HEADER_KEY, Header, INDEX_FILE};
use colfmt_vector::{Graph, Model, Quantizer};
pub use read::VectorReader;
pub use write::{VectorWriter, WrittenIndex};

/// Lance's name for an index of product codes.
pub const IVF_PQ: &str = "IVF_PQ";
/// Lance's name for an index of graphs over scalar codes.
pub const IVF_HNSW_SQ: &str = "IVF_HNSW_SQ";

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
    /// Each is `fragment << 32 | offset`.
    pub addresses: Vec<u64>,
    /// Row after row.
    pub codes: Vec<u8>,
    /// With scalar codes, unless there are no rows.
    pub graph: Option<Graph>,
}

fn has_graphs(model: &Model) -> bool {
    matches!(model.quantizer(), Quantizer::Scalar(_))
}

fn codes_column(has_graphs: bool) -> &'static str {
    if has_graphs { "__sq_code" } else { "__pq_code" }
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
