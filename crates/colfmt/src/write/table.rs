//! A Lance table as a writer's output.

use std::path::Path;

use arrow_schema::SchemaRef;
use colfmt_io::storage::Location;
use colfmt_table::Version;
use colfmt_table::versioned::{TableStore, TableWriter, WriteMode};

use super::{Mode, WriteOptions, WriteSummary};
use crate::{Error, Limits, Result};

/// Whether the write is to change a table that is there, whatever its name.
pub(super) fn is_meant(path: &Path, options: &WriteOptions) -> bool {
    let is_table =
        |location| TableStore::new(location, Limits::default(), Default::default()).is_table();
    matches!(options.mode, Mode::Append | Mode::Overwrite)
        && !options.has_folder_layout()
        // What is wrong with the place, the writer of Parquet will say.
        && options.session.locate(path).and_then(is_table).unwrap_or(false)
}

pub(super) fn start(
    location: &Location,
    schema: &SchemaRef,
    options: &WriteOptions,
) -> Result<TableWriter> {
    let folder = TableStore::new(location.clone(), Limits::default(), Default::default());
    let mode = match options.mode {
        _ if options.has_folder_layout() => None,
        Mode::Append if folder.snapshot_if_table(&Version::Latest)?.is_some() => {
            Some(WriteMode::Append)
        }
        Mode::Create | Mode::Append => Some(WriteMode::Create),
        Mode::Overwrite => Some(WriteMode::Overwrite),
        Mode::OverwritePartitions => None,
    };
    let mode =
        mode.ok_or_else(|| Error::invalid("partitions and a file size limit are for Parquet"))?;
    let mut writer = folder.writer(schema, mode)?;
    if let Some(bytes) = options.pending_bytes {
        writer.limit_pending_bytes(bytes);
    }
    Ok(writer)
}

pub(super) fn finish(writer: TableWriter) -> Result<WriteSummary> {
    let kept = writer.kept_fragments();
    let (_, version) = writer.commit_and_open()?;
    let fragments = version.fragments().get(kept..).unwrap_or_default();
    let bytes = fragments.iter().map(|fragment| fragment.bytes()).sum();
    Ok(WriteSummary::of_files(fragments.len() as u64, bytes))
}
