//! Checks stated bounds and counts against those observed in the pages.

use std::cmp::Ordering;

use colfmt_common::{Result, ensure};

use super::decode::{Page, count_from};
use crate::examine::leaves::LeafInfo;
use crate::examine::order::ValueOrder;

/// So much is kept of a value. That settles how it compares with any shorter bound.
const MAX_KEPT_VALUE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct ObservedStats {
    pub levels: u64,
    pub rows: u64,
    pub values: u64,
    pub nans: u64,
    /// Of a page: whether a row starts with it.
    pub starts_row: bool,
    /// The nulls that are the leaf's own, and not those of a struct or a list around it.
    own_nulls: u64,
    /// The smallest and the largest value that is not NaN.
    extremes: Option<[Vec<u8>; 2]>,
}

impl ObservedStats {
    /// What the levels of a page tell.
    pub fn of_levels(page: &Page, leaf: &LeafInfo) -> Self {
        let (repetition, definition) = (&page.levels.repetition, &page.levels.definition);
        let own = u8::from(leaf.optional);
        let slots = count_from(definition, leaf.stored.max_definition.saturating_sub(own));
        Self {
            levels: definition.len() as u64,
            rows: (definition.len() - count_from(repetition, 1)) as u64,
            values: page.values as u64,
            starts_row: repetition.iter().next() == Some(0),
            own_nulls: (slots - page.values) as u64,
            ..Self::default()
        }
    }

    #[inline]
    pub fn observe(&mut self, value: &[u8], order: ValueOrder) {
        let value = &value[..value.len().min(MAX_KEPT_VALUE_BYTES)];
        let replaced = match &mut self.extremes {
            _ if order.is_nan(value) => return self.nans += 1,
            None => return self.extremes = Some([value.to_vec(), value.to_vec()]),
            Some([_, max]) if order.compare(value, max).is_gt() => max,
            Some([min, _]) if order.compare(value, min).is_lt() => min,
            Some(_) => return,
        };
        value.clone_into(replaced);
    }

    pub fn add(&mut self, more: &Self, order: Option<ValueOrder>) {
        self.levels += more.levels;
        self.rows += more.rows;
        self.values += more.values;
        self.nans += more.nans;
        self.own_nulls += more.own_nulls;
        if let Some((order, extremes)) = order.zip(more.extremes.as_ref()) {
            extremes.iter().for_each(|value| self.observe(value, order));
        }
    }

    /// No value may lie outside `bounds`, and one that is `exact` must be among the values.
    pub fn check_bounds(
        &self,
        bounds: [&[u8]; 2],
        exact: [bool; 2],
        order: ValueOrder,
    ) -> Result<()> {
        let Some(extremes) = &self.extremes else { return Ok(()) };
        let sides = [("lower", "least", Ordering::Less), ("upper", "greatest", Ordering::Greater)];
        for (bound, (side, ..)) in bounds.iter().zip(sides) {
            let length = bound.len();
            ensure!(order.fits(bound), "the {side} bound has {length} bytes, unlike the values");
        }
        // Readers are told to pass over both bounds if one is NaN.
        if bounds.iter().any(|bound| order.is_nan(bound) || bound.len() >= MAX_KEPT_VALUE_BYTES) {
            return Ok(());
        }
        for (at, (side, extreme, outside)) in sides.into_iter().enumerate() {
            let bound = bounds[at];
            let value = &extremes[at];
            let ordering = order.compare(value, bound);
            ensure!(
                ordering != outside && (ordering.is_eq() || !exact[at]),
                "the {}{side} bound is {}, but the {extreme} value is {}",
                if ordering == outside { "" } else { "exact " },
                order.show(bound),
                order.show(value)
            );
        }
        Ok(())
    }

    pub fn check_nulls(&self, claimed: u64, leaf: &LeafInfo) -> Result<()> {
        let all = self.levels - self.values;
        // Writers differ on whether an empty list counts, and some on whether a null struct does.
        let is_agreed = leaf.trust.counts_null_parents && leaf.stored.max_repetition == 0;
        let lowest = if is_agreed { all } else { self.own_nulls };
        ensure!(
            (lowest..=all).contains(&claimed),
            "it counts {claimed} nulls, but there are {all}"
        );
        Ok(())
    }

    /// An integer of 8 or 16 bits is stored in 32, of which a scan keeps the lowest.
    pub fn check_width(&self, leaf: &LeafInfo) -> Result<()> {
        let data_type = &leaf.data_type;
        let Some(width @ ..4) = data_type.primitive_width().filter(|_| data_type.is_integer())
        else {
            return Ok(());
        };
        let lowest = if data_type.is_signed_integer() { -1 << (8 * width - 1) } else { 0 };
        for stored in self.extremes.iter().flatten().filter_map(|value| value.first_chunk()) {
            let value = i32::from_le_bytes(*stored);
            ensure!(
                (lowest..lowest + (1 << (8 * width))).contains(&value),
                "{value} is no {data_type}"
            );
        }
        Ok(())
    }

    pub fn check_nans(&self, claimed: u64, leaf: &LeafInfo) -> Result<()> {
        let nans = self.nans;
        let is_counted = leaf.order.is_some_and(ValueOrder::is_float);
        ensure!(claimed == nans || !is_counted, "it counts {claimed} NaNs, but there are {nans}");
        Ok(())
    }
}
