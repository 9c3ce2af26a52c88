//! One schema for files that differ: fields unite by name, and types widen. A value that the
//! wider type cannot hold is an error when it is read.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, Field, FieldRef, Fields, TimeUnit,
};

use crate::enums::unite_enums;
use crate::nesting::{item, value_type, with_item, without_extension};
use crate::{Error, Result};

/// For each of `wanted`, its position in `stored`. Fields that share a name pair up in order.
pub fn pair_by_name(wanted: &Fields, stored: &Fields) -> Vec<Option<usize>> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, field) in stored.iter().enumerate().rev() {
        positions.entry(field.name()).or_default().push(position);
    }
    wanted.iter().map(|field| positions.get_mut(field.name().as_str())?.pop()).collect()
}

/// The fields of the files so far, with those of one more. `prefix` is their parent's path.
pub fn unite_fields(known: &Fields, new: &Fields, prefix: &str) -> Result<Fields> {
    let optional = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let mut unpaired: Vec<_> = new.iter().map(Some).collect();
    let mut united = Vec::with_capacity(known.len());
    for (field, position) in known.iter().zip(pair_by_name(known, new)) {
        united.push(match position.and_then(|position| unpaired[position].take()) {
            Some(new) => unite_field(field, new, &format!("{prefix}{}", field.name()))?,
            None => optional(field),
        });
    }
    Ok(united.into_iter().chain(unpaired.into_iter().flatten().map(optional)).collect())
}

fn unite_field(known: &FieldRef, new: &FieldRef, path: &str) -> Result<FieldRef> {
    if known == new {
        return Ok(known.clone());
    }
    let (a, b) = (known.data_type(), new.data_type());
    let nullable = known.is_nullable() || new.is_nullable() || a.is_null() || b.is_null();
    let mut metadata = if a.is_null() { new } else { known }.metadata().clone();
    if !b.is_null() {
        unite_enums(&mut metadata, new.metadata());
    }
    let is_ordered = [known, new].iter().all(|field| field.dict_is_ordered() != Some(false));
    let field = Field::new(known.name(), unite_types(a, b, path)?, nullable)
        .with_metadata(metadata)
        .with_dict_is_ordered(is_ordered);
    if !a.is_null() && !b.is_null() && known.extension_type_name() != new.extension_type_name() {
        // The values of one of the files would be taken for something that they are not.
        return Ok(without_extension(&field));
    }
    Ok(Arc::new(field))
}

/// The type that holds the values of both. An error names the column at `path`.
pub fn unite_types(known: &DataType, new: &DataType, path: &str) -> Result<DataType> {
    let incompatible = || {
        let cause = format_args!(
            "it is {new} here but {known} in the files before, and no type holds both without loss"
        );
        Error::invalid(cause).with_column(path)
    };
    Ok(match (known, new) {
        _ if known == new => known.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Struct(a), Struct(b)) => Struct(unite_fields(a, b, &format!("{path}."))?),
        (Map(a, a_sorted), Map(b, b_sorted)) => {
            let (Struct(a_pair), Struct(b_pair)) = (a.data_type(), b.data_type()) else {
                return Err(incompatible());
            };
            let pair = a_pair.iter().zip(b_pair).map(|(a, b)| unite_field(a, b, path));
            let entries = a.as_ref().clone().with_data_type(Struct(pair.collect::<Result<_>>()?));
            Map(Arc::new(entries), *a_sorted && *b_sorted)
        }
        (Map(..), _) | (_, Map(..)) => return Err(incompatible()),
        (Dictionary(a_keys, a), Dictionary(b_keys, b)) => {
            let keys = widen(a_keys, b_keys).filter(DataType::is_integer).unwrap_or(Int64);
            Dictionary(Box::new(keys), Box::new(unite_types(a, b, path)?))
        }
        (Dictionary(_, values), _) => unite_types(values, new, path)?,
        (_, Dictionary(_, values)) => unite_types(known, values, path)?,
        _ => match item(known).zip(item(new)) {
            Some((a, b)) => unite_lists(known, new, unite_field(a, b, path)?),
            None => widen(known, new).ok_or_else(incompatible)?,
        },
    })
}

/// Whether `wide` is what it and `narrow` unite as, apart from the layout of the values.
pub fn widens_to(narrow: &DataType, wide: &DataType) -> bool {
    let [narrow, wide] = [narrow, wide].map(value_type);
    (narrow.is_string() && wide.is_string())
        || unite_types(wide, narrow, "").is_ok_and(|united| united == *wide)
}

