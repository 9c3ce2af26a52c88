//! Pipes on Linux: a wider buffer, and a faster way in than `write`.
//!
//! Linux copies into a pipe and out of it under one lock, so the two ends take turns. Here the
//! producer makes its copy outside of the kernel, into a fresh huge page, and the pipe only takes
//! references to that (`vmsplice`). Lending the arrays' own buffers would spare the copy too, but
//! nothing tells when they may be used again: a consumer can splice them on into another pipe.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use memmap2::{Advice, MmapMut, UncheckedAdvice};

/// The most that an unprivileged process gets by default.
const PIPE_BYTES: libc::c_int = 1 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The consumer starts on one piece while the next is copied.
const SPLICE_BYTES: usize = 256 << 10;
const MIN_SPLICED_BYTES: usize = 32 << 10;

pub fn widen(pipe: BorrowedFd<'_>) {
    // SAFETY: the descriptor is open while it is borrowed, and neither request takes a pointer.
    unsafe {
        if (0..PIPE_BYTES).contains(&libc::fcntl(pipe.as_raw_fd(), libc::F_GETPIPE_SZ)) {
            libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, PIPE_BYTES);
        }
    }
}

pub fn is_worth_splicing(slices: &[IoSlice<'_>]) -> bool {
    let mut left = MIN_SPLICED_BYTES;
    slices.iter().any(|slice| {
        left = left.saturating_sub(slice.len());
        left == 0
    })
}

/// A huge page, of which no byte is written again once the pipe has it.
#[derive(Debug)]
pub struct SpliceBuffer {
    mapping: MmapMut,
    /// Where in the mapping the page starts.
    start: usize,
    given: usize,
}

impl SpliceBuffer {
    /// With small pages, the faults would cost more than is gained.
    pub fn new(pipe: &File) -> Option<Self> {
        pipe.metadata().ok().filter(|about| about.file_type().is_fifo())?;
        // On a pipe's reading end, `vmsplice` would read.
        // SAFETY: the descriptor is open, and the request takes no pointer.
        let flags = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_GETFL) };
        (flags & libc::O_ACCMODE != libc::O_RDONLY).then_some(())?;
        let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        setting.ok().filter(|setting| !setting.contains("[never]"))?;
        let mapping = MmapMut::map_anon(2 * HUGE_PAGE_BYTES).ok()?;
        mapping.advise(Advice::HugePage).ok()?;
        let start = mapping.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
        Some(Self { mapping, start, given: 0 })
    }

    /// Sends the start of `slices`. An error means that nothing was sent.
    pub fn send(&mut self, pipe: &File, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.given == HUGE_PAGE_BYTES {
            // SAFETY: nothing borrows the mapping. The pipe keeps the old page, and the next
            // write here gets a new one.
            unsafe {
                let advice = UncheckedAdvice::DontNeed;
                self.mapping.unchecked_advise_range(advice, self.start, HUGE_PAGE_BYTES)?;
            }
            self.given = 0;
        }
        let page = &mut self.mapping[self.start..][..HUGE_PAGE_BYTES];
        let piece = &mut page[self.given..HUGE_PAGE_BYTES.min(self.given + SPLICE_BYTES)];
        let copied = (&mut *piece).write_vectored(slices)?;
        let mut sent = 0;
        while sent < copied {
            match splice(pipe, &piece[sent..copied]) {
                Ok(more) => sent += more,
                Err(error) if sent == 0 => return Err(error),
                Err(_) => break,
            }
        }
        self.given += sent;
        Ok(sent)
    }
}

fn splice(pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    let part = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: `part` describes `bytes`, which a writing end only reads.
    let sent = unsafe { libc::vmsplice(pipe.as_raw_fd(), &raw const part, 1, 0) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}
