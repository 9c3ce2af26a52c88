//! The Lance files that a segment of an index consists of.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::{DataType, Field, SchemaRef};
use colfmt_common::nesting::{retyped, value_type};
use colfmt_common::{Result, ensure};
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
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
        Self::open_counted(version, entry, name, cache, &IoCounter::default())
    }

    pub fn open_counted(
        version: &TableVersion,
        entry: &IndexMetadata,
        name: &str,
        cache: &Arc<Cache>,
        counter: &IoCounter,
    ) -> Result<Self> {
        let source = version.open_index_file(entry, name)?;
        let limits = version.snapshot().limits;
        let reader = Arc::new(FileReader::open(source, cache.clone(), limits, counter)?);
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

    /// Fails unless the column `name` has values of that type, in a dictionary or not.
    pub fn check_type(&self, name: &str, expected: &DataType) -> Result<()> {
        let found = self.field(name)?.to_arrow();
        let found = value_type(found.data_type());
        self.placed(|| {
            ensure!(found == expected, "its column {name} is {found}, and not {expected}");
            Ok(())
        })
    }

    /// How many rows it has, which differ from each other. So they take some room, which bounds
    /// what it can claim.
    pub fn distinct_rows(&self) -> Result<usize> {
        let rows = self.reader.rows();
        let size = self.reader.input().size();
        self.placed(|| {
            ensure!(rows as u64 / 8 <= size, "it claims {rows} rows in {size} bytes");
            Ok(rows)
        })
    }

    /// All rows of the columns `names`.
    pub fn read_whole(&self, names: &[&str], context: &Arc<ScanContext>) -> Result<Vec<ArrayRef>> {
        let rows = self.reader.rows();
        if rows == 0 {
            let empty = |name| Ok(new_empty_array(output(self.field(name)?).data_type()));
            return names.iter().copied().map(empty).collect();
        }
        let readers = self.readers(names, 0, &Selection::all(rows), context)?;
        readers.into_iter().map(|mut reader| self.placed(|| reader.read(rows))).collect()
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
        let outputs: Vec<_> = stored.iter().copied().map(output).collect();
        let wanted = stored.into_iter().zip(&outputs);
        let wanted: Vec<_> =
            wanted.map(|(stored, output)| WantedField { stored, output }).collect();
        self.placed(|| self.columns.readers(&wanted, first_row, rows, context))
    }
}

/// The field that a column is read as, which has no dictionary.
fn output(stored: &colfmt_lance::Field) -> Arc<Field> {
    let field = Arc::new(stored.to_arrow());
    retyped(&field, value_type(field.data_type()).clone())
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

    /// A column of dictionaries may be given without them.
    pub fn write(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let names = self.schema.fields().iter().map(|field| field.name());
        self.writer.write(&RecordBatch::try_from_iter(names.zip(columns))?)
    }

    /// Completes it, and gives its name and size for the index's entry.
    pub fn finish(self) -> Result<(String, u64)> {
        let (file, written) = self.writer.finish()?;
        file.commit()?;
        Ok((self.name, written.size))
    }
}
