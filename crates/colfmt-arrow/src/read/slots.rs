//! Which of a leaf's levels open a slot in the array of a node above it.

use arrow_schema::ArrowError;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels::{count_ones, extract_bits};

use super::leaf::LeafReader;

/// The innermost list around a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    /// The repetition level that starts its next element.
    pub repetition: u8,
    /// The definition level from which it has an element.
    pub definition: u8,
}

/// The levels that open a slot in some node's array.
pub(super) struct Slots {
    /// `None` if all do.
    pub mask: Option<Bitmap>,
    pub levels: usize,
    pub count: usize,
}

impl Slots {
    pub fn of(leaf: &LeafReader, depth: Depth) -> Self {
        let levels = leaf.definition.len();
        let shallow = leaf.repetition.at_most(depth.repetition);
        let mask = Bitmap::both(shallow, leaf.definition.at_least(depth.definition));
        Self { count: mask.as_ref().map_or(levels, |mask| count_ones(mask.bits())), mask, levels }
    }

    /// Of a bit for each level, those of the slots.
    pub fn pick(&self, by_level: Bitmap) -> Bitmap {
        let Some(mask) = &self.mask else { return by_level };
        let mut by_slot = Bitmap::default();
        by_slot.reserve(self.count);
        extract_bits(by_level.bits(), mask.bits(), &mut by_slot);
        by_slot
    }
}

/// A level that goes on in a list, or deeper, has an element there just if the one before has.
/// Neither has where DuckDB pads a null array to its size. Such levels open no slot.
pub(super) fn check_continuations(leaf: &LeafReader, list: Depth) -> Result<()> {
    let goes_on = leaf.repetition.at_least(list.repetition);
    let has_element = leaf.definition.at_least(list.definition);
    let (Some(goes_on), Some(has_element)) = (goes_on, has_element) else { return Ok(()) };
    let pairs = goes_on.words().iter().zip(has_element.words());
    let (strays, _) = pairs.fold((0, 0), |(strays, carry), (goes_on, has)| {
        (strays | goes_on & (has ^ (has << 1 | carry)), has >> 63)
    });
    ensure!(strays == 0, "the levels go on in a list that is null or empty");
    Ok(())
}

pub(super) fn inconsistent(error: ArrowError) -> Error {
    Error::corrupt(format_args!("the levels do not fit the schema: {error}"))
}
