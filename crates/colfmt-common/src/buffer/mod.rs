//! Buffers that are neither zero-filled nor faulted in again for every batch.

mod block;
mod pages;
mod pooled;

pub use pages::{in_huge_pages, map_memory_in_stretches};
pub use pooled::Pooled;
