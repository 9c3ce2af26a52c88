//! Avro records as small trees without names or logical types, and the places of their fields.

use std::collections::HashMap;
use std::fmt;

use apache_avro::{Reader, Schema};
use colfmt_common::{Error, Result};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// A value as Avro stores it.
#[derive(Clone, Debug, Default)]
pub(super) enum Datum {
    #[default]
    Null,
    /// Also a boolean or an `int`.
    Long(i64),
    Double(f64),
    /// Also a string.
    Bytes(Vec<u8>),
    /// The items of an array, or the fields of a record.
    List(Vec<Datum>),
}

impl Datum {
    fn has_no_value(&self) -> bool {
        match self {
            Self::Null => true,
            Self::List(items) => items.iter().all(Self::has_no_value),
            _ => false,
        }
    }

    pub fn long(&self) -> Option<i64> {
        if let Self::Long(number) = self { Some(*number) } else { None }
    }

    pub fn into_bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn into_string(self) -> Option<String> {
        String::from_utf8(self.into_bytes()?).ok()
    }

    /// None if it is null.
    pub fn into_items(self) -> Vec<Datum> {
        if let Self::List(items) = self { items } else { Vec::new() }
    }
}

/// The fields of a record type.
#[derive(Default)]
pub(super) struct Layout {
    /// Each with its position, and its own fields if it is a record.
    by_name: HashMap<String, (usize, Layout)>,
    by_id: HashMap<i64, usize>,
}

impl Layout {
    fn of(schema: &Schema) -> Self {
        let mut layout = Self::default();
        match schema {
            Schema::Record(record) => {
                for (position, field) in record.fields.iter().enumerate() {
                    layout.by_name.insert(field.name.clone(), (position, Self::of(&field.schema)));
                    let id = field.custom_attributes.get("field-id").and_then(|id| id.as_i64());
                    layout.by_id.extend(id.map(|id| (id, position)));
                }
            }
            Schema::Union(union) => {
                let record = union.variants().iter().find(|it| matches!(it, Schema::Record(_)));
                return record.map_or(layout, Self::of);
            }
            _ => {}
        }
        layout
    }

    /// The position of the field with this id, or else with this name.
    pub fn position(&self, id: i64, name: &str) -> Option<usize> {
        self.by_id.get(&id).or_else(|| self.by_name.get(name).map(|(at, _)| at)).copied()
    }

    pub fn child(&self, name: &str) -> Result<&Layout> {
        self.by_name.get(name).map(|(_, layout)| layout).ok_or_else(|| missing(name))
    }
}

pub(super) fn missing(name: &str) -> Error {
    Error::corrupt(format_args!("a record has no valid `{name}`"))
}

/// A record, out of which each field can be taken once.
pub(super) struct Record<'a> {
    layout: &'a Layout,
    fields: Vec<Datum>,
}

impl<'a> Record<'a> {
    pub fn new(layout: &'a Layout, datum: Datum) -> Self {
        Self { layout, fields: datum.into_items() }
    }

    /// Null if there is no such field.
    pub fn take(&mut self, id: i64, name: &str) -> Datum {
        let field = self.layout.position(id, name).and_then(|at| self.fields.get_mut(at));
        field.map(std::mem::take).unwrap_or_default()
    }

    pub fn number<T: TryFrom<i64>>(&mut self, id: i64, name: &str) -> Result<T> {
        self.take(id, name).long().and_then(|it| it.try_into().ok()).ok_or_else(|| missing(name))
    }

    pub fn string(&mut self, id: i64, name: &str) -> Result<String> {
        self.take(id, name).into_string().ok_or_else(|| missing(name))
    }
}

/// An object container file.
pub(super) struct AvroFile<'a> {
    reader: Reader<'a, &'a [u8]>,
}

fn damaged(error: apache_avro::Error) -> Error {
    Error::corrupt(format_args!("it cannot be read as Avro: {error}"))
}

impl<'a> AvroFile<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { reader: Reader::new(bytes).map_err(damaged)? })
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self.reader.writer_schema())
    }

    pub fn property(&self, key: &str) -> Option<&[u8]> {
        self.reader.user_metadata().get(key).map(Vec::as_slice)
    }

    pub fn records(self) -> impl Iterator<Item = Result<Datum>> {
        self.reader.into_deser_iter().map(|record| record.map_err(damaged))
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DatumVisitor)
    }
}

struct DatumVisitor;

impl<'de> Visitor<'de> for DatumVisitor {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a type that manifests use")
    }

    fn visit_unit<E>(self) -> Result<Datum, E> {
        Ok(Datum::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Datum, E> {
        Ok(Datum::Long(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Datum, E> {
        Ok(Datum::Long(value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Datum, E> {
        Ok(Datum::Double(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Datum, E> {
        Ok(Datum::Bytes(value.into()))
    }

    fn visit_string<E>(self, value: String) -> Result<Datum, E> {
        Ok(Datum::Bytes(value.into_bytes()))
    }

    fn visit_byte_buf<E>(self, value: Vec<u8>) -> Result<Datum, E> {
        Ok(Datum::Bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Datum, A::Error> {
        let mut all = Vec::new();
        while let Some(item) = items.next_element::<Datum>()? {
            // Such items may take no bytes, so a small file could claim any number of them.
            if item.has_no_value() {
                return Err(serde::de::Error::custom("an array has an item without a value"));
            }
            all.push(item);
        }
        Ok(Datum::List(all))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Datum, A::Error> {
        let mut values = Vec::new();
        while let Some((FieldName, value)) = fields.next_entry()? {
            values.push(value);
        }
        Ok(Datum::List(values))
    }
}

/// Skips a name without copying it.
struct FieldName;

impl<'de> Deserialize<'de> for FieldName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(serde::de::IgnoredAny).map(|_| Self)
    }
}
