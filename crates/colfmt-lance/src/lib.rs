//! Lance files and versioned tables.
//!
//! Use it through the `colfmt` crate, which re-exports what is public here.

mod file;
mod table;
mod vector;

pub use file::Blob;
pub use table::{Change, Cleanup, Compaction, LogEntry, Version};

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::file::*;
    pub use crate::table::*;
    pub use crate::vector::*;
}
