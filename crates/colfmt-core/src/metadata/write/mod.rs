//! The metadata structs as Thrift. Field ids are those of `parquet.thrift`.

mod footer;
mod pages;
mod schema;
#[cfg(test)]
mod tests;

pub use footer::{NewFooter, NewRowGroup};
pub use pages::write_offset_index;
