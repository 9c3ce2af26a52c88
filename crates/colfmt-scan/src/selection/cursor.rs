//! A selection as the steps of a decoder: skip to a row, then read a run.

use arrow_buffer::BooleanBuffer;
use colfmt_core::kernels::{count_ones, select_one};

use super::{Representation, Selection, bits_of, next_set};

/// Rows looked at in one step through a mask.
const WINDOW: usize = 8192;
/// Below one selected row in this many, skipping beats decoding and dropping.
const SPARSE: usize = 32;
/// The same, where a value costs about a cycle.
pub(crate) const SPARSE_IF_CHEAP: usize = 128;

/// Consecutive rows to decode, of which the first and the last are selected.
#[derive(Clone, Debug)]
pub struct Run {
    /// How many rows.
    pub rows: usize,
    /// How many of them are selected.
    pub selected: usize,
    /// Which those are, unless it is all of them.
    pub mask: Option<BooleanBuffer>,
}

/// A position in a [`Selection`].
#[derive(Clone, Debug)]
pub struct SelectionCursor {
    selection: Selection,
    row: usize,
    /// With ranges, the first one that ends after `row`.
    range: usize,
    /// With a mask, where the stretch ends that was last found to be sparse.
    sparse_until: usize,
    sparse: usize,
}

impl SelectionCursor {
    pub(super) fn new(selection: Selection) -> Self {
        Self { selection, row: 0, range: 0, sparse_until: 0, sparse: SPARSE }
    }

    /// For a decoder that gets through many unwanted values in the time that it takes to skip.
    #[must_use]
    pub fn for_cheap_values(self) -> Self {
        Self { sparse: SPARSE_IF_CHEAP, ..self }
    }

    /// Moves to the next selected row, and returns it.
    #[inline]
    pub fn seek(&mut self) -> Option<usize> {
        self.row = match &self.selection.rows {
            Representation::Ranges(ranges) => ranges.get(self.range)?.start.max(self.row),
            Representation::Mask(mask) => next_set(mask, self.row)?,
        };
        Some(self.row)
    }

    /// Takes a run from the row that [`Self::seek`] returned: at most `max_rows` rows, of which
    /// at most `max_selected` are selected. Both must be above zero.
    pub fn run(&mut self, max_rows: usize, max_selected: usize) -> Run {
        let whole = |rows| Run { rows, selected: rows, mask: None };
        let run = match &self.selection.rows {
            Representation::Ranges(ranges) => {
                let left = ranges[self.range].end - self.row;
                let rows = left.min(max_rows).min(max_selected);
                self.range += usize::from(rows == left);
                whole(rows)
            }
            Representation::Mask(mask) => {
                let rows = (mask.len() - self.row).min(max_rows).min(WINDOW);
                let window = bits_of(mask).slice(self.row, rows);
                let mut selected = 0;
                if self.row >= self.sparse_until {
                    selected = count_ones(window);
                    if selected * self.sparse < rows {
                        self.sparse_until = self.row + rows;
                    }
                }
                if selected == rows {
                    whole(rows.min(max_selected))
                } else if self.row < self.sparse_until {
                    whole((window.word_at(0).trailing_ones() as usize).min(max_selected))
                } else {
                    let last = if selected > max_selected {
                        select_one(window, max_selected - 1).ok()
                    } else {
                        window.last_one()
                    };
                    let rows = last.map_or(rows, |last| last + 1);
                    let mask = Some(mask.slice(self.row, rows));
                    Run { rows, selected: selected.min(max_selected), mask }
                }
            }
        };
        self.row += run.rows;
        run
    }
}
