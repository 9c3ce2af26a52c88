//! Bytes by range, from a disk or from far away.

mod coalesce;
mod input;
mod prefetch;
mod source;
mod stream;
#[cfg(test)]
mod tests;

pub use input::Input;
pub(crate) use prefetch::Prefetcher;
pub use source::Source;
pub use stream::{ByteStream, ReadPlan};
