//! Query a [`colfmt::Dataset`] with DataFusion, by registering it as a [`DatasetTable`].

mod estimate;
mod exec;
mod filter;
mod join_filter;
mod metrics;
mod statistics;
mod table;
mod value;

pub use table::DatasetTable;

/// The error keeps its kind and place, for callers that downcast it.
fn external(error: colfmt::Error) -> datafusion::error::DataFusionError {
    datafusion::error::DataFusionError::External(Box::new(error))
}
