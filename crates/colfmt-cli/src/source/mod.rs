//! The flags that say what a command reads.

mod access;
mod query;
mod stored;
mod text;

use std::path::PathBuf;

pub use access::AccessFlags;
use arrow_schema::TimeUnit;
use clap::{Args, ValueEnum};
use colfmt::dataset::DatasetInput;
use colfmt::{Dataset, OpenOptions, Result};
pub use query::{Query, Rows};
pub use stored::Stored;
pub use text::typed_column;

use crate::destination::CsvFlags;
use crate::flags::set;
use crate::{limits, report_notes, signals};

#[derive(Args)]
pub struct Sources {
    /// Files, folders, globs, tables or URLs; - reads IPC, CSV or JSON Lines from standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    int96: Int96,
    /// Which version of a table to read [default: the latest]
    #[arg(long, value_name = "N|TAG")]
    version: Option<String>,
    /// Which branch of a Lance table to read [default: main]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    text: text::TextFlags,
    #[command(flatten)]
    access: AccessFlags,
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

impl Sources {
    pub fn options(&self) -> OpenOptions {
        let options = self.int96.apply(limits::open_options()).types(self.text.types.clone());
        let options = set(options, self.version.as_deref(), OpenOptions::version);
        let options = set(options, self.branch.as_deref(), OpenOptions::branch);
        set(options, self.text.from, OpenOptions::format).text(self.text.options())
    }

    /// [`Self::options`] for a look at the first `rows`, unless the source could not be read again.
    pub fn options_for_head(&self, rows: usize) -> Option<OpenOptions> {
        let head = self.text.options().head(rows as u64);
        (!DatasetInput::from(&self.paths[..]).has_pipe()).then(|| self.options().text(head))
    }

    pub fn open(&self, options: &OpenOptions) -> Result<Dataset> {
        self.accept(self.open_quietly(options)?, None)
    }

    pub fn open_quietly(&self, options: &OpenOptions) -> Result<Dataset> {
        signals::before_output(|| {
            self.access.apply(options.clone(), &self.paths)?.open(&self.paths[..])
        })
    }

    /// Prints the dataset's notes, and refuses the flags that its format has no use for. CSV
    /// `output` takes over the delimiter and the decimal mark, unless the source is CSV too.
    pub fn accept(&self, dataset: Dataset, output: Option<&mut CsvFlags>) -> Result<Dataset> {
        let mut text = self.text.clone();
        if let Some(output) = output.filter(|_| !dataset.format().is_csv()) {
            output.out_delimiter = output.out_delimiter.or(text.delimiter.take());
            output.out_decimal_mark = output.out_decimal_mark.or(text.decimal_mark.take());
        }
        text.options().check_format(dataset.format())?;
        report_notes(dataset.notes());
        Ok(dataset)
    }
}
