//! The tree of an expression.

use std::cmp::Ordering;
use std::collections::VecDeque;

use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use colfmt_core::limits::MAX_FILTER_DEPTH;
use foldhash::HashSet;

use super::column::Column;
use super::literal::Literal;

/// An SQL expression, built with [`col`](crate::col) or parsed from text. It gets its type when it
/// meets a schema, and displays as SQL that parses back to it.
///
/// ```
/// # use colfmt_expr::{Expr, col};
/// let total = col("price") * col("qty") + 1;
/// assert_eq!(total, Expr::parse("price * qty + 1")?);
/// assert_eq!(Expr::call("lower", [col("city")]).eq("seoul").to_string(), "lower(city) = 'seoul'");
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone)]
pub struct Expr {
    pub(crate) op: Op,
    pub(crate) args: VecDeque<Expr>,
    /// The levels of nesting. An operation on only columns and literals has none.
    pub(crate) depth: usize,
    pub(crate) position: Option<Position>,
}

/// An [`Expr`] that is true for the rows to keep, as in an SQL `WHERE` clause.
///
/// Filters are exact and have SQL's nulls. NaN equals NaN and is above every number.
///
/// ```
/// # use colfmt_expr::{Filter, col};
/// let built = col("age").gt(60).and(!col("meta.source").is_in(["web", "forum"]));
/// assert_eq!(built, Filter::parse("age > 60 AND meta.source NOT IN ('web', 'forum')")?);
/// assert_eq!(built, built.to_string().parse()?);
/// # Ok::<(), colfmt_common::Error>(())
/// ```
pub type Filter = Expr;

/// The call that stands for `value IN list`, where the list has no brackets: `id IN $ids`.
pub(crate) const IN_FUNCTION: &str = "_in";

#[derive(Clone, PartialEq)]
pub(crate) enum Op {
    Literal(Literal),
    Column(Column),
    /// `current_date` or `current_timestamp` with its time fixed: the column of that name if there is
    /// one, and otherwise the literal.
    ColumnOrClock(Column, Literal),
    Parameter(String),
    Compare(Comparison),
    /// The first argument is looked for among the others.
    In,
    IsNull,
    NotDistinct,
    Like(LikeOptions),
    Not,
    Chain(Junction),
    /// Pairs of a condition and a result, then the result of `ELSE`.
    Case,
    Cast {
        to: DataType,
        is_try: bool,
    },
    /// A function by its name in lower case, or an operator by its symbol.
    Call(String),
    /// Stands in for what was nested beyond [`MAX_FILTER_DEPTH`], and is refused when it is bound.
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LikeOptions {
    pub escape: Option<char>,
    pub ignore_case: bool,
}

/// How the links of a chain are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Junction {
    /// All must be true.
    And,
    /// One must be true.
    Or,
}

/// A place in SQL text. Both count from 1.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub line: u64,
    pub character: u64,
}

impl Position {
    /// `error`, with the place where it arose if that is known.
    pub fn locate(position: Option<Self>, error: Error) -> Error {
        match position {
            None => error,
            Some(Self { line: 1, character }) => {
                error.context(format_args!("at character {character}"))
            }
            Some(Self { line, character }) => {
                error.context(format_args!("at line {line}, character {character}"))
            }
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op && self.args == other.args
    }
}

impl Expr {
    pub(crate) fn new(op: Op, args: impl IntoIterator<Item = Self>) -> Self {
        let args: VecDeque<Self> = args.into_iter().collect();
        let is_nested = |arg: &Self| !arg.args.is_empty() || arg.depth > 0;
        let depth = match op == Op::Not || args.iter().any(is_nested) {
            true => args.iter().map(|arg| arg.depth + 1).max().unwrap_or(0),
            false => 0,
        };
        Self::with_depth(op, args, depth)
    }

