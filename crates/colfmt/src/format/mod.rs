//! The formats, and the settings of those that are text.
//!
//! ```
//! use colfmt::format::Format;
//!
//! assert_eq!(colfmt::Dataset::open("samples/shards")?.format(), Format::Parquet);
//! # Ok::<(), colfmt::Error>(())
//! ```

#![cfg_attr(not(all(feature = "ipc", feature = "text")), allow(dead_code))]

mod batch_files;
#[cfg(feature = "text")]
mod cast;
pub(crate) mod inputs;
#[cfg(feature = "ipc")]
mod ipc;
mod keys;
pub(crate) mod registry;
mod settings;
#[cfg(feature = "text")]
mod text;

pub(crate) use batch_files::BatchFiles;
#[cfg(feature = "text")]
pub(crate) use cast::cast_with_text;
pub use colfmt_common::format::Format;
#[cfg(feature = "text")]
pub use colfmt_text::{
    DecimalMark, Encoding, Quotes, TextOptions, parse_delimiter, parse_encoding, parse_plain_type,
    parse_type,
};
pub(crate) use settings::FormatSettings;
