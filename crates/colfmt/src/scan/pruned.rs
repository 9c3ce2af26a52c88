//! A scan whose filter has spared it some files' footers, where row numbers or their columns are needed.

use std::borrow::Cow;

use colfmt_scan::selection::Selection;

use super::{RunState, Scan};
use crate::{Dataset, Result};

impl Scan {
    /// The same columns and rows, from a snapshot that has the dataset's row numbers.
    pub(super) fn numbered(&self) -> Result<Cow<'_, Self>> {
        let files = &self.dataset.0.files;
        let known = self.state.snapshot.get().or(files.known_snapshot());
        if self.options.filter.is_none() || known.is_some_and(|it| it.unopened_files == 0) {
            return Ok(Cow::Borrowed(self));
        }
        let pruned = self.plan()?.snapshot;
        if pruned.unopened_files == 0 {
            return Ok(Cow::Borrowed(self));
        }
        let dataset = Dataset::new(files.numbered(&pruned)?, &self.dataset.0.options);
        let snapshot = dataset.snapshot()?;
        let mut options = self.options.clone();
        let rows = snapshot.fragments.iter().map(|entry| entry.rows());
        options.rows = Some(Selection::from_ranges(snapshot.rows, rows));
        Ok(Cow::Owned(Self { dataset, options, state: RunState::default(), ..self.clone() }))
    }

    /// The same rows with the columns of all files, if those that it reads lack one of `names`.
    pub(crate) fn having<'a>(self, mut names: impl Iterator<Item = &'a String>) -> Result<Self> {
        let schema = self.schema()?;
        if names.all(|name| schema.index_of(name).is_ok()) {
            return Ok(self);
        }
        self.dataset.snapshot()?;
        Ok(Self { state: RunState::default(), ..self })
    }
}