    fn with_depth(op: Op, args: VecDeque<Self>, depth: usize) -> Self {
        let position = args.iter().find_map(|arg| arg.position);
        match depth > MAX_FILTER_DEPTH {
            true => Self { op: Op::TooDeep, args: VecDeque::new(), depth, position },
            false => Self { op, args, depth, position },
        }
    }

    /// A chain stays flat, and grows at its cheaper end, however its links are bracketed.
    pub(crate) fn join(self, junction: Junction, other: Self) -> Self {
        let links = |expr: Self| match expr.op == Op::Chain(junction) {
            true => (expr.depth, expr.args),
            false => (expr.depth + 1, VecDeque::from([expr])),
        };
        let (left_depth, mut left) = links(self);
        let (right_depth, mut right) = links(other);
        if left.len() >= right.len() {
            left.append(&mut right);
        } else {
            left.into_iter().rev().for_each(|link| right.push_front(link));
            left = right;
        }
        let depth = left_depth.max(right_depth);
        match depth > MAX_FILTER_DEPTH {
            true => Self::with_depth(Op::TooDeep, VecDeque::new(), depth),
            false => {
                Self { op: Op::Chain(junction), position: left[0].position, args: left, depth }
            }
        }
    }

    pub(crate) fn negated_if(mut self, negated: bool) -> Self {
        if !negated {
            return self;
        }
        if self.op == Op::Not
            && let Some(inner) = self.args.pop_front()
        {
            return inner;
        }
        Self::new(Op::Not, [self])
    }

    pub(crate) fn as_literal(&self) -> Option<&Literal> {
        match &self.op {
            Op::Literal(literal) => Some(literal),
            _ => None,
        }
    }

    /// The column that it is, if it is nothing more.
    pub fn as_column(&self) -> Option<&Column> {
        match &self.op {
            Op::Column(column) | Op::ColumnOrClock(column, _) => Some(column),
            _ => None,
        }
    }

    /// Itself and all its parts, from left to right.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending.pop().inspect(|next| pending.extend(next.args.iter().rev()))
        })
    }

    /// Passes every part through `change`, innermost first.
    pub(crate) fn rewrite(self, change: &mut impl FnMut(Self) -> Result<Self>) -> Result<Self> {
        if self.args.is_empty() {
            return change(self);
        }
        let mut args = Vec::with_capacity(self.args.len());
        for arg in self.args {
            args.push(arg.rewrite(change)?);
        }
        let mut rebuilt = Self::new(self.op, args);
        rebuilt.position = self.position;
        rebuilt.depth = rebuilt.depth.max(self.depth);
        change(rebuilt)
    }

    /// The operands of its top-level AND, or the expression itself if it has none.
    pub fn conjuncts(&self) -> Vec<Self> {
        match self.op {
            Op::Chain(Junction::And) => self.args.iter().cloned().collect(),
            _ => vec![self.clone()],
        }
    }

    /// The top-level names that it reads, each once. They are as written, so a name without quotes
    /// may differ in case from its column, and `a.b` gives `a` even if a column is named `a.b`.
    pub fn columns(&self) -> Vec<&str> {
        let mut seen = HashSet::default();
        let names = self.nodes().filter_map(Self::as_column).map(|c| c.path[0].text.as_str());
        names.filter(|name| seen.insert(*name)).collect()
    }
}

impl<T: Into<Literal>> From<T> for Expr {
    fn from(literal: T) -> Self {
        Self::new(Op::Literal(literal.into()), [])
    }
}

impl From<Column> for Expr {
    fn from(column: Column) -> Self {
        Self::new(Op::Column(column), [])
    }
}

impl Junction {
    /// The value of one link that settles the whole chain.
    pub fn decisive(self) -> bool {
        self == Self::Or
    }

    /// De Morgan's laws.
    pub(crate) fn negated_if(self, negated: bool) -> Self {
        if (self == Self::And) != negated { Self::And } else { Self::Or }
    }
}

impl Comparison {
    /// The same comparison with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }

    pub fn holds(self, order: Ordering) -> bool {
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
