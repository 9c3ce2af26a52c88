//! A file's layout, as its footer states it.

use colfmt_common::{Error, Result};
use colfmt_core::metadata::{ColumnChunk, PageCount, PageType};
use colfmt_scan::fragment::ColumnRequest;
use colfmt_scan::layout_stats::{LayoutStats, LeafLayout, RowGroupLayout, Seek};

use super::ParquetFile;
use super::assemble::FieldPlan;
use super::plan::LeafPlan;

pub(crate) fn layout_stats(file: &ParquetFile, columns: &[ColumnRequest]) -> Result<LayoutStats> {
    let mut plans = Vec::new();
    let mut groups = Vec::new();
    for request in columns {
        FieldPlan::new(&file.columns[request.index], request, &mut plans)?;
    }
    for (group, &[start, end]) in file.group_starts.array_windows().enumerate() {
        let leaf = |plan: &LeafPlan| match file.footer.chunk(group, plan.index) {
            Ok(chunk) => Ok(leaf_layout(file, plan, &chunk, end - start)),
            Err(error) => Err(Error::from(error).with_row_group(group).with_column(&plan.path)),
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
    let range = chunk.byte_range();
    let data_pages = chunk.page_counts.iter().filter(|c| c.page_type != PageType::Dictionary);
    let count = |pages: &PageCount| u64::from(pages.count);
    let with_indices = data_pages.clone().filter(|pages| pages.encoding.is_dictionary());
    let pages = (data_pages.map(count).sum(), with_indices.map(count).sum());
    let is_even = leaf.max_repetition == 0 || plan.levels_of_each_row(leaf, chunk, rows).is_some();
    LeafLayout {
        data_type: plan.data_type.clone(),
        values: Some(chunk.levels),
        stored_bytes: chunk.compressed_bytes,
        uncompressed_bytes: Some(chunk.uncompressed_bytes),
        string_bytes: chunk.unencoded_bytes,
        dictionary_bytes: chunk.data_page_offset.clamp(range.start, range.end) - range.start,
        pages: (pages.0 > 0).then_some(pages),
        seek: match chunk.offset_index {
            Some(_) => Seek::Index,
            None if is_even => Seek::Headers,
            None => Seek::Pages,
        },
        has_blobs: false,
    }
}
