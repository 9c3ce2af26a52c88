//! Making, extending, listing and dropping a table's vector indexes.

use std::sync::Arc;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_table::Version;
use colfmt_table::versioned::{TableStore, TableVersion};
use colfmt_vector::Metric;

use crate::build::IndexBuilder;
use crate::column::VectorColumn;
use crate::format::IVF_PQ;
use crate::index::metric_of;
use crate::listing::ListedIndex;
use crate::options::{IndexOptions, IndexType};
use crate::segment::Segment;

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
    /// Its type, if colfmt searches through it. Others, such as pylance's B-trees, are only kept.
    pub index_type: Option<IndexType>,
    /// What Lance calls its type, such as `IVF_HNSW_SQ`.
    pub lance_type: String,
    /// The metric of a vector index.
    pub metric: Option<Metric>,
    /// How many rows it covers.
    pub rows_indexed: u64,
    /// How many rows came later, and are searched without it.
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

    /// Makes a version that has an index of the vectors in `column`.
    pub fn create(&self, column: &str, options: IndexOptions) -> Result<IndexInfo> {
        let column = VectorColumn::find(self.version.snapshot(), column)?;
        let name = options.name.clone().unwrap_or_else(|| format!("{}_idx", column.path.join(".")));
        if name.is_empty() || name.starts_with("__") {
            return Err(Error::invalid("an index's name may not be empty or start with __"));
        }
        if let Ok(old) = self.find(&name)
            && (old.path != column.path || old.metric.is_none())
        {
            let cause = format!("another index, of {:?}, is called {name:?}", old.path.join("."));
            return Err(Error::new(ErrorKind::AlreadyExists, cause).with_file(self.version.store()));
        }
        let replaced = self.find(&name).ok().and_then(|old| old.metric);
        let metric =
            options.metric.or(replaced).or(metric_of(&column, [&self.version].into_iter())?);
        let options = IndexOptions { metric, ..options };
        let fragments = (0..self.version.fragments().len()).collect();
        let created =
            IndexBuilder::new(&self.version, &column, fragments, &options)?.create(&name)?;
        let (version, recall) =
            created.ok_or_else(|| column.refuse("it has no vectors to index"))?;
        Ok(IndexInfo { recall: Some(recall), ..Self::of(version)?.describe(&name)? })
    }

    /// Makes a version in which the index `name` covers every row, unless it does already.
    pub fn extend(&self, name: &str, options: IndexOptions) -> Result<IndexInfo> {
        let index = self.find(name)?;
        let (Some(kind), metric @ Some(_)) = (type_of(index), index.metric) else {
            let cause = format!("colfmt cannot extend the index {name:?} ({})", index.lance_type);
            return Err(Error::unsupported(cause).with_file(self.version.store()));
        };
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
        let is_new = |at: &usize| kept.iter().all(|it| it.fragments.binary_search(at).is_err());
        let fragments = (0..self.version.fragments().len()).filter(is_new).collect();
        let column = index.column()?;
        let options = IndexOptions { kind, metric, partitions: None, ..options };
        let build = IndexBuilder::new(&self.version, &column, fragments, &options)?;
        let (version, recall) = match kept.first() {
            Some(largest) => {
                let model = Segment::open(index, largest, &column, &Arc::default())?.model;
                let kept: Vec<_> = kept.iter().map(|segment| &segment.entry).collect();
                (build.extend(index, &model, &kept)?, None)
            }
            None => match build.create(name)? {
                Some((version, recall)) => (version, Some(recall)),
                None => return self.describe(name),
            },
        };
        Ok(IndexInfo { recall, ..Self::of(version)?.describe(name)? })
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
            index_type: type_of(index),
            lance_type: index.lance_type.clone(),
            metric: index.metric,
            rows_indexed: index.rows() as u64,
            rows_unindexed: self.version.rows() - index.rows() as u64,
            recall: None,
        })
    }
}

fn type_of(index: &ListedIndex) -> Option<IndexType> {
    let known = if index.lance_type == IVF_PQ { IndexType::IvfPq } else { IndexType::Hnsw };
    index.is_supported.then_some(known)
}

fn no_such_index(name: &str, version: &TableVersion) -> Error {
    let mut names: Vec<_> = version.indexes().into_iter().flatten().map(|it| it.name).collect();
    names.sort();
    names.dedup();
    let cause = format_args!("no index is called {name:?}; the table has {names:?}");
    Error::invalid(cause).with_file(version.store())
}
