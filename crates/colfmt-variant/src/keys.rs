//! A writer may give many rows the same `metadata`. Each row then names the keys of the others,
//! which matters to a reader who may not see those.

use arrow_array::{Array, ArrayRef, StructArray, make_array};
use arrow_schema::Field;
use colfmt_common::Result;
use colfmt_common::nesting::children;

use crate::Builder;
use crate::decode::Metadata;
use crate::field::{METADATA, has_variant, is_variant};
use crate::unshred::{Group, as_group, bytes_at, bytes_of};

/// The `array` of this `field`, where each Variant at any depth names only its own keys.
pub fn without_unused_keys(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    if is_variant(field) {
        return Ok(arrow_cast::cast(&encode_again(array)?, field.data_type())?);
    }
    if !has_variant(field) {
        return Ok(array.clone());
    }
    let data = array.to_data();
    let inner = children(field.data_type()).into_iter().zip(data.child_data());
    let inner = inner.map(|(field, child)| {
        without_unused_keys(field, &make_array(child.clone())).map(|array| array.to_data())
    });
    let inner = inner.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(inner).build()?))
}

fn encode_again(array: &dyn Array) -> Result<StructArray> {
    let group = Group::new(array)?;
    let metadata = bytes_of(as_group(array)?, METADATA)?;
    let mut builder = Builder::default();
    for row in 0..array.len() {
        // Under a null struct, a Variant that is not nullable has no bytes.
        match bytes_at(metadata.as_ref(), row).filter(|it| array.is_valid(row) && !it.is_empty()) {
            Some(bytes) => {
                let metadata = Metadata::parse(bytes)?;
                builder.row(|builder| group.write(row, &metadata, builder))?;
            }
            None => builder.null(),
        }
    }
    Ok(builder.finish())
}

/// Whether `selected`, which has some of the fields in `whole`, has only a part of a Variant.
pub fn splits_variant(whole: &Field, selected: &Field) -> bool {
    if is_variant(whole) {
        return !is_variant(selected);
    }
    let own = children(whole.data_type());
    children(selected.data_type()).into_iter().any(|part| {
        own.iter().any(|whole| whole.name() == part.name() && splits_variant(whole, part))
    })
}
