//! A part of a Parquet file, as the scan pipeline sees it: what it costs, and its readers.

use std::sync::Arc;

use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
use colfmt_core::metadata::PhysicalType;
use colfmt_expr::Condition;
use colfmt_scan::PruningStage;
use colfmt_scan::fragment::PruneResult;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Part, Purpose};
use colfmt_scan::selection::Selection;

use crate::read::ParquetPart;
use crate::read::assemble::{Assembler, FieldPlan};
use crate::read::leaf::LeafReader;
use crate::read::pages::{PageCache, PageReader};
use crate::read::plan::{ChunkPlan, LeafPlan};

/// The decompressed pages that a part keeps between a filter's reading and the output's.
const PAGE_CACHE_BYTES: u64 = 64 << 20;

impl ParquetPart {
    fn field_plan(&self, request: &ColumnRequest, leaves: &mut Vec<LeafPlan>) -> Result<FieldPlan> {
        let column = self.file.columns.get(request.index);
        let column = column.ok_or_else(|| Error::invalid("the file has no such column"))?;
        FieldPlan::new(column, request, &|value| self.occupancy(value), leaves)
            .map_err(|error| error.with_file(self.file.input.name()))
    }

    /// The leaf's kept pages, and whether an earlier reader has filled them.
    fn page_cache(&self, leaf: &LeafPlan) -> (Option<Arc<PageCache>>, bool) {
        let (pages, reserved) = &mut *lock(&self.kept);
        if let Some(pages) = pages.get(&leaf.index) {
            return (Some(pages.clone()), true);
        }
        let sizes = leaf
            .chunks
            .iter()
            .map(|plan| plan.chunk.uncompressed_bytes.max(plan.chunk.compressed_bytes));
        let total = sizes.fold(*reserved, u64::saturating_add);
        if leaf.purpose != (Purpose::Test { again: true }) || total > PAGE_CACHE_BYTES {
            return (None, false);
        }
        *reserved = total;
        (Some(pages.entry(leaf.index).or_default().clone()), false)
    }

    /// Gives each leaf its chunks that have selected rows, with page tables where rows are skipped.
    fn plan_chunks(&self, leaves: &mut [LeafPlan], selection: &Selection) -> Result<()> {
        leaves.iter_mut().for_each(|leaf| leaf.chunks.reserve_exact(self.groups.len()));
        for group in &self.groups {
            let selection = selection.slice(group.rows.clone());
            for leaf in leaves.iter_mut().filter(|_| !selection.is_none()) {
                let chunk =
                    self.chunk(group.index, leaf.index).map_err(|e| e.with_column(&leaf.path))?;
                let group = group.clone();
                let selection = selection.clone();
                leaf.chunks.push(ChunkPlan { group, chunk, selection, table: None });
            }
        }
        let all = leaves.iter_mut().flat_map(|leaf| &mut leaf.chunks);
        let partial: Vec<&mut ChunkPlan> = all.filter(|plan| !plan.selection.is_all()).collect();
        let chunks: Vec<_> =
            partial.iter().map(|plan| (&*plan.chunk, plan.group.rows.len())).collect();
        let tables = self.page_tables(&chunks)?;
        partial.into_iter().zip(tables).for_each(|(plan, table)| plan.table = table);
        Ok(())
    }
}

impl Part for ParquetPart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        let mut leaves = Vec::new();
        // What is wrong with the request or the footer is reported when the column is read.
        let _ = self.field_plan(column, &mut leaves);
        let pairs =
            leaves.iter().flat_map(|leaf| self.groups.iter().map(move |group| (leaf, group)));
        let bytes = pairs.filter_map(|(leaf, group)| {
            let chunk = self.chunk(group.index, leaf.index).ok()?;
            let (width, strings) = match self.file.footer.schema.leaves()[leaf.index].physical_type
            {
                PhysicalType::ByteArray => {
                    (8, chunk.unencoded_bytes.unwrap_or(chunk.uncompressed_bytes))
                }
                physical => (physical.width().unwrap_or(1), 0),
            };
            let width = leaf.data_type.primitive_width().unwrap_or(width) as u64;
            Some(chunk.levels.saturating_mul(width).saturating_add(strings))
        });
        bytes.fold(0, u64::saturating_add)
    }

    /// The pages of its leaf that has the fewest, if it is one row group.
    fn starting_points(&self, column: &ColumnRequest) -> u64 {
        let [group] = &self.groups[..] else { return 1 };
        let mut leaves = Vec::new();
        let _ = self.field_plan(column, &mut leaves);
        let pages = |leaf: &LeafPlan| {
            let chunk = self.chunk(group.index, leaf.index).ok()?;
            Some(leaf.starting_points(&self.file, &chunk, group.rows.len()))
        };
        leaves.iter().map(|leaf| pages(leaf).unwrap_or(1)).min().unwrap_or(1)
    }

    /// The encoded size: a test looks at dictionary indices, not at what they stand for.
    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        let mut leaves = Vec::new();
        let _ = self.field_plan(column, &mut leaves);
        let chunks = (leaves.iter())
            .flat_map(|leaf| self.groups.iter().flat_map(|g| self.chunk(g.index, leaf.index)));
        chunks.map(|c| c.uncompressed_bytes.saturating_add(c.levels)).fold(0, u64::saturating_add)
    }

    fn prune(
        &self,
        stage: PruningStage,
        conditions: &[&Condition],
        rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        crate::prune::prune(self, stage, conditions, rows)
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        Some(Arc::new(self.retry_without_index()?))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let mut leaves = Vec::with_capacity(columns.len());
        let field_plans: Vec<FieldPlan> = columns
            .iter()
            .map(|column| self.field_plan(column, &mut leaves))
            .collect::<Result<_>>()?;
        self.plan_chunks(&mut leaves, selection)?;

        let kept: Vec<_> = leaves.iter().map(|leaf| self.page_cache(leaf)).collect();
        let reads = leaves
            .iter()
            .zip(&kept)
            .map(|(leaf, &(_, filled))| leaf.reads(&self.file, &self.context, filled));
        let streams = self.file.input.streams(reads.collect(), self.context.prefetcher())?;
        let leaf_reader = |((leaf, (kept, _)), stream): ((LeafPlan, _), _)| {
            LeafReader::new(PageReader::new(self.file.clone(), leaf, stream, kept), selection)
        };
        let mut leaves = leaves.into_iter().zip(kept).zip(streams).map(leaf_reader);
        let assembler = |field_plan: FieldPlan| {
            // `collect` would make room for four, and a reader is a kilobyte in each of many columns.
            let mut own = Vec::with_capacity(field_plan.leaves());
            for leaf in leaves.by_ref().take(field_plan.leaves()) {
                own.push(leaf?);
            }
            Ok(Box::new(Assembler::new(field_plan, own)) as _)
        };
        field_plans.into_iter().map(assembler).collect()
    }
}
