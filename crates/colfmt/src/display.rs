//! Types, values and URLs as colfmt shows them to people.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit};
use colfmt_common::geometry::GeometryEncoding;
pub use colfmt_common::geometry::push_wkt;
use colfmt_common::metadata::GeoMetadata;
use colfmt_common::nesting::item;
pub use colfmt_common::url::{without_any_secrets, without_secrets};
#[cfg(feature = "text")]
pub use colfmt_text::{Cell, Cells, Notation, push_hex, push_text};

/// Shows a schema's geometry columns as `geoarrow.wkb`, however they are stored and declared.
pub struct GeometryView(Vec<Option<GeometryEncoding>>);

impl GeometryView {
    /// For batches of this schema.
    pub fn new(schema: &Schema) -> Self {
        let geo = GeoMetadata::of(schema.metadata());
        let columns = schema.fields().iter().map(|field| geo.column(Some(field.name()), field));
        Self(columns.map(|column| Some(column?.encoding)).collect())
    }

    /// The column at `position`, as WKB if it holds geometries that can be read.
    pub fn column(
        &self,
        position: usize,
        field: &FieldRef,
        array: &ArrayRef,
    ) -> (FieldRef, ArrayRef) {
        let Some(wkb) = self.0[position].and_then(|encoding| encoding.to_wkb(array).ok()) else {
            return (field.clone(), array.clone());
        };
        let field = Field::new(field.name(), DataType::BinaryView, true);
        (field.with_metadata([(EXTENSION_TYPE_NAME_KEY, "geoarrow.wkb")]).into(), Arc::new(wkb))
    }
}

/// A field's type on one line, such as `list<struct<id: int64>>`, `float32[256]` or `uuid`.
pub fn type_name(field: &Field) -> String {
    match field.extension_type_name() {
        Some(colfmt_variant::EXTENSION_NAME) => "variant".to_owned(),
        Some(name) => name.strip_prefix("arrow.").unwrap_or(name).to_owned(),
        None => storage_name(field.data_type()),
    }
}

fn storage_name(data_type: &DataType) -> String {
    let inner: Vec<String> = match data_type {
        DataType::FixedSizeList(item, size) => return format!("{}[{size}]", type_name(item)),
        DataType::Dictionary(keys, values) => vec![kind_name(keys), storage_name(values)],
        DataType::Struct(_) | DataType::Union(..) => {
            let named = |field: &Field| format!("{}: {}", field.name(), type_name(field));
            children(data_type).into_iter().map(named).collect()
        }
        _ => children(data_type).into_iter().map(type_name).collect(),
    };
    let kind = kind_name(data_type);
    if inner.is_empty() { kind } else { format!("{kind}<{}>", inner.join(", ")) }
}

/// The fields inside a type. A map has its key and its value.
pub fn children(data_type: &DataType) -> Vec<&Field> {
    use DataType::*;
    match data_type {
        Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
        Union(members, _) => members.iter().map(|(_, member)| &**member).collect(),
        Map(entries, _) => children(entries.data_type()),
        Dictionary(_, values) => children(values),
        RunEndEncoded(_, values) => vec![values],
        other => item(other).map(AsRef::as_ref).into_iter().collect(),
    }
}

/// A type's name without the fields inside it.
pub fn kind_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Boolean => "bool",
        Utf8 => "string",
        LargeUtf8 => "large_string",
        Utf8View => "string_view",
        LargeBinary => "large_binary",
        BinaryView => "binary_view",
        List(_) => "list",
        LargeList(_) => "large_list",
        ListView(_) => "list_view",
        LargeListView(_) => "large_list_view",
        Struct(_) => "struct",
        Map(..) => "map",
        Union(..) => "union",
        Dictionary(..) => "dictionary",
        RunEndEncoded(..) => "run_end_encoded",
        Interval(IntervalUnit::YearMonth) => "interval(months)",
        Interval(IntervalUnit::DayTime) => "interval(days, ms)",
        Interval(IntervalUnit::MonthDayNano) => "interval(months, days, ns)",
        FixedSizeBinary(size) => return format!("binary({size})"),
        FixedSizeList(_, size) => return format!("list({size})"),
        Time32(unit) | Time64(unit) => return format!("time({})", unit_name(*unit)),
        Duration(unit) => return format!("duration({})", unit_name(*unit)),
        Timestamp(unit, None) => return format!("timestamp({})", unit_name(*unit)),
        Timestamp(unit, Some(zone)) => return format!("timestamp({}, {zone})", unit_name(*unit)),
        other => return other.to_string().to_lowercase(),
    };
    name.to_owned()
}

/// `s`, `ms`, `us` or `ns`.
pub fn unit_name(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    }
}
