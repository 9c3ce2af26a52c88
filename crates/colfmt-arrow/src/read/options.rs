//! How a Parquet file is opened.

use arrow_schema::TimeUnit;
use colfmt_common::Limits;
use colfmt_io::Session;
use colfmt_io::storage::Location;

/// Options for opening a Parquet file.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/planets.parquet");
/// use colfmt_arrow::{Bytes, ErrorKind, Limits, ReadOptions, Reader};
///
/// let mut limits = Limits::default();
/// limits.footer_bytes = 100;
/// let opened = Reader::open(Bytes::from(std::fs::read(path)?), ReadOptions::new().limits(limits));
/// assert_eq!(opened.unwrap_err().kind(), ErrorKind::Limit);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    pub(super) int96_unit: Option<TimeUnit>,
    pub(super) limits: Limits,
    pub(super) session: Option<Session>,
    pub(super) location: Option<Location>,
}

impl ReadOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The unit of `INT96` timestamps. By default it is microseconds in a file from Spark, and
    /// otherwise nanoseconds, which reach only from the year 1677 to 2262.
    pub fn int96_unit(mut self, unit: TimeUnit) -> Self {
        self.int96_unit = Some(unit);
        self
    }

    /// Bounds on the sizes and depths that a file may ask for.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Takes the keys of an encrypted file from `session`. External key material is looked for
    /// beside the file's `location`.
    pub fn keys_of(self, session: &Session, location: Option<&Location>) -> Self {
        Self { session: Some(session.clone()), location: location.cloned(), ..self }
    }
}
