//! Finds a table's fields in a file, and gives the file's fields the table's names.
//!
//! ```text
//! table    1: body     2: text   3: place {5: city}
//! file     1: text               3: where {4: zip, 5: town}
//! renamed     body                  place {zip (dropped), city}
//! ```
//!
//! From there on, all is as in a folder whose files differ: fields pair up by name, those that a
//! file lacks are null, and types widen.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{self, Map, Struct, Timestamp};
use arrow_schema::{Field, FieldRef, Fields};
use colfmt_arrow::schema::FIELD_ID_KEY;
use colfmt_common::nesting::{item, list_item, retyped, with_item};
use colfmt_variant::{has_variant_parts, is_variant};

/// A field of a table, and how it is found among the fields of a file.
#[derive(Clone, Debug)]
pub struct MappedField {
    /// The field as the table has it.
    pub field: FieldRef,
    /// Its Parquet field id. It alone decides, unless none of the file's fields there has an id.
    pub id: Option<i32>,
    /// The names that it may have in a file.
    pub names: Vec<String>,
    /// Its value where a file lacks it, as an array of one row; otherwise that is null.
    pub default: Option<ArrayRef>,
    /// The fields of a struct, the item of a list, or the key and the value of a map. Items, keys
    /// and values are found by their position.
    pub children: Vec<MappedField>,
}

impl MappedField {
    /// A field that has the same name in files, as have all within it.
    pub fn by_name(field: &FieldRef) -> Self {
        Self {
            field: field.clone(),
            id: None,
            names: vec![field.name().clone()],
            default: None,
            children: members(field.data_type()).iter().map(Self::by_name).collect(),
        }
    }

    /// Whether a field within it has a default.
    pub(super) fn has_inner_default(&self) -> bool {
        self.children.iter().any(|child| child.default.is_some() || child.has_inner_default())
    }
}

/// The fields that [`MappedField::children`] stand for.
pub(super) fn members(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        Struct(fields) => fields,
        Map(entries, _) => members(entries.data_type()),
        other => item(other).map_or(&[], std::slice::from_ref),
    }
}

/// The fields from one of the `columns` down to the one at these `positions` in its structs.
pub(super) fn path_at<'a>(
    mut columns: &'a [MappedField],
    positions: &[usize],
) -> Option<Vec<&'a MappedField>> {
    let step = |&position: &usize| {
        let field = columns.get(position)?;
        columns = &field.children;
        Some(field)
    };
    positions.iter().map(step).collect()
}

/// Pairs a file's fields with a table's.
#[derive(Clone, Copy)]
pub(super) struct Renamer {
    pub ignores_case: bool,
}

impl Renamer {
    /// The `stored` fields in their order, under the names of the `wanted` that they are; and for
    /// each of those, its position among them.
    pub fn rename(self, stored: &Fields, wanted: &[MappedField]) -> (Fields, Vec<Option<usize>>) {
        let positions = self.pair(stored, wanted);
        let mut renamed = vec![None; stored.len()];
        for (wanted, position) in wanted.iter().zip(&positions) {
            if let &Some(position) = position {
                renamed[position] = Some(self.field(&stored[position], wanted));
            }
        }
        let mut taken = HashSet::new();
        if renamed.contains(&None) {
            taken.extend(wanted.iter().map(|wanted| wanted.field.name()));
        }
        let dropped = |stored: &FieldRef| {
            let mut name = format!("{} (dropped)", stored.name());
            while taken.contains(&name) {
                name.push('_');
            }
            Arc::new(Field::clone(stored).with_name(name))
        };
        let fields = renamed.into_iter().zip(stored);
        (fields.map(|(new, old)| new.unwrap_or_else(|| dropped(old))).collect(), positions)
    }

    pub fn pair(self, stored: &Fields, wanted: &[MappedField]) -> Vec<Option<usize>> {
        let id_of = |field: &FieldRef| field.metadata().get(FIELD_ID_KEY)?.parse::<i32>().ok();
        let mut ids: HashMap<i32, usize> =
            stored.iter().enumerate().filter_map(|(at, field)| Some((id_of(field)?, at))).collect();
        let has_ids = !ids.is_empty();
        // Fields that share a name pair up in order.
        let mut names = HashMap::<&str, Vec<usize>>::new();
        for (position, field) in stored.iter().enumerate().rev() {
            names.entry(field.name()).or_default().push(position);
        }
        let mut is_taken = vec![false; stored.len()];
        let mut find = |wanted: &MappedField| {
            let position = match wanted.id.filter(|_| has_ids) {
                Some(id) => ids.remove(&id),
                None => wanted.names.iter().find_map(|name| {
                    let exact = names.get_mut(name.as_str()).and_then(Vec::pop);
                    exact.or_else(|| self.in_other_case(name, stored))
                }),
            };
            position.filter(|&position| !std::mem::replace(&mut is_taken[position], true))
        };
        wanted.iter().map(&mut find).collect()
    }

    fn in_other_case(self, name: &str, stored: &Fields) -> Option<usize> {
        let name = self.ignores_case.then(|| name.to_lowercase())?;
        let letters =
            |field: &FieldRef| field.name().chars().flat_map(char::to_lowercase).eq(name.chars());
        stored.iter().position(letters)
    }

    fn field(self, stored: &FieldRef, wanted: &MappedField) -> FieldRef {
        let own = stored.data_type();
        let data_type = match (own, wanted.field.data_type(), &wanted.children[..]) {
            // Spark 4.0 does not mark its Variants in files. The reader puts them together anyway.
            (_, whole, _) if has_variant_parts(own) && is_variant(&wanted.field) => whole.clone(),
            (Struct(fields), Struct(_), children) => Struct(self.rename(fields, children).0),
            (Map(_, sorted), Map(entries, _), children @ [_, _]) => {
                let pair = members(own).iter().zip(children);
                let pair = pair.map(|(stored, wanted)| self.field(stored, wanted)).collect();
                Map(retyped(entries, Struct(pair)), *sorted)
            }
            (_, list, [wanted])
                if let (Some(item), Some(_)) = (list_item(own), list_item(list)) =>
            {
                with_item(own, self.field(item, wanted))
            }
            // The table says whether they are instants. A file of INT96 values cannot.
            (Timestamp(unit, _), Timestamp(_, zone), _) => Timestamp(*unit, zone.clone()),
            _ => own.clone(),
        };
        let field = retyped(&wanted.field, data_type);
        if stored.is_nullable() && !field.is_nullable() {
            return Arc::new(Field::clone(&field).with_nullable(true));
        }
        field
    }
}
