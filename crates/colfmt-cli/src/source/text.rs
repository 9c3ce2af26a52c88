//! CSV, TSV and JSON Lines as a source, and the flags for reading them.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use arrow_schema::{Field, Fields};
use clap::{Args, ValueEnum};
use colfmt::internal::{
    Partition, expand, outer_partitions, parse_partition, parse_size, prepend_keys,
};
use colfmt::{Error, Result};
use colfmt_io::storage::Location;
use colfmt_text as text;
use colfmt_text::{Encoding, Import, ImportOptions, Syntax, TextFile, parse_encoding, parse_type};

use super::Sequence;
use super::ipc::{STANDARD_INPUT, is_standard_input};
use super::keys::Keys;
use crate::report;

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
    /// The format, where the name does not say it
    #[arg(long, value_enum, value_name = "FORMAT", help_heading = TEXT)]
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
    delimiter: Option<u8>,
    /// How a quote is written inside quotes [default: double]
    #[arg(long, value_enum, value_name = "STYLE", help_heading = CSV)]
    quotes: Option<Quotes>,
    /// The first row is data, and the columns are column_1, column_2 and so on
    #[arg(long, help_heading = CSV)]
    no_header: bool,
    /// A word that means no value, such as NA, or price=-1 for one column
    #[arg(long, value_name = "[COLUMN=]WORD", allow_hyphen_values = true, help_heading = CSV)]
    null: Vec<String>,
    /// The decimal mark; the other one, and spaces, may then stand between thousands
    #[arg(long, value_enum, value_name = "MARK", help_heading = CSV)]
    decimal_mark: Option<DecimalMark>,
    /// Keep a row of bare delimiters, or a blank line of a one-column file, as nulls
    #[arg(long, help_heading = CSV)]
    keep_empty_rows: bool,
    #[arg(skip)]
    pub(super) is_output_csv: bool,
    #[arg(skip)]
    has_read_csv: Cell<bool>,
}

/// The flags that are for CSV output, unless the source is CSV.
#[derive(Default)]
pub struct Punctuation {
    pub delimiter: Option<u8>,
    pub decimal_mark: Option<DecimalMark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Tsv,
    Jsonl,
}

