//! What the rows of a write come from, and which files it must therefore leave.

use std::collections::HashSet;
use std::path::PathBuf;

use colfmt_io::storage::Location;
use colfmt_table::format::Table;

use crate::{Dataset, Error, Result};

/// As far as that is known.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub datasets: Vec<Dataset>,
    pub files: Vec<PathBuf>,
    pub tables: Vec<Table>,
}

impl Sources {
    /// Fails if a table needs one of the files that are to be replaced or removed.
    pub fn check_unneeded<'a>(&self, files: impl IntoIterator<Item = &'a Location>) -> Result<()> {
        let files = Vec::from_iter(files);
        for table in self.tables.iter().filter(|_| !files.is_empty()) {
            let needed = table.parquet_files()?;
            let needed: HashSet<_> = needed.iter().filter_map(|it| it.resolved().ok()).collect();
            let is_needed = |file: &Location| file.resolved().is_ok_and(|it| needed.contains(&it));
            if let Some(file) = files.iter().find(|file| !needed.is_empty() && is_needed(file)) {
                return Err(Error::invalid(format_args!(
                    "it is left as it is: the rows come from the table {}, which needs {file} \
                     unchanged; write to another place",
                    table.snapshot().name
                )));
            }
        }
        Ok(())
    }
}
