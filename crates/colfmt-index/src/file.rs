//! The Lance files that a segment of an index consists of.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, SchemaRef};
use colfmt_common::Result;
use colfmt_io::cache::Cache;
use colfmt_lance::{Columns, FileReader, FileVersion, FileWriter, Schema, WantedField, required};
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::ColumnReader;
use colfmt_scan::selection::Selection;
use colfmt_table::versioned::{IndexMetadata, NewFile, PendingIndex, TableVersion};

/// An open file of an index.
pub(crate) struct IndexFile {
    pub reader: Arc<FileReader>,
    columns: Columns,
}

impl IndexFile {
    pub fn open(
        version: &TableVersion,
        entry: &IndexMetadata,
        name: &str,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let reader = Arc::new(version.index_reader(entry, name, cache.clone())?);
        Ok(Self { columns: Columns::of_file(reader.clone()), reader })
    }

    /// Runs `read`, and names this file in its error.
    pub fn placed<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        read().map_err(|error| error.with_file(self.reader.name()))
    }

    /// The value of a key of its metadata.
    pub fn metadata(&self, key: &str) -> Option<&[u8]> {
        self.reader.schema().metadata.get(key).map(|value| &value[..])
    }

    /// The column `name`.
    pub fn field(&self, name: &str) -> Result<&colfmt_lance::Field> {
        let found = self.reader.schema().fields.iter().find(|field| field.name == name);
        self.placed(|| required(found, &format!("the column {name}")))
    }

    /// A reader for each of the columns `names`, of those `rows` that are counted from `first_row`.
    pub fn readers(
        &self,
        names: &[&str],
        first_row: usize,
        rows: &Selection,
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let stored = names.iter().map(|name| self.field(name)).collect::<Result<Vec<_>>>()?;
        let outputs: Vec<_> = stored.iter().map(|field| Arc::new(field.to_arrow())).collect();
        let wanted = stored.into_iter().zip(&outputs);
        let wanted: Vec<_> =
            wanted.map(|(stored, output)| WantedField { stored, output }).collect();
        self.placed(|| self.columns.readers(&wanted, first_row, rows, context))
    }
}

/// A file of an index that is being written.
pub(crate) struct IndexFileWriter {
    name: String,
    schema: SchemaRef,
    pub writer: FileWriter<NewFile>,
}

impl IndexFileWriter {
    pub fn create(
        version: &TableVersion,
        pending: &mut PendingIndex,
        name: &str,
        fields: Vec<Field>,
    ) -> Result<Self> {
        // Each file names its own version, so a table of version 2.0 can have newer ones.
        let file_version = version.file_version()?.max(FileVersion::V2_1);
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let file = pending.create_file(name)?;
        let writer = FileWriter::new(file, Schema::from_arrow(&schema)?, file_version)?;
        Ok(Self { name: name.into(), schema, writer })
    }

    pub fn write(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// Completes it, and gives its name and size for the index's entry.
    pub fn finish(self) -> Result<(String, u64)> {
        let (file, written) = self.writer.finish()?;
        file.commit()?;
        Ok((self.name, written.size))
    }
}
