//! What many operations share: connections, keys, a cache and a budget of threads.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use colfmt_common::Result;
use colfmt_common::encryption::{KeyMaterialFile, Keyring, table_would_decrypt};
use colfmt_common::operation::ThreadBudget;
use colfmt_common::url::split_url;
use tracing::Span;

use crate::cache::Cache;
use crate::disk_cache::CachedSource;
use crate::storage::{Location, Revisions, Storage, StorageOptions};
use crate::{DiskCache, Source};

/// Connections to stores with their keys, the keys of encrypted files, a cache of metadata and a
/// budget of threads. Clones share all of these, also after a fork.
///
/// A program that names no session gets a new one with each `OpenOptions`, on the process's one
/// default budget of threads.
#[derive(Clone, Default)]
#[must_use]
pub struct Session {
    threads: ThreadBudget,
    cache: Arc<Cache>,
    storage: Arc<Storage>,
    revisions: Arc<Revisions>,
    encryption: Arc<Decryption>,
    /// The only places that it may use, if there is such a list.
    allowed: Option<Arc<[PathBuf]>>,
}

/// How the encrypted files of one dataset or table are opened.
#[derive(Default)]
struct Decryption {
    keyring: Keyring,
    /// Whether their rows would be stored in the clear, without anyone having asked for that.
    is_refused: bool,
    has_opened_any: AtomicBool,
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
        let mut storage = self.storage.unconnected();
        for (name, value) in pairs {
            storage.options.insert(name.into().to_lowercase(), value.into());
        }
        Self { storage: Arc::new(storage), ..self }
    }

    /// Keeps what is read from remote files on a local disk.
    pub fn disk_cache(self, cache: DiskCache) -> Self {
        let mut storage = self.storage.unconnected();
        storage.disk_cache = Some(cache);
        Self { storage: Arc::new(storage), ..self }
    }

    /// The keys of encrypted Parquet files.
    pub fn keyring(self, keyring: Keyring) -> Self {
        Self { encryption: Arc::new(Decryption { keyring, ..Decryption::default() }), ..self }
    }

    /// Lets its datasets and tables use only files in these `places`, wherever a symbolic link or
    /// a table's metadata leads. What is serialized from them is not bound by this.
    pub fn confine(self, places: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let resolved = places.into_iter().map(|place| self.locate(place)?.resolved());
        Ok(Self { allowed: Some(resolved.collect::<Result<_>>()?), ..self })
    }

    /// Calls `work` within `span`. The operations that it starts draw on this session's threads.
    pub fn run<T>(&self, span: Span, work: impl FnOnce() -> T) -> T {
        self.threads.run(&span, work)
    }

    /// The place at a path, or at a URL: `file`, `s3`, `gs`, `az`, `hf`, `http` or `https`. It does
    /// no I/O.
    pub fn locate(&self, place: impl AsRef<Path>) -> Result<Location> {
        Ok(self.confined(self.storage.locate(place.as_ref(), &self.revisions)?))
    }

    /// The place at a path that is never taken for a URL.
    pub fn local(&self, path: impl Into<PathBuf>) -> Location {
        self.confined(Location::local(path))
    }

    fn confined(&self, location: Location) -> Location {
        self.allowed.iter().fold(location, Location::confined)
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

/// What colfmt's readers and writers ask of it. These may change in any release.
impl Session {
    /// Whether [`Self::confine`] was called.
    pub fn is_confined(&self) -> bool {
        self.allowed.is_some()
    }

    /// What [`Self::disk_cache`] was given.
    pub fn current_disk_cache(&self) -> Option<&DiskCache> {
        self.storage.disk_cache.as_ref()
    }

    /// A source of the user's own, read through the disk cache if it is remote.
    pub fn cached(&self, source: Arc<dyn Source>) -> Arc<dyn Source> {
        match self.current_disk_cache().filter(|_| source.is_remote()) {
            Some(cache) => Arc::new(CachedSource::new(source, cache, |source| {
                source.read_tail(1).map(|_| source.identity())
            })),
            None => source,
        }
    }

    /// The commits of the Hub that it has pinned since [`Self::for_new_files`].
    pub fn revisions(&self) -> &Revisions {
        &self.revisions
    }

    /// What [`Self::keyring`] was given.
    pub fn keys(&self) -> &Keyring {
        &self.encryption.keyring
    }

    /// The same session, to which it is not yet known whether any file is encrypted, nor where the
    /// Hub's branches are. Unless it `may_decrypt`, it refuses to use its keys.
    pub fn for_new_files(&self, may_decrypt: bool) -> Self {
        let keyring = self.keys().clone();
        let is_refused = !may_decrypt && !keyring.is_empty();
        let encryption = Decryption { keyring, is_refused, has_opened_any: false.into() };
        Self { encryption: Arc::new(encryption), revisions: Arc::default(), ..self.clone() }
    }

    /// The keys for an encrypted file that is being opened.
    pub fn keys_for_file(&self) -> Result<&Keyring> {
        if self.encryption.is_refused {
            return Err(table_would_decrypt("it is encrypted"));
        }
        self.encryption.has_opened_any.store(true, Relaxed);
        Ok(self.keys())
    }

    /// Whether an encrypted file has been opened since [`Self::for_new_files`].
    pub fn has_opened_encrypted(&self) -> bool {
        self.encryption.has_opened_any.load(Relaxed)
    }

    /// Whether that was with keys.
    pub fn has_decrypted(&self) -> bool {
        self.has_opened_encrypted() && !self.keys().is_empty()
    }

    /// Where the external key material of a Parquet `file` lies.
    pub fn key_material_location(&self, file: &Location) -> Result<Location> {
        let place = file.absolute()?;
        let text = place.to_string_lossy();
        let is_web = matches!(split_url(&place), Some(("http" | "https", _)));
        if let Some((path, query)) = text.split_once('?').filter(|_| is_web) {
            return self.locate(format!("{}?{query}", KeyMaterialFile::path_for(path)));
        }
        let name = place.file_name().unwrap_or_default().to_string_lossy();
        self.locate(place.with_file_name(KeyMaterialFile::path_for(&name)))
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
