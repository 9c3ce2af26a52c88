//! Pipes and mappings.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::fd::AsFd as Descriptor;
#[cfg(windows)]
use std::os::windows::io::AsHandle as Descriptor;
use std::path::Path;

use bytes::Bytes;
use colfmt_scan::{Error, Result};

use crate::{ReadOptions, Reader};

/// Standard output without the line buffer of [`io::stdout`], which searches and copies all that
/// passes. If it is a pipe, the pipe is [widened](widen_pipe).
pub fn stdout() -> io::Result<File> {
    #[cfg(unix)]
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    #[cfg(windows)]
    let file = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    widen_pipe(&file);
    Ok(file)
}

/// Asks Linux to give a pipe a buffer of 1 MiB in place of 64 KiB, so that its two ends wait for
/// each other less often. On other systems and other kinds of file it does nothing.
pub fn widen_pipe(pipe: &impl Descriptor) {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        /// The most that an unprivileged process gets by default.
        const BYTES: libc::c_int = 1 << 20;
        let descriptor = pipe.as_fd().as_raw_fd();
        // SAFETY: the descriptor is open while it is borrowed, and neither request takes a pointer.
        unsafe {
            if (0..BYTES).contains(&libc::fcntl(descriptor, libc::F_GETPIPE_SZ)) {
                libc::fcntl(descriptor, libc::F_SETPIPE_SZ, BYTES);
            }
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = pipe;
}

impl Reader {
    /// Maps a file of either format. Unless it is compressed, the arrays point into the mapping,
    /// which lasts as long as any of them.
    ///
    /// # Safety
    ///
    /// Nothing may change or shorten the file while the reader or one of its arrays lives.
    /// Deleting it, or renaming another file over it, is fine.
    pub unsafe fn map(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { ReadOptions::default().map(path) }
    }
}

impl ReadOptions {
    /// Like [`Reader::map`].
    ///
    /// # Safety
    ///
    /// As for [`Reader::map`].
    pub unsafe fn map(self, path: impl AsRef<Path>) -> Result<Reader> {
        let path = path.as_ref();
        // SAFETY: the caller promises that the bytes stay as they are.
        let mapping = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        let mapping = mapping.map_err(|error| Error::from(error).in_file(path.display()))?;
        self.or_name(path).bytes(Bytes::from_owner(mapping))
    }
}
