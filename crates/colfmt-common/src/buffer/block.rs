//! Blocks of memory that go back to a bounded pool when dropped.
//!
//! A block holds whatever its memory's last user left there. It counts as initialised, so that
//! decoders fill it through plain slices, but no time is spent on making it zero.
//!
//! Debug builds fill it with [`POISON`], so that a slot which a decoder misses fails a test. Under
//! Miri, which cannot run the assembly that makes bytes initialised, new memory is zeroed.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;

use super::pages::{advise_huge_pages, populate};
use crate::sync::lock_briefly;
use crate::{Error, ErrorKind, Result};

const ALIGNMENT: usize = 64;
/// The allocator serves smaller blocks as fast as the pool could.
const MIN_POOLED_BYTES: usize = 2 << 10;
const MAX_POOLED_BYTES: usize = 128 << 20;
/// Up to this size, new memory is taken as it comes.
const MAX_UNZEROED_BYTES: usize = 16 << 20;
const POISON: u8 = 0xa5;
const MAX_IDLE_BYTES: usize = 256 << 20;
const SIZES_PER_DOUBLING: usize = 4;
const SIZE_CLASSES: usize =
    (MAX_POOLED_BYTES / MIN_POOLED_BYTES).ilog2() as usize * SIZES_PER_DOUBLING + 1;

static IDLE: [Mutex<Vec<Allocation>>; SIZE_CLASSES] =
    [const { Mutex::new(Vec::new()) }; SIZE_CLASSES];
static IDLE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The size class that holds `bytes`, and its blocks' size.
fn class_of(bytes: usize) -> Option<(usize, usize)> {
    (MIN_POOLED_BYTES..=MAX_POOLED_BYTES).contains(&bytes).then(|| {
        let doublings = (bytes / MIN_POOLED_BYTES).ilog2() as usize;
        let step = (MIN_POOLED_BYTES << doublings) / SIZES_PER_DOUBLING;
        let steps = bytes.div_ceil(step);
        (doublings * SIZES_PER_DOUBLING + steps - SIZES_PER_DOUBLING, steps * step)
    })
}

/// One of up to twice the size will do, or idle blocks would pile up in every class.
fn take_idle(class: usize) -> Option<Allocation> {
    let mut classes = IDLE[class..].iter().take(SIZES_PER_DOUBLING + 1);
    let idle = classes.find_map(|idle| lock_briefly(idle)?.pop())?;
    IDLE_BYTES.fetch_sub(idle.capacity(), Relaxed);
    Some(idle)
}

struct Allocation {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, as a `Box<[u8]>` does.
unsafe impl Send for Allocation {}
// SAFETY: likewise; a shared reference gives only reads.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(bytes: usize) -> Option<Self> {
        // Aligning by hand lets a large one be a `calloc`, whose pages cost nothing until they are
        // written. So a large size that a file only claims is not really taken.
        let layout = Layout::from_size_align(bytes.checked_add(ALIGNMENT)?, 1).ok()?;
        let can_freeze = cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) && !cfg!(miri);
        let is_unzeroed = can_freeze && bytes <= MAX_UNZEROED_BYTES;
        // SAFETY: the size is not zero.
        let base =
            unsafe { if is_unzeroed { alloc::alloc(layout) } else { alloc::alloc_zeroed(layout) } };
        let mut allocation = Self { base: NonNull::new(base)?, layout };
        // SAFETY: the allocation has so many bytes, and nothing else refers to them.
        let memory = unsafe { std::slice::from_raw_parts_mut(base.cast(), layout.size()) };
        if is_unzeroed {
            populate(memory);
            allocation.freeze();
        } else {
            advise_huge_pages(memory);
        }
        Some(allocation)
    }

    /// Makes the bytes initialised, with the values that they happen to have.
    fn freeze(&mut self) {
        const MIN_PAGE_BYTES: usize = 4096;
        let base = self.base.as_ptr();
        let size = self.layout.size();
        // A page that the allocator gave up with `MADV_FREE` may turn to zeros until it is written.
        for at in (0..size).step_by(MIN_PAGE_BYTES).chain([size - 1]) {
            // SAFETY: the byte is in the allocation.
            unsafe { base.add(at).write_volatile(0) };
        }
        #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
        // SAFETY: it runs nothing. The compiler must take it to have written all of the allocation,
        // and the memory is stable from here on, just as if it had.
        unsafe {
            std::arch::asm!("/* {0} */", in(reg) base, options(nostack, preserves_flags));
        }
    }

    fn capacity(&self) -> usize {
        self.layout.size() - ALIGNMENT
    }

    fn start(&self) -> NonNull<u8> {
        // SAFETY: the allocation has `ALIGNMENT` bytes to spare.
        unsafe { self.base.add(self.base.addr().get().wrapping_neg() % ALIGNMENT) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and is freed only here.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
    }
}

