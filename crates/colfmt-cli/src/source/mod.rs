//! What a command reads: a dataset, or batches that can be read only in order.

mod ipc;
mod query;

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_schema::{SchemaRef, TimeUnit};
use clap::{Args, ValueEnum};
use colfmt::{Dataset, Result};
pub use query::{Query, Rows};

pub type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>>>;

#[derive(Args)]
pub struct Sources {
    /// Files, folders, globs, Lance tables or URLs; - reads Arrow IPC from standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The unit of Parquet's legacy INT96 timestamps; us reaches years that ns cannot
    #[arg(long, value_enum, value_name = "UNIT")]
    pub int96_unit: Option<Int96Unit>,
    /// Which version of a Lance table to read [default: the latest]
    #[arg(long, value_name = "N|TAG")]
    pub version: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Int96Unit {
    Us,
    Ns,
}

pub enum Source {
    Dataset(Dataset),
    Sequence(Sequence),
}

/// Batches with no index and no statistics, such as those of an IPC stream.
pub struct Sequence {
    /// What errors call it.
    pub name: String,
    pub schema: SchemaRef,
    pub batches: BatchIterator,
}

impl Sources {
    pub fn open(&self) -> Result<Source> {
        if self.paths.iter().any(|path| ipc::is_ipc(path)) {
            if self.version.is_some() {
                return Err(colfmt::Error::invalid("--version is for a Lance table"));
            }
            return ipc::open(&self.paths).map(Source::Sequence);
        }
        let mut options = crate::limits::open_options();
        if let Some(unit) = self.int96_unit {
            options = options.int96_unit(match unit {
                Int96Unit::Us => TimeUnit::Microsecond,
                Int96Unit::Ns => TimeUnit::Nanosecond,
            });
        }
        if let Some(version) = &self.version {
            options = options.version(version.as_str());
        }
        options.open(&self.paths[..]).map(Source::Dataset)
    }
}

impl Source {
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Dataset(dataset) => dataset.schema(),
            Self::Sequence(sequence) => sequence.schema.clone(),
        }
    }
}
