//! Evaluates a typed expression on some rows.
//!
//! A result of one row stands for every row, so a constant is never repeated. What reads only one
//! dictionary column is computed on the dictionary's entries, and then looked up by key.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, BooleanArray, new_empty_array, new_null_array,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use arrow_select::filter::FilterBuilder;
use colfmt_common::conform::conform;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result};
use foldhash::HashMap;

use super::arrays::{broadcast, look_up, slot};
use super::node::{Node, TypedExpr};
use crate::order::kernels::uniform;
use crate::syntax::expr::Junction;

/// The values of an expression's inputs, in any layout.
pub(crate) struct Rows {
    pub count: usize,
    /// By ascending number of the input.
    pub columns: Vec<(usize, ArrayRef)>,
}

impl Rows {
    /// The rows of an expression that has only one input.
    pub fn of(input: usize, values: ArrayRef) -> Self {
        Self { count: values.len(), columns: vec![(input, values)] }
    }

    fn column(&self, input: usize) -> Result<&ArrayRef> {
        let found = self.columns.binary_search_by_key(&input, |(number, _)| *number);
        found.map(|at| &self.columns[at].1).map_err(|_| Error::invalid("a column was not read"))
    }

    /// The dictionary column that is all that `expr` reads.
    pub fn only_dictionary(&self, expr: &TypedExpr) -> Option<&dyn AnyDictionaryArray> {
        let [input] = expr.inputs[..] else { return None };
        self.column(input).ok()?.as_any_dictionary_opt()
    }
}

/// What was computed from the dictionary that each expression saw last.
pub(crate) struct PerDictionary<T>(HashMap<usize, Seen<T>>);

struct Seen<T> {
    /// Held, so that its address cannot come to mean another.
    dictionary: ArrayRef,
    rows: usize,
    /// The inner `None` says that some entry fails, which perhaps no row refers to.
    computed: Option<Option<T>>,
}

impl<T> Default for PerDictionary<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> PerDictionary<T> {
    /// What `compute` makes of the entries of `array`, once that is less work than going by rows.
    /// `id` is an address that outlives the cache.
    pub fn get(
        &mut self,
        id: usize,
        array: &dyn AnyDictionaryArray,
        compute: impl FnOnce(&ArrayRef) -> Result<T>,
    ) -> Option<&T> {
        /// The rows of a batch are mostly followed by more with the same dictionary.
        const ENTRIES_PER_ROW: usize = 4;
        let dictionary = array.values();
        let new = || Seen { dictionary: dictionary.clone(), rows: 0, computed: None };
        let seen = self.0.entry(id).or_insert_with(new);
        if !Arc::ptr_eq(&seen.dictionary, dictionary) {
            *seen = new();
        }
        seen.rows += array.len();
        if seen.rows * ENTRIES_PER_ROW < dictionary.len() {
            return None;
        }
        seen.computed.get_or_insert_with(|| compute(dictionary).ok()).as_ref()
    }
}

/// The result for each entry, and for a null key.
pub(crate) type EntryResults = PerDictionary<[ArrayRef; 2]>;

impl TypedExpr {
    /// An array of all `rows`, or of one that stands for them all.
    pub fn evaluate(&self, rows: &Rows, cache: &mut EntryResults) -> Result<ArrayRef> {
        if rows.count == 0 {
            return Ok(new_empty_array(&self.data_type));
        }
        if let Some(result) = self.look_up(rows, cache)? {
            return Ok(result);
        }
        match &*self.node {
            Node::Constant(value, _) => Ok(value.clone()),
            Node::Input(input) => conform(rows.column(*input)?, &self.data_type),
            Node::StoredInput(input) => rows.column(*input).cloned(),
            Node::Call(kernel, args) => {
                let mut values = Vec::with_capacity(args.len());
                for arg in args {
                    values.push(arg.evaluate(rows, cache)?);
                }
                kernel.run(&values)
            }
            Node::Case(args) => case(args, rows, cache),
            Node::Coalesce(args) => coalesce(args, rows, cache),
            Node::Chain(junction, links) => chain(*junction, links, rows, cache),
        }
    }

    /// The result for each of `values` of its only input.
    pub fn evaluate_values(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let rows = Rows::of(self.inputs[0], values.clone());
        broadcast(&self.evaluate(&rows, &mut EntryResults::default())?, values.len())
    }

    /// The result for a null in its only input.
    pub fn evaluate_null(&self) -> Result<ArrayRef> {
        self.evaluate_values(&new_null_array(&DataType::Null, 1))
    }

    fn look_up(&self, rows: &Rows, cache: &mut EntryResults) -> Result<Option<ArrayRef>> {
        let Some(array) = rows.only_dictionary(self) else { return Ok(None) };
        let compute =
            |entries: &ArrayRef| Ok([self.evaluate_values(entries)?, self.evaluate_null()?]);
        let Some([entries, on_null]) = cache.get(Arc::as_ptr(&self.node).addr(), array, compute)
        else {
            return Ok(None);
        };
        let result = look_up(entries, array.keys())?;
        Ok(Some(match array.keys().nulls() {
            Some(valid) if on_null.logical_null_count() == 0 => {
                let has_key = BooleanArray::from(valid.inner().clone());
                arrow_select::zip::zip(&has_key, &result, &arrow_array::Scalar::new(on_null))?
            }
            _ => result,
        }))
    }

