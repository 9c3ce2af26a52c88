//! What has been seen at one path of the records, and the type that holds all of it.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use colfmt_common::names::shortened;
use colfmt_common::nesting::list_item;
use colfmt_common::{Hint, Result};
use colfmt_variant::is_variant;

use super::decode::LeafFormats;
use super::tape::{Element, Tape};
use crate::read::column::check_kept;
use crate::read::infer::{InputTraits, ValueKind, ValueStats};
use crate::read::options::TextOptions;
use crate::read::place::{Notes, Place, shown};
use crate::read::types::{JSON, extension, unnamed};

/// An object with more keys than these is a map from names or ids, not a struct.
const MAX_KEYS: usize = 1000;
/// Each field has a copy of its parent's path, so a huge key must not be copied whole.
const MAX_PATH_LEN: usize = 1000;

pub struct FieldStats {
    /// Dotted. The items of a list have the list's.
    path: String,
    stated: Option<Field>,
    /// Whether the stated type is that of a table's column, which the user has not chosen.
    is_adopted: bool,
    content: JsonContent,
}

enum JsonContent {
    Nulls,
    Scalars(Box<ValueStats>),
    List(Box<FieldStats>),
    Object(Members),
    /// Kept as JSON: where that was decided, and why.
    Json(String, String),
}

#[derive(Default)]
pub struct Members {
    /// Each key, and the number of the last object that had it.
    all: Vec<(String, u64, FieldStats)>,
    positions: HashMap<String, usize>,
    objects: u64,
}

/// The field that an object is the value of.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    path: &'a str,
    stated: Option<&'a Field>,
    is_adopted: bool,
}

/// What is gathered while statistics become fields.
pub struct SchemaParts<'a> {
    pub notes: &'a mut Notes,
    pub value_formats: LeafFormats,
}

/// A record that is being looked at.
pub struct RecordContext<'a> {
    pub tape: &'a Tape,
    pub options: &'a TextOptions,
    pub place: Place<'a>,
    pub width: &'a FieldCount,
}

/// How many fields have been met at any depth, and the bytes of their paths.
#[derive(Default)]
pub struct FieldCount(Cell<(usize, usize)>);

impl RecordContext<'_> {
    fn count_field(&self, path: &str) -> Result<()> {
        self.width.0.update(|(fields, bytes)| (fields + 1, bytes + path.len()));
        let (fields, bytes) = self.width.0.get();
        self.options.check_width(fields, bytes).map_err(|error| error.with_file(self.place))
    }
}

impl Members {
    /// Adds the object at `start`, which is a whole record if it has no `parent`.
    pub fn add(
        &mut self,
        record: &RecordContext,
        start: u32,
        parent: Option<Parent>,
    ) -> Result<()> {
        self.objects += 1;
        let mut position = 0;
        for (key, at) in record.tape.members(start) {
            // Keys mostly come in the same order.
            if self.all.get(position).is_none_or(|(expected, ..)| expected != key) {
                position = self.position(key, parent, record)?;
            }
            let (_, last_object, field) = &mut self.all[position];
            if std::mem::replace(last_object, self.objects) == self.objects {
                let mut error = record.place.error("the key comes twice in one object");
                if let Some(Parent { path, .. }) = parent {
                    let hint = Hint::new("to keep both, pass", "types");
                    error = error.with_hint(hint.value(format_args!("{path}=json")));
                }
                return Err(error.with_column(&field.path));
            }
            field.add(record, at)?;
            position += 1;
            if parent.is_some() && self.all.len() > MAX_KEYS {
                break;
            }
        }
        Ok(())
    }

