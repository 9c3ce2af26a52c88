//! Which rows are wanted. Row ranges, `take`, deletions, pruning and filters all become this.

mod cursor;
pub(crate) mod ranks;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use colfmt_core::bits::Bits;
use colfmt_core::kernels::count_ones;
pub(crate) use cursor::SPARSE_IF_CHEAP;
pub use cursor::{Run, SelectionCursor};

/// With at most one row in this many, ranges take less room than bits, and need no searching.
const SPARSE: usize = 128;
/// So do runs that start at most once in this many rows.
const LONG_RUN: usize = 4096;

/// A subset of the rows `0..len`. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Selection {
    len: usize,
    count: usize,
    rows: Representation,
}

#[derive(Clone, Debug)]
enum Representation {
    /// Ascending, and neither empty nor touching.
    Ranges(Arc<[Range<usize>]>),
    Mask(BooleanBuffer),
}

impl Selection {
    /// Every one of `len` rows.
    pub fn all(len: usize) -> Self {
        Self::from_ranges(len, std::iter::once(0..len))
    }

    /// Not one of `len` rows.
    pub fn none(len: usize) -> Self {
        Self::from_ranges(len, [])
    }

    /// The rows in `ranges`, which ascend by their starts and may overlap or pass `len`.
    pub fn from_ranges(len: usize, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut merged: Vec<Range<usize>> = Vec::new();
        for range in ranges {
            let range = range.start..range.end.min(len);
            match merged.last_mut() {
                _ if range.is_empty() => {}
                Some(last) if range.start <= last.end => {
                    debug_assert!(last.start <= range.start, "ranges must ascend");
                    last.end = last.end.max(range.end);
                }
                _ => merged.push(range),
            }
        }
        let count = merged.iter().map(ExactSizeIterator::len).sum();
        Self { len, count, rows: Representation::Ranges(merged.into()) }
    }

    /// These rows, which ascend and may repeat.
    pub fn from_rows(len: usize, rows: impl IntoIterator<Item = usize>) -> Self {
        Self::from_ranges(len, rows.into_iter().map(|row| row..row.saturating_add(1)))
    }

    /// The rows whose bit is set.
    pub fn from_mask(mask: BooleanBuffer) -> Self {
        let (len, count) = (mask.len(), count_ones(bits_of(&mask)));
        if count == len {
            Self::all(len)
        } else if count <= len / SPARSE {
            Self::from_rows(len, mask.set_indices())
        } else if mask.set_slices().nth(len / LONG_RUN).is_none() {
            Self::from_ranges(len, mask.set_slices().map(|(start, end)| start..end))
        } else {
            Self { len, count, rows: Representation::Mask(mask) }
        }
    }

    /// How many rows there are to choose from.
    pub fn total(&self) -> usize {
        self.len
    }

    /// How many rows are selected.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether every row is selected.
    pub fn is_all(&self) -> bool {
        self.count == self.len
    }

    /// Whether no row is selected.
    pub fn is_none(&self) -> bool {
        self.count == 0
    }

