//! Bounds on what an input may ask of the reader.

use crate::{Error, ErrorKind, Result};

/// Absolute bounds on sizes and depths that an input controls. The defaults lie above real use.
///
/// ```
/// let mut limits = colfmt_core::Limits::default();
/// limits.footer_bytes = 16 << 20;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest footer or manifest. The default is 1 GiB.
    pub footer_bytes: usize,
    /// The largest page once decompressed. The default is 2 GiB, the most that Parquet allows.
    pub page_bytes: usize,
    /// How deep a schema may nest. The default is 128, and Parquet files are held to 254.
    pub nesting_depth: usize,
    /// How deep a filter may nest AND, OR and NOT within each other; a chain of any length is one
    /// level. The default is 64, and filters are held to 256.
    pub filter_depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { footer_bytes: 1 << 30, page_bytes: 1 << 31, nesting_depth: 128, filter_depth: 64 }
    }
}

/// Refuses an `amount` of `what` over the limit called `name`.
pub fn check_limit(what: &str, amount: usize, name: &str, limit: usize) -> Result<()> {
    if amount > limit {
        let message = format_args!("{what} is {amount}, over the `{name}` limit of {limit}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}
