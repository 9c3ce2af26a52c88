//! Nearest-neighbour search over slices of `f32`, with no Arrow and no I/O.
//!
//! Use it through the `colfmt` crate, which re-exports what is public here.
//!
//! ```text
//! exact       every vector against every query
//! model       what an index has learnt: `centroids`, and a quantizer (`product` or `scalar`)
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
mod parallel;
mod partition;
mod product;
mod random;
mod scalar;
mod search;
#[cfg(test)]
mod tests;

pub use metric::Metric;

/// Why the stored parts of an index do not fit together.
type Damage = &'static str;

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::exact::Exact;
    pub use crate::graph::{BUILD_EF, Graph, GraphBuilder, LINKS, MOST_LEVELS};
    pub use crate::metric::{metric_called, prepare};
    pub use crate::model::{Encoder, Model, Quantizer, Training};
    pub use crate::nearest::Neighbor;
    pub use crate::partition::{GONE, Partition};
    pub use crate::product::ProductQuantizer;
    pub use crate::random::Random;
    pub use crate::scalar::ScalarQuantizer;
    pub use crate::search::{Effort, IndexSearch};
}
