//! The part of `OpenOptions` that concerns formats.

use arrow_schema::Fields;
use colfmt_common::format::Format;

/// What files are read as.
#[derive(Clone, Debug, Default)]
pub struct FormatSettings {
    pub format: Option<Format>,
    #[cfg(feature = "text")]
    pub text: colfmt_text::TextOptions,
    /// The columns of the dataset that the rows are for, whose types text takes.
    pub expected: Fields,
    /// Whether such a type gives way to a value that it cannot hold.
    pub may_widen: bool,
    pub has_stated_casts: bool,
}
