//! What the metadata that is already in memory says of columns, for those who plan a scan.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use colfmt_common::conform::conform;
use colfmt_common::nesting::item;

use super::Plan;
use crate::snapshot::FragmentEntry;

/// Most writers end a page at 1 MiB, and a reader holds it as stored and as decompressed.
const LEAF_BYTES: u64 = 2 << 20;
/// About what a reader of text or IPC holds.
const SOURCE_BYTES: u64 = 32 << 20;

/// A column's size and range, over all rows of a dataset.
#[derive(Debug)]
pub struct ColumnProfile {
    /// About how many bytes the files' values have once decoded.
    pub bytes: u64,
    /// For each file, pairs of a lower and an upper bound; every value lies within one pair.
    pub bounds: Option<Vec<ArrayRef>>,
}

impl ColumnProfile {
    /// Of the only column of `plan`, in the type that it gives.
    pub fn new(plan: &Plan) -> Self {
        let context = plan.context();
        let data_type = plan.schema.field(0).data_type();
        let stored = |entry| plan.columns_for(entry).0.pop();
        let bounds = |entry: &FragmentEntry| {
            let column = plan.columns_for(entry).0.pop()?;
            conform(&entry.fragment.bounds(column.index)?, data_type).ok()
        };
        let mut bytes = 0_u64;
        let mut unmeasured =
            plan.snapshot.fragments.iter().map(|it| it.rows().len()).sum::<usize>();
        let mut measured = 0;
        for entry in sample(plan) {
            let fragment = &entry.fragment;
            measured += entry.rows().len();
            unmeasured -= entry.rows().len();
            let Some(column) = stored(entry) else { continue };
            for rows in fragment.part_ranges() {
                let part = fragment.clone().part(rows, context.clone());
                bytes = bytes.saturating_add(part.decoded_bytes(&column));
            }
        }
        let guessed = bytes as f64 / measured.max(1) as f64 * unmeasured as f64;
        let bounds = plan.snapshot.fragments.iter().map(bounds).collect();
        Self { bytes: bytes.saturating_add(guessed as u64), bounds }
    }
}

/// About what a scan holds in memory, in the parts of the dataset that ask for most.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanProfile {
    /// For each row of a batch.
    pub row_bytes: u64,
    /// For the pages that one thread is decoding, however small its batches are.
    pub page_bytes: u64,
}

impl ScanProfile {
    /// Of the columns that `plan` gives.
    pub fn new(plan: &Plan) -> Self {
        let context = plan.context();
        let mut most = Self::default();
        if plan.snapshot.source.is_some() {
            most.page_bytes = SOURCE_BYTES;
        }
        for entry in sample(plan) {
            let (columns, _) = plan.columns_for(entry);
            for rows in entry.fragment.part_ranges() {
                let count = rows.len().max(1) as u64;
                let part = entry.fragment.clone().part(rows, context.clone());
                let mut all = 0_u64;
                let mut pages = 0;
                for column in &columns {
                    let bytes = part.decoded_bytes(column);
                    all = all.saturating_add(bytes);
                    pages += bytes.min(LEAF_BYTES * leaves(column.field.data_type()));
                }
                most.row_bytes = most.row_bytes.max(all / count);
                most.page_bytes = most.page_bytes.max(pages);
            }
        }
        most
    }
}

/// The fragments that are open, or else the one with most rows, which is opened to stand for all.
fn sample(plan: &Plan) -> Vec<&FragmentEntry> {
    let all = plan.snapshot.fragments.iter();
    let open: Vec<_> = all.clone().filter(|entry| entry.fragment.is_open()).collect();
    if open.is_empty() { Vec::from_iter(all.max_by_key(|it| it.rows().len())) } else { open }
}

fn leaves(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        other => item(other).map_or(1, |item| leaves(item.data_type())),
    }
}
