//! Expressions as they are written: names and literals, with no types yet.

mod builder;
pub(crate) mod column;
mod convert;
mod dialect;
mod display;
pub(crate) mod expr;
pub(crate) mod literal;
pub(crate) mod params;
pub(crate) mod parse;
pub(crate) mod type_names;
