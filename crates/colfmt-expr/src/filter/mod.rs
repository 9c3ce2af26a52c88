//! Filters that are bound to a schema, as conditions to prune by and tests to run.

mod bind;
pub(crate) mod computed;
pub(crate) mod condition;
pub(crate) mod items;
pub(crate) mod node;
pub(crate) mod path_test;
pub(crate) mod predicate;
