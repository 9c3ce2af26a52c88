//! The types that `CAST` takes, by their names in SQL.

use std::sync::LazyLock;

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, IntervalUnit, TimeUnit};
use colfmt_common::names::nearest_name;
use colfmt_common::{Error, Result};

use super::expr::{Expr, Op};

const MAX_LIST_DEPTH: usize = 16;

/// Each type's own name comes before its synonyms.
static TYPES: LazyLock<Vec<(&[&str], DataType)>> = LazyLock::new(|| {
    use DataType::*;
    use TimeUnit::*;
    vec![
        (&["BOOLEAN", "BOOL"], Boolean),
        (&["TINYINT", "INT1"], Int8),
        (&["SMALLINT", "INT2", "INT16"], Int16),
        (&["INTEGER", "INT", "INT4", "INT32"], Int32),
        (&["BIGINT", "INT8", "INT64", "LONG"], Int64),
        (&["HUGEINT", "INT128"], Decimal128(38, 0)),
        (&["UTINYINT", "UINT8"], UInt8),
        (&["USMALLINT", "UINT16"], UInt16),
        (&["UINTEGER", "UINT32"], UInt32),
        (&["UBIGINT", "UINT64"], UInt64),
        (&["FLOAT", "REAL", "FLOAT4", "FLOAT32"], Float32),
        (&["DOUBLE", "DOUBLE PRECISION", "FLOAT8", "FLOAT64"], Float64),
        (&["DECIMAL(18,3)", "DECIMAL", "NUMERIC"], Decimal128(18, 3)),
        (&["VARCHAR", "TEXT", "STRING", "CHAR"], Utf8View),
        (&["BLOB", "BINARY", "VARBINARY", "BYTEA"], BinaryView),
        (&["UUID"], FixedSizeBinary(16)),
        (&["DATE"], Date32),
        (&["TIME"], Time64(Microsecond)),
        (&["TIMESTAMP", "DATETIME", "TIMESTAMP WITHOUT TIME ZONE"], Timestamp(Microsecond, None)),
        (&["TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"], Timestamp(Microsecond, Some("UTC".into()))),
        (&["TIMESTAMP_S"], Timestamp(Second, None)),
        (&["TIMESTAMP_MS"], Timestamp(Millisecond, None)),
        (&["TIMESTAMP_NS"], Timestamp(Nanosecond, None)),
        (&["INTERVAL"], Interval(IntervalUnit::MonthDayNano)),
    ]
});

impl Expr {
    /// A cast to the type of this name. Those that are more than an Arrow type are functions.
    pub(crate) fn cast_to(self, name: &str, is_try: bool) -> Result<Self> {
        Ok(match name.trim().to_uppercase().as_str() {
            "VARIANT" => Self::call("variant", [self]),
            "JSON" => Self::call(if is_try { "try_json" } else { "json" }, [self]),
            _ => Self::new(Op::Cast { to: data_type_named(name)?, is_try }, [self]),
        })
    }
}

pub(crate) fn data_type_named(name: &str) -> Result<DataType> {
    let name = name.trim().to_uppercase();
    let item = name.trim_end_matches("[]");
    let depth = (name.len() - item.len()) / 2;
    let Some(item) = scalar_named(item).filter(|_| depth <= MAX_LIST_DEPTH) else {
        let known = TYPES.iter().flat_map(|(names, _)| names.iter().copied());
        let advice = match nearest_name(&name, known) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "there are INTEGER, BIGINT, DOUBLE, DECIMAL(9, 2), VARCHAR, DATE, …".into(),
        };
        return Err(Error::invalid(format_args!("no type {name:.60}; {advice}")));
    };
    Ok((0..depth).fold(item, |item, _| DataType::new_list(item, true)))
}

fn scalar_named(name: &str) -> Option<DataType> {
    let Some((word, numbers)) = name.strip_suffix(')').and_then(|name| name.split_once('(')) else {
        return TYPES.iter().find(|(names, _)| names.contains(&name)).map(|(_, its)| its.clone());
    };
    match word.trim() {
        // The length of a string is not checked, as in DuckDB.
        "VARCHAR" | "CHAR" => Some(DataType::Utf8View),
        "DECIMAL" | "NUMERIC" => {
            let (precision, scale) = numbers.split_once(',').unwrap_or((numbers, "0"));
            let precision: u8 = precision.trim().parse().ok()?;
            let scale: u8 = scale.trim().parse().ok()?;
            ((1..=DECIMAL128_MAX_PRECISION).contains(&precision) && scale <= precision)
                .then_some(DataType::Decimal128(precision, scale as i8))
        }
        _ => None,
    }
}

/// The name of a type in SQL, or in Arrow if SQL has none for it.
pub(crate) fn sql_name(data_type: &DataType) -> String {
    match (TYPES.iter().find(|(_, its)| its == data_type), data_type) {
        (Some((names, _)), _) => names[0].into(),
        (_, DataType::Decimal128(precision, scale)) => format!("DECIMAL({precision},{scale})"),
        (_, DataType::List(item)) => sql_name(item.data_type()) + "[]",
        (_, other) => other.to_string(),
    }
}
