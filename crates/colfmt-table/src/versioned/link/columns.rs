//! Makes a table's columns follow those of its source.
//!
//! What the user has done stays: a dropped column does not come back, and a name or a type that the
//! user chose does not change.

use arrow_schema::DataType;
use colfmt_common::unite::unite_types;
use colfmt_common::{Error, Result};
use colfmt_lance::Field;
use foldhash::{HashMap, HashSet};

use super::mapping::has_members;
use crate::versioned::link_messages::SourceColumn;

/// A column as the source has it now. Its ids mean nothing yet.
pub(super) type Incoming = (Field, SourceColumn);

/// Whether the type `wide` has every value of `narrow`, as in a folder that has files of both.
pub(in crate::versioned) fn holds_all(narrow: &DataType, wide: &DataType) -> bool {
    unite_types(wide, narrow, "").is_ok_and(|united| united == *wide)
}

fn type_of(field: &Field) -> DataType {
    field.to_arrow().data_type().clone()
}

/// Points each of the source's `columns` that a cast has given a new id to that.
pub(super) fn follow_casts(columns: &mut [SourceColumn], before: &[Field], after: &[Field]) {
    let before: HashMap<_, _> = before.iter().map(|field| (field.id, field)).collect();
    let after: HashMap<_, _> = after.iter().map(|field| (&field.name, field)).collect();
    for column in columns {
        if let Some(old) = before.get(&column.field)
            && let Some(new) = after.get(&old.name)
            && new.id != old.id
        {
            follow_cast(column, old, new);
        }
    }
}

fn follow_cast(column: &mut SourceColumn, old: &Field, new: &Field) {
    column.field = new.id;
    column.is_cast |= old.logical_type != new.logical_type
        && (!holds_all(&type_of(old), &type_of(new)) || old.children.len() < new.children.len());
    if has_members(old) && old.children.len() > 1 {
        return follow_casts(&mut column.children, &old.children, &new.children);
    }
    for (old, new) in old.children.iter().zip(&new.children) {
        let child = column.children.iter_mut().find(|child| child.field == old.id);
        child.into_iter().for_each(|child| follow_cast(child, old, new));
    }
}

/// Gives the `known` columns the ids of their namesakes in another table, in which their own ids
/// may stand for other columns.
pub(super) fn adopt_ids<'a>(
    known: &mut [SourceColumn],
    incoming: impl Iterator<Item = (&'a Field, &'a SourceColumn)>,
) {
    let incoming: HashMap<_, _> = incoming.map(|it| (&it.1.name, it)).collect();
    for column in known {
        match incoming.get(&column.name) {
            Some((field, now)) => adopt_id(column, field, now),
            None => {
                column.parquet_id = None;
                column.parquet_names.clear();
            }
        }
    }
}

fn adopt_id(column: &mut SourceColumn, field: &Field, now: &SourceColumn) {
    column.parquet_id = now.parquet_id;
    column.parquet_names.clone_from(&now.parquet_names);
    let children = field.children.iter().zip(&now.children);
    if has_members(field) {
        return adopt_ids(&mut column.children, children);
    }
    for (child, (field, now)) in column.children.iter_mut().zip(children) {
        adopt_id(child, field, now);
    }
}

/// Follows the source in two steps: first names and members, then types.
pub(super) struct ColumnFollower {
    pub next_id: i32,
    /// Whether the table has no rows that could lack a new column.
    is_first: bool,
    /// Whether a column that the source lacks was dropped there. In a folder, that may only be
    /// true of the files that it has today.
    follows_drops: bool,
    /// By field id, what is to take that field's place.
    replacements: HashMap<i32, (Field, Vec<SourceColumn>)>,
    pub added: Vec<String>,
    pub removed: Vec<(String, Field)>,
    pub changed: Vec<String>,
}

impl ColumnFollower {
    pub fn new(next_id: i32, is_first: bool, follows_drops: bool) -> Self {
        let (replacements, added, removed, changed) = Default::default();
        Self { next_id, is_first, follows_drops, replacements, added, removed, changed }
    }

    /// The first step, for the `fields` at `prefix`, of which `known` are the source's.
    pub fn follow_members(
        &mut self,
        fields: &mut Vec<Field>,
        known: &mut Vec<SourceColumn>,
        incoming: Vec<Incoming>,
        prefix: &str,
    ) -> Result<()> {
        let positions: HashMap<_, usize> = fields.iter().map(|field| field.id).zip(0..).collect();
        let pairs = pair(known, &incoming);
        let mut missing: HashSet<i32> = known.iter().map(|column| column.field).collect();
        for ((mut new, mut now), position) in incoming.into_iter().zip(pairs) {
            let Some(column) = position.map(|position| &mut known[position]) else {
                new.nullable |= !self.is_first;
                self.number(&mut new, Some(&mut now), true)?;
                self.added.push(format!("{prefix}{}", new.name));
                fields.push(new);
                known.push(now);
                continue;
            };
            missing.remove(&column.field);
            let field = positions.get(&column.field).map(|&position| &mut fields[position]);
            let former_name = std::mem::replace(&mut column.name, now.name.clone());
            column.parquet_id = now.parquet_id;
            column.is_numeric_key = now.is_numeric_key;
            column.parquet_names.clone_from(&now.parquet_names);
            column.default.clone_from(&now.default);
            let Some(field) = field else { continue };
            if field.name == former_name && former_name != now.name {
                field.name.clone_from(&now.name);
                self.changed.push(format!("{prefix}{}", field.name));
            }
            self.follow_field(field, column, (new, now), &format!("{prefix}{}", field.name))?;
        }
        if self.follows_drops {
            known.retain(|column| !missing.contains(&column.field));
            let removed = fields.extract_if(.., |field| missing.contains(&field.id));
            self.removed.extend(removed.map(|field| (format!("{prefix}{}", field.name), field)));
        }
        let mut names = HashSet::default();
        for field in fields {
            field.nullable |= missing.contains(&field.id);
            if !names.insert(&field.name) {
                let cause = "the source now has a column of this name, and so has the table; \
                             rename or drop the table's";
                return Err(Error::invalid(cause).with_column(format!("{prefix}{}", field.name)));
            }
        }
        Ok(())
    }

