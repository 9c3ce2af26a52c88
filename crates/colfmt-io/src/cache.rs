//! What an open dataset keeps between scans (page tables, dictionaries), within a budget.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use colfmt_common::sync::lock_briefly;
use foldhash::HashMap;

/// What an entry costs beside its value.
const ENTRY_BYTES: usize = 160;

/// Whose a cached value is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum FileId {
    /// A hash of a file's place and content, and of the options that it is read with.
    Content([u64; 2]),
    /// One opening of a file.
    Handle(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CacheKey {
    value_type: TypeId,
    file: FileId,
    key: u64,
}

impl CacheKey {
    pub fn new<T: 'static>(file: FileId, key: u64) -> Self {
        Self { value_type: TypeId::of::<T>(), file, key }
    }
}

/// Evicts in order of arrival, but gives an entry that was used since a second chance.
pub struct Cache {
    budget: usize,
    state: Mutex<CacheState>,
}

#[derive(Default)]
struct CacheState {
    entries: HashMap<CacheKey, CacheEntry>,
    arrivals: VecDeque<CacheKey>,
    bytes: usize,
}

impl CacheState {
    fn get<T: Send + Sync + 'static>(&mut self, key: CacheKey) -> Option<Arc<T>> {
        let entry = self.entries.get_mut(&key)?;
        entry.used = true;
        entry.value.clone().downcast().ok()
    }
}

struct CacheEntry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    used: bool,
}

impl Cache {
    /// The budget of a dataset that was opened without one.
    pub const DEFAULT_BUDGET_BYTES: usize = 256 << 20;

    /// An empty cache that will hold at most `budget` bytes.
    pub fn new(budget: usize) -> Self {
        Self { budget, state: Mutex::default() }
    }

    /// The most bytes that it holds.
    pub fn budget(&self) -> usize {
        self.budget
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self, key: CacheKey) -> Option<Arc<T>> {
        lock_briefly(&self.state)?.get(key)
    }

    /// The value of each key, under one lock.
    pub(crate) fn get_all<T: Send + Sync + 'static>(
        &self,
        keys: impl Iterator<Item = CacheKey>,
    ) -> Vec<Option<Arc<T>>> {
        let mut state = lock_briefly(&self.state);
        keys.map(|key| state.as_mut()?.get(key)).collect()
    }

    pub(crate) fn insert(&self, key: CacheKey, value: Arc<dyn Any + Send + Sync>, bytes: usize) {
        let bytes = bytes.saturating_add(ENTRY_BYTES);
        let Some(mut state) = lock_briefly(&self.state) else { return };
        if bytes > self.budget {
            return;
        }
        while state.bytes + bytes > self.budget
            && let Some(oldest) = state.arrivals.pop_front()
        {
            if state.entries.get_mut(&oldest).is_some_and(|e| std::mem::take(&mut e.used)) {
                state.arrivals.push_back(oldest);
            } else if let Some(evicted) = state.entries.remove(&oldest) {
                state.bytes -= evicted.bytes;
            }
        }
        match state.entries.insert(key, CacheEntry { value, bytes, used: false }) {
            Some(replaced) => state.bytes -= replaced.bytes,
            None => state.arrivals.push_back(key),
        }
        state.bytes += bytes;
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new(Self::DEFAULT_BUDGET_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_evicts_what_was_not_used() {
        let cache = Cache::new(3 * (1000 + ENTRY_BYTES));
        let key = |n| CacheKey::new::<u64>(FileId::Handle(0), n);
        (0..3).for_each(|n| cache.insert(key(n), Arc::new(n), 1000));
        assert_eq!(cache.get::<u64>(key(0)).as_deref(), Some(&0));
        cache.insert(key(3), Arc::new(3_u64), 1000);
        cache.insert(key(4), Arc::new(4_u64), 1 << 20);
        let kept: Vec<u64> = (0..5).filter(|&n| cache.get::<u64>(key(n)).is_some()).collect();
        assert_eq!(kept, [0, 2, 3]);
    }
}
