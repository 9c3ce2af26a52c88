//! Tests the values of an array of any type and layout. What it says of a null slot means nothing.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType, Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, GenericByteArray, GenericByteViewArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, ScalarBuffer, i256};
use arrow_data::MAX_INLINE_VIEW_LEN;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use foldhash::HashSet;

use super::domain::{OrderKey, float_rank};
use super::kernels::{NativeSet, each, uniform};
use super::like::Pattern;
use super::set::KeySet;
use super::stats::{Match, ValueStats};

/// A rule for values that are not null.
pub(crate) struct Matcher {
    /// Holds every match.
    pub set: KeySet,
    /// What the set's members must also match (`true`) or must not.
    pub pattern: Option<(Pattern, bool)>,
    exceptions: OnceLock<Option<Vec<OrderKey>>>,
    hashed: OnceLock<HashSet<Vec<u8>>>,
    /// The set in each native type that it has met, in the order of [`Self::numbers`].
    native: [OnceLock<Arc<dyn Any + Send + Sync>>; 10],
}

impl Matcher {
    pub fn new(set: KeySet, pattern: Option<(Pattern, bool)>) -> Self {
        let (exceptions, hashed, native) = Default::default();
        Self { set, pattern, exceptions, hashed, native }
    }

    /// See [`KeySet::exceptions`].
    pub fn exceptions(&self) -> Option<&[OrderKey]> {
        self.exceptions.get_or_init(|| self.set.exceptions()).as_deref()
    }

    /// Whether every value matches or none does; `None` if it depends on the value.
    pub fn uniform(&self) -> Option<bool> {
        (self.set.cuts.is_empty() && self.pattern.is_none()).then_some(self.set.starts_inside)
    }

    /// How many of the rows that `stats` describes match, if nulls match as `matches_null` says.
    pub fn judge(&self, stats: &ValueStats, is_float: bool, matches_null: bool) -> Match {
        let values = (!stats.no_values).then(|| {
            let covered = self.set.covers(stats.min.as_ref(), stats.max.as_ref());
            covered.filter(|&inside| !inside || self.pattern.is_none())
        });
        let nan = OrderKey::from_float(f64::NAN);
        let nans = (is_float && !stats.no_nans).then(|| self.set.covers(Some(&nan), Some(&nan)));
        Match::of([values, nans, (!stats.no_nulls).then_some(Some(matches_null))])
    }

    pub fn test(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        Ok(match array.data_type() {
            DataType::Null => uniform(false, array.len()),
            DataType::Boolean => {
                let member = |bit: i64| {
                    let key = OrderKey::Number(bit.into());
                    self.set.covers(Some(&key), Some(&key)) == Some(true)
                };
                match (member(0), member(1)) {
                    (false, true) => array.as_boolean().values().clone(),
                    (true, false) => !array.as_boolean().values(),
                    (both, _) => uniform(both, array.len()),
                }
            }
            DataType::Utf8 => self.offsets(array.as_string::<i32>()),
            DataType::LargeUtf8 => self.offsets(array.as_string::<i64>()),
            DataType::Binary => self.offsets(array.as_binary::<i32>()),
            DataType::LargeBinary => self.offsets(array.as_binary::<i64>()),
            DataType::Utf8View => self.views(array.as_string_view()),
            DataType::BinaryView => self.views(array.as_binary_view()),
            DataType::FixedSizeBinary(_) => {
                let array = array.as_fixed_size_binary();
                self.bytes(array.len(), |row| array.value(row))
            }
            other => self.numbers(array).ok_or_else(|| {
                Error::unsupported(format_args!("a filter cannot compare values of {other}"))
            })?,
        })
    }

