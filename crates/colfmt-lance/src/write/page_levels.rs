//! A page's repetition and definition levels, which have codes for just the states that it needs.

use colfmt_common::Result;

use super::raw_levels::{RawLevels, empty_at, null_at};
use crate::layers::{Layer, Layers};

/// A page's levels.
pub struct PageLevels {
    pub layers: Layers,
    pub repetition: Vec<u8>,
    pub definition: Vec<u8>,
    pub rows: usize,
}

impl PageLevels {
    pub fn new(raw: &RawLevels, declared: &[Layer]) -> Result<Self> {
        let mut occurs = [false; 256];
        raw.states.iter().for_each(|&state| occurs[usize::from(state)] = true);
        let mut has_outer_states = false;
        let mut is_under_null = false;
        let layer = |(depth, layer): (usize, &Layer)| {
            let has_nulls = occurs[usize::from(null_at(depth))];
            // pylance sees that a field is null under a null struct only if it declares nulls too.
            is_under_null = !layer.is_list && (is_under_null || has_nulls);
            let nulls = layer.nulls || has_nulls || is_under_null;
            // pylance misplaces the states of outer fields if a list within them declares none.
            let is_needed = layer.is_list && has_outer_states && !nulls;
            let empties = is_needed || occurs[usize::from(empty_at(depth))];
            has_outer_states |= nulls || empties;
            Layer { nulls, empties, ..*layer }
        };
        let layers = Layers::new(&declared.iter().enumerate().map(layer).collect::<Vec<_>>())?;
        let mut level_of = [0; 256];
        for (depth, codes) in layers.codes.iter().enumerate() {
            level_of[usize::from(null_at(depth))] = codes.null();
            level_of[usize::from(empty_at(depth))] = codes.empty();
        }
        Ok(Self {
            repetition: raw.continued.iter().map(|continued| raw.lists - continued).collect(),
            definition: raw.states.iter().map(|&state| level_of[usize::from(state)]).collect(),
            rows: raw.continued.iter().filter(|&&continued| continued == 0).count(),
            layers,
        })
    }

    /// The repetition and the definition levels, each unless it is always zero.
    pub fn stored(&self) -> [Option<&[u8]>; 2] {
        let Layers { max_repetition, max_definition, .. } = self.layers;
        [
            (max_repetition > 0).then_some(&self.repetition),
            (max_definition > 0).then_some(&self.definition),
        ]
    }
}
