//! The operators on numbers. Integers and decimals never wrap around: that is an error.

use arrow_array::ArrayRef;
use arrow_buffer::ArrowNativeType;
use arrow_schema::DECIMAL128_MAX_PRECISION;
use arrow_schema::DataType::{self, *};
use colfmt_common::{Error, Result};
use num_traits::{CheckedRem, Float, PrimInt, WrappingAdd, WrappingSub};
use strength_reduce::StrengthReducedU64;

use super::args::{Args, unified_type};
use super::cast::convert;
use crate::order::domain::{OrderKey, keys};
use crate::order::matcher::natives;
use crate::typed::arrays::map;
use crate::typed::node::{Kernel, TypedExpr};
use crate::typed::types::{HUGE_INTEGER, decimal, digits};

/// Evaluates `$body` with `$native` as the Rust type of an integer type, or of a decimal's digits.
macro_rules! with_integer {
    ($data_type:expr, $native:ident => $body:expr) => {
        with_integer!(@ $data_type, $native, $body, Int8 i8, Int16 i16, Int32 i32, Int64 i64,
            UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64)
    };
    (@ $data_type:expr, $native:ident, $body:expr, $($variant:ident $rust:ty),+) => {
        match $data_type {
            $(arrow_schema::DataType::$variant => { type $native = $rust; $body })+
            _ => { type $native = i128; $body }
        }
    };
}
pub(super) use with_integer;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
}

pub(super) fn on_numbers(args: &Args, operator: Operator) -> Result<TypedExpr> {
    use Operator::*;
    let sides = [args.number(0)?, args.number(1)?];
    let common = unified_type(args.name, &sides)?;
    let are_integers = sides.iter().all(|side| side.data_type.is_integer());
    let to = match operator {
        _ if common.is_floating() => common,
        Divide => Float64,
        _ if are_integers => common,
        IntegerDivide => Float64,
        _ => return on_decimals(args.name, operator, &sides),
    };
    let sides = [convert(&sides[0], &to)?, convert(&sides[1], &to)?];
    let kernel = match to {
        Float32 => on_floats::<f32>(to, operator),
        Float64 => on_floats::<f64>(to, operator),
        _ if let Some(kernel) = by_constant(operator, &sides[1]) => kernel,
        _ => checked(
            with_integer!(to, N => on_integers::<N>(to.clone(), operator)),
            args.name,
            operator,
        ),
    };
    Ok(with_bounds(kernel, operator).apply(sides))
}

fn on_floats<F: ArrowNativeType + Float>(to: DataType, operator: Operator) -> Kernel {
    match operator {
        Operator::Add => Kernel::binary(to, |a: F, b: F| Some(a + b)),
        Operator::Subtract => Kernel::binary(to, |a: F, b: F| Some(a - b)),
        Operator::Multiply => Kernel::binary(to, |a: F, b: F| Some(a * b)),
        Operator::Divide => Kernel::binary(to, |a: F, b: F| Some(a / b)),
        Operator::Remainder => Kernel::binary(to, |a: F, b: F| Some(a % b)),
        Operator::IntegerDivide => {
            checked(Kernel::binary(to, |a: F, b: F| (!b.is_zero()).then(|| a / b)), "//", operator)
        }
    }
}

fn on_integers<N>(to: DataType, operator: Operator) -> Kernel
where
    N: ArrowNativeType + PrimInt + CheckedRem + WrappingAdd + WrappingSub,
{
    match operator {
        // Unlike `checked_add` and `checked_sub`, these run in vectors.
        Operator::Add => Kernel::binary(to, |a: N, b: N| {
            Some(a.wrapping_add(&b)).filter(|&sum| (sum < a) == (b < N::zero()))
        }),
        Operator::Subtract => Kernel::binary(to, |a: N, b: N| {
            Some(a.wrapping_sub(&b)).filter(|&rest| (rest > a) == (b < N::zero()))
        }),
        Operator::Multiply => Kernel::binary(to, |a: N, b: N| a.checked_mul(&b)),
        Operator::Divide | Operator::IntegerDivide => {
            Kernel::binary(to, |a: N, b: N| a.checked_div(&b))
        }
        Operator::Remainder => Kernel::binary(to, |a: N, b: N| a.checked_rem(&b)),
    }
}

fn checked(kernel: Kernel, name: &str, operator: Operator) -> Kernel {
    if !matches!(operator, Operator::IntegerDivide | Operator::Remainder) {
        return kernel.or_overflow(name);
    }
    let name = name.to_owned();
    kernel.or_fail(move |values| match values[1].as_str() {
        "-1" => format!("{} {name} -1 overflows", values[0]),
        zero => format!("division by zero in {} {name} {zero}", values[0]),
    })
}

