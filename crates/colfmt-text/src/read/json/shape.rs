//! What has been seen at one path of the records, and the type that holds all of it.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_json::reader::{Tape, TapeElement};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use colfmt_common::Result;

use super::decode::Spellings;
use super::tape::{inside, members, text};
use crate::read::ImportOptions;
use crate::read::column::check_kept;
use crate::read::evidence::{Doubts, Evidence, Kind};
use crate::read::place::{Notes, Place, shortened, shown};
use crate::read::types::{JSON, extension, unnamed};

/// An object with more keys than these is a map from names or ids, not a struct.
const MAX_KEYS: usize = 1000;
/// Each field has a copy of its parent's path, so a huge key must not be copied whole.
const MAX_PATH_LEN: usize = 1000;

pub struct Shape {
    /// Dotted. The items of a list have the list's.
    path: String,
    stated: Option<Field>,
    /// Whether the stated type is that of a table's column, which the user has not chosen.
    is_adopted: bool,
    content: Content,
}

enum Content {
    Nulls,
    Scalars(Box<Evidence>),
    List(Box<Shape>),
    Object(Members),
    /// Kept as JSON: where that was decided, and why.
    Json(String, String),
}

#[derive(Default)]
pub struct Members {
    /// Each key, and the number of the last object that had it.
    all: Vec<(String, u64, Shape)>,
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

/// What is gathered while shapes become fields.
pub struct Conclusion {
    pub notes: Notes,
    pub spellings: Spellings,
}

/// A record that is being looked at.
pub struct Visit<'a> {
    pub tape: &'a Tape<'a>,
    pub options: &'a ImportOptions,
    pub place: Place<'a>,
    pub width: &'a Width,
}

/// How many fields have been met at any depth, and the bytes of their paths.
#[derive(Default)]
pub struct Width(Cell<(usize, usize)>);

impl Visit<'_> {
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
        visit: &Visit,
        start: u32,
        end: u32,
        parent: Option<Parent>,
    ) -> Result<()> {
        self.objects += 1;
        let mut position = 0;
        for (key, at) in members(visit.tape, start, end) {
            // Keys mostly come in the same order.
            if self.all.get(position).is_none_or(|(expected, ..)| expected != key) {
                position = self.position(key, parent, visit)?;
            }
            let (_, last_object, shape) = &mut self.all[position];
            if std::mem::replace(last_object, self.objects) == self.objects {
                let advice = parent
                    .map(|Parent { path, .. }| format!("; to keep both, pass --type {path}=json"));
                let message =
                    format!("the key comes twice in one object{}", advice.unwrap_or_default());
                return Err(visit.place.error(message).with_column(&shape.path));
            }
            shape.add(visit, at)?;
            position += 1;
            if parent.is_some() && self.all.len() > MAX_KEYS {
                break;
            }
        }
        Ok(())
    }

    fn position(&mut self, key: &str, parent: Option<Parent>, visit: &Visit) -> Result<usize> {
        if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        }
        let path = parent.map_or_else(
            || key.to_owned(),
            |parent| format!("{}.{key}", shortened(parent.path, MAX_PATH_LEN)),
        );
        visit.count_field(&path)?;
        let stated = match parent.and_then(|parent| parent.stated).map(Field::data_type) {
            Some(DataType::Struct(fields)) => fields.find(key).map(|(_, field)| (**field).clone()),
            _ => visit.options.stated_type(&path, parent.is_none()),
        };
        self.positions.insert(key.to_owned(), self.all.len());
        let is_adopted =
            parent.map_or(visit.options.adopted_type(key).is_some(), |parent| parent.is_adopted);
        let shape = Shape { path, stated, is_adopted, content: Content::Nulls };
        self.all.push((key.to_owned(), 0, shape));
        Ok(self.all.len() - 1)
    }

    /// The paths of all fields, at any depth.
    pub fn paths(&self) -> Vec<&str> {
        let mut paths = Vec::new();
        let mut pending: Vec<_> = self.all.iter().map(|(_, _, shape)| shape).rev().collect();
        while let Some(shape) = pending.pop() {
            paths.push(shape.path.as_str());
            match &shape.content {
                Content::List(items) => pending.push(items),
                Content::Object(inner) => {
                    pending.extend(inner.all.iter().map(|(_, _, shape)| shape))
                }
                _ => {}
            }
        }
        paths
    }

    pub fn conclude(&self, conclusion: &mut Conclusion) -> Result<Fields> {
        self.all.iter().map(|(key, _, shape)| shape.conclude(key, conclusion)).collect()
    }
}

impl Shape {
    fn add(&mut self, visit: &Visit, at: u32) -> Result<()> {
        let element = visit.tape.get(at);
        if element == TapeElement::Null {
            return Ok(());
        }
        // A stated type needs no evidence, but a struct would lose one of two equal keys, and a
        // date may have the day or the month first.
        if let Some(stated) = self.stated.as_ref().filter(|stated| !has_struct(stated))
            && !(stated.data_type().is_temporal() && matches!(element, TapeElement::String(_)))
        {
            let checked = if self.is_adopted { check_numbers(visit, at, stated) } else { Ok(()) };
            return checked.map_err(|cause| visit.place.error(cause).with_column(&self.path));
        }
        if let Content::Nulls = self.content {
            self.content = self.first_content(element);
        }
        let fits = match (&mut self.content, element) {
            (Content::Json(..), _) => true,
            (Content::List(items), TapeElement::StartList(end)) => {
                return inside(visit.tape, at, end).try_for_each(|item| items.add(visit, item));
            }
            (Content::Object(members), TapeElement::StartObject(end)) => {
                let parent = Parent {
                    path: &self.path,
                    stated: self.stated.as_ref(),
                    is_adopted: self.is_adopted,
                };
                members.add(visit, at, end, Some(parent))?;
                if members.all.len() > MAX_KEYS {
                    self.keep_as_json(visit, format!("its objects have over {MAX_KEYS} keys"));
                }
                true
            }
            (Content::Scalars(seen), _) => {
                add_scalar(seen, visit, element).map_err(|error| error.with_column(&self.path))?
            }
            _ => false,
        };
        if !fits {
            let value = shown(&text(visit.tape, at));
            self.keep_as_json(
                visit,
                format!("{value} is of another JSON type than earlier values"),
            );
        }
        Ok(())
    }

