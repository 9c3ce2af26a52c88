//! Making, extending, listing and dropping a table's indexes.

use colfmt_index::{IndexInfo, IndexOptions, TableIndexes};

use super::{CompactOptions, CompactionSummary, Table};
use crate::{ErrorKind, Result};

impl Table {
    /// Makes a version that has an index of `column`, of the type that the `options` give. It takes
    /// the place of that column's index of the same name and purpose.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use colfmt::arrow_array::{types::Float32Type, *};
    /// # let points = (0..100).map(|x| Some([Some(x as f32), Some(0.0)]));
    /// # let points = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(points, 2);
    /// # let rows = RecordBatch::try_from_iter([("point", Arc::new(points) as ArrayRef)])?;
    /// # let rows = RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
    /// # let folder = tempfile::tempdir()?;
    /// # let table = colfmt::Table::create(folder.path().join("points.lance"), rows)?;
    /// let index = table.create_index("point", colfmt::table::IndexOptions::new())?;
    /// assert_eq!((index.name.as_str(), index.rows_indexed), ("point_idx", 100));
    /// assert!(index.recall >= Some(0.95));
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn create_index(&self, column: &str, options: IndexOptions) -> Result<IndexInfo> {
        self.run("create_index", |store| TableIndexes::latest(store)?.create(column, options))
    }

    /// Makes a version in which the index `name` covers every row, unless it does already.
    ///
    /// New rows get a segment of their own; if they are a fifth of all or more, the whole index is
    /// built again. Of the `options`, only the memory limit, threads and progress apply.
    pub fn extend_index(&self, name: &str, options: IndexOptions) -> Result<IndexInfo> {
        self.run("extend_index", |store| TableIndexes::latest(store)?.extend(name, options))
    }

    /// Makes a version without the index `name`, of whatever type, and returns its number.
    pub fn drop_index(&self, name: &str) -> Result<u64> {
        self.run("drop_index", |store| TableIndexes::drop_index(store, name))
    }

    /// The indexes of the latest version, by name.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        TableIndexes::latest(&self.store)?.list()
    }

    /// Compacts, and then has the indexes cover the rows that have moved.
    pub(super) fn compact_with_indexes(
        &self,
        options: &CompactOptions,
    ) -> Result<CompactionSummary> {
        // A damaged index must not keep deleted rows from being purged.
        let before = options.is_purge().then(|| TableIndexes::latest(&self.store).ok()).flatten();
        let mut done = self.run("compact", |store| store.compact(options))?;
        let compacted = done.version;
        if let Some(before) = before {
            self.run("compact", |store| TableIndexes::rebuild_purged(store, &before, &mut done))
                .map_err(|error| error.context(format_args!("version {compacted} is purged")))?;
        }
        for name in std::mem::take(&mut done.outdated_indexes) {
            match self.extend_index(&name, IndexOptions::new()) {
                Ok(index) => done.version = index.version,
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    done.outdated_indexes.push(name)
                }
                Err(error) => {
                    let state =
                        format!("version {compacted} is compacted, but extending {name:?} failed");
                    return Err(error.context(state));
                }
            }
        }
        Ok(done)
    }
}
