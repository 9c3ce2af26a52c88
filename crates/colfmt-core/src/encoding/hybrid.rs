//! `RLE`: a hybrid of runs and bit-packing, for levels, booleans and dictionary indices.
//!
//! ```text
//! repeated   count << 1 (varint) | the value, in whole bytes
//! packed     groups << 1 | 1 (varint) | 8 values for each group, low bits first
//! ```

use super::too_few_values;
use crate::bits::{load_word, low_bits};
use crate::error::ensure;
use crate::kernels::{self, Isa, Packable};
use crate::{Result, varint};

/// Some or all of a run.
#[derive(Clone, Copy, Debug)]
pub enum RunSlice<'a> {
    /// One value, several times.
    Repeated {
        /// The value.
        value: u32,
        /// How often.
        count: usize,
    },
    /// Bit-packed values.
    Packed {
        /// The page from the run's start on.
        bytes: &'a [u8],
        /// How many of the run's values come before this piece.
        first: usize,
        /// How many it has.
        count: usize,
    },
}

/// A position in hybrid-encoded values.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    width: usize,
    /// Where the next run's header is.
    next: usize,
    /// The values left in the current run.
    left: usize,
    run: Run,
}

#[derive(Clone, Copy, Debug)]
enum Run {
    Repeated(u32),
    Packed { start: usize, first: usize },
}

impl Decoder {
    /// A decoder for values of `width` bits, whose first run starts at byte `start`.
    pub fn new(width: usize, start: usize) -> Result<Self> {
        ensure!(width <= 32, "a bit width of {width} is more than 32");
        Ok(Self { width, next: start, left: 0, run: Run::Repeated(0) })
    }

    /// A decoder for dictionary indices, which start with their width.
    pub fn for_indices(page: &[u8]) -> Result<Self> {
        // A page of nulls may leave out even the width.
        Self::new(page.first().map_or(0, |&width| width.into()), 1)
    }

    /// The next `max_count` values, or fewer where their run ends. It may be empty.
    #[inline(always)]
    pub fn next_run<'a>(&mut self, page: &'a [u8], max_count: usize) -> Result<RunSlice<'a>> {
        if self.left == 0 {
            self.start_run(page)?;
        }
        let count = self.left.min(max_count);
        self.left -= count;
        Ok(match &mut self.run {
            &mut Run::Repeated(value) => RunSlice::Repeated { value, count },
            Run::Packed { start, first } => {
                *first += count;
                RunSlice::Packed { bytes: &page[*start..], first: *first - count, count }
            }
        })
    }

    #[inline(always)]
    fn start_run(&mut self, page: &[u8]) -> Result<()> {
        let (header, start) = match page.get(self.next) {
            Some(&short @ ..0x80) => (usize::from(short), self.next + 1),
            Some(_) => {
                let mut rest = &page[self.next..];
                (varint::read(&mut rest)? as u32 as usize, page.len() - rest.len())
            }
            None => return Err(too_few_values()),
        };
        if header & 1 == 1 {
            (self.left, self.next) = (header / 2 * 8, start + header / 2 * self.width);
            self.run = Run::Packed { start, first: 0 };
            if self.next > page.len() {
                // Impala and Polars do not fill up the last group.
                self.left = (page.len() - start) * 8 / self.width.max(1);
            }
        } else {
            let bytes = self.width.div_ceil(8);
            (self.left, self.next) = (header / 2, start + bytes);
            self.run = Run::Repeated((load_word(page, start) & low_bits(bytes * 8)) as u32);
            if self.next > page.len() {
                return Err(too_few_values());
            }
        }
        Ok(())
    }

    /// Fills `out` with the next values.
    pub fn decode(&mut self, page: &[u8], out: &mut [u32]) -> Result<()> {
        // A copy, so that the state lives in registers.
        let mut this = *self;
        Isa::detect().run(
            #[inline(always)]
            |isa| {
                let mut out = out;
                while !out.is_empty() {
                    let count = match this.next_run(page, out.len())? {
                        RunSlice::Repeated { value, count } => {
                            // Short runs all take the same path, and the next run overwrites the excess.
                            match out.first_chunk_mut::<32>() {
                                Some(block) if count <= 32 => *block = [value; 32],
                                _ => out[..count].fill(value),
                            }
                            count
                        }
                        RunSlice::Packed { bytes, first, count } => {
                            kernels::unpack(isa, bytes, this.width, first, &mut out[..count]);
                            count
                        }
                    };
                    out = &mut out[count..];
                }
                *self = this;
                Ok(())
            },
        )
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], mut count: usize) -> Result<()> {
        while count > 0 {
            let (RunSlice::Repeated { count: passed, .. } | RunSlice::Packed { count: passed, .. }) =
                self.next_run(page, count)?;
            count -= passed;
        }
        Ok(())
    }
}

/// Appends `values`, each of which fits `width` bits, as repeated runs and bit-packed runs.
pub fn encode<T: Packable>(values: &[T], width: u32, out: &mut Vec<u8>) {
    // A short repeat of narrow values saves no more than its header, and slows every reader.
    match width {
        ..=1 => split::<T, 128>(values, width, out),
        2..=3 => split::<T, 32>(values, width, out),
        _ => split::<T, 8>(values, width, out),
    }
}

/// Appends `count` copies of `value`.
pub fn encode_repeat(value: u64, count: usize, width: u32, out: &mut Vec<u8>) {
    varint::write((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn split<T: Packable, const WINDOW: usize>(mut values: &[T], width: u32, out: &mut Vec<u8>) {
    while let Some(window) = values.as_chunks::<WINDOW>().0.iter().position(|w| all_are(w, w[0])) {
        let mut start = window * WINDOW;
        let mut end = (window + 1) * WINDOW;
        let value = values[start];
        // The bit-packed run before must end with a whole group of eight.
        while values[..start].last_chunk::<8>().is_some_and(|group| all_are(group, value)) {
            start -= 8;
        }
        let windows = values[end..].as_chunks::<WINDOW>().0;
        end += windows.iter().take_while(|window| all_are(window, value)).count() * WINDOW;
        end += values[end..].iter().take_while(|&&next| next == value).count();
        encode_packed(&values[..start], width, out);
        encode_repeat(value.into(), end - start, width, out);
        values = &values[end..];
    }
    encode_packed(values, width, out);
}

#[inline(always)]
fn all_are<T: Packable, const N: usize>(values: &[T; N], value: T) -> bool {
    values.iter().fold(true, |same, &next| same & (next == value))
}

fn encode_packed<T: Packable>(values: &[T], width: u32, out: &mut Vec<u8>) {
    if !values.is_empty() {
        varint::write((values.len().div_ceil(8) as u64) << 1 | 1, out);
        T::pack(values, width, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_starts_after_a_whole_group_and_ends_anywhere() {
        let values: Vec<u8> = (0..8).chain([5; 101]).chain([1]).collect();
        let mut out = Vec::new();
        encode(&values, 3, &mut out);
        // The first run is the specification's example of 0 to 7 in three bits.
        assert_eq!(out, [3, 0x88, 0xc6, 0xfa, 0xca, 1, 5, 3, 1, 0, 0]);
    }
}
