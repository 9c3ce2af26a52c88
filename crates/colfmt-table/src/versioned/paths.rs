//! Columns, and the fields of structs, by dotted paths. A path passes through lists.

use std::collections::VecDeque;

use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Result};
use foldhash::HashMap;

use colfmt_lance::Field;

/// A field, and where it is.
#[derive(Clone, Copy)]
pub(super) struct FoundField<'a> {
    pub field: &'a Field,
    /// The struct that it is a field of.
    pub parent: Option<&'a Field>,
    /// The position of the top-level column that it is, or is in.
    pub column: usize,
}

pub(super) struct Paths<'a> {
    columns: &'a [Field],
    all: HashMap<String, FoundField<'a>>,
}

impl<'a> Paths<'a> {
    pub fn new(columns: &'a [Field]) -> Self {
        let top = |(column, field): (_, &'a Field)| {
            (field.name.clone(), FoundField { field, parent: None, column })
        };
        let mut pending: VecDeque<_> = columns.iter().enumerate().map(top).collect();
        let mut all = HashMap::default();
        // Outer fields come first, so a name with a dot goes before a path that spells the same.
        while let Some((path, found)) = pending.pop_front() {
            let mut inner = found.field;
            while let ([item], true) = (&inner.children[..], inner.logical_type.contains("list")) {
                inner = item;
            }
            if inner.logical_type == "struct" {
                for field in &inner.children {
                    let member = FoundField { field, parent: Some(inner), ..found };
                    pending.push_back((format!("{path}.{}", field.name), member));
                }
            }
            all.entry(path).or_insert(found);
        }
        Self { columns, all }
    }

    /// The field at `path`, provided that it can be changed on its own.
    pub fn find(&self, path: &str) -> Result<FoundField<'a>> {
        let names = self.columns.iter().map(|field| field.name.as_str());
        let found = *self.all.get(path).ok_or_else(|| unknown_column(path, names, None))?;
        if found.parent.is_some_and(Field::owns_column) {
            let cause = "the fields of this struct are stored as one, and cannot be changed apart";
            return Err(Error::unsupported(cause).with_column(path));
        }
        Ok(found)
    }

    /// The fields beside the one that was `found`, and itself.
    pub fn siblings(&self, found: FoundField<'a>) -> &'a [Field] {
        found.parent.map_or(self.columns, |parent| &parent.children)
    }
}

/// Calls `edit` with `fields`, and then with the children of each that is left, at any depth.
pub(super) fn edit_all(fields: &mut Vec<Field>, edit: &mut impl FnMut(&mut Vec<Field>)) {
    edit(fields);
    fields.iter_mut().for_each(|field| edit_all(&mut field.children, edit));
}
