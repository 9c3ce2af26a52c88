//! A stored Variant, and where in it the values at a path are.

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use colfmt_variant::{METADATA, PATHS_KEY, Step, TYPED_VALUE, VALUE, is_variant, storage};

use super::{Column, ColumnShape};

impl Column {
    /// A Variant that is not stored as just `metadata` and `value` becomes one that reads so.
    pub(super) fn unshredded(mut self) -> Self {
        if !is_variant(&self.field) || self.members().is_empty() {
            return self;
        }
        // A file must not pass for a request.
        let mut metadata = self.field.metadata().clone();
        metadata.remove(PATHS_KEY);
        self.field = Arc::new(Field::clone(&self.field).with_metadata(metadata));
        let parts = self.members().iter().map(|part| (part.field.name().as_str(), part.optional));
        if parts.eq([(METADATA, false), (VALUE, false)]) {
            return self;
        }
        let field = Field::clone(&self.field).with_data_type(DataType::Struct(storage()));
        Self { field: field.into(), shape: ColumnShape::Variant(Box::new(self.clone())), ..self }
    }

    /// The fields of a struct.
    pub(crate) fn members(&self) -> &[Self] {
        match &self.shape {
            ColumnShape::Struct(members) => members,
            _ => &[],
        }
    }

    /// A struct's field of this name, and its position.
    pub(crate) fn member(&self, name: &str) -> Option<(usize, &Self)> {
        self.members().iter().enumerate().find(|(_, member)| member.field.name() == name)
    }

    /// In a stored Variant, the leaves that have all values at a path. `None` if those lie in
    /// lists, or are shredded as objects or arrays.
    pub(crate) fn leaves_at(&self, steps: &[Step]) -> Option<PathLeaves<'_>> {
        let mut group = self;
        let mut positions = Vec::new();
        for step in steps {
            let typed = group.member(TYPED_VALUE);
            let inner = match (step, typed) {
                (Step::Key(key), Some((_, typed))) => typed.member(key),
                (Step::Index(_), Some((_, typed))) if !typed.is_leaf_or_struct() => return None,
                _ => None,
            };
            let Some(((typed, _), (position, inner))) = typed.zip(inner) else {
                return Some(PathLeaves { value: group.leaf(VALUE, &positions)?, typed: None });
            };
            positions.extend([typed, position]);
            group = inner;
        }
        let typed = group.leaf(TYPED_VALUE, &positions)?;
        let data_type = typed.as_ref().map(|typed| typed.column.field.data_type());
        data_type.map(colfmt_variant::check_shredded_type).transpose().ok()?;
        Some(PathLeaves { value: group.leaf(VALUE, &positions)?, typed })
    }

    fn is_leaf_or_struct(&self) -> bool {
        matches!(self.shape, ColumnShape::Leaf | ColumnShape::Struct(_))
    }

    /// The part of this name, if the group has it. The outer `None` is for one that is no leaf.
    fn leaf(&self, name: &str, positions: &[usize]) -> Option<Option<PlacedLeaf<'_>>> {
        let Some((position, column)) = self.member(name) else {
            return (!self.members().is_empty()).then_some(None);
        };
        let positions = [positions, &[position]].concat();
        matches!(column.shape, ColumnShape::Leaf).then_some(Some(PlacedLeaf { column, positions }))
    }
}

/// The leaves that have the values at a path. Each row has its value in one at most.
pub(crate) struct PathLeaves<'a> {
    /// Encoded values: those at the path, or those that the rest of it leads into.
    pub value: Option<PlacedLeaf<'a>>,
    pub typed: Option<PlacedLeaf<'a>>,
}

pub(crate) struct PlacedLeaf<'a> {
    pub column: &'a Column,
    /// From the stored Variant down.
    pub positions: Vec<usize>,
}
