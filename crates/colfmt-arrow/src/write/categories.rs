//! Leaves whose Arrow type is a dictionary.
//!
//! Readers rebuild such a column from the chunk's dictionary. So that must list declared categories
//! in their order, and the stored key type must reach all its entries.

use arrow_schema::{DataType, Field, Schema};
use colfmt_common::categories::Categoricals;
use colfmt_common::keys::{are_narrow_keys, key_capacity};

use super::values::Values;

/// Beyond this, to repeat the earlier categories in every chunk costs too much.
const MAX_REPEATED_CATEGORIES: usize = 1 << 14;

/// If so, its batches must not be joined: Arrow would merge their dictionaries into one that has
/// only the entries in use, in another order.
pub fn has_categories(schema: &Schema) -> bool {
    let categoricals = Categoricals::of(schema);
    schema.flattened_fields().iter().any(|field| categoricals.includes(field, true))
}

/// The dictionaries of a categorical leaf's chunks so far.
#[derive(Default)]
pub struct CategoryHistory {
    latest: Values,
    /// Whether a key may mean one category in one chunk, and another in the next.
    pub has_conflict: bool,
}

impl CategoryHistory {
    /// What the next chunk's dictionary starts with, so that keys keep their meaning.
    pub fn repeated(&self) -> Option<&Values> {
        (1..=MAX_REPEATED_CATEGORIES).contains(&self.latest.len()).then_some(&self.latest)
    }

    pub fn push(&mut self, entries: Values) {
        self.has_conflict |= !(entries.joined().starts_with(self.latest.joined())
            && entries.offsets.starts_with(&self.latest.offsets));
        self.latest = entries;
    }

    /// How many categories there are, if the last dictionary serves the keys of every chunk.
    pub fn shared_len(&self) -> Option<usize> {
        (!self.has_conflict).then(|| self.latest.len())
    }
}

/// What a leaf's dictionary type asks of its chunks.
#[derive(Clone, Copy, Debug)]
pub struct Categories {
    /// Whether the entries mean something by themselves: all are kept, in their order.
    pub declared: bool,
    /// How many entries the keys reach, if a chunk could have more.
    capacity: Option<usize>,
}

impl Categories {
    pub fn of(field: &Field, categoricals: &Categoricals, is_top_level: bool) -> Option<Self> {
        match field.data_type() {
            DataType::RunEndEncoded(_, values) => Self::of(values, categoricals, is_top_level),
            DataType::Dictionary(keys, _) => {
                let capacity = are_narrow_keys(keys).then(|| key_capacity(keys));
                Some(Self { declared: categoricals.includes(field, is_top_level), capacity })
            }
            _ => None,
        }
    }

    /// Whether a chunk must keep its dictionary of that many entries: for their order, or to learn
    /// whether the keys reach them all.
    pub fn need_dictionary(self, entries: usize) -> bool {
        self.declared || self.capacity.is_some_and(|capacity| entries <= capacity)
    }

    pub fn overflow_keys(self, entries: usize) -> bool {
        self.capacity.is_some_and(|capacity| entries > capacity)
    }
}
