//! What is known of some values without reading them.

use colfmt_core::geometry::Extent;

use super::domain::OrderKey;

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
    /// The box around all values, if they are geometries.
    pub extent: Option<Extent>,
}

impl Match {
    /// `kinds` has an entry for each kind of value that may be present: whether all such match
    /// or none, if that is known.
    pub(crate) fn of(kinds: impl IntoIterator<Item = Option<Option<bool>>>) -> Self {
        let mut outcomes = kinds.into_iter().flatten();
        // No kind at all is metadata that contradicts itself.
        let first = outcomes.next().flatten();
        match first.filter(|_| outcomes.all(|outcome| outcome == first)) {
            Some(true) => Self::All,
            Some(false) => Self::None,
            None => Self::Some,
        }
    }
}

impl ValueStats {
    pub(crate) fn all_null() -> Self {
        Self { no_values: true, no_nans: true, ..Self::default() }
    }

    pub(crate) fn is_all_null(&self) -> bool {
        self.no_values && self.no_nans
    }

    /// What holds for the values of both together.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let no_nulls = self.no_nulls && other.no_nulls;
        let no_nans = self.no_nans && other.no_nans;
        match (self.no_values, other.no_values) {
            (true, _) => Self { no_nulls, no_nans, ..other },
            (_, true) => Self { no_nulls, no_nans, ..self },
            _ => Self {
                min: self.min.zip(other.min).map(|(a, b)| a.min(b)),
                max: self.max.zip(other.max).map(|(a, b)| a.max(b)),
                no_values: false,
                no_nulls,
                no_nans,
                extent: None,
            },
        }
    }
}
