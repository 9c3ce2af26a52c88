//! SQL expressions, from what a user writes to values and to the rows that match.
//!
//! ```text
//! Expr        as written: names and literals      NOT (age < 18 OR age > 64.5) AND 10 // n > 1
//! BoundExpr   typed, for computing a column
//! Predicate   typed, for filtering                age in [18, 65)  ·  10 // n in [2, ∞)
//! ```
//!
//! Binding a filter pushes every NOT down to the comparisons. Above them only "true" matters, so
//! SQL's third truth value costs nothing, and all comparisons of one value with constants become one
//! set of intervals. What cannot fail may be tested in any order. The rest runs last, as written.
//!
//! Each module uses only those before it: `syntax`, `order`, `typed`, `functions`, `binder`, and
//! then `filter` and `bound_expr`.

mod binder;
mod bound_expr;
mod filter;
mod functions;
mod order;
mod syntax;
#[cfg(test)]
mod tests;
mod typed;

pub use binder::NUMERIC_TEXT;
pub use bound_expr::BoundExpr;
pub use filter::condition::Condition;
pub use filter::predicate::Predicate;
pub use order::domain::OrderKey;
pub use order::stats::{Match, ValueStats};
pub use syntax::column::{Column, col};
pub use syntax::expr::{Expr, Filter};
pub use syntax::literal::Literal;
pub use syntax::params::Params;
pub use syntax::parse::{SelectItem, parse_assignments, parse_select};

/// The parts of a [`Predicate`], for a scan that prunes by them and tests them one at a time.
pub mod bound {
    pub use crate::filter::computed::Computed;
    pub use crate::filter::condition::DictionaryCache;
    pub use crate::filter::items::ItemTest;
    pub use crate::filter::node::FilterNode;
    pub use crate::filter::path_test::PathTest;
    pub use crate::filter::predicate::{Conjunct, Selectivity};
    pub use crate::syntax::expr::Junction;
    pub use crate::typed::operand::{Operand, Origin, Values};
}
