//! A column or struct field that an expression reads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};
use colfmt_variant::WantedPath;

use super::arrays::broadcast;
use super::names::children;
use crate::order::domain::Domain;

/// A column or struct field that an expression reads.
#[derive(Clone)]
pub struct Operand {
    path: Vec<String>,
    /// The type that literals were resolved against.
    pub(crate) bound_type: DataType,
    /// Whether all fields of a struct are needed, and not only where it is null.
    is_whole: bool,
    /// All that is needed of a Variant, unless that is all of it.
    variant_path: Option<WantedPath>,
    pub(crate) origin: Origin,
}

/// Where an operand's values come from.
#[derive(Clone)]
pub enum Origin {
    /// A column of the fragment.
    Stored {
        /// The position of each name of the path among its siblings.
        positions: Vec<usize>,
        /// The top-level field, with no more children than lead here.
        pruned: FieldRef,
        /// The type of the operand itself.
        data_type: DataType,
    },
    /// The same in every row: one value of the top-level column, or `None` for null.
    Constant(Option<ArrayRef>),
}

/// An operand's values in some rows.
#[derive(Clone)]
pub struct Values {
    pub(crate) array: ArrayRef,
    /// Where an enclosing struct is null.
    pub(crate) outer_nulls: Option<NullBuffer>,
}

impl Values {
    /// The values, null also where an enclosing struct is.
    pub(crate) fn into_array(self) -> Result<ArrayRef> {
        match self.outer_nulls {
            Some(valid) if *self.array.data_type() != DataType::Null => {
                Ok(arrow_select::nullif::nullif(&self.array, &BooleanArray::from(!valid.inner()))?)
            }
            _ => Ok(self.array),
        }
    }
}

impl Operand {
    /// `likely` has the positions at which the names of `path` are first looked for.
    pub(crate) fn new(
        path: Vec<String>,
        bound_type: DataType,
        is_whole: bool,
        schema: &Fields,
        likely: &[usize],
    ) -> Self {
        let origin = locate(&path, is_whole, schema, likely);
        Self { origin, path, bound_type, is_whole, variant_path: None }
    }

    /// The same Variant, of which only one path need be read.
    pub(crate) fn for_path(mut self, variant_path: Option<WantedPath>) -> Self {
        if let (Some(wanted), Origin::Stored { pruned, .. }) = (&variant_path, &mut self.origin) {
            *pruned = WantedPath::request(pruned, &self.path[1..], std::slice::from_ref(wanted));
        }
        Self { variant_path, ..self }
    }

    /// All that is needed of it, if it is a Variant of which that is one path.
    pub fn variant_path(&self) -> Option<&WantedPath> {
        self.variant_path.as_ref()
    }

    /// The same column in another schema, where it is null if it is missing.
    pub(crate) fn within(&self, schema: &Fields) -> Self {
        Self::new(
            self.path.clone(),
            self.bound_type.clone(),
            self.is_whole,
            schema,
            self.positions(),
        )
        .for_path(self.variant_path.clone())
    }

    /// Where its values come from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self.origin, Origin::Stored { .. })
    }

    /// The names from the top-level column down.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// The position of each name of [`Self::path`] in the fragment's schema and its structs.
    pub fn positions(&self) -> &[usize] {
        match &self.origin {
            Origin::Stored { positions, .. } => positions,
            Origin::Constant(_) => &[],
        }
    }

    /// The type of the values in the fragment, without any dictionary.
    pub fn stored_type(&self) -> &DataType {
        value_type(match &self.origin {
            Origin::Stored { data_type, .. } => data_type,
            Origin::Constant(_) => &self.bound_type,
        })
    }

    /// The dotted path.
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Whether values of `data_type` have the keys that literals were resolved to.
    pub(crate) fn shares_keys_with(&self, data_type: &DataType) -> bool {
        match (Domain::of(data_type), Domain::of(&self.bound_type)) {
            (Domain::Text | Domain::Binary, Domain::Text | Domain::Binary) => true,
            (stored, bound) => stored == bound || stored == Domain::Null,
        }
    }

    /// Widens a fragment's values to the dataset's type, where their keys would differ.
    pub(crate) fn widen(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if self.shares_keys_with(array.data_type()) {
            return Ok(array.clone());
        }
        cast_exact(array, value_type(&self.bound_type))
            .map_err(|error| error.with_column(self.name()))
    }

    /// This operand's values in the top-level `column`.
    pub fn values_in(&self, column: &ArrayRef) -> Values {
        let mut values = Values { array: column.clone(), outer_nulls: None };
        for name in &self.path[1..] {
            let parent = values.array;
            let child = parent.as_struct_opt().and_then(|parent| parent.column_by_name(name));
            values = Values {
                array: child.cloned().unwrap_or_else(|| nulls(parent.len())),
                outer_nulls: NullBuffer::union(values.outer_nulls.as_ref(), parent.nulls()),
            };
        }
        values
    }

    /// This operand's values in `batch`, in which its column is found by name.
    pub(crate) fn values_of(&self, batch: &RecordBatch) -> Result<Values> {
        match position_of(&self.path[0], batch.schema_ref().fields(), self.positions().first()) {
            Some(position) => Ok(self.values_in(batch.column(position))),
            None => {
                Err(Error::invalid("the expression needs this column").with_column(self.name()))
            }
        }
    }

    /// A constant operand's value, that many times.
    pub(crate) fn repeated(&self, rows: usize) -> Result<Values> {
        let column = match &self.origin {
            Origin::Constant(Some(value)) => broadcast(value, rows)?,
            _ => nulls(rows),
        };
        Ok(self.values_in(&column))
    }
}

fn nulls(rows: usize) -> ArrayRef {
    new_null_array(&DataType::Null, rows)
}

/// The position of `name`. Trying the `likely` one first spares a filter on many columns a search for each.
fn position_of(name: &str, fields: &Fields, likely: Option<&usize>) -> Option<usize> {
    let is_it = |&position: &usize| fields.get(position).is_some_and(|field| field.name() == name);
    likely.copied().into_iter().chain(0..fields.len()).find(is_it)
}

fn locate(path: &[String], is_whole: bool, schema: &Fields, likely: &[usize]) -> Origin {
    let (mut fields, mut positions, mut siblings) = (Vec::new(), Vec::new(), Some(schema));
    for (depth, name) in path.iter().enumerate() {
        let found = siblings
            .and_then(|all| position_of(name, all, likely.get(depth)).map(|at| (at, &all[at])));
        let Some((position, field)) = found else {
            return Origin::Constant(None);
        };
        positions.push(position);
        fields.push(field);
        siblings = children(field);
    }
    let Some(data_type) = fields.last().map(|field| field.data_type().clone()) else {
        return Origin::Constant(None);
    };
    // Any one leaf of a struct tells where the struct is null, so a flat one is read.
    while !is_whole
        && let Some(child) =
            siblings.and_then(|all| all.iter().min_by_key(|f| f.data_type().is_nested()))
    {
        fields.push(child);
        siblings = children(child);
    }
    let wrap = |child: FieldRef, parent: FieldRef| {
        Arc::new(Field::clone(&parent).with_data_type(DataType::Struct([child].into())))
    };
    match fields.into_iter().rev().cloned().reduce(wrap) {
        Some(pruned) if data_type != DataType::Null => {
            Origin::Stored { positions, pruned, data_type }
        }
        _ => Origin::Constant(None),
    }
}
