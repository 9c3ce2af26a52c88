//! CSV, TSV and JSON Lines as a source, and the flags for reading them.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use arrow_schema::{Field, Fields};
use clap::Args;
use colfmt::format::{
    DecimalMark, Encoding, Format, Quotes, TextOptions, parse_delimiter, parse_encoding, parse_type,
};
use colfmt::internal::{Partition, expand, outer_partitions, parse_partition, prepend_keys};
use colfmt::units::parse_size;
use colfmt::{Error, Hint, Result};
use colfmt_io::sequential::spool;
use colfmt_io::storage::Location;
use colfmt_text::{Import, TextFile};

use super::Sequence;
use super::ipc::{STANDARD_INPUT, is_standard_input};
use super::keys::Keys;
use crate::flags::set;

/// On each flag, because a heading for the struct would also take in the flags that follow it.
const TEXT: &str = "CSV and JSON Lines input";
const CSV: &str = "CSV input";

#[derive(Args)]
pub struct TextFlags {
    /// Whether an expected type gives way to a value that it cannot hold.
    #[arg(skip)]
    pub(super) may_widen: bool,
    /// Whether the rows are for an upsert, which must know what each leaves out.
    #[arg(skip)]
    pub(super) marks_given: bool,
    /// csv, tsv or jsonl, where the name does not say it
    #[arg(long, value_name = "FORMAT", help_heading = TEXT)]
    from: Option<Format>,
    /// A column's type, as in zip=string, user.age=int8 or embedding=f32[256]; *= is for all others.
    /// A partition key, or a column of Parquet or Lance, takes any type that holds its values
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed_column, help_heading = TEXT)]
    pub(super) types: Vec<(String, Field)>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding, help_heading = TEXT)]
    encoding: Option<&'static Encoding>,
    /// The form of dates that could be read in several ways, such as %d/%m/%Y or '%m/%d/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", help_heading = TEXT)]
    date_format: Vec<String>,
    /// How many lines come before the header or the first record [default: a CSV file's title]
    #[arg(long, value_name = "N", help_heading = TEXT)]
    skip_lines: Option<u64>,
    /// Drop the records that start on these lines, such as units, totals or broken JSON
    #[arg(long, value_name = "2,57", value_delimiter = ',', help_heading = TEXT)]
    ignore_lines: Vec<u64>,
    /// The largest row or object [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = TEXT)]
    max_record_size: Option<u64>,
    /// One character, or tab [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter, help_heading = CSV)]
    pub(super) delimiter: Option<u8>,
    /// How a quote is written inside quotes: double, backslash, or none for no quoting [default: double]
    #[arg(long, value_name = "STYLE", help_heading = CSV)]
    quotes: Option<Quotes>,
    /// The first row is data, and the columns are column_1, column_2 and so on
    #[arg(long, help_heading = CSV)]
    no_header: bool,
    /// A word that means no value, such as NA, or price=-1 for one column
    #[arg(long, value_name = "[COLUMN=]WORD", allow_hyphen_values = true, help_heading = CSV)]
    null: Vec<String>,
    /// point or comma; the other one, and spaces, may then stand between thousands
    #[arg(long, value_name = "MARK", help_heading = CSV)]
    pub(super) decimal_mark: Option<DecimalMark>,
    /// Keep a row of bare delimiters, or a blank line of a one-column file, as nulls
    #[arg(long, help_heading = CSV)]
    keep_empty_rows: bool,
    #[arg(skip)]
    pub(super) is_output_csv: bool,
    #[arg(skip)]
    pub(super) has_read_csv: Cell<bool>,
}

impl TextFlags {
    /// Whether a flag or a name says that the paths are text.
    pub fn is_text(&self, paths: &[PathBuf]) -> bool {
        self.from.is_some_and(Format::is_text) || paths.iter().any(|path| is_text(path))
    }

    /// Fails if a flag is given that `format` has no use for.
    pub fn check_format(&self, format: Format) -> Result<()> {
        self.options(!self.is_output_csv).check_format(format)
    }

