//! A test of a value that is computed from columns.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use colfmt_common::Result;

use super::condition::{Condition, DictionaryCache, DictionaryMatches, with_nulls};
use crate::order::kernels::uniform;
use crate::order::matcher::Matcher;
use crate::order::stats::{Match, ValueStats};
use crate::typed::evaluate::{Rows, scatter};
use crate::typed::node::TypedExpr;
use crate::typed::operand::{Operand, Origin, Values};

/// A test of a value that is computed from columns, such as `year(ts) = 2025` or `shipped > due`.
#[derive(Clone)]
pub struct Computed {
    pub(crate) sql: Arc<str>,
    pub(crate) expr: TypedExpr,
    /// One for each of the expression's inputs.
    pub(crate) operands: Vec<Arc<Operand>>,
    pub(crate) matcher: Arc<Matcher>,
    pub(crate) matches_null: bool,
}

impl Computed {
    /// The computed value, as SQL.
    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// Whether the bounds of its columns can tell anything of it.
    pub fn has_bounds(&self) -> bool {
        self.expr.has_bounds()
    }

    /// For each stored operand, a condition that asks for its statistics.
    pub fn probes(&self) -> impl Iterator<Item = Condition> {
        // A dictionary is read early only if it is likely to be short, and to hold no match.
        let wants_dictionary =
            matches!(&self.operands[..], [only] if only.stored_type().is_string());
        let stored = self.operands.iter().filter(|operand| operand.is_stored());
        stored.map(move |operand| Condition::probe(operand.clone(), wants_dictionary))
    }

    /// How many rows match, given what holds in them for each of [`Self::probes`].
    pub fn judge(&self, stats: &[&ValueStats]) -> Match {
        let mut stored = stats.iter();
        let of_operand = |operand: &Arc<Operand>| match operand.origin {
            Origin::Stored { .. } => stored.next().map(|&stats| stats.clone()),
            Origin::Constant(_) => {
                let value = operand.repeated(1).and_then(Values::into_array);
                value
                    .and_then(|value| operand.widen(&value))
                    .ok()
                    .map(|value| ValueStats::of(&value))
            }
        };
        let stats: Vec<_> = self.operands.iter().map(of_operand).collect();
        let of_input =
            |input| self.expr.inputs.binary_search(&input).ok().and_then(|at| stats[at].clone());
        let bounds = self.expr.bounds(&|input| of_input(input).unwrap_or_default());
        self.matcher.judge(&bounds, self.expr.data_type.is_floating(), self.matches_null)
    }

    /// How many rows match, when its only operand is one of `values` or perhaps null.
    pub fn judge_values(&self, values: &ArrayRef, no_nulls: bool) -> Match {
        let Ok((entries, on_null)) = self.test_entries(values) else { return Match::Some };
        let matches = entries.count_set_bits();
        let kinds = [(matches > 0, true), (matches < entries.len(), false), (!no_nulls, on_null)];
        Match::of(kinds.map(|(is_present, matches)| is_present.then_some(Some(matches))))
    }

    /// Which of the `values` of its only operand match, and whether a null does.
    fn test_entries(&self, values: &ArrayRef) -> Result<(BooleanBuffer, bool)> {
        let entries = self.matches(&self.expr.evaluate_values(values)?)?;
        Ok((entries, self.matches(&self.expr.evaluate_null()?)?.value(0)))
    }

    pub(super) fn matches(&self, result: &ArrayRef) -> Result<BooleanBuffer> {
        let matches = match self.matcher.uniform() {
            Some(all) => uniform(all, result.len()),
            None => self.matcher.test(result)?,
        };
        Ok(with_nulls(matches, result.logical_nulls(), self.matches_null))
    }

    /// Which of the `wanted` rows match. What it says of the others means nothing.
    pub(crate) fn test(
        &self,
        wanted: &BooleanBuffer,
        stored: &dyn Fn(&Operand) -> Result<Values>,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        let column = |(&input, operand): (&usize, &Arc<Operand>)| {
            let values = if operand.is_stored() { stored(operand) } else { operand.repeated(1) };
            Ok((input, values?.into_array()?))
        };
        let columns =
            self.expr.inputs.iter().zip(&self.operands).map(column).collect::<Result<_>>()?;
        let rows = Rows { count: wanted.len(), columns };
        if let Some(array) =
            rows.only_dictionary(&self.expr).filter(|array| array.len() == rows.count)
        {
            let compute = |values: &ArrayRef| {
                let (entries, on_null) = self.test_entries(values)?;
                Ok((DictionaryMatches::new(&entries), on_null))
            };
            if let Some((entries, on_null)) =
                cache.computed.get(Arc::as_ptr(&self.matcher).addr(), array, compute)
            {
                return Ok(with_nulls(
                    entries.test(array.keys()),
                    array.keys().nulls().cloned(),
                    *on_null,
                ));
            }
        }
        let result = self.expr.evaluate_where(wanted, &rows, &mut cache.results)?;
        Ok(scatter(wanted, &self.matches(&result)?))
    }
}
