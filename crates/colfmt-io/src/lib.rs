//! Bytes by range, from a disk or an object store: sources, storage, globs, prefetch and caches.

pub mod cache;
mod coalesce;
mod disk_cache;
mod input;
pub mod lock;
pub mod pattern;
mod prefetch;
pub mod sequential;
mod session;
mod source;
pub mod storage;
mod stream;
#[cfg(test)]
mod tests;
pub mod traffic;

pub use disk_cache::DiskCache;
pub use input::Input;
pub use prefetch::{Prefetcher, ReadPlan};
pub use session::Session;
pub use source::Source;
pub use stream::ByteStream;
