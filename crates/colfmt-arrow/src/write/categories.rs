//! Leaves whose Arrow type is a dictionary.
//!
//! Readers rebuild such a column from the chunk's dictionary. So that must list ordered categories
//! in their order, and the stored key type must reach all its entries.

use arrow_array::{Array, make_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use colfmt_scan::Result;
use colfmt_scan::internal::{are_narrow_keys, key_capacity};

use super::dictionary::Dictionary;
use super::gather::gather;
use super::pending::Slab;
use super::schema::Step;
use super::shred::Live;
use super::values::Values;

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

/// Adds the entries of the slab's own dictionaries, used or not, in their order.
pub fn seed(dictionary: &mut Dictionary, slab: &Slab, steps: &[Step]) -> Result<()> {
    let mut previous: Option<ArrayData> = None;
    for (batch, _) in slab.pieces(0..slab.rows) {
        let column = batch.column(steps[0].index).to_data();
        let leaf =
            steps[1..].iter().fold(&column, |data, step| &direct(data).child_data()[step.index]);
        let entries = direct(leaf);
        if !previous.replace(entries.clone()).is_some_and(|previous| previous.ptr_eq(entries)) {
            let (entries, mut values) =
                (make_array(entries.clone()), Values::new(dictionary.entries.physical));
            let mask = entries.logical_nulls().map(|nulls| nulls.into_inner());
            gather(&entries, &Live { range: 0..entries.len(), mask }, &mut values)?;
            dictionary.look_up(&values, &mut Vec::new());
        }
    }
    Ok(())
}

/// The values behind dictionaries and runs.
fn direct(data: &ArrayData) -> &ArrayData {
    match (data.data_type(), data.child_data()) {
        (DataType::Dictionary(..) | DataType::RunEndEncoded(..), [.., values]) => direct(values),
        _ => data,
    }
}
