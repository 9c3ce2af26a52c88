//! Writes a folder: a series of files for each partition.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_arrow::internal::{ParquetOptions, ParquetWriter, check_columns};
use colfmt_scan::internal::{AtomicOutput, Location};

use super::WriteOptions;
use super::counted::Counted;
use super::partition::Partitioner;
use super::staging::StagedFolder;
use crate::{Error, Result};

/// When all partitions together hold this many row groups' worth, the largest end theirs early.
const BUFFERED_ROW_GROUPS: usize = 4;

pub struct FolderWriter {
    schema: SchemaRef,
    partitioner: Option<Partitioner>,
    files: Files,
    failure: Option<Error>,
}

/// The files of all partitions. Only the one that is being written to holds a descriptor.
struct Files {
    schema: SchemaRef,
    options: ParquetOptions,
    max_bytes: Option<u64>,
    partitions: Vec<Series>,
    buffered_bytes: usize,
    finished: usize,
    finished_bytes: u64,
    // Last, so that it is removed after the files in it.
    folder: StagedFolder,
}

#[derive(Default)]
struct Series {
    open: Option<ParquetWriter<Counted<AtomicOutput>>>,
    started: usize,
}

impl Series {
    fn buffered_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, ParquetWriter::buffered_bytes)
    }
}

impl FolderWriter {
    pub fn new(location: &Location, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let WriteOptions { mut parquet, partition_by: keys, max_file_size, if_exists, .. } =
            options;
        if max_file_size == Some(0) {
            return Err(Error::invalid("the limit on a file's size must be above 0"));
        }
        // The files start later, but a wrong type or option is refused now.
        ParquetWriter::new(io::sink(), schema.clone(), &parquet)?;
        let partitioner =
            (!keys.is_empty()).then(|| Partitioner::new(&schema, &keys)).transpose()?;
        parquet.column_encodings.retain(|(name, _)| !keys.contains(name));
        parquet.column_compressions.retain(|(name, _)| !keys.contains(name));
        parquet.bloom_filters.retain(|name| !keys.contains(name));
        parquet.sorted_by.retain(|(name, _)| !keys.contains(name));
        let files = Files {
            schema: partitioner.as_ref().map_or(&schema, |keyed| &keyed.file_schema).clone(),
            options: parquet,
            max_bytes: max_file_size,
            partitions: Vec::new(),
            buffered_bytes: 0,
            finished: 0,
            finished_bytes: 0,
            folder: StagedFolder::new(location, if_exists)?,
        };
        Ok(Self { schema, partitioner, files, failure: None })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        check_columns(&self.schema, batch)?;
        if self.failure.is_none() {
            self.failure = self.route(batch).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn route(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(partitioner) = &mut self.partitioner else {
            return self.files.write(0, "", batch);
        };
        partitioner.gather(batch)?;
        if partitioner.is_full() {
            partitioner.deal(|number, folder, rows| self.files.write(number, folder, rows))?;
        }
        Ok(())
    }

    /// Returns the number of files, and their size.
    pub fn finish(self) -> Result<(usize, u64)> {
        let mut files = self.failure.map_or(Ok(self.files), Err)?;
        if let Some(mut partitioner) = self.partitioner {
            partitioner.deal(|number, folder, rows| files.write(number, folder, rows))?;
        }
        if files.partitions.iter().all(|series| series.started == 0) {
            // Without a file, the folder would have no schema.
            files.schema = self.schema;
            files.partitions = vec![Series { open: Some(files.start("", 0)?), started: 1 }];
        }
        (0..files.partitions.len()).try_for_each(|number| files.end(number))?;
        files.folder.commit()?;
        Ok((files.finished, files.finished_bytes))
    }
}

impl Files {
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
                writer.rest().sink.rest();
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

    fn start(&self, folder: &str, index: usize) -> Result<ParquetWriter<Counted<AtomicOutput>>> {
        let output = Counted::new(self.folder.create(folder, index)?);
        ParquetWriter::new(output, self.schema.clone(), &self.options)
    }

    fn end(&mut self, number: usize) -> Result<()> {
        if let Some(writer) = self.partitions[number].open.take() {
            let Counted { sink, bytes } = writer.finish()?;
            self.folder.commit_file(sink)?;
            self.finished_bytes += bytes;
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
            largest.rest().sink.rest();
        }
        Ok(())
    }
}
