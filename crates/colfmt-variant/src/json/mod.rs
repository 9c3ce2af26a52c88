//! JSON text to and from Variants, and paths in text.

mod number;
mod parse;
mod print;

pub use number::number;
pub use parse::{by_type, extract, from_json, is_json, parse};
pub(crate) use print::print;
