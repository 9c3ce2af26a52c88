//! Whether two files may have the same rows, by their bounds.

use arrow_ord::ord::make_comparator;

use super::read::LinkReader;
use crate::data_file::{ColumnStats, FileStats};
use crate::versioned::link_messages::LinkedFile;

/// The bounds of a file's top-level columns.
pub(super) struct Extent(Vec<ColumnStats>);

impl Extent {
    /// Partition keys are left out, also where files store them.
    pub fn new(file: &LinkedFile, reader: &LinkReader) -> Self {
        let (bounds, keys) = (reader.bounds(file), reader.constants(&file.partition));
        let keys = keys.unwrap_or_default();
        let columns = reader.files.columns.iter().map(|column| {
            let is_key = keys.iter().any(|(key, _)| key.name() == column.field.name());
            if is_key { ColumnStats::default() } else { bounds.column(&[column]) }
        });
        Self(columns.collect())
    }

    /// Whether no column shows that the files have different rows.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_below = |a: &ColumnStats, b: &ColumnStats| {
            let compare = make_comparator(a.max.as_ref()?, b.min.as_ref()?, <_>::default()).ok()?;
            Some(compare(0, 0).is_lt() && (a.nulls == Some(0) || b.nulls == Some(0)))
        };
        let mut pairs = self.0.iter().zip(&other.0);
        !pairs.any(|(a, b)| is_below(a, b) == Some(true) || is_below(b, a) == Some(true))
    }
}
