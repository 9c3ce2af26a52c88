//! Lance data files: reading versions 2.0 to 2.2, and writing 2.1 and 2.2.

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
pub(crate) use proto::{parse, required};
pub(crate) use read::part_ranges;
pub use read::{Blob, Columns, FileFragment, FileReader, WantedField};
pub use schema::{Field, Schema};
pub use version::FileVersion;
pub use write::FileWriter;
