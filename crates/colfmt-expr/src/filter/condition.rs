//! A rule for the values of one operand, tested on arrays or judged from what metadata says.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Schema};
use colfmt_common::{Result, nesting};
use foldhash::HashMap;

use super::path_test::PathTest;
use crate::order::domain::{Domain, OrderKey, keys};
use crate::order::kernels::{NativeSet, each, uniform};
use crate::order::matcher::{Matcher, natives};
use crate::order::set::KeySet;
use crate::order::stats::{Match, ValueStats};
use crate::typed::evaluate::{EntryResults, PerDictionary};
use crate::typed::operand::{Operand, Origin, Values};

/// A rule for the values of one operand: all of a filter's comparisons of it that can be merged.
#[derive(Clone)]
pub struct Condition {
    pub(crate) operand: Arc<Operand>,
    pub(crate) matcher: Arc<Matcher>,
    pub(crate) matches_null: bool,
    probe: Option<Probe>,
    /// Where the operand is a Variant, this takes the place of the matcher.
    path_test: Option<Arc<PathTest>>,
}

#[derive(Clone, Copy)]
struct Probe {
    wants_dictionary: bool,
}

impl Condition {
    pub(crate) fn new(operand: Arc<Operand>, matcher: Arc<Matcher>, matches_null: bool) -> Self {
        Self { operand, matcher, matches_null, probe: None, path_test: None }
    }

    pub(crate) fn on_path(variant: Arc<Operand>, test: PathTest) -> Self {
        let everything = Arc::new(Matcher::new(KeySet::uniform(true), None));
        let plain = Self::new(variant, everything, test.matches_null());
        Self { path_test: Some(Arc::new(test)), ..plain }
    }

    /// The test, if it is of a path within its operand. Of the operand's own statistics, only a
    /// count of nulls then says anything.
    pub fn path_test(&self) -> Option<&PathTest> {
        self.path_test.as_deref()
    }

    pub(crate) fn probe(operand: Arc<Operand>, wants_dictionary: bool) -> Self {
        let everything = Arc::new(Matcher::new(KeySet::uniform(true), None));
        Self { probe: Some(Probe { wants_dictionary }), ..Self::new(operand, everything, true) }
    }

    /// One that asks for the statistics of the column or struct field at `positions`.
    pub fn probe_at(schema: &Schema, positions: &[usize]) -> Self {
        let mut path = Vec::new();
        let mut data_type = DataType::Struct(schema.fields().clone());
        for &position in positions {
            let field = nesting::children(&data_type)[position];
            path.push(field.name().clone());
            data_type = field.data_type().clone();
        }
        Self::probe(Operand::new(path, data_type, true, schema.fields(), positions).into(), false)
    }

    /// Whether it tests nothing, and only asks for the statistics of its operand. A test of a
    /// computed value is judged from those.
    pub fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    /// In how many runs at most sorted values match it. A pattern has no such bound.
    pub fn max_sorted_runs(&self) -> Option<usize> {
        // One run for each interval, and the nulls lie in one more.
        (self.matcher.pattern.is_none() && self.path_test.is_none())
            .then(|| self.matcher.set.cuts.len() / 2 + 2)
    }

    /// What it tests.
    pub fn operand(&self) -> &Operand {
        &self.operand
    }

    /// The same condition in a schema that has its top-level column at `position`.
    #[must_use]
    pub fn with_column(&self, position: usize) -> Self {
        let mut operand = Operand::clone(&self.operand);
        if let Origin::Stored { positions, .. } = &mut operand.origin {
            positions[0] = position;
        }
        Self { operand: Arc::new(operand), ..self.clone() }
    }

    /// The same condition for a fragment with this schema, as [`Predicate::for_schema`] makes it.
    ///
    /// [`Predicate::for_schema`]: crate::Predicate::for_schema
    #[must_use]
    pub fn for_schema(&self, schema: &Schema) -> Self {
        Self { operand: Arc::new(self.operand.within(schema.fields())), ..self.clone() }
    }

    /// Whether it depends on more than which rows are null.
    pub fn needs_values(&self) -> bool {
        match self.probe {
            Some(_) => Domain::of(self.operand.stored_type()) != Domain::Unordered,
            None => self.matcher.uniform().is_none(),
        }
    }

    /// Whether it asks for a few values or a pattern, which may well be absent between two bounds.
    pub fn is_search(&self) -> bool {
        match (&self.matcher.pattern, self.probe) {
            (_, Some(probe)) => probe.wants_dictionary,
            (Some((_, wanted)), _) => *wanted,
            (None, _) => self.wanted_keys().is_some_and(|keys| !keys.is_empty()),
        }
    }

    /// The only values that match, ascending and as keys of the stored type, if they can be listed.
    pub fn wanted_keys(&self) -> Option<&[OrderKey]> {
        let listed = !self.matcher.set.starts_inside
            && self.operand.shares_keys_with(self.operand.stored_type());
        self.matcher.exceptions().filter(|_| listed)
    }

    /// Bounds of the stored type as the keys of a [`ValueStats`]. A null is an unknown bound.
    pub fn keys(&self, bounds: &ArrayRef) -> Vec<Option<OrderKey>> {
        self.operand.widen(bounds).map_or_else(|_| vec![None; bounds.len()], |wide| keys(&wide))
    }

    /// How many of the rows that `stats` describes match.
    pub fn judge(&self, stats: &ValueStats) -> Match {
        if self.path_test.is_some() && !stats.is_all_null() {
            return Match::Some;
        }
        self.matcher.judge(stats, self.operand.stored_type().is_floating(), self.matches_null)
    }

