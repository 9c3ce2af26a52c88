//! Min/max statistics of a page or a chunk, in the sort order of the leaf's type.

use std::cmp::Ordering;

use bytes::Bytes;
use colfmt_core::kernels::Isa;
use colfmt_core::metadata::{LogicalType, PhysicalType};

use super::values::{Values, View};

/// A fixed-width bound cannot be shortened, and wider ones would swell the footer.
const MAX_FIXED_BOUND_BYTES: usize = 256;

/// How values compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Signed,
    Unsigned,
    Float,
    /// Big-endian two's complement.
    Decimal,
    /// Byte by byte; bounds stay UTF-8.
    Text,
    /// Byte by byte.
    Binary,
    /// Byte by byte; bounds keep their width.
    Fixed,
}

/// A `PLAIN` value that no value of the page or chunk lies beyond.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bound {
    pub value: Bytes,
    pub exact: bool,
}

/// What the statistics say of some values.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The lower and the upper bound, unless there is no value but NaN.
    pub bounds: Option<[Bound; 2]>,
    pub nans: usize,
}

impl Order {
    /// The order of a leaf, if its values get bounds.
    pub fn of(physical: PhysicalType, logical: &Option<LogicalType>) -> Option<Self> {
        use {LogicalType as L, PhysicalType as P};
        Some(match (physical, logical) {
            (_, Some(L::Interval | L::Geometry { .. } | L::Geography { .. })) => return None,
            (P::Float | P::Double, _) | (_, Some(L::Float16)) => Self::Float,
            (P::Boolean, _) | (_, Some(L::Integer { signed: false, .. })) => Self::Unsigned,
            (P::Int32 | P::Int64, _) => Self::Signed,
            (_, Some(L::Decimal { .. })) => Self::Decimal,
            (_, Some(L::String | L::Json)) => Self::Text,
            (P::ByteArray, _) => Self::Binary,
            (P::FixedLenByteArray(..=MAX_FIXED_BOUND_BYTES), _) => Self::Fixed,
            _ => return None,
        })
    }

    /// Compares two `PLAIN` values, neither of which is NaN.
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        // With the value in the top bytes, one rule serves every width.
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &b| word >> 8 | u64::from(b) << 56);
        match self {
            Self::Signed => word(a).cast_signed().cmp(&word(b).cast_signed()),
            Self::Unsigned => word(a).cmp(&word(b)),
            Self::Float => f64::from_bits(word(a)).total_cmp(&f64::from_bits(word(b))),
            Self::Decimal => (a[0].cast_signed(), a).cmp(&(b[0].cast_signed(), b)),
            Self::Text | Self::Binary | Self::Fixed => a.cmp(b),
        }
    }

    /// Summarises `values`, with bounds of about `length` bytes at most.
    pub fn summarise(self, values: &Values, length: usize) -> Summary {
        match values.view() {
            View::Booleans(values) => {
                let (all, any) = values.iter().fold((1, 0), |(all, any), v| (all & v, any | v));
                let bounds = (!values.is_empty()).then(|| [exact(&[all]), exact(&[any])]);
                Summary { bounds, nans: 0 }
            }
            View::Narrow(values) => narrow(values, self),
            View::Wide(values) => wide(values, self),
            View::Arrays(_) if self == Self::Float => {
                let halves = values.joined().as_chunks().0.iter().map(|&v| i16::from_le_bytes(v));
                half(&halves.collect::<Vec<_>>(), self)
            }
            View::Arrays(values) => self.summarise_arrays(values.iter(), length),
        }
    }

    /// Summarises byte arrays that are not floats.
    pub fn summarise_arrays<'a>(
        self,
        mut values: impl Iterator<Item = &'a [u8]>,
        length: usize,
    ) -> Summary {
        let Some(first) = values.next() else { return Summary::default() };
        let sign = u64::from(self == Self::Decimal) << 63;
        let key = |value: &'a [u8]| (head(value) ^ sign, value);
        let (mut min, mut max) = (key(first), key(first));
        for value in values.map(key) {
            if value.0 <= min.0 || value.0 >= max.0 {
                (min, max) = (min.min(value), max.max(value));
            }
        }
        Summary { bounds: Some([self.lower(min.1, length), self.upper(max.1, length)]), nans: 0 }
    }

    /// Widens `all` to cover `more`.
    pub fn merge(self, all: &mut Summary, more: &Summary) {
        all.nans += more.nans;
        let Some(more) = &more.bounds else { return };
        let own = all.bounds.get_or_insert_with(|| more.clone());
        for ((own, more), beyond) in
            own.iter_mut().zip(more).zip([Ordering::Less, Ordering::Greater])
        {
            let ordering = self.compare(&more.value, &own.value);
            if ordering == beyond || (ordering.is_eq() && more.exact) {
                own.clone_from(more);
            }
        }
    }

    /// The first `length` bytes or a few less, if bounds of this order may be shortened.
    fn prefix(self, value: &[u8], length: usize) -> Option<&[u8]> {
        let is_boundary = |&end: &usize| self == Self::Binary || value[end] & 0xc0 != 0x80;
        let shorten = matches!(self, Self::Text | Self::Binary) && value.len() > length;
        shorten.then(|| &value[..(0..=length).rfind(is_boundary).unwrap_or(0)])
    }

    fn lower(self, value: &[u8], length: usize) -> Bound {
        self.prefix(value, length).map_or_else(|| exact(value), |prefix| inexact(prefix.to_vec()))
    }

    /// A prefix with its last symbol raised; the value itself if no symbol can be.
    fn upper(self, value: &[u8], length: usize) -> Bound {
        let raised = self.prefix(value, length).and_then(|prefix| {
            if self == Self::Binary {
                let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
                return Some([&prefix[..last], &[prefix[last] + 1]].concat());
            }
            let text = str::from_utf8(prefix).ok()?;
            let next = |(at, symbol): (usize, char)| Some((at, (symbol..=char::MAX).nth(1)?));
            let (at, next) = text.char_indices().rev().find_map(next)?;
            Some(format!("{}{next}", &text[..at]).into_bytes())
        });
        raised.map_or_else(|| exact(value), inexact)
    }
}

