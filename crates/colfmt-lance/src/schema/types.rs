//! Type strings, such as `timestamp:ns:+05:30` and `fixed_size_list:float:768`.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, Decimal256Type, validate_decimal_precision_and_scale};
use arrow_schema::{DataType, Field, TimeUnit};

use super::{EXTENSION_METADATA, EXTENSION_NAME};

const BFLOAT16: &str = "lance.bfloat16";
/// Fixed-size lists nest within one string, out of reach of the schema's depth limit.
const MAX_DIMENSIONS: usize = 16;

const PLAIN: [(&str, DataType); 23] = [
    ("null", DataType::Null),
    ("bool", DataType::Boolean),
    ("int8", DataType::Int8),
    ("int16", DataType::Int16),
    ("int32", DataType::Int32),
    ("int64", DataType::Int64),
    ("uint8", DataType::UInt8),
    ("uint16", DataType::UInt16),
    ("uint32", DataType::UInt32),
    ("uint64", DataType::UInt64),
    ("halffloat", DataType::Float16),
    ("float", DataType::Float32),
    ("double", DataType::Float64),
    ("string", DataType::Utf8),
    ("binary", DataType::Binary),
    ("large_string", DataType::LargeUtf8),
    ("large_binary", DataType::LargeBinary),
    ("date32:day", DataType::Date32),
    ("date64:ms", DataType::Date64),
    ("time32:s", DataType::Time32(TimeUnit::Second)),
    ("time32:ms", DataType::Time32(TimeUnit::Millisecond)),
    ("time64:us", DataType::Time64(TimeUnit::Microsecond)),
    ("time64:ns", DataType::Time64(TimeUnit::Nanosecond)),
];

const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// The type of a field without children.
pub fn parse(text: &str) -> Option<DataType> {
    if let Some((_, plain)) = PLAIN.iter().find(|(name, _)| *name == text) {
        return Some(plain.clone());
    }
    let unit = |text| UNITS.iter().find(|(name, _)| *name == text).map(|&(_, unit)| unit);
    let positive = |text: &str| text.parse::<i32>().ok().filter(|&size| size > 0);
    Some(match text.split_once(':')? {
        _ if text.matches("fixed_size_list").count() > MAX_DIMENSIONS => return None,
        ("duration", rest) => DataType::Duration(unit(rest)?),
        ("timestamp", rest) => {
            let (name, zone) = rest.split_once(':')?;
            DataType::Timestamp(unit(name)?, (zone != "-").then(|| zone.into()))
        }
        ("fixed_size_binary", size) => DataType::FixedSizeBinary(positive(size)?),
        ("fixed_size_list", rest) => {
            let (item, size) = rest.rsplit_once(':')?;
            DataType::FixedSizeList(Arc::new(parse_item(item)?), positive(size)?)
        }
        ("decimal", rest) => parse_decimal(rest)?,
        ("dict", rest) => {
            let [values, keys, _ordered] = three_parts(rest)?;
            let keys = parse(keys).filter(DataType::is_dictionary_key_type)?;
            DataType::Dictionary(Box::new(keys), Box::new(parse(values)?))
        }
        _ => return None,
    })
}

fn three_parts(text: &str) -> Option<[&str; 3]> {
    text.splitn(4, ':').collect::<Vec<_>>().try_into().ok()
}

fn parse_item(text: &str) -> Option<Field> {
    if text != BFLOAT16 {
        return Some(Field::new_list_field(parse(text)?, true));
    }
    let metadata = [(EXTENSION_NAME, BFLOAT16), (EXTENSION_METADATA, "")];
    Some(Field::new_list_field(DataType::FixedSizeBinary(2), true).with_metadata(metadata))
}

fn parse_decimal(text: &str) -> Option<DataType> {
    let [bits, precision, scale] = three_parts(text)?;
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    match bits {
        "128" => validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale)
            .map(|()| DataType::Decimal128(precision, scale))
            .ok(),
        "256" => validate_decimal_precision_and_scale::<Decimal256Type>(precision, scale)
            .map(|()| DataType::Decimal256(precision, scale))
            .ok(),
        _ => None,
    }
}

/// The string for a type without child fields, or for the nearest one that holds its values.
pub fn name(data_type: &DataType) -> Option<String> {
    if let Some((name, _)) = PLAIN.iter().find(|(_, plain)| plain == data_type) {
        return Some((*name).to_owned());
    }
    let unit = |wanted| UNITS.iter().find(|(_, unit)| unit == wanted).map(|&(name, _)| name);
    let text = match data_type {
        DataType::Utf8View => "string".to_owned(),
        DataType::BinaryView => "binary".to_owned(),
        DataType::Duration(step) => format!("duration:{}", unit(step)?),
        DataType::Timestamp(step, zone) => {
            format!("timestamp:{}:{}", unit(step)?, zone.as_deref().unwrap_or("-"))
        }
        DataType::FixedSizeBinary(size) => format!("fixed_size_binary:{size}"),
        DataType::FixedSizeList(item, size) if item.extension_type_name() == Some(BFLOAT16) => {
            format!("fixed_size_list:{BFLOAT16}:{size}")
        }
        DataType::FixedSizeList(item, size) => {
            use DataType::{Boolean, FixedSizeBinary, FixedSizeList};
            let item = item.data_type();
            let is_fixed = item.is_primitive()
                || matches!(item, Boolean | FixedSizeBinary(_) | FixedSizeList(..));
            format!("fixed_size_list:{}:{size}", name(item).filter(|_| is_fixed)?)
        }
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => format!("decimal:128:{precision}:{scale}"),
        DataType::Decimal256(precision, scale) => format!("decimal:256:{precision}:{scale}"),
        DataType::Dictionary(keys, values) => match name(values)? {
            // The string has no room for a value type with colons of its own.
            values if values.contains(':') || values == "null" => values,
            values => format!("dict:{values}:{}:false", name(keys)?),
        },
        DataType::RunEndEncoded(_, values) => name(values.data_type())?,
        _ => return None,
    };
    parse(&text).map(|_| text)
}
