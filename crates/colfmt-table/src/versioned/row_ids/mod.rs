//! Stable row ids: in a table that has them, a row keeps one id wherever it moves.
//!
//! Each fragment's entry then lists, for every stored row, its id, the version that created it, and
//! the version that last updated it.
//!
//! ```text
//! messages   the stored forms of those lists
//! runs       the lists in memory
//! lineage    keeps them through a change
//! map        between the ids in an index and row addresses
//! ```

pub(super) mod lineage;
mod map;
mod messages;
mod runs;
#[cfg(test)]
mod tests;

pub use map::RowIdMap;
pub(super) use map::{LiveRows, holds_stable_ids};
pub use runs::RowIds;
