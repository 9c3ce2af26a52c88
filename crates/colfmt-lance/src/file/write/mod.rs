//! Writing: batches in, pages out, in bounded memory.
#![allow(unused_variables, dead_code)]

use std::io::Write;

use arrow_array::RecordBatch;
use colfmt_scan::{Error, Result};

use super::{FileVersion, Schema};

/// What a manifest says about a data file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenFile {
    /// How many rows it has.
    pub rows: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its version.
    pub version: FileVersion,
    /// The fields that have a column.
    pub field_ids: Vec<i32>,
    /// The column of each.
    pub column_indices: Vec<i32>,
}

/// Writes one data file.
pub struct FileWriter<W> {
    sink: W,
    rows: u64,
}

impl<W: Write> FileWriter<W> {
    /// A writer of these fields. It refuses version 2.0, and types that the version lacks.
    pub fn new(sink: W, schema: Schema, version: FileVersion) -> Result<Self> {
        Err(Error::unsupported("Lance data files cannot be written yet"))
    }

    /// Adds rows. The columns, and the fields of structs, are matched by position. They have the
    /// schema's types, or other layouts of the same values (views, dictionaries, other item
    /// names). A null in a field that is not nullable is refused.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Err(Error::unsupported("Lance data files cannot be written yet"))
    }

    /// The rows so far.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// About how large the file would be if it ended here.
    pub fn estimated_size(&self) -> u64 {
        0
    }

    /// Sets a key of the schema's metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) {}

    /// Stores `bytes` beside the columns, and returns their number, which starts at 1.
    pub fn add_global_buffer(&mut self, bytes: &[u8]) -> Result<u32> {
        Err(Error::unsupported("Lance data files cannot be written yet"))
    }

    /// Writes what is left and the footer, and gives back the sink, flushed.
    pub fn finish(self) -> Result<(W, WrittenFile)> {
        Err(Error::unsupported("Lance data files cannot be written yet"))
    }
}
