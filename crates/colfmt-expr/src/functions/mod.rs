//! The functions and operators. Each checks the types of its arguments and picks a kernel.

pub(crate) mod args;
mod arithmetic;
mod calendar;
pub(crate) mod cast;
pub(crate) mod compare;
pub(crate) mod from_text;
pub(crate) mod geometry;
mod hash;
pub(crate) mod list;
mod math;
mod regex;
pub(crate) mod table;
pub(crate) mod text;
mod text_arrays;
mod time_arithmetic;
mod time_format;
mod to_text;
pub(crate) mod variant;
mod zones;
