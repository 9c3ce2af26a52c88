//! Gives some columns another type in every file, so that files whose types clash can be united.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::DataType::{self, Map, Struct};
use arrow_schema::{FieldRef, Fields, Schema, SchemaRef};
use colfmt_scan::internal::{member_path, unknown_column};

use super::OpenOptions;
use super::conform::{Cast, cast};
use super::nesting::{item, retyped, with_item, without_extension};
use crate::Result;

#[derive(Clone)]
pub(crate) struct Retyping {
    /// By the path that an inspection gives a column or field.
    types: BTreeMap<String, DataType>,
    pub cast: Cast,
}

impl Default for Retyping {
    fn default() -> Self {
        Self { types: BTreeMap::new(), cast }
    }
}

/// Has scans give these columns and fields in these types, by `cast`. Filters do not follow.
pub fn retype(options: OpenOptions, types: BTreeMap<String, DataType>, cast: Cast) -> OpenOptions {
    OpenOptions { retyping: Retyping { types, cast }, ..options }
}

impl Retyping {
    /// It fails if a path is in none of the `schemas`.
    pub fn apply<'a>(&self, schemas: impl Iterator<Item = &'a mut SchemaRef>) -> Result<()> {
        let mut paths = BTreeSet::new();
        for schema in schemas.filter(|_| !self.types.is_empty()) {
            let fields = self.members(schema.fields(), None, &mut paths);
            *schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        }
        match self.types.keys().find(|path| !paths.contains(*path)) {
            Some(path) => Err(unknown_column(path, paths.iter().map(String::as_str), None)),
            None => Ok(()),
        }
    }

    fn members(&self, fields: &Fields, parent: Option<&str>, met: &mut BTreeSet<String>) -> Fields {
        let member = |field: &FieldRef| self.field(field, member_path(parent, field.name()), met);
        fields.iter().map(member).collect()
    }

    fn field(&self, field: &FieldRef, path: String, met: &mut BTreeSet<String>) -> FieldRef {
        let changed = match self.types.get(&path) {
            Some(wanted) => without_extension(&retyped(field, wanted.clone())),
            None => self.within(field, &path, met),
        };
        met.insert(path);
        changed
    }

    fn within(&self, field: &FieldRef, path: &str, met: &mut BTreeSet<String>) -> FieldRef {
        let changed = match (field.data_type(), item(field.data_type())) {
            (Struct(fields), _) => Struct(self.members(fields, Some(path), met)),
            (map @ Map(..), Some(entries)) if let Struct(pair) = entries.data_type() => {
                let half = |(half, name)| self.field(half, member_path(Some(path), name), met);
                let pair = pair.iter().zip(["key", "value"]).map(half).collect();
                with_item(map, retyped(entries, Struct(pair)))
            }
            (list, Some(item)) => with_item(list, self.within(item, path, met)),
            (_, None) => return field.clone(),
        };
        retyped(field, changed)
    }
}
