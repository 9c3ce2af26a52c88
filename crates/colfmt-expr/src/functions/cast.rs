//! `CAST`, and the conversions that operators and functions make of their arguments.
//!
//! Every kernel here gives null for a value that does not convert. `CAST` makes that an error.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, ListArray};
use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use colfmt_common::{Error, Result};

use super::from_text::{from_text, typed_literal};
use super::to_text::to_text;
use super::zones::{from_local, on_seconds, rescale, tick_nanos, to_local};
use crate::order::domain::{DAY_NANOS, DAY_SECONDS};
use crate::order::local_time::zone_of;
use crate::order::matcher::natives;
use crate::syntax::literal::Literal;
use crate::syntax::type_names::sql_name;
use crate::typed::evaluate::{EntryResults, Rows};
use crate::typed::node::{Kernel, Node, TypedExpr};
use crate::typed::types::{always_fits, canonical, digits, output_type};

/// `CAST(expr AS to)`. A literal that does not convert is an error at once.
pub(crate) fn convert(expr: &TypedExpr, to: &DataType) -> Result<TypedExpr> {
    let converted = cast(expr, to, false)?;
    if expr.as_literal().is_some() && converted.as_constant().is_none() {
        converted
            .evaluate(&Rows { count: 1, columns: Vec::new() }, &mut EntryResults::default())?;
    }
    Ok(converted)
}

/// The same values, in the one type of their kind that functions know.
pub(crate) fn to_canonical(expr: &TypedExpr) -> Result<TypedExpr> {
    let to = canonical(&expr.data_type);
    if to == expr.data_type {
        return Ok(expr.clone());
    }
    let kernel = by_arrow(&to);
    let kernel = match expr.data_type {
        Duration(_) => or_refuse(kernel),
        Decimal256(..) => or_refuse(kernel).monotonic(),
        _ if to.is_nested() || matches!(to, Interval(_)) => kernel,
        _ => kernel.monotonic(),
    };
    Ok(kernel.apply([expr.clone()]))
}

/// `to` is a canonical type, or a duration.
pub(crate) fn cast(expr: &TypedExpr, to: &DataType, is_try: bool) -> Result<TypedExpr> {
    if expr.data_type == *to {
        return Ok(expr.clone());
    }
    if let Some(text) = expr.as_literal().and_then(Literal::as_untyped) {
        return cast(&typed_literal(&text.into())?, to, is_try);
    }
    // These two reach beyond what a 128-bit decimal holds.
    let is_direct =
        matches!(expr.data_type, Decimal256(..)) && (to.is_floating() || to.is_string());
    let expr = if is_direct { expr.clone() } else { to_canonical(expr)? };
    let from = &expr.data_type;
    let checked = |kernel: Kernel| if is_try { kernel } else { or_refuse(kernel) };
    let then = |step: TypedExpr| cast(&step, to, is_try);
    let kernel = match (from, to) {
        _ if from == to => return Ok(expr),
        (Null, _) => return Ok(TypedExpr::null(to)),
        (_, Utf8View) => to_text(from).ok_or_else(|| refusal(from, to))?,
        (Utf8View, BinaryView) | (FixedSizeBinary(_), BinaryView) => by_arrow(to).monotonic(),
        (Utf8View, _) => checked(from_text(to)?.ok_or_else(|| refusal(from, to))?),
        (Boolean, _) if to.is_integer() => by_arrow(to).monotonic(),
        (Boolean, _) if to.is_numeric() => return then(cast(&expr, &Int8, is_try)?),
        (Decimal128(..), Boolean) => Kernel::unary(Int8, |n: i128| Some(i8::from(n != 0))),
        (_, Boolean) if from.is_numeric() => by_arrow(to),
        _ if always_fits(from, to) => widen(from, to).monotonic(),
        (Float64, Float32) => {
            let narrow =
                |wide: f64| Some(wide as f32).filter(|it| it.is_finite() == wide.is_finite());
            checked(Kernel::unary(Float32, narrow).monotonic())
        }
        (Float32, _) if to.is_numeric() => return then(cast(&expr, &Float64, is_try)?),
        _ if from.is_numeric() && to.is_numeric() => checked(narrow_number(from, to).monotonic()),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_)))
        | (Timestamp(_, None), Timestamp(_, None))
        | (Time64(_), Time64(_)) => {
            let kernel = rescale(from, to);
            if tick_nanos(to) < tick_nanos(from) { checked(kernel) } else { kernel }
        }
        (Timestamp(_, Some(_)), Timestamp(..) | Date32 | Time64(_)) => {
            return then(to_local(&expr)?);
        }
        (Timestamp(_, None), Timestamp(..)) => return then(from_local(&expr, zone_of(to))?),
        (Timestamp(..), Date32) => {
            let day = |seconds: i64| i32::try_from(seconds.div_euclid(DAY_SECONDS)).ok();
            on_seconds(from, Date32, day).monotonic()
        }
        (Timestamp(..), Time64(_)) => {
            let (old, new) = (tick_nanos(from), tick_nanos(to));
            let per_day = DAY_NANOS / old;
            Kernel::unary(to.clone(), move |ticks: i64| Some(ticks.rem_euclid(per_day) * old / new))
                .monotonic_if(move |corners| {
                    Some(share_quotient(&natives::<i64>(&corners[0]), per_day))
                })
        }
        (Date32, Timestamp(..)) => {
            let midnight = |day: i32| Some(i64::from(day) * DAY_SECONDS);
            Kernel::unary(Timestamp(TimeUnit::Second, None), midnight).monotonic()
        }
        (Interval(_), Duration(_)) => {
            let tick = i128::from(tick_nanos(to));
            let ticks = move |span| {
                i64::try_from(interval_nanos(span) / tick).ok().filter(|_| span.months == 0)
            };
            checked(Kernel::unary::<IntervalMonthDayNano, _>(to.clone(), ticks))
        }
        (List(from), List(item)) => {
            let items = TypedExpr::new(from.data_type().clone(), Node::Input(0));
            cast_items(cast(&items, item.data_type(), is_try)?, to)
        }
        _ => return Err(refusal(from, to)),
    };
    // Some kernels make only the first step.
    then(kernel.apply([expr.clone()]))
}