    fn position(
        &mut self,
        key: &str,
        parent: Option<Parent>,
        record: &RecordContext,
    ) -> Result<usize> {
        if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        }
        let path = parent.map_or_else(
            || key.to_owned(),
            |parent| format!("{}.{key}", shortened(parent.path, MAX_PATH_LEN)),
        );
        record.count_field(&path)?;
        let stated = match parent.and_then(|parent| parent.stated).map(Field::data_type) {
            Some(DataType::Struct(fields)) => fields.find(key).map(|(_, field)| (**field).clone()),
            _ => record.options.stated_type(&path, parent.is_none()),
        };
        self.positions.insert(key.to_owned(), self.all.len());
        let is_adopted =
            parent.map_or(record.options.adopted_type(key).is_some(), |parent| parent.is_adopted);
        self.all.push((key.to_owned(), 0, FieldStats::new(path, stated, is_adopted)));
        Ok(self.all.len() - 1)
    }

    /// The paths of all fields, at any depth.
    pub fn paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        let mut pending: Vec<_> = self.all.iter().map(|(_, _, field)| field).rev().collect();
        while let Some(field) = pending.pop() {
            paths.push(field.path.as_str());
            match &field.content {
                JsonContent::List(items) => pending.push(items),
                JsonContent::Object(inner) => {
                    pending.extend(inner.all.iter().map(|(_, _, field)| field))
                }
                _ => {}
            }
        }
        paths
    }

    pub fn infer_type(&self, parts: &mut SchemaParts) -> Result<Fields> {
        self.all.iter().map(|(key, _, field)| field.infer_type(key, parts)).collect()
    }
}

impl FieldStats {
    fn new(path: String, stated: Option<Field>, is_adopted: bool) -> Self {
        Self { path, stated, is_adopted, content: JsonContent::Nulls }
    }

    fn add(&mut self, record: &RecordContext, at: u32) -> Result<()> {
        let element = record.tape.get(at);
        if element == Element::Null {
            return Ok(());
        }
        // A stated type needs no evidence, but a struct would lose one of two equal keys, and a
        // date may have the day or the month first.
        if let Some(stated) = self.stated.as_ref().filter(|stated| !has_struct(stated))
            && !(stated.data_type().is_temporal() && matches!(element, Element::String(_)))
        {
            let checked = if self.is_adopted { check_numbers(record, at, stated) } else { Ok(()) };
            return checked.map_err(|error| error.with_file(record.place).with_column(&self.path));
        }
        if let JsonContent::Nulls = self.content {
            self.content = self.first_content(element);
        }
        let fits = match (&mut self.content, element) {
            (JsonContent::Json(..), _) => true,
            (JsonContent::List(items), Element::List(_)) => {
                return record.tape.inside(at).try_for_each(|item| items.add(record, item));
            }
            (JsonContent::Object(members), Element::Object(_)) => {
                let parent = Parent {
                    path: &self.path,
                    stated: self.stated.as_ref(),
                    is_adopted: self.is_adopted,
                };
                members.add(record, at, Some(parent))?;
                if members.all.len() > MAX_KEYS {
                    self.keep_as_json(record, format!("its objects have over {MAX_KEYS} keys"));
                }
                true
            }
            (JsonContent::Scalars(seen), _) => {
                add_scalar(seen, record, element).map_err(|error| error.with_column(&self.path))?
            }
            _ => false,
        };
        if !fits {
            let value = shown(&record.tape.text(at));
            let reason = format!("{value} is of another JSON type than earlier values");
            self.keep_as_json(record, reason);
        }
        Ok(())
    }

    fn first_content(&self, element: Element) -> JsonContent {
        match element {
            Element::Object(_) => JsonContent::Object(Members::default()),
            Element::List(_) => {
                let item = self.stated.as_ref().and_then(|list| list_item(list.data_type()));
                let stated = item.map(|item| Field::clone(item));
                let items = Self::new(self.path.clone(), stated, self.is_adopted);
                JsonContent::List(Box::new(items))
            }
            _ => JsonContent::Scalars(Box::default()),
        }
    }

    fn keep_as_json(&mut self, record: &RecordContext, reason: String) {
        self.content = JsonContent::Json(format!("{}, column {}", record.place, self.path), reason);
    }