    /// The runs of selected rows, in order.
    pub fn ranges(&self) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        match &self.rows {
            Representation::Ranges(ranges) => Box::new(ranges.iter().cloned()),
            Representation::Mask(mask) => {
                Box::new(mask.set_slices().map(|(start, end)| start..end))
            }
        }
    }

    /// One bit for each row.
    pub fn to_mask(&self) -> BooleanBuffer {
        match &self.rows {
            Representation::Mask(mask) => mask.clone(),
            Representation::Ranges(ranges) => {
                let mut mask = BooleanBufferBuilder::new(self.len);
                for range in ranges.iter() {
                    mask.append_n(range.start - mask.len(), false);
                    mask.append_n(range.len(), true);
                }
                mask.append_n(self.len - mask.len(), false);
                mask.finish()
            }
        }
    }

    /// The first selected row from `row` on.
    pub fn next_from(&self, row: usize) -> Option<usize> {
        match &self.rows {
            Representation::Ranges(ranges) => {
                ending_after(ranges, row).first().map(|r| r.start.max(row))
            }
            Representation::Mask(mask) => next_set(mask, row),
        }
    }

    /// The last selected row.
    pub fn last(&self) -> Option<usize> {
        match &self.rows {
            Representation::Ranges(ranges) => ranges.last().map(|range| range.end - 1),
            Representation::Mask(mask) => bits_of(mask).last_one(),
        }
    }

    /// The selection within `rows`, counted from their start.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        match &self.rows {
            Representation::Mask(mask) => Self::from_mask(mask.slice(rows.start, rows.len())),
            Representation::Ranges(ranges) => {
                let inside = ending_after(ranges, rows.start).iter();
                let shifted = (inside.take_while(|range| range.start < rows.end))
                    .map(|range| range.start.saturating_sub(rows.start)..range.end - rows.start);
                Self::from_ranges(rows.len(), shifted)
            }
        }
    }

    /// The rows of all `parts`, one after the other.
    pub fn concat(parts: &[Self]) -> Self {
        let len = parts.iter().map(|part| part.len).sum();
        let masked = parts.iter().filter(|part| matches!(part.rows, Representation::Mask(_)));
        // The rows that no mask stands for may be only a file's claim.
        if masked.map(|part| part.len).sum::<usize>() > len / SPARSE {
            let mut mask = BooleanBufferBuilder::new(len);
            parts.iter().for_each(|part| mask.append_buffer(&part.to_mask()));
            return Self::from_mask(mask.finish());
        }
        let mut end = 0;
        let ranges = parts.iter().flat_map(|part| {
            let start = end;
            end += part.len;
            part.ranges().map(move |range| start + range.start..start + range.end)
        });
        Self::from_ranges(len, ranges)
    }

    /// The rows that both select, out of the same rows.
    pub fn intersect(&self, other: &Self) -> Self {
        debug_assert_eq!(self.len, other.len);
        match (&self.rows, &other.rows) {
            _ if self.is_all() || other.is_none() => other.clone(),
            _ if other.is_all() || self.is_none() => self.clone(),
            (Representation::Ranges(left), Representation::Ranges(right)) => {
                let overlaps = left.iter().flat_map(|a| {
                    (ending_after(right, a.start).iter().take_while(|b| b.start < a.end))
                        .map(|b| a.start.max(b.start)..a.end.min(b.end))
                });
                Self::from_ranges(self.len, overlaps)
            }
            _ => Self::from_mask(&self.to_mask() & &other.to_mask()),
        }
    }

    /// The rows that are not selected.
    pub fn complement(&self) -> Self {
        match &self.rows {
            Representation::Mask(mask) => Self::from_mask(!mask),
            Representation::Ranges(ranges) => {
                let starts = std::iter::once(0).chain(ranges.iter().map(|range| range.end));
                let ends = ranges.iter().map(|range| range.start).chain([self.len]);
                Self::from_ranges(self.len, starts.zip(ends).map(|(start, end)| start..end))
            }
        }
    }

    /// The rows that either selects, out of the same rows.
    pub fn union(&self, other: &Self) -> Self {
        match (self.is_none(), other.is_none()) {
            (_, true) => self.clone(),
            (true, _) => other.clone(),
            _ => self.complement().intersect(&other.complement()).complement(),
        }
    }

    /// Keeps some of the selected rows: `kept` chooses among them, so its total is our count.
    pub fn narrow(&self, kept: &Self) -> Self {
        debug_assert_eq!(self.count, kept.len);
        match (&self.rows, &kept.rows) {
            _ if self.is_all() => kept.clone(),
            _ if kept.is_all() => self.clone(),
            (Representation::Ranges(_), Representation::Mask(_))
                if self.count <= self.len / SPARSE =>
            {
                self.narrow(&Self::from_ranges(kept.len, kept.ranges()))
            }
            (Representation::Ranges(ranges), Representation::Ranges(_)) => {
                let mut before = 0;
                let narrowed = ranges.iter().flat_map(|range| {
                    let ranks = before..before + range.len();
                    before = ranks.end;
                    let row = move |rank: usize| range.start + (rank - ranks.start);
                    (kept.ranges_within(ranks.start..ranks.end))
                        .map(move |ranks| row(ranks.start)..row(ranks.end))
                });
                Self::from_ranges(self.len, narrowed)
            }
            _ => Self::from_mask(deposit(&kept.to_mask(), &self.to_mask())),
        }
    }

    /// The parts of a selection by ranges that lie within `rows`.
    fn ranges_within(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let ranges = match &self.rows {
            Representation::Ranges(ranges) => ending_after(ranges, rows.start),
            Representation::Mask(_) => &[],
        };
        (ranges.iter().take_while(move |range| range.start < rows.end))
            .map(move |range| range.start.max(rows.start)..range.end.min(rows.end))
    }

    /// Keeps the selected rows whose rank among them is in `ranks`; `0..n` is a limit.
    pub fn window(&self, ranks: Range<usize>) -> Self {
        self.narrow(&Self::from_ranges(self.count, std::iter::once(ranks)))
    }

    /// Walks the selected rows in the steps that suit a decoder.
    pub fn cursor(&self) -> SelectionCursor {
        SelectionCursor::new(self.clone())
    }
}

/// Arrow's bits, as the kernels take them.
#[inline]
pub fn bits_of(buffer: &BooleanBuffer) -> Bits<'_> {
    Bits::new(buffer.values(), buffer.offset(), buffer.len())
}

fn ending_after(ranges: &[Range<usize>], row: usize) -> &[Range<usize>] {
    &ranges[ranges.partition_point(|range| range.end <= row)..]
}

fn next_set(mask: &BooleanBuffer, from: usize) -> Option<usize> {
    let rest = mask.len().checked_sub(from)?;
    let ahead = bits_of(mask).slice(from, rest);
    let (index, word) = ahead.words().enumerate().find(|&(_, word)| word != 0)?;
    Some(from + index * 64 + word.trailing_zeros() as usize)
}

/// Spreads `bits` over the set positions of `mask`.
fn deposit(bits: &BooleanBuffer, mask: &BooleanBuffer) -> BooleanBuffer {
    let mut words: Vec<u64> = mask.bit_chunks().iter_padded().collect();
    colfmt_core::kernels::deposit_bits(bits_of(bits), &mut words);
    BooleanBuffer::new(words.into(), 0, mask.len())
}
