//! Numbers the distinct values of a chunk in the order in which they first appear.

use std::hash::BuildHasher;

use colfmt_core::internal::PhysicalType;
use colfmt_core::internal::encoding::ByteArrays;
use foldhash::fast::RandomState;

use super::values::{Values, View};

/// The distinct values so far.
pub struct Dictionary {
    pub entries: Values,
    numbers: Table<u64>,
    arrays: Table<Head>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn new(physical: PhysicalType) -> Self {
        let (numbers, arrays) = (Table::new(), Table::new());
        Self { entries: Values::new(physical), numbers, arrays, hasher: RandomState::default() }
    }

    /// Replaces `indices` by the entry of each value, adding those that are new.
    pub fn look_up(&mut self, values: &Values, indices: &mut Vec<u32>) {
        indices.resize(values.len(), 0);
        let (table, entries) = (&mut self.numbers, &mut self.entries);
        match values.view() {
            View::Narrow(values) => look_up_numbers(table, values, &mut entries.narrow, indices),
            View::Wide(values) => look_up_numbers(table, values, &mut entries.wide, indices),
            View::Arrays(values) => self.look_up_arrays(values, indices),
            View::Booleans(_) => debug_assert!(false, "booleans have no dictionary"),
        }
    }

    fn look_up_arrays(&mut self, values: ByteArrays, indices: &mut [u32]) {
        let mut done = 0;
        loop {
            let (known, entries) = (self.arrays.known(), self.entries.arrays());
            for (ends, index) in values.offsets[done..].windows(2).zip(&mut indices[done..]) {
                let (start, end) = (ends[0] as usize, ends[1] as usize);
                let Some(entry) = known.get(Head::new(values.bytes, start, end, &self.hasher))
                else {
                    break;
                };
                if end - start > INLINE && entries.get(entry as usize) != &values.bytes[start..end]
                {
                    break;
                }
                *index = entry;
                done += 1;
            }
            let Some(index) = indices.get_mut(done) else { return };
            let value = values.get(done);
            let is_value = |entry| value.len() <= INLINE || entries.get(entry) == value;
            *index = self.arrays.insert(Head::new(value, 0, value.len(), &self.hasher), is_value);
            if *index as usize == entries.offsets.len() - 1 {
                self.entries.push_array(value);
            }
            done += 1;
        }
    }
}

fn look_up_numbers<T: Copy + Into<i64>>(
    table: &mut Table<u64>,
    values: &[T],
    entries: &mut Vec<T>,
    indices: &mut [u32],
) {
    let key = |value: T| value.into().cast_unsigned();
    let mut done = 0;
    loop {
        let known = table.known();
        for (&value, index) in values[done..].iter().zip(&mut indices[done..]) {
            let Some(entry) = known.get(key(value)) else { break };
            *index = entry;
            done += 1;
        }
        let Some(&value) = values.get(done) else { return };
        indices[done] = table.insert(key(value), |_| true);
        if indices[done] as usize == entries.len() {
            entries.push(value);
        }
        done += 1;
    }
}

trait Key: Copy + Eq {
    /// A hash whose high bits are the good ones.
    fn hash(self, multiplier: u64) -> u64;
}

impl Key for u64 {
    #[inline(always)]
    fn hash(self, multiplier: u64) -> u64 {
        self.wrapping_mul(multiplier)
    }
}

/// The longest byte array that its [`Head`] holds whole.
const INLINE: usize = 23;

/// A short byte array with its length in the last byte, or the hash of a longer one. Comparing
/// these takes no branch on the length, which is unpredictable in most columns.
#[derive(Clone, Copy, Eq)]
struct Head([u64; 3]);

impl PartialEq for Head {
    #[inline(always)]
    fn eq(&self, Self([a, b, c]): &Self) -> bool {
        (self.0[0] ^ a) | (self.0[1] ^ b) | (self.0[2] ^ c) == 0
    }
}