    fn follow_field(
        &mut self,
        field: &mut Field,
        column: &mut SourceColumn,
        (new, now): Incoming,
        path: &str,
    ) -> Result<()> {
        field.nullable |= new.nullable;
        if column.is_cast {
            return Ok(());
        }
        if has_members(field) && has_members(&new) {
            let incoming = new.children.into_iter().zip(now.children).collect();
            let (fields, known) = (&mut field.children, &mut column.children);
            return self.follow_members(fields, known, incoming, &format!("{path}."));
        }
        if are_alike_outside(field, &new) {
            let is_map = field.logical_type == "map";
            let own = inner_mut(field, column, is_map);
            let (mut new, mut now) = (new, now);
            for ((field, column), (new, now)) in own.zip(inner_mut(&mut new, &mut now, is_map)) {
                self.follow_field(field, column, (new.clone(), now.clone()), path)?;
            }
            return Ok(());
        }
        let (own, theirs) = (type_of(field), type_of(&new));
        let united = unite_types(&own, &theirs, "").unwrap_or_else(|_| theirs.clone());
        if united != own {
            let replacement = match united == theirs {
                true => (new, now.children),
                false => {
                    (Field::from_arrow(&field.to_arrow().with_data_type(united), &mut 0)?, vec![])
                }
            };
            self.replacements.insert(field.id, replacement);
            self.changed.push(path.to_owned());
        }
        Ok(())
    }

    /// The second step. A column with a new type anywhere in it gets new ids, as after a cast. It
    /// returns the positions of those.
    pub fn follow_types(
        &mut self,
        fields: &mut [Field],
        known: &mut [SourceColumn],
    ) -> Result<Vec<usize>> {
        let mut retyped = Vec::new();
        for (position, field) in fields.iter_mut().enumerate() {
            if field.walk().any(|within| self.replacements.contains_key(&within.id)) {
                let column = known.iter_mut().find(|column| column.field == field.id);
                self.number(field, column, false)?;
                retyped.push(position);
            }
        }
        Ok(retyped)
    }

    /// Gives `field` and all within it new ids, and their replacements unless they are new too.
    fn number(
        &mut self,
        field: &mut Field,
        mut column: Option<&mut SourceColumn>,
        mut is_new: bool,
    ) -> Result<()> {
        let id = self.next_id;
        self.next_id = id.checked_add(1).ok_or_else(|| Error::invalid("no field id is left"))?;
        if let Some(column) = &mut column {
            column.field = id;
            column.id = if is_new { id } else { column.id };
        }
        if !is_new && let Some((mut replacement, children)) = self.replacements.remove(&field.id) {
            replacement.name.clone_from(&field.name);
            replacement.nullable = field.nullable;
            *field = replacement;
            column.iter_mut().for_each(|column| column.children.clone_from(&children));
            is_new = true;
        }
        field.id = id;
        let children = column.into_iter().flat_map(|column| &mut column.children);
        let mut children: HashMap<_, _> = children.map(|child| (child.field, child)).collect();
        for child in &mut field.children {
            let column = children.remove(&child.id);
            self.number(child, column, is_new)?;
        }
        Ok(())
    }
}

/// Whether both are lists or both are maps, and `field` can have every length that `new` can.
fn are_alike_outside(field: &Field, new: &Field) -> bool {
    let kind = |field: &Field| field.logical_type.trim_end_matches(".struct").to_owned();
    let is_open_list = |field: &Field| matches!(&*kind(field), "list" | "large_list");
    !new.children.is_empty()
        && (kind(field) == kind(new) || is_open_list(field) && kind(new).contains("list"))
}

/// The item of a list, or the key and the value of a map, each with its record.
fn inner_mut<'a>(
    field: &'a mut Field,
    column: &'a mut SourceColumn,
    is_map: bool,
) -> Box<dyn Iterator<Item = (&'a mut Field, &'a mut SourceColumn)> + 'a> {
    let children = field.children.iter_mut().zip(&mut column.children);
    match is_map {
        true => Box::new(children.flat_map(|(field, column)| inner_mut(field, column, false))),
        false => Box::new(children),
    }
}

/// For each of `incoming`, which of `known` it is: by id where both have one, or else by its name
/// in files, which outlasts a renaming.
fn pair(known: &[SourceColumn], incoming: &[Incoming]) -> Vec<Option<usize>> {
    let (mut ids, mut names) = (HashMap::default(), HashMap::default());
    for (position, column) in known.iter().enumerate() {
        ids.extend(column.parquet_id.map(|id| (id, position)));
        names.extend(column.parquet_names.first().map(|name| (name, position)));
    }
    let find = |(_, now): &Incoming| {
        now.parquet_id.and_then(|id| ids.remove(&id)).or_else(|| {
            let position = names.remove(now.parquet_names.first()?)?;
            (now.parquet_id.is_none() || known[position].parquet_id.is_none()).then_some(position)
        })
    };
    incoming.iter().map(find).collect()
}
