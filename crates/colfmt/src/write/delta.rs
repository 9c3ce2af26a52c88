//! A Delta Lake table as a writer's output.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::check::check_columns;
use colfmt_io::storage::{AtomicOutput, Location};
use colfmt_table::delta::{DeltaStore, DeltaWrite, Replacement};

use super::files::{FileMaker, Files, check_options};
use super::partition::Partitioner;
use super::{Compression, Mode, WriteOptions, WriteSummary};
use crate::{Error, Limits, Result};

/// A cast to the table's types copies no more rows than this at once.
const FITTED_ROWS: usize = 64 << 10;

/// Whether the write is to change a table that is there, whatever its name.
pub(super) fn is_meant(path: &Path, options: &WriteOptions) -> bool {
    let is_table = |root| DeltaStore::new(&root, &options.session, Limits::default())?.is_table();
    // What is wrong with the place, the writer of Parquet will say.
    options.mode != Mode::Create && options.session.locate(path).and_then(is_table).unwrap_or(false)
}

pub struct DeltaWriter {
    /// That of the batches.
    schema: SchemaRef,
    partitioner: Option<Partitioner>,
    files: Files<DeltaWrite>,
    failure: Option<Error>,
}

impl FileMaker for DeltaWrite {
    fn create(&mut self, folder: &str, _: usize) -> Result<AtomicOutput> {
        Self::create(self, folder)
    }
}

impl DeltaWriter {
    pub fn new(root: &Location, schema: SchemaRef, mut options: WriteOptions) -> Result<Self> {
        let replaces = match options.mode {
            Mode::Create => Replacement::NoTable,
            Mode::Append => Replacement::Nothing,
            Mode::OverwritePartitions => Replacement::Partitions,
            Mode::Overwrite => Replacement::Everything,
        };
        let store = DeltaStore::new(root, &options.session, Limits::default())?;
        let write = store.write(schema.clone(), &options.partition_by, replaces)?;
        adapt(&mut options, &write);
        check_options(write.schema(), &options)?;
        let keys = write.keys();
        let partitioner =
            (!keys.is_empty()).then(|| Partitioner::new(write.schema(), &keys)).transpose()?;
        let stored = partitioner.as_ref().map_or(write.schema(), |it| &it.file_schema).clone();
        let files = Files::new(write, stored, &keys, &options);
        Ok(Self { schema, partitioner, files, failure: None })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        check_columns(&self.schema, batch)?;
        if self.failure.is_none() {
            let route = |start: usize| {
                let rows = batch.slice(start, FITTED_ROWS.min(batch.num_rows() - start));
                let rows = self.files.folder.fit(&rows)?;
                self.files.route(&rows, self.partitioner.as_mut())
            };
            self.failure = (0..batch.num_rows()).step_by(FITTED_ROWS).try_for_each(route).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The rows are left for the caller to count.
    pub fn finish(self) -> Result<WriteSummary> {
        let mut files = self.failure.map_or(Ok(self.files), Err)?;
        self.partitioner.map_or(Ok(()), |mut partitioner| files.drain(&mut partitioner))?;
        files.end_all()?;
        let written = WriteSummary::of_files(files.finished, files.finished_bytes);
        Ok(WriteSummary { removed_files: files.folder.commit()? as u64, ..written })
    }
}

/// Gives the `options` the names that columns have in files, and by default the table's codec.
fn adapt(options: &mut WriteOptions, write: &DeltaWrite) {
    let parquet = &mut options.parquet;
    // Shredding is a feature of the protocol that few readers have.
    parquet.shreds_variants = false;
    // To the table they are plain bytes, and Polars refuses those types.
    parquet.annotates_geometries = false;
    let names = (parquet.bloom_filters.iter_mut())
        .chain(parquet.sorted_by.iter_mut().map(|(name, _)| name))
        .chain(parquet.column_encodings.iter_mut().map(|(name, _)| name))
        .chain(parquet.column_compressions.iter_mut().map(|(name, _)| name));
    for name in names {
        if let Some(physical) = write.physical_name(name) {
            name.clone_from(physical);
        }
    }
    let codec = write.codec().map(|name| name.to_lowercase().replace("_raw", ""));
    parquet.compression = parquet.compression.or_else(|| codec?.parse::<Compression>().ok());
}
