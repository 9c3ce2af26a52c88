//! Comparisons of two computed values, and the functions that choose between values.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Datum, Scalar};
use arrow_buffer::{BooleanBuffer, i256};
use arrow_ord::cmp;
use arrow_ord::ord::make_comparator;
use arrow_schema::DataType::{self, *};
use arrow_schema::{DECIMAL128_MAX_PRECISION, SortOptions};
use colfmt_common::{Error, Result};

use super::args::{Args, unified_type, unify};
use super::cast::{convert, interval_nanos, to_canonical};
use super::zones::{tick_nanos, to_local};
use crate::order::domain::{Domain, OrderKey, float_rank, keys};
use crate::order::kernels::uniform;
use crate::order::local_time::zone_of;
use crate::order::matcher::natives;
use crate::syntax::expr::{Comparison, Junction};
use crate::typed::arrays::{any_null, broadcast, map, primitive, row_count, slot};
use crate::typed::evaluate::{EntryResults, Rows};
use crate::typed::node::{Kernel, Node, TypedExpr};
use crate::typed::types::{HUGE_INTEGER, digits, output_type};

/// Two expressions in one type, in which they compare by value.
pub(crate) fn comparable(left: &TypedExpr, right: &TypedExpr) -> Result<[TypedExpr; 2]> {
    use Domain::{Float, Instant, Number, Time};
    let both =
        |convert: &dyn Fn(&TypedExpr) -> Result<TypedExpr>| Ok([convert(left)?, convert(right)?]);
    let is_span = |side: &TypedExpr| matches!(side.data_type, Duration(_) | Interval(_));
    let has_literal = [left, right].iter().any(|side| side.as_literal().is_some());
    match (Domain::of(&left.data_type), Domain::of(&right.data_type)) {
        (Float, Float | Number { .. }) | (Number { .. }, Float) if !has_literal => {
            both(&|side| convert(side, &Float64))
        }
        _ if is_span(left) && is_span(right) => both(&in_nanos),
        _ if left.data_type == right.data_type && left.data_type != Float16 => {
            both(&|side| Ok(side.clone()))
        }
        (Instant { .. }, Instant { .. }) | (Time { .. }, Time { .. }) => {
            // A date, or a timestamp without a zone, is local to the other side's zone.
            let is_local = [left, right].iter().any(|side| zone_of(&side.data_type).is_none());
            both(&|side| in_nanos(&if is_local { to_local(side)? } else { side.clone() }))
        }
        _ if let Some(scale) = scale_beyond_128_bits(&left.data_type, &right.data_type) => {
            both(&|side| Ok(saturating_rescale(side, scale)))
        }
        _ => {
            let refusal = |_| {
                let [left, right] = [left, right].map(|side| output_type(&side.data_type));
                Error::invalid(format_args!(
                    "{left} cannot be compared with {right}; convert one with CAST"
                ))
            };
            let common = unified_type("", &[left.clone(), right.clone()]).map_err(refusal)?;
            match common {
                Interval(_) => both(&|side| in_nanos(&convert(side, &common)?)),
                _ => both(&|side| convert(side, &common)),
            }
        }
    }
}

/// Any instant, time or span as a count of nanoseconds, which no other type holds for all.
fn in_nanos(expr: &TypedExpr) -> Result<TypedExpr> {
    let tick = i128::from(tick_nanos(&expr.data_type));
    let kernel = match (&expr.data_type, expr.data_type.primitive_width()) {
        (Interval(_), _) => {
            let length = Kernel::unary(HUGE_INTEGER, |span| Some(interval_nanos(span)));
            return Ok(length.apply([to_canonical(expr)?]));
        }
        (_, Some(4)) => {
            Kernel::unary(HUGE_INTEGER, move |ticks: i32| Some(i128::from(ticks) * tick))
        }
        _ => Kernel::unary(HUGE_INTEGER, move |ticks: i64| Some(i128::from(ticks) * tick)),
    };
    Ok(kernel.monotonic().apply([expr.clone()]))
}

/// The scale of two exact numbers together, if they need more digits than a 128-bit decimal has.
fn scale_beyond_128_bits(left: &DataType, right: &DataType) -> Option<i8> {
    let (left, right) = digits(left).zip(digits(right))?;
    let scale = left.1.max(right.1);
    (left.0.max(right.0) + i32::from(scale.max(0)) > DECIMAL128_MAX_PRECISION.into())
        .then_some(scale)
}