/// Division by a positive constant cannot fail, and is done by multiplying.
fn by_constant(operator: Operator, divisor: &TypedExpr) -> Option<Kernel> {
    let Some(OrderKey::Number(value)) = keys(divisor.as_constant()?).pop()? else { return None };
    let by = StrengthReducedU64::new(u64::try_from(value.to_i128()?).ok().filter(|&by| by > 0)?);
    let to = divisor.data_type.clone();
    macro_rules! signed {
        ($native:ty, $operator:tt) => {
            Kernel::unary(to, move |a: $native| {
                let magnitude = (a.unsigned_abs() as u64 $operator by) as $native;
                Some(if a < 0 { magnitude.wrapping_neg() } else { magnitude })
            })
        };
    }
    let kernel = match (operator, &to) {
        (Operator::IntegerDivide, Int32) => signed!(i32, /),
        (Operator::IntegerDivide, Int64) => signed!(i64, /),
        (Operator::IntegerDivide, UInt64) => Kernel::unary(to, move |a: u64| Some(a / by)),
        (Operator::Remainder, Int32) => signed!(i32, %),
        (Operator::Remainder, Int64) => signed!(i64, %),
        (Operator::Remainder, UInt64) => Kernel::unary(to, move |a: u64| Some(a % by)),
        _ => return None,
    };
    Some(match (SmallDivisor::new(by.get()), &kernel.data_type) {
        (Some(small), Int32) => small.where_possible::<i32>(operator, kernel),
        (Some(small), Int64) => small.where_possible::<i64>(operator, kernel),
        _ => kernel,
    })
}

/// Divides numbers below 2³¹ with one multiplication of 32 bits, which vectors have (Granlund and
/// Montgomery, "Division by invariant integers using multiplication", theorem 4.2).
#[derive(Clone, Copy)]
struct SmallDivisor {
    divisor: u32,
    multiplier: u32,
    shift: u32,
}

impl SmallDivisor {
    fn new(divisor: u64) -> Option<Self> {
        let divisor = u32::try_from(divisor).ok().filter(|&divisor| divisor < 1 << 31)?;
        let shift = 31 + divisor.next_power_of_two().ilog2();
        let multiplier = (1_u64 << shift).div_ceil(divisor.into()).try_into().ok()?;
        Some(Self { divisor, multiplier, shift })
    }

    /// `general` takes the batches that have a larger or a negative number.
    fn where_possible<N>(self, operator: Operator, general: Kernel) -> Kernel
    where
        N: ArrowNativeType + PrimInt,
    {
        let Self { divisor, multiplier, shift } = self;
        let narrow = |n: N| u64::from(n.as_usize() as u32);
        let quotient = move |n: N| (narrow(n) * u64::from(multiplier)) >> shift;
        let remainder = move |n: N| narrow(n) - u64::from(quotient(n) as u32) * u64::from(divisor);
        Kernel::new(general.data_type.clone(), move |args, to| {
            let bits = natives::<N>(&args[0]).iter().fold(N::zero(), |bits, &n| bits | n);
            match (bits >> 31 == N::zero(), operator) {
                (false, _) => general.run(args),
                (_, Operator::Remainder) => {
                    map(&args[0], to, |n| Some(N::usize_as(remainder(n) as usize)))
                }
                _ => map(&args[0], to, |n| Some(N::usize_as(quotient(n) as usize))),
            }
        })
    }
}

fn on_decimals(name: &str, operator: Operator, sides: &[TypedExpr; 2]) -> Result<TypedExpr> {
    let [left, right] = sides.each_ref().map(|side| digits(&side.data_type).unwrap_or_default());
    let scale = left.1.max(right.1);
    let (to, scales) = match operator {
        Operator::Multiply if left.1 + right.1 > DECIMAL128_MAX_PRECISION as i8 => {
            let cause =
                "the product has more than 38 digits after the point; cast a side to DOUBLE";
            return Err(Error::invalid(cause));
        }
        Operator::Multiply => (decimal(left.0 + right.0, left.1 + right.1), [left.1, right.1]),
        Operator::Remainder => (decimal(left.0.max(right.0), scale), [scale; 2]),
        _ => (decimal(left.0.max(right.0) + 1, scale), [scale; 2]),
    };
    let sides = [
        convert(&sides[0], &decimal(left.0, scales[0]))?,
        convert(&sides[1], &decimal(right.0, scales[1]))?,
    ];
    let Decimal128(precision, _) = to else { return convert(&sides[0], &HUGE_INTEGER) };
    let limit = 10_u128.pow(precision.into());
    let fits = move |result: Option<i128>| result.filter(|digits| digits.unsigned_abs() < limit);
    let kernel = match operator {
        Operator::Add => Kernel::binary(to, move |a: i128, b| fits(a.checked_add(b))),
        Operator::Subtract => Kernel::binary(to, move |a: i128, b| fits(a.checked_sub(b))),
        Operator::Multiply => Kernel::binary(to, move |a: i128, b| fits(a.checked_mul(b))),
        _ => Kernel::binary(to, i128::checked_rem),
    };
    let can_fail = precision == DECIMAL128_MAX_PRECISION || operator == Operator::Remainder;
    let kernel = if can_fail { checked(kernel, name, operator) } else { kernel };
    Ok(with_bounds(kernel, operator).apply(sides))
}

