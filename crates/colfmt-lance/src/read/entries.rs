//! The levels of a chunk or a page, and the mapping from a row to its entries and value slots.

use colfmt_common::{Result, ensure};
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels;
use colfmt_core::levels::Levels;

use crate::layers::Layers;

/// A place between two entries, by what lies before it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// The rows that have started.
    pub row: usize,
    pub entry: usize,
    pub slot: usize,
}

/// A repetition and a definition level for each entry.
pub struct Entries {
    pub repetition: Levels,
    pub definition: Levels,
    /// Which entries start a row, unless all do.
    row_starts: Option<Bitmap>,
    /// Which entries have a value slot, unless all do.
    slots: Option<Bitmap>,
    pub end: Position,
}

impl Entries {
    /// A kind of level that is not stored is zero for all of the `count` entries.
    pub fn new(
        repetition: Option<Levels>,
        definition: Option<Levels>,
        count: usize,
        layers: &Layers,
    ) -> Result<Self> {
        let has_lists = layers.max_repetition > 0;
        ensure!(repetition.is_some() || !has_lists, "a list has no repetition levels");
        let [repetition, definition] =
            [repetition, definition].map(|levels| levels.unwrap_or(Levels::full(0, count)));
        ensure!(
            repetition.len() == count && definition.len() == count,
            "the levels differ in number"
        );
        let row_starts = repetition.at_least(layers.max_repetition);
        let slots = definition.at_most(layers.max_visible_definition());
        let ones =
            |mask: &Option<Bitmap>| mask.as_ref().map_or(count, |m| kernels::count_ones(m.bits()));
        let end = Position { row: ones(&row_starts), entry: count, slot: ones(&slots) };
        Ok(Self { repetition, definition, row_starts, slots, end })
    }

    /// Whether the first entry belongs to a row that started earlier.
    pub fn continues_row(&self) -> bool {
        self.row_starts.as_ref().is_some_and(|starts| starts.bits().word_at(0) & 1 == 0)
    }

    /// Where `row` starts, or the end if it starts later. The search goes on from `near`.
    #[inline]
    pub fn seek(&self, near: Position, row: usize) -> Position {
        if row >= self.end.row {
            return self.end;
        }
        let from = if near.row <= row { near } else { Position::default() };
        let passed = match &self.row_starts {
            Some(starts) => {
                let rest = starts.bits().slice(from.entry, self.end.entry - from.entry);
                kernels::select_one(rest, row - from.row).unwrap_or(rest.len())
            }
            None => row - from.row,
        };
        let slots = self.slots.as_ref().map(|slots| slots.bits().slice(from.entry, passed));
        let slot = from.slot + slots.map_or(passed, kernels::count_ones);
        Position { row, entry: from.entry + passed, slot }
    }
}
