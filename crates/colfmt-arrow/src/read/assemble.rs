//! Builds lists, maps and structs from their leaves' levels, 64 levels at a time.
//!
//! A level opens a *slot* in a node's array if it does not go on inside a deeper list, and reaches
//! far enough for the enclosing list to have an element. The rest follows from such masks:
//!
//! ```text
//! rows            [1, null]  null  []  [4]
//! repetition       0   1      0    0    0
//! definition       3   2      0    1    3
//! list slots       1   0      1    1    1     repetition ≤ 0
//! element slots    1   1      0    0    1     definition ≥ 2
//! offsets          0          2    2    2  3  element slots before each list slot
//! list validity    1          0    1    1     definition ≥ 1, at the list slots
//! ```
//!
//! A node above several leaves is built from the first of them.

use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::{DataType, FieldRef};
use colfmt_common::conform::conform;
use colfmt_common::nesting::{item, retyped};
use colfmt_common::{Error, Result};
use colfmt_core::bits::Bitmap;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Purpose};
use colfmt_variant::{METADATA, WantedPath, unshred};

use super::leaf::LeafReader;
use super::lists::{self, ListSlots};
use super::plan::LeafPlan;
use super::slots::{Depth, Slots, check_continuations, inconsistent};
use super::values::null_buffer;
use super::variant::{self, Occupancies};
use crate::schema::{Column, ColumnShape};

/// A requested field, matched with the stored one.
pub(crate) struct FieldPlan {
    field: FieldRef,
    defined_at: u8,
    optional: bool,
    leaves: usize,
    kind: FieldKind,
}

enum FieldKind {
    Leaf,
    /// Without children, it has one leaf that is read only for its levels.
    Struct(Vec<FieldPlan>),
    List(Box<FieldPlan>),
    /// It is put together from the stored struct.
    Variant(Box<FieldPlan>),
}

/// Where a field lies within a request, and what it is read for.
#[derive(Clone, Copy)]
struct Place<'a> {
    top: &'a FieldRef,
    path: &'a str,
    purpose: Purpose,
    occupancy: Occupancies<'a>,
}

impl FieldPlan {
    /// Matches `request` with `column`, and adds the leaves that it needs to `leaves`.
    pub fn new(
        column: &Column,
        request: &ColumnRequest,
        occupancy: Occupancies,
        leaves: &mut Vec<LeafPlan>,
    ) -> Result<Self> {
        let ColumnRequest { field: top, purpose, .. } = request;
        let place = Place { top, path: column.field.name(), purpose: *purpose, occupancy };
        Self::matching(column, top, place, leaves)
    }

    fn matching(
        column: &Column,
        wanted: &FieldRef,
        place: Place,
        leaves: &mut Vec<LeafPlan>,
    ) -> Result<Self> {
        let mismatch = || {
            Error::invalid(format_args!("it cannot be read as {}", wanted.data_type()))
                .with_column(place.path)
        };
        let leaf = |data_type| LeafPlan {
            index: column.leaves.start,
            column: place.top.clone(),
            path: place.path.to_owned(),
            data_type,
            purpose: place.purpose,
            has_categories: column.has_categories && place.purpose == Purpose::Output,
            chunks: Vec::new(),
        };
        let first_leaf = leaves.len();
        let kind = match (&column.shape, wanted.data_type()) {
            (ColumnShape::Leaf, data_type) => {
                leaves.push(leaf(data_type.clone()));
                FieldKind::Leaf
            }
            (ColumnShape::Struct(stored), DataType::Struct(fields)) => {
                leaves.extend(fields.is_empty().then(|| leaf(DataType::Null)));
                let mut stored = stored.iter();
                let children = fields.iter().map(|field| {
                    let child = stored.find(|child| child.field.name() == field.name());
                    let path = &format!("{}.{}", place.path, field.name());
                    Self::matching(
                        child.ok_or_else(mismatch)?,
                        field,
                        Place { path, ..place },
                        leaves,
                    )
                });
                FieldKind::Struct(children.collect::<Result<_>>()?)
            }
            (ColumnShape::List(element), data_type) => {
                let field = item(data_type).ok_or_else(mismatch)?;
                let place = Place { purpose: Purpose::Output, ..place };
                FieldKind::List(Box::new(Self::matching(element, field, place, leaves)?))
            }
            (ColumnShape::Variant(stored), DataType::Struct(fields)) => {
                if let Some(paths) = WantedPath::requested(wanted) {
                    return Self::of_paths(stored, wanted, &paths, place, leaves);
                }
                if fields.iter().all(|field| field.name() == METADATA) {
                    return Self::matching(stored, wanted, place, leaves);
                }
                let parts = Self::matching(stored, &variant::as_views(stored), place, leaves)?;
                // Under a null struct there are no bytes to decode.
                FieldKind::Variant(Box::new(Self { optional: true, ..parts }))
            }
            (ColumnShape::Struct(_) | ColumnShape::Variant(_), _) => return Err(mismatch()),
        };
        let Column { defined_at, optional, .. } = *column;
        let leaves = leaves.len() - first_leaf;
        Ok(Self { field: wanted.clone(), defined_at, optional, leaves, kind })
    }

