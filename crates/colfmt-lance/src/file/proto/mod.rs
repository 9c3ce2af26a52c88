//! The protobuf messages of a data file, with only the fields that are used here.

pub mod container;
