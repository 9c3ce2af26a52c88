//! An inspection for programs.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use colfmt::internal::{InspectedColumn, Inspection};
use colfmt_scan::summary::{
    ChunkSummary, PageSummary, RowGroupSummary, StorageStats, SummaryOptions, TableSummary,
};
use serde_json::{Value, json};

use super::advice::Advice;
use super::{full_text, show_bounds};
use crate::terminal::{escape_json, type_name};
use crate::text::Cell;

pub fn render(found: &Inspection, advice: &[Advice], detail: &SummaryOptions) -> String {
    let columns = found.all_columns().filter(|(_, column)| detail.covers(&column.path));
    let failure =
        |error: &colfmt::Error| json!({"file": error.file(), "message": error.to_string()});
    let mut object = json!({
        "formats": found.formats,
        "writers": found.writers,
        "tables": found.tables.iter().map(table).collect::<Value>(),
        "files": found.files,
        "bytes": found.bytes,
        "footer_bytes": found.footer_bytes,
        "rows": found.rows,
        "deleted_rows": found.deleted_rows,
        "row_group_count": found.row_groups,
        "partition_keys": found.partition_keys,
        "columns": columns.map(column).collect::<Value>(),
        "findings": advice.iter().map(finding).collect::<Value>(),
        "unreadable": found.failures.iter().map(failure).collect::<Value>(),
    });
    if detail.chunks {
        let groups = (found.details.iter())
            .flat_map(|(file, groups)| groups.iter().map(move |each| group(file, each, detail)));
        object["row_groups"] = groups.collect();
    }
    escape_json(&format!("{object:#}\n"))
}

fn table(table: &TableSummary) -> Value {
    let indexes = table.indexes.iter().map(|index| {
        json!({
            "name": index.name,
            "lance_type": index.kind,
            "column": index.column,
            "fragments": index.fragments,
        })
    });
    json!({
        "path": table.name,
        "version": table.version,
        "fragments": table.fragments,
        "indexes": indexes.collect::<Value>(),
    })
}

fn finding(advice: &Advice) -> Value {
    json!({
        "kind": advice.kind,
        "message": advice.message,
        "columns": advice.columns,
        "examples": advice.examples,
        "command": advice.mend.whole(),
    })
}

fn column((depth, column): (usize, &InspectedColumn)) -> Value {
    let mut object = usage(&column.usage);
    object["path"] = column.path.as_str().into();
    object["name"] = column.field.name().as_str().into();
    object["depth"] = depth.into();
    object["type"] = type_name(&column.field).into();
    object["bytes"] = column.bytes().into();
    object
}

fn usage(usage: &StorageStats) -> Value {
    let [min, max] = show_bounds(&usage.bounds, bound).unwrap_or_default();
    json!({
        "chunks": usage.chunks,
        "bytes": usage.bytes,
        "uncompressed_bytes": usage.uncompressed_bytes,
        "encodings": usage.encodings,
        "codecs": usage.codecs,
        "nulls": usage.nulls,
        "min": min,
        "max": max,
        "page_indexes": usage.page_indexes,
        "bloom_filters": usage.bloom_filters,
    })
}

/// A number or a boolean where JSON holds it exactly, and otherwise its text.
fn bound(cell: Cell, array: &ArrayRef) -> Value {
    let (text, data_type) = (full_text(cell), array.data_type());
    let exact = match data_type {
        _ if data_type.is_floating() => text.parse::<f64>().ok().map(Value::from),
        _ if data_type.is_integer() || *data_type == DataType::Boolean => text.parse().ok(),
        _ => None,
    };
    exact.filter(|value| !value.is_null()).unwrap_or(Value::String(text))
}

fn group(file: &str, group: &RowGroupSummary, detail: &SummaryOptions) -> Value {
    let chunk = |chunk: &ChunkSummary| {
        let mut object = usage(&chunk.usage);
        object["path"] = chunk.column.as_str().into();
        if detail.pages {
            object["pages"] = chunk.pages.iter().map(page).collect();
        }
        object
    };
    let keys = (group.sorted_by.iter())
        .map(|(path, descending)| json!({"path": path, "descending": descending}));
    json!({
        "file": file,
        "number": group.number,
        "rows": group.rows,
        "deleted_rows": group.deleted_rows,
        "bytes": group.bytes,
        "uncompressed_bytes": group.uncompressed_bytes,
        "sorted_by": keys.collect::<Value>(),
        "columns": group.chunks.iter().map(chunk).collect::<Value>(),
    })
}

fn page(page: &PageSummary) -> Value {
    json!({
        "offset": page.offset,
        "kind": page.kind,
        "encoding": page.encoding,
        "values": page.values,
        "bytes": page.bytes,
        "uncompressed_bytes": page.uncompressed_bytes,
        "checksum": page.has_checksum,
    })
}
