//! The types that text can be read as, and their names: those that `colfmt schema` prints.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::timezone::Tz;
use arrow_array::types::*;
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use colfmt_common::{Error, Result};
use colfmt_variant::{is_variant, variant_field};

pub const JSON: &str = "arrow.json";
pub const UUID: &str = "arrow.uuid";
/// It bounds both the parser's recursion and the room that a null takes.
const MAX_BRACKETS: usize = 64;
const MAX_FIXED_SIZE: usize = 1 << 20;

/// A type such as `f32[256]` or `struct<id: int64, tags: list<string>>`, as a field named `item`.
pub fn parse_type(name: &str) -> Result<Field> {
    let field = (name.matches(['<', '[']).count() <= MAX_BRACKETS).then(|| parse(name)).flatten();
    field.filter(|field| fixed_size(field.data_type()) <= MAX_FIXED_SIZE).ok_or_else(|| {
        Error::invalid(
            "a type is like string, int32, f64, bool, decimal(18, 2), date, timestamp(ms, UTC), \
             json, variant, f32[256], list<int64>, map<string, f64> or struct<a: int64, b: string>",
        )
    })
}

/// [`parse_type`] for a cast, which changes how values are stored and not what they mean.
pub fn parse_plain_type(name: &str) -> Result<DataType> {
    let field = parse_type(name)?;
    match field.extension_type_name() {
        Some(_) => Err(Error::invalid(format_args!("a column cannot be cast to {name}"))),
        None => Ok(field.data_type().clone()),
    }
}

pub fn unnamed(data_type: DataType) -> Field {
    Field::new_list_field(data_type, true)
}

pub fn extension(name: &str, storage: DataType) -> Field {
    let pairs = [("ARROW:extension:name", name), ("ARROW:extension:metadata", "")];
    let pairs = pairs.map(|(key, value)| (key.to_owned(), value.to_owned()));
    unnamed(storage).with_metadata(HashMap::from(pairs))
}

/// How many values, or bytes, one row takes even if it is null.
pub fn fixed_size(data_type: &DataType) -> usize {
    match data_type {
        DataType::FixedSizeBinary(size) => *size as usize,
        DataType::FixedSizeList(item, size) => {
            fixed_size(item.data_type()).saturating_mul(*size as usize)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            fixed_size(item.data_type())
        }
        DataType::Struct(fields) => fixed_size_of_all(fields),
        _ => 1,
    }
}

pub fn fixed_size_of_all(fields: &Fields) -> usize {
    fields.iter().map(|field| fixed_size(field.data_type())).fold(1, usize::saturating_add)
}

/// The greatest [`fixed_size`] of an item of any list or map within it, and at least 1.
pub fn widest_item(data_type: &DataType) -> usize {
    match data_type {
        DataType::List(_) | DataType::LargeList(_) | DataType::Map(..) => {
            fixed_size(data_type).max(1)
        }
        DataType::FixedSizeList(item, _) => widest_item(item.data_type()),
        DataType::Struct(fields) => {
            fields.iter().map(|field| widest_item(field.data_type())).fold(1, usize::max)
        }
        _ => 1,
    }
}

/// A table's field as one that text can be read as, if there is one: nullable, and not encoded.
pub fn readable(field: &Field) -> Option<Field> {
    use DataType::*;
    let inner = |field: &Arc<Field>| readable(field).map(Arc::new);
    let data_type = match field.data_type() {
        _ if is_variant(field) => Struct(colfmt_variant::storage()),
        Dictionary(_, values) => readable(&unnamed((**values).clone()))?.data_type().clone(),
        List(item) => List(inner(item)?),
        LargeList(item) => LargeList(inner(item)?),
        FixedSizeList(item, size) => FixedSizeList(inner(item)?, *size),
        Struct(fields) => Struct(fields.iter().map(inner).collect::<Option<_>>()?),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) => map(readable(pair.first()?)?, readable(pair.get(1)?)?)?,
            _ => return None,
        },
        Timestamp(_, Some(zone)) if zone.parse::<Tz>().is_err() => return None,
        Null | Interval(_) | RunEndEncoded(..) => return None,
        other if other.is_nested() => return None,
        other => other.clone(),
    };
    Some(field.clone().with_data_type(data_type).with_nullable(true))
}

