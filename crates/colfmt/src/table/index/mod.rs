//! Making, extending, listing and dropping a table's vector indexes.

mod buckets;
mod build;
mod options;
mod probe;

use std::sync::Arc;

use build::Build;
use colfmt_lance::table::Snapshot;
use colfmt_lance::vector::IVF_PQ;
use colfmt_vector::Metric;
pub use options::{IndexOptions, IndexType};

use super::{CompactionSummary, Table};
use crate::dataset::lance::open_version;
use crate::search::column::VectorColumn;
use crate::search::index::listing::Listed;
use crate::search::index::metric_of;
use crate::search::index::segment::Segment;
use crate::{Dataset, Error, ErrorKind, Result};

/// A segment is written again with new rows unless it has more than so many times as many. So an
/// index has few segments, and no row is encoded often.
const SEGMENT_RATIO: usize = 4;

/// An index of one version of a table.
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

/// A version, and its indexes.
struct Indexed {
    dataset: Dataset,
    version: Snapshot,
    indexes: Vec<Listed>,
}

impl Table {
    /// Makes a version that has an index of the vectors in `column`, which are fixed-size lists of
    /// floats. It takes the place of that column's vector index of the same name.
    pub fn create_index(&self, column: &str, options: IndexOptions) -> Result<IndexInfo> {
        let latest = self.indexed(self.folder.snapshot(&Default::default())?)?;
        let column = VectorColumn::find(&latest.dataset, column)?;
        let name = options.name.clone().unwrap_or_else(|| format!("{}_idx", column.path.join(".")));
        if name.is_empty() || name.starts_with("__") {
            return Err(Error::invalid("an index's name may not be empty or start with __"));
        }
        if let Ok(old) = latest.find(&name)
            && (old.path != column.path || old.metric.is_none())
        {
            let cause = format!("another index, of {:?}, is called {name:?}", old.path.join("."));
            return Err(Error::new(ErrorKind::AlreadyExists, cause).with_file(&self.folder));
        }
        let replaced = latest.find(&name).ok().and_then(|old| old.metric);
        let metric = options.metric.or(replaced).or(metric_of(&column)?);
        let options = IndexOptions { metric, ..options };
        let members = (0..latest.version.fragments().len()).collect();
        let created = Build::new(&column, members, &options)?.create(&name)?;
        let (version, recall) =
            created.ok_or_else(|| column.refuse("it has no vectors to index"))?;
        Ok(IndexInfo { recall: Some(recall), ..self.indexed(version)?.describe(&name)? })
    }

    /// Makes a version in which the index `name` covers every row, unless it does already.
    ///
    /// New rows are encoded with what the index has learnt; if they are a fifth of all or more, it
    /// is trained again. Of the `options`, only the memory limit, threads and progress apply.
    pub fn extend_index(&self, name: &str, options: IndexOptions) -> Result<IndexInfo> {
        let latest = self.indexed(self.folder.snapshot(&Default::default())?)?;
        let index = latest.find(name)?;
        let (Some(kind), metric @ Some(_)) = (type_of(index), index.metric) else {
            let cause = format!("colfmt cannot extend the index {name:?} ({})", index.lance_type);
            return Err(Error::unsupported(cause).with_file(&self.folder));
        };
        let mut new_rows = latest.dataset.0.rows - index.rows();
        if new_rows == 0 {
            return latest.describe(name);
        }
        let mut kept = &index.segments[..];
        while let [others @ .., smallest] = kept
            && smallest.rows <= new_rows * SEGMENT_RATIO
        {
            (kept, new_rows) = (others, new_rows + smallest.rows);
        }
        let is_new = |at: &usize| kept.iter().all(|it| it.members.binary_search(at).is_err());
        let members = (0..latest.version.fragments().len()).filter(is_new).collect();
        let column = index.column(&latest.dataset)?;
        let options = IndexOptions { kind, metric, partitions: None, ..options };
        let build = Build::new(&column, members, &options)?;
        let (version, recall) = match kept.first() {
            Some(largest) => {
                let model = Segment::open(index, largest, &column, &Arc::default())?.model;
                let kept: Vec<_> = kept.iter().map(|segment| &segment.entry).collect();
                (build.extend(index, &model, &kept)?, None)
            }
            None => match build.create(name)? {
                Some((version, recall)) => (version, Some(recall)),
                None => return latest.describe(name),
            },
        };
        Ok(IndexInfo { recall, ..self.indexed(version)?.describe(name)? })
    }

    /// Makes a version without the index `name`, of whatever type, and returns its number.
    pub fn drop_index(&self, name: &str) -> Result<u64> {
        let latest = self.folder.snapshot(&Default::default())?;
        let names: Vec<_> = latest.indexes()?.into_iter().map(|index| index.name).collect();
        match names.iter().any(|other| other == name) {
            true => Ok(latest.drop_index(name)?.version()),
            false => Err(no_such_index(name, &latest)),
        }
    }

    /// The indexes of the latest version, by name.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        let latest = self.indexed(self.folder.snapshot(&Default::default())?)?;
        latest.indexes.iter().map(|index| latest.describe(&index.name)).collect()
    }

    /// Extends the vector indexes that a compaction has moved rows out of.
    pub(super) fn mend_indexes(&self, mut done: CompactionSummary) -> Result<CompactionSummary> {
        let compacted = done.version;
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

    fn indexed(&self, version: Snapshot) -> Result<Indexed> {
        let dataset = open_version(version.clone(), &self.options)?;
        Ok(Indexed { indexes: Listed::all(&dataset, &version)?, dataset, version })
    }
}

impl Indexed {
    fn find(&self, name: &str) -> Result<&Listed> {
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
            rows_unindexed: self.dataset.num_rows() - index.rows() as u64,
            recall: None,
        })
    }
}

fn type_of(index: &Listed) -> Option<IndexType> {
    let known = if index.lance_type == IVF_PQ { IndexType::IvfPq } else { IndexType::Hnsw };
    index.is_supported.then_some(known)
}

fn no_such_index(name: &str, version: &Snapshot) -> Error {
    let mut names: Vec<_> = version.indexes().into_iter().flatten().map(|it| it.name).collect();
    names.sort();
    names.dedup();
    let cause = format_args!("no index is called {name:?}; the table has {names:?}");
    Error::invalid(cause).with_file(version.folder())
}
