//! The scan that colfmt's formats share: selections, fragments, pruning and the pipeline.
//!
//! Most programs want the `colfmt` crate, which opens datasets and plans their scans.

pub mod batches;
pub mod cascade;
pub mod check;
pub mod context;
pub mod fragment;
pub mod layout_stats;
mod metrics;
pub mod pipeline;
mod ranges;
pub mod selection;
pub mod summary;

pub use metrics::{Metrics, PruningStage};
