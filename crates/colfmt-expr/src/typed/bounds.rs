//! The bounds of an expression, from those of its inputs.
//!
//! ```text
//! ts in [2026-01-01 02:10, 2026-01-01 04:50]    hour(ts) in [2, 4]    hour(ts) * 60 in [120, 240]
//! ```
//!
//! A monotonic function is run by its ordinary kernel on the extremes of its arguments. If that
//! fails, as on an overflow, nothing is known.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::i256;
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::node::{BoundsRule, Kernel, Node, TypedExpr};
use crate::order::domain::{Domain, OrderKey, keys};
use crate::order::stats::ValueStats;

/// Each argument that varies doubles the combinations.
const MAX_VARYING_ARGS: usize = 4;

impl ValueStats {
    /// What holds for the values of `array`.
    pub(crate) fn of(array: &dyn Array) -> Self {
        let no_nulls = array.logical_null_count() == 0;
        if array.logical_null_count() == array.len() {
            return Self::all_null();
        }
        if Domain::of(array.data_type()) == Domain::Unordered {
            return Self { no_nulls, no_nans: true, ..Self::default() };
        }
        let nan = (Domain::of(array.data_type()) == Domain::Float)
            .then(|| OrderKey::from_float(f64::NAN));
        let all = keys(array);
        let numbers = all.iter().flatten().filter(|&key| Some(key) != nan.as_ref());
        let min = numbers.clone().min().cloned();
        let no_nans = nan.is_none() || !all.contains(&nan);
        let max = numbers.max().cloned();
        Self { no_values: min.is_none(), min, max, no_nulls, no_nans, extent: None }
    }
}

impl TypedExpr {
    /// What holds for its values, given what holds for those of each input.
    pub fn bounds(&self, input: &dyn Fn(usize) -> ValueStats) -> ValueStats {
        let mut stats = match &*self.node {
            Node::Constant(value, _) => ValueStats::of(value),
            Node::Input(number) => input(*number),
            Node::Call(kernel, args) => {
                let stats: Vec<_> = args.iter().map(|arg| arg.bounds(input)).collect();
                call_bounds(kernel, args, &stats).unwrap_or_default()
            }
            Node::Case(args) => {
                let results = args.chunks(2).map(|branch| branch[branch.len() - 1].bounds(input));
                results.reduce(ValueStats::union).unwrap_or_default()
            }
            Node::Coalesce(args) => {
                let stats = args.iter().map(|arg| arg.bounds(input));
                let either = |first: ValueStats, second: ValueStats| match first.no_nulls {
                    true => first,
                    false => ValueStats { no_nulls: second.no_nulls, ..first.union(second) },
                };
                stats.reduce(either).unwrap_or_default()
            }
            Node::Chain(..) | Node::StoredInput(_) => ValueStats::default(),
        };
        stats.no_nans |= !self.data_type.is_floating();
        stats
    }

    /// Whether bounds of its inputs can ever give it any.
    pub fn has_bounds(&self) -> bool {
        match &*self.node {
            Node::Call(Kernel { bounds: BoundsRule::Unknown, .. }, _) | Node::Chain(..) => false,
            node => node.args().iter().all(Self::has_bounds),
        }
    }
}

fn call_bounds(kernel: &Kernel, args: &[TypedExpr], stats: &[ValueStats]) -> Option<ValueStats> {
    if kernel.is_strict && stats.iter().any(ValueStats::is_all_null) {
        return Some(ValueStats::all_null());
    }
    if let BoundsRule::Custom(rule) = &kernel.bounds {
        return rule(stats);
    }
    let no_nulls = stats.iter().all(|stats| stats.no_nulls);
    let no_nans = stats.iter().all(|stats| stats.no_nans);
    // Only a float can say that it may be NaN, which lies outside its bounds.
    if !kernel.is_strict && !no_nulls || !no_nans && !kernel.data_type.is_floating() {
        return None;
    }
    let is_monotonic = !matches!(kernel.bounds, BoundsRule::Unknown);
    let corners = corners(args, stats, is_monotonic)?;
    let varies = corners.iter().any(|corner| corner.len() > 1);
    if let BoundsRule::MonotonicIf(test) = &kernel.bounds
        && varies
        && !test(&corners)?
    {
        return None;
    }
    let mut result = ValueStats::of(&kernel.run(&corners).ok()?);
    if !result.no_nulls || !result.no_nans {
        return None;
    }
    if let BoundsRule::Nearly(slack) = kernel.bounds {
        result.min = shifted(result.min.as_ref(), -slack);
        result.max = shifted(result.max.as_ref(), slack);
    }
    Some(ValueStats { no_nulls, no_nans, ..result })
}

pub(crate) fn shifted(key: Option<&OrderKey>, by: i64) -> Option<OrderKey> {
    let OrderKey::Number(number) = key? else { return None };
    number.checked_add(i256::from(by)).map(OrderKey::Number)
}

/// Every combination of the arguments' extremes. Unless they `may_vary`, each must have one value.
fn corners(args: &[TypedExpr], stats: &[ValueStats], may_vary: bool) -> Option<Vec<ArrayRef>> {
    // The key of zero also stands for -0.0, which some functions tell from it.
    let varies = |(arg, stats): &(&TypedExpr, &ValueStats)| {
        arg.as_constant().is_none() && (stats.min != stats.max || arg.data_type.is_floating())
    };
    let varying = args.iter().zip(stats).filter(varies).count();
    if varying > if may_vary { MAX_VARYING_ARGS } else { 0 } {
        return None;
    }
    let mut bit = 0;
    let corner = |pair @ (arg, stats): (&TypedExpr, &ValueStats)| {
        if let Some(value) = arg.as_constant() {
            let [key] = &keys(value)[..] else { return None };
            return key.as_ref().is_none_or(|key| is_finite(arg, key)).then(|| value.clone());
        }
        let extreme = |key: &Option<OrderKey>| {
            key.as_ref().filter(|key| is_finite(arg, key))?.to_array(&arg.data_type)
        };
        let min = extreme(&stats.min)?;
        if !varies(&pair) {
            return Some(min);
        }
        let both = concat(&[&min, &extreme(&stats.max)?]).ok()?;
        let sides = UInt32Array::from_iter_values((0..1 << varying).map(|row: u32| row >> bit & 1));
        bit += 1;
        take(&both, &sides, None).ok()
    };
    args.iter().zip(stats).map(corner).collect()
}

/// Between extremes that give numbers, an infinity can give NaN, as it does times zero.
fn is_finite(arg: &TypedExpr, key: &OrderKey) -> bool {
    !arg.data_type.is_floating() || key.to_float().is_some_and(f64::is_finite)
}
