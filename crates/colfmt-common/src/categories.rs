//! Dictionaries whose entries are part of the column's type, and not just a way to store its values.
//!
//! Such *categories* keep their order, and those that no row uses. Any other dictionary may be made
//! anew, and must not pass on the values of rows that are gone.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, make_array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::interleave::interleave;
use foldhash::HashSet;
use serde_json::Value;

use crate::Result;
use crate::cast::cast_strict;
use crate::error::overflow;
use crate::keys::{key_capacity, with_key_type};

/// Polars' field metadata, in its first spelling and in the second, which adds a digit.
const POLARS_KEYS: [&str; 2] = ["_PL_ENUM_VALUES", "_PL_CATEGORICAL"];

/// Tells which dictionaries of a schema have categories.
#[derive(Default)]
pub struct Categoricals {
    by_pandas: HashSet<String>,
}

impl Categoricals {
    /// Reads what pandas has noted in the schema's metadata.
    pub fn of(schema: &Schema) -> Self {
        let has_dictionary = schema.fields().iter().any(|field| field.dict_is_ordered().is_some());
        let text = schema.metadata().get("pandas").filter(|_| has_dictionary);
        let pandas: Value =
            text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let columns = pandas["columns"].as_array().into_iter().flatten();
        let names = columns
            .filter(|column| {
                column["pandas_type"] == "categorical"
                    || column["metadata"]["num_categories"].is_u64()
            })
            .filter_map(|column| column["field_name"].as_str().or(column["name"].as_str()));
        Self { by_pandas: names.map(str::to_owned).collect() }
    }

    /// Whether `field` is an ordered dictionary, or one that pandas or Polars calls categorical.
    pub fn includes(&self, field: &Field, is_top_level: bool) -> bool {
        let is_of_polars = |key: &String| POLARS_KEYS.iter().any(|start| key.starts_with(start));
        field.dict_is_ordered().is_some_and(|ordered| {
            ordered
                || is_top_level && self.by_pandas.contains(field.name())
                || field.metadata().keys().any(is_of_polars)
        })
    }
}

/// Plain `values` as a dictionary that starts with all `categories`, if the keys reach so far.
pub fn encode_categories(
    categories: &[ArrayRef],
    values: &ArrayRef,
    key_type: &DataType,
) -> Result<ArrayRef> {
    let parts: Vec<&dyn Array> = categories.iter().chain([values]).map(AsRef::as_ref).collect();
    let all = (!categories.is_empty()).then(|| arrow_select::concat::concat(&parts).ok()).flatten();
    match all.and_then(|all| encode_dictionary(&all, key_type).ok()) {
        Some(all) => Ok(all.slice(all.len() - values.len(), values.len())),
        None => encode_dictionary(values, key_type),
    }
}

/// Plain `values` as a dictionary, in the order in which they first come.
pub fn encode_dictionary(values: &ArrayRef, key_type: &DataType) -> Result<ArrayRef> {
    if values.data_type() == &DataType::Boolean {
        let entries: ArrayRef = Arc::new(BooleanArray::from(vec![false, true]));
        return with_key_type(values, key_type, &entries);
    }
    let value_type = values.data_type();
    let retype = |array: &dyn Array, data_type: DataType| -> Result<ArrayRef> {
        Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
    };
    // As bytes, which Arrow can encode whatever they mean.
    let bytes = match value_type.primitive_width() {
        Some(width) => retype(values, DataType::FixedSizeBinary(width as i32))?,
        None => values.clone(),
    };
    let wide = DataType::Dictionary(DataType::UInt32.into(), bytes.data_type().clone().into());
    let encoded = cast_strict(&bytes, &wide)?;
    let encoded = encoded.as_any_dictionary();
    if encoded.values().len() > key_capacity(key_type) {
        return Err(overflow(format_args!(
            "a row has more distinct values than {key_type} keys reach"
        )));
    }
    let mut distinct = encoded.values().to_data().into_builder().data_type(value_type.clone());
    distinct = distinct.align_buffers(true);
    with_key_type(encoded.keys(), key_type, &make_array(distinct.build()?))
}

/// The rows at `places` of dictionary arrays, with all of their entries.
///
/// Arrow's `interleave` would drop the unused categories, or list each once for every array.
pub fn gather_categories(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
    key_type: &DataType,
) -> Result<ArrayRef> {
    let dictionaries = || arrays.iter().map(|array| array.as_any_dictionary());
    let mut categories: Vec<ArrayRef> =
        dictionaries().map(|array| array.values().clone()).collect();
    categories.dedup();
    if let [shared] = &categories[..] {
        let keys: Vec<&dyn Array> = dictionaries().map(|array| array.keys()).collect();
        return with_key_type(&interleave(&keys, places)?, key_type, shared);
    }
    let plain =
        dictionaries().map(|array| arrow_select::take::take(array.values(), array.keys(), None));
    let plain = plain.collect::<Result<Vec<_>, _>>()?;
    let plain: Vec<&dyn Array> = plain.iter().map(AsRef::as_ref).collect();
    encode_categories(&categories, &interleave(&plain, places)?, key_type)
}
