//! The columns of many files as one tree, which remembers where the files differ.

use std::mem::discriminant;

use arrow_schema::{DataType, FieldRef, Fields};
use colfmt_common::nesting::item;
use colfmt_common::unite::{pair_by_name, unite_fields};
use colfmt_scan::summary::{Bounds, ColumnSummary, StorageStats, member_path};

/// A column, or a field within one, over all files.
#[derive(Clone, Debug)]
pub struct InspectedColumn {
    /// Its dotted path.
    pub path: String,
    /// Its name, and the type that holds the values of all files, if there is one.
    pub field: FieldRef,
    /// What is stored for it, apart from its members.
    pub usage: StorageStats,
    /// The fields within it.
    pub members: Vec<InspectedColumn>,
    /// How many files or tables have it.
    pub(super) sources: u64,
    /// The first of those, and the field there.
    pub(super) first: (String, FieldRef),
    /// The first in which it has another type, or the first whose type cannot be united.
    pub(super) other: Option<(String, FieldRef)>,
    pub(super) clashes: bool,
    /// Whether all values so far are null, so that their type gives way to any other.
    is_untyped: bool,
}

impl InspectedColumn {
    /// It and all fields within it, each with its depth, and before its members.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &Self)> {
        let mut pending = vec![(0, self)];
        std::iter::from_fn(move || {
            let (depth, column) = pending.pop()?;
            pending.extend(column.members.iter().rev().map(|member| (depth + 1, member)));
            Some((depth, column))
        })
    }

    /// Its size with its members.
    pub fn bytes(&self) -> u64 {
        self.walk().map(|(_, column)| column.usage.bytes).fold(0, u64::saturating_add)
    }

    fn new(field: &FieldRef, parent: Option<&str>, source: &str) -> Self {
        Self {
            path: member_path(parent, field.name()),
            field: field.clone(),
            usage: StorageStats::default(),
            members: Vec::new(),
            sources: 0,
            first: (source.to_owned(), field.clone()),
            other: None,
            clashes: false,
            is_untyped: true,
        }
    }

    fn add_source(&mut self, ColumnSummary { field, usage, .. }: &ColumnSummary, source: &str) {
        self.sources += 1;
        if matches!(usage.bounds, Bounds::Empty) && usage.nulls > Some(0) {
            return;
        }
        if std::mem::take(&mut self.is_untyped) {
            self.field = field.clone();
            self.first = (source.to_owned(), field.clone());
        }
        if self.clashes || is_same_type(self.first.1.data_type(), field.data_type()) {
            return;
        }
        let [known, new] = [&self.field, field].map(|field| Fields::from([field.clone()]));
        match unite_fields(&known, &new, "") {
            Ok(united) => self.field = united[0].clone(),
            Err(_) => {
                self.clashes = true;
                self.other = None;
            }
        }
        self.other.get_or_insert_with(|| (source.to_owned(), field.clone()));
    }
}

/// Counts in the `columns` of `source`. A fragment is no source of its own: its table was one.
pub(super) fn merge(
    known: &mut Vec<InspectedColumn>,
    columns: Vec<ColumnSummary>,
    parent: Option<&str>,
    source: Option<&str>,
) {
    let new_fields: Fields = columns.iter().map(|column| column.field.clone()).collect();
    let known_fields: Fields = known.iter().map(|column| column.field.clone()).collect();
    for (column, position) in columns.into_iter().zip(pair_by_name(&new_fields, &known_fields)) {
        let position = position.unwrap_or_else(|| {
            known.push(InspectedColumn::new(&column.field, parent, source.unwrap_or_default()));
            known.len() - 1
        });
        let whole = &mut known[position];
        if let Some(source) = source {
            whole.add_source(&column, source);
        }
        whole.usage.add(&column.usage);
        if !column.members.is_empty() {
            merge(&mut whole.members, column.members, Some(&whole.path), source);
        }
    }
}

/// Members are compared on their own, and what a list calls its items does not matter.
fn is_same_type(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    match (a, b, item(a).zip(item(b))) {
        (Struct(_), Struct(_), _) | (Map(..), Map(..), _) => true,
        (FixedSizeList(_, a), FixedSizeList(_, b), _) if a != b => false,
        (.., Some((x, y))) => {
            discriminant(a) == discriminant(b) && is_same_type(x.data_type(), y.data_type())
        }
        _ => a == b,
    }
}
