//! A dataset's scalar indexes, as the planner asks them. Nothing is read until a filter needs it.

use std::sync::{Arc, OnceLock};

use colfmt_common::{ErrorKind, Result};
use colfmt_expr::bound::FilterNode;
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::row_index::{Alternative, Answer, IndexLister, IndexSegment, RowIndex};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Origin};
use colfmt_table::open::LazySnapshot;
use colfmt_table::versioned::TableVersion;

use super::{Segment, counted};
use crate::column::IndexedColumn;
use crate::listing::{ListedIndex, rows_of};
use crate::options::{Family, IndexType};

/// The indexes that no filter uses, by how their details' types end.
const SEARCH_INDEXES: [&str; 2] = [".VectorIndexDetails", ".InvertedIndexDetails"];
const UNREADABLE: Answer = Answer::PassedOver("colfmt does not read its format");

/// Where a table's rows lie among those of a dataset.
#[derive(Clone, Copy)]
struct Place {
    before: usize,
    after: usize,
}

impl Place {
    fn widen(self, rows: Selection) -> Selection {
        match self {
            Self { before: 0, after: 0 } => rows,
            Self { before, after } => {
                Selection::concat(&[Selection::none(before), rows, Selection::none(after)])
            }
        }
    }
}

/// Lets the filters of `dataset` use the indexes of its Lance tables.
pub fn attach_indexes(dataset: &LazySnapshot) {
    let Some(snapshot) = dataset.known_snapshot() else { return };
    let place = |entries: &[FragmentEntry]| {
        let Origin::Table(table, 0) = entries[0].origin else { return None };
        let version = dataset.tables().get(table)?.lance()?;
        let own = version.snapshot();
        let before = entries[0].first_row;
        let after = snapshot.rows.checked_sub(before)?.checked_sub(own.rows)?;
        (entries.len() == own.fragments.len()).then(|| (version.clone(), Place { before, after }))
    };
    let by_table = snapshot.fragments.chunk_by(|a, b| a.table() == b.table());
    let tables: Vec<_> = by_table.filter_map(place).collect();
    if !tables.is_empty() {
        snapshot.indexes.get_or_init(|| lister(tables, dataset.opener().settings.session.cache()));
    }
}

/// The indexes of one version, for the snapshot of its own rows.
pub fn list_indexes(version: &TableVersion, cache: &Arc<Cache>) -> IndexLister {
    lister(vec![(version.clone(), Place { before: 0, after: 0 })], cache)
}

fn lister(tables: Vec<(TableVersion, Place)>, cache: &Arc<Cache>) -> IndexLister {
    let cache = cache.clone();
    let known = OnceLock::<Arc<[IndexSegment]>>::new();
    Arc::new(move || {
        // Nothing is read while the cell is being filled: a child process could wait for good.
        if let Some(known) = known.get() {
            return Ok(known.clone());
        }
        let mut segments = Vec::new();
        for (version, place) in &tables {
            let is_wanted = |details: &str| !SEARCH_INDEXES.iter().any(|it| details.ends_with(it));
            let mut indexes = ListedIndex::of_kinds(version, is_wanted)?;
            indexes.sort_by_key(|index| index.kind != Some(IndexType::BTree));
            segments.extend(indexes.into_iter().flat_map(|it| segments_of(it, *place, &cache)));
        }
        Ok(known.get_or_init(|| segments.into()).clone())
    })
}

fn segments_of(index: ListedIndex, place: Place, cache: &Arc<Cache>) -> Vec<IndexSegment> {
    let index = Arc::new(index);
    let snapshot = index.version.snapshot();
    let Ok(column) = IndexedColumn::at(snapshot, &index.path) else { return Vec::new() };
    let segment = |position: usize| IndexSegment {
        name: index.name.clone(),
        path: index.path.clone(),
        data_type: column.field.data_type().clone(),
        rows: place.widen(rows_of(snapshot, &index.segments[position].fragments)),
        index: match index.family() {
            Some(Family::Scalar) => Box::new(LazySegment {
                index: index.clone(),
                position,
                place,
                cache: cache.clone(),
                open: OnceLock::new(),
            }),
            _ => Box::new(Foreign),
        },
    };
    (0..index.segments.len()).map(segment).collect()
}

/// An index that only pylance uses.
struct Foreign;

impl RowIndex for Foreign {
    fn look_up(&self, _: &FilterNode, _: Alternative, _: &IoCounter) -> Result<Answer> {
        Ok(UNREADABLE)
    }
}

struct LazySegment {
    index: Arc<ListedIndex>,
    position: usize,
    place: Place,
    cache: Arc<Cache>,
    /// `None` is for one whose files turn out to be in a format that colfmt does not read.
    open: OnceLock<Option<Segment>>,
}

impl LazySegment {
    fn open(&self, context: &Arc<ScanContext>) -> Result<Option<&Segment>> {
        if let Some(known) = self.open.get() {
            return Ok(known.as_ref());
        }
        let listed = &self.index.segments[self.position];
        let segment = match Segment::open(&self.index, listed, &self.cache, context) {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            segment => Some(segment?),
        };
        Ok(self.open.get_or_init(|| segment).as_ref())
    }
}

impl RowIndex for LazySegment {
    fn look_up(
        &self,
        test: &FilterNode,
        alternative: Alternative,
        counter: &IoCounter,
    ) -> Result<Answer> {
        let answer = counted(counter, |context| match self.open(context)? {
            Some(segment) => segment.look_up(test, alternative, context),
            None => Ok(UNREADABLE),
        });
        match answer {
            Ok(Answer::Exactly(rows)) => Ok(Answer::Exactly(self.place.widen(rows))),
            Ok(Answer::AtMost(rows)) => Ok(Answer::AtMost(self.place.widen(rows))),
            // A scan can read long values a few at a time, but a page has to be whole.
            Err(error) if error.kind() == ErrorKind::Limit => {
                Ok(Answer::PassedOver("reading it would pass a limit"))
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(UNREADABLE),
            other => other,
        }
    }
}
