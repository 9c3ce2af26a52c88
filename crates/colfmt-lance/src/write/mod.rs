//! Writing: batches in, pages out, in bounded memory.
//!
//! ```text
//! shred    a field's arrays into the `raw_levels` and the `slots` of its leaves
//! column   gathers those until they make a page
//! page     settles the `page_levels`, the layout (`mini_block`, `full_zip`) and the codec (`choose`)
//! ```

mod categories;
mod choose;
mod column;
mod full_zip;
mod mini_block;
mod output;
mod page;
mod page_levels;
mod plain;
mod raw_levels;
mod shred;
mod slots;

use std::io::Write;
use std::ops::Range;

use arrow_array::RecordBatch;
use colfmt_common::categories::Categoricals;
use colfmt_common::{Error, Result};
use prost::Message;

use self::output::Output;
use self::shred::FieldWriter;
use super::container::{self, Footer};
use super::proto::container::{FileDescriptor, SchemaMessage};
use super::{FileVersion, Schema};

/// A page is cut when its values have about this many bytes in memory…
const PAGE_BYTES: usize = 8 << 20;
/// …or sooner, so that the pages of all columns together stay within this.
const PENDING_BYTES: usize = 256 << 20;
const MIN_PAGE_BYTES: usize = 16 << 10;

/// What a manifest says about a data file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenFile {
    /// How many rows it has.
    pub rows: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its version.
    pub version: FileVersion,
    /// The field of each column.
    pub field_ids: Vec<i32>,
}

/// Writes one data file.
pub struct FileWriter<W> {
    output: Output<W>,
    schema: Schema,
    version: FileVersion,
    fields: Vec<FieldWriter>,
    global_buffers: Vec<Range<u64>>,
    page_bytes: usize,
    rows: u64,
    /// After a failure, some columns have rows that others lack.
    failure: Option<Error>,
}

impl<W: Write> FileWriter<W> {
    /// A writer of these fields. It refuses version 2.0, and types that the version lacks.
    pub fn new(sink: W, schema: Schema, version: FileVersion) -> Result<Self> {
        if version == FileVersion::V2_0 {
            return Err(Error::unsupported(
                "colfmt reads Lance file version 2.0, but writes only 2.1 and 2.2",
            ));
        }
        let categoricals = Categoricals::of(&schema.to_arrow());
        let fields =
            schema.fields.iter().map(|field| FieldWriter::new(field, version, &categoricals));
        let page_bytes = page_bytes(PENDING_BYTES, &schema, version);
        Ok(Self {
            output: Output::new(sink),
            fields: fields.collect::<Result<_>>()?,
            schema,
            version,
            global_buffers: Vec::new(),
            page_bytes,
            rows: 0,
            failure: None,
        })
    }

    /// Cuts pages when their values have about that many bytes in memory, if not sooner.
    pub fn with_page_bytes(self, page_bytes: usize) -> Self {
        Self { page_bytes: page_bytes.min(self.page_bytes), ..self }
    }

    /// Cuts pages so that those of all columns together have about that many bytes in memory.
    pub fn limit_pending_bytes(&mut self, bytes: usize) {
        self.page_bytes = page_bytes(bytes, &self.schema, self.version);
    }

    /// Adds rows. The columns, and the fields of structs, are matched by position. They have the
    /// schema's types, or other layouts of the same values (views, dictionaries, other item
    /// names). A null in a field that is not nullable is refused.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let (given, wanted) = (batch.num_columns(), self.fields.len());
        if given != wanted {
            return Err(Error::invalid(format_args!("a batch has {given} columns, not {wanted}")));
        }
        (self.fields.iter_mut().zip(batch.columns()))
            .try_for_each(|(field, array)| field.write(array, self.page_bytes, &mut self.output))
            .inspect_err(|error| self.failure = Some(error.clone()))?;
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    /// The rows so far.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// About how large the file would be if it ended here.
    pub fn estimated_size(&self) -> u64 {
        let pending: usize = self.fields.iter().map(FieldWriter::pending_bytes).sum();
        self.output.position() + pending as u64
    }

    /// Sets a key of the schema's metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.schema.metadata.insert(key.into(), value.into());
    }

    /// Stores `bytes` beside the columns, and returns their number, which starts at 1.
    pub fn add_global_buffer(&mut self, bytes: &[u8]) -> Result<u32> {
        let place =
            self.output.buffer(bytes).inspect_err(|error| self.failure = Some(error.clone()))?;
        self.global_buffers.push(place);
        Ok(self.global_buffers.len() as u32)
    }

    /// Writes what is left and the footer, and gives back the sink, flushed.
    pub fn finish(mut self) -> Result<(W, WrittenFile)> {
        self.failure.map_or(Ok(()), Err)?;
        let columns = self.fields.into_iter().flat_map(FieldWriter::into_columns);
        let columns: Vec<_> =
            columns.map(|column| column.finish(&mut self.output)).collect::<Result<_>>()?;
        let field_ids: Vec<i32> =
            self.schema.column_owners(self.version).iter().map(|f| f.id).collect();
        let schema =
            SchemaMessage { fields: self.schema.to_messages(), metadata: self.schema.metadata };
        let descriptor = FileDescriptor { schema: Some(schema), rows: self.rows };
        self.global_buffers.insert(0, self.output.buffer(&descriptor.encode_to_vec())?);

        let metadata_start = self.output.position();
        let mut end = Vec::new();
        let position = |end: &Vec<u8>| metadata_start + end.len() as u64;
        let place = |column: &super::proto::container::ColumnMetadata| {
            let start = position(&end);
            end.extend(column.encode_to_vec());
            start..position(&end)
        };
        let places: Vec<_> = columns.iter().map(place).collect();
        let column_table = position(&end);
        container::write_table(&places, &mut end);
        let buffer_table = position(&end);
        container::write_table(&self.global_buffers, &mut end);
        let buffers = self.global_buffers.len() as u32;
        let columns = columns.len() as u32;
        let rows = self.rows;
        let version = self.version;
        Footer { metadata_start, column_table, buffer_table, buffers, columns, version }
            .write(&mut end);

        let size = position(&end);
        let written = WrittenFile { rows, size, version, field_ids };
        Ok((self.output.finish(&end)?, written))
    }
}

fn page_bytes(pending_bytes: usize, schema: &Schema, version: FileVersion) -> usize {
    let share = pending_bytes / schema.column_owners(version).len().max(1);
    share.clamp(MIN_PAGE_BYTES, PAGE_BYTES)
}
