//! Filters, from what a user writes to the rows that match.
//!
//! ```text
//! Filter      as written: names and literals            NOT (age < 18 OR age > 64.5) AND name LIKE '%é'
//! Predicate   bound to a schema, one conjunct a column  age in [18, 65)  ·  name LIKE '%é'
//! ```
//!
//! Binding pushes every NOT down to the comparisons. Above them only "true" matters, so SQL's third
//! truth value costs nothing, and all comparisons of one column become one set of intervals.

mod assign;
mod bind;
mod column;
mod column_comparison;
mod condition;
mod dialect;
mod display;
mod domain;
mod from_array;
mod kernels;
mod like;
mod literal;
mod local_time;
mod matcher;
mod names;
mod operand;
mod parse;
mod predicate;
mod set;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::VecDeque;

pub use assign::parse_assignments;
pub use bind::NUMERIC_TEXT;
use colfmt_core::limits::MAX_FILTER_DEPTH;
pub use column::{Column, col};
pub use condition::{Condition, Match, ValueStats};
pub use domain::OrderKey;
pub use literal::Literal;
use predicate::Junction;
pub use predicate::Predicate;

/// The parts of a [`Predicate`], for a scan that prunes by them and tests them one at a time.
pub mod bound {
    pub use crate::column_comparison::ColumnComparison;
    pub use crate::condition::DictionaryCache;
    pub use crate::operand::{Operand, Origin, Values};
    pub use crate::predicate::{Conjunct, FilterNode, Junction, Selectivity};
}

/// A condition on rows, built with [`col`] or parsed from the text of an SQL `WHERE` clause.
///
/// Filters are exact and have SQL's nulls. NaN equals NaN and is above every number. A filter
/// displays as SQL that parses back to it.
///
/// ```
/// # use colfmt_expr::{Filter, col};
/// let built = col("age").gt(60).and(!col("meta.source").is_in(["web", "forum"]));
/// assert_eq!(built, Filter::parse("age > 60 AND meta.source NOT IN ('web', 'forum')")?);
/// assert_eq!(built, built.to_string().parse()?);
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Filter {
    expr: Expr,
    /// The levels of AND, OR and NOT.
    depth: usize,
}

#[derive(Clone, PartialEq)]
enum Expr {
    Constant(Option<bool>),
    Compare(Column, Comparison, Term),
    In(Column, Vec<Literal>),
    IsNull(Column),
    Like(Column, Like),
    Not(Box<Filter>),
    Chain(Junction, VecDeque<Filter>),
    /// Stands in for what was nested beyond [`MAX_FILTER_DEPTH`], and is refused when it is bound.
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Debug, PartialEq)]
struct Like {
    pattern: String,
    escape: Option<char>,
    ignore_case: bool,
}

/// What a column is compared with: anything that makes a [`Literal`], or another [`Column`].
///
/// ```
/// # use colfmt_expr::col;
/// assert_eq!(col("shipped").gt(col("due")).to_string(), "shipped > due");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Term(Side);

#[derive(Clone, Debug, PartialEq)]
enum Side {
    Column(Column),
    Literal(Literal),
}

impl<T: Into<Literal>> From<T> for Term {
    fn from(literal: T) -> Self {
        Self(Side::Literal(literal.into()))
    }
}

impl From<Column> for Term {
    fn from(column: Column) -> Self {
        Self(Side::Column(column))
    }
}

impl Filter {
    fn new(expr: Expr, depth: usize) -> Self {
        Self { expr: if depth > MAX_FILTER_DEPTH { Expr::TooDeep } else { expr }, depth }
    }

    fn leaf(expr: Expr) -> Self {
        Self::new(expr, 0)
    }

    /// The rows that match both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        self.join(Junction::And, other)
    }

    /// The rows that match either.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        self.join(Junction::Or, other)
    }

    /// The operands of its top-level AND, or the filter itself if it has none.
    pub fn conjuncts(&self) -> Vec<Self> {
        match &self.expr {
            Expr::Chain(Junction::And, links) => links.iter().cloned().collect(),
            _ => vec![self.clone()],
        }
    }

    /// The top-level names that it reads, each once. They are as written, so a name without quotes
    /// may differ in case from its column, and `a.b` gives `a` even if a column is named `a.b`.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = Vec::new();
        let mut pending = vec![self];
        while let Some(filter) = pending.pop() {
            match &filter.expr {
                Expr::Compare(left, _, Term(Side::Column(right))) => columns.extend([left, right]),
                Expr::Compare(column, ..)
                | Expr::In(column, _)
                | Expr::IsNull(column)
                | Expr::Like(column, _) => columns.push(column),
                Expr::Not(inner) => pending.push(inner),
                Expr::Chain(_, links) => pending.extend(links.iter().rev()),
                Expr::Constant(_) | Expr::TooDeep => {}
            }
        }
        let mut seen = foldhash::HashSet::default();
        let names = columns.into_iter().map(|column| column.path[0].text.as_str());
        names.filter(|name| seen.insert(*name)).collect()
    }

    /// A chain stays flat, and grows at its cheaper end, however its links are bracketed.
    fn join(self, junction: Junction, other: Self) -> Self {
        let links = |filter: Self| match filter.expr {
            Expr::Chain(its, links) if its == junction => (filter.depth, links),
            _ => (filter.depth + 1, VecDeque::from([filter])),
        };
        let ((left_depth, mut left), (right_depth, mut right)) = (links(self), links(other));
        if left.len() >= right.len() {
            left.append(&mut right);
        } else {
            left.into_iter().rev().for_each(|link| right.push_front(link));
            left = right;
        }
        Self::new(Expr::Chain(junction, left), left_depth.max(right_depth))
    }
}

/// SQL's `NOT`: a row for which the filter is unknown matches neither it nor its negation.
impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        match self.expr {
            Expr::Not(inner) => *inner,
            _ => {
                let depth = self.depth + 1;
                Self::new(Expr::Not(Box::new(self)), depth)
            }
        }
    }
}

/// Every row, or none.
impl From<bool> for Filter {
    fn from(matches: bool) -> Self {
        Self::leaf(Expr::Constant(Some(matches)))
    }
}

impl Comparison {
    fn negated_if(self, negated: bool) -> Self {
        match self {
            _ if !negated => self,
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }

    /// The same comparison with its sides swapped.
    fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }

    fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }
}
