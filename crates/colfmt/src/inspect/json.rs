//! An inspection and a verification for programs.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use colfmt_scan::check::Problem;
use colfmt_scan::summary::{
    Bounds, ChunkSummary, RowGroupSummary, StorageStats, SummaryOptions, TableSummary,
};
use colfmt_text::{Cells, push_text};
use serde_json::{Value, json};

use super::columns::InspectedColumn;
use super::inspection::Inspection;
use super::verification::Verification;
use crate::Error;
use crate::display::type_name;

impl Inspection {
    /// All of it, with nothing shortened.
    pub fn to_json(&self) -> Value {
        let columns = self.all_columns().filter(|(_, column)| self.options.covers(&column.path));
        let failure = |error: &Error| json!({"file": error.file(), "message": error.to_string()});
        let mut object = json!({
            "formats": self.formats,
            "writers": self.writers,
            "tables": self.tables.iter().map(table).collect::<Value>(),
            "files": self.files,
            "bytes": self.bytes,
            "footer_bytes": self.footer_bytes,
            "rows": self.rows,
            "deleted_rows": self.deleted_rows,
            "row_group_count": self.row_groups,
            "partition_keys": self.partition_keys,
            "columns": columns.map(column).collect::<Value>(),
            "findings": self.findings,
            "unreadable": self.failures.iter().map(failure).collect::<Value>(),
        });
        if self.options.chunks {
            let groups = self.details.iter().flat_map(|(file, groups)| {
                groups.iter().map(move |each| group(file, each, &self.options))
            });
            object["row_groups"] = groups.collect();
        }
        object
    }
}

impl Verification {
    /// `ok`, the totals, and the `problems` that it holds.
    pub fn to_json(&self) -> Value {
        json!({
            "problems": self.problems.iter().map(problem_to_json).collect::<Value>(),
            "ok": self.problem_count == 0,
            "files": self.files,
            "tables": self.tables,
            "fragments": self.fragments,
            "rows": self.rows,
            "pages_with_checksum": self.pages_with_checksum,
            "pages_without_checksum": self.pages_without_checksum,
        })
    }
}

/// A problem as [`Verification::to_json`] has it.
pub fn problem_to_json(Problem { fault, error }: &Problem) -> Value {
    json!({
        "kind": fault.to_string(),
        "file": error.file(),
        "row_group": error.row_group(),
        "column": error.column(),
        "page_offset": error.page_offset(),
        "message": error.message(),
    })
}

fn table(table: &TableSummary) -> Value {
    json!({
        "path": table.name,
        "version": table.version,
        "fragments": table.fragments,
        "indexes": table.indexes,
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
    let [min, max] = match &usage.bounds {
        Bounds::Known(bounds) => bounds.each_ref().map(bound),
        _ => Default::default(),
    };
    let mut object = json!({
        "chunks": usage.chunks,
        "bytes": usage.bytes,
        "uncompressed_bytes": usage.uncompressed_bytes,
        "encodings": usage.encodings,
        "codecs": usage.codecs,
        "nulls": usage.nulls,
        "min": min,
        "max": max,
        "encrypted": usage.encrypted,
        "page_indexes": usage.page_indexes,
        "bloom_filters": usage.bloom_filters,
    });
    if let Bounds::Box(rect) = usage.bounds {
        object["bbox"] = json!(rect.to_array());
    }
    object
}

/// A number or a boolean where JSON holds it exactly, and otherwise its text.
fn bound(array: &ArrayRef) -> Value {
    let data_type = array.data_type();
    let field = Field::new("", data_type.clone(), false);
    let Ok(cells) = Cells::new(&field, array) else { return Value::Null };
    let mut text = Vec::new();
    push_text(cells.get(0), &mut text);
    let text = String::from_utf8_lossy(&text).into_owned();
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
            object["pages"] = json!(chunk.pages);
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
