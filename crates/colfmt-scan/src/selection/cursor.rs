//! A selection as the steps of a decoder: skip to a row, then read a run.

use arrow_buffer::BooleanBuffer;

use super::{Rows, Selection, next_set};

/// Rows looked at in one step through a mask, few enough for their values to stay in L1.
const WINDOW: usize = 2048;
/// Below one selected row in this many, skipping beats decoding and dropping.
const SPARSE: usize = 32;

/// Consecutive rows to decode, the first of which is selected.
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
}

impl SelectionCursor {
    pub(super) fn new(selection: Selection) -> Self {
        Self { selection, row: 0, range: 0, sparse_until: 0 }
    }

    /// Moves to the next selected row, and returns it.
    #[inline]
    pub fn seek(&mut self) -> Option<usize> {
        self.row = match &self.selection.rows {
            Rows::Ranges(ranges) => ranges.get(self.range)?.start.max(self.row),
            Rows::Mask(mask) => next_set(mask, self.row)?,
        };
        Some(self.row)
    }

    /// Takes a run from the row that [`Self::seek`] returned: at most `most_rows` rows, of which
    /// at most `most_selected` are selected. Both must be above zero.
    pub fn run(&mut self, most_rows: usize, most_selected: usize) -> Run {
        let whole = |rows| Run { rows, selected: rows, mask: None };
        let run = match &self.selection.rows {
            Rows::Ranges(ranges) => {
                let left = ranges[self.range].end - self.row;
                let rows = left.min(most_rows).min(most_selected);
                self.range += usize::from(rows == left);
                whole(rows)
            }
            Rows::Mask(mask) => {
                let rows = (mask.len() - self.row).min(most_rows).min(WINDOW);
                let mut window = mask.slice(self.row, rows);
                let mut selected = 0;
                if self.row >= self.sparse_until {
                    selected = window.count_set_bits();
                    if selected * SPARSE < rows {
                        self.sparse_until = self.row + rows;
                    }
                }
                if self.row < self.sparse_until || selected == rows {
                    let leading = window.set_slices().next().map_or(0, |(_, end)| end);
                    whole(leading.min(most_selected))
                } else {
                    if selected > most_selected {
                        let end = window.find_nth_set_bit_position(0, most_selected);
                        (window, selected) = (window.slice(0, end), most_selected);
                    }
                    Run { rows: window.len(), selected, mask: Some(window) }
                }
            }
        };
        self.row += run.rows;
        run
    }
}
