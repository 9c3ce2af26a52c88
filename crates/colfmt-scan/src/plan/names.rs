//! Finds the fields that dotted names stand for.

use std::collections::HashMap;

use arrow_schema::DataType::{self, Map, Struct};
use arrow_schema::Fields;
use colfmt_common::names::unknown_column;
use colfmt_common::nesting::item;
use colfmt_common::{Error, Result};
use colfmt_variant::is_variant;

/// Going through some fields so many times is quicker than indexing them.
const FEW_SEARCHES: usize = 32;

/// Positions from the top, one for each struct on the way to a field.
pub(super) type Path = Vec<usize>;

pub(super) fn find_all(fields: &Fields, names: &[String], dataset: &str) -> Result<Vec<Path>> {
    let (mut top, mut paths) = (Siblings::new(fields), Vec::with_capacity(names.len()));
    for name in names {
        let found = top.find(name);
        if found.is_empty() {
            if let Some((column, _)) = name.split_once('.')
                && fields.find(column).is_some_and(|(_, field)| is_variant(field))
            {
                let cause = format_args!(
                    "{name:?} is a path in a Variant, and not a column; select it as an expression"
                );
                return Err(Error::invalid(cause));
            }
            let known = names_near(fields, name, "");
            return Err(unknown_column(name, known.iter().map(String::as_str), Some(dataset)));
        }
        paths.extend(found);
    }
    Ok(paths)
}

/// The fields of a schema or a struct, which are indexed once they have been searched often.
struct Siblings<'a> {
    fields: &'a Fields,
    searches: usize,
    by_name: HashMap<&'a str, Vec<usize>>,
    /// The members of those that a name has led into, by position.
    below: HashMap<usize, Siblings<'a>>,
}

impl<'a> Siblings<'a> {
    fn new(fields: &'a Fields) -> Self {
        Self { fields, searches: 0, by_name: HashMap::new(), below: HashMap::new() }
    }

    /// The fields that `text` names: several, if they share the name. A name that has dots or
    /// quotes of its own goes before another reading.
    fn find(&mut self, text: &str) -> Vec<Path> {
        let cuts = text.rmatch_indices('.').map(|(dot, _)| (&text[..dot], Some(&text[dot + 1..])));
        let readings = std::iter::once((text, None)).chain(cuts);
        let plain = readings.clone().map(|(name, rest)| (name.to_owned(), rest));
        let quoted = readings.filter_map(|(name, rest)| {
            Some((name.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""), rest))
        });
        let mut found = plain.chain(quoted).map(|(name, rest)| self.follow(&name, rest));
        found.find(|paths| !paths.is_empty()).unwrap_or_default()
    }

    fn follow(&mut self, name: &str, rest: Option<&str>) -> Vec<Path> {
        let (fields, mut paths) = (self.fields, Vec::new());
        for position in self.positions(name) {
            match (rest, members(fields[position].data_type())) {
                (None, _) => paths.push(vec![position]),
                (Some(rest), Some(inner)) => {
                    let inner = self.below.entry(position).or_insert_with(|| Self::new(inner));
                    paths.extend(inner.find(rest).iter().map(|on| [&[position], &on[..]].concat()));
                }
                (Some(_), None) => {}
            }
        }
        paths
    }

    fn positions(&mut self, name: &str) -> Vec<usize> {
        let all = self.fields.iter().enumerate();
        self.searches += 1;
        if self.searches <= FEW_SEARCHES {
            return all.filter(|(_, field)| field.name() == name).map(|(at, _)| at).collect();
        }
        if self.by_name.is_empty() {
            all.for_each(|(at, field)| self.by_name.entry(field.name()).or_default().push(at));
        }
        self.by_name.get(name).cloned().unwrap_or_default()
    }
}

/// The fields that a dot reaches: a struct's, also through lists and the values of maps.
fn members(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        Struct(fields) => Some(fields),
        Map(entries, _) => members(members(entries.data_type())?.get(1)?.data_type()),
        _ => members(item(data_type)?.data_type()),
    }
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
