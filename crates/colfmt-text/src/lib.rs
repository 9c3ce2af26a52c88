//! CSV, TSV and JSON Lines to and from Arrow, with nothing rounded or left out.
//!
//! An [`Import`] reads [`TextFile`]s once to find their types, and then as often as needed for
//! their rows. A [`TextWriter`] writes batches. The `colfmt` crate offers both through its
//! `Dataset` and `Writer`.
//!
//! ```
//! use colfmt_text::{Format, Import, TextFile, TextFormat, TextOptions, TextWriter};
//!
//! let file = colfmt_io::sequential::spool("prices".into(), &b"zip;price\n01067;1,5\n"[..])?;
//! let import = Import::open(vec![TextFile::new(file, Format::Csv)], TextOptions::new())?;
//!
//! let mut writer = TextWriter::new(Vec::new(), &import.schema(), TextFormat::JsonLines)?;
//! for batch in import.batches(0) {
//!     writer.write(&batch?)?;
//! }
//! assert_eq!(writer.into_sink(), b"{\"zip\":\"01067\",\"price\":1.5}\n");
//! # Ok::<(), colfmt_common::Error>(())
//! ```

mod read;
mod write;

pub use colfmt_common::format::Format;
pub use encoding_rs::Encoding;
pub use read::{
    DecimalMark, Import, Quotes, TextFile, TextOptions, parse_delimiter, parse_encoding,
    parse_plain_type, parse_type,
};
pub use write::{
    Cell, Cells, Compressor, CsvStyle, Formulas, Notation, TextFormat, TextWriter, push_hex,
    push_text,
};
