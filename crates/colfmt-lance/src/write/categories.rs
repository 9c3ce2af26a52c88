//! The declared categories of a column, with which each page's dictionary starts. So they keep
//! their order, and those that no row uses.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::Result;
use foldhash::HashSet;

use super::plain::normalize;
use super::slots::Slots;
use crate::codec::Codec;

pub struct DeclaredCategories {
    pub entries: Slots,
    known: HashSet<Box<[u8]>>,
    /// Batches mostly share one dictionary.
    latest: Option<ArrayData>,
}

impl DeclaredCategories {
    pub fn new(layout: Codec) -> Self {
        Self { entries: Slots::new(layout), known: HashSet::default(), latest: None }
    }

    /// Adds the new entries of `array`'s dictionary, if it has one, for a column of the `stored` type.
    pub fn add(&mut self, array: &ArrayRef, stored: &DataType) -> Result<()> {
        let Some(entries) = array.as_any_dictionary_opt().map(|keyed| keyed.values()) else {
            return Ok(());
        };
        let data = entries.to_data();
        let before = self.latest.replace(data.clone());
        if before.is_some_and(|before| before.ptr_eq(&data) || before == data) {
            return Ok(());
        }
        let mut slots = Slots::new(self.entries.layout.clone());
        slots.extend(&normalize(entries, stored)?, entries.nulls())?;
        for (_, entry) in slots.values().enumerate().filter(|&(slot, _)| entries.is_valid(slot)) {
            if self.known.insert(entry.into()) {
                self.entries.push(&[entry])?;
            }
        }
        Ok(())
    }
}
