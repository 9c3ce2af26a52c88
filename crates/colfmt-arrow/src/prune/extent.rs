//! The bounds of a column in a whole file, for the estimates of query planners.

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;

use super::Trust;
use crate::read::{ParquetFile, decode_plain};

/// The lower and upper bound of each row group that has values, if all can be trusted. Floats have
/// none, since NaN lies outside their bounds; nor have values of varying length.
pub(crate) fn group_bounds(file: &ParquetFile, position: usize) -> Option<ArrayRef> {
    let (footer, column) = (&file.footer, file.columns.get(position)?);
    let (data_type, leaf) = (column.field.data_type(), column.leaves.start);
    if !data_type.is_primitive() || data_type.is_floating() {
        return None;
    }
    let physical = footer.schema.leaves()[leaf].physical_type;
    let width = physical.width().filter(|&width| width > 0)?;
    let (trust, mut page) = (Trust::new(footer, &[position], column), Vec::new());
    for (index, group) in footer.row_groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
        let chunk = file.chunk(index, leaf).ok()?;
        match trust.chunk_bounds(&chunk) {
            Some(both) if both.iter().all(|bound| bound.len() == width) => {
                page.extend(both.concat());
            }
            None if trust.chunk_nulls(&chunk) == Some(group.rows as u64) => {}
            _ => return None,
        }
    }
    let count = page.len() / width;
    decode_plain(physical, data_type, Buffer::from_vec(page), count).ok()
}