/// Initialised bytes of unspecified value, aligned for any Arrow type.
pub(super) struct Block {
    start: NonNull<u8>,
    capacity: usize,
    allocation: Option<Allocation>,
    /// So many bytes at its start are zeroed when it is dropped.
    pub secret_bytes: usize,
}

// SAFETY: `start` points into `allocation`, which the block owns.
unsafe impl Send for Block {}
// SAFETY: likewise; a shared reference gives only reads.
unsafe impl Sync for Block {}

impl Block {
    pub const fn empty() -> Self {
        #[repr(align(64))]
        struct Aligned;
        Self {
            start: NonNull::<Aligned>::dangling().cast(),
            capacity: 0,
            allocation: None,
            secret_bytes: 0,
        }
    }

    pub fn at_least(bytes: usize) -> Result<Self> {
        let class = class_of(bytes);
        let allocation = class.and_then(|(class, _)| take_idle(class));
        let allocation = allocation
            .or_else(|| Allocation::new(class.map_or(bytes, |(_, size)| size)))
            .ok_or_else(|| {
                Error::new(ErrorKind::Limit, format_args!("there is no memory for {bytes} bytes"))
            })?;
        let start = allocation.start();
        let capacity = allocation.capacity();
        let mut block = Self { start, capacity, allocation: Some(allocation), secret_bytes: 0 };
        if cfg!(debug_assertions) && !cfg!(miri) {
            // No more, since a larger size may be a mere claim.
            block.bytes_mut()[..capacity.min(MAX_UNZEROED_BYTES)].fill(POISON);
        }
        Ok(block)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns `capacity` initialised bytes at `start`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.capacity) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.capacity) }
    }

    /// The first `length` bytes, as a buffer whose last clone gives the block back.
    pub fn into_buffer(self, length: usize) -> Buffer {
        assert!(length <= self.capacity);
        // SAFETY: the bytes are initialised, and the buffer keeps their owner alive and unchanged.
        unsafe { Buffer::from_custom_allocation(self.start, length, Arc::new(self)) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let length @ 1.. = self.secret_bytes {
            // Several times as fast as `zeroize`, which writes byte by byte.
            self.bytes_mut()[..length].fill(0);
            zeroize::optimization_barrier(self.bytes());
        }
        if let Some(allocation) = self.allocation.take()
            && let Some((class, size)) = class_of(self.capacity)
            && IDLE_BYTES.load(Relaxed) + size <= MAX_IDLE_BYTES
            && let Some(mut idle) = lock_briefly(&IDLE[class])
        {
            IDLE_BYTES.fetch_add(size, Relaxed);
            idle.push(allocation);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_sizes_with_little_waste_and_is_its_own_class() {
        let step = if cfg!(miri) { 509_003 } else { 509 };
        for bytes in (MIN_POOLED_BYTES..=MAX_POOLED_BYTES).step_by(step).chain([MAX_POOLED_BYTES]) {
            let (class, size) = class_of(bytes).unwrap();
            assert!(class < SIZE_CLASSES && bytes <= size && size <= bytes + bytes / 4);
            assert_eq!(class_of(size), Some((class, size)));
        }
    }

    #[test]
    #[cfg(all(debug_assertions, not(miri)))]
    fn a_block_shows_nothing_of_its_last_user_in_a_debug_build() {
        for bytes in [100, 5000] {
            Block::at_least(bytes).unwrap().bytes_mut().fill(1);
            assert!(Block::at_least(bytes).unwrap().bytes().iter().all(|&byte| byte == POISON));
        }
    }

    #[test]
    fn a_buffer_keeps_its_block_from_other_threads_until_it_is_dropped() {
        let fill_and_check = |byte: u8| {
            let mut block = Block::at_least(3000).unwrap();
            block.bytes_mut().fill(byte);
            let part = block.into_buffer(3000).slice(1000);
            Block::at_least(3000).unwrap().bytes_mut().fill(0);
            assert_eq!(*part, [byte; 2000]);
        };
        std::thread::scope(|scope| {
            for byte in 1..4 {
                scope.spawn(move || (0..5).for_each(|_| fill_and_check(byte)));
            }
        });
    }

    #[test]
    fn a_secret_goes_back_to_the_pool_as_zeros() {
        // No other test takes a block of about this size.
        const BYTES: usize = 48 << 20;
        let mut block = Block::at_least(BYTES).unwrap();
        block.bytes_mut()[..100].fill(7);
        block.secret_bytes = 99;
        drop(block.into_buffer(100));
        let idle = take_idle(class_of(BYTES).unwrap().0).unwrap();
        // SAFETY: the allocation has so many initialised bytes.
        let bytes = unsafe { std::slice::from_raw_parts(idle.start().as_ptr(), 100) };
        assert_eq!((&bytes[..99], bytes[99]), (&[0; 99][..], 7));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Block::at_least(usize::MAX - 9).err().unwrap().kind(), ErrorKind::Limit);
    }
}
