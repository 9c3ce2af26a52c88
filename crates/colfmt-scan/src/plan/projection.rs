//! From the names of columns to the schema that a scan puts out.

use std::collections::HashMap;

use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Fields};
use colfmt_common::nesting::{item, map_leaves, retyped, with_item, without_extension};
use colfmt_common::{Error, Result};
use colfmt_expr::SelectItem;
use serde::{Deserialize, Serialize};

use super::names::{Path, find_all};

/// How string and binary columns come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strings {
    /// `Utf8` and `Binary`, or their large forms where those are stored.
    Offsets,
    /// `Utf8View` and `BinaryView`, which are quicker to read.
    View,
}

/// The columns of a scan, as they were asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Projection {
    /// By default, all.
    pub columns: Option<Columns>,
    /// Whether strings are to be views, if either layout was asked for.
    pub views: Option<bool>,
    /// The names of the columns that are to be dictionaries.
    pub dictionaries: Vec<String>,
}

/// Some of a snapshot's columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Columns {
    /// By name; `a.b` is a field of a struct.
    Named(Vec<String>),
    /// By position.
    Numbered(Vec<usize>),
    /// By SQL expressions.
    Selected(Vec<SelectItem>),
}

impl Projection {
    /// The output's fields, each with its position among the `fields` of `dataset`.
    /// Expressions are not its to resolve: they leave all columns.
    pub fn resolve(&self, fields: &Fields, dataset: &str) -> Result<Vec<(usize, FieldRef)>> {
        let styled = with_dictionaries(fields, &find_all(fields, &self.dictionaries, dataset)?);
        let columns = match &self.columns {
            None | Some(Columns::Selected(_)) => styled.iter().cloned().enumerate().collect(),
            Some(Columns::Named(names)) => select(&styled, &find_all(fields, names, dataset)?),
            Some(Columns::Numbered(positions)) => {
                let column = |&position: &usize| match styled.get(position) {
                    Some(field) => Ok((position, field.clone())),
                    None => Err(Error::invalid(format_args!(
                        "no column {position} among {}",
                        fields.len()
                    ))),
                };
                positions.iter().map(column).collect::<Result<_>>()?
            }
        };
        let Some(views) = self.views else { return Ok(columns) };
        let restyle =
            |(position, field)| (position, map_leaves(&field, &|leaf| with_layout(leaf, views)));
        Ok(columns.into_iter().map(restyle).collect())
    }
}

pub(super) fn with_layout(leaf: &DataType, views: bool) -> DataType {
    match (leaf, views) {
        (Utf8 | LargeUtf8, true) => Utf8View,
        (Binary | LargeBinary, true) => BinaryView,
        (Utf8View, false) => Utf8,
        (BinaryView, false) => Binary,
        _ => leaf.clone(),
    }
}

fn with_dictionaries(fields: &Fields, paths: &[Path]) -> Fields {
    if paths.is_empty() {
        return fields.clone();
    }
    let encoded = |leaf: &DataType| match leaf {
        Dictionary(..) | Null | Boolean => leaf.clone(),
        _ => Dictionary(Box::new(Int32), Box::new(with_layout(leaf, false))),
    };
    let mut changed = fields.to_vec();
    for (position, below) in by_first_step(paths) {
        let field = &fields[position];
        changed[position] = match below.iter().any(Vec::is_empty) {
            true => match map_leaves(field, &encoded) {
                same if same == *field => same,
                other => without_extension(&other),
            },
            false => map_members(field, &|inner| with_dictionaries(inner, &below)),
        };
    }
    changed.into()
}

/// `field` with a change to the fields that a dot reaches.
fn map_members(field: &FieldRef, change: &dyn Fn(&Fields) -> Fields) -> FieldRef {
    let changed = match (field.data_type(), item(field.data_type())) {
        (Struct(fields), _) => Struct(change(fields)),
        (Map(entries, sorted), _) => {
            let values = |pair: &Fields| {
                pair.iter()
                    .take(1)
                    .cloned()
                    .chain(pair.get(1).map(|value| map_members(value, change)))
                    .collect()
            };
            Map(map_members(entries, &values), *sorted)
        }
        (list, Some(item)) => with_item(list, map_members(item, change)),
        (leaf, None) => leaf.clone(),
    };
    retyped(field, changed)
}

/// The fields on `paths`, in the order in which they were first asked for.
pub(super) fn select(fields: &Fields, paths: &[Path]) -> Vec<(usize, FieldRef)> {
    let narrow = |(position, below): (usize, Vec<Path>)| {
        let field = &fields[position];
        if below.iter().any(Vec::is_empty) {
            return (position, field.clone());
        }
        let part = map_members(field, &|inner| {
            select(inner, &below).into_iter().map(|(_, field)| field).collect()
        });
        // Some of the fields of a Variant, say, are not a Variant.
        (position, without_extension(&part))
    };
    by_first_step(paths).into_iter().map(narrow).collect()
}

/// The positions that `paths` start with, as they first come, each with the rest of its paths.
fn by_first_step(paths: &[Path]) -> Vec<(usize, Vec<Path>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (&position, rest) in paths.iter().filter_map(|path| path.split_first()) {
        let place = *places.entry(position).or_insert_with(|| {
            groups.push((position, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(rest.to_vec());
    }
    groups
}
