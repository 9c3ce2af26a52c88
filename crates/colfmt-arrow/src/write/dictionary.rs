//! Dictionary encoding: indexes a chunk's distinct values in order of first appearance.

use std::hash::BuildHasher;

use colfmt_core::encoding::ByteArrays;
use colfmt_core::kernels::Isa;
use colfmt_core::metadata::PhysicalType;
use foldhash::fast::RandomState;

use super::values::{Values, View};

/// The distinct values so far.
pub struct Dictionary {
    pub entries: Values,
    /// Also for byte arrays, until the first of eight bytes or more.
    numbers: Table<u64>,
    arrays: Table<ShortKey>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn new(physical: PhysicalType) -> Self {
        let numbers = Table::new();
        let arrays = Table::new();
        Self { entries: Values::new(physical), numbers, arrays, hasher: RandomState::default() }
    }

    /// Replaces `indices` by the entry of each value, adding those that are new.
    pub fn look_up(&mut self, values: &Values, indices: &mut Vec<u32>) {
        indices.resize(values.len(), 0);
        let table = &mut self.numbers;
        let entries = &mut self.entries;
        match values.view() {
            View::Narrow(values) => look_up_numbers(table, values, &mut entries.narrow, indices),
            View::Wide(values) => look_up_numbers(table, values, &mut entries.wide, indices),
            View::Arrays(values) => self.look_up_arrays(values, indices),
            View::Booleans(_) => debug_assert!(false, "booleans have no dictionary"),
        }
    }

    fn look_up_arrays(&mut self, values: ByteArrays, indices: &mut [u32]) {
        let mut done = 0;
        while self.arrays.keys.is_empty() {
            let key =
                move |ends: &[u32]| short_key(values.bytes, ends[0] as usize, ends[1] as usize);
            let known = self.numbers.known();
            let ends = values.offsets[done..].windows(2);
            done += look_up_known(ends, &mut indices[done..], move |ends| known.get(key(ends)?));
            let Some(index) = indices.get_mut(done) else { return };
            let Some(key) = key(&values.offsets[done..]) else { break };
            *index = self.numbers.insert(key, |_| true);
            self.keep_if_new(*index, values.get(done));
            done += 1;
        }
        for entry in self.entries.arrays().iter().skip(self.arrays.keys.len()) {
            self.arrays.insert(ShortKey::new(entry, 0, entry.len(), &self.hasher), |_| true);
        }
        loop {
            let known = self.arrays.known();
            let entries = self.entries.arrays();
            let hasher = &self.hasher;
            let ends = values.offsets[done..].windows(2);
            done += look_up_known(
                ends,
                &mut indices[done..],
                #[inline(always)]
                move |ends| {
                    let (start, end) = (ends[0] as usize, ends[1] as usize);
                    let entry = known.get(ShortKey::new(values.bytes, start, end, hasher))?;
                    let same = end - start <= MAX_INLINE_BYTES
                        || entries.get(entry as usize) == &values.bytes[start..end];
                    same.then_some(entry)
                },
            );
            let Some(index) = indices.get_mut(done) else { return };
            let value = values.get(done);
            let is_value = |entry| value.len() <= MAX_INLINE_BYTES || entries.get(entry) == value;
            *index =
                self.arrays.insert(ShortKey::new(value, 0, value.len(), &self.hasher), is_value);
            self.keep_if_new(*index, value);
            done += 1;
        }
    }

    fn keep_if_new(&mut self, entry: u32, value: &[u8]) {
        if entry as usize == self.entries.len() {
            self.entries.push_array(value);
        }
    }
}

/// Fills `indices` until `find` knows no entry, and returns how many it filled.
#[inline(always)]
fn look_up_known<T>(
    values: impl Iterator<Item = T>,
    indices: &mut [u32],
    find: impl Fn(T) -> Option<u32>,
) -> usize {
    Isa::detect().run(
        #[inline(always)]
        move |_| {
            let all = indices.len();
            for (done, (value, index)) in values.zip(indices).enumerate() {
                let Some(entry) = find(value) else { return done };
                *index = entry;
            }
            all
        },
    )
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
        done +=
            look_up_known(values[done..].iter(), &mut indices[done..], move |&v| known.get(key(v)));
        let Some(&value) = values.get(done) else { return };
        indices[done] = table.insert(key(value), |_| true);
        if indices[done] as usize == entries.len() {
            entries.push(value);
        }
        done += 1;
    }
}

