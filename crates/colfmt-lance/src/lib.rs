//! Lance data files: reading versions 2.0 to 2.2, and writing 2.1 and 2.2.
//!
//! Use it through the `colfmt` crate.

mod blob;
mod codec;
mod container;
mod json;
mod layers;
mod proto;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod version;
mod write;

pub use proto::container::FieldMessage;
pub use proto::{parse, required};
pub use read::{Blob, Columns, FileFragment, FileReader, WantedField, part_ranges};
pub use schema::{Field, Schema};
pub use version::FileVersion;
pub use write::FileWriter;
