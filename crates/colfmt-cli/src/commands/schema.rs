//! `colfmt schema`

use std::io;

use arrow_schema::{DataType, Field, Metadata};
use clap::Args;
use colfmt::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use crate::source::Sources;
use crate::terminal::{children, escape, escape_json, kind_name, print, type_name};

/// A longer name does not push all the types to the right.
const MAX_ALIGNED_NAME_WIDTH: usize = 40;

const EXAMPLES: &str = "\
Examples:
  colfmt schema data.parquet
  colfmt schema shards/ --json | jq -r '.fields[].name'";

/// Print the columns and their Arrow types
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Schema {
    #[command(flatten)]
    sources: Sources,
    /// Print JSON, with all metadata
    #[arg(long)]
    json: bool,
}

impl Schema {
    pub fn run(self) -> Result<()> {
        let schema = self.sources.open(&self.sources.options())?.schema()?;
        let text = if self.json { as_json(&schema)? } else { as_tree(&schema) };
        print(&text)
    }
}

fn as_tree(schema: &arrow_schema::Schema) -> String {
    let mut lines = Vec::new();
    schema.fields().iter().for_each(|field| add_lines(field, 0, &mut lines));
    let widths = lines.iter().map(|(name, _)| name.width());
    let width = widths.filter(|&width| width <= MAX_ALIGNED_NAME_WIDTH).max().unwrap_or(0);
    let line = |(name, kind): &(String, String)| {
        format!("{name}{}  {kind}\n", " ".repeat(width.saturating_sub(name.width())))
    };
    lines.iter().map(line).collect()
}

/// A type that has named fields somewhere inside gets a line for each of its children.
fn add_lines(field: &Field, depth: usize, lines: &mut Vec<(String, String)>) {
    let is_tree = field.extension_type_name().is_none() && has_members(field.data_type());
    let kind = if is_tree { kind_name(field.data_type()) } else { type_name(field) };
    let constraint = if field.is_nullable() { "" } else { " not null" };
    let name = "  ".repeat(depth) + &escape(field.name());
    lines.push((name, escape(&kind).into_owned() + constraint));
    if is_tree {
        for child in children(field.data_type()) {
            add_lines(child, depth + 1, lines);
        }
    }
}

fn has_members(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_) | DataType::Union(..))
        || children(data_type).into_iter().any(|child| has_members(child.data_type()))
}

#[derive(Serialize)]
struct JsonSchema<'a> {
    fields: Vec<JsonField<'a>>,
    metadata: Map<String, Value>,
}

#[derive(Serialize)]
struct JsonField<'a> {
    name: &'a str,
    r#type: String,
    arrow_type: String,
    nullable: bool,
    #[serde(skip_serializing_if = "Map::is_empty")]
    metadata: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Self>,
}

impl<'a> JsonField<'a> {
    fn new(field: &'a Field) -> Self {
        Self {
            name: field.name(),
            r#type: type_name(field),
            arrow_type: field.data_type().to_string(),
            nullable: field.is_nullable(),
            metadata: as_object(field.metadata()),
            children: children(field.data_type()).into_iter().map(Self::new).collect(),
        }
    }
}

fn as_json(schema: &arrow_schema::Schema) -> io::Result<String> {
    let fields = schema.fields().iter().map(|field| JsonField::new(field)).collect();
    let schema = JsonSchema { fields, metadata: as_object(schema.metadata()) };
    Ok(escape_json(&serde_json::to_string_pretty(&schema)?) + "\n")
}

fn as_object(metadata: &Metadata) -> Map<String, Value> {
    metadata.iter().map(|(key, value)| (key.to_string(), value.as_str().into())).collect()
}