    /// How many rows match, when each is one of `values` or perhaps null.
    pub fn judge_values(&self, values: &ArrayRef, no_nulls: bool) -> Result<Match> {
        let matches = self.matcher.test(&self.operand.widen(values)?)?.count_set_bits();
        let some_match = (matches > 0).then_some(Some(true));
        Ok(self.verdict([some_match, (matches < values.len()).then_some(Some(false))], no_nulls))
    }

    /// How many rows match, when none of [`Self::wanted_keys`] is among them.
    pub fn judge_absent(&self, no_nulls: bool) -> Match {
        self.verdict([Some(Some(false)), None], no_nulls)
    }

    fn verdict(&self, values: [Option<Option<bool>>; 2], no_nulls: bool) -> Match {
        Match::of(values.into_iter().chain([(!no_nulls).then_some(Some(self.matches_null))]))
    }

    pub(crate) fn test(
        &self,
        values: &Values,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        if let Some(test) = &self.path_test {
            let matches = test.test(values.clone(), cache);
            return matches.map_err(|error| error.with_column(self.operand.name()));
        }
        let array = &values.array;
        let (matches, nulls) = match (self.matcher.uniform(), array.as_any_dictionary_opt()) {
            (Some(all), _) => (uniform(all, array.len()), array.logical_nulls()),
            (None, Some(dictionary)) => {
                (self.test_keys(dictionary, cache)?, dictionary.keys().nulls().cloned())
            }
            (None, None) => {
                (self.matcher.test(&self.operand.widen(array)?)?, array.logical_nulls())
            }
        };
        let nulls = NullBuffer::union(nulls.as_ref(), values.outer_nulls.as_ref());
        Ok(with_nulls(matches, nulls, self.matches_null))
    }

    fn test_keys(
        &self,
        array: &dyn AnyDictionaryArray,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        let id = (Arc::as_ptr(&self.matcher).addr(), self.matches_null);
        let dictionary = array.values();
        let entries = match cache.conditions.remove(&id) {
            Some((seen, entries)) if Arc::ptr_eq(&seen, dictionary) => entries,
            _ => {
                let values = Values { array: dictionary.clone(), outer_nulls: None };
                DictionaryMatches::new(&self.test(&values, cache)?)
            }
        };
        let matches = entries.test(array.keys());
        cache.conditions.insert(id, (dictionary.clone(), entries));
        Ok(matches)
    }
}

/// `matches`, with the rows that are null set to `matches_null`.
pub(super) fn with_nulls(
    matches: BooleanBuffer,
    nulls: Option<NullBuffer>,
    matches_null: bool,
) -> BooleanBuffer {
    match nulls {
        None => matches,
        Some(valid) if matches_null => &matches | &!valid.inner(),
        Some(valid) => &matches & valid.inner(),
    }
}

/// What each test made of the dictionary that it saw last. Tests are known by their addresses, so
/// one cache serves one [`FilterNode`](crate::bound::FilterNode).
#[derive(Default)]
pub struct DictionaryCache {
    conditions: HashMap<(usize, bool), (ArrayRef, DictionaryMatches)>,
    /// With whether a null matches.
    pub(super) computed: PerDictionary<(DictionaryMatches, bool)>,
    pub(super) results: EntryResults,
}

/// Which entries of a dictionary match.
pub(super) struct DictionaryMatches {
    /// Ends with a spare entry, for the keys of null slots.
    matches: Vec<bool>,
    /// The matching keys, if they lie in so few runs that comparing beats looking up.
    runs: Option<NativeSet<u32>>,
}

impl DictionaryMatches {
    const MAX_CUTS: usize = 6;

    pub fn new(matches: &BooleanBuffer) -> Self {
        let edges = matches.set_slices().flat_map(|(start, end)| [start, end]);
        let cuts: Option<Vec<u32>> =
            edges.take(Self::MAX_CUTS + 1).map(|edge| edge.try_into().ok()).collect();
        let cuts = cuts.filter(|cuts| cuts.len() <= Self::MAX_CUTS);
        let mut flags = vec![false; matches.len() + 1];
        matches.set_indices().for_each(|index| flags[index] = true);
        Self { matches: flags, runs: cuts.map(|cuts| NativeSet { starts_inside: false, cuts }) }
    }

    /// Which of `keys` are those of matching entries.
    pub fn test(&self, keys: &dyn Array) -> BooleanBuffer {
        match (keys.data_type().primitive_width(), &self.runs) {
            (Some(1), _) => self.look_up(&natives::<u8>(keys)),
            (Some(2), _) => self.look_up(&natives::<u16>(keys)),
            // Four times as many bytes fit a vector.
            (Some(4), Some(NativeSet { cuts, .. }))
                if cuts.len() > 2 && self.matches.len() <= 256 =>
            {
                let cuts = cuts.iter().map(|&cut| cut as u8).collect();
                let runs = NativeSet { starts_inside: false, cuts };
                runs.test(&natives::<u32>(keys), |key| key.min(255) as u8)
            }
            (Some(4), Some(runs)) => runs.test(&natives::<u32>(keys), |key| key),
            (Some(4), None) => self.look_up(&natives::<u32>(keys)),
            _ => self.look_up(&natives::<u64>(keys)),
        }
    }

    fn look_up<K: ArrowNativeType>(&self, keys: &[K]) -> BooleanBuffer {
        let matches = &self.matches[..];
        let Some(spare) = matches.len().checked_sub(1) else { return uniform(false, keys.len()) };
        each(keys, |key| matches[key.as_usize().min(spare)])
    }
}
