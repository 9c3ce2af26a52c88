//! An Arrow-native reader and writer of Parquet and Lance.
//!
//! ```
//! use colfmt::{Dataset, col};
//!
//! let dataset = Dataset::open("samples/shards")?; // a file, folder, glob, URL or bytes
//! let scan = dataset.scan().columns(["text", "lang"]).filter(col("id").gt(6)).limit(1000);
//! for batch in scan.batches()? {
//!     println!("{:?}", batch?);
//! }
//! let rows = dataset.take(&[7, 3, 7])?;
//! # Ok::<(), colfmt::Error>(())
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | read | [`Dataset`], then a [`Scan`] with a [`Filter`]; [`OpenOptions`] for other settings |
//! | write | [`Writer`], with [`WriteOptions`] |
//! | read and write CSV, JSON Lines and Arrow IPC | the same, with the cargo features `text` and `ipc` |
//! | read and write encrypted Parquet | [`encryption`] |
//! | inspect and verify | [`Dataset::inspect`], [`Dataset::verify`] |
//! | change a Lance table | `Table`, with the cargo feature `lance` |
//! | find the nearest vectors | `Search`, with the cargo feature `vector` |
//! | search by keywords, or by both | the same, with the cargo feature `full-text` |
//! | shuffle for training | [`Loader`] |
//! | read a table of `colfmt serve` | [`Dataset`] with a `grpc://` URL, and the cargo feature `flight` |
//! | read from elsewhere | the cargo feature `object-store` for URLs, or your own [`Source`] |
//!
//! The modules hold the settings and results that go with these.

pub mod dataset;
pub mod display;
pub mod encryption;
pub mod format;
pub mod inspect;
pub mod loader;
pub mod scan;
#[cfg(feature = "vector")]
pub mod search;
#[cfg(feature = "flight")]
mod served;
#[cfg(feature = "lance")]
pub mod table;
pub mod write;

/// The parts that an [`Expr`] or a [`Filter`] is built of.
pub mod filter {
    pub use colfmt_expr::{
        Column, Expr, Filter, Literal, Params, SelectItem, col, parse_assignments, parse_select,
    };
}

/// Files and folders on a disk or in a store, as [`Session::locate`] finds them.
pub mod storage {
    pub use colfmt_io::storage::{Entry, Location};
}

/// Sizes and counts as people write them.
pub mod units {
    pub use colfmt_common::units::{count, grouped, parse_age, parse_size, size};
}

/// Stopping all work of a process, as for Ctrl-C. To stop one operation, use a [`CancelToken`].
pub mod interrupt {
    pub use colfmt_common::interrupt::{
        InterruptPoint, check_interrupt, interrupt_with, interrupted,
    };
}

/// For a program that brings its own allocator, or that hides some rows from its users.
pub mod embed {
    pub use colfmt_common::buffer::map_memory_in_stretches;
    pub use colfmt_variant::{splits_variant, without_unused_keys};
}

pub use bytes::Bytes;
pub use colfmt_common::interrupt::CancelToken;
pub use colfmt_common::{Error, ErrorKind, Hint, Limits, Note, Result};
pub use colfmt_expr::{Expr, Filter, col};
pub use colfmt_io::{DiskCache, Session, Source};
#[doc(inline)]
pub use dataset::{Dataset, OpenOptions};
#[doc(inline)]
pub use loader::Loader;
#[doc(inline)]
pub use scan::Scan;
#[cfg(feature = "vector")]
#[doc(inline)]
pub use search::Search;
#[cfg(feature = "lance")]
#[doc(inline)]
pub use table::Table;
#[doc(inline)]
pub use write::{WriteOptions, Writer};
pub use {arrow_array, arrow_buffer, arrow_schema};
