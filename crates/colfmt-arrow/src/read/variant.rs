//! Which of a stored Variant's columns to read.
//!
//! ```text
//! payload.user.id = 7    typed_value.user.typed_value.id.typed_value
//!                        typed_value.user.typed_value.id.value       if any row has one
//! payload.rare = 7       metadata and value, since `rare` is not shredded
//! ```

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use colfmt_common::nesting::{map_leaves, retyped, value_type, with_item};
use colfmt_variant::{METADATA, Step, TYPED_VALUE, VALUE, WantedPath};

use crate::schema::{Column, ColumnShape};

/// What a `value` column has in the rows that are read, as far as its statistics tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Occupancy {
    Empty,
    /// Nothing but JSON's nulls.
    Nulls,
    Values,
}

pub(crate) type Occupancies<'a> = &'a dyn Fn(&Column) -> Occupancy;

/// The steps of a [`WantedPath`] that are left.
#[derive(Clone, Copy)]
struct Rest<'a> {
    steps: &'a [Step],
    is_whole: bool,
}

impl<'a> Rest<'a> {
    fn of(path: &'a WantedPath) -> Self {
        Self { steps: &path.steps, is_whole: path.is_whole }
    }

    fn after_step(self) -> Self {
        Self { steps: &self.steps[1..], ..self }
    }

    fn takes_all(self) -> bool {
        self.steps.is_empty() && self.is_whole
    }

    fn needs(self, value: Occupancy) -> bool {
        value > if self.takes_all() { Occupancy::Empty } else { Occupancy::Nulls }
    }

    /// Whether its next step leads into `typed`.
    fn enters(self, typed: &Column) -> bool {
        match self.steps.first() {
            Some(Step::Key(key)) => typed.member(key).is_some(),
            Some(Step::Index(_)) => matches!(typed.shape, ColumnShape::List(_)),
            None => false,
        }
    }
}

/// All of `column`, in the types that are quickest to read.
pub(super) fn as_views(column: &Column) -> FieldRef {
    map_leaves(&column.field, &|leaf| match value_type(leaf) {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    })
}

/// The typed leaf that has all values at `path`, if there is one.
pub(super) fn only_leaf<'a>(
    stored: &'a Column,
    path: &WantedPath,
    occupancy: Occupancies,
) -> Option<&'a Column> {
    let leaves = stored.leaves_at(&path.steps)?;
    let end = Rest { steps: &[], is_whole: path.is_whole };
    let has_others = leaves.value.is_some_and(|value| end.needs(occupancy(value.column)));
    leaves.typed.map(|typed| typed.column).filter(|_| !has_others)
}

/// The `stored` struct, with only the fields that `paths` need.
pub(super) fn narrowed(stored: &Column, paths: &[WantedPath], occupancy: Occupancies) -> FieldRef {
    let paths: Vec<_> = paths.iter().map(Rest::of).collect();
    let mut narrowing = Narrowing { occupancy, needs_names: false };
    narrowing.group(stored, &paths)
}

struct Narrowing<'a> {
    occupancy: Occupancies<'a>,
    /// Whether keys will be looked up in `metadata`.
    needs_names: bool,
}

impl Narrowing<'_> {
    fn group(&mut self, group: &Column, paths: &[Rest]) -> FieldRef {
        if group.members().is_empty() {
            return as_views(group);
        }
        let typed = group.member(TYPED_VALUE).map(|(_, typed)| typed);
        let typed_field = typed.and_then(|typed| self.typed(typed, paths));
        let value = group.member(VALUE).map(|(_, value)| (self.occupancy)(value));
        let mut has_value = false;
        // An object whose key is shredded has no other value for it, and other values have no keys.
        for path in paths.iter().filter(|path| !typed.is_some_and(|typed| path.enters(typed))) {
            if value.is_some_and(|value| path.needs(value)) {
                has_value = true;
                self.needs_names |= path.is_whole || !path.steps.is_empty();
            }
        }
        let parts = group.members().iter().filter_map(|part| match part.field.name().as_str() {
            METADATA => self.needs_names.then(|| as_views(part)),
            VALUE => has_value.then(|| as_views(part)),
            _ if typed.is_some_and(|typed| std::ptr::eq(typed, part)) => typed_field.clone(),
            _ => None,
        });
        retyped(&group.field, DataType::Struct(parts.collect()))
    }

    fn typed(&mut self, typed: &Column, paths: &[Rest]) -> Option<FieldRef> {
        let entering = || paths.iter().filter(|path| path.enters(typed));
        if entering().next().is_none() && paths.iter().all(|path| !path.steps.is_empty()) {
            return None;
        }
        let whole = || paths.iter().copied().filter(|path| path.takes_all());
        let data_type = match &typed.shape {
            ColumnShape::Struct(members) => {
                let members = members.iter().filter_map(|member| {
                    let step = Step::Key(member.field.name().clone());
                    let own = entering().filter(|path| path.steps[0] == step);
                    let own: Vec<_> = own.map(|path| path.after_step()).chain(whole()).collect();
                    (!own.is_empty()).then(|| self.group(member, &own))
                });
                DataType::Struct(members.collect())
            }
            ColumnShape::List(item) => {
                let own: Vec<_> = entering().map(|path| path.after_step()).chain(whole()).collect();
                with_item(typed.field.data_type(), self.group(item, &own))
            }
            ColumnShape::Leaf | ColumnShape::Variant(_) => return Some(as_views(typed)),
        };
        Some(Arc::new(Field::clone(&typed.field).with_data_type(data_type)))
    }
}
