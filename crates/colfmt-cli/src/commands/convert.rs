//! `colfmt convert`

use std::path::Path;

use arrow_schema::{Field, FieldRef, Fields};
use clap::{Arg, Args};
use colfmt::filter::Column;
use colfmt::format::Format;
use colfmt::units::size;
use colfmt::write::WriteSummary;
use colfmt::{Result, WriteOptions, Writer};
use colfmt_common::url::without_secrets;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::destination::Destination;
use crate::flags::{set, spell};
use crate::source::{Query, STANDARD_INPUT, Source, Sources};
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
  python produce.py | colfmt convert - out.parquet --compression zstd:9 --bloom id";

/// Write rows as Parquet, Lance, Arrow IPC, CSV or JSON Lines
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
        self.sources.is_frugal = self.destination.reorders();
        let expected = self.expected_columns(&path);
        let source = match format {
            Format::Parquet => self.sources.open_beside(expected)?,
            _ if format.is_csv() => self.sources.open_for_csv(&mut self.destination.csv)?,
            _ => self.sources.open_for(expected)?,
        };
        let before = describe(&source);
        let written = self.copy(source, &path, format)?;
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
            after += &format!(", {} removed", count(written.removed_files, "old file"));
        }
        report(&format!("from {before}"));
        report(&format!("to   {after}: {}", without_secrets(&path.to_string_lossy())));
        Ok(())
    }

    /// The format to write. It exits if the flags do not fit that.
    fn format(&self, path: &Path) -> Format {
        if !Format::of_name(path).is_some_and(Format::is_csv) {
            self.destination.csv.refuse();
        }
        match self.destination.options().format_for(path) {
            Ok(Some(format)) => format,
            Ok(None) => wrong_usage(
                "DEST must end in .parquet, .lance, .arrow, .arrows, .csv, .tsv or .jsonl, the last three \
                 perhaps with .gz or .zst; a folder needs --partition-by, --max-file-size, --mode append or \
                 --mode overwrite-partitions; for standard output, use colfmt cat",
            ),
            Err(error) => wrong_usage(&error.describe(spell)),
        }
    }

    /// The types that text is read as, because the rows that stay in DEST have them.
    fn expected_columns(&self, path: &Path) -> Fields {
        // Whatever is wrong with DEST, the writer will say.
        let open = || crate::limits::open_options().open(path).ok();
        let Some(dataset) =
            self.destination.mode.unwrap_or_default().keeps_rows().then(open).flatten()
        else {
            return Fields::empty();
        };
        // A column of text without values may only have got that type for want of any.
        let is_typed = |field: &Field| {
            let values = dataset.scan().filter(Column::named(field.name()).is_not_null());
            !field.data_type().is_string() || values.limit(1).count().is_ok_and(|rows| rows > 0)
        };
        let renames = &self.destination.rename;
        let as_read = |field: &FieldRef| match renames.iter().find(|(_, new)| new == field.name()) {
            Some((old, _)) => Field::clone(field).with_name(old),
            None => Field::clone(field),
        };
        let Ok(schema) = dataset.schema() else { return Fields::empty() };
        let fields = schema.fields().iter();
        fields.filter(|field| dataset.version().is_some() || is_typed(field)).map(as_read).collect()
    }

    fn copy(&mut self, source: Source, path: &Path, format: Format) -> Result<WriteSummary> {
        let mut options = self.destination.options().format(format);
        options = set(options, self.query.threads.map(usize::from), WriteOptions::threads);
        let limit = self.query.limit.map(|rows| rows as u64);
        if self.destination.reorders() {
            // As in SQL, a limit counts the rows in their new order.
            self.query.limit = None;
            options = set(options, limit, WriteOptions::limit);
        }
        let rows = match source {
            Source::Dataset(dataset) => {
                self.query.read(options.fit_scan(self.query.scan(&dataset)?)?)?
            }
            sequence => self.query.run(sequence)?,
        };
        let mut writer = Writer::create(path, rows.schema.clone(), options)?;
        report_notes(&writer.take_notes());
        let read_limit = self.query.limit.map_or(u64::MAX, |rows| rows as u64);
        let progress = progress_bar(rows.total.map(|total| total.min(read_limit)));
        for batch in rows {
            let batch = batch?;
            writer.write(&batch)?;
            progress.inc(batch.num_rows() as u64);
        }
        progress.set_length(progress.position().min(limit.unwrap_or(u64::MAX)));
        writer.finish_with_progress(|rows| progress.set_position(rows))
    }
}

fn describe(source: &Source) -> String {
    let (rows, files): (_, Vec<&Path>) = match source {
        Source::Dataset(dataset) => {
            (dataset.known_num_rows(), dataset.files().map(Path::new).collect())
        }
        Source::Sequence(sequence)
            if sequence.name == STANDARD_INPUT && sequence.files.len() == 1 =>
        {
            return STANDARD_INPUT.to_owned();
        }
        Source::Sequence(sequence) => {
            (sequence.rows, sequence.files.iter().map(Path::new).collect())
        }
    };
    summary(rows, files.len(), files.into_iter().map(local_size).sum())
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
