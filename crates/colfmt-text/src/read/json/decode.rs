//! The values at some positions of a tape into an array, a column at a time.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields};
use colfmt_variant::is_variant;

use super::parse::parse;
use super::tape::{ABSENT, Element, Tape};
use super::variant;
use crate::read::column::{BadValue, TextColumn};
use crate::read::infer::ValueFormat;
use crate::read::options::TextOptions;
use crate::read::place::shown;
use crate::read::types::JSON;

/// How the leaves of a record are written, by the addresses of their fields.
#[derive(Clone, Debug, Default)]
pub struct LeafFormats(HashMap<usize, ValueFormat>);

impl LeafFormats {
    pub fn insert(&mut self, field: &FieldRef, value_format: ValueFormat) {
        self.0.insert(Arc::as_ptr(field).addr(), value_format);
    }

    fn get(&self, field: &FieldRef) -> ValueFormat {
        self.0.get(&Arc::as_ptr(field).addr()).copied().unwrap_or_default()
    }
}

/// A value that does not fit its type.
pub struct DecodeError {
    pub row: usize,
    /// Dotted, and perhaps empty.
    pub path: String,
    pub cause: String,
}

type Decoded<T = ArrayRef> = Result<T, DecodeError>;

pub struct Decoder<'a> {
    pub tape: &'a Tape,
    pub value_formats: &'a LeafFormats,
    pub options: &'a TextOptions,
}

impl Decoder<'_> {
    /// The objects or nulls at `positions`.
    pub fn structs(&self, fields: &Fields, positions: &[u32]) -> Decoded<StructArray> {
        let nulls = self.nulls(positions, "an object", |it| matches!(it, Element::Object(_)))?;
        let members = self.members(fields, positions)?;
        let columns = fields.iter().zip(members).map(|(field, positions)| {
            self.array(field, &positions).map_err(|error| {
                let dot = if error.path.is_empty() { "" } else { "." };
                DecodeError { path: format!("{}{dot}{}", field.name(), error.path), ..error }
            })
        });
        let columns = columns.collect::<Decoded<_>>()?;
        StructArray::try_new_with_length(fields.clone(), columns, nulls, positions.len())
            .map_err(|error| self.error(ABSENT, error))
    }

    /// For each of `fields`, the position of its value in each of the objects at `positions`.
    pub fn members(&self, fields: &Fields, positions: &[u32]) -> Decoded<Vec<Vec<u32>>> {
        let numbers: HashMap<_, usize> = fields.iter().map(|it| &it.name()[..]).zip(0..).collect();
        let mut members = vec![vec![ABSENT; positions.len()]; fields.len()];
        for (row, &object) in positions.iter().enumerate() {
            let mut number = 0;
            for (key, at) in self.tape.members(object) {
                // Keys mostly come in the same order.
                if fields.get(number).is_none_or(|field| field.name() != key) {
                    let unknown =
                        || self.error(at, format_args!("its type has no key {}", shown(key)));
                    number = *numbers.get(key).ok_or_else(unknown)?;
                }
                if std::mem::replace(&mut members[number][row], at) != ABSENT {
                    return Err(self.error(at, format_args!("the key {} comes twice", shown(key))));
                }
                number += 1;
            }
        }
        Ok(members)
    }

    fn array(&self, field: &FieldRef, positions: &[u32]) -> Decoded {
        match field.data_type() {
            _ if is_variant(field) => variant::from_tape(self.tape, positions)
                .map_err(|(row, cause)| self.error(positions[row], cause)),
            DataType::Struct(fields) => Ok(Arc::new(self.structs(fields, positions)?)),
            DataType::List(item) => self.lists::<i32>(item, positions),
            DataType::LargeList(item) => self.lists::<i64>(item, positions),
            DataType::FixedSizeList(item, size) => self.fixed_size_lists(item, *size, positions),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                self.maps(entries, pair, positions)
            }
            _ => self.leaves(field, positions),
        }
    }

    fn lists<O: OffsetSizeTrait>(&self, item: &FieldRef, positions: &[u32]) -> Decoded {
        let nulls = self.nulls(positions, "[", |it| matches!(it, Element::List(_)))?;
        let (offsets, items) = self.contents(positions, 1);
        let items = self.array(item, &items)?;
        self.shared(GenericListArray::<O>::try_new(item.clone(), offsets, items, nulls))
    }

    fn fixed_size_lists(&self, item: &FieldRef, size: i32, positions: &[u32]) -> Decoded {
        let nulls = self.nulls(positions, "[", |it| matches!(it, Element::List(_)))?;
        let mut items = Vec::new();
        for &list in positions {
            let start = items.len();
            items.extend(self.tape.inside(list));
            let count = items.len() - start;
            if count != size as usize && self.tape.get(list) != Element::Null {
                return Err(self.error(list, format_args!("expected {size} items, not {count}")));
            }
            items.resize(start + size as usize, ABSENT);
        }
        let items = self.array(item, &items)?;
        self.shared(FixedSizeListArray::try_new(item.clone(), size, items, nulls))
    }

    fn maps(&self, entries: &FieldRef, pair: &Fields, positions: &[u32]) -> Decoded {
        let nulls = self.nulls(positions, "an object", |it| matches!(it, Element::Object(_)))?;
        let (offsets, inside) = self.contents(positions, 2);
        let columns = pair.iter().enumerate().map(|(side, field)| {
            self.array(field, &Vec::from_iter(inside.iter().skip(side).step_by(2).copied()))
        });
        let pairs = StructArray::try_new(pair.clone(), columns.collect::<Decoded<_>>()?, None);
        self.shared(
            pairs.and_then(|it| MapArray::try_new(entries.clone(), offsets, it, nulls, false)),
        )
    }

    /// What is inside the values at `positions`, with offsets that count in steps of `step`.
    fn contents<O: OffsetSizeTrait>(
        &self,
        positions: &[u32],
        step: usize,
    ) -> (OffsetBuffer<O>, Vec<u32>) {
        let mut inside = Vec::new();
        let ends = positions.iter().map(|&at| {
            inside.extend(self.tape.inside(at));
            O::usize_as(inside.len() / step)
        });
        let offsets = std::iter::once(O::zero()).chain(ends).collect();
        (OffsetBuffer::new(offsets), inside)
    }

    fn leaves(&self, field: &FieldRef, positions: &[u32]) -> Decoded {
        let tape = self.tape;
        let is_json = field.extension_type_name() == Some(JSON);
        let mut printed = Vec::new();
        let texts = positions.iter().enumerate().map(|(row, &at)| match tape.get(at) {
            Element::Null => None,
            Element::String(text) | Element::Number(text) if !is_json => Some(tape.string(text)),
            Element::True => Some("true"),
            Element::False => Some("false"),
            _ => {
                printed.push((row, tape.json(at)));
                None
            }
        });
        let mut values: Vec<_> = texts.collect();
        printed.iter().for_each(|(row, json)| values[*row] = Some(json));
        let value_format = self.value_formats.get(field);
        TextColumn { values: &values, value_format, date_formats: &self.options.date_formats }
            .build(field)
            .map_err(|(row, cause)| self.error(positions.get(row).map_or(ABSENT, |at| *at), cause))
    }

    /// Which of the values are null. All others must be what is `expected`.
    fn nulls(
        &self,
        positions: &[u32],
        expected: &str,
        is_expected: impl Fn(Element) -> bool,
    ) -> Decoded<Option<NullBuffer>> {
        let is_other = |at: &&u32| !is_expected(self.tape.get(**at));
        if !positions.iter().any(|at| is_other(&at)) {
            return Ok(None);
        }
        let is_valid = |at: &u32| self.tape.get(*at) != Element::Null;
        match positions.iter().filter(is_other).find(|at| is_valid(at)) {
            Some(&at) => {
                let found = shown(&self.tape.text(at));
                Err(self.error(at, format_args!("expected {expected}, not {found}")))
            }
            None => Ok(Some(positions.iter().map(is_valid).collect())),
        }
    }

    fn shared(&self, array: Result<impl arrow_array::Array + 'static, ArrowError>) -> Decoded {
        array.map(|array| Arc::new(array) as _).map_err(|error| self.error(ABSENT, error))
    }

    #[cold]
    fn error(&self, at: u32, cause: impl Display) -> DecodeError {
        DecodeError { row: self.tape.row_of(at), path: String::new(), cause: cause.to_string() }
    }
}

