//! What a command reads: a dataset, or batches that can be read only in order.

mod given;
mod ipc;
mod keys;
mod query;
mod retype;
mod stored;
mod text;

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_schema::{Fields, SchemaRef, TimeUnit};
use clap::{Args, ValueEnum};
use colfmt::format::Format;
use colfmt::{Dataset, OpenOptions, Result};
use colfmt_common::interrupt::check_interrupt;
pub use ipc::STANDARD_INPUT;
pub use query::{Query, Rows};
pub use stored::Stored;

use crate::signals;

pub type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>>>;

#[derive(Args)]
pub struct Sources {
    /// Files, folders, globs, Lance tables or URLs; - reads IPC, CSV or JSON Lines from standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    int96: Int96,
    /// Which version of a Lance table to read [default: the latest]
    #[arg(long, value_name = "N|TAG")]
    pub version: Option<String>,
    #[command(flatten)]
    text: text::TextFlags,
    /// Whether memory is short, so that a dataset keeps no cache.
    #[arg(skip)]
    pub is_frugal: bool,
}

#[derive(Args)]
pub struct Int96 {
    /// The unit of Parquet's legacy INT96 timestamps; us reaches years that ns cannot
    #[arg(long, value_enum, value_name = "UNIT")]
    int96_unit: Option<Int96Unit>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Int96Unit {
    Us,
    Ns,
}

impl Int96 {
    pub fn apply(&self, options: OpenOptions) -> OpenOptions {
        match self.int96_unit {
            Some(Int96Unit::Us) => options.int96_unit(TimeUnit::Microsecond),
            Some(Int96Unit::Ns) => options.int96_unit(TimeUnit::Nanosecond),
            None => options,
        }
    }
}

pub enum Source {
    Dataset(Dataset),
    Sequence(Sequence),
}

/// Batches with no index and no statistics, such as those of an IPC stream or a CSV file.
pub struct Sequence {
    /// What errors call it.
    pub name: String,
    pub files: Vec<String>,
    /// How many rows it has, if that is known.
    pub rows: Option<u64>,
    pub schema: SchemaRef,
    /// The partition keys that are text, but compare with numbers.
    pub numeric_keys: Vec<String>,
    pub batches: BatchIterator,
}

impl Sequence {
    fn name_of(files: &[String]) -> String {
        match files {
            [first, _, ..] => format!("{first} and {} more", files.len() - 1),
            _ => files.concat(),
        }
    }
}

impl Sources {
    /// Opens the source of CSV output, which takes over the flags that the source has no use for.
    pub fn open_for_csv(&mut self, csv: &mut crate::destination::CsvFlags) -> Result<Source> {
        self.text.is_output_csv = true;
        let source = self.open()?;
        if !self.text.has_read_csv.get() {
            csv.out_delimiter = csv.out_delimiter.or(self.text.delimiter);
            csv.out_decimal_mark = csv.out_decimal_mark.or(self.text.decimal_mark);
        }
        Ok(source)
    }

    pub fn open(&self) -> Result<Source> {
        self.open_for(Fields::empty())
    }

    /// Text takes the types of these columns, where it has their names and they hold its values.
    pub fn open_beside(&mut self, columns: Fields) -> Result<Source> {
        self.text.may_widen = true;
        self.open_for(columns)
    }

    /// Text takes the types of these columns, where it has their names.
    pub fn open_for(&self, columns: Fields) -> Result<Source> {
        Ok(match signals::before_output(|| self.open_now(columns))? {
            Source::Sequence(mut sequence) => {
                let batches = sequence.batches.map(|batch| check_interrupt().and(batch));
                sequence.batches = Box::new(batches);
                Source::Sequence(sequence)
            }
            dataset => dataset,
        })
    }

    fn open_now(&self, columns: Fields) -> Result<Source> {
        let sequence = if self.text.is_text(&self.paths) {
            self.text.open(&self.paths, columns)?
        } else if self.paths.iter().any(|path| ipc::is_ipc(path)) {
            if !self.text.types.is_empty() {
                return Err(colfmt::Error::invalid("--type is not for Arrow IPC"));
            }
            self.text.check_format(Format::ArrowStream)?;
            let open = if self.text.marks_given { given::open_ipc } else { ipc::open };
            open(&self.paths).map_err(text::advise)?
        } else {
            // Asked last, so that a folder of Parquet is not listed twice.
            match self.text.check_format(Format::Parquet).and_then(|()| self.open_dataset()) {
                Err(_) if self.paths.iter().any(|path| text::holds_text(path)) => {
                    self.text.open(&self.paths, columns)?
                }
                dataset => return dataset.map(Source::Dataset).map_err(text::advise),
            }
        };
        if self.version.is_some() {
            return Err(colfmt::Error::invalid("--version is for a Lance table"));
        }
        Ok(Source::Sequence(sequence))
    }

    fn open_dataset(&self) -> Result<Dataset> {
        let mut options = self.int96.apply(crate::limits::open_options());
        if let Some(version) = &self.version {
            options = options.version(version.as_str());
        }
        if self.is_frugal {
            options = options.cache_bytes(0);
        }
        retype::options(options, &self.text.types).open(&self.paths[..])
    }
}

impl Source {
    pub fn schema(&self) -> Result<SchemaRef> {
        match self {
            Self::Dataset(dataset) => dataset.schema(),
            Self::Sequence(sequence) => Ok(sequence.schema.clone()),
        }
    }
}
