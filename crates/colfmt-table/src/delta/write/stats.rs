//! The statistics of a new file, from its footer.

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType::{self, *};
use arrow_schema::Fields;
use colfmt_arrow::read::ParquetFile;
use colfmt_scan::fragment::Fragment;
use serde_json::Value;

use crate::data_file::MappedField;
use crate::delta::actions::Metadata;
use crate::delta::protocol::Protocol;

const DEFAULT_INDEXED_COLUMNS: usize = 32;

/// Which fields get statistics.
#[derive(Clone)]
pub(super) enum Indexed {
    /// So many from the first on.
    First(usize),
    /// Those with these dotted paths in lower case, and all within them.
    Named(Vec<String>),
}

impl Indexed {
    pub fn of(metadata: &Metadata, protocol: &Protocol) -> Self {
        // The columns that it is clustered by must be among them.
        if protocol.has_writer_feature("clustering") {
            return Self::First(usize::MAX);
        }
        if let Some(list) = metadata.property("delta.dataSkippingStatsColumns") {
            let path = |path: &str| path.trim().replace('`', "").to_lowercase();
            return Self::Named(list.split(',').map(path).collect());
        }
        let count = metadata.property("delta.dataSkippingNumIndexedCols");
        let count = count.and_then(|count| count.parse::<i64>().ok());
        // -1 stands for all.
        Self::First(count.map_or(DEFAULT_INDEXED_COLUMNS, |it| it.try_into().unwrap_or(usize::MAX)))
    }

    /// Whether the next field, which is at `path`, is among them.
    fn takes(&mut self, path: &str) -> bool {
        match self {
            Self::First(left) => left.checked_sub(1).map(|fewer| *left = fewer).is_some(),
            Self::Named(names) => {
                let path = format!("{path}.").to_lowercase();
                names.iter().any(|name| path.starts_with(&format!("{name}.")))
            }
        }
    }
}

/// The JSON for a `file` that has some of the table's `columns`.
pub(super) fn to_json(file: &ParquetFile, columns: &[MappedField], indexed: Indexed) -> String {
    let mut walk = Walk { file, indexed, positions: Vec::new() };
    let sections = walk.members(file.schema().fields(), columns, "");
    let [min, max, nulls] = sections.map(|section| section.unwrap_or_else(|| "{}".to_owned()));
    let rows = file.stored_rows();
    format!(r#"{{"numRecords":{rows},"minValues":{min},"maxValues":{max},"nullCount":{nulls}}}"#)
}

/// The JSON of the least values, the greatest values and the counts of nulls. It is put together
/// as text, because a `Value` cannot hold all digits of a decimal.
type Sections = [Option<String>; 3];

struct Walk<'a> {
    file: &'a ParquetFile,
    indexed: Indexed,
    positions: Vec<usize>,
}

impl Walk<'_> {
    fn members(&mut self, stored: &Fields, members: &[MappedField], prefix: &str) -> Sections {
        let mut sections: [Vec<String>; 3] = Default::default();
        let mut members = members.iter();
        for (position, field) in stored.iter().enumerate() {
            let Some(mapped) = members.find(|it| it.names[0] == *field.name()) else { break };
            let path = format!("{prefix}{}", mapped.field.name());
            self.positions.push(position);
            let found = match field.data_type() {
                // A variant is one value to Delta.
                Struct(fields) if field.extension_type_name().is_none() => {
                    self.members(fields, &mapped.children, &format!("{path}."))
                }
                leaf if self.indexed.takes(&path) => self.leaf(leaf).unwrap_or_default(),
                _ => Sections::default(),
            };
            self.positions.pop();
            let name = Value::from(field.name().as_str());
            for (section, json) in sections.iter_mut().zip(found) {
                section.extend(json.map(|json| format!("{name}:{json}")));
            }
        }
        sections.map(|entries| (!entries.is_empty()).then(|| format!("{{{}}}", entries.join(","))))
    }

    fn leaf(&self, data_type: &DataType) -> Option<Sections> {
        let stats = self.file.field_stats(&self.positions)?;
        // Delta has no count of NaNs, and its readers would take the bounds to hold for them too.
        let bounds = stats.bounds.filter(|_| !data_type.is_floating() || stats.nans == Some(0));
        let both = bounds
            .and_then(|[min, max]| bound(&min, data_type, 0).zip(bound(&max, data_type, 999)));
        let (min, max) = both.unzip();
        Some([min, max, stats.nulls.map(|count| count.to_string())])
    }
}

/// A timestamp gets so many more `micros`, and is then cut to milliseconds.
fn bound(value: &ArrayRef, data_type: &DataType, micros: i64) -> Option<String> {
    let options = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(Some("%Y-%m-%dT%H:%M:%S%.3f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.3fZ"));
    let show = |value: &dyn Array| {
        ArrayFormatter::try_new(value, &options).ok()?.value(0).try_to_string().ok()
    };
    // Readers fail on a year that has a sign.
    let quote = |text: String| (!text.starts_with(['+', '-'])).then(|| format!("\"{text}\""));
    match data_type {
        Utf8 | LargeUtf8 => Some(
            Value::from(str::from_utf8(value.as_binary_opt::<i32>()?.value(0)).ok()?).to_string(),
        ),
        Date32 => quote(show(value)?),
        Timestamp(_, zone) => {
            let times = value.as_primitive_opt::<TimestampMicrosecondType>()?;
            let moved = times.unary::<_, TimestampMicrosecondType>(|it| it.saturating_add(micros));
            quote(show(&moved.with_timezone_opt(zone.clone()))?)
        }
        Float32 | Float64 => show(value).filter(|text| !text.ends_with("inf")),
        number if number.is_numeric() => show(value),
        _ => None,
    }
}
