//! The scan that colfmt's formats share: snapshots, fragments, the planner, pruning and the pipeline.
//!
//! Most programs want the `colfmt` crate, which opens datasets.

pub mod batches;
pub mod cascade;
pub mod check;
pub mod compose;
pub mod context;
pub mod fragment;
pub mod layout_stats;
mod metrics;
pub mod pipeline;
pub mod plan;
pub mod reader;
pub mod row_index;
pub mod selection;
pub mod snapshot;
pub mod summary;
pub mod verify;

pub use metrics::{IndexUse, Metrics, PruningStage};
