//! A version's indexes as its manifest lists them, matched with its columns and fragments.

use std::cmp::Reverse;

use colfmt_common::Result;
use colfmt_lance::Field;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
use colfmt_vector::Metric;

use crate::column::VectorColumn;
use crate::format::{IVF_HNSW_SQ, IVF_PQ};

/// The hint under which a build records the search margin that it found to be enough.
pub(crate) const MARGIN_HINT: &str = "colfmt.patience";
/// The search margin for an index that records none.
const DEFAULT_MARGIN: f32 = 4.0;

/// All the entries that have one name.
pub(crate) struct ListedIndex {
    pub version: TableVersion,
    pub name: String,
    /// The names from the top-level column down to the indexed field.
    pub path: Vec<String>,
    /// Lance's name for its kind.
    pub lance_type: String,
    /// Whether colfmt can search it, and so extend it.
    pub is_supported: bool,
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
        let mut entries = version.indexes()?;
        let holds_addresses = version.indexes_hold_addresses()?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let list = |entries: &[IndexMetadata]| {
            let details = entries.iter().map(|entry| version.vector_details(entry));
            let details: Vec<_> = details.collect::<Result<_>>()?;
            let first = &entries[0];
            let vector = details[0].as_ref();
            let lance_type = vector.map_or(&first.details_type, |vector| &vector.kind);
            let is_uniform = entries.iter().zip(&details).all(|(entry, other)| {
                let both = vector.zip(other.as_ref());
                entry.fields == first.fields
                    && entry.format_version <= 1
                    && both.is_some_and(|(a, b)| a.kind == b.kind && a.metric == b.metric)
            });
            let is_known = [IVF_PQ, IVF_HNSW_SQ].contains(&lance_type.as_str());
            let recorded = details.iter().flatten().flat_map(|it| it.hints.get(MARGIN_HINT));
            let recorded =
                recorded.flat_map(|text| text.parse()).filter(|p| (1.0..1e3).contains(p));
            let mut listed = Self {
                version: version.clone(),
                name: first.name.clone(),
                path: path_to(&version.schema().fields, first.fields[0]).unwrap_or_default(),
                lance_type: short_name(lance_type),
                is_supported: is_known && is_uniform && holds_addresses,
                metric: vector.and_then(|vector| vector.metric.parse().ok()),
                search_margin: recorded.reduce(f32::max).unwrap_or(DEFAULT_MARGIN),
                segments: assign_fragments(entries, version),
            };
            // pylance also indexes lists of several vectors, and vectors of other types.
            listed.is_supported = listed.is_supported
                && listed.column().is_ok_and(|column| column.dimension.is_some());
            Ok(listed)
        };
        entries.chunk_by(|a, b| a.name == b.name).map(list).collect()
    }

    /// The column that it is on.
    pub fn column(&self) -> Result<VectorColumn> {
        let quoted = self.path.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
        VectorColumn::find(self.version.snapshot(), &quoted.collect::<Vec<_>>().join("."))
    }

    pub fn is_usable(&self) -> bool {
        self.is_supported && self.metric.is_some() && self.rows() > 0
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
