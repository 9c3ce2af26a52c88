//! The types that a user states for columns, fields and partition keys, in place of the files'.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::DataType::{self, Map, Struct};
use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::cast::cast_exact;
use colfmt_common::conform::Cast;
use colfmt_common::enums::outlives_cast;
use colfmt_common::names::unknown_column;
use colfmt_common::nesting::{item, retyped, with_item, without_extension};
use colfmt_common::{Error, Result};
use colfmt_scan::summary::member_path;

/// Stands for every column that is not named, and has no field that is.
const OTHER_COLUMNS: &str = "*";

/// Types for some columns, fields and partition keys.
#[derive(Clone, Debug)]
pub struct Retyping {
    /// By the path that an inspection gives a column or field.
    pub types: BTreeMap<String, Field>,
    /// Converts values to those types.
    pub cast: Cast,
}

impl Default for Retyping {
    fn default() -> Self {
        Self { types: BTreeMap::new(), cast: cast_exact }
    }
}

impl Retyping {
    pub(super) fn of_key(&self, name: &str) -> Option<&DataType> {
        self.types.get(name).or_else(|| self.types.get(OTHER_COLUMNS)).map(Field::data_type)
    }

    /// Whether it gives a type to the `column`, or to a field within it.
    pub fn states(&self, column: &str) -> bool {
        self.of_key(column).is_some() || self.names_within(column)
    }

    fn names_within(&self, path: &str) -> bool {
        let mut rests = self.types.keys().filter_map(|named| named.strip_prefix(path));
        rests.any(|rest| rest.starts_with('.'))
    }

    /// It fails if a path is in none of the `schemas`, and none of the `keys`.
    pub fn apply<'a>(
        &self,
        schemas: impl Iterator<Item = &'a mut SchemaRef>,
        keys: impl Iterator<Item = String>,
    ) -> Result<()> {
        let mut walk = Walk { retyping: self, seen: keys.collect() };
        for schema in schemas.filter(|_| !self.types.is_empty()) {
            let fields = walk.members(schema.fields(), None)?;
            *schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        }
        let known = walk.seen.iter().map(String::as_str).filter(|path| *path != OTHER_COLUMNS);
        let unknown = self.types.keys().find(|it| *it != OTHER_COLUMNS && !walk.seen.contains(*it));
        unknown.map_or(Ok(()), |path| Err(unknown_column(path, known, None)))
    }

    fn stated(&self, path: &str, is_column: bool) -> Option<&Field> {
        let is_other = |_: &&Field| is_column && !self.names_within(path);
        self.types.get(path).or(self.types.get(OTHER_COLUMNS).filter(is_other))
    }
}

/// A walk over the fields of some schemas.
struct Walk<'a> {
    retyping: &'a Retyping,
    seen: BTreeSet<String>,
}

impl Walk<'_> {
    fn members(&mut self, fields: &Fields, parent: Option<&str>) -> Result<Fields> {
        fields.iter().map(|field| self.field(field, member_path(parent, field.name()))).collect()
    }

    fn field(&mut self, field: &FieldRef, path: String) -> Result<FieldRef> {
        let changed = match self.retyping.stated(&path, path == *field.name()) {
            Some(wanted) => {
                check_fields(field.data_type(), wanted.data_type())
                    .map_err(|e| e.with_column(&path))?;
                let plain = without_extension(&retyped(field, wanted.data_type().clone()));
                let mut metadata = plain.metadata().clone();
                for key in plain.metadata().keys() {
                    if !outlives_cast(key, wanted.data_type()) {
                        metadata.remove(key);
                    }
                }
                metadata.extend(wanted.metadata().clone());
                Arc::new(Field::clone(&plain).with_metadata(metadata))
            }
            None => self.within(field, &path)?,
        };
        self.seen.insert(path);
        Ok(changed)
    }

    fn within(&mut self, field: &FieldRef, path: &str) -> Result<FieldRef> {
        let changed = match (field.data_type(), item(field.data_type())) {
            (Struct(fields), _) => Struct(self.members(fields, Some(path))?),
            (map @ Map(..), Some(entries)) if let Struct(pair) = entries.data_type() => {
                let half = |(half, name)| self.field(half, member_path(Some(path), name));
                let pair = pair.iter().zip(["key", "value"]).map(half).collect::<Result<_>>()?;
                with_item(map, retyped(entries, Struct(pair)))
            }
            (list, Some(item)) => with_item(list, self.within(item, path)?),
            (_, None) => return Ok(field.clone()),
        };
        Ok(retyped(field, changed))
    }
}

/// Refuses a type that leaves out a field of a struct.
fn check_fields(stored: &DataType, wanted: &DataType) -> Result<()> {
    match (stored, wanted, item(stored).zip(item(wanted))) {
        (Struct(stored), Struct(wanted), _) => stored.iter().try_for_each(|field| {
            let missing =
                || Error::invalid(format_args!("the type has no field {:?}", field.name()));
            let (_, wanted) = wanted.find(field.name()).ok_or_else(missing)?;
            check_fields(field.data_type(), wanted.data_type())
        }),
        (Map(..), ..) => Ok(()),
        (.., Some((stored, wanted))) => check_fields(stored.data_type(), wanted.data_type()),
        _ => Ok(()),
    }
}
