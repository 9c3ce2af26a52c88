//! From the names of columns to the schema that a scan puts out.

use std::collections::HashMap;

use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Fields};
use colfmt_scan::internal::unknown_column;
use serde::{Deserialize, Serialize};

use crate::dataset::nesting::{item, map_leaves, retyped, with_item, without_extension};
use crate::{Error, Result};

/// How string and binary columns come out.
///
/// ```
/// # let dataset = colfmt::Dataset::open("samples/shards")?;
/// let schema = dataset.scan().columns(["text"]).strings(colfmt::scan::Strings::View).schema()?;
/// assert_eq!(schema.field(0).data_type().to_string(), "Utf8View");
/// # Ok::<(), colfmt::Error>(())
/// ```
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
pub(super) struct Projection {
    pub columns: Option<Columns>,
    /// Whether strings are to be views, if either layout was asked for.
    pub views: Option<bool>,
    pub dictionaries: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Columns {
    Named(Vec<String>),
    Numbered(Vec<usize>),
}

/// Positions from the top, one for each struct on the way to a field.
type Path = Vec<usize>;

impl Projection {
    /// The output's fields, each with its position among the `fields` of `dataset`.
    pub fn resolve(&self, fields: &Fields, dataset: &str) -> Result<Vec<(usize, FieldRef)>> {
        let mut styled = fields.clone();
        for path in find_all(fields, &self.dictionaries, dataset)? {
            styled = with_dictionaries(&styled, &path);
        }
        let columns = match &self.columns {
            None => styled.iter().cloned().enumerate().collect(),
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

fn with_layout(leaf: &DataType, views: bool) -> DataType {
    match (leaf, views) {
        (Utf8 | LargeUtf8, true) => Utf8View,
        (Binary | LargeBinary, true) => BinaryView,
        (Utf8View, false) => Utf8,
        (BinaryView, false) => Binary,
        _ => leaf.clone(),
    }
}

fn with_dictionaries(fields: &Fields, path: &[usize]) -> Fields {
    let encoded = |leaf: &DataType| match leaf {
        Dictionary(..) | Null | Boolean => leaf.clone(),
        _ => Dictionary(Box::new(Int32), Box::new(with_layout(leaf, false))),
    };
    let change = |(position, field): (usize, &FieldRef)| match path {
        [only] if *only == position => match map_leaves(field, &encoded) {
            same if same == *field => same,
            changed => without_extension(&changed),
        },
        [first, rest @ ..] if *first == position => {
            map_members(field, &|inner| with_dictionaries(inner, rest))
        }
        _ => field.clone(),
    };
    fields.iter().enumerate().map(change).collect()
}

/// The fields that a dot reaches: a struct's, also through lists and the values of maps.
fn members(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        Struct(fields) => Some(fields),
        Map(entries, _) => members(members(entries.data_type())?.get(1)?.data_type()),
        _ => members(item(data_type)?.data_type()),
    }
}

/// `field` with its [`members`] changed.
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

fn find_all(fields: &Fields, names: &[String], dataset: &str) -> Result<Vec<Path>> {
    /// Searching the fields for so many names is quicker than indexing them.
    const FEW: usize = 32;
    let mut top_level = HashMap::<&str, Vec<Path>>::new();
    if names.len() > FEW {
        for (position, field) in fields.iter().enumerate() {
            top_level.entry(field.name()).or_default().push(vec![position]);
        }
    }
    let mut paths = Vec::with_capacity(names.len());
    for name in names {
        let found = top_level.get(name.as_str()).cloned().unwrap_or_else(|| find(fields, name));
        if found.is_empty() {
            let known = names_near(fields, name, "");
            return Err(unknown_column(name, known.iter().map(String::as_str), Some(dataset)));
        }
        paths.extend(found);
    }
    Ok(paths)
}

/// The fields that `text` names: several, if they share the name. A name that has dots or quotes
/// of its own goes before another reading.
fn find(fields: &Fields, text: &str) -> Vec<Path> {
    let named = |name: &str, rest: Option<&str>| -> Vec<Path> {
        let matching = fields.iter().enumerate().filter(|(_, field)| field.name() == name);
        let below = |field: &FieldRef| match rest {
            None => vec![Path::new()],
            Some(rest) => members(field.data_type()).map_or(Vec::new(), |inner| find(inner, rest)),
        };
        let paths = |(position, field)| {
            below(field).into_iter().map(move |below| [vec![position], below].concat())
        };
        matching.flat_map(paths).collect()
    };
    let cuts = text.rmatch_indices('.').map(|(dot, _)| (&text[..dot], Some(&text[dot + 1..])));
    let readings = std::iter::once((text, None)).chain(cuts);
    let plain = readings.clone().map(|(name, rest)| named(name, rest));
    let quoted = readings.filter_map(|(name, rest)| {
        Some(named(&name.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""), rest))
    });
    plain.chain(quoted).find(|paths| !paths.is_empty()).unwrap_or_default()
}

/// The fields on `paths`, in the order in which they were first asked for.
fn select(fields: &Fields, paths: &[Path]) -> Vec<(usize, FieldRef)> {
    let (mut order, mut below) = (Vec::new(), vec![Vec::new(); fields.len()]);
    for (&position, rest) in paths.iter().filter_map(|path| path.split_first()) {
        if below[position].is_empty() {
            order.push(position);
        }
        below[position].push(rest.to_vec());
    }
    let narrow = |position: usize| {
        let (field, paths) = (&fields[position], &below[position]);
        if paths.iter().any(Vec::is_empty) {
            return (position, field.clone());
        }
        let part = map_members(field, &|inner| {
            select(inner, paths).into_iter().map(|(_, field)| field).collect()
        });
        // Some of the fields of a Variant, say, are not a Variant.
        (position, without_extension(&part))
    };
    order.into_iter().map(narrow).collect()
}

/// The dotted names of `fields`, and of the members of those that `wanted` may lead into.
fn names_near(fields: &Fields, wanted: &str, prefix: &str) -> Vec<String> {
    let mut names: Vec<_> =
        fields.iter().map(|field| format!("{prefix}{}", field.name())).collect();
    if let Some((_, rest)) = wanted.split_once('.') {
        for field in fields {
            let inner = members(field.data_type()).into_iter();
            names.extend(
                inner.flat_map(|inner| {
                    names_near(inner, rest, &format!("{prefix}{}.", field.name()))
                }),
            );
        }
    }
    names
}
