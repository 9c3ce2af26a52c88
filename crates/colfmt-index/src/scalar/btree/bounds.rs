//! The bounds of a B-tree's pages, with levels above them that let a search skip most.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::cast::cast_strict;
use colfmt_expr::bound::FilterNode;
use colfmt_expr::{Match, OrderKey, ValueStats};

const FAN_OUT: usize = 16;

/// The pages first. Each entry of a later level describes [`FAN_OUT`] of the one before.
pub(super) struct Bounds(Vec<Vec<ValueStats>>);

impl Bounds {
    /// `nulls` gives how many nulls each page has, and how many rows.
    pub fn new(
        firsts: &ArrayRef,
        lasts: &ArrayRef,
        nulls: impl Iterator<Item = (usize, usize)>,
    ) -> Result<Self> {
        let ends = ends_of(firsts)?.into_iter().zip(ends_of(lasts)?);
        let mut levels = vec![Vec::from_iter(ends.zip(nulls).map(page_stats))];
        while let Some(below) = levels.last().filter(|level| level.len() > FAN_OUT) {
            let join = |some: &[ValueStats]| some.iter().cloned().reduce(ValueStats::union);
            levels.push(below.chunks(FAN_OUT).filter_map(join).collect());
        }
        Ok(Self(levels))
    }

    /// The pages in which some rows may pass `test`, ascending, each with whether all do.
    pub fn pages(&self, test: &FilterNode) -> Vec<(usize, bool)> {
        let top = self.0.last().map_or(0, Vec::len);
        let mut found: Vec<_> = (0..top.min(1)).map(|first| (first, false)).collect();
        for level in self.0.iter().rev() {
            let below = |(at, _): (usize, bool)| at * FAN_OUT..level.len().min((at + 1) * FAN_OUT);
            let judged = found.into_iter().flat_map(below).map(|at| (at, test.judge(&level[at])));
            let possible = judged.filter(|&(_, verdict)| verdict != Match::None);
            found = possible.map(|(at, verdict)| (at, verdict == Match::All)).collect();
        }
        found
    }
}

/// The first or the last value of a page. NaNs lie at both ends of an index, by their signs.
enum End {
    Null,
    LowNan,
    Value(OrderKey),
    HighNan,
}

fn ends_of(values: &ArrayRef) -> Result<Vec<End>> {
    if !values.data_type().is_floating() {
        let keys = OrderKey::of_values(values).into_iter();
        return Ok(keys.map(|key| key.map_or(End::Null, End::Value)).collect());
    }
    let end = |value: Option<f64>| match value {
        None => End::Null,
        Some(value) if !value.is_nan() => End::Value(OrderKey::from_float(value)),
        Some(nan) if nan.is_sign_negative() => End::LowNan,
        Some(_) => End::HighNan,
    };
    let doubles = cast_strict(values, &DataType::Float64)?;
    Ok(doubles.as_primitive::<Float64Type>().iter().map(end).collect())
}

fn page_stats(((first, last), (nulls, rows)): ((End, End), (usize, usize))) -> ValueStats {
    let is_all_null = nulls == rows;
    let is_all_nan = matches!(first, End::HighNan) || matches!(last, End::LowNan);
    let [min, max] =
        [first, last].map(|end| if let End::Value(key) = end { Some(key) } else { None });
    ValueStats {
        no_nulls: nulls == 0,
        no_values: is_all_null || is_all_nan,
        no_nans: is_all_null || min.is_some() && max.is_some(),
        min,
        max,
        extent: None,
    }
}
