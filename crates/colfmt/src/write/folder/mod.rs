//! Writes a folder: a series of files for each partition.

mod contents;
mod disk;
mod examples;
mod existing;
mod journal;
mod mirror;
mod staged;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use colfmt_arrow::write::{ParquetOptions, ParquetWriter};
use colfmt_common::check::check_columns;
use colfmt_io::storage::{AtomicOutput, Entry, Location};
use colfmt_table::directory::hive::{self, Partition};
use colfmt_table::directory::keys;
use colfmt_table::directory::split_name;
pub use contents::check_not_of_a_table;
pub use staged::StagedFolder;

use self::existing::{Existing, check_beside};
use self::staged::FolderChange;
use super::counted::Counted;
use super::partition::Partitioner;
use super::{Mode, WriteOptions, WriteSummary};
use crate::{Error, ErrorKind, Result};

/// When all partitions together hold this many row groups' worth, the largest end theirs early.
const BUFFERED_ROW_GROUPS: usize = 4;
const MAX_RESTARTS: usize = 20;

pub struct FolderWriter {
    /// That of the batches.
    schema: SchemaRef,
    mode: Mode,
    keys: Vec<String>,
    /// The keys in the destination's own name, if that is a partition.
    outer: Partition,
    /// The dataset that the rows join, if old rows stay.
    existing: Option<Existing>,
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
    /// The names that other tools have given partitions, by colfmt's names for them.
    spellings: HashMap<String, String>,
    buffered_bytes: usize,
    finished: u64,
    finished_bytes: u64,
    // Last, so that it is removed after the files in it.
    folder: StagedFolder,
}

type PartWriter = ParquetWriter<Counted<AtomicOutput>>;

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

