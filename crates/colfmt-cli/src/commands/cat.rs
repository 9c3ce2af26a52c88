//! `colfmt cat`

use std::io::{IsTerminal, Write};

use clap::{Args, ValueEnum};
use colfmt::format::Format as FileFormat;
use colfmt::{Dataset, Error, Result, WriteOptions, Writer};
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
  colfmt cat grpc://localhost:8815/posts --token-file token.txt --limit 5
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

    /// A table shows at most so many rows.
    pub fn print(
        self,
        rows: Rows,
        out: Pipe,
        max_rows: Option<usize>,
        csv: &CsvFlags,
    ) -> Result<()> {
        let format = match self {
            Self::Table => return print_table(rows, out, max_rows),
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
        let is_on_screen = std::io::stdout().is_terminal();
        let is_glance = self.format == Format::Table
            && is_on_screen
            && self.query.limit.is_none()
            && self.query.rows.is_none();
        if is_glance {
            // One row more tells whether any are left out.
            self.query.limit = Some(ROWS_ON_A_SCREEN + 1);
        }
        let opened = self.open(is_on_screen).and_then(|dataset| {
            let dataset = self.sources.accept(dataset, is_csv.then_some(&mut self.csv))?;
            if self.format != Format::Ipc {
                // With a limit, a pandas range index is a column, as text has no other place for it.
                self.query.limit.get_or_insert(usize::MAX);
            }
            let scan = self.query.tune(self.query.scan(&dataset)?);
            Ok((self.query.run(&scan)?, scan))
        });
        let (rows, scan) = opened.inspect_err(|error| self.format.abort(&mut out, error))?;
        self.format.print(rows, out, is_glance.then_some(ROWS_ON_A_SCREEN), &self.csv)?;
        let format = scan.dataset().format();
        if self.explain && scan.dataset().is_served() {
            let bytes = colfmt::units::size(scan.metrics().bytes_read());
            report(&format!("the server chose the rows and columns, and sent {bytes}"));
        } else if self.explain && (format.is_text() || format.is_ipc()) {
            report(&format!("{format} has no index or statistics, so it was read in order"));
        } else if self.explain {
            scan.metrics().to_string().lines().for_each(report);
        }
        Ok(())
    }

    /// A person who looks at the first rows of text does not wait for the types of all.
    fn open(&self, is_on_screen: bool) -> Result<Dataset> {
        if let Some(rows) = self.query.limit.filter(|_| is_on_screen && self.query.is_in_order())
            && let Some(options) = self.sources.options_for_head(rows)
        {
            let head = self.sources.open_quietly(&options)?;
            // A column that is asked for may first come further on.
            if !head.format().is_text() || self.query.scan(&head)?.schema().is_ok() {
                return Ok(head);
            }
        }
        self.sources.open_quietly(&self.sources.options())
    }
}

fn print_table(mut rows: Rows, out: Pipe, max_rows: Option<usize>) -> Result<()> {
    let mut table = TableWriter::new(out, &rows.batches.schema(), screen_width());
    let mut shown = 0;
    let mut rest = Rest::Nothing;
    for batch in &mut rows.batches {
        let batch = batch?;
        let count = batch.num_rows().min(max_rows.unwrap_or(usize::MAX) - shown);
        table.write(&batch.slice(0, count))?;
        shown += count;
        if count < batch.num_rows() {
            rest = Rest::Some;
        }
    }
    table.finish(rows.total.filter(|&total| total > shown as u64).map_or(rest, Rest::UpTo))
}

fn print_text(mut rows: Rows, out: impl Write, options: WriteOptions) -> Result<()> {
    let mut writer = Writer::new(out, rows.batches.schema(), options)?;
    rows.batches.try_for_each(|batch| writer.write(&batch?))?;
    report_notes(&writer.finish()?.notes);
    Ok(())
}

fn print_ipc(mut rows: Rows, out: Pipe) -> Result<()> {
    let mut writer = colfmt_ipc::Writer::stream(out, rows.batches.schema())?;
    match rows.batches.try_for_each(|batch| writer.write(&batch?)) {
        Ok(()) => writer.finish().map(drop),
        Err(error) => {
            writer.abort(&error);
            Err(error)
        }
    }
}
