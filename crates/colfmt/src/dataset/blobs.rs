//! Large values, found now and read later.

use colfmt_common::names::unknown_column;
use colfmt_lance::Blob;
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Origin;

use super::Dataset;
use crate::{Error, Result};

impl Dataset {
    /// The values of a table's blob `column` in these rows, with `None` for a null. Only their
    /// places are read: each [`Blob`] is a file that reads what is asked of it.
    ///
    /// ```
    /// # use colfmt::arrow_array::{LargeBinaryArray, RecordBatch, RecordBatchIterator};
    /// # use colfmt::arrow_schema::{DataType, Field, Schema};
    /// # let mut field = Field::new("video", DataType::LargeBinary, true);
    /// # field.metadata_mut().insert("lance-encoding:blob".to_owned(), "true".to_owned());
    /// # let schema = std::sync::Arc::new(Schema::new(vec![field]));
    /// # let values = std::sync::Arc::new(LargeBinaryArray::from_iter_values(["", "RIFF....AVI"]));
    /// # let rows = RecordBatch::try_new(schema.clone(), vec![values]);
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("videos.lance");
    /// # colfmt::Table::create(&path, RecordBatchIterator::new([rows], schema))?;
    /// let videos = colfmt::Dataset::open(path)?;
    /// let video = videos.blobs("video", &[1])?.remove(0).expect("it is not null");
    /// assert_eq!((video.size(), video.read_range(0..4)?), (11, "RIFF".into()));
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn blobs(&self, column: &str, rows: &[u64]) -> Result<Vec<Option<Blob>>> {
        let snapshot = self.snapshot()?;
        if snapshot.schema.column_with_name(column).is_none() {
            let names = snapshot.schema.fields().iter().map(|field| field.name().as_str());
            return Err(unknown_column(column, names, Some(&snapshot.name)));
        }
        snapshot.check_random_access("blobs")?;
        let rows = rows.iter().map(|&row| snapshot.check_row(row)).collect::<Result<Vec<_>>>()?;
        let mut sorted = rows.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let wanted = Selection::from_rows(snapshot.rows, sorted.iter().copied());
        let context = ScanContext::new(Some(1));
        let mut blobs = Vec::with_capacity(sorted.len());
        for entry in snapshot.fragments.iter().filter(|entry| entry.has_any(&wanted)) {
            let Origin::Table(table, fragment) = entry.origin else {
                let cause = "only a Lance table has blobs";
                return Err(Error::invalid(cause).with_file(entry.fragment.name()));
            };
            let rows = entry.fragment.live()?.narrow(&wanted.slice(entry.rows()));
            blobs.extend(self.0.files.tables()[table].blobs(fragment, column, &rows, &context)?);
        }
        let blob = |row: &usize| blobs.get(sorted.binary_search(row).ok()?)?.clone();
        Ok(rows.iter().map(blob).collect())
    }
}
