//! Writes rows into the data files of a pending commit.

use std::io::BufWriter;

use arrow_array::RecordBatch;
use colfmt_common::Result;
use colfmt_lance::{FileVersion, FileWriter, Schema};
use uuid::Uuid;

use super::categories::{CategoryCounter, too_many};
use super::commit::PendingCommit;
use super::declared::DeclaredCategories;
use super::messages::{DataFile, Fragment};
use super::store::{DATA, NewFile};
use super::table_version::TableVersion;

/// A fragment ends at this many rows, as pylance's do, or at about this size.
pub(super) const FRAGMENT_ROWS: u64 = 1 << 20;
const FRAGMENT_BYTES: u64 = 8 << 30;

/// Writes one data file of a pending commit.
pub(super) struct DataWriter {
    name: String,
    writer: FileWriter<BufWriter<NewFile>>,
    categories: CategoryCounter,
}

impl DataWriter {
    pub fn new(pending: &mut PendingCommit, schema: &Schema, version: FileVersion) -> Result<Self> {
        // Readers of a folder pass over such names, as they do over a table's other folders.
        let prefix = if pending.is_linked { "_" } else { "" };
        let name = format!("{prefix}{}.lance", Uuid::new_v4().simple());
        let file = BufWriter::new(pending.create(format!("{DATA}/{name}"))?);
        let writer = FileWriter::new(file, schema.clone(), version)?;
        Ok(Self { name, writer, categories: CategoryCounter::default() })
    }

    /// For a file that cannot end early, because its fragment has others.
    pub fn write_beside_others(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(column) = self.categories.overflow(batch)? {
            return Err(too_many().with_column(column));
        }
        self.writer.write(batch)
    }

    pub fn finish(self) -> Result<DataFile> {
        let (file, written) = self.writer.finish()?;
        file.into_inner().map_err(std::io::IntoInnerError::into_error)?.commit()?;
        let (major_version, minor_version) = written.version.numbers();
        Ok(DataFile {
            path: self.name,
            columns: (0..written.field_ids.len() as i32).collect(),
            fields: written.field_ids,
            major_version,
            minor_version,
            size: written.size,
            base: None,
        })
    }
}

/// Cuts rows into fragments of one file each, which have no ids yet.
pub(super) struct FragmentWriter {
    schema: Schema,
    version: FileVersion,
    current: Option<DataWriter>,
    pub pending_bytes: Option<usize>,
    max_bytes: u64,
    pub declared: DeclaredCategories,
    pub done: Vec<Fragment>,
}

impl FragmentWriter {
    pub fn new(schema: Schema, version: FileVersion) -> Result<Self> {
        // A schema that cannot be written is refused even if no rows follow.
        FileWriter::new(std::io::sink(), schema.clone(), version)?;
        Ok(Self {
            schema,
            version,
            current: None,
            pending_bytes: None,
            max_bytes: FRAGMENT_BYTES,
            declared: DeclaredCategories::default(),
            done: Vec::new(),
        })
    }

    /// A writer of some of the columns of `table`, for rows that are to join it.
    pub fn joining(table: &TableVersion, schema: Schema) -> Result<Self> {
        let writer = Self::new(schema, table.file_version()?)?;
        Ok(Self { declared: DeclaredCategories::of(table, &writer.schema)?, ..writer })
    }

    /// Ends each fragment at about so many bytes.
    pub fn end_at(&mut self, bytes: u64) {
        self.max_bytes = bytes.min(FRAGMENT_BYTES);
        // What is pending counts at its size in memory, so it must be a small part of the whole.
        self.pending_bytes = Some((self.max_bytes / 4).min(128 << 20) as usize);
    }

    pub fn write(&mut self, pending: &mut PendingCommit, batch: &RecordBatch) -> Result<()> {
        let batch = &self.declared.add_to(batch)?;
        let step = match self.max_bytes < FRAGMENT_BYTES {
            true => {
                let row_bytes = batch.get_array_memory_size() / batch.num_rows().max(1);
                (self.max_bytes as usize / 8 / row_bytes.max(1)).max(1)
            }
            false => usize::MAX,
        };
        let mut start = 0;
        while start < batch.num_rows() {
            let file = match &mut self.current {
                Some(file) => file,
                none => {
                    let file = none.insert(DataWriter::new(pending, &self.schema, self.version)?);
                    self.pending_bytes.inspect(|&bytes| file.writer.limit_pending_bytes(bytes));
                    file
                }
            };
            if file.categories.overflow(batch)?.is_some() {
                self.end_fragment()?;
                continue;
            }
            let room = (FRAGMENT_ROWS - file.writer.rows()) as usize;
            let rows = (batch.num_rows() - start).min(room).min(step);
            file.writer.write(&batch.slice(start, rows))?;
            start += rows;
            if file.writer.rows() == FRAGMENT_ROWS || file.writer.estimated_size() >= self.max_bytes
            {
                self.end_fragment()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Fragment>> {
        self.end_fragment()?;
        Ok(self.done)
    }

    fn end_fragment(&mut self) -> Result<()> {
        if let Some(file) = self.current.take() {
            let stored_rows = file.writer.rows();
            self.done.push(Fragment { stored_rows, files: vec![file.finish()?], ..<_>::default() });
        }
        Ok(())
    }
}
