//! Nearest-neighbour search over any snapshot, and the vector indexes of a table.
//!
//! ```text
//! column    vectors as slices of floats       segment   one segment, ready to be searched
//! search    which rows go through an index    format    Lance's index files
//! index     the search of one index           verify    a segment against its table
//! build     training and writing a segment
//! ```

mod buckets;
mod build;
mod column;
mod format;
mod index;
mod probe;
mod search;
mod segment;
mod verify;

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
pub(crate) use index::VectorIndexes;
pub(crate) use search::VectorPlan;
pub use search::VectorQuery;
pub(crate) use verify::check;

use self::build::IndexBuilder;
use self::column::VectorColumn;
use self::format::Layout;
use self::segment::Segment;
use crate::column::quoted;
use crate::job::{Built, IndexJob};
use crate::listing::{ListedIndex, rows_of};
use crate::options::IndexOptions;

/// The hint under which a build records the search margin that it found to be enough.
const MARGIN_HINT: &str = "colfmt.patience";
/// The search margin for an index that records none.
const DEFAULT_MARGIN: f32 = 4.0;

/// Fills in what the manifest says of `index`, if that is a vector index.
pub(crate) fn recognize(index: &mut ListedIndex) -> Result<()> {
    let details = index.segments.iter().map(|it| index.version.vector_details(&it.entry));
    let details: Vec<_> = details.collect::<Result<_>>()?;
    let Some(first) = &details[0] else { return Ok(()) };
    let is_uniform = index.segments.iter().zip(&details).all(|(segment, other)| {
        segment.entry.format_version <= 1
            && other.as_ref().is_some_and(|it| it.kind == first.kind && it.metric == first.metric)
    });
    let recorded = details.iter().flatten().flat_map(|it| it.hints.get(MARGIN_HINT));
    let recorded = recorded.flat_map(|text| text.parse()).filter(|p| (1.0..1e3).contains(p));
    index.search_margin = recorded.reduce(f32::max).unwrap_or(DEFAULT_MARGIN);
    index.metric = first.metric.parse().ok();
    index.lance_type.clone_from(&first.kind);
    // pylance also indexes lists of several vectors, and vectors of other types.
    let is_readable = column_of(&index.version, &index.path).is_ok();
    let layout = Layout::find(|layout| layout.name == first.kind).ok();
    let is_usable = is_uniform && is_readable && index.metric.is_some();
    index.kind = layout.filter(|_| is_usable).map(|layout| layout.kind);
    Ok(())
}

/// Commits the segment of `job`. An extension that finds no vector commits nothing.
pub(crate) fn build(job: &IndexJob) -> Result<Option<Built>> {
    let mut column = VectorColumn::find(job.version.snapshot(), &job.column.name)?;
    let options = match job.extended {
        Some(old) => IndexOptions { metric: old.metric, partitions: None, ..job.options.clone() },
        None => {
            let replaced = job.replaced.and_then(|old| old.metric);
            let searched_by = index::metric_of(&column, [job.version].into_iter())?;
            let metric = job.options.metric.or(replaced).or(searched_by);
            IndexOptions { metric, ..job.options.clone() }
        }
    };
    if let Some((old, largest)) = job.extended.zip(job.kept.first()) {
        let model = Segment::open(old, largest, &column, &Arc::default())?.model;
        column.dimension = Some(model.dimension());
        let builder = IndexBuilder::new(job, &column, model.dimension(), &options);
        let kept: Vec<_> = job.kept.iter().map(|segment| &segment.entry).collect();
        return Ok(Some(Built { version: builder.extend(old, &model, &kept)?, recall: None }));
    }
    if !column.is_fixed_size {
        column.dimension = column.first_length(&rows_of(&column.snapshot, &job.fragments))?;
    }
    let create = |dimension| IndexBuilder::new(job, &column, dimension, &options).create(job.name);
    match column.dimension.map(create).transpose()?.flatten() {
        Some((version, recall)) => Ok(Some(Built { version, recall: Some(recall) })),
        None if job.extended.is_some() => Ok(None),
        None => Err(column.refuse("it has no vectors to index")),
    }
}

/// Whether `index` may hold a vector that the table no longer has. When pylance replaces a
/// fragment's vectors, it uncovers the fragment and leaves no other trace in the manifest.
pub(crate) fn has_dead_entries(index: &ListedIndex) -> bool {
    let is_dead = |listed| {
        let column = column_of(&index.version, &index.path)?;
        Segment::open(index, listed, &column, &Arc::default())?.has_dead_entries()
    };
    let is_cleared = |entry: &IndexMetadata| entry.fragments.is_empty() && entry.files.is_empty();
    let mut stored = index.segments.iter().filter(|listed| !is_cleared(&listed.entry));
    stored.any(|listed| is_dead(listed).unwrap_or(true))
}

fn column_of(version: &TableVersion, path: &[String]) -> Result<VectorColumn> {
    VectorColumn::find(version.snapshot(), &quoted(path))
}
