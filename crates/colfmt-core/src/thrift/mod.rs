//! Thrift's compact protocol, in which Parquet stores its footer and page headers.
//!
//! ```text
//! struct   field … field 0x00
//! field    (id delta << 4 | kind) [id, if the delta is 0] value
//! list     (length << 4 | kind) [length, if the nibble is 15] value … value
//! ```

mod read;
mod write;

pub(crate) use read::{Reader, WireType, read_fields, required};
pub(crate) use write::{StructWriter, write_struct};
