//! The formats, and the settings of those that are text.

pub use colfmt_common::format::Format;
#[cfg(feature = "text")]
pub use colfmt_text::{
    DecimalMark, Encoding, Quotes, TextOptions, parse_delimiter, parse_encoding, parse_plain_type,
    parse_type,
};

use crate::Error;

pub(crate) fn lacks_feature(format: Format) -> Error {
    let feature = match format {
        Format::Lance => "lance",
        _ if format.is_ipc() => "ipc",
        _ => "text",
    };
    Error::unsupported(format_args!("{format} needs colfmt's cargo feature `{feature}`"))
}
