//! The declared categories of a column, with which each page's dictionary starts. So they keep
//! their order, and those that no row uses.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::Result;
use foldhash::HashSet;

use super::plain::normalize;
use super::slots::{Slots, ValueLayout};

pub struct DeclaredCategories {
    pub entries: Slots,
    known: HashSet<Box<[u8]>>,
    /// Batches mostly share one dictionary.
    latest: Option<ArrayData>,
}

impl DeclaredCategories {
    pub fn new(value_layout: ValueLayout) -> Self {
        Self { entries: Slots::new(value_layout), known: HashSet::default(), latest: None }
    }

    /// Adds the new entries of `array`'s dictionary, if it has one, for a column of the `stored` type.
    pub fn add(&mut self, array: &ArrayRef, stored: &DataType) -> Result<()> {
        let Some(entries) = array.as_any_dictionary_opt().map(|keyed| keyed.values()) else {
            return Ok(());
        };
        let data = entries.to_data();
        if self
            .latest
            .replace(data.clone())
            .is_some_and(|latest| latest.ptr_eq(&data) || latest == data)
        {
            return Ok(());
        }
        let mut slots = Slots::new(self.entries.value_layout.clone());
        slots.extend(&normalize(entries, stored)?, entries.nulls())?;
        for (_, entry) in slots.values().enumerate().filter(|&(slot, _)| entries.is_valid(slot)) {
            if self.known.insert(entry.into()) {
                self.entries.push(&[entry])?;
            }
        }
        Ok(())
    }
}
