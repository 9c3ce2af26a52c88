//! `colfmt inspect`

mod advice;
mod json;
mod mend;
mod text;

use std::io::Write;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Fields};
use clap::Args;
use colfmt::internal::Inspection;
use colfmt::{Error, Result};
use colfmt_scan::summary::{Bounds, SummaryOptions};

use crate::report_error;
use crate::source::Stored;
use crate::terminal::count;
use crate::text::{Cell, Cells, push_text};

/// So many unreadable files are named.
const MAX_FAILURES: usize = 10;

const EXAMPLES: &str = "\
Examples:
  colfmt inspect data.parquet
  colfmt inspect shards/ --all
  colfmt inspect data.parquet --row-groups --columns id,meta.source
  colfmt inspect data.parquet --pages --columns text
  colfmt inspect posts.lance --version 3
  colfmt inspect shards/ --json | jq -r '.findings[].command'

Only metadata is read. To check the data, use colfmt verify.";

/// Show what is in files, why they are large or slow, and what would mend that
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    #[command(flatten)]
    stored: Stored,
    /// Only these columns; a.b is a field of a struct
    #[arg(long, short, value_name = "A,B.C", value_delimiter = ',')]
    columns: Vec<String>,
    /// List every column, and not only the largest of a wide schema
    #[arg(long)]
    all: bool,
    /// List the row groups or fragments, and with --columns those columns in each
    #[arg(long)]
    row_groups: bool,
    /// List the pages; of Parquet, that reads each page's header
    #[arg(long)]
    pages: bool,
    /// Print one JSON object, with nothing left out or shortened
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let chunks = self.row_groups || self.pages;
        let detail = SummaryOptions { chunks, pages: self.pages, columns: self.columns };
        let found = Inspection::run(&self.stored.options(), self.stored.input(), &detail)?;
        let advice = advice::advise(&found, &self.stored);
        let text = match self.json {
            true => json::render(&found, &advice, &detail),
            false => text::render(&found, &advice, &detail, self.all, self.row_groups),
        };
        colfmt_ipc::Pipe::stdout()?.write_all(text.as_bytes())?;
        if found.failures.is_empty() {
            return Ok(());
        }
        found.failures.iter().take(MAX_FAILURES).for_each(report_error);
        let files = count(found.failures.len() as u64, "file");
        Err(Error::corrupt(format_args!("left out {files}; colfmt verify lists all problems")))
    }
}

/// The lower and the upper bound as `show` gives them, if they are known.
fn show_bounds<T>(bounds: &Bounds, show: impl Fn(Cell, &ArrayRef) -> T) -> Option<[T; 2]> {
    let Bounds::Known([min, max]) = bounds else { return None };
    let fields = Fields::from(vec![Field::new("", min.data_type().clone(), false); 2]);
    let arrays = [min.clone(), max.clone()];
    let cells = Cells::of_fields(&fields, &arrays).ok()?;
    Some([0, 1].map(|side| show(cells[side].get(0), &arrays[side])))
}

/// The whole text of a value that is not nested.
fn full_text(cell: Cell) -> String {
    let mut text = Vec::new();
    push_text(cell, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}
