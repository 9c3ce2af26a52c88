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
pub use proto::{parse, required};
pub use read::part_ranges;
pub use read::{Blob, FileFragment, FileReader};
pub use read::{Columns, WantedField};
pub use schema::Field;
pub use schema::Schema;
pub use version::FileVersion;
pub use write::FileWriter;
