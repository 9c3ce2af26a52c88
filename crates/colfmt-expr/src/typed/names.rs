//! Finds the column that a name stands for, or the one that was probably meant.

use std::cell::OnceCell;

use arrow_schema::{DataType, FieldRef, Fields};
use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Result};
use foldhash::HashMap;

use crate::syntax::column::{Column, Name, dotted};

/// The fields of a schema or a struct, indexed when they are first searched.
pub(crate) struct Scope<'a> {
    fields: &'a Fields,
    by_folded_name: OnceCell<HashMap<String, Vec<Entry<'a>>>>,
}

/// A field with its position among its siblings.
type Placed<'a> = (usize, &'a FieldRef);
type Entry<'a> = (Placed<'a>, Scope<'a>);

impl<'a> Scope<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, by_folded_name: OnceCell::new() }
    }

    /// The fields from the top-level column down to `column`.
    pub fn resolve(&self, column: &Column) -> Result<Vec<Placed<'a>>> {
        let (mut scope, mut fields) = (self, Vec::<Placed>::new());
        for (depth, name) in column.path.iter().enumerate() {
            let Some((field, inner)) = scope.find(name)? else {
                let whole = Name { text: dotted(&column.path), exact: true };
                return match self.find(&whole)? {
                    Some((field, _)) => Ok(vec![*field]),
                    None => Err(scope.unknown(column, depth, fields.last().map(|last| last.1))),
                };
            };
            fields.push(*field);
            scope = inner;
        }
        Ok(fields)
    }

    fn find(&self, name: &Name) -> Result<Option<&Entry<'a>>> {
        let index = self.by_folded_name.get_or_init(|| {
            static NO_FIELDS: std::sync::LazyLock<Fields> = std::sync::LazyLock::new(Fields::empty);
            let mut index = HashMap::<_, Vec<_>>::default();
            for (position, field) in self.fields.iter().enumerate() {
                let inner = Self::new(children(field).unwrap_or(&NO_FIELDS));
                let alike = index.entry(field.name().to_lowercase()).or_default();
                alike.push(((position, field), inner));
            }
            index
        });
        let alike = index.get(&name.text.to_lowercase()).map_or(&[][..], Vec::as_slice);
        let mut found: Vec<_> = alike.iter().filter(|((_, f), _)| *f.name() == name.text).collect();
        if found.is_empty() && !name.exact {
            found.extend(alike);
        }
        match found[..] {
            [((_, first), _), ((_, second), _), ..] => Err(Error::invalid(format_args!(
                "{:?} could be the column {:?} or the column {:?}",
                name.text,
                first.name(),
                second.name()
            ))),
            _ => Ok(found.pop()),
        }
    }

    fn unknown(&self, column: &Column, depth: usize, parent: Option<&FieldRef>) -> Error {
        let (wanted, known) = (dotted(&column.path), dotted(&column.path[..depth]));
        if let Some(parent) = parent.filter(|parent| children(parent).is_none()) {
            let kind = parent.data_type();
            let cause = format_args!("no column {wanted:?}: {known:?} is {kind}, not a struct");
            return Error::invalid(cause);
        }
        let prefix = if depth == 0 { known } else { known + "." };
        let names: Vec<String> = self.fields.iter().map(|f| prefix.clone() + f.name()).collect();
        unknown_column(&dotted(&column.path[..=depth]), names.iter().map(String::as_str), None)
    }
}

pub(crate) fn children(field: &FieldRef) -> Option<&Fields> {
    match field.data_type() {
        DataType::Struct(children) => Some(children),
        _ => None,
    }
}
