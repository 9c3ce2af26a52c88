//! Partition values, which the log holds as text. The names of folders mean nothing.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, Decimal128Array, StringArray, new_null_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, FieldRef};
use colfmt_common::cast::cast_exact;
use colfmt_common::{Error, Result};

use super::actions::Texts;
use super::schema::TableSchema;

pub(super) struct Partition {
    pub constants: Vec<(FieldRef, ArrayRef)>,
    /// The same however the values are spelt.
    pub key: Arc<str>,
}

/// Parses the values of each partition once.
pub(super) struct PartitionParser<'a> {
    schema: &'a TableSchema,
    known: HashMap<Texts, Partition>,
}

impl<'a> PartitionParser<'a> {
    pub fn new(schema: &'a TableSchema) -> Self {
        Self { schema, known: HashMap::new() }
    }

    pub fn parse(&mut self, values: &Texts) -> Result<&Partition> {
        if !self.known.contains_key(values) {
            self.known.insert(values.clone(), self.parse_new(values)?);
        }
        Ok(&self.known[values])
    }

    fn parse_new(&self, values: &Texts) -> Result<Partition> {
        let mut constants = Vec::new();
        let mut texts = Vec::new();
        for column in self.schema.keys.iter().map(|&key| &self.schema.columns[key]) {
            let name = column.names[0].to_lowercase();
            let found = values.iter().find(|(key, _)| key.to_lowercase() == name);
            let value =
                parse(found.and_then(|(_, text)| text.as_deref()), column.field.data_type());
            let value = value.map_err(|error| {
                let error = Error::corrupt(error.message()).context("its partition value");
                error.with_column(column.field.name())
            })?;
            texts.push(spell(&value)?);
            constants.push((column.field.clone(), value));
        }
        Ok(Partition { constants, key: serde_json::json!(texts).to_string().into() })
    }
}

/// Empty text is null in every type. A timestamp that has no offset is taken to be in UTC.
fn parse(text: Option<&str>, data_type: &DataType) -> Result<ArrayRef> {
    match (text.filter(|text| !text.is_empty()), data_type) {
        (None, _) => Ok(new_null_array(data_type, 1)),
        // Java spells some with an exponent, such as `0E-18`.
        (Some(text), &DataType::Decimal128(precision, scale)) => {
            let digits = parse_decimal::<Decimal128Type>(text, precision, scale)?;
            Ok(Arc::new(Decimal128Array::from(vec![digits]).with_data_type(data_type.clone())))
        }
        (Some(text), _) => cast_exact(&StringArray::from(vec![text]), data_type),
    }
}

/// The one value of `array` as a partition value, unless it is null.
pub(super) fn spell(array: &dyn Array) -> Result<Option<String>> {
    if array.logical_null_count() > 0 {
        return Ok(None);
    }
    let options = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
    let text = ArrayFormatter::try_new(array, &options)?.value(0).try_to_string()?;
    Ok(Some(if array.data_type().is_floating() { text.replace("inf", "Infinity") } else { text }))
}
