//! Which Arrow types IPC can carry.

use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
};
use arrow_schema::{DataType, Schema, TimeUnit};
use colfmt_common::nesting::children;
use colfmt_common::{Error, ErrorKind, Result};

/// How many dictionaries a type is or holds.
pub fn count_dictionaries(data_type: &DataType) -> usize {
    let inner = children(data_type).into_iter().map(|field| count_dictionaries(field.data_type()));
    inner.sum::<usize>() + usize::from(matches!(data_type, DataType::Dictionary(..)))
}

/// Refuses a delta to a dictionary whose values have keys or run ends, which joining may overflow.
pub fn check_extensible(values: &DataType) -> Result<()> {
    if matches!(values, DataType::Dictionary(..) | DataType::RunEndEncoded(..)) {
        let message = "a dictionary whose values hold a dictionary or runs cannot be extended";
        return Err(Error::unsupported(message));
    }
    children(values).into_iter().try_for_each(|field| check_extensible(field.data_type()))
}

/// Refuses the types that `DataType` can spell but no array can have.
pub fn check_schema(schema: &Schema, kind: ErrorKind) -> Result<()> {
    for field in schema.fields() {
        if let Some(bad) = first_invalid(field.data_type()) {
            let error = Error::new(kind, format_args!("Arrow IPC has no type {bad}"));
            return Err(error.with_column(field.name()));
        }
    }
    Ok(())
}

fn first_invalid(data_type: &DataType) -> Option<&DataType> {
    if !is_valid_type(data_type) {
        return Some(data_type);
    }
    children(data_type).into_iter().find_map(|field| first_invalid(field.data_type()))
}

fn is_valid_type(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        FixedSizeBinary(size) | FixedSizeList(_, size) => *size >= 0,
        Time32(unit) => matches!(unit, TimeUnit::Second | TimeUnit::Millisecond),
        Time64(unit) => matches!(unit, TimeUnit::Microsecond | TimeUnit::Nanosecond),
        Decimal32(precision, _) => (1..=Decimal32Type::MAX_PRECISION).contains(precision),
        Decimal64(precision, _) => (1..=Decimal64Type::MAX_PRECISION).contains(precision),
        Decimal128(precision, _) => (1..=Decimal128Type::MAX_PRECISION).contains(precision),
        Decimal256(precision, _) => (1..=Decimal256Type::MAX_PRECISION).contains(precision),
        Map(entries, _) => matches!(entries.data_type(), Struct(pair) if pair.len() == 2),
        Union(fields, _) => !fields.is_empty() && fields.iter().all(|(id, _)| id >= 0),
        RunEndEncoded(ends, _) => ends.data_type().is_run_ends_type(),
        Dictionary(keys, values) => {
            keys.is_dictionary_key_type()
                && !matches!(**values, Dictionary(..))
                && is_valid_type(values)
        }
        _ => true,
    }
}
