//! What a file's footer says, for programs that want no more than that.

use bytes::Bytes;

use crate::encryption::ENCRYPTED_MAGIC;
use crate::error::ensure;
use crate::metadata::{Footer, TRAILER_BYTES, footer_length};
use crate::{Error, Limits, Result};

/// The footer of a Parquet file.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/planets.parquet");
/// use colfmt_core::{Limits, Metadata};
///
/// let metadata = Metadata::parse(std::fs::read(path)?.into(), &Limits::default())?;
/// assert_eq!((metadata.num_rows(), metadata.num_row_groups()), (8, 1));
/// assert_eq!(metadata.leaf_paths()[3], ["orbit", "au"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Metadata(Footer);

impl Metadata {
    /// How many bytes at the end of a file [`Self::parse`] needs, given at least the last eight.
    pub fn footer_len(tail: &[u8], limits: &Limits) -> Result<usize> {
        let length =
            tail.last_chunk().map(|&trailer| footer_length(trailer, limits)).transpose()?;
        let length = length.flatten().ok_or_else(|| Error::corrupt("the file is not Parquet"))?;
        Ok(length + TRAILER_BYTES)
    }

    /// Parses the footer from the end of a file, or from the whole of it.
    pub fn parse(tail: Bytes, limits: &Limits) -> Result<Self> {
        let length = Self::footer_len(&tail, limits)?;
        if tail.ends_with(&ENCRYPTED_MAGIC) {
            return Err(Error::unsupported(
                "the footer is encrypted; open it as a dataset, with keys",
            ));
        }
        let given = tail.len();
        ensure!(length <= given, "the footer takes {length} bytes, of which {given} were given");
        Footer::parse(tail.slice(given - length..given - TRAILER_BYTES), limits).map(Self)
    }

    /// How many rows the row groups have.
    pub fn num_rows(&self) -> u64 {
        self.0.row_groups.iter().map(|group| group.rows as u64).sum()
    }

    /// How many row groups there are.
    pub fn num_row_groups(&self) -> usize {
        self.0.row_groups.len()
    }

    /// The path of each column that has values, in stored order.
    pub fn leaf_paths(&self) -> Vec<Vec<&str>> {
        self.0.schema.leaf_paths()
    }

    /// The name and version of the program that wrote the file.
    pub fn created_by(&self) -> Option<&str> {
        self.0.created_by.as_deref()
    }

    /// The free-form value stored under `key`.
    pub fn key_value(&self, key: &str) -> Option<&[u8]> {
        self.0.value(key).map(|value| &value[..])
    }
}