/// CSV fields that hold JSON lists or objects, with a record for each.
pub fn parse_cells(cells: &[Option<&str>], options: &TextOptions) -> Result<Tape, BadValue> {
    let mut tape = Tape::default();
    for (row, &cell) in cells.iter().enumerate() {
        tape.records.push(cell.map_or(ABSENT, |_| tape.end()));
        let Some(text) = cell else { continue };
        let is_nested = text.starts_with(['[', '{']);
        let length = is_nested.then(|| parse(text, options.limits.nesting_depth, &mut tape));
        let length = length.transpose().map_err(|fault| (row, fault.error.to_string()))?;
        if length.flatten() != Some(text.len()) {
            return Err((row, format!("{} is not a JSON list or object", shown(text))));
        }
    }
    Ok(tape)
}

/// CSV fields that hold JSON, as an array of `field`'s nested type.
pub fn decode_cells(
    cells: &[Option<&str>],
    field: &FieldRef,
    options: &TextOptions,
) -> Result<ArrayRef, BadValue> {
    if is_variant(field) {
        return variant::from_cells(cells);
    }
    let tape = &parse_cells(cells, options)?;
    let decoder = Decoder { tape, value_formats: &LeafFormats::default(), options };
    decoder.array(field, &tape.records).map_err(|DecodeError { row, path, cause }| {
        (row, if path.is_empty() { cause } else { format!("field {path}: {cause}") })
    })
}