/// `CAST(text AS BLOB)`, in which `\x41` is one byte.
pub(crate) fn unescape(text: &TypedExpr, is_try: bool) -> TypedExpr {
    let bytes = |text: &str| {
        let mut parts = text.split('\\');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
            bytes.extend(hex::decode(digits).ok()?.into_iter().chain(rest.bytes()));
        }
        Some(bytes)
    };
    let kernel = Kernel::new(BinaryView, move |args, _| {
        Ok(Arc::new(BinaryViewArray::from_iter(
            args[0].as_string_view().iter().map(|text| bytes(text?)),
        )))
    });
    if is_try { kernel } else { or_refuse(kernel) }.apply([text.clone()])
}

fn refusal(from: &DataType, to: &DataType) -> Error {
    Error::invalid(format_args!("{} cannot be cast to {}", output_type(from), sql_name(to)))
}

fn or_refuse(kernel: Kernel) -> Kernel {
    let name = sql_name(&kernel.data_type);
    kernel.or_fail(move |values| format!("cannot cast {} to {name}", values[0]))
}

fn by_arrow(to: &DataType) -> Kernel {
    Kernel::new(to.clone(), |args, to| Ok(arrow_cast::cast(&args[0], to)?))
}

/// Arrow checks each value even where none can fail, so the usual cases have loops of their own.
fn widen(from: &DataType, to: &DataType) -> Kernel {
    match (from, to) {
        (Int32, Int64) => Kernel::unary(Int64, |n: i32| Some(i64::from(n))),
        (Int32, Float64) => Kernel::unary(Float64, |n: i32| Some(f64::from(n))),
        (Int64, Float64) => Kernel::unary(Float64, |n: i64| Some(n as f64)),
        (Float32, Float64) => Kernel::unary(Float64, |n: f32| Some(f64::from(n))),
        _ => by_arrow(to),
    }
}

/// On the way to an integer, a float's half goes to the even side and a decimal's away from zero.
fn narrow_number(from: &DataType, to: &DataType) -> Kernel {
    let has_fraction = digits(from).is_none_or(|(_, scale)| scale > 0);
    if !to.is_integer() || !has_fraction {
        return by_arrow(to);
    }
    let round = match from {
        Float64 => Kernel::unary(Float64, |value: f64| Some(value.round_ties_even())),
        _ => by_arrow(&Decimal128(38, 0)),
    };
    Kernel::new(to.clone(), move |args, to| Ok(arrow_cast::cast(&round.run(args)?, to)?))
}

/// `items` converts the items of a list, which are its input.
fn cast_items(items: TypedExpr, to: &DataType) -> Kernel {
    let can_fail = items.can_fail;
    let kernel = Kernel::new(to.clone(), move |args, to| {
        let List(field) = to else { return Ok(args[0].clone()) };
        // The items of other rows must not fail it.
        let all = arrow_array::UInt32Array::from_iter_values(0..args[0].len() as u32);
        let lists = arrow_select::take::take(&args[0], &all, None)?;
        let lists = lists.as_list::<i32>();
        let values = match items.as_constant() {
            Some(null) => arrow_array::new_null_array(null.data_type(), lists.values().len()),
            None => items.evaluate_values(lists.values())?,
        };
        let lists = ListArray::try_new(
            field.clone(),
            lists.offsets().clone(),
            values,
            lists.nulls().cloned(),
        );
        Ok(Arc::new(lists?) as ArrayRef)
    });
    if can_fail { kernel.fallible() } else { kernel }
}

/// Whether all `values` lie between the same two multiples of `period`.
pub(super) fn share_quotient(values: &[i64], period: i64) -> bool {
    values.iter().all(|value| value.div_euclid(period) == values[0].div_euclid(period))
}

/// The length by which intervals compare, in which a month has 30 days.
pub(super) fn interval_nanos(span: IntervalMonthDayNano) -> i128 {
    let days = i128::from(span.months) * 30 + i128::from(span.days);
    days * i128::from(DAY_NANOS) + i128::from(span.nanoseconds)
}