    /// Only what some `paths` need of a `stored` Variant, left as it is stored.
    fn of_paths(
        stored: &Column,
        wanted: &FieldRef,
        paths: &[WantedPath],
        place: Place,
        leaves: &mut Vec<LeafPlan>,
    ) -> Result<Self> {
        // A leaf's levels tell where it is null, so the structs on the way to it need not be built.
        if let [path] = paths
            && (wanted.is_nullable() || Arc::ptr_eq(wanted, place.top))
            && let Some(leaf) = variant::only_leaf(stored, path, place.occupancy)
        {
            let field = retyped(wanted, variant::as_views(leaf).data_type().clone());
            return Ok(Self { optional: true, ..Self::matching(leaf, &field, place, leaves)? });
        }
        Self::matching(stored, &variant::narrowed(stored, paths, place.occupancy), place, leaves)
    }

    pub fn leaves(&self) -> usize {
        self.leaves
    }

    /// The array of this node, which lies inside `depth` lists. `slots` are its first leaf's.
    fn build(&self, leaves: &mut [LeafReader], depth: Depth, slots: &Slots) -> Result<ArrayRef> {
        let defined = (self.defined_at > depth.definition)
            .then(|| leaves[0].definition.at_least(self.defined_at));
        let validity = defined.flatten().map(|defined| slots.pick(defined));
        let nulls =
            |validity: Option<Bitmap>| validity.filter(|_| self.optional).and_then(null_buffer);
        match (&self.kind, self.field.data_type()) {
            (FieldKind::List(element), data_type) => {
                let inner =
                    Depth { repetition: depth.repetition + 1, definition: self.defined_at + 1 };
                let element_slots = Slots::of(&leaves[0], inner);
                check_continuations(&leaves[0], inner)?;
                let values = element.build(leaves, inner, &element_slots)?;
                let present = validity.as_ref();
                let limit = leaves[0].pages.file.limits.page_bytes;
                let list_slots =
                    ListSlots { lists: slots, elements: &element_slots, present, limit };
                lists::build(data_type, list_slots, values, nulls(validity.clone()))
            }
            (FieldKind::Struct(children), DataType::Struct(fields)) => {
                let mut rest = leaves;
                let mut arrays = Vec::with_capacity(children.len());
                for child in children {
                    let own;
                    (own, rest) = rest.split_at_mut(child.leaves);
                    let own_slots = (!arrays.is_empty()).then(|| Slots::of(&own[0], depth));
                    arrays.push(child.build(own, depth, own_slots.as_ref().unwrap_or(slots))?);
                }
                // A leaf that a filter tests may come in another layout than was asked for.
                let pairs = fields.iter().zip(&arrays);
                let fields =
                    pairs.map(|(field, array)| retyped(field, array.data_type().clone())).collect();
                let array =
                    StructArray::try_new_with_length(fields, arrays, nulls(validity), slots.count);
                Ok(Arc::new(array.map_err(inconsistent)?))
            }
            (FieldKind::Variant(stored), data_type) => {
                let limit = leaves[0].pages.file.limits.page_bytes;
                let whole = unshred(&stored.build(leaves, depth, slots)?, limit)?;
                conform(&(Arc::new(whole) as _), data_type)
            }
            _ => leaves[0].finish(slots.count, validity, self.optional),
        }
    }
}

/// Reads one top-level column.
pub(crate) struct Assembler {
    field_plan: FieldPlan,
    leaves: Vec<LeafReader>,
}

impl Assembler {
    pub fn new(field_plan: FieldPlan, leaves: Vec<LeafReader>) -> Self {
        Self { field_plan, leaves }
    }
}

impl ColumnReader for Assembler {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.leaves.iter_mut().try_for_each(|leaf| leaf.read(rows))?;
        let slots = Slots::of(&self.leaves[0], Depth::default());
        let array = self.field_plan.build(&mut self.leaves, Depth::default(), &slots);
        let name = self.field_plan.field.name();
        array.map_err(|error| self.leaves[0].pages.locate_error_in_chunk(error).with_column(name))
    }
}
