//! Starts a chunk's dictionary with its declared categories, such as low, middle, high.

use arrow_array::{Array, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::Result;

use super::dictionary::Dictionary;
use super::gather::gather;
use super::live::Live;
use super::pending::RowBlock;
use super::schema::PathStep;
use super::values::Values;

/// Adds the entries of the row block's own dictionaries, used or not, in their order.
pub fn seed(dictionary: &mut Dictionary, block: &RowBlock, steps: &[PathStep]) -> Result<()> {
    let mut previous: Option<ArrayData> = None;
    for (batch, _) in block.batch_ranges(0..block.rows) {
        let column = batch.column(steps[0].index).to_data();
        let leaf =
            steps[1..].iter().fold(&column, |data, step| &direct(data).child_data()[step.index]);
        let entries = direct(leaf);
        if !previous.replace(entries.clone()).is_some_and(|previous| previous.ptr_eq(entries)) {
            let entries = make_array(entries.clone());
            let mut values = Values::new(dictionary.entries.physical);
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
