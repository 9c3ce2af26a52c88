//! A series of Parquet files for each partition of a folder or a table.

use std::collections::HashMap;
use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_arrow::write::{ParquetOptions, ParquetWriter};
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_io::storage::AtomicOutput;

use super::WriteOptions;
use super::counted::Counted;
use super::partition::Partitioner;
use crate::{Error, Result};

/// When all partitions together hold this many row groups' worth, the largest end theirs early.
const BUFFERED_ROW_GROUPS: usize = 4;

/// Gives new files their names.
pub trait FileMaker {
    /// Starts the file with this `index` among those of the partition at `folder`.
    fn create(&mut self, folder: &str, index: usize) -> Result<AtomicOutput>;

    /// Stores `material` beside the file that was started last.
    fn add_key_material(&mut self, _material: &KeyMaterialFile) -> Result<()> {
        Err(Error::unsupported("the output cannot have external key material"))
    }
}

/// The files start later, but a wrong type or option is refused now.
pub fn check_options(schema: &SchemaRef, options: &WriteOptions) -> Result<()> {
    if options.max_file_size == Some(0) {
        return Err(Error::invalid("the limit on a file's size must be above 0"));
    }
    ParquetWriter::new(io::sink(), schema.clone(), &options.parquet).map(drop)
}

/// The files of all partitions. Only the one that is being written to holds a descriptor.
pub struct Files<F> {
    pub schema: SchemaRef,
    options: ParquetOptions,
    max_bytes: Option<u64>,
    partitions: Vec<Series>,
    /// The names that other tools have given partitions, by colfmt's names for them.
    pub spellings: HashMap<String, String>,
    buffered_bytes: usize,
    pub finished: u64,
    pub finished_bytes: u64,
    // Last, so that it is removed after the files in it.
    pub folder: F,
}

type PartWriter = ParquetWriter<Counted<AtomicOutput>>;

/// Frees what a writer needs only while it is being written to.
fn release(writer: &mut PartWriter) {
    if let Some(output) = writer.release_buffers() {
        output.sink.release_descriptor();
    }
}

#[derive(Default)]
struct Series {
    open: Option<PartWriter>,
    started: usize,
}

impl Series {
    fn buffered_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, ParquetWriter::buffered_bytes)
    }
}

impl<F: FileMaker> Files<F> {
    /// The files lack the partition `keys`, so the `options` for those are dropped.
    pub fn new(folder: F, schema: SchemaRef, keys: &[String], options: &WriteOptions) -> Self {
        let mut parquet = options.parquet.clone();
        parquet.column_encodings.retain(|(name, _)| !keys.contains(name));
        parquet.column_compressions.retain(|(name, _)| !keys.contains(name));
        parquet.bloom_filters.retain(|name| !keys.contains(name));
        parquet.sorted_by.retain(|(name, _)| !keys.contains(name));
        Self {
            schema,
            options: parquet,
            max_bytes: options.max_file_size,
            partitions: Vec::new(),
            spellings: HashMap::new(),
            buffered_bytes: 0,
            finished: 0,
            finished_bytes: 0,
            folder,
        }
    }

    /// Passes rows on, by way of the `partitioner` if there are keys.
    pub fn route(
        &mut self,
        batch: &RecordBatch,
        partitioner: Option<&mut Partitioner>,
    ) -> Result<()> {
        let Some(partitioner) = partitioner else { return self.write(0, "", batch) };
        partitioner.gather(batch)?;
        if partitioner.is_full() { self.drain(partitioner) } else { Ok(()) }
    }

    /// Writes the rows that wait in the `partitioner`.
    pub fn drain(&mut self, partitioner: &mut Partitioner) -> Result<()> {
        partitioner.deal(|number, folder, rows| self.write(number, folder, rows))
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.iter().all(|series| series.started == 0)
    }

    /// Starts a file that will have no rows, outside any partition.
    pub fn start_empty(&mut self, schema: SchemaRef) -> Result<()> {
        self.schema = schema;
        self.partitions = vec![Series { open: Some(self.start("", 0)?), started: 1 }];
        Ok(())
    }

    pub fn end_all(&mut self) -> Result<()> {
        (0..self.partitions.len()).try_for_each(|number| self.end(number))
    }

    fn write(&mut self, number: usize, folder: &str, batch: &RecordBatch) -> Result<()> {
        self.partitions.resize_with(self.partitions.len().max(number + 1), Series::default);
        self.buffered_bytes -= self.partitions[number].buffered_bytes();
        let mut rest = batch.clone();
        while rest.num_rows() > 0 {
            let mut writer = match self.partitions[number].open.take() {
                Some(writer) => writer,
                None => {
                    self.partitions[number].started += 1;
                    self.start(folder, self.partitions[number].started - 1)?
                }
            };
            let taken = match self.max_bytes {
                Some(limit) => writer.write_within(&rest, limit)?,
                None => writer.write(&rest).map(|()| rest.num_rows())?,
            };
            if self.partitions.len() > 1 {
                release(&mut writer);
            }
            self.partitions[number].open = Some(writer);
            rest = rest.slice(taken, rest.num_rows() - taken);
            if rest.num_rows() > 0 {
                self.end(number)?;
            }
        }
        self.buffered_bytes += self.partitions[number].buffered_bytes();
        self.keep_within_memory()
    }

    fn start(&mut self, folder: &str, index: usize) -> Result<PartWriter> {
        let folder = self.spellings.get(folder).map_or(folder, String::as_str);
        let output = Counted::new(self.folder.create(folder, index)?);
        let writer = ParquetWriter::new(output, self.schema.clone(), &self.options)?;
        writer.key_material().map(|material| self.folder.add_key_material(material)).transpose()?;
        Ok(writer.in_folder())
    }

    fn end(&mut self, number: usize) -> Result<()> {
        if let Some(writer) = self.partitions[number].open.take() {
            self.finished_bytes += writer.finish()?.commit()?;
            self.finished += 1;
        }
        Ok(())
    }

    fn keep_within_memory(&mut self) -> Result<()> {
        let budget = self.options.group_bytes().saturating_mul(BUFFERED_ROW_GROUPS);
        if self.buffered_bytes <= budget {
            return Ok(());
        }
        let mut writers: Vec<_> = self.partitions.iter_mut().flat_map(|s| &mut s.open).collect();
        writers.sort_by_key(|writer| writer.buffered_bytes());
        while self.buffered_bytes > budget / 2
            && let Some(largest) = writers.pop()
        {
            self.buffered_bytes -= largest.buffered_bytes();
            largest.flush()?;
            release(largest);
        }
        Ok(())
    }
}
