//! Logical types. The older converted types are folded into the same enumeration.

use crate::Result;
use crate::thrift::{Reader, WireType, read_fields, required};

/// The tick of a time or a timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

/// A field's annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the specification's")]
pub enum LogicalType {
    String,
    Map,
    /// A converted type only. Old writers put it where `Map` belongs.
    MapKeyValue,
    List,
    Enum,
    Decimal {
        precision: i32,
        scale: i32,
    },
    Date,
    Time {
        utc: bool,
        unit: TimeUnit,
    },
    Timestamp {
        utc: bool,
        unit: TimeUnit,
    },
    /// A converted type only: months, days and milliseconds.
    Interval,
    Integer {
        bits: u8,
        signed: bool,
    },
    /// Always null; the specification calls it `UNKNOWN`.
    Null,
    Json,
    Bson,
    Uuid,
    Float16,
    Variant,
    Geometry {
        crs: Option<String>,
    },
    Geography {
        crs: Option<String>,
        algorithm: Option<i32>,
    },
    /// An annotation from a later version. Its values read as their physical type, but their
    /// order is unknown.
    Unrecognised,
}

impl LogicalType {
    pub(super) fn read(reader: &mut Reader) -> Result<Self> {
        let mut logical = Self::Unrecognised;
        reader.fields(|reader, id, wire_type| {
            logical = match (id, wire_type) {
                (5, WireType::Struct) => read_decimal(reader)?,
                (7 | 8, WireType::Struct) => match read_time_type(reader)? {
                    Some((utc, unit)) if id == 7 => Self::Time { utc, unit },
                    Some((utc, unit)) => Self::Timestamp { utc, unit },
                    None => Self::Unrecognised,
                },
                (10, WireType::Struct) => read_integer(reader)?,
                (17 | 18, WireType::Struct) => match read_geospatial(reader)? {
                    (crs, _) if id == 17 => Self::Geometry { crs },
                    (crs, algorithm) => Self::Geography { crs, algorithm },
                },
                _ => reader.skip(wire_type).map(|()| Self::without_parameters(id))?,
            };
            Ok(())
        })?;
        Ok(logical)
    }

    fn without_parameters(member: i16) -> Self {
        match member {
            1 => Self::String,
            2 => Self::Map,
            3 => Self::List,
            4 => Self::Enum,
            6 => Self::Date,
            11 => Self::Null,
            12 => Self::Json,
            13 => Self::Bson,
            14 => Self::Uuid,
            15 => Self::Float16,
            16 => Self::Variant,
            _ => Self::Unrecognised,
        }
    }

    pub(super) fn from_converted(code: i32, precision: i32, scale: i32) -> Self {
        match code {
            0 => Self::String,
            1 => Self::Map,
            2 => Self::MapKeyValue,
            3 => Self::List,
            4 => Self::Enum,
            5 => Self::Decimal { precision, scale },
            6 => Self::Date,
            7 => Self::Time { utc: true, unit: TimeUnit::Millis },
            8 => Self::Time { utc: true, unit: TimeUnit::Micros },
            9 => Self::Timestamp { utc: true, unit: TimeUnit::Millis },
            10 => Self::Timestamp { utc: true, unit: TimeUnit::Micros },
            11..=14 => Self::Integer { bits: 8 << (code - 11), signed: false },
            15..=18 => Self::Integer { bits: 8 << (code - 15), signed: true },
            19 => Self::Json,
            20 => Self::Bson,
            21 => Self::Interval,
            _ => Self::Unrecognised,
        }
    }
}

fn read_decimal(reader: &mut Reader) -> Result<LogicalType> {
    let (mut scale, mut precision) = (0, None);
    read_fields!(reader, {
        (1, Int) => scale = reader.int()?,
        (2, Int) => precision = Some(reader.int()?),
    })?;
    Ok(LogicalType::Decimal { precision: required(precision, "precision")?, scale })
}

fn read_time_type(reader: &mut Reader) -> Result<Option<(bool, TimeUnit)>> {
    let (mut utc, mut unit) = (false, 0);
    read_fields!(reader, {
        (1, Bool(value)) => utc = value,
        (2, Struct) => unit = reader.union_member()?,
    })?;
    Ok(match unit {
        1 => Some((utc, TimeUnit::Millis)),
        2 => Some((utc, TimeUnit::Micros)),
        3 => Some((utc, TimeUnit::Nanos)),
        _ => None,
    })
}

fn read_integer(reader: &mut Reader) -> Result<LogicalType> {
    let (mut bits, mut signed) = (None, None);
    read_fields!(reader, {
        (1, Byte) => bits = Some(reader.byte()?),
        (2, Bool(value)) => signed = Some(value),
    })?;
    Ok(LogicalType::Integer {
        bits: required(bits, "bitWidth")?,
        signed: required(signed, "isSigned")?,
    })
}

fn read_geospatial(reader: &mut Reader) -> Result<(Option<String>, Option<i32>)> {
    let (mut crs, mut algorithm) = (None, None);
    read_fields!(reader, {
        (1, Binary) => crs = Some(reader.string()?.to_owned()),
        (2, Int) => algorithm = Some(reader.int()?),
    })?;
    Ok((crs, algorithm))
}
