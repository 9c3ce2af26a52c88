//! Functions of numbers.

use std::sync::Arc;

use arrow_array::{BooleanArray, Float64Array};
use arrow_buffer::i256;
use arrow_schema::DataType::*;
use colfmt_common::Result;

use super::args::Args;
use super::arithmetic::with_integer;
use super::cast::convert;
use crate::order::domain::OrderKey;
use crate::order::kernels::each;
use crate::order::matcher::natives;
use crate::order::stats::ValueStats;
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};
use crate::typed::types::{HUGE_INTEGER, decimal, digits};

pub(super) fn abs(args: &Args) -> Result<TypedExpr> {
    let value = args.number(0)?;
    let to = value.data_type.clone();
    let kernel = match to {
        Float32 => Kernel::unary(to, |a: f32| Some(a.abs())),
        Float64 => Kernel::unary(to, |a: f64| Some(a.abs())),
        _ => {
            let kernel = with_integer!(to, N => Kernel::unary(to.clone(), |a: N| if a > 0 { Some(a) } else { a.checked_neg() }));
            kernel.or_overflow("abs")
        }
    };
    // The keys of a number and of its negation differ only in sign, also for floats.
    let bounds = |stats: &[ValueStats]| {
        let (Some(OrderKey::Number(min)), Some(OrderKey::Number(max))) =
            (&stats[0].min, &stats[0].max)
        else {
            return None;
        };
        let nearest = i256::ZERO.max(*min).min(*max).checked_abs()?;
        let farthest = min.checked_abs()?.max(max.checked_abs()?);
        Some(ValueStats {
            min: Some(OrderKey::Number(nearest)),
            max: Some(OrderKey::Number(farthest)),
            ..stats[0]
        })
    };
    Ok(kernel.with_bounds(BoundsRule::Custom(Box::new(bounds))).apply([value]))
}

pub(super) fn sign(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::unary(Int8, |a: f64| Some(i8::from(a > 0.0) - i8::from(a < 0.0)));
    Ok(kernel.monotonic().apply([args.double(0)?]))
}

/// A function of one float. Outside its domain it is NaN.
pub(super) fn of_double(args: &Args, op: fn(f64) -> f64) -> Result<TypedExpr> {
    Ok(Kernel::unary(Float64, move |a| Some(op(a))).apply([args.double(0)?]))
}

/// A function of one float that rises with it.
pub(super) fn rising(args: &Args, op: fn(f64) -> f64) -> Result<TypedExpr> {
    // The last bits of a logarithm or a power are not exact, so neighbours may be out of order.
    let kernel = Kernel::unary(Float64, move |a| Some(op(a)));
    Ok(kernel.with_bounds(BoundsRule::Nearly(4)).apply([args.double(0)?]))
}

pub(super) fn of_doubles(args: &Args, op: fn(f64, f64) -> f64) -> Result<TypedExpr> {
    Ok(Kernel::binary(Float64, move |a, b| Some(op(a, b)))
        .apply([args.double(0)?, args.double(1)?]))
}

pub(super) fn log(args: &Args) -> Result<TypedExpr> {
    match args.len() {
        1 => rising(args, f64::log10),
        _ => of_doubles(args, |base, value| value.log10() / base.log10()),
    }
}

pub(super) fn pi(_: &Args) -> Result<TypedExpr> {
    Ok(TypedExpr::constant(Arc::new(Float64Array::from_value(std::f64::consts::PI, 1))))
}

pub(super) fn float_test(args: &Args, test: fn(f64) -> bool) -> Result<TypedExpr> {
    let kernel = Kernel::new(Boolean, move |args, _| {
        Ok(Arc::new(BooleanArray::new(each(&natives(&args[0]), test), args[0].nulls().cloned())))
    });
    Ok(kernel.apply([args.double(0)?]))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    /// A half goes away from zero.
    Nearest,
    Down,
    Up,
    TowardZero,
}

impl Rounding {
    fn of_float(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::TowardZero => value.trunc(),
        }
    }

    /// A product that is a half only because it was rounded goes to the side that it was on.
    fn of_product(self, value: f64, factor: f64) -> f64 {
        let product = value * factor;
        let is_half = self == Self::Nearest && product.fract().abs() == 0.5;
        match is_half && value.mul_add(factor, -product) * product.signum() < 0.0 {
            true => product.trunc(),
            false => self.of_float(product),
        }
    }

    fn divide(self, value: i128, by: i128) -> i128 {
        match self {
            Self::Nearest => {
                value / by + value.signum() * i128::from((value % by).abs() >= by - by / 2)
            }
            Self::Down => value.div_euclid(by),
            Self::Up => -(-value).div_euclid(by),
            Self::TowardZero => value / by,
        }
    }
}

/// Rounds to the number of places in the second argument, or to none.
pub(super) fn round(args: &Args, rounding: Rounding) -> Result<TypedExpr> {
    let value = args.number(0)?;
    let own = value.data_type.clone();
    let is_floor_or_ceil = matches!(rounding, Rounding::Down | Rounding::Up);
    let Some((whole, scale)) = digits(&own).filter(|_| !(own.is_integer() && is_floor_or_ceil))
    else {
        let rounded = round_float(args, rounding)?;
        return if own == Float32 { convert(&rounded, &own) } else { Ok(rounded) };
    };
    let places = if args.len() > 1 { args.constant_integer(1)?.clamp(-40, 40) as i8 } else { 0 };
    if places >= scale {
        return Ok(value);
    }
    let by = 10_i128.checked_pow(scale.abs_diff(places).into());
    let back = 10_i128.checked_pow(places.min(0).unsigned_abs().into()).unwrap_or(0);
    let op =
        move |digits: i128| by.map_or(Some(0), |by| rounding.divide(digits, by).checked_mul(back));
    let to = decimal(whole + if places > 0 { 1 } else { i32::from(scale.max(1)) }, places.max(0));
    let digits = if own.is_integer() { convert(&value, &HUGE_INTEGER)? } else { value };
    let rounded = Kernel::unary(to, op).monotonic().apply([digits]);
    match own {
        UInt8 | UInt16 | UInt32 => convert(&rounded, &Int64),
        Decimal128(..) => Ok(rounded),
        _ => convert(&rounded, &own),
    }
}

fn round_float(args: &Args, rounding: Rounding) -> Result<TypedExpr> {
    if args.len() == 1 {
        let kernel = Kernel::unary(Float64, move |value| Some(rounding.of_float(value)));
        return Ok(kernel.monotonic().apply([args.double(0)?]));
    }
    let kernel = Kernel::binary(Float64, move |value: f64, places: i64| {
        let factor = 10_f64.powf(places.unsigned_abs() as f64);
        let (rounded, otherwise) = match places {
            0.. => (rounding.of_product(value, factor) / factor, value),
            _ => (
                rounding.of_float(value / factor) * factor,
                if value.is_finite() { 0.0 } else { value },
            ),
        };
        Some(if rounded.is_finite() { rounded } else { otherwise })
    });
    let kernel = kernel.monotonic_if(|corners| {
        // Far from zero, the product overflows and the rule changes.
        Some(
            corners[1].len() == 1
                && natives::<f64>(&corners[0]).iter().all(|value| value.abs() < 1e100)
                && natives::<i64>(&corners[1])[0].unsigned_abs() < 100,
        )
    });
    Ok(kernel.apply([args.double(0)?, args.integer(1)?]))
}
