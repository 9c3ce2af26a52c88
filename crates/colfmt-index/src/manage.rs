//! Making, extending, listing and dropping a table's indexes, of whatever type.

use colfmt_common::nesting::list_item;
use colfmt_common::{Error, ErrorKind, Hint, Result};
use colfmt_table::Version;
use colfmt_table::versioned::{CompactionSummary, TableStore, TableVersion};
use colfmt_vector::Metric;

use crate::column::IndexedColumn;
use crate::job::{Built, IndexJob};
use crate::listing::{ListedIndex, ListedSegment};
use crate::options::{Family, IndexOptions, IndexType};
use crate::{scalar, text, vector};

/// A segment is written again with new rows unless it has more than so many times as many. So an
/// index has few segments, and no row is encoded often.
const SEGMENT_RATIO: usize = 4;

/// An index of one version of a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexInfo {
    /// The version that this is true of.
    pub version: u64,
    /// Its name.
    pub name: String,
    /// The column that it is on.
    pub column: String,
    /// Its type, if colfmt uses it. Others, such as pylance's zone maps, are only kept.
    pub index_type: Option<IndexType>,
    /// What Lance calls its type, such as `IVF_HNSW_SQ`.
    pub lance_type: String,
    /// The metric of a vector index.
    pub metric: Option<Metric>,
    /// How many rows it covers.
    pub rows_indexed: u64,
    /// How many rows came later, and are read without it.
    pub rows_unindexed: u64,
    /// Right after it was trained: the share of the ten nearest rows that default searches found.
    pub recall: Option<f64>,
}

/// A version of a table, and its indexes.
pub struct TableIndexes {
    version: TableVersion,
    indexes: Vec<ListedIndex>,
}

impl TableIndexes {
    /// Those of the latest version.
    pub fn latest(store: &TableStore) -> Result<Self> {
        Self::of(store.snapshot(&Version::Latest)?)
    }

    fn of(version: TableVersion) -> Result<Self> {
        Ok(Self { indexes: ListedIndex::all(&version)?, version })
    }

    /// Makes a version that has an index of `column`.
    pub fn create(&self, column: &str, options: IndexOptions) -> Result<IndexInfo> {
        let column = IndexedColumn::find(self.version.snapshot(), column)?;
        let name = options.name.clone().unwrap_or_else(|| self.default_name(&column, options.kind));
        if name.is_empty() || name.starts_with("__") {
            return Err(Error::invalid("an index's name may not be empty or start with __"));
        }
        let replaced = self.find(&name).ok();
        if let Some(old) = replaced.filter(|old| !is_replaceable(old, &column, options.kind)) {
            let cause = format!("another index, of {:?}, is called {name:?}", old.path.join("."));
            return Err(Error::new(ErrorKind::AlreadyExists, cause).with_file(self.version.store()));
        }
        let has_vectors =
            list_item(column.field.data_type()).is_some_and(|item| item.data_type().is_floating());
        let built = self.build(&IndexJob {
            version: &self.version,
            name: &name,
            column,
            fragments: (0..self.version.fragments().len()).collect(),
            options: &options,
            replaced,
            extended: None,
            kept: &[],
        });
        // The default type is for vectors.
        built.map_err(|error| match options.kind.family() == Family::Vector && !has_vectors {
            true => error.with_hint(Hint::new("for filters or keywords, pass", "type")),
            false => error,
        })
    }

    /// Makes a version in which the index `name` covers every row, unless it does already.
    pub fn extend(&self, name: &str, options: IndexOptions) -> Result<IndexInfo> {
        let index = self.find(name)?;
        extensible_kind(index)?;
        let mut new_rows = self.version.snapshot().rows - index.rows();
        if new_rows == 0 {
            return self.describe(name);
        }
        let mut kept = &index.segments[..];
        while let [others @ .., smallest] = kept
            && smallest.rows <= new_rows * SEGMENT_RATIO
        {
            (kept, new_rows) = (others, new_rows + smallest.rows);
        }
        self.build_beside(index, kept, options)
    }

    /// After a purge: builds again those of the indexes from `before` it that it has dropped, or
    /// that may still hold deleted values, and notes that in its summary.
    pub fn rebuild_purged(
        store: &TableStore,
        before: &Self,
        purge: &mut CompactionSummary,
    ) -> Result<()> {
        // Nothing tells what pylance has left in the files of the other kinds.
        let latest = Self::latest(store)?;
        for index in latest.indexes.iter().filter(|it| it.kind.is_none()) {
            let is_emptied = index.metric.is_some() && index.rows() == 0;
            if !index.name.starts_with("__") && !is_emptied {
                purge.version = Self::drop_index(store, &index.name)?;
                purge.outdated_indexes.retain(|name| *name != index.name);
                purge.dropped_indexes.push(index.name.clone());
            }
        }
        for old in before.indexes.iter().filter(|it| it.kind.is_some()) {
            let latest = Self::latest(store)?;
            let is_needed = match (latest.find(&old.name), old.family()) {
                (Ok(index), Some(Family::Scalar)) => scalar::has_dead_entries(index),
                (Ok(index), Some(Family::Text)) => text::has_dead_entries(index),
                (Ok(index), _) => vector::has_dead_entries(index),
                (Err(_), _) => old.metric.is_none() && purge.dropped_indexes.contains(&old.name),
            };
            if !is_needed {
                continue;
            }
            let built = latest.build_beside(old, &[], IndexOptions::new());
            let step = format_args!("building the index {:?} again", old.name);
            purge.version = built.map_err(|error| error.context(step))?.version;
            purge.dropped_indexes.retain(|name| *name != old.name);
            // No vector is left, so nothing has replaced the old files.
            if purge.version == latest.version.version() {
                purge.version = Self::drop_index(store, &old.name)?;
                purge.dropped_indexes.push(old.name.clone());
            }
        }
        Ok(())
    }