impl Head {
    #[inline(always)]
    fn new(bytes: &[u8], start: usize, end: usize, hasher: &RandomState) -> Self {
        /// The 24 bytes from `24 - n` on keep the first `n` of others.
        const KEEP: [[u8; 24]; 2] = [[u8::MAX; 24], [0; 24]];
        let length = end - start;
        if length > INLINE {
            return Self([hasher.hash_one(&bytes[start..end]), 0, u64::MAX]);
        }
        let words = |bytes: &[u8]| bytemuck::pod_read_unaligned::<[u64; 3]>(&bytes[..24]);
        let [a, b, c] = bytes.get(start..start + 24).map_or_else(|| padded(&bytes[start..]), words);
        let keep = words(&KEEP.as_flattened()[24 - length..]);
        Self([a & keep[0], b & keep[1], c & keep[2] | (length as u64) << 56])
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u64; 3] {
    let mut words = [0; 3];
    bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

impl Key for Head {
    #[inline(always)]
    fn hash(self, multiplier: u64) -> u64 {
        let mix = |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(multiplier);
        self.0.into_iter().fold(0, mix)
    }
}

const EMPTY: u32 = u32::MAX;
/// A probe this long means that the keys defeat the multiplier.
const LONG_PROBE: usize = 48;

/// Open addressing, kept so sparse that nearly every key is in the first slot tried.
struct Table<K> {
    slots: Vec<u32>,
    keys: Vec<K>,
    multiplier: u64,
}

/// A table's fields as locals of the loop that only reads it.
#[derive(Clone, Copy)]
struct Known<'a, K> {
    slots: &'a [u32],
    keys: &'a [K],
    multiplier: u64,
    shift: u32,
}

impl<K: Key> Known<'_, K> {
    #[inline(always)]
    fn home(self, key: K) -> usize {
        (key.hash(self.multiplier) >> self.shift) as usize
    }

    /// The first entry with this key.
    #[inline(always)]
    fn get(self, key: K) -> Option<u32> {
        let mut slot = self.home(key);
        loop {
            let entry = *self.slots.get(slot)?;
            if *self.keys.get(entry as usize)? == key {
                return Some(entry);
            }
            slot += 1;
        }
    }
}

impl<K: Key> Table<K> {
    /// The golden ratio spreads consecutive keys with no collision at all.
    fn new() -> Self {
        Self { slots: vec![EMPTY; 2], keys: Vec::new(), multiplier: 0x9e37_79b9_7f4a_7c15 }
    }

    #[inline(always)]
    fn known(&self) -> Known<'_, K> {
        let shift = u64::BITS - self.slots.len().trailing_zeros();
        Known { slots: &self.slots, keys: &self.keys, multiplier: self.multiplier, shift }
    }

    /// The entry that has `key` and satisfies `is_value`, which is added if there is none.
    fn insert(&mut self, key: K, is_value: impl Fn(usize) -> bool) -> u32 {
        let (mut slot, mut probes) = (self.known().home(key), 0);
        while let Some(&other) = self.keys.get(self.slots[slot] as usize) {
            if other == key && is_value(self.slots[slot] as usize) {
                return self.slots[slot];
            }
            (slot, probes) = ((slot + 1) & (self.slots.len() - 1), probes + 1);
        }
        let entry = self.keys.len() as u32;
        self.slots[slot] = entry;
        self.keys.push(key);
        if probes > LONG_PROBE {
            self.multiplier = RandomState::default().hash_one(self.multiplier) | 1;
        }
        if probes > LONG_PROBE || self.keys.len() * 4 > self.slots.len() {
            self.rebuild();
        }
        entry
    }

    fn rebuild(&mut self) {
        let sparseness = if self.keys.len() < 4096 { 8 } else { 4 };
        self.slots = vec![EMPTY; (self.keys.len() * sparseness).next_power_of_two().max(1024)];
        for entry in 0..self.keys.len() {
            let mut slot = self.known().home(self.keys[entry]);
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & (self.slots.len() - 1);
            }
            self.slots[slot] = entry as u32;
        }
    }
}