fn unite_lists(a: &DataType, b: &DataType, item: FieldRef) -> DataType {
    match (with_item(a, item.clone()), with_item(b, item.clone())) {
        (a, b) if a == b => a,
        (LargeList(_) | LargeListView(_), _) | (_, LargeList(_) | LargeListView(_)) => {
            LargeList(item)
        }
        _ => List(item),
    }
}

/// The narrowest leaf type that holds the values of both.
fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    let wider = if a.primitive_width() >= b.primitive_width() { a } else { b };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (LargeUtf8, other) | (other, LargeUtf8) if other.is_string() => LargeUtf8,
        (LargeBinary, other) | (other, LargeBinary) if other.is_binary() => LargeBinary,
        _ if a.is_string() && b.is_string() => Utf8,
        _ if a.is_binary() && b.is_binary() => Binary,
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(unit),
            unit => Time64(unit),
        },
        _ if a.is_floating() && b.is_floating() => wider.clone(),
        _ if a.is_signed_integer() && b.is_signed_integer() => wider.clone(),
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() => wider.clone(),
        (float, integer) | (integer, float) if float.is_floating() && integer.is_integer() => {
            // A float's mantissa holds any integer of half its width. For 64 bits there is no such
            // float, but a column of whole numbers in one file and fractions in the next is common.
            let width = float.primitive_width()?.max(2 * integer.primitive_width()?);
            first_of_width([Float16, Float32, Float64], width).unwrap_or(Float64)
        }
        (signed, unsigned) | (unsigned, signed)
            if signed.is_signed_integer() && unsigned.is_unsigned_integer() =>
        {
            let width = signed.primitive_width()?.max(2 * unsigned.primitive_width()?);
            first_of_width([Int16, Int32, Int64], width).unwrap_or(Decimal128(20, 0))
        }
        _ => widen_decimals(digits(a)?, digits(b)?)?,
    })
}

fn first_of_width(types: [DataType; 3], width: usize) -> Option<DataType> {
    types.into_iter().find(|candidate| candidate.primitive_width() == Some(width))
}

/// An exact number's digits before and after the point.
pub fn digits(number: &DataType) -> Option<(i16, i8)> {
    Some(match *number {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (i16::from(precision) - i16::from(scale), scale),
        _ => return None,
    })
}

fn widen_decimals(a: (i16, i8), b: (i16, i8)) -> Option<DataType> {
    let scale = a.1.max(b.1);
    match u8::try_from(a.0.max(b.0) + i16::from(scale)).ok()? {
        precision @ ..=DECIMAL128_MAX_PRECISION => Some(Decimal128(precision, scale)),
        precision @ ..=DECIMAL256_MAX_PRECISION => Some(Decimal256(precision, scale)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_widen_to_what_holds_both() {
        let utc = Some("UTC".into());
        let cases = [
            (Int8, Int64, Some(Int64)),
            (UInt32, Int8, Some(Int64)),
            (UInt8, Int32, Some(Int32)),
            (UInt64, Int8, Some(Decimal128(20, 0))),
            (Int16, Float32, Some(Float32)),
            (Int32, Float32, Some(Float64)),
            (Int64, Float32, Some(Float64)),
            (Decimal128(5, 2), Int32, Some(Decimal128(12, 2))),
            (Decimal128(38, 0), Decimal64(10, 5), Some(Decimal256(43, 5))),
            (Decimal256(76, 0), Decimal64(10, 5), None),
            (Decimal128(5, 2), Float64, None),
            (Utf8View, LargeUtf8, Some(LargeUtf8)),
            (Dictionary(Box::new(Int8), Box::new(Utf8)), Utf8, Some(Utf8)),
            (Utf8, Binary, None),
            (Boolean, Int8, None),
            (Null, Date32, Some(Date32)),
            (
                Timestamp(TimeUnit::Millisecond, None),
                Timestamp(TimeUnit::Nanosecond, None),
                Some(Timestamp(TimeUnit::Nanosecond, None)),
            ),
            (Timestamp(TimeUnit::Second, None), Timestamp(TimeUnit::Second, utc), None),
        ];
        for (a, b, expected) in cases {
            assert_eq!(unite_types(&a, &b, "x").ok(), expected, "{a} and {b}");
            assert_eq!(unite_types(&b, &a, "x").ok(), expected, "{b} and {a}");
        }
    }
}