impl From<Format> for Syntax {
    fn from(format: Format) -> Self {
        match format {
            Format::Csv => Self::Csv,
            Format::Tsv => Self::Tsv,
            Format::Jsonl => Self::JsonLines,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Quotes {
    /// As ""
    Double,
    /// As \"
    Backslash,
    /// No field is quoted
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl TextFlags {
    /// Whether a flag or a name says that the paths are text.
    pub fn is_text(&self, paths: &[PathBuf]) -> bool {
        self.from.is_some() || paths.iter().any(|path| is_text(path))
    }

    /// Fails if a flag is given that only text has a use for.
    pub fn refuse_flags(&self) -> Result<()> {
        let flag = self.first_for_csv().or_else(|| self.first_for_any_text());
        refuse(flag, "a CSV or JSON Lines source")
    }

    /// The paths as one source. The types in `expected` take the place of inference.
    pub fn open(&self, paths: &[PathBuf], expected: Fields) -> Result<Sequence> {
        let mut options = self.options();
        options.adopt_types(&expected);
        let (mut files, mut partitions) = (Vec::new(), Vec::new());
        for (path, outer) in paths.iter().zip(outer_partitions(paths.iter().map(PathBuf::as_path)))
        {
            for (file, mut partition) in self.files(path, &options)? {
                prepend_keys(&outer, &mut partition);
                files.push(file);
                partitions.push(partition);
            }
        }
        let keys = Keys::new(partitions, &mut options)?;
        if files.iter().all(|file| file.syntax == Syntax::JsonLines) {
            refuse(self.first_for_csv(), "a CSV source")?;
        } else {
            self.has_read_csv.set(true);
        }
        let names: Vec<_> = files.iter().map(|file| file.name.clone()).collect();
        let name = Sequence::name_of(&names);
        let import = if self.may_widen { super::fitting::import } else { Import::open };
        let Import { schema, rows, file_ends, notes, batches } = import(files, options)?;
        notes.iter().for_each(|note| report(&format!("note: {note}")));
        let rows = Some(rows);
        let sequence =
            Sequence { name, files: names, rows, schema, numeric_keys: Vec::new(), batches };
        Ok(keys.add_to(sequence, file_ends))
    }

    fn files(&self, path: &Path, options: &ImportOptions) -> Result<Vec<(TextFile, Partition)>> {
        let stated = self.from.map(Syntax::from);
        if is_standard_input(path) && (stated.is_some() || is_text(path)) {
            let file = TextFile::spooled(STANDARD_INPUT.into(), io::stdin(), stated, options)?;
            return Ok(vec![(file, Partition::new())]);
        }
        if is_pipe(path) {
            let (name, syntax) = (path.display().to_string(), stated.or(Syntax::of_name(path)));
            let pipe = File::open(path).map_err(|error| Error::from(error).with_file(&name))?;
            return Ok(vec![(TextFile::spooled(name, pipe, syntax, options)?, Partition::new())]);
        }
        let open = |(location, partition): (Location, Partition)| {
            let Some(syntax) = stated.or_else(|| Syntax::of_name(location.to_string().as_ref()))
            else {
                let cause = "it is not named as CSV or JSON Lines, as other sources are; if it is text, pass --from";
                return Err(Error::invalid(cause).with_file(location));
            };
            Ok((TextFile::stored(location, syntax)?, partition))
        };
        locations(path)?.into_iter().map(open).collect()
    }

    pub(super) fn unused_punctuation(&self) -> Punctuation {
        match self.has_read_csv.get() {
            true => Punctuation::default(),
            false => Punctuation { delimiter: self.delimiter, decimal_mark: self.decimal_mark },
        }
    }

    fn options(&self) -> ImportOptions {
        let default = ImportOptions::default();
        ImportOptions {
            types: self.types.iter().cloned().collect(),
            expected: default.expected,
            marks_given: self.marks_given,
            encoding: self.encoding.unwrap_or(default.encoding),
            date_formats: self.date_format.clone(),
            // A batch of such records must fit 32-bit offsets.
            max_record_bytes: (self.max_record_size)
                .map_or(default.max_record_bytes, |size| size.min(1 << 30) as usize),
            limits: crate::limits::chosen(),
            delimiter: self.delimiter,
            quotes: match self.quotes {
                None | Some(Quotes::Double) => text::Quotes::Double,
                Some(Quotes::Backslash) => text::Quotes::Backslash,
                Some(Quotes::None) => text::Quotes::None,
            },
            skip_lines: self.skip_lines,
            ignore_lines: self.ignore_lines.clone(),
            has_header: !self.no_header,
            keep_empty_rows: self.keep_empty_rows,
            nulls: self.null.clone(),
            decimal_mark: self.decimal_mark.map(|mark| match mark {
                DecimalMark::Point => text::DecimalMark::Point,
                DecimalMark::Comma => text::DecimalMark::Comma,
            }),
        }
    }

    fn first_for_any_text(&self) -> Option<&'static str> {
        first_given([
            ("--encoding", self.encoding.is_some()),
            ("--date-format", !self.date_format.is_empty()),
            ("--skip-lines", self.skip_lines.is_some()),
            ("--ignore-lines", !self.ignore_lines.is_empty()),
            ("--max-record-size", self.max_record_size.is_some()),
        ])
    }

    fn first_for_csv(&self) -> Option<&'static str> {
        first_given([
            ("--delimiter", self.delimiter.is_some() && !self.is_output_csv),
            ("--quotes", self.quotes.is_some()),
            ("--no-header", self.no_header),
            ("--null", !self.null.is_empty()),
            ("--decimal-mark", self.decimal_mark.is_some() && !self.is_output_csv),
            ("--keep-empty-rows", self.keep_empty_rows),
        ])
    }
}

/// Adds what to do about a file or a pipe that was not taken for text, but may be.
pub fn advise(error: Error) -> Error {
    let may_be_text =
        |file: &str| file.to_ascii_lowercase().ends_with(".txt") || is_pipe(file.as_ref());
    if error.io_error().is_some() || !error.file().is_some_and(may_be_text) {
        return error;
    }
    Error::new(error.kind(), format_args!("{error}; if it is CSV or JSON Lines, pass --from"))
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
    files.is_some_and(|all| all.iter().all(|file| Syntax::of_name(file.name.as_ref()).is_some()))
}

fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn first_given<const N: usize>(flags: [(&'static str, bool); N]) -> Option<&'static str> {
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

fn refuse(flag: Option<&str>, purpose: &str) -> Result<()> {
    flag.map_or(Ok(()), |flag| Err(Error::invalid(format_args!("{flag} is for {purpose}"))))
}

/// A file or a glob is text by its name.
fn is_text(path: &Path) -> bool {
    if is_standard_input(path) {
        return !io::stdin().is_terminal()
            && io::stdin().lock().fill_buf().is_ok_and(starts_as_text);
    }
    Syntax::of_name(path).is_some() && !path.is_dir()
}

/// The first write to a pipe may hold only a part of a format's mark.
fn starts_as_text(start: &[u8]) -> bool {
    let marks: [&[u8]; 3] = [b"\xff\xff\xff\xff", b"ARROW1", b"PAR1\x15"];
    !marks.iter().any(|mark| mark.iter().zip(start).all(|(a, b)| a == b))
}

fn typed_column(text: &str) -> Result<(String, Field)> {
    let (column, name) = text.rsplit_once('=').ok_or_else(|| Error::invalid("it has no ="))?;
    Ok((column.to_owned(), parse_type(name)?))
}

pub fn parse_delimiter(text: &str) -> Result<u8> {
    match *text.as_bytes() {
        _ if matches!(text, "tab" | "\\t") => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::invalid("a delimiter is tab, or one ASCII character other than a quote")),
    }
}
