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
        self.estimate(field.stored, field.output.data_type(), &rows, false)
    }

    fn estimate(
        &self,
        stored: &Field,
        output: &DataType,
        rows: &Range<usize>,
        in_list: bool,
    ) -> u64 {
        let at_least = |width: usize| (rows.len() as u64).saturating_mul(width as u64);
        match (output, &stored.children[..], item(output)) {
            // Their sizes are known only once their descriptors are read.
            _ if stored.is_blob() => at_least(1 << 20),
            (DataType::Struct(fields), ..) if !stored.owns_column() => {
                let children = tree::match_children(stored, fields).unwrap_or_default();
                let each = (children.into_iter().zip(fields))
                    .map(|(child, field)| self.estimate(child, field.data_type(), rows, in_list));
                each.fold(0, u64::saturating_add)
            }
            (_, [child], Some(item)) => self.estimate(child, item.data_type(), rows, true),
            _ => match fixed_width(output) {
                Some(width) if !in_list => at_least(width),
                width => at_least(width.unwrap_or(8))
                    .max(self.stored_bytes(stored, rows).saturating_mul(2)),
            },
        }
    }

    /// What the files state about `fields`, of which they hold that many `rows`.
    pub fn layout_stats(&self, fields: &[WantedField], rows: usize) -> Result<RowGroupLayout> {
        let mut leaves = Vec::new();
        for WantedField { stored, output } in fields {
            self.add_leaves(stored, output.data_type(), Some(rows as u64), &mut leaves)
                .map_err(|error| error.with_column(output.name()))?;
        }
        Ok(RowGroupLayout { rows: 0..rows, leaves })
    }

    fn add_leaves(
        &self,
        stored: &Field,
        output: &DataType,
        values: Option<u64>,
        leaves: &mut Vec<LeafLayout>,
    ) -> Result<()> {
        let has_blobs = stored.is_blob();
        match (output, &stored.children[..], item(output)) {
            (DataType::Struct(fields), ..) if !has_blobs && !stored.owns_column() => {
                let mut children = tree::match_children(stored, fields)?.into_iter().zip(fields);
                children.try_for_each(|(child, field)| {
                    self.add_leaves(child, field.data_type(), values, leaves)
                })
            }
            (_, [child], Some(item)) => self.add_leaves(child, item.data_type(), None, leaves),
            _ => {
                let pages = self.find(stored).map(|(file, column)| file.pages(column));
                let sizes = pages.transpose()?.unwrap_or_default().iter().map(StoredPage::bytes);
                leaves.push(LeafLayout {
                    data_type: output.clone(),
                    values,
                    stored_bytes: sizes.fold(0, u64::saturating_add),
                    uncompressed_bytes: None,
                    string_bytes: None,
                    dictionary_bytes: 0,
                    pages: None,
                    seek: Seek::Row,
                    has_blobs,
                });
                Ok(())
            }
        }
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
