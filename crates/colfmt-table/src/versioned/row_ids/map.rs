//! From the row ids in an index to row addresses, which are `fragment << 32 | offset`.
//!
//! An updated row keeps its stable id, so an index may have an outdated entry under the id of a
//! live row. That row is then in a fragment that the index does not cover, and the map gives nothing.

use std::sync::Arc;

use colfmt_common::{Result, ensure};
use roaring::RoaringBitmap;

use super::runs::RowIds;
use crate::versioned::fragment::TableFragment;
use crate::versioned::index::IndexMetadata;
use crate::versioned::messages::Manifest;
use crate::versioned::support::{SPILLED_ROW_IDS, STABLE_ROW_IDS};
use crate::versioned::table_version::TableVersion;
use crate::versioned::vector_details::LIST_DETAILS_TYPE;

/// The kinds of index that hold stable ids where a table has them, each with the last version of
/// its format that does. All others hold addresses in any table.
const KINDS_WITH_IDS: [(&str, i32); 7] = [
    (".BTreeIndexDetails", 0),
    (".BitmapIndexDetails", 0),
    (".InvertedIndexDetails", 3),
    (".LabelListIndexDetails", 1),
    (".NGramIndexDetails", 0),
    (".VectorIndexDetails", 2),
    (LIST_DETAILS_TYPE, 1),
];

/// Whether an index would hold stable ids, in a table that has them.
pub(in crate::versioned) fn holds_stable_ids(details_type: &str, format_version: i32) -> bool {
    KINDS_WITH_IDS
        .iter()
        .any(|&(kind, last)| details_type.ends_with(kind) && format_version <= last)
}

/// Live rows whose ids and addresses both count up.
#[derive(Clone, Copy)]
struct Run {
    id: u64,
    address: u64,
    rows: u32,
}

/// The live rows of a version, ascending by stable id.
#[derive(Clone)]
pub(in crate::versioned) struct LiveRows(Arc<[Run]>);

/// Tells where the rows are that one segment of an index names.
#[derive(Clone)]
pub struct RowIdMap {
    covered: RoaringBitmap,
    stable: Option<LiveRows>,
}

impl RowIdMap {
    /// Whether the segment's ids are addresses already.
    pub fn is_identity(&self) -> bool {
        self.stable.is_none()
    }

    /// The address of a row, if it is in a fragment that the segment covers. That fragment may be
    /// gone, or the row deleted.
    pub fn address(&self, id: u64) -> Option<u64> {
        let address = match &self.stable {
            None => id,
            Some(LiveRows(runs)) => {
                let run = runs[..runs.partition_point(|run| run.id <= id)].last()?;
                (id - run.id < run.rows.into()).then(|| run.address + (id - run.id))?
            }
        };
        self.covered.contains((address >> 32) as u32).then_some(address)
    }
}

impl Manifest {
    pub fn has_stable_row_ids(&self) -> bool {
        self.reader_flags & STABLE_ROW_IDS != 0
    }
}

impl TableVersion {
    /// Whether its rows keep their ids when they move.
    pub fn has_stable_row_ids(&self) -> bool {
        self.manifest().has_stable_row_ids()
    }

    pub(in crate::versioned) fn has_row_ids_in_files(&self) -> bool {
        self.manifest().reader_flags & SPILLED_ROW_IDS != 0
    }

    /// Where the rows are that a segment names.
    pub fn row_id_map(&self, segment: &IndexMetadata) -> Result<RowIdMap> {
        let is_stable = self.has_stable_row_ids()
            && holds_stable_ids(&segment.details_type, segment.format_version);
        let stable = is_stable.then(|| self.live_rows_by_id()).transpose()?;
        Ok(RowIdMap { covered: segment.fragments.clone(), stable })
    }

    pub(super) fn live_rows_by_id(&self) -> Result<LiveRows> {
        if let Some(known) = self.live_rows.get() {
            return Ok(known.clone());
        }
        let each = self.store().for_each(self.fragments().iter().collect(), |it| it.live_runs());
        let sorted = each.and_then(|each| {
            let mut runs = each.concat();
            runs.sort_unstable_by_key(|run| run.id);
            for pair in runs.windows(2) {
                let is_apart = pair[1].id - pair[0].id >= pair[0].rows.into();
                ensure!(is_apart, "two rows have the id {}", pair[1].id);
            }
            Ok(LiveRows(runs.into()))
        });
        let sorted = self.file.placed(sorted)?;
        Ok(self.live_rows.get_or_init(|| sorted).clone())
    }
}

impl TableFragment {
    /// The ids that a vector or full-text index has for its rows.
    pub fn row_ids(&self) -> Result<RowIds> {
        match self.entry.row_ids {
            Some(_) => {
                RowIds::decode(&self.entry).map_err(|e| e.with_file(&self.table_schema.store))
            }
            None => Ok(RowIds::addresses(&self.entry)),
        }
    }

    fn live_runs(&self) -> Result<Vec<Run>> {
        let deleted = self.deleted()?;
        let mut runs = Vec::new();
        for (offsets, first) in RowIds::decode(&self.entry)?.runs() {
            let mut start = offsets.start;
            for end in deleted.range(offsets.clone()).chain([offsets.end]) {
                if start < end {
                    let id = first + u64::from(start - offsets.start);
                    let address = self.entry.id << 32 | u64::from(start);
                    runs.push(Run { id, address, rows: end - start });
                }
                start = end.saturating_add(1);
            }
        }
        Ok(runs)
    }
}
