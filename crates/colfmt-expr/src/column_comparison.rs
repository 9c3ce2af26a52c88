//! One column against another.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer, i256};
use arrow_cast::cast;
use arrow_ord::cmp;
use arrow_schema::DataType;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use super::Comparison;
use super::domain::{Domain, OrderKey, float_rank, keys};
use super::kernels::uniform;
use super::local_time::{to_local, zone_of};
use super::operand::{Operand, Values};

/// A comparison of two columns.
#[derive(Clone)]
pub struct ColumnComparison {
    /// The left and the right side.
    pub operands: [Arc<Operand>; 2],
    pub(crate) comparison: Comparison,
}

/// How the values of two types are brought into one order.
enum CommonOrder {
    Floats,
    Bytes,
    /// The keys of each side, times these.
    Scaled([i256; 2]),
    /// One side has only nulls.
    Nothing,
}

impl CommonOrder {
    fn of(left: &DataType, right: &DataType) -> Option<Self> {
        use Domain::*;
        Some(match (Domain::of(left), Domain::of(right)) {
            (Null, _) | (_, Null) => Self::Nothing,
            (Float, Float | Number { .. }) | (Number { .. }, Float) => Self::Floats,
            (Text | Binary, Text | Binary) => Self::Bytes,
            (Bool, Bool) => Self::Scaled([i256::ONE; 2]),
            (Number { scale: left }, Number { scale: right }) => {
                let factor =
                    |scale| i256::from(10).checked_pow(left.max(right).abs_diff(scale).into());
                Self::Scaled([factor(left)?, factor(right)?])
            }
            (Instant { nanos: left }, Instant { nanos: right })
            | (Time { nanos: left }, Time { nanos: right })
            | (Duration { nanos: left }, Duration { nanos: right }) => {
                Self::Scaled([left.into(), right.into()])
            }
            _ => return None,
        })
    }
}

impl ColumnComparison {
    pub(crate) fn new(operands: [Arc<Operand>; 2], comparison: Comparison) -> Result<Self> {
        let pair = Self { operands, comparison };
        pair.common(&pair.operands[0].bound_type, &pair.operands[1].bound_type).map(|_| pair)
    }

    fn common(&self, left: &DataType, right: &DataType) -> Result<CommonOrder> {
        CommonOrder::of(left, right).ok_or_else(|| {
            let [first, second] = self.operands.each_ref().map(|operand| operand.name());
            Error::invalid(format_args!(
                "column {first:?} is {left} and cannot be compared with {second:?}, which is {right}"
            ))
        })
    }

    pub(crate) fn test(&self, sides: [Values; 2]) -> Result<BooleanBuffer> {
        let plain = |side: usize| -> Result<ArrayRef> {
            let array = &sides[side].array;
            self.operands[side].widen(&cast(array, value_type(array.data_type()))?)
        };
        let (left, right) = (plain(0)?, plain(1)?);
        let rows = left.len();
        let matches = match self.common(left.data_type(), right.data_type())? {
            CommonOrder::Nothing => uniform(false, rows),
            CommonOrder::Floats => {
                let (left, right) =
                    (cast(&left, &DataType::Float64)?, cast(&right, &DataType::Float64)?);
                let [left, right] =
                    [&left, &right].map(|side| side.as_primitive::<Float64Type>().values());
                self.by_order(rows, |row| float_rank(left[row]).cmp(&float_rank(right[row])))
            }
            _ if left.data_type() == right.data_type() => self.alike(&left, &right)?,
            CommonOrder::Bytes => self.alike(
                &cast(&left, &DataType::BinaryView)?,
                &cast(&right, &DataType::BinaryView)?,
            )?,
            CommonOrder::Scaled([left_factor, right_factor]) => {
                let (mut left, mut right) =
                    (scaled(&left, left_factor), scaled(&right, right_factor));
                // A date, or a timestamp without a zone, is local to the other column's zone.
                match self.operands.each_ref().map(|operand| zone_of(&operand.bound_type)) {
                    [Some(zone), None] => localize(&mut left, zone)?,
                    [None, Some(zone)] => localize(&mut right, zone)?,
                    _ => {}
                }
                self.by_order(rows, |row| left[row].cmp(&right[row]))
            }
        };
        let [outer_left, outer_right] = sides.map(|side| side.outer_nulls);
        let nulls = [left.logical_nulls(), right.logical_nulls(), outer_left, outer_right];
        Ok(nulls.iter().flatten().map(NullBuffer::inner).fold(matches, |kept, valid| &kept & valid))
    }

    fn by_order(&self, rows: usize, order: impl Fn(usize) -> Ordering) -> BooleanBuffer {
        let holds = [Ordering::Less, Ordering::Equal, Ordering::Greater]
            .map(|order| self.comparison.holds(order));
        BooleanBuffer::collect_bool(rows, |row| holds[(order(row) as i8 + 1) as usize])
    }

    fn alike(&self, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanBuffer> {
        let kernel = match self.comparison {
            Comparison::Eq => cmp::eq,
            Comparison::Ne => cmp::neq,
            Comparison::Lt => cmp::lt,
            Comparison::Le => cmp::lt_eq,
            Comparison::Gt => cmp::gt,
            Comparison::Ge => cmp::gt_eq,
        };
        Ok(kernel(left, right)?.into_parts().0)
    }
}

fn localize(instants: &mut [i256], zone: &str) -> Result<()> {
    let zone = zone.parse()?;
    instants.iter_mut().for_each(|at| *at = i256::from_i128(to_local(at.as_i128(), zone)));
    Ok(())
}

/// At most one side of a pair can overflow, and then it is beyond the other.
fn scaled(array: &ArrayRef, factor: i256) -> Vec<i256> {
    let scale = |key| match key {
        Some(OrderKey::Number(number)) => (number.checked_mul(factor))
            .unwrap_or(if number.is_negative() { i256::MIN } else { i256::MAX }),
        _ => i256::ZERO,
    };
    keys(array).into_iter().map(scale).collect()
}