impl FolderWriter {
    pub fn new(location: &Location, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let WriteOptions {
            mut parquet, partition_by: mut keys, max_file_size, mode, sources, ..
        } = options;
        if max_file_size == Some(0) {
            return Err(Error::invalid("the limit on a file's size must be above 0"));
        }
        // The files start later, but a wrong type or option is refused now.
        ParquetWriter::new(io::sink(), schema.clone(), &parquet)?;
        (!keys.is_empty()).then(|| Partitioner::new(&schema, &keys)).transpose()?;
        let (folder, existing) = start(location, mode, &schema, &keys, &sources)?;
        existing.iter().for_each(|existing| keys.clone_from(&existing.keys));
        if mode == Mode::OverwritePartitions && keys.is_empty() {
            return Err(Error::invalid("partitions can only be replaced where there are keys"));
        }
        let written = existing.as_ref().map_or(&schema, |existing| &existing.schema);
        let partitioner =
            (!keys.is_empty()).then(|| Partitioner::new(written, &keys)).transpose()?;
        parquet.column_encodings.retain(|(name, _)| !keys.contains(name));
        parquet.column_compressions.retain(|(name, _)| !keys.contains(name));
        parquet.bloom_filters.retain(|name| !keys.contains(name));
        parquet.sorted_by.retain(|(name, _)| !keys.contains(name));
        let files = Files {
            schema: partitioner.as_ref().map_or(written, |keyed| &keyed.file_schema).clone(),
            options: parquet,
            max_bytes: max_file_size,
            partitions: Vec::new(),
            spellings: existing.as_ref().map(Existing::folders).unwrap_or_default(),
            buffered_bytes: 0,
            finished: 0,
            finished_bytes: 0,
            folder,
        };
        let outer = outer_partition(location)?;
        Ok(Self { schema, mode, keys, outer, existing, partitioner, files, failure: None })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        check_columns(&self.schema, batch)?;
        if self.failure.is_none() {
            self.failure = self.route(batch).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn route(&mut self, batch: &RecordBatch) -> Result<()> {
        check_outer(&self.outer, batch)?;
        let fitted = self.existing.as_ref().map(|existing| existing.fit(batch)).transpose()?;
        let batch = fitted.as_ref().unwrap_or(batch);
        let Some(partitioner) = &mut self.partitioner else {
            return self.files.write(0, "", batch);
        };
        partitioner.gather(batch)?;
        if partitioner.is_full() {
            partitioner.deal(|number, folder, rows| self.files.write(number, folder, rows))?;
        }
        Ok(())
    }

    /// The rows are left for the caller to count.
    pub fn finish(self) -> Result<WriteSummary> {
        let mut files = self.failure.map_or(Ok(self.files), Err)?;
        let mut partitions = HashSet::new();
        if let Some(mut partitioner) = self.partitioner {
            partitioner.deal(|number, folder, rows| files.write(number, folder, rows))?;
            partitions.extend(partitioner.folders);
        }
        if !self.mode.keeps_rows() && files.partitions.iter().all(|series| series.started == 0) {
            // Without a file, the folder would have no schema.
            let mut schema = Arc::unwrap_or_clone(self.schema);
            if !self.keys.is_empty() {
                schema.metadata.insert(keys::NAMES_KEY, serde_json::json!(self.keys).to_string());
            }
            files.schema = Arc::new(schema);
            files.partitions = vec![Series { open: Some(files.start("", 0)?), started: 1 }];
        }
        (0..files.partitions.len()).try_for_each(|number| files.end(number))?;

        let replaces = |path: &str| match (&self.existing, self.mode) {
            (_, Mode::Create | Mode::Overwrite) => true,
            (Some(existing), _) if existing.placeholders.contains(path) => true,
            (_, Mode::Append) => false,
            (Some(existing), _) => partitions.contains(existing.partition_of(path)),
            (None, _) => partitions.contains(split_name(path).0),
        };
        let check_latecomer = |file: &Entry| check_beside(file, &files.schema, &self.keys);
        let change = FolderChange { replaces: &replaces, check_latecomer: &check_latecomer };
        let removed_files = files.folder.commit_change(&change)? as u64;
        let changed = self.existing.filter(|_| files.finished > 0).map(|existing| existing.changed);
        Ok(WriteSummary {
            removed_files,
            changed_columns: changed.unwrap_or_default(),
            ..WriteSummary::of_files(files.finished, files.finished_bytes)
        })
    }
}

/// Lists the folder, and opens its files if they stay.
fn start(
    location: &Location,
    mode: Mode,
    schema: &SchemaRef,
    keys: &[String],
    sources: &[PathBuf],
) -> Result<(StagedFolder, Option<Existing>)> {
    let attempt = || {
        let folder = StagedFolder::new(location, mode, Some(schema), sources.to_vec())?;
        let joins = mode.keeps_rows() && !folder.old.data.is_empty();
        let existing = joins.then(|| Existing::new(&folder.old.data, schema, keys)).transpose()?;
        Ok((folder, existing))
    };
    // Another writer may replace a file between the two steps.
    let is_final = |outcome: &Result<_>| {
        !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    std::iter::repeat_with(attempt).take(MAX_RESTARTS).find(is_final).unwrap_or_else(attempt)
}

fn outer_partition(destination: &Location) -> Result<Partition> {
    let path = destination.resolved()?;
    let names = path.iter().rev().map_while(|name| name.to_str().filter(|name| name.contains('=')));
    Ok(names.flat_map(|name| hive::parse(&format!("{name}/"))).collect())
}

/// Other tools go by a folder's name, so a column of that name must agree with it.
fn check_outer(outer: &Partition, batch: &RecordBatch) -> Result<()> {
    for (key, text) in outer {
        let Some((position, field)) = batch.schema_ref().column_with_name(key) else { continue };
        let value = keys::value(outer, field)?;
        let expected = take(&value, &UInt32Array::from_value(0, batch.num_rows()), None)?;
        if *expected != **batch.column(position) {
            let cause = format_args!(
                "the destination is the partition for {}, but a row has another value; write to \
                 the dataset's own folder",
                text.as_deref().unwrap_or("null")
            );
            return Err(Error::invalid(cause).with_column(key));
        }
    }
    Ok(())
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
                writer.release_buffers().sink.release_descriptor();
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
        ParquetWriter::new(output, self.schema.clone(), &self.options).map(ParquetWriter::in_folder)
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
            largest.release_buffers().sink.release_descriptor();
        }
        Ok(())
    }
}
