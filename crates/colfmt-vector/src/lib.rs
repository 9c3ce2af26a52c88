//! Nearest-neighbour search over slices of `f32`, with no Arrow and no I/O.
//!
//! Use it through the `colfmt` crate, which re-exports what is public here.
//!
//! ```text
//! exact       every vector against every query
//! model       what an index has learnt: `centroids`, and a quantizer (`product`, `scalar` or none)
//! origin      one table of distances for all partitions
//! partition   the codes of one centroid's vectors, perhaps with a `graph`
//! search      probes partitions, then measures the best candidates exactly
//! ```

mod centroids;
mod exact;
mod graph;
mod kernels;
mod metric;
mod model;
mod nearest;
mod origin;
mod partition;
mod probes;
mod product;
mod scalar;
mod search;
#[cfg(test)]
mod tests;

pub use exact::ExactSearch;
pub use graph::{BUILD_EF, Graph, GraphBuilder, LINKS_PER_NODE, MAX_LEVELS};
pub use metric::{Metric, prepare};
pub use model::{Codes, Encoder, Model, Quantizer, TrainingParams, floats};
pub use nearest::Neighbor;
pub use partition::{DELETED_ROW, Partition};
pub use product::ProductQuantizer;
pub use scalar::ScalarQuantizer;
pub use search::{Candidates, IndexSearch, SearchParams};

/// Why the stored parts of an index do not fit together.
type InvalidIndex = &'static str;
