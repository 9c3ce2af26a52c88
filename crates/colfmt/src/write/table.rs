//! A Lance table as a writer's output.

use std::path::Path;

use arrow_schema::SchemaRef;
use colfmt_lance::internal::{Folder, TableWriter, WriteMode};
use colfmt_scan::internal::{IfExists, Location};

use super::WriteOptions;
use crate::dataset::lance::folder_at;
use crate::{Error, Limits, OpenOptions, Result};

/// A writer of one process's share of a version, or of the version that the shares make.
pub fn table_writer(
    options: &OpenOptions,
    place: &Path,
    schema: &SchemaRef,
    mode: WriteMode,
) -> Result<TableWriter> {
    folder_at(place, options)?.writer(schema, mode)
}

/// Bounds what all columns of a table together hold back for their next pages.
pub fn limit_pending_bytes(options: WriteOptions, bytes: usize) -> WriteOptions {
    WriteOptions { pending_bytes: Some(bytes), ..options }
}

pub(super) fn start(
    location: &Location,
    schema: &SchemaRef,
    options: &WriteOptions,
) -> Result<TableWriter> {
    if options.is_folder() {
        return Err(Error::invalid("partitions and a file size limit are for Parquet"));
    }
    let mode = match options.if_exists {
        IfExists::Fail => WriteMode::Create,
        IfExists::Replace => WriteMode::Overwrite,
    };
    let folder = Folder::new(location.clone(), Limits::default(), Default::default());
    let mut writer = folder.writer(schema, mode)?;
    options.pending_bytes.into_iter().for_each(|bytes| writer.limit_pending_bytes(bytes));
    Ok(writer)
}

/// The number and the size of the data files.
pub(super) fn finish(writer: TableWriter) -> Result<(usize, u64)> {
    let (_, version) = writer.commit_and_open()?;
    let fragments = version.fragments();
    Ok((fragments.len(), fragments.iter().map(|fragment| fragment.bytes()).sum()))
}