/// At most one side of a comparison can overflow, and then it is beyond the other.
fn saturating_rescale(expr: &TypedExpr, scale: i8) -> TypedExpr {
    let own = digits(&expr.data_type).map_or(0, |(_, scale)| scale);
    let factor = i256::from(10).checked_pow(scale.abs_diff(own).into()).unwrap_or(i256::MAX);
    let rescale = move |key| match key {
        Some(OrderKey::Number(number)) => number
            .checked_mul(factor)
            .unwrap_or(if number.is_negative() { i256::MIN } else { i256::MAX }),
        _ => i256::ZERO,
    };
    let kernel = Kernel::new(Decimal256(76, 0), move |args, to| {
        primitive(keys(&args[0]).into_iter().map(rescale).collect(), args[0].nulls().cloned(), to)
    });
    kernel.monotonic().apply([expr.clone()])
}

/// Values that Arrow orders as SQL does. It tells -0.0 from 0.0, and one NaN from another.
pub(super) fn orderable(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        Float32 => map(array, &Int64, |value: f32| Some(float_rank(value.into()))),
        Float64 => map(array, &Int64, |value: f64| Some(float_rank(value))),
        _ => Ok(array.clone()),
    }
}

/// The order of the values of two arrays of one type, by their rows.
pub(crate) fn comparator(
    left: &ArrayRef,
    right: &ArrayRef,
) -> Result<impl Fn(usize, usize) -> Ordering + use<>> {
    let nulls_last = SortOptions { descending: false, nulls_first: false };
    Ok(make_comparator(&orderable(left)?, &orderable(right)?, nulls_last)?)
}

/// Compares two arrays of one type. What it says of a null means nothing.
pub(super) fn compare_arrays(comparison: Comparison, args: &[ArrayRef]) -> Result<BooleanBuffer> {
    let rows = row_count(args);
    if args[0].data_type().is_nested() || *args[0].data_type() == Null {
        let order = comparator(&args[0], &args[1])?;
        let holds = |row| comparison.holds(order(slot(&args[0], row), slot(&args[1], row)));
        return Ok(BooleanBuffer::collect_bool(rows, holds));
    }
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::Ne => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::Le => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::Ge => cmp::gt_eq,
    };
    let datum = |arg: &ArrayRef| -> Result<Box<dyn Datum>> {
        let values = orderable(arg)?;
        Ok(if values.len() == rows { Box::new(values) } else { Box::new(Scalar::new(values)) })
    };
    Ok(kernel(&*datum(&args[0])?, &*datum(&args[1])?)?.into_parts().0)
}

pub(crate) fn compare(
    comparison: Comparison,
    left: &TypedExpr,
    right: &TypedExpr,
) -> Result<TypedExpr> {
    let kernel = Kernel::new(Boolean, move |args, _| {
        Ok(Arc::new(BooleanArray::new(compare_arrays(comparison, args)?, any_null(args))))
    });
    // Equality is settled only where one side is below the other throughout.
    let kernel = kernel.monotonic_if(move |corners| {
        let is_always =
            |order| Some(compare_arrays(order, corners).ok()?.iter().all(|holds| holds));
        let is_equality = matches!(comparison, Comparison::Eq | Comparison::Ne);
        Some(!is_equality || is_always(Comparison::Lt)? || is_always(Comparison::Gt)?)
    });
    Ok(kernel.apply(comparable(left, right)?))
}

/// The rows in which `array` has a value.
fn valid(array: &ArrayRef, rows: usize) -> BooleanBuffer {
    match array.logical_nulls() {
        Some(nulls) if nulls.len() == rows => nulls.into_inner(),
        nulls => uniform(nulls.is_none_or(|nulls| nulls.null_count() == 0), rows),
    }
}

pub(crate) fn not_distinct(left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
    let kernel = Kernel::new(Boolean, |args, _| {
        let [left, right] = [&args[0], &args[1]].map(|side| valid(side, row_count(args)));
        let equal = &compare_arrays(Comparison::Eq, args)? & &(&left & &right);
        Ok(Arc::new(BooleanArray::from(&equal | &!&(&left | &right))))
    });
    Ok(kernel.lenient().apply(comparable(left, right)?))
}

/// `value IN (others…)`, where the others are not all literals.
pub(crate) fn is_in(args: &Args) -> Result<TypedExpr> {
    let value = to_canonical(&args.values[0])?;
    // Each test reads the value as an input, so that it is computed once.
    let subject = TypedExpr::new(value.data_type.clone(), Node::Input(0));
    let mut others = Vec::new();
    let mut tests = Vec::new();
    for other in &args.values[1..] {
        let mut input = other.clone();
        if other.as_constant().is_none() {
            others.push(input);
            input = TypedExpr::new(other.data_type.clone(), Node::Input(others.len()));
        }
        tests.push(compare(Comparison::Eq, &subject, &input)?);
    }
    let any = TypedExpr::new(Boolean, Node::Chain(Junction::Or, tests));
    Ok(of_inputs(any).apply([value].into_iter().chain(others)))
}

