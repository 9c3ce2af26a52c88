//! Holds a segment's entries against the rows of its table.
//!
//! The two come in different orders, so each is summed up as hashes of a row and its value.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result, ensure};
use colfmt_io::cache::Cache;
use colfmt_scan::context::ScanContext;
use foldhash::quality::FixedState;

use super::values::{RawValues, items_of, plain};
use super::{BATCH_ROWS, Content, Segment};
use crate::column::IndexedColumn;
use crate::listing::{ListedIndex, ListedSegment};
use crate::options::IndexType;

#[derive(Default, PartialEq)]
struct Tally {
    entries: u64,
    sum: u64,
}

impl Tally {
    fn add(&mut self, row: u64, value: Option<&[u8]>) {
        self.entries += 1;
        self.sum = self.sum.wrapping_add(FixedState::default().hash_one((row, value)));
    }

    fn add_lists(&mut self, lists: &ArrayRef, rows: &[u64], with_nulls: bool) -> Result<()> {
        let (items, places) = items_of(lists)?;
        let items = RawValues::of(&with_canonical_floats(items))?;
        let entry = |(item, row): (usize, usize)| Some((row, items.get(item)?));
        let mut entries: Vec<_> = places.into_iter().filter_map(entry).collect();
        entries.sort_unstable();
        entries.dedup();
        entries.into_iter().for_each(|(row, item)| self.add(rows[row], Some(item)));
        let nulls = (0..lists.len()).filter(|&row| with_nulls && lists.is_null(row));
        nulls.for_each(|row| self.add(rows[row], None));
        Ok(())
    }
}

fn open(index: &ListedIndex, listed: &ListedSegment) -> Result<(Segment, Arc<ScanContext>)> {
    let context = ScanContext::new(Some(1));
    Ok((Segment::open(index, listed, &Arc::new(Cache::new(0)), &context)?, context))
}

/// What is wrong with a segment.
pub(crate) fn check(index: &ListedIndex, listed: &ListedSegment) -> Result<Vec<Error>> {
    let (segment, context) = open(index, listed)?;
    let mut indexed = Tally::default();
    let mut add = |value: Option<&[u8]>, ids: &mut dyn Iterator<Item = u64>| {
        for (id, seen) in ids.zip(1_usize..) {
            segment.coverage.ids.row(id)?.inspect(|&row| indexed.add(row, value));
            // A few bytes of a bitmap can stand for billions of ids.
            if seen.is_multiple_of(BATCH_ROWS) {
                check_interrupt()?;
            }
        }
        Ok(())
    };
    segment.visit(&mut add, &context)?;

    let mut stored = Tally::default();
    let covered = &segment.coverage.rows;
    let mut numbers = covered.ranges().flatten().map(|row| row as u64);
    let column = IndexedColumn::at(index.version.snapshot(), &index.path)?;
    for values in column.read(covered, BATCH_ROWS, 1)? {
        let values = values?;
        let rows: Vec<u64> = numbers.by_ref().take(values.len()).collect();
        match &segment.content {
            Content::Bitmaps(bitmaps) if index.kind == Some(IndexType::LabelList) => {
                stored.add_lists(&values, &rows, bitmaps.knows_null_lists())?
            }
            _ => {
                let values = RawValues::of(&with_canonical_floats(plain(&values)?))?;
                values.iter().zip(rows).for_each(|(value, row)| stored.add(row, value));
            }
        }
    }
    let agree = segment.file().placed(|| {
        let [has, needs] = [indexed.entries, stored.entries];
        ensure!(has == needs, "it has {has} entries for its rows, which need {needs}");
        ensure!(indexed == stored, "some of its entries do not have the values of their rows");
        Ok(())
    });
    Ok(agree.err().into_iter().collect())
}

/// Whether the files of `index` may hold a value of a row that it no longer answers for. The
/// manifest does not tell, if a fragment was taken out of its bitmap before it was rewritten.
pub(crate) fn has_dead_entries(index: &ListedIndex) -> bool {
    let check = |listed| {
        let (segment, context) = open(index, listed)?;
        let mut check_entry = |_: Option<&[u8]>, ids: &mut dyn Iterator<Item = u64>| {
            let mut rows = ids.map(|id| segment.coverage.ids.row(id)).peekable();
            // pylance keeps a key whose rows are all gone.
            let is_live = rows.peek().is_some() && rows.all(|row| matches!(row, Ok(Some(_))));
            ensure!(is_live, "an entry is dead");
            Ok(())
        };
        segment.visit(&mut check_entry, &context)
    };
    index.segments.iter().try_for_each(check).is_err()
}
