//! One order for the values of every type, sets of values in it, and the loops that test them.

pub(crate) mod domain;
mod from_array;
pub(crate) mod kernels;
pub(crate) mod like;
pub(crate) mod local_time;
pub(crate) mod matcher;
pub(crate) mod range;
pub(crate) mod set;
pub(crate) mod stats;
pub(crate) mod to_array;
