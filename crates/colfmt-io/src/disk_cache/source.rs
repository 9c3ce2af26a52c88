//! A remote source whose reads go through the cache.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::segment::FileKey;
use super::{CachedFile, DiskCache};
use crate::Source;
use crate::storage::StoredFile;

/// Reads a byte from the source itself, and returns text that tells its place and version from all
/// others, if there is any. The read shows that this process may have the file's bytes.
type Identify<S> = fn(&S) -> io::Result<Option<String>>;

pub(crate) struct CachedSource<S: ?Sized> {
    source: Arc<S>,
    cache: DiskCache,
    identify: Identify<S>,
    file: OnceLock<Option<CachedFile>>,
}

impl<S: Source + ?Sized> CachedSource<S> {
    pub fn new(source: Arc<S>, cache: &DiskCache, identify: Identify<S>) -> Self {
        Self { source, cache: cache.clone(), identify, file: OnceLock::new() }
    }

    /// Nothing, if the source has no version.
    fn file(&self) -> io::Result<Option<&CachedFile>> {
        if let Some(file) = self.file.get() {
            return Ok(file.as_ref());
        }
        let mut file = None;
        if let Some(identity) = (self.identify)(&self.source)? {
            self.cache.prepare()?;
            let size = self.source.size()?;
            file = Some(CachedFile { key: FileKey::new(&identity, size), size });
        }
        Ok(self.file.get_or_init(|| file).as_ref())
    }
}

impl<S: Source + ?Sized> Source for CachedSource<S> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn size(&self) -> io::Result<u64> {
        self.file()?.map_or_else(|| self.source.size(), |file| Ok(file.size))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let fetch = |offset: u64, out: &mut [u8]| self.source.read_at(offset, out);
        match self.file()? {
            Some(file) => self.cache.read(file, offset, out, fetch),
            None => fetch(offset, out),
        }
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<String> {
        self.source.identity()
    }
}

impl<S: StoredFile> StoredFile for CachedSource<S> {
    fn version(&self) -> io::Result<String> {
        self.source.version()
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.source.modified()
    }

    fn check_unchanged(&self) -> io::Result<()> {
        self.source.check_unchanged()
    }
}