/// A kernel whose arguments are the inputs of `body`.
fn of_inputs(body: TypedExpr) -> Kernel {
    let can_fail = body.can_fail;
    let kernel = Kernel::new(body.data_type.clone(), move |args, _| {
        let rows =
            Rows { count: row_count(args), columns: args.iter().cloned().enumerate().collect() };
        body.evaluate(&rows, &mut EntryResults::default())
    });
    if can_fail { kernel.lenient().fallible() } else { kernel.lenient() }
}

pub(super) fn nullif(args: &Args) -> Result<TypedExpr> {
    let value = args.any(0)?;
    let subject = TypedExpr::new(value.data_type.clone(), Node::Input(0));
    let other = match &args.values[1] {
        literal if literal.as_literal().is_some() => literal.clone(),
        other => TypedExpr::new(other.data_type.clone(), Node::Input(1)),
    };
    let is_equal = of_inputs(compare(Comparison::Eq, &subject, &other)?);
    let kernel = Kernel::new(value.data_type.clone(), move |args, to| {
        let rows = row_count(args);
        let equal = broadcast(&is_equal.run(args)?, rows)?;
        let values = broadcast(&args[0], rows)?;
        Ok(if *to == Null {
            values
        } else {
            arrow_select::nullif::nullif(&values, equal.as_boolean())?
        })
    });
    Ok(kernel.lenient().apply([value, args.values[1].clone()]))
}

pub(super) fn coalesce(args: &Args) -> Result<TypedExpr> {
    let values = args.unified()?;
    Ok(folded(TypedExpr::new(values[0].data_type.clone(), Node::Coalesce(values))))
}

/// `args` are pairs of a condition and a result, then the result of `ELSE`.
pub(crate) fn case(args: &Args) -> Result<TypedExpr> {
    let results: Vec<_> =
        args.values.chunks(2).map(|branch| branch[branch.len() - 1].clone()).collect();
    let mut parts = Vec::with_capacity(args.len());
    for (branch, result) in unify(args.name, &results)?.into_iter().enumerate() {
        if 2 * branch + 1 < args.len() {
            parts.push(args.boolean(2 * branch)?);
        }
        parts.push(result);
    }
    Ok(folded(TypedExpr::new(parts[parts.len() - 1].data_type.clone(), Node::Case(parts))))
}

/// AND or OR. What can fail comes last, in its written order.
pub(crate) fn chain(junction: Junction, args: &Args) -> Result<TypedExpr> {
    let mut links = (0..args.len()).map(|index| args.boolean(index)).collect::<Result<Vec<_>>>()?;
    links.sort_by_key(|link| link.can_fail);
    Ok(folded(TypedExpr::new(Boolean, Node::Chain(junction, links))))
}

pub(crate) fn not(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(Boolean, |args, _| {
        Ok(Arc::new(BooleanArray::new(!args[0].as_boolean().values(), args[0].nulls().cloned())))
    });
    Ok(kernel.monotonic().apply([args.boolean(0)?]))
}

/// The constant that `expr` is, if it reads nothing and does not fail.
fn folded(expr: TypedExpr) -> TypedExpr {
    let one_row = Rows { count: 1, columns: Vec::new() };
    let value =
        expr.inputs.is_empty().then(|| expr.evaluate(&one_row, &mut EntryResults::default()));
    value.and_then(Result::ok).map_or(expr, TypedExpr::constant)
}

/// `least` and `greatest`, which pass over nulls.
pub(super) fn extreme(args: &Args, keeps: Comparison) -> Result<TypedExpr> {
    let values = args.unified()?;
    let kernel = Kernel::new(values[0].data_type.clone(), move |args, to| {
        let rows = row_count(args);
        args[1..].iter().try_fold(broadcast(&args[0], rows)?, |best, next| {
            let pair = [best, broadcast(next, rows)?];
            let is_better = match to {
                Interval(_) => {
                    let [left, right] = [&pair[0], &pair[1]].map(|spans| natives(spans));
                    let order =
                        |row: usize| interval_nanos(left[row]).cmp(&interval_nanos(right[row]));
                    BooleanBuffer::collect_bool(rows, |row| keeps.holds(order(row)))
                }
                _ => compare_arrays(keeps, &pair)?,
            };
            let stays = &(&is_better & &valid(&pair[0], rows)) | &!&valid(&pair[1], rows);
            Ok(arrow_select::zip::zip(&stays.into(), &pair[0], &pair[1])?)
        })
    });
    // NaN does not pass through `least`, as bounds take it to.
    let is_float = kernel.data_type.is_floating();
    Ok(if is_float { kernel.lenient() } else { kernel.lenient().monotonic() }.apply(values))
}
