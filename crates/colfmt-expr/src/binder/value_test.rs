//! A test of one value against constants, as a set of keys.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use crate::order::domain::{Domain, OrderKey};
use crate::order::kernels::uniform;
use crate::order::like::Pattern;
use crate::order::matcher::Matcher;
use crate::order::range::KeyRange;
use crate::order::set::KeySet;
use crate::order::stats::{Match, ValueStats};
use crate::syntax::expr::{Comparison, Expr, Junction, LikeOptions};
use crate::syntax::literal::Literal;
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};
use crate::typed::types::output_type;

/// A test of one value against constants. Filters prune by these, and merge them.
pub(crate) struct Test<'e> {
    /// What is tested, as it is written and with its type.
    pub written: &'e Expr,
    pub subject: TypedExpr,
    /// The test is true for the values that are in the set and match the pattern.
    pub set: KeySet,
    pub pattern: Option<Pattern>,
    /// Whether it is unknown for the other values, and not false.
    pub is_else_unknown: bool,
    pub on_null: Option<bool>,
}

/// How an error message names `expr`.
pub(crate) fn describe(expr: &Expr) -> String {
    match expr.as_column() {
        Some(column) => format!("column {:?}", column.dotted()),
        None => format!("{:.80}", expr.to_string()),
    }
}

impl<'e> Test<'e> {
    /// A test that is false for every value.
    pub(super) fn new(written: &'e Expr, subject: TypedExpr) -> Self {
        Self {
            written,
            subject,
            set: KeySet::uniform(false),
            pattern: None,
            is_else_unknown: false,
            on_null: None,
        }
    }

    /// Whether `subject` stands in `comparison` to any of the `literals`.
    pub(super) fn compared(
        written: &'e Expr,
        subject: TypedExpr,
        comparison: Comparison,
        literals: &[&Literal],
    ) -> Result<Self> {
        let test = Self::new(written, subject);
        let data_type = &test.subject.data_type;
        let values = literals
            .iter()
            .filter(|&&literal| *literal != Literal::NULL && *data_type != DataType::Null);
        let sets = values.map(|literal| match KeyRange::of(literal, data_type) {
            Some(range) => Ok(KeySet::compared(comparison, range)),
            None => Err(match literal.instant_in(data_type) {
                Err(error) => error.context(describe(written)),
                Ok(_) => test.mismatch(format_args!("compared with {literal}")),
            }),
        });
        let sets = sets.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            is_else_unknown: sets.len() < literals.len(),
            set: KeySet::join(Junction::Or, sets),
            ..test
        })
    }

    pub(super) fn like(
        written: &'e Expr,
        subject: TypedExpr,
        pattern: &str,
        options: LikeOptions,
    ) -> Result<Self> {
        let test = Self::new(written, subject);
        if !matches!(
            Domain::of(&test.subject.data_type),
            Domain::Text | Domain::Binary | Domain::Null
        ) {
            return Err(test.mismatch(format_args!("tested with LIKE")));
        }
        let pattern = Pattern::new(pattern, options)?;
        let (set, is_exact) = pattern.bounds();
        Ok(Self { set, pattern: (!is_exact).then_some(pattern), ..test })
    }

    fn mismatch(&self, action: std::fmt::Arguments) -> Error {
        let advice = match Domain::of(&self.subject.data_type) {
            Domain::Bool => "TRUE or FALSE",
            Domain::Number { .. } | Domain::Float => "a number",
            Domain::Text => "a string in single quotes",
            Domain::Binary => "a string, or bytes such as X'00ff'",
            Domain::Instant { .. } => "a DATE '2024-03-01' or a TIMESTAMP '2024-03-01 12:30:00'",
            Domain::Time { .. } => "a time such as TIME '12:30:00'",
            Domain::Duration { .. } => "a span such as INTERVAL '90 seconds'",
            Domain::Null | Domain::Unordered => "IS NULL, or a function such as list_contains",
        };
        let data_type = output_type(&self.subject.data_type);
        Error::invalid(format_args!(
            "{} is {data_type} and cannot be {action}; it takes {advice}",
            describe(self.written)
        ))
    }

    /// The test as a value that is true, false or null.
    pub(super) fn into_value(self) -> TypedExpr {
        let Self { subject, set, pattern, is_else_unknown, on_null, .. } = self;
        let matcher = Arc::new(Matcher::new(set, pattern.map(|pattern| (pattern, true))));
        let is_float = subject.data_type.is_floating();
        let for_bounds = matcher.clone();
        let bounds = move |stats: &[ValueStats]| {
            let verdict = for_bounds.judge(&stats[0], is_float, on_null == Some(true));
            let bit = |is_set: bool| Some(OrderKey::Number(i64::from(is_set).into()));
            let no_nulls = !is_else_unknown && (stats[0].no_nulls || on_null.is_some());
            Some(ValueStats {
                min: bit(verdict == Match::All),
                max: bit(verdict != Match::None),
                no_nulls,
                ..ValueStats::default()
            })
        };
        let kernel = Kernel::new(DataType::Boolean, move |args, _| {
            let rows = args[0].len();
            let matches = matcher
                .uniform()
                .map_or_else(|| matcher.test(&args[0]), |all| Ok(uniform(all, rows)))?;
            let has_value =
                args[0].logical_nulls().map_or_else(|| uniform(true, rows), NullBuffer::into_inner);
            let matches = &matches & &has_value;
            let is_known = if is_else_unknown { &matches } else { &has_value };
            Ok(Arc::new(match on_null {
                None => BooleanArray::new(matches.clone(), Some(is_known.clone().into())),
                Some(false) => matches.into(),
                Some(true) => (&matches | &!&has_value).into(),
            }))
        });
        kernel.lenient().with_bounds(BoundsRule::Custom(Box::new(bounds))).apply([subject])
    }
}
