//! DataFusion's predicates as colfmt's filters.
//!
//! A translation keeps every row for which the predicate is true, and is exact if it keeps no other.
//! Negations are moved down to the comparisons first, because the complement of "at least these
//! rows" is "at most the others".

use colfmt::filter::{Expr, Literal};
use colfmt::{Filter, Scan};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, NotExpr,
};

use crate::value::{Values, constant, literal, plain};

/// A filter that keeps every row that a predicate keeps.
pub(crate) struct Pushed {
    pub filter: Filter,
    /// Whether it keeps no other.
    pub exact: bool,
}

impl Pushed {
    fn exact(filter: Filter) -> Self {
        Self { filter, exact: true }
    }

    fn inexact(filter: Filter) -> Self {
        Self { filter, exact: false }
    }

    fn exact_unless(negated: bool, filter: Filter) -> Self {
        Self::exact(if negated { !filter } else { filter })
    }
}

/// `predicate`, which is over `schema`, as a filter that `scan` accepts.
pub(crate) fn translate(
    predicate: &PhysicalExprRef,
    schema: &Schema,
    scan: &Scan,
) -> Option<Pushed> {
    let pushed = Translator { values: Values::new(schema) }.predicate(predicate, false)?;
    // Joining it to other filters may add a level to its depth, which is limited.
    let joined = pushed.filter.clone().and(true.into());
    scan.clone().column_indices([]).filter(joined).schema().is_ok().then_some(pushed)
}

struct Translator<'a> {
    values: Values<'a>,
}

