//! `colfmt convert`

use std::path::Path;

use clap::{Arg, Args};
use colfmt::display::without_secrets;
use colfmt::format::Format;
use colfmt::units::size;
use colfmt::write::WriteSummary;
use colfmt::{Dataset, OpenOptions, Result, WriteOptions, Writer};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::destination::Destination;
use crate::flags::{set, spell};
use crate::source::{Query, Sources};
use crate::terminal::count;
use crate::{report, report_notes, wrong_usage};

const EXAMPLES: &str = "\
Examples:
  colfmt convert old.parquet new.parquet
  colfmt convert shards/ train.parquet --profile random-access
  colfmt convert shards/ train.lance --shuffle --seed 1
  colfmt convert orders.csv orders.parquet --null NA --date-format %d/%m/%Y
  colfmt convert orders.parquet orders.csv.gz --delimiter ';' --decimal-mark comma
  colfmt convert 'logs/*.jsonl.gz' logs.parquet --type 'embedding=f32[256]'
  colfmt convert events.parquet sorted.parquet --sort user,time --memory-limit 2GB
  colfmt convert shards/ en.arrow --columns id,text --where \"lang = 'en'\"
  colfmt convert events.parquet by-day/ --partition-by day --max-file-size 500MB
  colfmt convert today.csv by-day/ --partition-by day --mode overwrite-partitions
  colfmt convert events.parquet events/ --format delta --partition-by day
  python produce.py | colfmt convert - out.parquet --compression zstd:9 --bloom id";

/// Write rows as Parquet, Lance, Delta Lake, Arrow IPC, CSV or JSON Lines
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = "colfmt convert [OPTIONS] <PATH>... <DEST>")]
#[command(mut_arg("paths", with_destination))]
pub struct Convert {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    destination: Destination,
}

/// DEST is parsed as the last PATH, because clap ends a list at a flag if another argument follows.
fn with_destination(paths: Arg) -> Arg {
    let sources = paths.get_help().map(ToString::to_string).unwrap_or_default();
    paths.help(format!(
        "{sources}\nThe last is DEST: a path or URL that ends in .parquet, .lance, .arrow, \
         .arrows (a stream), .csv, .tsv or .jsonl; text may also end in .gz or .zst"
    ))
}

impl Convert {
    pub fn run(mut self) -> Result<()> {
        let path = self.sources.paths.pop().unwrap_or_default();
        if self.sources.paths.is_empty() {
            wrong_usage("DEST is missing, as in: colfmt convert old.parquet new.parquet");
        }
        let format = self.format(&path);
        let source = self.sources.open_quietly(&self.open_options(&path))?;
        let source =
            self.sources.accept(source, format.is_csv().then_some(&mut self.destination.csv))?;
        let written = self.copy(&source, &path, format)?;
        report_notes(&written.notes);
        if !written.changed_columns.is_empty() {
            report(&format!(
                "note: the new files add or widen {:?}, so other tools must unite the files' \
                 schemas, as with DuckDB's union_by_name",
                written.changed_columns
            ));
        }
        let mut after = summary(Some(written.rows), written.files as usize, Some(written.bytes));
        if written.removed_files > 0 {
            let fate = if format == Format::Delta { "left to older versions" } else { "removed" };
            after += &format!(", {} {fate}", count(written.removed_files, "old file"));
        }
        report(&format!("from {}", describe(&source)));
        report(&format!("to   {after}: {}", without_secrets(&path.to_string_lossy())));
        Ok(())
    }

    /// The format to write. It exits if the flags do not fit that.
    fn format(&self, path: &Path) -> Format {
        if !self.destination.format.or_else(|| Format::of_name(path)).is_some_and(Format::is_csv) {
            self.destination.csv.refuse();
        }
        match self.destination.options().format_for(path) {
            Ok(Some(format)) => format,
            Ok(None) => wrong_usage(
                "DEST must end in .parquet, .lance, .arrow, .arrows, .csv, .tsv or .jsonl, the last three \
                 perhaps with .gz or .zst; a folder needs --partition-by, --max-file-size, --mode append or \
                 --mode overwrite-partitions; a Delta Lake table needs --format delta; for standard output, use colfmt cat",
            ),
            Err(error) => wrong_usage(&error.describe(spell)),
        }
    }

    fn open_options(&self, path: &Path) -> OpenOptions {
        let mut options = self.sources.options();
        if self.destination.reorders() {
            options = options.cache_bytes(0);
        }
        // Text takes the types of the rows that stay. What is wrong with DEST, the writer will say.
        if self.destination.mode.unwrap_or_default().keeps_rows()
            && let Ok(old) = crate::limits::open_options().open(path)
            && let Ok(typed) = options.clone().types_of(&old, &self.destination.rename)
        {
            return typed;
        }
        options
    }

    fn copy(&mut self, source: &Dataset, path: &Path, format: Format) -> Result<WriteSummary> {
        let mut options = self.destination.options().format(format);
        options = set(options, self.query.threads.map(usize::from), WriteOptions::threads);
        let limit = self.query.limit.map(|rows| rows as u64);
        if self.destination.reorders() {
            // As in SQL, a limit counts the rows in their new order.
            self.query.limit = None;
            options = set(options, limit, WriteOptions::limit);
        }
        let scan = self.query.tune(options.fit_scan(self.query.scan(source)?)?);
        let rows = self.query.run(&scan)?;
        let mut writer = Writer::create(path, rows.batches.schema(), options)?;
        report_notes(&writer.take_notes());
        let read_limit = self.query.limit.map_or(u64::MAX, |rows| rows as u64);
        let progress = progress_bar(rows.total.map(|total| total.min(read_limit)));
        for batch in rows.batches {
            let batch = batch?;
            writer.write(&batch)?;
            progress.inc(batch.num_rows() as u64);
        }
        progress.set_length(progress.position().min(limit.unwrap_or(u64::MAX)));
        writer.finish_with_progress(|rows| progress.set_position(rows))
    }
}

fn describe(source: &Dataset) -> String {
    if source.files().eq(["standard input"]) {
        return "standard input".to_owned();
    }
    let bytes = source.files().map(|file| local_size(file.as_ref())).sum();
    summary(source.known_num_rows(), source.files().len(), bytes)
}

fn local_size(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())
}

fn summary(rows: Option<u64>, files: usize, bytes: Option<u64>) -> String {
    let rows = rows.map(|rows| count(rows, "row") + ", ").unwrap_or_default();
    let bytes = bytes.map(|bytes| format!("{} in ", size(bytes))).unwrap_or_default();
    format!("{rows}{bytes}{}", count(files as u64, "file"))
}

/// It is drawn only if standard error is a terminal.
pub(super) fn progress_bar(rows: Option<u64>) -> ProgressBar {
    let (bar, template) = match rows {
        Some(rows) => {
            (ProgressBar::new(rows), "{wide_bar} {human_pos} of {human_len} rows, {eta} left")
        }
        None => (ProgressBar::no_length(), "{spinner} {human_pos} rows in {elapsed}"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
