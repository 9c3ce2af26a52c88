//! Reading: an open file, and the columns of one or several files as Arrow arrays.
#![allow(unused_variables, dead_code)]

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_schema::FieldRef;
use colfmt_scan::internal::{Cache, ColumnReader, ScanContext, Selection, Tally};
use colfmt_scan::{Error, Limits, Result, Source};

use super::{Field, FileVersion, Schema};

/// Opens the side file with that name, which lies in the folder `data/<stem of the data file>/`.
pub type SideFiles = Arc<dyn Fn(&str) -> Result<Arc<dyn Source>> + Send + Sync>;

/// An open data file.
pub struct FileReader {
    schema: Schema,
    version: FileVersion,
    rows: usize,
}

impl FileReader {
    /// Reads the footer and the schema.
    pub fn open(
        source: Arc<dyn Source>,
        cache: Arc<Cache>,
        limits: Limits,
        tally: &Tally,
    ) -> Result<Self> {
        Err(Error::unsupported("Lance data files cannot be read yet"))
    }

    /// Says where the file's larger blobs are found.
    pub fn with_side_files(self, side_files: SideFiles) -> Self {
        self
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its version.
    pub fn version(&self) -> FileVersion {
        self.version
    }

    /// Its fields and metadata.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The global buffer with that number. The schema is number 0.
    pub fn global_buffer(&self, index: u32, tally: &Tally) -> Result<Buffer> {
        Err(Error::unsupported("Lance data files cannot be read yet"))
    }
}

/// A top-level field to read.
#[derive(Clone, Copy, Debug)]
pub struct WantedField<'a> {
    /// The field in the table's schema, which gives the ids.
    pub stored: &'a Field,
    /// The field as it is to come out, under the rules of a `ColumnRequest`.
    pub output: &'a FieldRef,
}

/// Which column of which file holds each field of some rows. A field in no file reads as null.
#[derive(Clone, Default)]
pub struct Columns {}

impl Columns {
    /// Adds a file with the `fields` and `column_indices` of its manifest entry, in which negative
    /// numbers stand for nothing. All files have the same rows.
    pub fn add_file(
        &mut self,
        file: Arc<FileReader>,
        field_ids: &[i32],
        column_indices: &[i32],
    ) -> Result<()> {
        Ok(())
    }

    /// About how many bytes `rows` of the field have once decoded.
    pub fn decoded_bytes(&self, field: WantedField, rows: Range<usize>) -> u64 {
        0
    }

    /// Plans the reads of `fields` together. `selection` counts from `first_row`.
    pub fn readers(
        &self,
        fields: &[WantedField],
        first_row: usize,
        selection: &Selection,
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        Err(Error::unsupported("Lance data files cannot be read yet"))
    }
}
