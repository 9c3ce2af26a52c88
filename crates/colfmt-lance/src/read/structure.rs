//! Levels into the offsets and the validity of the fields from the top down to a leaf.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels;
use colfmt_core::levels::Levels;

use super::values::Validity;
use crate::layers::{Codes, Layers};

/// One field's slots within a batch.
pub struct FieldSlots {
    pub nulls: Option<NullBuffer>,
    /// For a list, where each slot's items start.
    pub starts: Pooled<usize>,
}

#[derive(Default)]
struct SlotsBuilder {
    validity: Validity,
    starts: Pooled<usize>,
    items: usize,
}

/// The shapes of one batch. Levels are gathered while they have one meaning, which is for a page.
pub struct Structure {
    /// For the innermost layers: the outer ones come from another leaf.
    builders: Vec<SlotsBuilder>,
    pending: Option<(Levels, Levels)>,
}

impl Structure {
    pub fn new(layers: usize) -> Self {
        Self { builders: (0..layers).map(|_| SlotsBuilder::default()).collect(), pending: None }
    }

    /// Adds some `entries` of the current page.
    #[inline]
    pub fn push(&mut self, repetition: &Levels, definition: &Levels, entries: Range<usize>) {
        let none_like = |levels: &Levels| Levels::full(levels.max(), 0);
        let pending =
            self.pending.get_or_insert_with(|| (none_like(repetition), none_like(definition)));
        pending.0.extend(repetition, entries.start, entries.len(), None);
        pending.1.extend(definition, entries.start, entries.len(), None);
    }

    /// Adds `count` entries of the current page, which has no levels.
    pub fn push_present(&mut self, count: usize) {
        let zeros = Levels::full(0, count);
        self.push(&zeros, &zeros, 0..count);
    }

    /// Puts these levels, which are outside any list, in the place of the current page's.
    pub fn replace_page(&mut self, definition: Levels) {
        self.pending = Some((Levels::full(0, definition.len()), definition));
    }

    /// Interprets the levels since the last call.
    pub fn end_page(&mut self, layers: &Layers) -> Result<()> {
        let Some((repetition, definition)) = self.pending.take() else { return Ok(()) };
        let slots_of = |codes: &Codes| {
            Bitmap::both(
                repetition.at_least(codes.repetition),
                definition.at_most(codes.max_visible),
            )
        };
        let ours = &layers.codes[layers.codes.len() - self.builders.len()..];
        let mut slots = ours.first().and_then(slots_of);
        for (depth, (builder, codes)) in self.builders.iter_mut().zip(ours).enumerate() {
            let count = slots.as_ref().map_or(definition.len(), |s| kernels::count_ones(s.bits()));
            match (valid_entries(&definition, codes), &slots) {
                (None, _) => builder.validity.push_valid(count),
                (Some(valid), None) => builder.validity.bits().extend(valid.bits()),
                (Some(valid), Some(slots)) => {
                    kernels::extract_bits(valid.bits(), slots.bits(), builder.validity.bits());
                }
            }
            if codes.layer.is_list {
                let every = || Bitmap::full(definition.len());
                let lists = slots.unwrap_or_else(every);
                let items = ours.get(depth + 1).and_then(slots_of).unwrap_or_else(every);
                let base = builder.items;
                let starts = builder.starts.grow(count)?;
                builder.items += kernels::ranks(lists.words(), items.words(), starts, |n| base + n);
                slots = Some(items);
            }
        }
        Ok(())
    }

    /// Outermost first.
    pub fn finish(self) -> Vec<FieldSlots> {
        let shape =
            |SlotsBuilder { validity, starts, .. }| FieldSlots { nulls: validity.finish(), starts };
        self.builders.into_iter().map(shape).collect()
    }
}

/// Of the entries that reach the layer, those at which neither it nor a struct around it is null;
/// `None` if that is all of them.
fn valid_entries(definition: &Levels, codes: &Codes) -> Option<Bitmap> {
    if !codes.layer.nulls {
        return definition.at_most(codes.empty()).filter(|_| codes.empty() < codes.max_visible);
    }
    let filled = definition.at_most(codes.filled)?;
    if !codes.layer.empties {
        return Some(filled);
    }
    let empty =
        Bitmap::both(definition.at_least(codes.empty()), definition.at_most(codes.empty()))?;
    Some(filled.combine(&empty, |a, b| a | b))
}