    fn first_content(&self, element: TapeElement) -> Content {
        match element {
            TapeElement::StartObject(_) => Content::Object(Members::default()),
            TapeElement::StartList(_) => {
                let (path, stated) =
                    (self.path.clone(), self.stated.as_ref().and_then(item).cloned());
                Content::List(Box::new(Self { path, stated, content: Content::Nulls, ..*self }))
            }
            _ => Content::Scalars(Box::default()),
        }
    }

    fn keep_as_json(&mut self, visit: &Visit, reason: String) {
        self.content = Content::Json(format!("{}, column {}", visit.place, self.path), reason);
    }

    fn conclude(&self, name: &str, conclusion: &mut Conclusion) -> Result<FieldRef> {
        let field = match &self.stated {
            Some(stated) if self.is_adopted => self.with_new_keys(stated, conclusion)?,
            Some(stated) => stated.clone(),
            None => self.infer(conclusion)?,
        };
        let field = Arc::new(field.with_name(name));
        if let Content::Scalars(seen) = &self.content {
            seen.check_readings(&self.path, field.data_type(), Doubts::default())?;
            // JSON's numbers have a point, whatever mark was given for CSV.
            conclusion.spellings.insert(&field, seen.spelling(None));
        }
        Ok(field)
    }

    /// The table's type, with the keys that its structs lack. The table may gain those.
    fn with_new_keys(&self, adopted: &Field, conclusion: &mut Conclusion) -> Result<Field> {
        let data_type = match (adopted.data_type(), &self.content) {
            (DataType::Struct(known), Content::Object(members)) => {
                let unseen =
                    known.iter().filter(|field| !members.positions.contains_key(field.name()));
                DataType::Struct(
                    members.conclude(conclusion)?.iter().chain(unseen).cloned().collect(),
                )
            }
            (DataType::List(item), Content::List(items)) if has_struct(item) => {
                DataType::List(items.conclude(item.name(), conclusion)?)
            }
            (other, _) => other.clone(),
        };
        Ok(adopted.clone().with_data_type(data_type))
    }

    fn infer(&self, conclusion: &mut Conclusion) -> Result<Field> {
        Ok(unnamed(match &self.content {
            Content::Nulls => DataType::Utf8,
            Content::Scalars(seen) => {
                seen.conclude(&self.path, Doubts::default(), &mut conclusion.notes)
            }
            Content::List(items) => {
                DataType::List(items.conclude(Field::LIST_FIELD_DEFAULT_NAME, conclusion)?)
            }
            // Parquet has no struct without fields.
            Content::Object(members) if members.all.is_empty() => {
                return Ok(extension(JSON, DataType::Utf8));
            }
            Content::Object(members) => DataType::Struct(members.conclude(conclusion)?),
            Content::Json(place, reason) => {
                let message = format_args!("kept as JSON, because {reason}; or pass --type");
                conclusion.notes.add(place, message);
                return Ok(extension(JSON, DataType::Utf8));
            }
        }))
    }
}

fn item(list: &Field) -> Option<&Field> {
    match list.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

/// [`check_kept`] for a value, or the items of a list, of the table's type `stated`.
fn check_numbers(visit: &Visit, at: u32, stated: &Field) -> Result<(), String> {
    match (visit.tape.get(at), item(stated)) {
        (TapeElement::StartList(end), Some(item)) => {
            inside(visit.tape, at, end).try_for_each(|at| check_numbers(visit, at, item))
        }
        (element @ (TapeElement::String(text) | TapeElement::Number(text)), None)
            if stated.data_type().is_numeric() =>
        {
            let may_be_code = matches!(element, TapeElement::String(_));
            check_kept(visit.tape.get_string(text), may_be_code, stated.data_type())
        }
        _ => Ok(()),
    }
}

fn has_struct(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Struct(_)) || item(field).is_some_and(has_struct)
}

/// Whether the value goes with those before it. Numbers go with the strings "NaN" and "Infinity".
fn add_scalar(seen: &mut Evidence, visit: &Visit, element: TapeElement) -> Result<bool> {
    let Visit { tape, options, place, .. } = *visit;
    match element {
        TapeElement::True | TapeElement::False => seen.count(Kind::Boolean, "", place),
        TapeElement::String(text) => seen.add_string(tape.get_string(text), options, place),
        TapeElement::Number(text) => {
            let text = tape.get_string(text);
            if !seen.add_number(text, place) {
                return Err(place.error(format_args!("{} is not a JSON number", shown(text))));
            }
        }
        _ => return Ok(false),
    }
    Ok((!seen.has(Kind::Boolean) || seen.is_only(&[Kind::Boolean]))
        && (!seen.has(Kind::Number) || seen.is_only(&[Kind::Number, Kind::FloatWord])))
}
