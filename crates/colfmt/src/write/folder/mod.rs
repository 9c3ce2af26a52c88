//! Writes a folder: a series of files for each partition.

mod contents;
mod disk;
mod examples;
mod existing;
mod journal;
mod mirror;
mod staged;

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use colfmt_common::check::check_columns;
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_io::storage::{AtomicOutput, Entry, Location};
use colfmt_table::directory::hive::{self, Partition};
use colfmt_table::directory::keys;
use colfmt_table::directory::split_name;
pub use contents::check_not_of_a_table;
pub use staged::StagedFolder;

use self::existing::{Existing, check_beside};
use self::staged::FolderChange;
use super::encryption::{check_partition_keys, would_be_plain};
use super::files::{FileMaker, Files, check_options};
use super::partition::Partitioner;
use super::{Mode, WriteOptions, WriteSummary};
use crate::{Error, ErrorKind, Result};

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
    files: Files<StagedFolder>,
    failure: Option<Error>,
}

impl FolderWriter {
    pub fn new(location: &Location, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let mode = options.mode;
        let mut keys = options.partition_by.clone();
        check_options(&schema, &options)?;
        (!keys.is_empty()).then(|| Partitioner::new(&schema, &keys)).transpose()?;
        let (folder, existing) = start(location, &schema, &options)?;
        existing.iter().for_each(|existing| keys.clone_from(&existing.keys));
        if let Some(settings) = &options.parquet.encryption {
            check_partition_keys(settings, &keys)?;
        }
        if mode == Mode::OverwritePartitions && keys.is_empty() {
            return Err(Error::invalid("partitions can only be replaced where there are keys"));
        }
        let written = existing.as_ref().map_or(&schema, |existing| &existing.schema);
        let partitioner =
            (!keys.is_empty()).then(|| Partitioner::new(written, &keys)).transpose()?;
        let stored = partitioner.as_ref().map_or(written, |keyed| &keyed.file_schema).clone();
        let mut files = Files::new(folder, stored, &keys, &options);
        files.spellings = existing.as_ref().map(Existing::folders).unwrap_or_default();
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
        self.files.route(fitted.as_ref().unwrap_or(batch), self.partitioner.as_mut())
    }

    /// The rows are left for the caller to count.
    pub fn finish(self) -> Result<WriteSummary> {
        let mut files = self.failure.map_or(Ok(self.files), Err)?;
        let mut partitions = HashSet::new();
        if let Some(mut partitioner) = self.partitioner {
            files.drain(&mut partitioner)?;
            partitions.extend(partitioner.folders);
        }
        if !self.mode.keeps_rows() && files.is_empty() {
            // Without a file, the folder would have no schema.
            let mut schema = Arc::unwrap_or_clone(self.schema);
            if !self.keys.is_empty() {
                schema.metadata.insert(keys::NAMES_KEY, serde_json::json!(self.keys).to_string());
            }
            files.start_empty(Arc::new(schema))?;
        }
        files.end_all()?;

        let replaces = |path: &str| match (&self.existing, self.mode) {
            (_, Mode::Create | Mode::Overwrite) => true,
            (Some(existing), _) if existing.placeholders.contains(path) => true,
            (_, Mode::Append) => false,
            (Some(existing), _) => partitions.contains(existing.partition_of(path)),
            (None, _) => partitions.contains(split_name(path).0),
        };
        let session = files.folder.session.clone();
        let check_latecomer =
            |file: &Entry| check_beside(file, &session, &files.schema, &self.keys);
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

impl FileMaker for StagedFolder {
    fn create(&mut self, folder: &str, index: usize) -> Result<AtomicOutput> {
        Self::create(self, folder, index)
    }

    fn add_key_material(&mut self, material: &KeyMaterialFile) -> Result<()> {
        Self::add_key_material(self, material)
    }
}

/// Lists the folder, and opens its files if they stay.
fn start(
    location: &Location,
    schema: &SchemaRef,
    options: &WriteOptions,
) -> Result<(StagedFolder, Option<Existing>)> {
    let attempt = || {
        let folder = StagedFolder::new(location, Some(schema), options)?;
        let joins = options.mode.keeps_rows() && !folder.old.data.is_empty();
        let existing =
            || Existing::new(&folder.old.data, &folder.session, schema, &options.partition_by);
        let existing = joins.then(existing).transpose();
        if joins && folder.session.has_opened_encrypted() && !options.expects_secrets() {
            return Err(would_be_plain("the folder's files are encrypted"));
        }
        Ok((folder, existing?))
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
