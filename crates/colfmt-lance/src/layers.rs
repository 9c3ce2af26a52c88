//! What a page's repetition and definition levels mean.
//!
//! A page has a layer for each field from its leaf up to the top. Definition 0 is a present value,
//! and each layer, innermost first, takes the next codes for the states that it declares.
//! Repetition counts the lists that an entry starts.
//!
//! ```text
//! rows         [1, null]   null   []   [4]
//! repetition    1  0       1      1     1
//! definition    0  1       2      3     0
//! value slots   1  _                    4
//! ```

use colfmt_common::{Error, Result};
use colfmt_core::kernels;

/// The states that one field takes within a page, beside being present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layer {
    pub is_list: bool,
    pub nulls: bool,
    pub empties: bool,
}

impl Layer {
    /// By their numbers in a message, from 1 on.
    const ALL: [Self; 6] = [
        Self { is_list: false, nulls: false, empties: false },
        Self { is_list: true, nulls: false, empties: false },
        Self { is_list: false, nulls: true, empties: false },
        Self { is_list: true, nulls: true, empties: false },
        Self { is_list: true, nulls: false, empties: true },
        Self { is_list: true, nulls: true, empties: true },
    ];

    fn number(self) -> i32 {
        Self::ALL.iter().position(|&layer| layer == self).map_or(0, |index| index as i32 + 1)
    }
}

/// How the levels show one layer.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    pub layer: Layer,
    /// An entry with at least this repetition starts a slot of the layer…
    pub repetition: u8,
    /// …provided that its definition is at most this.
    pub max_visible: u8,
    /// The highest definition at which the slot is neither null nor empty.
    pub filled: u8,
}

impl Codes {
    /// The definition of a null slot, if the layer has any.
    pub fn null(self) -> u8 {
        self.filled + u8::from(self.layer.nulls)
    }

    /// The definition of an empty list, if the layer has any; also the layer's highest code.
    pub fn empty(self) -> u8 {
        self.null() + u8::from(self.layer.empties)
    }
}

/// The layers of one page.
#[derive(Clone, Debug)]
pub struct Layers {
    /// Outermost first.
    pub codes: Vec<Codes>,
    pub max_repetition: u8,
    pub max_definition: u8,
}

impl Layers {
    /// From a page's message, which starts at the leaf.
    pub fn parse(numbers: &[i32]) -> Result<Self> {
        let layer = |&number: &i32| {
            let known =
                usize::try_from(number).ok().and_then(|n| Layer::ALL.get(n.checked_sub(1)?));
            known.copied().ok_or_else(|| Error::corrupt(format_args!("{number} is not a layer")))
        };
        Self::new(&numbers.iter().rev().map(layer).collect::<Result<Vec<_>>>()?)
    }

    /// From layers that start at the top.
    pub fn new(layers: &[Layer]) -> Result<Self> {
        let states = |layer: &Layer| usize::from(layer.nulls) + usize::from(layer.empties);
        let lists = layers.iter().filter(|layer| layer.is_list).count();
        let highest = layers.iter().map(states).sum::<usize>();
        if highest.max(lists) >= usize::from(u8::MAX) {
            return Err(Error::unsupported("the column is nested too deeply"));
        }
        let (max_repetition, max_definition) = (lists as u8, highest as u8);
        let mut repetition = max_repetition;
        let mut max_visible = max_definition;
        let mut filled = max_definition;
        let assign = |&layer: &Layer| {
            filled -= states(&layer) as u8;
            let codes = Codes { layer, repetition, max_visible, filled };
            if layer.is_list {
                (repetition, max_visible) = (repetition - 1, filled);
            }
            codes
        };
        Ok(Self { codes: layers.iter().map(assign).collect(), max_repetition, max_definition })
    }

    /// As a page's message lists them.
    pub fn numbers(&self) -> Vec<i32> {
        self.codes.iter().rev().map(|codes| codes.layer.number()).collect()
    }

    /// The highest definition at which an entry has a value slot.
    pub fn max_visible_definition(&self) -> u8 {
        self.codes.last().map_or(0, |leaf| leaf.max_visible)
    }
}

/// The bits that a number up to `max` takes.
pub fn bits_for(max: u64) -> usize {
    kernels::bits_for(max) as usize
}

/// The size of a full-zip entry's control word, which holds levels of so many `bits` together.
pub fn control_bytes(bits: usize) -> usize {
    if bits == 0 { 0 } else { bits.div_ceil(8).next_power_of_two() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_handed_out_from_the_leaf() {
        // A nullable item in a list that may be null or empty.
        let layers = Layers::parse(&[3, 6]).unwrap();
        let [list, item] = layers.codes[..] else { panic!("two layers") };
        assert_eq!((item.null(), list.null(), list.empty()), (1, 2, 3));
        assert_eq!((item.repetition, list.repetition, layers.max_visible_definition()), (0, 1, 1));
        assert_eq!(layers.numbers(), [3, 6]);
    }
}
