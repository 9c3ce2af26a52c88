//! `colfmt inspect`

mod fix;
mod text;

use clap::Args;
use colfmt::inspect::InspectOptions;
use colfmt::{Error, Result};

use crate::report_error;
use crate::source::Stored;
use crate::terminal::{count, escape_json, print};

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

/// Show what is in files, why they are large or slow, and what would fix that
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
        let options = InspectOptions::new().row_groups(self.row_groups).pages(self.pages);
        let found =
            self.stored.options().inspect(self.stored.input(), options.columns(&self.columns))?;
        let fixes: Vec<_> =
            found.findings.iter().map(|it| fix::command(it, &found, &self.stored)).collect();
        let text = if self.json {
            let mut object = found.to_json();
            for (position, fix) in fixes.iter().enumerate() {
                object["findings"][position]["command"] = fix.whole().into();
            }
            escape_json(&format!("{object:#}\n"))
        } else {
            text::render(&found, &fixes, &self)
        };
        print(&text)?;
        if found.failures.is_empty() {
            return Ok(());
        }
        found.failures.iter().take(MAX_FAILURES).for_each(report_error);
        let files = count(found.failures.len() as u64, "file");
        Err(Error::corrupt(format_args!("left out {files}; colfmt verify lists all problems")))
    }
}
