//! The checks that need no format: every column decodes, and its values are in their type's range.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, make_array};
use arrow_schema::{DataType, TimeUnit};
use colfmt_common::{Error, Result};

use crate::batches::{ColumnBatches, DEFAULT_BATCH_ROWS};
use crate::check::{Check, Checks, Problem, ProblemKind};
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Fragment, Purpose};
use crate::selection::Selection;

/// About how much of a column is held at once.
const BATCH_BYTES: u64 = 4 << 20;

const DAY_SECONDS: i64 = 86_400;

/// Decodes the stored `rows` of a top-level column as a scan would, and looks at their ranges.
pub fn read_through<F: Fragment + ?Sized>(
    fragment: &Arc<F>,
    index: usize,
    rows: Range<usize>,
    context: &Arc<ScanContext>,
) -> Result<(), Problem> {
    let undecodable = |error| Problem::new(ProblemKind::Page, error);
    let field = fragment.schema().fields()[index].clone();
    // A dictionary's long strings are then not copied for every row.
    let request = ColumnRequest { index, field, purpose: Purpose::Test { again: false } };
    let (mut left, part) = (rows.len(), fragment.clone().part(rows, context.clone()));
    let row_bytes = (part.decoded_bytes(&request) / left.max(1) as u64).max(1);
    let step = ((BATCH_BYTES / row_bytes) as usize).clamp(1, DEFAULT_BATCH_ROWS);
    let name = request.field.name().clone();
    let mut in_range = Ok(());
    let columns = ColumnBatches::plan(&part, &[request], &Selection::all(left));
    for mut batches in columns.map_err(undecodable)? {
        while left > 0 {
            let array = batches.read(step.min(left)).map_err(undecodable)?;
            in_range = in_range.and_then(|()| check_ranges(&array));
            left -= array.len();
        }
    }
    in_range.map_err(|error| Problem::new(ProblemKind::Value, error.with_column(name)))
}

/// A check for each part of each of `columns`, that it can be decoded.
pub fn decoding_checks<F: Fragment + ?Sized>(
    fragment: Arc<F>,
    columns: Vec<usize>,
    context: Arc<ScanContext>,
) -> Checks {
    let parts = fragment.part_ranges().into_iter();
    let pieces =
        parts.flat_map(move |rows| columns.clone().into_iter().map(move |c| (c, rows.clone())));
    Box::new(pieces.map(move |(column, rows)| {
        let (fragment, context) = (fragment.clone(), context.clone());
        Box::new(move || {
            let failure = read_through(&fragment, column, rows, &context).err();
            let placed = |Problem { fault, error }| Problem {
                fault,
                error: error.with_file(fragment.name()),
            };
            failure.map(placed).into_iter().collect()
        }) as Check
    }))
}

/// Refuses a time outside a day and a decimal beyond its precision, at any depth.
fn check_ranges(array: &dyn Array) -> Result<()> {
    match *array.data_type() {
        DataType::Time32(TimeUnit::Second) => times::<Time32SecondType>(array, 1),
        DataType::Time32(_) => times::<Time32MillisecondType>(array, 1_000),
        DataType::Time64(TimeUnit::Microsecond) => times::<Time64MicrosecondType>(array, 1_000_000),
        DataType::Time64(_) => times::<Time64NanosecondType>(array, 1_000_000_000),
        DataType::Decimal32(precision, _) => decimals::<Decimal32Type>(array, precision),
        DataType::Decimal64(precision, _) => decimals::<Decimal64Type>(array, precision),
        DataType::Decimal128(precision, _) => decimals::<Decimal128Type>(array, precision),
        DataType::Decimal256(precision, _) => decimals::<Decimal256Type>(array, precision),
        _ => {
            let data = array.to_data();
            data.child_data().iter().try_for_each(|child| check_ranges(&make_array(child.clone())))
        }
    }
}

fn times<T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &dyn Array,
    per_second: i64,
) -> Result<()> {
    let mut ticks = array.as_primitive::<T>().iter().flatten().map(Into::<i64>::into);
    ticks.find(|ticks| !(0..DAY_SECONDS * per_second).contains(ticks)).map_or(Ok(()), |ticks| {
        let seconds = ticks as f64 / per_second as f64;
        Err(Error::corrupt(format_args!("a time of {seconds} seconds lies outside a day")))
    })
}

fn decimals<T: DecimalType>(array: &dyn Array, precision: u8) -> Result<()> {
    let is_too_long = |value: &T::Native| !T::is_valid_decimal_precision(*value, precision);
    array.as_primitive::<T>().iter().flatten().find(is_too_long).map_or(Ok(()), |digits| {
        Err(Error::corrupt(format_args!(
            "a decimal has the digits {digits:?}, more than its precision of {precision}"
        )))
    })
}
