//! What a loader learns of its dataset once: the wanted rows of each row group, and their weight.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use colfmt_common::keys::widen_keys;
use colfmt_common::metadata::{self, RowChange};
use colfmt_common::threads::map_parallel;
use colfmt_scan::context::ScanContext;
use colfmt_scan::layout_stats::{LayoutStats, LeafLayout, RowGroupLayout, Seek};
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Snapshot};
use twox_hash::XxHash64;

use super::weight;
use colfmt_common::{Error, Result};

/// So many remote reads wait side by side.
const REMOTE_READS: usize = 12;
/// The `random-access` profile has pages of under half this size.
const SMALL_PAGE_BYTES: u64 = 32 << 10;

pub(crate) struct RowGroups {
    /// How the columns are read. Views would keep whole pages alive, so it has none.
    pub plan: Plan,
    /// How the columns come out.
    pub schema: SchemaRef,
    /// Those that have wanted rows, in the dataset's order.
    pub groups: Vec<RowGroup>,
    pub rows: usize,
    pub is_remote: bool,
}

/// A row group, or a Lance fragment.
pub(crate) struct RowGroup {
    pub entry: usize,
    /// Its stored rows within the member.
    pub stored: Range<usize>,
    /// Those of them that are live and match the filter.
    pub wanted: Selection,
    pub row_weight: u64,
    /// See [`weight::rows_per_cut`].
    pub rows_per_cut: usize,
    pub seek: Seek,
    /// Whether any row can be read without many others.
    pub has_random_access: bool,
}

impl RowGroup {
    pub fn new(entry: usize, layout_stats: RowGroupLayout, wanted: Selection) -> Self {
        Self {
            entry,
            row_weight: weight::of_row(&layout_stats),
            rows_per_cut: weight::rows_per_cut(&layout_stats, wanted.count()),
            seek: layout_stats.leaves.iter().map(|leaf| leaf.seek).max().unwrap_or(Seek::Row),
            has_random_access: layout_stats
                .leaves
                .iter()
                .all(|leaf| has_random_access(leaf, layout_stats.rows.len())),
            stored: layout_stats.rows,
            wanted,
        }
    }
}

fn has_random_access(leaf: &LeafLayout, rows: usize) -> bool {
    let bytes = leaf.uncompressed_bytes.unwrap_or(leaf.stored_bytes);
    let is_fine = |pages: u64| bytes / pages.max(1) <= SMALL_PAGE_BYTES || pages * 4 >= rows as u64;
    leaf.seek == Seek::Row
        || (leaf.seek == Seek::Index && leaf.pages.is_some_and(|(pages, _)| is_fine(pages)))
}

/// Hashes of all that the order depends on in the dataset.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint {
    /// The files' metadata and partition values.
    pub files: u64,
    pub columns: u64,
    /// Which rows are wanted.
    pub rows: u64,
}

/// Takes numbers and bytes alike on every machine.
#[derive(Default)]
pub(crate) struct Digest(XxHash64);

impl Digest {
    pub fn number(&mut self, number: u64) {
        self.0.write(&number.to_le_bytes());
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.number(bytes.as_ref().len() as u64);
        self.0.write(bytes.as_ref());
    }

    pub fn finish(&self) -> u64 {
        self.0.finish()
    }
}

impl RowGroups {
    pub fn new(
        snapshot: &Arc<Snapshot>,
        scan: &ScanOptions,
        batch_size: usize,
    ) -> Result<(Self, Fingerprint)> {
        snapshot.check_random_access("a loader")?;
        let asked = Plan::new(snapshot, scan)?;
        let context = asked.context();
        let schema = with_keys_for(batch_size, &asked.schema);
        let matching = asked.matching_rows(&context)?;
        let mut with_offsets = scan.clone();
        with_offsets.projection.views = Some(false);
        let mut plan = Plan::new(snapshot, &with_offsets)?;
        plan.schema = with_keys_for(batch_size, &plan.schema);
        let fragments = &plan.snapshot.fragments;
        let is_remote = fragments.iter().any(|entry| entry.fragment.is_remote());
        let each =
            map_parallel((0..fragments.len()).collect(), readers(is_remote, &context), |at| {
                let with_file = |error: Error| error.with_file(fragments[at].fragment.name());
                groups_of(&plan, at, &matching, &context).map_err(with_file)
            })?;
        let (identities, groups): (Vec<u64>, Vec<Vec<RowGroup>>) = each.into_iter().unzip();
        let groups: Vec<RowGroup> = groups.into_iter().flatten().collect();
        let rows = matching.count();
        let row_groups = Self { plan: plan.of_rows(matching), schema, groups, rows, is_remote };
        let fingerprint = row_groups.fingerprint(&identities);
        Ok((row_groups, fingerprint))
    }

