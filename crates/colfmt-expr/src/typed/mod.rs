//! Expressions whose types are known: how they are evaluated, and what bounds their values have.

pub(crate) mod arrays;
pub(crate) mod bounds;
pub(crate) mod evaluate;
pub(crate) mod names;
pub(crate) mod node;
pub(crate) mod operand;
pub(crate) mod types;
