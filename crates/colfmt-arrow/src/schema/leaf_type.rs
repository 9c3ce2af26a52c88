//! The Arrow type of a leaf: what its annotation says, refined by the stored Arrow schema.

use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use colfmt_core::metadata::{self, LogicalType, PhysicalType};

/// The type that Parquet's own schema gives. An annotation that is unknown, or does not fit the
/// physical type, is passed over.
pub(super) fn infer(
    physical: PhysicalType,
    logical: Option<&LogicalType>,
    int96_unit: TimeUnit,
) -> DataType {
    use PhysicalType::*;
    logical.and_then(|logical| annotated(physical, logical)).unwrap_or(match physical {
        Boolean => DataType::Boolean,
        Int32 => DataType::Int32,
        Int64 => DataType::Int64,
        Int96 => DataType::Timestamp(int96_unit, None),
        Float => DataType::Float32,
        Double => DataType::Float64,
        ByteArray => DataType::Binary,
        FixedLenByteArray(width) => DataType::FixedSizeBinary(width as i32),
    })
}

fn annotated(physical: PhysicalType, logical: &LogicalType) -> Option<DataType> {
    use {LogicalType as L, PhysicalType::*};
    Some(match (physical, logical) {
        (_, L::Null) => DataType::Null,
        (ByteArray, L::String | L::Enum | L::Json) => DataType::Utf8,
        (Int32, L::Integer { bits: 8, signed: true }) => DataType::Int8,
        (Int32, L::Integer { bits: 16, signed: true }) => DataType::Int16,
        (Int32, L::Integer { bits: 8, signed: false }) => DataType::UInt8,
        (Int32, L::Integer { bits: 16, signed: false }) => DataType::UInt16,
        (Int32, L::Integer { signed: false, .. }) => DataType::UInt32,
        (Int64, L::Integer { signed: false, .. }) => DataType::UInt64,
        (Int32, L::Date) => DataType::Date32,
        (Int32, L::Time { unit: metadata::TimeUnit::Millis, .. }) => {
            DataType::Time32(TimeUnit::Millisecond)
        }
        (Int64, &L::Time { unit, .. }) if unit != metadata::TimeUnit::Millis => {
            DataType::Time64(time_unit(unit))
        }
        (Int64, &L::Timestamp { utc, unit }) => {
            DataType::Timestamp(time_unit(unit), utc.then(|| "UTC".into()))
        }
        (FixedLenByteArray(2), L::Float16) => DataType::Float16,
        (FixedLenByteArray(12), L::Interval) => DataType::Interval(IntervalUnit::MonthDayNano),
        (Int32 | Int64 | ByteArray | FixedLenByteArray(1..), &L::Decimal { precision, scale })
            if scale <= precision =>
        {
            match precision {
                1..=38 => DataType::Decimal128(precision as u8, scale.try_into().ok()?),
                39..=76 => DataType::Decimal256(precision as u8, scale.try_into().ok()?),
                _ => return None,
            }
        }
        _ => return None,
    })
}

fn time_unit(unit: metadata::TimeUnit) -> TimeUnit {
    match unit {
        metadata::TimeUnit::Millis => TimeUnit::Millisecond,
        metadata::TimeUnit::Micros => TimeUnit::Microsecond,
        metadata::TimeUnit::Nanos => TimeUnit::Nanosecond,
    }
}

/// The `stored` type as far as the pages agree with it.
pub(super) fn refine(inferred: DataType, stored: &DataType) -> DataType {
    use DataType::*;
    let agrees = match (&inferred, stored) {
        (Null, _) => false,
        (_, RunEndEncoded(_, values)) => return refine(inferred, values.data_type()),
        (_, Dictionary(keys, values))
            if keys.is_dictionary_key_type() && !matches!(**values, Dictionary(..)) =>
        {
            return Dictionary(keys.clone(), Box::new(refine(inferred, values)));
        }
        // The unit is the pages': pyarrow stores seconds as milliseconds, and coerces on request.
        (Timestamp(unit, _), Timestamp(_, zone)) => return Timestamp(*unit, zone.clone()),
        (Utf8 | Binary, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView) => true,
        // What Parquet cannot name is stored as bare numbers.
        (Int32, Time32(TimeUnit::Second | TimeUnit::Millisecond)) => true,
        (Int64, Timestamp(..) | Duration(_) | Date64) | (Date32, Date64) => true,
        (Interval(_), Interval(_)) => true,
        (
            Decimal128(precision, scale),
            Decimal32(p @ ..=9, s) | Decimal64(p @ ..=18, s) | Decimal256(p, s),
        ) => (precision, scale) == (p, s),
        _ => false,
    };
    if agrees { stored.clone() } else { inferred }
}

/// The name and the metadata of the Arrow extension type that stands for an annotation.
pub(super) fn extension(
    logical: &LogicalType,
    storage: &DataType,
) -> Option<(&'static str, String)> {
    use DataType::*;
    Some(match (logical, storage) {
        (LogicalType::Uuid, FixedSizeBinary(16)) => ("arrow.uuid", String::new()),
        (LogicalType::Json, Utf8 | LargeUtf8 | Utf8View) => ("arrow.json", String::new()),
        (LogicalType::Variant, Struct(_)) => (colfmt_variant::EXTENSION_NAME, String::new()),
        (LogicalType::Geometry { crs }, Binary | LargeBinary | BinaryView) => {
            ("geoarrow.wkb", geoarrow_metadata(crs.as_deref(), None))
        }
        (LogicalType::Geography { crs, algorithm }, Binary | LargeBinary | BinaryView) => {
            let edges = super::EDGES.get(usize::try_from(algorithm.unwrap_or(0)).ok()?)?;
            ("geoarrow.wkb", geoarrow_metadata(crs.as_deref(), Some(edges)))
        }
        _ => return None,
    })
}

/// The metadata of the extension type `geoarrow.wkb`.
pub fn geoarrow_metadata(crs: Option<&str>, edges: Option<&str>) -> String {
    use serde_json::{Map, Value};
    // Without a CRS, Parquet means longitude and latitude, where GeoArrow would mean "unknown".
    let crs = crs.filter(|crs| !crs.is_empty()).unwrap_or("OGC:CRS84");
    let projjson = serde_json::from_str(crs).ok().map(Value::Object);
    let mut metadata = Map::from_iter([("crs".to_owned(), projjson.unwrap_or_else(|| crs.into()))]);
    metadata.extend(edges.map(|edges| ("edges".to_owned(), edges.into())));
    Value::Object(metadata).to_string()
}