    /// About how many bytes the wanted rows have in memory.
    pub fn weight(&self) -> u64 {
        let weights = self
            .groups
            .iter()
            .map(|group| group.row_weight.saturating_mul(group.wanted.count() as u64));
        weights.fold(0, u64::saturating_add)
    }

    /// Whether random rows are best read from the files themselves: all at once, or one by one.
    pub fn is_cheap_to_take(&self, memory_limit: usize) -> bool {
        self.weight() <= memory_limit as u64 / 2
            || self.groups.iter().all(|group| group.has_random_access)
    }

    /// How many threads read.
    pub fn readers(&self, context: &ScanContext) -> usize {
        readers(self.is_remote, context)
    }

    /// The files' sizes and times of change, or their ETags.
    pub fn stamps(&self) -> Result<u64> {
        let mut digest = Digest::default();
        for file in self.plan.snapshot.fragments.iter().filter_map(FragmentEntry::file) {
            digest
                .bytes(file.version().map_err(|error| Error::from(error).with_file(file.name()))?);
        }
        Ok(digest.finish())
    }

    fn fingerprint(&self, identities: &[u64]) -> Fingerprint {
        let [mut files, mut columns, mut rows]: [Digest; 3] = Default::default();
        identities.iter().for_each(|&identity| files.number(identity));
        self.schema.fields().iter().for_each(|field| columns.bytes(field.name()));
        if let Some(sql) = self.plan.expressions() {
            columns.bytes(sql);
        }
        for group in &self.groups {
            let weights = [group.row_weight, group.rows_per_cut as u64, group.seek as u64];
            weights.into_iter().for_each(|number| columns.number(number));
            rows.number(group.entry as u64);
            for end in group.wanted.ranges().flat_map(|run| [run.start, run.end]) {
                rows.number((group.stored.start + end) as u64);
            }
        }
        Fingerprint { files: files.finish(), columns: columns.finish(), rows: rows.finish() }
    }
}

fn with_keys_for(rows: usize, schema: &Schema) -> SchemaRef {
    Arc::new(metadata::with_rows(&widen_keys(schema, rows), RowChange::Subset))
}

fn readers(is_remote: bool, context: &ScanContext) -> usize {
    context.threads().max(if is_remote { REMOTE_READS } else { 1 })
}

/// The member's identity, and its groups that have any of the dataset's `matching` rows.
fn groups_of(
    plan: &Plan,
    position: usize,
    matching: &Selection,
    context: &Arc<ScanContext>,
) -> Result<(u64, Vec<RowGroup>)> {
    let entry = &plan.snapshot.fragments[position];
    let LayoutStats { identity, groups } =
        entry.fragment.layout_stats(&plan.columns_for(entry).0, context)?;
    let wanted = entry.fragment.live()?.narrow(&matching.slice(entry.rows()));
    let groups = groups.into_iter().filter_map(|group| {
        let wanted = Some(wanted.slice(group.rows.clone())).filter(|rows| !rows.is_none())?;
        Some(RowGroup::new(position, group, wanted))
    });
    Ok((identify(entry, &identity), groups.collect()))
}

fn identify(entry: &FragmentEntry, identity: &[u8]) -> u64 {
    let mut digest = Digest::default();
    digest.bytes(identity);
    for (key, value) in entry.partition.iter().skip(entry.outer_keys) {
        digest.bytes(key);
        value.iter().for_each(|value| digest.bytes(value));
    }
    digest.finish()
}
