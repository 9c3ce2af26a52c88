//! Mapped files.

#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;

use bytes::Bytes;
use colfmt_common::{Error, Result};

use crate::{ReadOptions, Reader};

impl Reader {
    /// Maps a file of either format. Unless it is compressed, the arrays point into the mapping,
    /// which lasts as long as any of them.
    ///
    /// # Safety
    ///
    /// Nothing may change or shorten the file while the reader or one of its arrays lives.
    /// Deleting it, or renaming another file over it, is fine.
    pub unsafe fn memory_map(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { ReadOptions::default().memory_map(path) }
    }
}

impl ReadOptions {
    /// Like [`Reader::memory_map`].
    ///
    /// # Safety
    ///
    /// As for [`Reader::memory_map`].
    pub unsafe fn memory_map(self, path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        // SAFETY: the caller promises that the bytes stay as they are.
        let mapping = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        let mapping = mapping.map_err(|error| Error::from(error).with_file(path.display()))?;
        self.or_name(path).open_bytes(Bytes::from_owner(mapping))
    }
}
