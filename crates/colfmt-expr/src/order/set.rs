//! A set of keys, as the places where membership flips.
//!
//! ```text
//! x < 3 OR x = 7 OR x >= 10      first: inside    cuts: 3 7 8 10
//! ```

use super::domain::OrderKey;
use super::range::KeyRange;
use crate::syntax::expr::{Comparison, Junction};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeySet {
    /// Whether the keys below the first cut are members.
    pub starts_inside: bool,
    /// Strictly ascending. A cut's own key belongs with what follows it.
    pub cuts: Vec<OrderKey>,
}

impl KeySet {
    /// Every key, or none.
    pub fn uniform(inside: bool) -> Self {
        Self { starts_inside: inside, cuts: Vec::new() }
    }

    /// The keys that stand in `comparison` to the literal at `place`.
    pub fn compared(comparison: Comparison, KeyRange { from, after }: KeyRange) -> Self {
        let cuts = match comparison {
            Comparison::Eq | Comparison::Ne if from == after => Vec::new(),
            Comparison::Eq | Comparison::Ne => vec![from, after],
            Comparison::Lt | Comparison::Ge => vec![from],
            Comparison::Le | Comparison::Gt => vec![after],
        };
        Self { starts_inside: comparison.holds(std::cmp::Ordering::Less), cuts }
    }

    /// The byte strings that start with `prefix`.
    pub fn prefixed(prefix: &[u8]) -> Self {
        let Some(last) = prefix.iter().rposition(|&byte| byte < u8::MAX) else {
            let cuts =
                Vec::from_iter((!prefix.is_empty()).then(|| OrderKey::Bytes(prefix.to_vec())));
            return Self { starts_inside: cuts.is_empty(), cuts };
        };
        let end = [&prefix[..last], &[prefix[last] + 1]].concat();
        Self {
            starts_inside: false,
            cuts: vec![OrderKey::Bytes(prefix.to_vec()), OrderKey::Bytes(end)],
        }
    }

    pub fn negated_if(mut self, negated: bool) -> Self {
        self.starts_inside ^= negated;
        self
    }

    /// The intersection or union of any number of sets, in one sweep over all their cuts.
    pub fn join(junction: Junction, sets: impl IntoIterator<Item = Self>) -> Self {
        let decisive = junction.decisive();
        // How many of the sets settle the outcome at the sweep's position.
        let (mut deciding, mut steps) = (0_isize, Vec::new());
        for set in sets {
            let decides = set.starts_inside == decisive;
            deciding += isize::from(decides);
            let changes = if decides { [-1, 1] } else { [1, -1] };
            steps.extend(set.cuts.into_iter().zip(changes.into_iter().cycle()));
        }
        steps.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        let mut joined = Self::uniform((deciding > 0) == decisive);
        for at_one_key in steps.chunk_by(|(left, _), (right, _)| left == right) {
            let before = deciding > 0;
            deciding += at_one_key.iter().map(|(_, change)| change).sum::<isize>();
            if before != (deciding > 0) {
                joined.cuts.push(at_one_key[0].0.clone());
            }
        }
        joined
    }

    /// Whether the keys from `min` to `max` are all members or all not; `None` if they are mixed.
    /// A missing bound is no bound.
    pub fn covers(&self, min: Option<&OrderKey>, max: Option<&OrderKey>) -> Option<bool> {
        let cuts_up_to = |key: &OrderKey| self.cuts.partition_point(|cut| cut <= key);
        let (low, high) = (min.map_or(0, cuts_up_to), max.map_or(self.cuts.len(), cuts_up_to));
        (low == high).then_some(self.starts_inside ^ (low % 2 == 1))
    }

    /// The keys that differ from the rest, if there are no more than a few for each cut.
    pub fn exceptions(&self) -> Option<Vec<OrderKey>> {
        /// `IN (1, 2, 3)` is one interval by now.
        const MAX_RUN_LEN: usize = 16;
        let (intervals, []) = self.cuts.as_chunks() else { return None };
        let mut keys = Vec::with_capacity(intervals.len());
        for [from, end] in intervals {
            let longest = if matches!(from, OrderKey::Bytes(_)) { 1 } else { MAX_RUN_LEN };
            let run = std::iter::successors(Some(from.clone()), |key| Some(key.next()));
            let before = keys.len();
            keys.extend(run.take_while(|key| key < end).take(longest + 1));
            if keys.len() - before > longest {
                return None;
            }
        }
        Some(keys)
    }
}