impl Translator<'_> {
    /// The rows for which `expr` is true or, if `negated`, false.
    fn predicate(&self, expr: &PhysicalExprRef, negated: bool) -> Option<Pushed> {
        let outer = self.values.overflows.take();
        let pushed = self.without_overflows(expr, negated);
        let overflows = self.values.overflows.replace(outer);
        Some(overflows.into_iter().map(Pushed::inexact).fold(pushed?, either))
    }

    fn without_overflows(&self, expr: &PhysicalExprRef, negated: bool) -> Option<Pushed> {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary, negated)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            self.predicate(not.arg(), !negated)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            self.is_null(test.arg(), negated)
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            self.is_null(test.arg(), !negated)
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            self.in_list(list, negated != list.negated())
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            self.like(like, negated != like.negated())
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case, negated)
        } else if let Some(ScalarValue::Boolean(value)) = constant(expr) {
            Some(Pushed::exact((*value == Some(!negated)).into()))
        } else {
            let (column, data_type) = self.values.value(expr)?;
            (data_type == DataType::Boolean).then(|| Pushed::exact(column.eq(!negated)))
        }
    }

    fn binary(&self, binary: &BinaryExpr, negated: bool) -> Option<Pushed> {
        let (left, right) = (binary.left(), binary.right());
        match (*binary.op(), negated) {
            (Operator::And, false) | (Operator::Or, true) => {
                both(self.predicate(left, negated), self.predicate(right, negated))
            }
            (Operator::Or, false) | (Operator::And, true) => {
                Some(either(self.predicate(left, negated)?, self.predicate(right, negated)?))
            }
            (operator, _) => {
                let operator = if negated { operator.negate()? } else { operator };
                match (constant(left), constant(right)) {
                    (_, Some(value)) => self.against_value(left, operator, value),
                    (Some(value), _) => self.against_value(right, operator.swap()?, value),
                    _ => self.against_column(left, operator, right),
                }
            }
        }
    }

    fn against_value(
        &self,
        expr: &PhysicalExprRef,
        operator: Operator,
        value: &ScalarValue,
    ) -> Option<Pushed> {
        use Operator::*;
        let (column, data_type) = self.values.value(expr)?;
        let (literal, is_float) = (literal(value, &data_type)?, plain(&data_type).is_floating());
        Some(match operator {
            IsDistinctFrom | IsNotDistinctFrom if literal == Literal::NULL => {
                Pushed::exact_unless(operator == IsDistinctFrom, column.is_null())
            }
            IsDistinctFrom => Pushed::exact(column.clone().ne(literal).or(column.is_null())),
            IsNotDistinctFrom => Pushed::exact(column.eq(literal)),
            // To colfmt every NaN is above all numbers; to DataFusion one with its sign set is below.
            Gt | GtEq if is_float => Pushed::inexact(compare(column, operator, literal)?),
            Lt | LtEq if is_float => {
                Pushed::inexact(compare(column.clone(), operator, literal)?.or(column.eq(f64::NAN)))
            }
            _ => Pushed::exact(compare(column, operator, literal)?),
        })
    }

    fn against_column(
        &self,
        left: &PhysicalExprRef,
        operator: Operator,
        right: &PhysicalExprRef,
    ) -> Option<Pushed> {
        let ((left, left_type), (right, right_type)) =
            (self.values.value(left)?, self.values.value(right)?);
        let agree = left_type == right_type && !plain(&left_type).is_floating();
        compare(left, operator, right).filter(|_| agree).map(Pushed::exact)
    }

    fn is_null(&self, expr: &PhysicalExprRef, negated: bool) -> Option<Pushed> {
        let (column, data_type) = self.values.value(expr)?;
        // These have no validity of their own.
        let is_indirect = matches!(data_type, DataType::Union(..) | DataType::RunEndEncoded(..));
        (!is_indirect).then(|| Pushed::exact_unless(negated, column.is_null()))
    }

    fn in_list(&self, list: &InListExpr, negated: bool) -> Option<Pushed> {
        let (column, data_type) = self.values.value(list.expr()).filter(|_| !list.is_empty())?;
        let values = list.list().iter().map(|value| literal(constant(value)?, &data_type));
        Some(Pushed::exact_unless(negated, column.is_in(values.collect::<Option<Vec<_>>>()?)))
    }

    /// `ILIKE` is left out, because the two fold some letters differently.
    fn like(&self, like: &LikeExpr, negated: bool) -> Option<Pushed> {
        let (column, _) = self.values.value(like.expr()).filter(|_| !like.case_insensitive())?;
        let pattern = constant(like.pattern())?.try_as_str()??;
        if !pattern.contains('\\') {
            return Some(Pushed::exact_unless(negated, column.like(pattern)));
        }
        match unescape_prefix(pattern) {
            (text, "") => Some(Pushed::exact_unless(negated, column.eq(text))),
            (prefix, "%") => Some(Pushed::exact_unless(negated, column.starts_with(&prefix))),
            (prefix, _) => (!negated && !prefix.is_empty())
                .then(|| Pushed::inexact(column.starts_with(&prefix))),
        }
    }

    /// Whichever branch a row takes, it is among the rows of that branch's result. The filter of a
    /// partitioned join has a branch for each partition.
    fn case(&self, case: &CaseExpr, negated: bool) -> Option<Pushed> {
        let results = case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
        let results = results.map(|result| self.predicate(result, negated));
        let any = results.reduce(|left, right| Some(either(left?, right?)))??;
        Some(Pushed::inexact(any.filter))
    }
}

fn both(left: Option<Pushed>, right: Option<Pushed>) -> Option<Pushed> {
    match (left, right) {
        (Some(left), Some(right)) => {
            Some(Pushed { filter: left.filter.and(right.filter), exact: left.exact && right.exact })
        }
        (left, right) => Some(Pushed::inexact(left.or(right)?.filter)),
    }
}

fn either(left: Pushed, right: Pushed) -> Pushed {
    Pushed { filter: left.filter.or(right.filter), exact: left.exact && right.exact }
}

fn compare(column: Expr, operator: Operator, other: impl Into<Expr>) -> Option<Filter> {
    Some(match operator {
        Operator::Eq => column.eq(other),
        Operator::NotEq => column.ne(other),
        Operator::Lt => column.lt(other),
        Operator::LtEq => column.le(other),
        Operator::Gt => column.gt(other),
        Operator::GtEq => column.ge(other),
        _ => return None,
    })
}

/// The text before a pattern's first wildcard, and the rest. A backslash makes the next character
/// plain; at the very end it stands for itself.
fn unescape_prefix(pattern: &str) -> (String, &str) {
    let (mut text, mut characters) = (String::new(), pattern.char_indices());
    while let Some((at, character)) = characters.next() {
        text.push(match character {
            '%' | '_' => return (text, &pattern[at..]),
            '\\' => characters.next().map_or(character, |(_, escaped)| escaped),
            _ => character,
        });
    }
    (text, "")
}
