//! A version's indexes as its manifest lists them, matched with its columns and fragments.

use std::cmp::Reverse;

use colfmt_common::Result;
use colfmt_lance::Field;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
use colfmt_vector::Metric;

use crate::options::{Family, IndexType};
use crate::{scalar, text, vector};

/// All the entries that have one name.
pub(crate) struct ListedIndex {
    pub version: TableVersion,
    pub name: String,
    /// The names from the top-level column down to the indexed field.
    pub path: Vec<String>,
    /// Lance's name for its kind.
    pub lance_type: String,
    /// Its type, if colfmt can use it, and so extend it.
    pub kind: Option<IndexType>,
    /// Set for a vector index.
    pub metric: Option<Metric>,
    pub search_margin: f32,
    /// The largest first.
    pub segments: Vec<ListedSegment>,
}

pub(crate) struct ListedSegment {
    pub entry: IndexMetadata,
    /// The positions of the fragments that it answers for, ascending.
    pub fragments: Vec<usize>,
    /// Their live rows.
    pub rows: usize,
}

impl ListedIndex {
    pub fn all(version: &TableVersion) -> Result<Vec<Self>> {
        Self::of_kinds(version, |_| true)
    }

    /// Those whose details have a type that `is_wanted`.
    pub fn of_kinds(version: &TableVersion, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        let mut entries = version.indexes()?;
        entries.retain(|entry| is_wanted(&entry.details_type));
        let can_use = version.can_use_indexes()?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let list = |entries: &[IndexMetadata]| {
            let first = &entries[0];
            let mut listed = Self {
                version: version.clone(),
                name: first.name.clone(),
                path: path_to(&version.schema().fields, first.fields[0]).unwrap_or_default(),
                lance_type: short_name(&first.details_type),
                kind: None,
                metric: None,
                search_margin: 0.0,
                segments: assign_fragments(entries, version),
            };
            scalar::recognize(&mut listed);
            text::recognize(&mut listed);
            vector::recognize(&mut listed)?;
            let is_uniform = (entries.iter())
                .all(|it| it.fields == first.fields && it.details_type == first.details_type);
            listed.kind = listed.kind.filter(|_| is_uniform && can_use);
            Ok(listed)
        };
        entries.chunk_by(|a, b| a.name == b.name).map(list).collect()
    }

    /// What it is for, if colfmt can use it.
    pub fn family(&self) -> Option<Family> {
        self.kind.map(IndexType::family)
    }

    /// Whether it is of that family, and covers any row.
    pub fn is_usable(&self, family: Family) -> bool {
        self.family() == Some(family) && self.rows() > 0
    }

    /// How many live rows it covers.
    pub fn rows(&self) -> usize {
        self.segments.iter().map(|segment| segment.rows).sum()
    }

    /// The positions of the fragments that it covers, ascending.
    pub fn fragments(&self) -> Vec<usize> {
        let mut all: Vec<_> = self.segments.iter().flat_map(|it| &it.fragments).copied().collect();
        all.sort_unstable();
        all
    }
}

/// Gives each fragment to the first of `entries` that covers it.
fn assign_fragments(entries: &[IndexMetadata], version: &TableVersion) -> Vec<ListedSegment> {
    let empty =
        |entry: &IndexMetadata| ListedSegment { entry: entry.clone(), fragments: vec![], rows: 0 };
    let mut segments: Vec<_> = entries.iter().map(empty).collect();
    for (position, fragment) in version.fragments().iter().enumerate() {
        let owner = segments.iter_mut().find(|it| it.entry.fragments.contains(fragment.id()));
        if let Some(segment) = owner {
            segment.fragments.push(position);
            segment.rows += version.snapshot().fragments[position].rows().len();
        }
    }
    segments.sort_by_key(|segment| Reverse(segment.rows));
    segments
}

/// The rows of the fragments at these ascending positions.
pub(crate) fn rows_of(snapshot: &Snapshot, fragments: &[usize]) -> Selection {
    Selection::from_ranges(snapshot.rows, fragments.iter().map(|&at| snapshot.fragments[at].rows()))
}

fn path_to(fields: &[Field], id: i32) -> Option<Vec<String>> {
    fields.iter().find_map(|field| {
        let below = if field.id == id { Vec::new() } else { path_to(&field.children, id)? };
        Some([vec![field.name.clone()], below].concat())
    })
}

/// `BTree` for `/lance.table.BTreeIndexDetails`.
fn short_name(kind: &str) -> String {
    kind.rsplit('.').next().unwrap_or(kind).trim_end_matches("IndexDetails").into()
}
