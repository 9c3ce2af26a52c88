//! A column's levels before they are renumbered for a page.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};

/// The state of an entry at which the field at `depth` is null.
pub fn null_at(depth: usize) -> u8 {
    2 * depth as u8 + 1
}

/// The state of an entry at which the list at `depth` is empty.
pub fn empty_at(depth: usize) -> u8 {
    2 * depth as u8 + 2
}

/// Entries before their levels are known, which depend on what else the page has. Both count
/// from the top, so all leaves under a field start from the same ones.
#[derive(Clone)]
pub struct RawLevels {
    /// How many lists each entry continues.
    pub continued: Vec<u8>,
    /// Zero for a present value, and otherwise [`null_at`] or [`empty_at`].
    pub states: Vec<u8>,
    /// How many lists have been entered.
    pub lists: u8,
    /// States from 1 to this end at one of those lists, and have no slot.
    pub hidden: u8,
}

impl RawLevels {
    pub fn rows(count: usize) -> Self {
        Self { continued: vec![0; count], states: vec![0; count], lists: 0, hidden: 0 }
    }

    #[inline]
    pub fn has_slot(state: u8, hidden: u8) -> bool {
        state.wrapping_sub(1) >= hidden
    }

    /// Which slots have no value.
    pub fn nulls(&self) -> Option<NullBuffer> {
        (self.states.iter().max() > Some(&self.hidden)).then(|| {
            let mut slots = self.states.clone();
            slots.retain(|&state| Self::has_slot(state, self.hidden));
            BooleanBuffer::collect_bool(slots.len(), |slot| slots[slot] == 0).into()
        })
    }

    pub fn append(&mut self, more: Self) {
        self.continued.extend(more.continued);
        self.states.extend(more.states);
        (self.lists, self.hidden) = (more.lists, more.hidden);
    }

    /// Gives `state` to the slots that are null and were present, and returns how many they are.
    pub fn mark(&mut self, nulls: &NullBuffer, state: u8) -> usize {
        let hidden = self.hidden;
        let mut marked = 0;
        let slots = self.states.iter_mut().filter(|state| Self::has_slot(**state, hidden));
        for (slot, is_valid) in slots.zip(nulls) {
            let is_new = *slot == 0 && !is_valid;
            *slot |= state * u8::from(is_new);
            marked += usize::from(is_new);
        }
        marked
    }

    pub fn repeat_each(&self, times: usize) -> Self {
        let repeat = |raw_levels: &[u8]| {
            raw_levels.iter().flat_map(|&mark| std::iter::repeat_n(mark, times)).collect()
        };
        Self { continued: repeat(&self.continued), states: repeat(&self.states), ..*self }
    }

    /// The raw levels of the items of lists that have these `spans`, and the items that are used.
    pub fn enter_lists(&self, spans: &[Range<usize>], empty: u8) -> (Self, Vec<Range<usize>>) {
        let mut inner = Self { lists: self.lists + 1, hidden: empty, ..Self::rows(0) };
        let mut spans = spans.iter();
        let mut used = Vec::<Range<usize>>::new();
        for (&continued, &state) in self.continued.iter().zip(&self.states) {
            inner.continued.push(continued);
            let span = Self::has_slot(state, self.hidden).then(|| spans.next()).flatten();
            let Some(span) = span.filter(|span| state == 0 && !span.is_empty()) else {
                inner.states.push(if state == 0 { empty } else { state });
                continue;
            };
            inner.states.resize(inner.states.len() + span.len(), 0);
            inner.continued.resize(inner.states.len(), inner.lists);
            match used.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => used.push(span.clone()),
            }
        }
        (inner, used)
    }
}
