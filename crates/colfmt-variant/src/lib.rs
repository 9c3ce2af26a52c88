//! Parquet's Variant: values of any shape, as JSON has them, in a binary encoding.
//!
//! ```text
//! scalar, decode, builder   the bytes of one value
//! field, leaf, unshred      columns, whole or shredded
//! layout, shred             which paths get typed columns, and the values in them
//! wanted, path, typed       the values at a path, and those as arrays of plain types
//! keys                      each row with only the keys that it has
//! json                      text in and out, and paths in text
//! ```

mod builder;
mod decode;
mod field;
pub mod json;
mod keys;
mod layout;
mod leaf;
mod path;
mod scalar;
mod shred;
#[cfg(test)]
mod tests;
mod typed;
mod unshred;
mod wanted;

pub use builder::Builder;
pub use field::{
    EXTENSION_NAME, METADATA, TYPED_VALUE, VALUE, has_variant, has_variant_parts, is_storage,
    is_variant, storage, variant_field,
};
pub use keys::{splits_variant, without_unused_keys};
pub use layout::choose_layout;
pub use leaf::{check_shredded_type, from_scalars};
pub use path::{Found, list_items};
pub use scalar::{Kind, Scalar};
pub use shred::shred;
pub use typed::Nested;
pub use unshred::unshred;
pub use wanted::{PATHS_KEY, Step, WantedPath};

/// How deep objects and arrays may nest. It keeps every walk well within a thread's stack.
pub const MAX_DEPTH: usize = 256;
/// The largest value, encoded or as JSON.
pub const MAX_BYTES: usize = 1 << 30;
