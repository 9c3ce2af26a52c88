//! How large fields are, as far as the files' metadata tells.

use std::ops::Range;

use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::nesting::item;
use colfmt_scan::layout_stats::{LeafLayout, RowGroupLayout, Seek};

use super::columns::{Columns, WantedField};
use super::file::{StoredPage, split_by_page};
use super::tree;
use super::values::fixed_width;
use crate::Field;

impl Columns {
    /// About how many bytes `rows` of the field have once decoded.
    pub fn decoded_bytes(&self, field: WantedField, rows: Range<usize>) -> u64 {
        let at_least = |width: usize| (rows.len() as u64).saturating_mul(width as u64);
        let mut total = 0_u64;
        // What is wrong with the request is reported when the field is read.
        let _ = each_leaf(
            field.stored,
            field.output.data_type(),
            false,
            &mut |leaf, output, in_list| {
                total = total.saturating_add(match fixed_width(output) {
                    // Their sizes are known only once their descriptors are read.
                    _ if leaf.is_blob() => at_least(1 << 20),
                    Some(width) if !in_list => at_least(width),
                    width => at_least(width.unwrap_or(8))
                        .max(self.stored_bytes(leaf, &rows).saturating_mul(2)),
                });
                Ok(())
            },
        );
        total
    }

    /// What the files state about `fields`, of which they hold that many `rows`.
    pub fn layout_stats(&self, fields: &[WantedField], rows: usize) -> Result<RowGroupLayout> {
        let mut leaves = Vec::new();
        let mut add = |leaf: &Field, output: &DataType, in_list: bool| {
            let pages = self.find(leaf).map(|(file, column)| file.pages(column));
            let sizes = pages.transpose()?.unwrap_or_default().iter().map(StoredPage::bytes);
            leaves.push(LeafLayout {
                data_type: output.clone(),
                values: (!in_list).then_some(rows as u64),
                stored_bytes: sizes.fold(0, u64::saturating_add),
                uncompressed_bytes: None,
                string_bytes: None,
                dictionary_bytes: 0,
                pages: None,
                seek: Seek::Row,
                has_blobs: leaf.is_blob(),
            });
            Ok(())
        };
        for WantedField { stored, output } in fields {
            each_leaf(stored, output.data_type(), false, &mut add)
                .map_err(|error| error.with_column(output.name()))?;
        }
        Ok(RowGroupLayout { rows: 0..rows, leaves })
    }

    /// The share of the field's pages that falls to `rows`.
    fn stored_bytes(&self, field: &Field, rows: &Range<usize>) -> u64 {
        let Some((file, column)) = self.find(field) else { return 0 };
        let pages = file.pages(column).unwrap_or_default();
        // A column may count items rather than rows.
        let scale = pages.last().map_or(0, |last| last.rows.end) as f64 / file.rows().max(1) as f64;
        let scaled =
            (rows.start as f64 * scale) as usize..(rows.end as f64 * scale).ceil() as usize;
        let share = |(index, part): (usize, Range<usize>)| {
            pages[index].bytes() as f64 * part.len() as f64 / pages[index].rows.len() as f64
        };
        split_by_page(pages, std::iter::once(scaled)).map(share).sum::<f64>() as u64
    }
}

/// Gives `visit` each stored field that `output` needs, its type, and whether it lies in a list.
fn each_leaf(
    stored: &Field,
    output: &DataType,
    in_list: bool,
    visit: &mut impl FnMut(&Field, &DataType, bool) -> Result<()>,
) -> Result<()> {
    match (output, &stored.children[..], item(output)) {
        (DataType::Struct(fields), ..) if !stored.owns_column() => {
            let mut children = tree::match_children(stored, fields)?.into_iter().zip(fields);
            children
                .try_for_each(|(child, field)| each_leaf(child, field.data_type(), in_list, visit))
        }
        (_, [child], Some(item)) if !stored.is_blob() => {
            each_leaf(child, item.data_type(), true, visit)
        }
        _ => visit(stored, output, in_list),
    }
}
