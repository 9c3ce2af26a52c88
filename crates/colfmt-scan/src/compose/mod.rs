//! Fragments that are made of others. Each passes pruning on to what it wraps.
//!
//! ```text
//! Zipped          files side by side, with any columns cast
//! with_constants  a fragment, and the values of its partition
//! WithDeletions   a fragment, less some rows
//! MemoryFragment  arrays, constants or row labels
//! ```

mod deletions;
mod memory;
mod zipped;

pub use deletions::WithDeletions;
pub use memory::{MemoryColumn, MemoryFragment};
pub use zipped::{ROW_NUMBER, Zipped, with_constants, with_labels, with_row_numbers, with_types};