    /// [`Self::evaluate`], of only the `wanted` rows.
    pub fn evaluate_where(
        &self,
        wanted: &BooleanBuffer,
        rows: &Rows,
        cache: &mut EntryResults,
    ) -> Result<ArrayRef> {
        // A CASE or a chain may have thousands of parts.
        check_interrupt()?;
        let count = wanted.count_set_bits();
        if count == rows.count {
            return self.evaluate(rows, cache);
        }
        let filter = FilterBuilder::new(&wanted.clone().into()).build();
        let narrow = |&input: &usize| {
            let column = rows.column(input)?;
            Ok((
                input,
                if column.len() == rows.count { filter.filter(column)? } else { column.clone() },
            ))
        };
        let columns = self.inputs.iter().map(narrow).collect::<Result<_>>()?;
        self.evaluate(&Rows { count, columns }, cache)
    }
}

/// The `wanted` rows whose bit is set. `bits` has one for each of them, or one for all.
pub(crate) fn scatter(wanted: &BooleanBuffer, bits: &BooleanBuffer) -> BooleanBuffer {
    match bits.len() {
        1 if bits.value(0) => wanted.clone(),
        0 | 1 => uniform(false, wanted.len()),
        rows if rows == wanted.len() => wanted & bits,
        _ => {
            let mut set = BooleanBufferBuilder::new(wanted.len());
            set.append_n(wanted.len(), false);
            for (row, _) in wanted.set_indices().zip(bits).filter(|(_, bit)| *bit) {
                set.set_bit(row, true);
            }
            set.finish()
        }
    }
}

/// The rows in which a boolean array has the value `wanted`.
fn rows_with(array: &ArrayRef, wanted: bool) -> BooleanBuffer {
    let bits = array.as_boolean().values();
    let bits = if wanted { bits.clone() } else { !bits };
    array.nulls().map_or(bits.clone(), |valid| &bits & valid.inner())
}

fn valid_rows(array: &ArrayRef) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| uniform(true, array.len()), NullBuffer::into_inner)
}

/// A result that is put together from the results for different rows.
struct Branches {
    results: Vec<ArrayRef>,
    /// For each row, a result and the place in it.
    places: Vec<(usize, usize)>,
}

impl Branches {
    fn new(rows: usize) -> Self {
        Self { results: Vec::new(), places: vec![(0, 0); rows] }
    }

    /// `result` is for the `wanted` rows, and replaces what they had.
    fn add(&mut self, wanted: &BooleanBuffer, result: ArrayRef) {
        for (index, row) in wanted.set_indices().enumerate() {
            self.places[row] = (self.results.len(), slot(&result, index));
        }
        self.results.extend(Some(result).filter(|result| !result.is_empty()));
    }

    fn finish(self) -> Result<ArrayRef> {
        if let [only] = &self.results[..] {
            return Ok(only.clone());
        }
        let results: Vec<&dyn Array> = self.results.iter().map(AsRef::as_ref).collect();
        Ok(arrow_select::interleave::interleave(&results, &self.places)?)
    }
}

fn case(args: &[TypedExpr], rows: &Rows, cache: &mut EntryResults) -> Result<ArrayRef> {
    let mut branches = Branches::new(rows.count);
    let mut left = uniform(true, rows.count);
    for branch in args.chunks(2) {
        let chosen = match branch {
            [condition, _] => {
                scatter(&left, &rows_with(&condition.evaluate_where(&left, rows, cache)?, true))
            }
            _ => left.clone(),
        };
        branches.add(&chosen, branch[branch.len() - 1].evaluate_where(&chosen, rows, cache)?);
        left = &left ^ &chosen;
        if left.count_set_bits() == 0 {
            break;
        }
    }
    branches.finish()
}

fn coalesce(args: &[TypedExpr], rows: &Rows, cache: &mut EntryResults) -> Result<ArrayRef> {
    let mut branches = Branches::new(rows.count);
    let mut left = uniform(true, rows.count);
    for arg in args {
        let result = arg.evaluate_where(&left, rows, cache)?;
        let found = scatter(&left, &valid_rows(&result));
        branches.add(&left, result);
        left = &left ^ &found;
        if left.count_set_bits() == 0 {
            break;
        }
    }
    branches.finish()
}

/// AND or OR, with SQL's three truth values.
fn chain(
    junction: Junction,
    links: &[TypedExpr],
    rows: &Rows,
    cache: &mut EntryResults,
) -> Result<ArrayRef> {
    let all = uniform(true, rows.count);
    let mut undecided = all.clone();
    let mut unknown = uniform(false, rows.count);
    for link in links {
        let wanted = if link.can_fail { &undecided } else { &all };
        let result = link.evaluate_where(wanted, rows, cache)?;
        unknown = &unknown | &scatter(wanted, &!&valid_rows(&result));
        undecided = &undecided & &!&scatter(wanted, &rows_with(&result, junction.decisive()));
    }
    let valid = NullBuffer::new(!&(&undecided & &unknown));
    let values = if junction.decisive() { !&undecided } else { undecided };
    Ok(Arc::new(BooleanArray::new(values, Some(valid))))
}