    fn infer_type(&self, name: &str, parts: &mut SchemaParts) -> Result<FieldRef> {
        let field = match &self.stated {
            Some(stated) if self.is_adopted => self.with_new_keys(stated, parts)?,
            Some(stated) => stated.clone(),
            None => self.infer(parts)?,
        };
        let field = Arc::new(field.with_name(name));
        if let JsonContent::Scalars(seen) = &self.content {
            seen.check_readings(&self.path, field.data_type(), InputTraits::default())?;
            // JSON's numbers have a point, whatever mark was given for CSV.
            parts.value_formats.insert(&field, seen.value_format(None));
        }
        Ok(field)
    }

    /// The table's type, with the keys that its structs lack. The table may gain those.
    fn with_new_keys(&self, adopted: &Field, parts: &mut SchemaParts) -> Result<Field> {
        let data_type = match (adopted.data_type(), &self.content) {
            (DataType::Struct(known), JsonContent::Object(members)) => {
                let unseen =
                    known.iter().filter(|field| !members.positions.contains_key(field.name()));
                DataType::Struct(members.infer_type(parts)?.iter().chain(unseen).cloned().collect())
            }
            (DataType::List(item), JsonContent::List(items)) if has_struct(item) => {
                DataType::List(items.infer_type(item.name(), parts)?)
            }
            (other, _) => other.clone(),
        };
        Ok(adopted.clone().with_data_type(data_type))
    }

    fn infer(&self, parts: &mut SchemaParts) -> Result<Field> {
        Ok(unnamed(match &self.content {
            JsonContent::Nulls => DataType::Utf8,
            JsonContent::Scalars(seen) => {
                seen.infer_type(&self.path, InputTraits::default(), parts.notes)
            }
            JsonContent::List(items) => {
                DataType::List(items.infer_type(Field::LIST_FIELD_DEFAULT_NAME, parts)?)
            }
            // Parquet has no struct without fields.
            JsonContent::Object(members) if members.all.is_empty() => {
                return Ok(extension(JSON, DataType::Utf8));
            }
            JsonContent::Object(members) => DataType::Struct(members.infer_type(parts)?),
            JsonContent::Json(place, reason) => {
                let message = format_args!("kept as JSON, because {reason}");
                parts.notes.add(place, message, [Hint::new("or pass", "types")]);
                return Ok(extension(JSON, DataType::Utf8));
            }
        }))
    }
}

/// [`check_kept`] for a value, or the items of a list, of the table's type `stated`.
fn check_numbers(record: &RecordContext, at: u32, stated: &Field) -> Result<()> {
    match (record.tape.get(at), list_item(stated.data_type())) {
        (Element::List(_), Some(item)) => {
            record.tape.inside(at).try_for_each(|at| check_numbers(record, at, item))
        }
        (element @ (Element::String(text) | Element::Number(text)), None)
            if stated.data_type().is_numeric() =>
        {
            let may_be_code = matches!(element, Element::String(_));
            check_kept(record.tape.string(text), may_be_code, stated.data_type())
        }
        _ => Ok(()),
    }
}

fn has_struct(field: &Field) -> bool {
    let data_type = field.data_type();
    matches!(data_type, DataType::Struct(_)) && !is_variant(field)
        || list_item(data_type).is_some_and(|it| has_struct(it))
}

/// Whether the value goes with those before it. Numbers go with the strings "NaN" and "Infinity".
fn add_scalar(seen: &mut ValueStats, record: &RecordContext, element: Element) -> Result<bool> {
    let RecordContext { tape, options, place, .. } = *record;
    match element {
        Element::True | Element::False => seen.count(ValueKind::Boolean, "", place),
        Element::String(text) => seen.add_string(tape.string(text), options, place),
        Element::Number(text) => {
            let text = tape.string(text);
            if !seen.add_number(text, place) {
                return Err(place.error(format_args!("{} is not a JSON number", shown(text))));
            }
        }
        _ => return Ok(false),
    }
    Ok((!seen.has(ValueKind::Boolean) || seen.is_only(&[ValueKind::Boolean]))
        && (!seen.has(ValueKind::Number)
            || seen.is_only(&[ValueKind::Number, ValueKind::FloatWord])))
}