    /// Builds a segment like those of `index`, for all rows that the `kept` ones do not cover.
    fn build_beside(
        &self,
        index: &ListedIndex,
        kept: &[ListedSegment],
        options: IndexOptions,
    ) -> Result<IndexInfo> {
        let kind = extensible_kind(index)?;
        let is_new = |at: &usize| kept.iter().all(|it| it.fragments.binary_search(at).is_err());
        let IndexOptions { memory_limit, threads, progress, .. } = options;
        self.build(&IndexJob {
            version: &self.version,
            name: &index.name,
            column: IndexedColumn::at(self.version.snapshot(), &index.path)?,
            fragments: (0..self.version.fragments().len()).filter(is_new).collect(),
            options: &IndexOptions { kind, memory_limit, threads, progress, ..IndexOptions::new() },
            replaced: None,
            extended: Some(index),
            kept,
        })
    }

    fn build(&self, job: &IndexJob) -> Result<IndexInfo> {
        job.options.check()?;
        // A table that cannot take an index is refused before any work is done.
        self.version.begin_index()?;
        if !self.version.can_use_indexes()? {
            let cause =
                "pylance has put off remapping its indexes, so colfmt could not use a new one";
            return Err(Error::unsupported(cause).with_file(self.version.store()));
        }
        let built = match job.options.kind.family() {
            Family::Vector => vector::build(job)?,
            Family::Scalar => Some(scalar::build(job)?),
            Family::Text => Some(text::build(job)?),
        };
        let Some(Built { version, recall }) = built else { return self.describe(job.name) };
        Ok(IndexInfo { recall, ..Self::of(version)?.describe(job.name)? })
    }

    /// `COLUMN_idx`, unless the index of that name is of another column or purpose.
    fn default_name(&self, column: &IndexedColumn, kind: IndexType) -> String {
        let path = column.path.join(".");
        // Lance keeps names that start with two underscores, as pandas' index columns do.
        let stem = if path.starts_with("__") { path.trim_start_matches('_') } else { &path };
        let plain = format!("{stem}_idx");
        let with_type = format!("{stem}_{}_idx", kind.to_string().replace('-', "_"));
        let replaces = |name| self.find(name).ok().map(|old| is_replaceable(old, column, kind));
        match (replaces(&plain), replaces(&with_type)) {
            (Some(false), _) | (None, Some(true)) => with_type,
            _ => plain,
        }
    }

    /// Makes a version of the table without the index `name`, even one that is damaged.
    pub fn drop_index(store: &TableStore, name: &str) -> Result<u64> {
        let latest = store.snapshot(&Version::Latest)?;
        match latest.indexes()?.iter().any(|index| index.name == name) {
            true => Ok(latest.drop_index(name)?.version()),
            false => Err(no_such_index(name, &latest)),
        }
    }

    /// All of them, by name.
    pub fn list(&self) -> Result<Vec<IndexInfo>> {
        self.indexes.iter().map(|index| self.describe(&index.name)).collect()
    }

    fn find(&self, name: &str) -> Result<&ListedIndex> {
        let found = self.indexes.iter().find(|index| index.name == name);
        found.ok_or_else(|| no_such_index(name, &self.version))
    }

    fn describe(&self, name: &str) -> Result<IndexInfo> {
        let index = self.find(name)?;
        Ok(IndexInfo {
            version: self.version.version(),
            name: name.into(),
            column: index.path.join("."),
            index_type: index.kind,
            lance_type: index.lance_type.clone(),
            metric: index.metric,
            rows_indexed: index.rows() as u64,
            rows_unindexed: self.version.rows() - index.rows() as u64,
            recall: None,
        })
    }
}

fn extensible_kind(index: &ListedIndex) -> Result<IndexType> {
    let ListedIndex { name, lance_type, version, .. } = index;
    let cause = format_args!("colfmt cannot extend the index {name:?} ({lance_type})");
    index.kind.ok_or_else(|| Error::unsupported(cause).with_file(version.store()))
}

/// Whether a new index of `column` serves the purpose of `old`.
fn is_replaceable(old: &ListedIndex, column: &IndexedColumn, kind: IndexType) -> bool {
    let family = old.family().or(old.metric.map(|_| Family::Vector));
    old.path == column.path && family == Some(kind.family())
}

fn no_such_index(name: &str, version: &TableVersion) -> Error {
    let mut names: Vec<_> = version.indexes().into_iter().flatten().map(|it| it.name).collect();
    names.sort();
    names.dedup();
    let cause = format_args!("no index is called {name:?}; the table has {names:?}");
    Error::invalid(cause).with_file(version.store())
}
