//! What is in Parquet and Lance files, why they are large or slow, and whether they are whole.
//!
//! [`OpenOptions`] examines files that need not open as one dataset: a bad one does not stop the others.
//!
//! ```
//! use colfmt::inspect::InspectOptions;
//!
//! let dataset = colfmt::Dataset::open("samples/shards")?;
//! let found = dataset.inspect(InspectOptions::new())?; // reads only metadata
//! assert_eq!((found.files, found.rows), (2, 10));
//! assert!(dataset.verify()?.problems.is_empty()); // reads everything
//! # Ok::<(), colfmt::Error>(())
//! ```

mod columns;
mod diagnosis;
mod drift;
mod finding;
mod inspection;
#[cfg(feature = "text")]
mod json;
mod summarize;
mod verification;

pub use colfmt_scan::check::{Problem, ProblemKind};
pub use colfmt_scan::summary::{
    Bounds, ChunkSummary, EncryptionSummary, IndexSummary, PageSummary, Rect, RowGroupSummary,
    StorageStats, SummaryOptions as InspectOptions, TableSummary,
};
pub use columns::InspectedColumn;
pub use finding::{Finding, Remedy};
pub use inspection::Inspection;
#[cfg(feature = "text")]
pub use json::problem_to_json;
pub use verification::Verification;

use crate::dataset::DatasetInput;
use crate::{Dataset, Error, OpenOptions, Result};

impl Dataset {
    /// [`OpenOptions::inspect`] of what it was opened from.
    pub fn inspect(&self, options: InspectOptions) -> Result<Inspection> {
        let (open, input) = self.reopening()?;
        open.inspect(input, options)
    }

    /// [`OpenOptions::verify`] of what it was opened from.
    pub fn verify(&self) -> Result<Verification> {
        let (open, input) = self.reopening()?;
        open.verify(input)
    }

    /// What names its files again, and the same version of a table.
    fn reopening(&self) -> Result<(OpenOptions, DatasetInput)> {
        let state = &self.0;
        if self.is_served() {
            let cause = "a table on a server can be inspected or verified only where its files are";
            return Err(Error::unsupported(cause).with_file(state.files.name()));
        }
        if state.batch_files.is_some() {
            let cause = format_args!("{} has no metadata to inspect or verify", self.format());
            return Err(Error::unsupported(cause).with_file(state.files.name()));
        }
        let input = match &state.input {
            Some(input) => input.clone(),
            None => {
                let tables = state.files.tables().iter().map(|table| Ok(table.identity()?.0));
                let files = state.files.file_places().into_iter().map(Ok);
                tables.chain(files).collect::<Result<_>>()?
            }
        };
        let mut options = state.options.clone();
        options.settings.version = self.version().map_or(options.settings.version, Into::into);
        Ok((options, input))
    }
}
