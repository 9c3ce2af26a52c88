//! Bounds on what an input may ask of the reader.

use std::fmt::Display;

use crate::{Error, ErrorKind, Result};

/// Parquet's levels are decoded to bytes, with one value kept free. Every walk over a schema
/// recurses, so the other formats are held to the same.
pub const MAX_SCHEMA_DEPTH: usize = 254;
/// Keeps every walk over a filter well within a thread's stack.
pub const MAX_FILTER_DEPTH: usize = 256;

/// Absolute bounds on sizes and depths that an input controls. The defaults lie above real use.
///
/// ```
/// # use colfmt_core::{ErrorKind, Limits, Metadata};
/// let mut limits = Limits::default();
/// limits.footer_bytes = 1 << 20;
/// // The end of a file whose footer has 16 MiB.
/// let error = Metadata::footer_len(b"\0\0\0\x01PAR1", &limits).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Limit);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// The largest footer, manifest or other metadata. The default is 1 GiB.
    pub footer_bytes: usize,
    /// The largest page once decompressed, and the most that one column's values may take in a
    /// batch, which is cut short to fit. The default is 2 GiB, the largest page that Parquet allows.
    pub page_bytes: usize,
    /// How deep a schema may nest. The default is 128, and more than 254 counts as 254.
    pub nesting_depth: usize,
    /// How deep an expression may nest operators and functions; a chain of ANDs or of ORs is one
    /// level. The default is 64, and more than 256 counts as 256.
    pub filter_depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { footer_bytes: 1 << 30, page_bytes: 1 << 31, nesting_depth: 128, filter_depth: 64 }
    }
}

impl Limits {
    /// Sets the limit of this name, which is that of its field.
    pub fn set(&mut self, name: &str, value: usize) -> Result<()> {
        *match name {
            "footer_bytes" => &mut self.footer_bytes,
            "page_bytes" => &mut self.page_bytes,
            "nesting_depth" => &mut self.nesting_depth,
            "filter_depth" => &mut self.filter_depth,
            _ => {
                let known = "footer_bytes, page_bytes, nesting_depth and filter_depth";
                let message = format_args!("no limit is called {name:?}; there are {known}");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        } = value;
        Ok(())
    }
}

/// Refuses an `amount` of `what` over the limit called `name`.
#[inline]
pub fn check_limit(what: &str, amount: usize, name: &str, limit: usize) -> Result<()> {
    if amount > limit {
        return Err(limit_error(format_args!("{what} is {amount},"), name, limit, usize::MAX));
    }
    Ok(())
}

/// Refuses a schema that has a field at `depth`, where the top-level fields are at 1.
#[inline]
pub fn check_nesting(depth: usize, limit: usize) -> Result<()> {
    if depth > limit.min(MAX_SCHEMA_DEPTH) { Err(too_deeply_nested(limit)) } else { Ok(()) }
}

/// It names no depth, because a parser stops at the first field that is too deep.
pub fn too_deeply_nested(limit: usize) -> Error {
    limit_error("the schema's depth is", "nesting_depth", limit, MAX_SCHEMA_DEPTH)
}

/// Refuses a filter that has `depth` levels of AND, OR and NOT.
pub fn check_filter_depth(depth: usize, limit: usize) -> Result<()> {
    if depth <= limit.min(MAX_FILTER_DEPTH) {
        return Ok(());
    }
    let finding = format_args!("the filter's depth is {depth},");
    Err(limit_error(finding, "filter_depth", limit, MAX_FILTER_DEPTH))
}

/// The option is called `limits` in Rust, in Python and on the command line.
#[cold]
fn limit_error(finding: impl Display, name: &str, limit: usize, ceiling: usize) -> Error {
    let advice = match limit < ceiling {
        true => "; the `limits` option raises it",
        false => ", which is as high as it goes",
    };
    let limit = limit.min(ceiling);
    let message = format_args!("{finding} over the `{name}` limit of {limit}{advice}");
    Error::new(ErrorKind::Limit, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_says_whether_the_limit_can_be_raised() {
        let message = |depth, limit| check_nesting(depth, limit).unwrap_err().to_string();
        assert!(check_nesting(254, usize::MAX).is_ok());
        assert!(message(4, 3).ends_with("limit of 3; the `limits` option raises it"));
        assert!(message(255, usize::MAX).ends_with("limit of 254, which is as high as it goes"));
    }
}