/// A byte array of under eight bytes as a number, with its length in the last byte.
#[inline(always)]
fn short_key(bytes: &[u8], start: usize, end: usize) -> Option<u64> {
    let length = Some(end - start).filter(|&length| length < 8)?;
    let word = match bytes.get(start..start + 8) {
        Some(word) => bytemuck::pod_read_unaligned(word),
        None => padded(&bytes[start..])[0],
    };
    Some(word & ((1 << (8 * length)) - 1) | (length as u64) << 56)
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

/// The longest byte array that its [`ShortKey`] holds whole.
const MAX_INLINE_BYTES: usize = 23;

/// A short byte array with its length in the last byte, or the hash of a longer one. Comparing
/// these takes no branch on the length, which is unpredictable in most columns.
#[derive(Clone, Copy, Eq)]
struct ShortKey([u64; 3]);

impl PartialEq for ShortKey {
    #[inline(always)]
    fn eq(&self, Self([a, b, c]): &Self) -> bool {
        (self.0[0] ^ a) | (self.0[1] ^ b) | (self.0[2] ^ c) == 0
    }
}

impl ShortKey {
    #[inline(always)]
    fn new(bytes: &[u8], start: usize, end: usize, hasher: &RandomState) -> Self {
        /// The 24 bytes from `24 - n` on keep the first `n` of others.
        const KEEP: [[u8; 24]; 2] = [[u8::MAX; 24], [0; 24]];
        let length = end - start;
        if length > MAX_INLINE_BYTES {
            return Self([hasher.hash_one(&bytes[start..end]), 0, u64::MAX]);
        }
        let word =
            |bytes: &[u8], at: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8]);
        let words = |bytes: &[u8]| [word(bytes, 0), word(bytes, 8), word(bytes, 16)];
        let end_of_page;
        let [a, b, c] = words(match bytes.get(start..start + 24) {
            Some(bytes) => bytes,
            None => {
                end_of_page = padded(&bytes[start..]);
                bytemuck::bytes_of(&end_of_page)
            }
        });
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

impl Key for ShortKey {
    #[inline(always)]
    fn hash(self, multiplier: u64) -> u64 {
        let mix = |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(multiplier);
        self.0.into_iter().fold(0, mix)
    }
}

const EMPTY: u32 = u32::MAX;
/// A probe this long means that the keys defeat the multiplier.
const MAX_PROBE_LENGTH: usize = 48;

/// Open addressing, kept so sparse that nearly every key is in the first slot tried.
struct Table<K> {
    slots: Vec<u32>,
    keys: Vec<K>,
    multiplier: u64,
}

/// A table's fields as locals of the loop that only reads it.
#[derive(Clone, Copy)]
struct TableView<'a, K> {
    slots: &'a [u32],
    keys: &'a [K],
    multiplier: u64,
    shift: u32,
}

impl<K: Key> TableView<'_, K> {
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
    fn known(&self) -> TableView<'_, K> {
        let shift = u64::BITS - self.slots.len().trailing_zeros();
        TableView { slots: &self.slots, keys: &self.keys, multiplier: self.multiplier, shift }
    }

    /// The entry that has `key` and satisfies `is_value`, which is added if there is none.
    fn insert(&mut self, key: K, is_value: impl Fn(usize) -> bool) -> u32 {
        let mut slot = self.known().home(key);
        let mut probes = 0;
        while let Some(&other) = self.keys.get(self.slots[slot] as usize) {
            if other == key && is_value(self.slots[slot] as usize) {
                return self.slots[slot];
            }
            (slot, probes) = ((slot + 1) & (self.slots.len() - 1), probes + 1);
        }
        let entry = self.keys.len() as u32;
        self.slots[slot] = entry;
        self.keys.push(key);
        if probes > MAX_PROBE_LENGTH {
            self.multiplier = RandomState::default().hash_one(self.multiplier) | 1;
        }
        if probes > MAX_PROBE_LENGTH || self.keys.len() * 4 > self.slots.len() {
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
