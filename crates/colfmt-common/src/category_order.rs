//! The order of an ordered dictionary's categories, across batches whose dictionaries differ.
//!
//! Files and readers list categories as they first come. That is their order only if each later
//! dictionary agrees with the earlier ones, and has its new categories at the end.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use foldhash::HashMap;

use crate::categories::encode_categories;
use crate::enums::merge;
use crate::nesting::item;
use crate::{Error, Result};

/// Refuses a batch that would give the categories of an ordered dictionary a wrong order.
#[derive(Default)]
pub struct CategoryOrder(Vec<OrderedColumn>);

struct OrderedColumn {
    path: String,
    /// The position of the column, and of each child on the way to the dictionary.
    steps: Vec<usize>,
    ranks: HashMap<String, usize>,
    /// Batches mostly share one dictionary.
    latest: Option<ArrayData>,
}

impl CategoryOrder {
    /// For batches of this schema.
    pub fn new(schema: &Schema) -> Self {
        let mut order = Self::default();
        for (position, field) in schema.fields().iter().enumerate() {
            order.visit(field, field.name(), &[position]);
        }
        order
    }

    fn visit(&mut self, field: &Field, path: &str, steps: &[usize]) {
        use DataType::*;
        match field.data_type() {
            Dictionary(..) if field.dict_is_ordered() == Some(true) => self.0.push(OrderedColumn {
                path: path.to_owned(),
                steps: steps.to_vec(),
                ranks: HashMap::default(),
                latest: None,
            }),
            Struct(fields) => {
                for (position, child) in fields.iter().enumerate() {
                    let path = format!("{path}.{}", child.name());
                    self.visit(child, &path, &[steps, &[position]].concat());
                }
            }
            other if let Some(item) = item(other) => {
                self.visit(item, path, &[steps, &[0]].concat())
            }
            _ => {}
        }
    }

    /// The positions of the columns that have an ordered dictionary.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> = self.0.iter().map(|ordered| ordered.steps[0]).collect();
        columns.dedup();
        columns
    }

    /// Goes on from the rows that `earlier` has seen, and checks only what `target` has as ordered.
    pub fn follow(&mut self, earlier: &Self, target: &Schema) {
        let target = Self::new(target);
        self.0.retain(|ordered| target.0.iter().any(|other| other.path == ordered.path));
        for ordered in &mut self.0 {
            if let Some(same) = earlier.0.iter().find(|other| other.path == ordered.path) {
                ordered.ranks.clone_from(&same.ranks);
            }
        }
    }

    /// Notes the categories of the next rows.
    pub fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        for ordered in self.0.iter_mut().filter(|_| batch.num_rows() > 0) {
            if let Some(entries) = ordered.entries(batch) {
                ordered.add(entries).map_err(|error| error.with_column(&ordered.path))?;
            }
        }
        Ok(())
    }
}

impl OrderedColumn {
    fn entries(&self, batch: &RecordBatch) -> Option<ArrayData> {
        let column = batch.columns().get(self.steps[0])?.to_data();
        let leaf =
            self.steps[1..].iter().try_fold(&column, |data, &step| data.child_data().get(step))?;
        matches!(leaf.data_type(), DataType::Dictionary(..)).then(|| leaf.child_data()[0].clone())
    }

    fn add(&mut self, entries: ArrayData) -> Result<()> {
        if self.latest.as_ref().is_some_and(|it| it.ptr_eq(&entries) || *it == entries) {
            return Ok(());
        }
        let labels = labels(&make_array(entries.clone()))?;
        let mut new = HashMap::default();
        let mut previous: Option<(&str, usize)> = None;
        for (_, label) in &labels {
            let next = self.ranks.len() + new.len();
            let rank = match self.ranks.get(label) {
                Some(&rank) => rank,
                None if *new.entry(label.clone()).or_insert(next) < next => continue,
                None => next,
            };
            if let Some((lower, before)) = previous.filter(|&(_, before)| before > rank) {
                let earlier = match before < self.ranks.len() {
                    true => "have them the other way round",
                    false => "lack the first, and a category can only be added at the end",
                };
                return Err(Error::invalid(format_args!(
                    "these rows order the category {lower:?} before {label:?}, but the rows before \
                     {earlier}; give all rows the same categories and write them anew, or make the \
                     column text"
                )));
            }
            previous = Some((label, rank));
        }
        self.ranks.extend(new);
        self.latest = Some(entries);
        Ok(())
    }
}

/// The position and the text of each entry that is not null. Text compares across types.
fn labels(entries: &dyn Array) -> Result<Vec<(usize, String)>> {
    let formatter = ArrayFormatter::try_new(entries, &FormatOptions::new())?;
    let valid = (0..entries.len()).filter(|&entry| entries.is_valid(entry));
    Ok(valid.map(|entry| (entry, formatter.value(entry).to_string())).collect())
}

/// The entries of all `dictionaries` in an order that agrees with each, if one is found.
pub fn merge_orders(dictionaries: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let all: Vec<_> = dictionaries.iter().map(|it| labels(it)).collect::<Result<_>>()?;
    let mut places = HashMap::default();
    let mut lists = Vec::new();
    for (dictionary, labels) in all.iter().enumerate() {
        places.extend(labels.iter().map(|(entry, label)| (label.as_str(), (dictionary, *entry))));
        lists.push(labels.iter().map(|(_, label)| label.as_str()).collect::<Vec<_>>());
    }
    // The longest leave the least to guess.
    lists.sort_by_key(|list| std::cmp::Reverse(list.len()));
    let merged = lists.iter().fold(Vec::new(), |merged, list| merge(&merged, list));
    let ranks: HashMap<_, usize> = merged.iter().zip(0..).collect();
    if merged.is_empty() || !lists.iter().all(|list| list.is_sorted_by_key(|it| ranks.get(it))) {
        return Ok(None);
    }
    let places: Vec<_> = merged.iter().map(|label| places[label]).collect();
    let arrays: Vec<&dyn Array> = dictionaries.iter().map(AsRef::as_ref).collect();
    Ok(Some(interleave(&arrays, &places)?))
}

/// The rows of `array`, with a dictionary that starts with `categories` if its keys reach so far.
pub fn with_categories(array: &ArrayRef, categories: &ArrayRef) -> Result<ArrayRef> {
    let keyed = array.as_any_dictionary_opt();
    let Some(keyed) = keyed.filter(|keyed| keyed.values() != categories) else {
        return Ok(array.clone());
    };
    let known = std::slice::from_ref(categories);
    match encode_categories(known, keyed.values(), keyed.keys().data_type()) {
        Ok(entries) => Ok(take(&entries, keyed.keys(), None)?),
        Err(_) => Ok(array.clone()),
    }
}