fn parse(name: &str) -> Option<Field> {
    let name = name.trim();
    if let Some((item, size)) = name.strip_suffix(']').and_then(|name| name.rsplit_once('[')) {
        let item = Arc::new(parse(item)?);
        return Some(unnamed(match size {
            "" => DataType::List(item),
            _ => DataType::FixedSizeList(item, positive(size)?),
        }));
    }
    let (kind, rest) = name.split_at(name.find(['<', '(']).unwrap_or(name.len()));
    let arguments = match rest.as_bytes() {
        [] => Vec::new(),
        [b'<', .., b'>'] | [b'(', .., b')'] => split_arguments(&rest[1..rest.len() - 1]),
        _ => return None,
    };
    let member = |text: &&str| {
        let (name, kind) = text.split_once(':')?;
        Some(parse(kind)?.with_name(name.trim()))
    };
    Some(unnamed(match (kind.trim().to_ascii_lowercase().as_str(), &arguments[..]) {
        ("json", []) => return Some(extension(JSON, DataType::Utf8)),
        ("uuid", []) => return Some(extension(UUID, DataType::FixedSizeBinary(16))),
        ("variant", []) => return Some(variant_field(Field::LIST_FIELD_DEFAULT_NAME, true)),
        ("list", [item]) => DataType::List(parse(item)?.into()),
        ("large_list", [item]) => DataType::LargeList(parse(item)?.into()),
        ("map", [key, value]) => map(parse(key)?, parse(value)?)?,
        ("struct", [_, ..]) => {
            DataType::Struct(arguments.iter().map(member).collect::<Option<_>>()?)
        }
        (kind, []) => plain(kind)?,
        (kind, arguments) => with_parameters(kind, arguments)?,
    }))
}

fn plain(kind: &str) -> Option<DataType> {
    use DataType::*;
    Some(match kind {
        "string" | "str" | "text" | "utf8" => Utf8,
        "large_string" => LargeUtf8,
        "string_view" => Utf8View,
        "binary" => Binary,
        "large_binary" => LargeBinary,
        "binary_view" => BinaryView,
        "bool" | "boolean" => Boolean,
        "int8" | "i8" => Int8,
        "int16" | "i16" => Int16,
        "int32" | "i32" => Int32,
        "int64" | "i64" | "int" => Int64,
        "uint8" | "u8" => UInt8,
        "uint16" | "u16" => UInt16,
        "uint32" | "u32" => UInt32,
        "uint64" | "u64" => UInt64,
        "float16" | "f16" => Float16,
        "float32" | "f32" => Float32,
        "float64" | "f64" | "float" | "double" => Float64,
        "date" | "date32" => Date32,
        "date64" => Date64,
        _ => with_parameters(kind, &["us"])?,
    })
}

fn with_parameters(kind: &str, parameters: &[&str]) -> Option<DataType> {
    Some(match (kind, parameters) {
        ("binary", [size]) => DataType::FixedSizeBinary(positive(size)?),
        ("duration", [name]) => DataType::Duration(unit(name)?),
        ("time", [name @ ("s" | "ms")]) => DataType::Time32(unit(name)?),
        ("time", [name]) => DataType::Time64(unit(name)?),
        ("timestamp", [name]) => DataType::Timestamp(unit(name)?, None),
        ("timestamp", [name, zone]) if zone.parse::<Tz>().is_ok() => {
            DataType::Timestamp(unit(name)?, Some((*zone).into()))
        }
        (_, [digits, scale]) => {
            let digits = digits.parse().ok()?;
            let scale = scale.parse().ok()?;
            match kind {
                "decimal32" => decimal::<Decimal32Type>(digits, scale)?,
                "decimal64" => decimal::<Decimal64Type>(digits, scale)?,
                "decimal" | "decimal128" if digits <= 38 => {
                    decimal::<Decimal128Type>(digits, scale)?
                }
                "decimal" | "decimal256" => decimal::<Decimal256Type>(digits, scale)?,
                _ => return None,
            }
        }
        _ => return None,
    })
}

fn decimal<T: DecimalType>(digits: u8, scale: i8) -> Option<DataType> {
    validate_decimal_precision_and_scale::<T>(digits, scale).ok()?;
    Some(T::TYPE_CONSTRUCTOR(digits, scale))
}

/// A map is read from an object, whose keys cannot be nested.
fn map(key: Field, value: Field) -> Option<DataType> {
    let is_flat = !key.data_type().is_nested();
    let pair = vec![key.with_name("key").with_nullable(false), value.with_name("value")];
    is_flat.then(|| DataType::Map(Field::new_struct("entries", pair, false).into(), false))
}

fn unit(name: &str) -> Option<TimeUnit> {
    match name {
        "s" => Some(TimeUnit::Second),
        "ms" => Some(TimeUnit::Millisecond),
        "us" => Some(TimeUnit::Microsecond),
        "ns" => Some(TimeUnit::Nanosecond),
        _ => None,
    }
}

fn positive(text: &str) -> Option<i32> {
    text.trim().parse().ok().filter(|&size| size > 0)
}

/// Splits at the commas that are in no bracket.
fn split_arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_outer_comma = |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(is_outer_comma).map(str::trim).collect()
}
