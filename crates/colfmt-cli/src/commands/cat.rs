//! `colfmt cat`

use std::io::{IsTerminal, Write};

use clap::{Args, ValueEnum};
use colfmt::format::Format as FileFormat;
use colfmt::{Error, Result, WriteOptions, Writer};
use colfmt_ipc::Pipe;

use crate::destination::CsvFlags;
use crate::source::{Query, Rows, Sources};
use crate::terminal::{Rest, Screen, TableWriter, screen_width};
use crate::{report, report_notes, wrong_usage};

/// What a terminal is shown unless the rows are chosen.
const ROWS_ON_A_SCREEN: usize = 40;

const EXAMPLES: &str = "\
Examples:
  colfmt cat data.parquet --limit 5
  colfmt cat 'shards/*.parquet' --columns id,meta.source --format csv > out.csv
  colfmt cat shards/ --where \"lang = 'en' AND score > 0.5\" --explain
  colfmt cat shards/ --rows 7,3,7 --format jsonl
  colfmt cat data.parquet --format ipc | colfmt cat -";

/// Print rows, or stream them to another program
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Cat {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    query: Query,
    /// How to write the rows
    #[arg(long, short, value_enum, default_value = "table")]
    format: Format,
    /// Afterwards, say on standard error what was read and what was skipped
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    csv: CsvFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// For people; long values are shortened
    Table,
    /// With a header; nested values are JSON
    Csv,
    /// The same with tabs
    Tsv,
    /// One JSON object a row
    Jsonl,
    /// An Arrow IPC stream
    Ipc,
}

impl Format {
    /// Standard output. It exits if that is no place for this format.
    pub fn stdout(self) -> Result<Pipe> {
        let out = Pipe::stdout()?;
        if self == Self::Ipc && std::io::stdout().is_terminal() {
            wrong_usage("--format ipc is binary; send it to a pipe or a file");
        }
        Ok(out)
    }

    /// A table shows at `most` so many rows.
    pub fn print(
        self,
        rows: &mut Rows,
        out: Pipe,
        most: Option<usize>,
        csv: &CsvFlags,
    ) -> Result<()> {
        let format = match self {
            Self::Table => return print_table(rows, out, most),
            Self::Ipc => return print_ipc(rows, out),
            Self::Csv => FileFormat::Csv,
            Self::Tsv => FileFormat::Tsv,
            Self::Jsonl => FileFormat::JsonLines,
        };
        let options = csv.apply(WriteOptions::new().format(format)).exact(true);
        match std::io::stdout().is_terminal() && !csv.exact {
            true => print_text(rows, Screen { sink: out, format }, options),
            false => print_text(rows, out, options),
        }
    }

    /// Tells the reader of a stream that there will be no rows.
    pub fn abort(self, out: &mut Pipe, error: &Error) {
        if self == Self::Ipc {
            // The error is reported on standard error too.
            drop(colfmt_ipc::abort_stream(out, error));
        }
    }
}

impl Cat {
    pub fn run(mut self) -> Result<()> {
        let mut out = self.format.stdout()?;
        let is_csv = matches!(self.format, Format::Csv | Format::Tsv);
        if !is_csv {
            self.csv.refuse();
        }
        let is_glance = self.format == Format::Table
            && std::io::stdout().is_terminal()
            && self.query.limit.is_none()
            && self.query.rows.is_none();
        if is_glance {
            // One row more tells whether any are left out.
            self.query.limit = Some(ROWS_ON_A_SCREEN + 1);
        }
        let source =
            if is_csv { self.sources.open_for_csv(&mut self.csv) } else { self.sources.open() };
        let rows = source.and_then(|source| self.query.run(source));
        let mut rows = rows.inspect_err(|error| self.format.abort(&mut out, error))?;
        if self.format != Format::Ipc && self.query.columns.is_empty() {
            rows = rows.labelled();
        }
        let most = is_glance.then_some(ROWS_ON_A_SCREEN);
        self.format.print(&mut rows, out, most, &self.csv)?;
        if self.explain {
            rows.explain().lines().for_each(report);
        }
        Ok(())
    }
}

fn print_table(rows: &mut Rows, out: Pipe, most: Option<usize>) -> Result<()> {
    let mut table = TableWriter::new(out, &rows.schema, screen_width());
    let (mut shown, mut rest) = (0, Rest::Nothing);
    for batch in &mut *rows {
        let batch = batch?;
        let count = batch.num_rows().min(most.unwrap_or(usize::MAX) - shown);
        table.write(&batch.slice(0, count))?;
        shown += count;
        if count < batch.num_rows() {
            rest = Rest::Some;
        }
    }
    table.finish(rows.total.filter(|&total| total > shown as u64).map_or(rest, Rest::UpTo))
}

fn print_text(rows: &mut Rows, out: impl Write, options: WriteOptions) -> Result<()> {
    let mut writer = Writer::new(out, rows.schema.clone(), options)?;
    rows.try_for_each(|batch| writer.write(&batch?))?;
    report_notes(&writer.finish()?.notes);
    Ok(())
}

fn print_ipc(rows: &mut Rows, out: Pipe) -> Result<()> {
    let mut writer = colfmt_ipc::Writer::stream(out, rows.schema.clone())?;
    match rows.try_for_each(|batch| writer.write(&batch?)) {
        Ok(()) => writer.finish().map(drop),
        Err(error) => {
            writer.abort(&error);
            Err(error)
        }
    }
}
