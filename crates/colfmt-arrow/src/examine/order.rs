//! Compares and shows `PLAIN` values and bounds, whichever writer stored them.

use std::cmp::Ordering;

use colfmt_core::metadata::{LogicalType, PhysicalType};
use half::f16;

use crate::write::Order;

/// How much of a value a message shows.
const MAX_SHOWN_BYTES: usize = 40;

#[derive(Clone, Copy)]
pub(super) struct ValueOrder {
    order: Order,
    physical: PhysicalType,
}

impl ValueOrder {
    pub fn of(physical: PhysicalType, logical: &Option<LogicalType>) -> Option<Self> {
        Some(Self { order: Order::of(physical, logical)?, physical })
    }

    pub fn is_float(self) -> bool {
        self.order == Order::Float
    }

    /// Whether values compare byte by byte, so that a bound may be cut short.
    pub fn is_bytewise(self) -> bool {
        matches!(self.order, Order::Text | Order::Binary | Order::Fixed)
    }

    /// Whether `bound` has a length that a bound of this type can have.
    pub fn fits(self, bound: &[u8]) -> bool {
        match self.physical {
            _ if self.is_bytewise() => true,
            _ if self.order == Order::Decimal => !bound.is_empty(),
            other => other.width().unwrap_or(1) == bound.len(),
        }
    }

    #[inline]
    pub fn is_nan(self, value: &[u8]) -> bool {
        self.is_float() && float(value).is_nan()
    }

    /// Whether `value` is a float's zero, of either sign.
    #[inline]
    pub fn is_zero(self, value: &[u8]) -> bool {
        self.is_float() && float(value) == 0.0
    }

    /// Compares by value, so the two zeros are equal. Neither is NaN.
    #[inline]
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self.order {
            Order::Float => float(a).partial_cmp(&float(b)).unwrap_or(Ordering::Equal),
            Order::Decimal => compare_decimals(a, b),
            other => other.compare(a, b),
        }
    }

    /// The stored value, for a message.
    pub fn show(self, value: &[u8]) -> String {
        let word = value.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let shown = &value[..value.len().min(MAX_SHOWN_BYTES)];
        let rest = if shown.len() < value.len() { "…" } else { "" };
        match self.order {
            Order::Signed if value.len() == 4 => (word as i32).to_string(),
            Order::Signed => word.cast_signed().to_string(),
            Order::Unsigned => word.to_string(),
            Order::Float => format!("{:?}", float(value)),
            Order::Text => format!("{:?}{rest}", String::from_utf8_lossy(shown)),
            _ => format!("0x{}{rest}", hex::encode(shown)),
        }
    }
}

#[inline]
fn float(value: &[u8]) -> f64 {
    match *value {
        [a, b] => f16::from_le_bytes([a, b]).to_f64(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => value.try_into().map_or(f64::NAN, f64::from_le_bytes),
    }
}

/// Big-endian two's complement numbers, of any lengths.
fn compare_decimals(a: &[u8], b: &[u8]) -> Ordering {
    let length = a.len().max(b.len()) + 1;
    let widened = |number: &[u8], at: usize| match (at + number.len()).checked_sub(length) {
        Some(at) => i16::from(number[at]),
        None if number.first().is_none_or(|&first| first < 0x80) => 0,
        None if at == 0 => -1,
        None => 0xff,
    };
    (0..length).map(|at| widened(a, at)).cmp((0..length).map(|at| widened(b, at)))
}
