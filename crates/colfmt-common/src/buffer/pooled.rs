//! A growable array in pooled memory.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use arrow_buffer::Buffer;
use bytemuck::Pod;

use super::block::Block;
use crate::Result;

/// Like a `Vec`, but it grows without filling, fails rather than aborts when memory runs out, and
/// becomes an Arrow [`Buffer`] without a copy.
///
/// New elements hold whatever an earlier user left there, so the caller overwrites all of them,
/// null slots included.
pub struct Pooled<T> {
    block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Pooled<T> {
    /// An empty array, which allocates nothing.
    pub const fn new() -> Self {
        Self { block: Block::empty(), len: 0, element: PhantomData }
    }

    /// An empty array with room for `capacity` elements.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let mut pooled = Self::new();
        pooled.reserve(capacity)?;
        Ok(pooled)
    }

    /// An array of `len` elements that the caller is about to overwrite.
    pub fn for_overwrite(len: usize) -> Result<Self> {
        let mut pooled = Self::with_capacity(len)?;
        pooled.len = len;
        Ok(pooled)
    }

    /// If it `is_secret`, has the elements that it holds now zeroed before their memory is used
    /// again. It must not grow afterwards.
    #[must_use]
    pub fn zeroed_on_drop(mut self, is_secret: bool) -> Self {
        self.block.secret_bytes = if is_secret { self.len * size_of::<T>() } else { 0 };
        self
    }

    /// How many elements fit without moving.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.bytes().len() / size_of::<T>()
    }

    /// Makes room for `more` elements.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if more > self.capacity() - self.len { self.relocate(more) } else { Ok(()) }
    }

    #[cold]
    fn relocate(&mut self, more: usize) -> Result<()> {
        let capacity = self.len.saturating_add(more).max(self.capacity() * 2);
        let mut block = Block::at_least(capacity.saturating_mul(size_of::<T>()))?;
        let used = self.len * size_of::<T>();
        block.bytes_mut()[..used].copy_from_slice(&self.block.bytes()[..used]);
        self.block = block;
        Ok(())
    }

    /// The `count` elements past the end, to be written and then kept with [`Self::advance`].
    #[inline]
    pub fn spare(&mut self, count: usize) -> Result<&mut [T]> {
        self.reserve(count)?;
        let bytes = &mut self.block.bytes_mut()[self.len * size_of::<T>()..];
        Ok(bytemuck::cast_slice_mut(&mut bytes[..count * size_of::<T>()]))
    }

    /// Takes in `count` elements written through [`Self::spare`].
    #[inline]
    pub fn advance(&mut self, count: usize) {
        assert!(count <= self.capacity() - self.len);
        self.len += count;
    }

    /// Adds `count` elements, and returns them to be overwritten.
    #[inline]
    pub fn grow(&mut self, count: usize) -> Result<&mut [T]> {
        self.reserve(count)?;
        let start = self.len;
        self.len += count;
        Ok(&mut self[start..])
    }

    /// Adds one element.
    #[inline]
    pub fn push(&mut self, element: T) -> Result<()> {
        self.grow(1).map(|slot| slot[0] = element)
    }

    /// Adds a copy of `elements`.
    #[inline]
    pub fn extend_from_slice(&mut self, elements: &[T]) -> Result<()> {
        self.grow(elements.len()).map(|slots| slots.copy_from_slice(elements))
    }

    /// Drops the elements from `len` on.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Drops all elements, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The elements as an Arrow buffer. The memory returns to the pool with its last reference.
    pub fn finish(self) -> Buffer {
        self.block.into_buffer(self.len * size_of::<T>())
    }
}

impl<T: Pod> Default for Pooled<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Pod> Deref for Pooled<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.block.bytes()[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block.bytes_mut()[..self.len * size_of::<T>()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_keeps_the_elements_and_the_alignment() {
        let mut pooled = Pooled::<u32>::new();
        let len = if cfg!(miri) { 3000 } else { 100_000 };
        (0..len).try_for_each(|value| pooled.push(value)).unwrap();
        let buffer = pooled.finish();
        assert_eq!(buffer.as_ptr().addr() % 64, 0);
        assert!(buffer.typed_data::<u32>().iter().copied().eq(0..len));
    }
}
