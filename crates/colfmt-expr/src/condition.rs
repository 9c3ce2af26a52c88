//! A rule for the values of one operand, tested on arrays or judged from what metadata says.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use colfmt_common::Result;
use foldhash::HashMap;

use super::domain::{OrderKey, keys};
use super::kernels::{NativeSet, each, uniform};
use super::matcher::{Matcher, natives};
use super::operand::{Operand, Origin, Values};

/// A rule for the values of one operand: all of a filter's comparisons of it that can be merged.
#[derive(Clone)]
pub struct Condition {
    pub(crate) operand: Arc<Operand>,
    pub(crate) matcher: Arc<Matcher>,
    pub(crate) matches_null: bool,
}

/// How many of some rows match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// Not one.
    None,
    /// The rows have to be read.
    Some,
    /// Every one.
    All,
}

/// What metadata says of the values in some rows. The default says nothing.
#[derive(Clone, Debug, Default)]
pub struct ValueStats {
    /// No value is below this.
    pub min: Option<OrderKey>,
    /// No value is above this, except NaN.
    pub max: Option<OrderKey>,
    /// No row is null.
    pub no_nulls: bool,
    /// Every row is null, or NaN where that is not ruled out.
    pub no_values: bool,
    /// No value is NaN. It is only looked at for floats.
    pub no_nans: bool,
}

impl Condition {
    /// In how many runs at most sorted values match it. A pattern has no such bound.
    pub fn max_sorted_runs(&self) -> Option<usize> {
        // One run for each interval, and the nulls lie in one more.
        self.matcher.pattern.is_none().then(|| self.matcher.set.cuts.len() / 2 + 2)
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

    /// Whether it depends on more than which rows are null.
    pub fn needs_values(&self) -> bool {
        self.matcher.uniform().is_none()
    }

    /// Whether it asks for a few values or a pattern, which may well be absent between two bounds.
    pub fn is_search(&self) -> bool {
        match &self.matcher.pattern {
            Some((_, wanted)) => *wanted,
            None => self.wanted_keys().is_some_and(|keys| !keys.is_empty()),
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
        let (min, max) = (stats.min.as_ref(), stats.max.as_ref());
        let values = (!stats.no_values).then(|| {
            let covered = self.matcher.set.covers(min, max);
            covered.filter(|&inside| !inside || self.matcher.pattern.is_none())
        });
        let nan = OrderKey::from_float(f64::NAN);
        let nans = (self.operand.stored_type().is_floating() && !stats.no_nans)
            .then(|| self.matcher.set.covers(Some(&nan), Some(&nan)));
        self.verdict([values, nans], stats.no_nulls)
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

    /// `kinds` has an entry for each kind of value that may be present: whether all such match
    /// or none, if that is known.
    fn verdict(&self, kinds: [Option<Option<bool>>; 2], no_nulls: bool) -> Match {
        let nulls = (!no_nulls).then_some(Some(self.matches_null));
        let mut outcomes = kinds.into_iter().chain([nulls]).flatten();
        // No kind at all is metadata that contradicts itself.
        match outcomes.next().flatten() {
            Some(first) if outcomes.all(|outcome| outcome == Some(first)) => {
                if first {
                    Match::All
                } else {
                    Match::None
                }
            }
            _ => Match::Some,
        }
    }

    pub(crate) fn test(
        &self,
        values: &Values,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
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
        Ok(match NullBuffer::union(nulls.as_ref(), values.outer_nulls.as_ref()) {
            None => matches,
            Some(valid) if self.matches_null => &matches | &!valid.inner(),
            Some(valid) => &matches & valid.inner(),
        })
    }

    fn test_keys(
        &self,
        array: &dyn AnyDictionaryArray,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        let (id, dictionary) =
            ((Arc::as_ptr(&self.matcher).addr(), self.matches_null), array.values());
        let known = cache.0.remove(&id).filter(|known| Arc::ptr_eq(&known.dictionary, dictionary));
        let entries = match known {
            Some(known) => known,
            None => {
                let values = Values { array: dictionary.clone(), outer_nulls: None };
                DictionaryMatches::new(self, dictionary, &self.test(&values, cache)?)
            }
        };
        let keys = array.keys();
        let matches = match keys.data_type().primitive_width() {
            Some(1) => entries.look_up(&natives::<u8>(keys)),
            Some(2) => entries.look_up(&natives::<u16>(keys)),
            Some(4) => match &entries.runs {
                Some(runs) => runs.test(&natives::<u32>(keys), |key| key),
                None => entries.look_up(&natives::<u32>(keys)),
            },
            _ => entries.look_up(&natives::<u64>(keys)),
        };
        cache.0.insert(id, entries);
        Ok(matches)
    }
}

/// What each condition made of the dictionary that it saw last.
#[derive(Default)]
pub struct DictionaryCache(HashMap<(usize, bool), DictionaryMatches>);

/// Which entries of a dictionary match.
struct DictionaryMatches {
    /// These two are held so that their addresses cannot come to mean others.
    dictionary: ArrayRef,
    _matcher: Arc<Matcher>,
    /// Ends with a spare entry, for the keys of null slots.
    matches: Vec<bool>,
    /// The matching keys, if they lie in so few runs that comparing beats looking up.
    runs: Option<NativeSet<u32>>,
}

impl DictionaryMatches {
    const MAX_CUTS: usize = 6;

    fn new(condition: &Condition, dictionary: &ArrayRef, matches: &BooleanBuffer) -> Self {
        let edges = matches.set_slices().flat_map(|(start, end)| [start, end]);
        let cuts: Option<Vec<u32>> =
            edges.take(Self::MAX_CUTS + 1).map(|edge| edge.try_into().ok()).collect();
        let cuts = cuts.filter(|cuts| cuts.len() <= Self::MAX_CUTS);
        Self {
            dictionary: dictionary.clone(),
            _matcher: condition.matcher.clone(),
            matches: matches.iter().chain([false]).collect(),
            runs: cuts.map(|cuts| NativeSet { starts_inside: false, cuts }),
        }
    }

    fn look_up<K: ArrowNativeType>(&self, keys: &[K]) -> BooleanBuffer {
        let matches = &self.matches[..];
        let Some(spare) = matches.len().checked_sub(1) else { return uniform(false, keys.len()) };
        each(keys, |key| matches[key.as_usize().min(spare)])
    }
}
