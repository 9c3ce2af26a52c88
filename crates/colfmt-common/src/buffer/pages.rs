//! Tells Linux how memory is about to be used. Elsewhere, and under Miri, it does nothing.
//!
//! Huge pages are asked for only where they are read at random, or a block is very large. Some virtual machines hand free
//! huge pages back to their host, and getting one again then takes twice as long as decoding into it.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Pod;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// For less, asking takes about as long as the faults.
const MIN_POPULATED_BYTES: usize = 16 << 10;

static STRETCH_BYTES: AtomicUsize = AtomicUsize::new(1);

/// Has new buffers mapped in whole aligned stretches of so many `bytes`, for a program whose
/// allocator owns such stretches. An allocator leaves gaps between buffers, and the next scan would
/// otherwise stop at each of those to have it mapped.
pub fn map_memory_in_stretches(bytes: usize) {
    STRETCH_BYTES.store(bytes.max(1), Relaxed);
}

/// A copy of `values` in huge pages, if they are many, which spares random reads a walk of the
/// page tables.
pub fn in_huge_pages<T: Pod>(values: Vec<T>) -> Vec<T> {
    if size_of_val(&values[..]) < 2 * HUGE_PAGE_BYTES {
        return values;
    }
    let mut copy = Vec::with_capacity(values.len());
    advise_huge_pages(copy.spare_capacity_mut());
    copy.extend_from_slice(&values);
    copy
}

pub(super) fn advise_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    system::advise_huge_pages(memory.as_mut_ptr().cast(), size_of_val(memory));
}

/// Has the pages of `memory` mapped in one call, which takes half as long as a fault for each.
pub(super) fn populate(memory: &mut [MaybeUninit<u8>]) {
    if memory.len() >= MIN_POPULATED_BYTES {
        system::populate(memory.as_mut_ptr().cast(), memory.len(), STRETCH_BYTES.load(Relaxed));
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod system {
    use libc::c_void;

    /// The start and the length of the whole pages in a range.
    fn whole_pages(start: *mut u8, bytes: usize, page: usize) -> (*mut c_void, usize) {
        let lead = start.addr().wrapping_neg() % page;
        (start.wrapping_add(lead).cast(), bytes.saturating_sub(lead) / page * page)
    }

    pub fn advise_huge_pages(start: *mut u8, bytes: usize) {
        if let (start, length @ 1..) = whole_pages(start, bytes, super::HUGE_PAGE_BYTES) {
            // SAFETY: this advice changes no content.
            unsafe { libc::madvise(start, length, libc::MADV_HUGEPAGE) };
        }
    }

    pub fn populate(start: *mut u8, bytes: usize, stretch: usize) {
        // SAFETY: it only returns a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (start, length @ 1..) = whole_pages(start, bytes, page) else { return };
        let mut is_mapped = 0;
        // SAFETY: `mincore` writes one byte for one page, and the advice changes no content. Before
        // Linux 5.14 it fails, and the pages are faulted in.
        unsafe {
            // Memory that the allocator has had before is mapped, and walking it would be a waste.
            libc::mincore(start.wrapping_byte_add(length - page), page, &raw mut is_mapped);
            if is_mapped & 1 == 0 {
                let lead = start.addr() % stretch;
                let length = (lead + length).next_multiple_of(stretch);
                libc::madvise(start.wrapping_byte_sub(lead), length, libc::MADV_POPULATE_WRITE);
            }
        }
    }
}

#[cfg(any(not(target_os = "linux"), miri))]
mod system {
    pub fn advise_huge_pages(_: *mut u8, _: usize) {}

    pub fn populate(_: *mut u8, _: usize, _: usize) {}
}
