//! The rows of a row group must come in the order that it declares.
//!
//! The keys are read one after the other. All that is kept between them is a bit for each row:
//! whether the keys so far leave it tied with the row before.

use std::cmp::Ordering;

use colfmt_common::{Error, Result};
use colfmt_core::bits::Bitmap;
use colfmt_core::metadata::SortingColumn;

use super::FileVerifier;
use super::decode::Decoder;
use crate::examine::leaves::LeafInfo;
use crate::examine::order::ValueOrder;
use crate::examine::pages::ChunkPages;

pub(super) fn check(verifier: &FileVerifier, group: usize) -> Result<()> {
    let mut ties = None;
    for &key in &verifier.file.footer.row_groups[group].sorting_columns {
        let leaf = usize::try_from(key.leaf).ok().and_then(|leaf| verifier.leaves.get(leaf));
        let leaf = leaf.ok_or_else(|| {
            let cause = "which the schema does not have";
            Error::corrupt(format_args!("it is declared sorted by column {}, {cause}", key.leaf))
        })?;
        let Some(order) = leaf.order.filter(|_| leaf.stored.max_repetition == 0) else { break };
        let mut walk = SortKeyCheck::new(key, order, ties);
        let read = each_row(verifier, group, leaf, |value| walk.step(value));
        if let Some(row) = walk.misplaced {
            let direction = if key.descending { "descending" } else { "ascending" };
            let nulls = if key.nulls_first { "first" } else { "last" };
            let cause =
                format!("row {row} is out of the declared order ({direction}, nulls {nulls})");
            return Err(Error::corrupt(cause).with_column(&leaf.path));
        }
        // The check of the chunk itself tells why it cannot be read.
        if read.is_err() {
            break;
        }
        ties = Some(walk.ties);
    }
    Ok(())
}

fn each_row(
    verifier: &FileVerifier,
    group: usize,
    leaf: &LeafInfo,
    mut visit: impl FnMut(Option<&[u8]>),
) -> Result<()> {
    let file = &*verifier.file;
    let defined = leaf.stored.max_definition;
    let chunk = file.chunk(group, leaf.index)?;
    let mut pages = ChunkPages::new(file, &chunk, true, &verifier.context)?;
    let mut decoder = Decoder::new(leaf.stored, &chunk, &file.limits);
    while let Some(located) = pages.next()? {
        let stored = pages.stored(&located)?;
        located.header.verify(&stored)?;
        let Some(page) = decoder.open(&located, stored)? else { continue };
        let mut levels = page.levels.definition.iter();
        decoder.each_value(&page, |value, _| {
            levels.by_ref().take_while(|&level| level < defined).for_each(|_| visit(None));
            visit(Some(value));
        })?;
        levels.for_each(|_| visit(None));
    }
    Ok(())
}

/// One key, row by row.
struct SortKeyCheck {
    key: SortingColumn,
    order: ValueOrder,
    /// What the earlier keys have left; `None` for the first.
    earlier_ties: Option<Bitmap>,
    ties: Bitmap,
    previous: Option<Vec<u8>>,
    misplaced: Option<usize>,
}

impl SortKeyCheck {
    fn new(key: SortingColumn, order: ValueOrder, earlier_ties: Option<Bitmap>) -> Self {
        Self { key, order, earlier_ties, ties: Bitmap::default(), previous: None, misplaced: None }
    }

    fn step(&mut self, value: Option<&[u8]>) {
        let row = self.ties.len();
        let was_tied = |ties: &Bitmap| row < ties.len() && ties.bits().word_at(row) & 1 == 1;
        let is_open = row > 0 && self.earlier_ties.as_ref().is_none_or(was_tied);
        let ordering = is_open.then(|| self.compare(self.previous.as_deref(), value)).flatten();
        if ordering == Some(Ordering::Greater) {
            self.misplaced.get_or_insert(row);
        }
        self.ties.push_run(ordering == Some(Ordering::Equal), 1);
        match (value, &mut self.previous) {
            (Some(value), Some(previous)) => value.clone_into(previous),
            (value, previous) => *previous = value.map(<[u8]>::to_vec),
        }
    }

    /// `None` where engines differ: on where NaN belongs, and on whether the two zeros are equal.
    fn compare(&self, a: Option<&[u8]>, b: Option<&[u8]>) -> Option<Ordering> {
        let order = self.order;
        let (ordering, is_reversed) = match (a, b) {
            (Some(a), Some(b)) if a == b => return Some(Ordering::Equal),
            (Some(a), Some(b)) if order.is_nan(a) || order.is_nan(b) => return None,
            (Some(a), Some(b)) if order.is_zero(a) && order.is_zero(b) => return None,
            (Some(a), Some(b)) => (order.compare(a, b), self.key.descending),
            _ => (a.is_some().cmp(&b.is_some()), !self.key.nulls_first),
        };
        Some(if is_reversed { ordering.reverse() } else { ordering })
    }
}
