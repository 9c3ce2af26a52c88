//! One version that several processes write, as the tasks of Ray do.

use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_schema::SchemaRef;
use colfmt_table::versioned::{TableWriter, WriteMode};

use super::Table;
use crate::write::Mode;
use crate::{Error, OpenOptions, Result};

impl OpenOptions {
    /// Writes one process's rows into the table at `place`, where no reader sees them yet. The
    /// bytes that it returns are for [`Self::commit_table_shares`].
    pub fn write_table_share(
        &self,
        place: impl AsRef<Path>,
        mode: Mode,
        mut rows: impl RecordBatchReader,
    ) -> Result<Vec<u8>> {
        let mut writer = self.table_writer(place.as_ref(), mode, &rows.schema())?;
        rows.try_for_each(|batch| writer.write(&batch?))?;
        writer.into_share()
    }

    /// Makes one version of all `shares`, which have this `schema`, and returns its number.
    pub fn commit_table_shares(
        &self,
        place: impl AsRef<Path>,
        mode: Mode,
        schema: &SchemaRef,
        shares: &[Vec<u8>],
    ) -> Result<u64> {
        let mut writer = self.table_writer(place.as_ref(), mode, schema)?;
        shares.iter().try_for_each(|share| writer.adopt(share))?;
        Ok(writer.commit()?.version)
    }

    fn table_writer(&self, place: &Path, mode: Mode, schema: &SchemaRef) -> Result<TableWriter> {
        let mode = match mode {
            Mode::Create => WriteMode::Create,
            Mode::Append => WriteMode::Append,
            Mode::Overwrite => WriteMode::Overwrite,
            Mode::OverwritePartitions => return Err(Error::invalid("a table has no partitions")),
        };
        Table::at(place, self)?.store.writer(schema, mode)
    }
}
