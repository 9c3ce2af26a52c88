//! Leaves whose Arrow type is a dictionary.
//!
//! Readers rebuild such a column from the chunk's dictionary. So that must list ordered categories
//! in their order, and the stored key type must reach all its entries.

use arrow_schema::{DataType, Field};
use colfmt_scan::internal::{are_narrow_keys, key_capacity};

/// What a leaf's dictionary type asks of its chunks.
#[derive(Clone, Copy, Debug)]
pub struct Categories {
    pub ordered: bool,
    /// How many entries the keys reach, if a chunk could have more.
    reach: Option<usize>,
}

impl Categories {
    pub fn of(field: &Field) -> Option<Self> {
        match field.data_type() {
            DataType::RunEndEncoded(_, values) => Self::of(values),
            DataType::Dictionary(keys, _) => {
                let reach = are_narrow_keys(keys).then(|| key_capacity(keys));
                Some(Self { ordered: field.dict_is_ordered() == Some(true), reach })
            }
            _ => None,
        }
    }

    /// Whether a chunk must keep its dictionary of that many entries: for their order, or to learn
    /// whether the keys reach them all.
    pub fn need_dictionary(self, entries: usize) -> bool {
        self.ordered || self.reach.is_some_and(|reach| entries <= reach)
    }

    pub fn overflow_keys(self, entries: usize) -> bool {
        self.reach.is_some_and(|reach| entries > reach)
    }
}
