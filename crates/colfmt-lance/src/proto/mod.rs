//! The protobuf messages of a data file, with only the fields that are used here.

pub mod arrays;
pub mod container;
pub mod layouts;

use colfmt_common::{Error, Result};

/// Parses the message that errors call `what`.
pub fn parse<M: prost::Message + Default>(bytes: impl bytes::Buf, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::corrupt(format_args!("{what} is damaged ({error})")))
}

/// A part that a message must have.
pub fn required<T>(part: Option<T>, what: &str) -> Result<T> {
    part.ok_or_else(|| Error::corrupt(format_args!("{what} is missing")))
}
