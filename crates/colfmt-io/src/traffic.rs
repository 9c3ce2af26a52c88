//! Counts the bytes and requests of a scan.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use colfmt_common::sync::lock;

/// A running count of reads. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct IoCounter(Arc<[AtomicU64; 2]>);

impl IoCounter {
    /// Counts `bytes` that came in `requests`.
    pub fn add(&self, bytes: u64, requests: u64) {
        self.0[0].fetch_add(bytes, Relaxed);
        self.0[1].fetch_add(requests, Relaxed);
    }

    /// The bytes so far.
    pub fn bytes(&self) -> u64 {
        self.0[0].load(Relaxed)
    }

    /// The requests so far.
    pub fn requests(&self) -> u64 {
        self.0[1].load(Relaxed)
    }
}

/// A scan's reads, by what they were for.
#[derive(Debug, Default)]
pub struct Traffic {
    /// Footers, indexes and Bloom filters.
    pub metadata: IoCounter,
    columns: Mutex<BTreeMap<String, IoCounter>>,
}

impl Traffic {
    /// The tally for the pages of the top-level column `name`.
    pub fn column(&self, name: &str) -> IoCounter {
        let mut columns = lock(&self.columns);
        match columns.get(name) {
            Some(counter) => counter.clone(),
            None => columns.entry(name.to_owned()).or_default().clone(),
        }
    }

    /// Every column's tally, by name.
    pub fn columns(&self) -> BTreeMap<String, IoCounter> {
        lock(&self.columns).clone()
    }
}
