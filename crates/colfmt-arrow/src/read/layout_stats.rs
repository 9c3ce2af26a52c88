//! A file's layout, as its footer states it.

use colfmt_common::Result;
use colfmt_core::metadata::{ColumnChunk, Encoding};
use colfmt_scan::fragment::ColumnRequest;
use colfmt_scan::layout_stats::{LayoutStats, LeafLayout, RowGroupLayout, Seek};

use super::ParquetFile;
use super::assemble::FieldPlan;
use super::plan::LeafPlan;
use super::variant::Occupancy;

pub(crate) fn layout_stats(file: &ParquetFile, columns: &[ColumnRequest]) -> Result<LayoutStats> {
    let mut plans = Vec::new();
    let mut groups = Vec::new();
    for request in columns {
        FieldPlan::new(&file.columns[request.index], request, &|_| Occupancy::Values, &mut plans)?;
    }
    for (group, &[start, end]) in file.group_starts.array_windows().enumerate() {
        let leaf = |plan: &LeafPlan| match file.chunk(group, plan.index) {
            Ok(chunk) => Ok(leaf_layout(file, plan, &chunk, end - start)),
            Err(error) => Err(error.with_row_group(group).with_column(&plan.path)),
        };
        if start < end {
            let leaves = plans.iter().map(leaf).collect::<Result<_>>()?;
            groups.push(RowGroupLayout { rows: start..end, leaves });
        }
    }
    Ok(LayoutStats { identity: file.footer.bytes().clone(), groups })
}

fn leaf_layout(
    file: &ParquetFile,
    plan: &LeafPlan,
    chunk: &ColumnChunk,
    rows: usize,
) -> LeafLayout {
    let leaf = &file.footer.schema.leaves()[plan.index];
    let pages = (chunk.data_pages(|_| true), chunk.data_pages(Encoding::is_dictionary));
    let is_even = leaf.max_repetition == 0 || plan.levels_of_each_row(leaf, chunk, rows).is_some();
    LeafLayout {
        data_type: plan.data_type.clone(),
        values: Some(chunk.levels),
        stored_bytes: chunk.compressed_bytes,
        uncompressed_bytes: Some(chunk.uncompressed_bytes),
        string_bytes: chunk.unencoded_bytes,
        dictionary_bytes: chunk.dictionary_bytes(),
        pages: (pages.0 > 0).then_some(pages),
        seek: match chunk.offset_index {
            Some(_) => Seek::Index,
            None if is_even => Seek::Headers,
            None => Seek::Pages,
        },
        has_blobs: false,
    }
}
