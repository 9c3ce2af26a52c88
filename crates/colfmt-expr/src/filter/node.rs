//! The tree of a filter that is bound.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use colfmt_common::Result;
use foldhash::HashSet;

use super::computed::Computed;
use super::condition::{Condition, DictionaryCache};
use crate::order::kernels::uniform;
use crate::order::stats::{Match, ValueStats};
use crate::syntax::expr::Junction;
use crate::typed::operand::{Operand, Values};

/// A test that is true or not true of each row.
#[derive(Clone)]
pub enum FilterNode {
    /// The same for every row.
    Constant(bool),
    /// A test of one column.
    Condition(Condition),
    /// A test of a computed value.
    Computed(Computed),
    /// At least two links, none of them constant or a chain of the same kind. Those that can
    /// fail come last.
    Chain(Junction, Vec<FilterNode>),
}

impl FilterNode {
    /// Joins `links`, with constants folded and chains of the same kind flattened.
    pub fn chain(junction: Junction, links: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for link in links {
            match link {
                Self::Constant(value) if value == junction.decisive() => return link,
                Self::Constant(_) => {}
                Self::Chain(its, links) if its == junction => flat.extend(links),
                other => flat.push(other),
            }
        }
        match flat.len() {
            0 | 1 => flat.pop().unwrap_or(Self::Constant(!junction.decisive())),
            _ => Self::Chain(junction, flat),
        }
    }

    /// Everything but the chains, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Self::Chain(_, links) => pending.extend(links.iter().rev()),
                    leaf => return Some(leaf),
                }
            }
        })
    }

    /// Its conditions, from left to right.
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.leaves().filter_map(|leaf| match leaf {
            Self::Condition(condition) => Some(condition),
            _ => None,
        })
    }

    /// What it reads, each once.
    pub fn operands(&self) -> Vec<&Arc<Operand>> {
        let operands = self.leaves().flat_map(|leaf| match leaf {
            Self::Condition(condition) => std::slice::from_ref(&condition.operand),
            Self::Computed(computed) => &computed.operands,
            Self::Constant(_) | Self::Chain(..) => &[],
        });
        let mut seen = HashSet::default();
        operands.filter(|operand| seen.insert(Arc::as_ptr(operand))).collect()
    }

    pub(super) fn rewrite(&self, replace: &mut dyn FnMut(&Self) -> Result<Self>) -> Result<Self> {
        let Self::Chain(junction, links) = self else { return replace(self) };
        let mut rewritten = Vec::with_capacity(links.len());
        for link in links {
            rewritten.push(link.rewrite(replace)?);
        }
        Ok(Self::chain(*junction, rewritten))
    }

    /// Whether some values make it an error.
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Condition(_) => false,
            Self::Computed(computed) => computed.expr.can_fail,
            Self::Chain(_, links) => links.iter().any(Self::can_fail),
        }
    }

    /// Its place among the links of a chain: sets of values, other tests, and then what can fail.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Condition(condition) if condition.matcher.pattern.is_none() => 0,
            _ => 1 + u8::from(self.can_fail()),
        }
    }

    /// A leaf, or the constant that its constant operands make it.
    pub(super) fn folded(self) -> Result<Self> {
        let operands = self.operands();
        let stored = operands.iter().filter(|operand| operand.is_stored()).count();
        if stored == 0 {
            return match self.test(
                &uniform(true, 1),
                &|operand| operand.repeated(1),
                &mut DictionaryCache::default(),
            ) {
                Ok(row) => Ok(Self::Constant(row.value(0))),
                // Other links may leave no row for it.
                Err(_) if self.can_fail() => Ok(self),
                Err(error) => Err(error),
            };
        }
        Ok(match &self {
            Self::Computed(computed) if stored < operands.len() => match computed.judge(&[]) {
                Match::Some => self,
                verdict => Self::Constant(verdict == Match::All),
            },
            _ => self,
        })
    }

    /// How many of the rows pass that `stats` describes, which are those of its only operand.
    pub fn judge(&self, stats: &ValueStats) -> Match {
        match self {
            Self::Condition(condition) => condition.judge(stats),
            Self::Computed(computed) => computed.judge(&[stats]),
            Self::Constant(_) | Self::Chain(..) => Match::Some,
        }
    }

    /// Which of `values` pass, which are those of its only operand.
    pub fn test_values(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let stored = |_: &Operand| Ok(Values { array: values.clone(), outer_nulls: None });
        self.test(&uniform(true, values.len()), &stored, &mut DictionaryCache::default())
    }

    /// Which of the `wanted` rows pass; what it says of the others means nothing. `stored` gives the
    /// values of an operand that is not constant.
    pub fn test(
        &self,
        wanted: &BooleanBuffer,
        stored: &dyn Fn(&Operand) -> Result<Values>,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        let rows = wanted.len();
        match self {
            Self::Constant(all) => Ok(uniform(*all, rows)),
            Self::Condition(condition) => {
                let operand = &condition.operand;
                let values =
                    if operand.is_stored() { stored(operand) } else { operand.repeated(rows) };
                condition.test(&values?, cache)
            }
            // Leaving rows out copies the others, which pays only when few are left.
            Self::Computed(computed) if !self.can_fail() && wanted.count_set_bits() > rows / 4 => {
                computed.test(&uniform(true, rows), stored, cache)
            }
            Self::Computed(computed) => computed.test(wanted, stored, cache),
            Self::Chain(junction, links) => {
                let mut undecided = wanted.clone();
                for link in links {
                    let passed = link.test(&undecided, stored, cache)?;
                    undecided = &undecided & &if junction.decisive() { !&passed } else { passed };
                    if undecided.count_set_bits() == 0 {
                        break;
                    }
                }
                Ok(if junction.decisive() { !&undecided } else { undecided })
            }
        }
    }
}