    fn numbers(&self, array: &dyn Array) -> Option<BooleanBuffer> {
        let data_type = array.data_type();
        let unsigned = data_type.is_unsigned_integer();
        Some(match (data_type, data_type.primitive_width()?) {
            (DataType::Float16, _) => self.floats(array.as_primitive::<Float16Type>().values())?,
            (DataType::Float32, _) => self.floats(array.as_primitive::<Float32Type>().values())?,
            (DataType::Float64, _) => self.floats(array.as_primitive::<Float64Type>().values())?,
            (_, 1) if unsigned => self.integers::<u8>(0, array)?,
            (_, 2) if unsigned => self.integers::<u16>(1, array)?,
            (_, 4) if unsigned => self.integers::<u32>(2, array)?,
            (_, 8) if unsigned => self.integers::<u64>(3, array)?,
            (_, 1) => self.integers::<i8>(4, array)?,
            (_, 2) => self.integers::<i16>(5, array)?,
            (_, 4) => self.integers::<i32>(6, array)?,
            (_, 8) => self.integers::<i64>(7, array)?,
            (_, 16) => self.integers::<i128>(8, array)?,
            _ => self.cuts(9, Some)?.test(&natives::<i256>(array), |value| value),
        })
    }

    fn floats<T: Copy + Into<f64>>(&self, values: &[T]) -> Option<BooleanBuffer> {
        Some(self.cuts(7, narrow::<i64>)?.test(values, |value| float_rank(value.into())))
    }

    fn integers<T>(&self, slot: usize, array: &dyn Array) -> Option<BooleanBuffer>
    where
        T: ArrowNativeType + Ord + TryFrom<i128>,
    {
        Some(self.cuts(slot, narrow::<T>)?.test(&natives::<T>(array), |value| value))
    }

    fn cuts<K>(&self, slot: usize, narrow: fn(i256) -> Option<K>) -> Option<&NativeSet<K>>
    where
        K: Send + Sync + 'static,
    {
        let convert = || {
            let mut native = NativeSet { starts_inside: self.set.starts_inside, cuts: Vec::new() };
            for cut in &self.set.cuts {
                let OrderKey::Number(cut) = *cut else { continue };
                match narrow(cut) {
                    Some(cut) => native.cuts.push(cut),
                    // Every value has passed a cut below the type's range, and none one above it.
                    None => native.starts_inside ^= cut.is_negative(),
                }
            }
            Arc::new(native) as _
        };
        self.native[slot].get_or_init(convert).downcast_ref()
    }

    fn offsets<T: ByteArrayType>(&self, array: &GenericByteArray<T>) -> BooleanBuffer {
        self.bytes(array.len(), |row| array.value(row).as_ref())
    }

    fn views<T: ByteViewType>(&self, array: &GenericByteViewArray<T>) -> BooleanBuffer {
        if let (None, Some([OrderKey::Bytes(only)])) = (&self.pattern, self.exceptions())
            && only.len() <= MAX_INLINE_VIEW_LEN as usize
        {
            // A short value is all in its view, padded with zeros.
            let (wanted, inside) =
                (arrow_array::builder::make_view(only, 0, 0), self.set.starts_inside);
            return each(array.views(), |view| (view == wanted) ^ inside);
        }
        self.bytes(array.len(), |row| array.value(row).as_ref())
    }

    fn bytes<'a>(&self, rows: usize, value: impl Fn(usize) -> &'a [u8]) -> BooleanBuffer {
        let inside = self.set.starts_inside;
        let by_order = |value: &[u8]| {
            let passed = |cut: &OrderKey| matches!(cut, OrderKey::Bytes(cut) if cut[..] <= *value);
            inside ^ (self.set.cuts.partition_point(passed) % 2 == 1)
        };
        match (&self.pattern, self.exceptions()) {
            (Some((pattern, wanted)), _) => {
                BooleanBuffer::collect_bool(rows, |row| pattern.matches(value(row)) == *wanted)
            }
            (None, Some([OrderKey::Bytes(only)])) => {
                BooleanBuffer::collect_bool(rows, |row| (value(row) == only) ^ inside)
            }
            (None, Some(keys)) => {
                let bytes = |key: &OrderKey| match key {
                    OrderKey::Bytes(bytes) => Some(bytes.clone()),
                    OrderKey::Number(_) => None,
                };
                let hashed = self.hashed.get_or_init(|| keys.iter().filter_map(bytes).collect());
                BooleanBuffer::collect_bool(rows, |row| hashed.contains(value(row)) ^ inside)
            }
            (None, None) => BooleanBuffer::collect_bool(rows, |row| by_order(value(row))),
        }
    }
}

fn narrow<T: TryFrom<i128>>(number: i256) -> Option<T> {
    number.to_i128()?.try_into().ok()
}

/// The values of a primitive array, whatever logical type they have.
pub(crate) fn natives<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}
