//! What all of colfmt shares: errors, buffers, casts, type unification, threads and cancellation.

pub mod buffer;
pub mod cast;
pub mod categories;
pub mod category_order;
pub mod check;
pub mod conform;
pub mod decoded;
pub mod encryption;
pub mod enums;
pub mod error;
pub mod flatbuffer;
pub mod format;
pub mod geometry;
mod hint;
pub mod interrupt;
pub mod keys;
pub mod lists;
pub mod metadata;
pub mod names;
pub mod nesting;
pub mod operation;
pub mod presence;
pub mod process;
pub mod random;
pub mod sync;
pub mod threads;
pub mod unite;
pub mod units;
pub mod url;

pub use colfmt_core::Limits;
pub use error::{Error, ErrorKind, Result};
pub use hint::{Hint, Note};