fn with_bounds(kernel: Kernel, operator: Operator) -> Kernel {
    match operator {
        Operator::Add | Operator::Subtract | Operator::Multiply => kernel.monotonic(),
        Operator::Divide | Operator::IntegerDivide => {
            kernel.monotonic_if(|corners| Some(has_one_sign(&corners[1])))
        }
        Operator::Remainder if !kernel.data_type.is_integer() => kernel,
        // It rises between two multiples of one divisor.
        Operator::Remainder => kernel.monotonic_if(|corners| {
            let wide = |array| Some(natives::<i128>(&arrow_cast::cast(array, &HUGE_INTEGER).ok()?));
            let [by] = wide(&corners[1])?[..] else { return None };
            let [min, max] = wide(&corners[0])?[..] else { return None };
            Some(min.checked_div(by)? == max.checked_div(by)?)
        }),
    }
}

/// Whether the numbers are all above zero, or all below it.
fn has_one_sign(numbers: &ArrayRef) -> bool {
    let zero = Some(OrderKey::Number(0.into()));
    let keys = keys(numbers);
    keys.iter().all(|key| *key > zero) || keys.iter().all(|key| *key < zero)
}

pub(super) fn negate(args: &Args) -> Result<TypedExpr> {
    let value = args.number(0)?;
    let to = value.data_type.clone();
    let kernel = match to {
        Float32 => Kernel::unary(to, |a: f32| Some(-a)),
        Float64 => Kernel::unary(to, |a: f64| Some(-a)),
        _ => with_integer!(to, N => Kernel::unary(to.clone(), N::checked_neg)).or_overflow("-"),
    };
    Ok(kernel.monotonic().apply([value]))
}

/// `&`, `|`, `xor`, `<<` and `>>`.
pub(super) fn bitwise(args: &Args) -> Result<TypedExpr> {
    args.integer(0).and(args.integer(1))?;
    let sides = [args.number(0)?, args.number(1)?];
    let to = unified_type(args.name, &sides)?;
    let sides = [convert(&sides[0], &to)?, convert(&sides[1], &to)?];
    let kernel = with_integer!(to, N => match args.name {
        "&" => Kernel::binary(to.clone(), |a: N, b: N| Some(a & b)),
        "|" => Kernel::binary(to.clone(), |a: N, b: N| Some(a | b)),
        ">>" => Kernel::binary(to.clone(), |a: N, b: N| Some(b.to_usize().and_then(|b| a.checked_shr(b.try_into().ok()?)).unwrap_or(0))),
        "<<" => {
            let shift = |a: N, b: N| {
                let bits = u32::try_from(b.to_usize()?).ok()?;
                if a == 0 { Some(0) } else { a.checked_shl(bits).filter(|&shifted| shifted > 0 && shifted >> bits == a) }
            };
            Kernel::binary(to.clone(), shift).or_overflow("<<")
        }
        _ => Kernel::binary(to.clone(), |a: N, b: N| Some(a ^ b)),
    });
    Ok(kernel.apply(sides))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int8Array, Int64Array, UInt8Array};

    use super::*;

    #[test]
    fn small_divisors_are_exact_around_their_multiples() {
        let max = i64::from(i32::MAX);
        let powers = (1..31).flat_map(|bits| [-1, 0, 1].map(|step| (1_i64 << bits) + step));
        for divisor in (1..200).chain(powers).chain([max]) {
            let last = max - max % divisor;
            let small = vec![0, divisor - 1, divisor, last - 1, last, max];
            let by = TypedExpr::constant(Arc::new(Int64Array::from(vec![divisor])));
            for values in [small, vec![max + 1, 7], vec![-divisor - 1, 7]] {
                let args: [ArrayRef; 1] = [Arc::new(Int64Array::from(values.clone()))];
                let run = |operator| by_constant(operator, &by).unwrap().run(&args).unwrap();
                let quotients: Vec<_> = values.iter().map(|n| n / divisor).collect();
                let remainders: Vec<_> = values.iter().map(|n| n % divisor).collect();
                assert_eq!(natives::<i64>(&run(Operator::IntegerDivide))[..], quotients);
                assert_eq!(natives::<i64>(&run(Operator::Remainder))[..], remainders);
            }
        }
    }

    #[test]
    fn sums_and_differences_overflow_as_the_checked_ones_do() {
        macro_rules! check {
            ($native:ty, $array:ty, $to:expr, $operator:expr, $checked:ident) => {
                let all = <$native>::MIN..=<$native>::MAX;
                for b in all.clone() {
                    let args: [ArrayRef; 2] = [
                        Arc::new(<$array>::from_iter_values(all.clone())),
                        Arc::new(<$array>::from(vec![b])),
                    ];
                    let found = on_integers::<$native>($to, $operator).run(&args).unwrap();
                    let expected: $array = all.clone().map(|a| a.$checked(b)).collect();
                    assert_eq!(*found, *(Arc::new(expected) as ArrayRef));
                }
            };
        }
        check!(i8, Int8Array, Int8, Operator::Add, checked_add);
        check!(i8, Int8Array, Int8, Operator::Subtract, checked_sub);
        check!(u8, UInt8Array, UInt8, Operator::Add, checked_add);
        check!(u8, UInt8Array, UInt8, Operator::Subtract, checked_sub);
    }
}