fn exact(value: &[u8]) -> Bound {
    Bound { value: Bytes::copy_from_slice(value), exact: true }
}

fn inexact(value: Vec<u8>) -> Bound {
    Bound { value: value.into(), exact: false }
}

/// The first eight bytes as a number, which settles most comparisons.
#[inline(always)]
fn head(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => value.iter().rev().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    }
}

/// Declares the summary of one width of number. Each order is mapped onto that of signed integers
/// by a function that is its own inverse, so that all loops vectorise.
macro_rules! numbers {
    ($name:ident, $bits:ty, $infinity:expr) => {
        fn $name(values: &[$bits], order: Order) -> Summary {
            const SIGN: $bits = <$bits>::MIN;
            const REST: $bits = <$bits>::MAX;
            let flip = if order == Order::Unsigned { SIGN } else { 0 };
            let float_key = |bits: $bits| bits ^ (bits >> (<$bits>::BITS - 1) & REST);
            let is_nan = |bits: $bits| bits & REST > $infinity as $bits;
            let widen = |(min, max): ($bits, $bits), key: $bits| (min.min(key), max.max(key));
            let mut nans = 0;
            let (min, max) = Isa::detect().run(
                #[inline(always)]
                |_| {
                    let all = values.iter().copied();
                    if order != Order::Float {
                        let (min, max) = all.map(|bits| bits ^ flip).fold((REST, SIGN), widen);
                        return (min ^ flip, max ^ flip);
                    }
                    let mut keys = all.clone().map(float_key).fold((REST, SIGN), widen);
                    if is_nan(float_key(keys.0)) || is_nan(float_key(keys.1)) {
                        nans = all.clone().filter(|&bits| is_nan(bits)).count();
                        keys = all.filter(|&b| !is_nan(b)).map(float_key).fold((REST, SIGN), widen);
                    }
                    // Readers take the two zeros as equal, so the bounds cover both.
                    let (min, max) = (float_key(keys.0), float_key(keys.1));
                    (if min == 0 { SIGN } else { min }, if max == SIGN { 0 } else { max })
                },
            );
            let bounds = (nans < values.len()).then(|| [min, max].map(|n| exact(&n.to_le_bytes())));
            Summary { bounds, nans }
        }
    };
}

numbers!(half, i16, half::f16::INFINITY.to_bits());
numbers!(narrow, i32, f32::INFINITY.to_bits());
numbers!(wide, i64, f64::INFINITY.to_bits());
