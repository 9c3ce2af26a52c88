//! What many operations share: connections, keys, a cache and a budget of threads.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use colfmt_common::Result;
use colfmt_common::operation::ThreadBudget;
use tracing::Span;

use crate::cache::Cache;
use crate::storage::{Location, Storage, StorageOptions};

/// Connections to stores with their keys, a cache of metadata and a budget of threads. Clones
/// share all of these, also after a fork.
///
/// A program that names no session gets a new one with each `OpenOptions`, on the process's one
/// default budget of threads.
#[derive(Clone, Default)]
#[must_use]
pub struct Session {
    threads: ThreadBudget,
    cache: Arc<Cache>,
    storage: Arc<Storage>,
}

impl Session {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads its operations keep busy together; by default, one for each core. Every
    /// thread that calls one works too, also where they are more than this.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: ThreadBudget::new(count), ..self }
    }

    /// How much of their page tables and dictionaries its datasets keep together. The default is
    /// 256 MiB.
    pub fn cache_bytes(self, bytes: usize) -> Self {
        Self { cache: Arc::new(Cache::new(bytes)), ..self }
    }

    /// Adds settings of the object store, which override the usual environment variables.
    pub fn storage_options(
        self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let mut storage = Storage::default();
        storage.options.clone_from(&self.storage.options);
        for (name, value) in pairs {
            storage.options.insert(name.into().to_lowercase(), value.into());
        }
        Self { storage: Arc::new(storage), ..self }
    }

    /// Calls `work` within `span`. The operations that it starts draw on this session's threads.
    pub fn run<T>(&self, span: Span, work: impl FnOnce() -> T) -> T {
        self.threads.run(&span, work)
    }

    /// The place at a path, or at a URL: `file`, `s3`, `gs`, `az`, `http` or `https`. It does no I/O.
    pub fn locate(&self, place: impl AsRef<Path>) -> Result<Location> {
        self.storage.locate(place.as_ref())
    }

    /// Its cache.
    pub fn cache(&self) -> &Arc<Cache> {
        &self.cache
    }

    /// The settings of its stores.
    pub fn storage_settings(&self) -> &StorageOptions {
        &self.storage.options
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("cache_bytes", &self.cache.budget())
            // The values are secrets.
            .field("storage_options", &self.storage.options.keys())
            .finish_non_exhaustive()
    }
}