    /// The paths as one source. The types in `expected` take the place of inference.
    pub fn open(&self, paths: &[PathBuf], expected: Fields) -> Result<Sequence> {
        let mut options = self.options(true).expect_types(&expected);
        let (mut files, mut partitions) = (Vec::new(), Vec::new());
        for (path, outer) in paths.iter().zip(outer_partitions(paths.iter().map(PathBuf::as_path)))
        {
            for (file, mut partition) in self.files(path, &options)? {
                prepend_keys(&outer, &mut partition);
                files.push(file);
                partitions.push(partition);
            }
        }
        let mut types = self.types.iter().cloned().collect();
        let (keys, key_types) = Keys::new(partitions, &mut types, &expected, self.marks_given)?;
        options = options.expect_types(&key_types);
        options = set(options, types, |options, (path, field)| options.column_type(path, field));
        self.check_format(files[0].format())?;
        self.has_read_csv.set(files[0].format().is_csv());
        let names: Vec<_> = files.iter().map(|file| file.name().to_owned()).collect();
        let name = Sequence::name_of(&names);
        let import = if self.may_widen { Import::open_fitting } else { Import::open };
        let import = import(files, options)?;
        crate::report_notes(import.notes());
        let (rows, is_marked) = (import.num_rows(), self.marks_given);
        let schema = if is_marked {
            colfmt_common::given::with_given(&import.schema())
        } else {
            import.schema()
        };
        let batches = (0..names.len()).flat_map(move |file| {
            let batches: super::BatchIterator = match is_marked {
                true => Box::new(import.marked_batches(file)),
                false => Box::new(import.batches(file)),
            };
            batches.map(move |batch| Ok((file, batch?)))
        });
        let (schema, numeric_keys, batches) = keys.add_to(schema, batches);
        Ok(Sequence { name, files: names, rows, schema, numeric_keys, batches })
    }

    fn files(&self, path: &Path, options: &TextOptions) -> Result<Vec<(TextFile, Partition)>> {
        let spooled = |source, format: Option<Format>| match format.filter(|it| it.is_text()) {
            Some(format) => Ok(vec![(TextFile::new(source, format), Partition::new())]),
            None => Ok(vec![(TextFile::detect(source, options)?, Partition::new())]),
        };
        if is_standard_input(path) && (self.from.is_some() || is_text(path)) {
            return spooled(spool(STANDARD_INPUT.into(), io::stdin())?, self.from);
        }
        if is_pipe(path) {
            let name = path.display().to_string();
            let pipe = File::open(path).map_err(|error| Error::from(error).with_file(&name))?;
            return spooled(spool(name, pipe)?, self.from.or(Format::of_name(path)));
        }
        let open = |(location, partition): (Location, Partition)| {
            let format = self.from.or_else(|| Format::of_name(location.to_string()));
            let Some(format) = format.filter(|format| format.is_text()) else {
                let cause = "it is not named as CSV or JSON Lines, as other sources are";
                let hint = Hint::new("if it is text, pass", "format");
                return Err(Error::invalid(cause).with_file(location).with_hint(hint));
            };
            Ok((TextFile::new(location.open()?, format), partition))
        };
        locations(path)?.into_iter().map(open).collect()
    }

    fn options(&self, with_punctuation: bool) -> TextOptions {
        let mut options = TextOptions::new().limits(crate::limits::chosen());
        options = options.header(!self.no_header).keep_empty_rows(self.keep_empty_rows);
        options = set(options, self.encoding, TextOptions::encoding);
        options = set(options, &self.date_format, TextOptions::date_format);
        options = set(options, self.skip_lines, TextOptions::skip_lines);
        options = set(options, self.ignore_lines.clone(), TextOptions::ignore_lines);
        options = set(options, self.max_record_size, TextOptions::max_record_size);
        options = set(options, self.quotes, TextOptions::quotes);
        options = set(options, &self.null, TextOptions::null);
        if with_punctuation {
            options = set(options, self.delimiter, TextOptions::delimiter);
            options = set(options, self.decimal_mark, TextOptions::decimal_mark);
        }
        options
    }
}

/// Adds what to do about a file or a pipe that was not taken for text, but may be.
pub fn advise(error: Error) -> Error {
    let may_be_text =
        |file: &str| file.to_ascii_lowercase().ends_with(".txt") || is_pipe(file.as_ref());
    if error.io_error().is_some() || !error.file().is_some_and(may_be_text) {
        return error;
    }
    error.with_hint(Hint::new("if it is CSV or JSON Lines, pass", "format"))
}

/// The file at `path`, or those in that folder or of that glob.
fn locations(path: &Path) -> Result<Vec<(Location, Partition)>> {
    let Some(entries) = expand(path)? else {
        return Ok(vec![(Location::new(path, &Default::default())?, Partition::new())]);
    };
    Ok(entries.into_iter().map(|entry| (entry.location, parse_partition(&entry.name))).collect())
}

/// Whether `path` is a folder or a glob whose files are all named as text.
pub fn holds_text(path: &Path) -> bool {
    let files = expand(path).ok().flatten();
    files.is_some_and(|all| {
        all.iter().all(|file| Format::of_name(&file.name).is_some_and(Format::is_text))
    })
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// A file or a glob is text by its name.
fn is_text(path: &Path) -> bool {
    if is_standard_input(path) {
        return !io::stdin().is_terminal()
            && io::stdin()
                .lock()
                .fill_buf()
                .is_ok_and(|it| Format::of_partial_content(it).is_none());
    }
    Format::of_name(path).is_some_and(Format::is_text) && !path.is_dir()
}

fn typed_column(text: &str) -> Result<(String, Field)> {
    let (column, name) = text.rsplit_once('=').ok_or_else(|| Error::invalid("it has no ="))?;
    Ok((column.to_owned(), parse_type(name)?))
}
