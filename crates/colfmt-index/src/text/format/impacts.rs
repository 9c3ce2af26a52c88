//! Impacts: the pairs of frequency and length among which some postings have their best score,
//! whatever the average length is. pylance skips blocks by them.
//!
//! ```text
//! entry   varint last document | varint count | pair | pair …
//! pair    varint (gain in frequency - 1) << 1 | flag, and if flag, a byte: gain in the length's code
//! ```
//!
//! Without the flag, the code gains 1. A list has an entry for each block, and then one for each
//! group of 32 blocks.

use colfmt_core::varint;

pub(super) const GROUP_BLOCKS: usize = 32;

/// A length as a small float with three bits of fraction, rounded down.
pub(super) fn length_code(length: u32) -> u8 {
    match length.checked_ilog2() {
        Some(exponent @ 3..) => ((exponent - 2) << 3 | length >> (exponent - 3) & 7) as u8,
        _ => length as u8,
    }
}

/// The greatest frequency for each code of a length.
pub(super) struct Frontier {
    frequencies: [u32; 256],
    lowest: u8,
    highest: u8,
}

impl Frontier {
    pub fn new() -> Self {
        Self { frequencies: [0; 256], lowest: u8::MAX, highest: 0 }
    }

    pub fn add(&mut self, frequency: u32, code: u8) {
        let greatest = &mut self.frequencies[usize::from(code)];
        *greatest = frequency.max(*greatest);
        self.lowest = self.lowest.min(code);
        self.highest = self.highest.max(code);
    }

    /// Makes `pairs` those that no shorter document beats, and starts anew.
    pub fn take_pairs(&mut self, pairs: &mut Vec<(u32, u8)>) {
        pairs.clear();
        for code in self.lowest..=self.highest {
            let frequency = std::mem::take(&mut self.frequencies[usize::from(code)]);
            if frequency > pairs.last().map_or(0, |pair| pair.0) {
                pairs.push((frequency, code));
            }
        }
        self.lowest = u8::MAX;
        self.highest = 0;
    }
}

pub(super) fn encode_entry(last_document: u32, pairs: &[(u32, u8)], out: &mut Vec<u8>) {
    varint::write(last_document.into(), out);
    varint::write(pairs.len() as u64, out);
    for (before, &(frequency, code)) in [(0, 0)].iter().chain(pairs).zip(pairs) {
        let gain = Some(code - before.1).filter(|&gain| gain != 1);
        varint::write(u64::from(frequency - before.0 - 1) << 1 | u64::from(gain.is_some()), out);
        out.extend(gain);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_keeps_its_four_highest_bits() {
        let lengths = [0, 7, 8, 15, 16, 17, 18, 1000, u32::MAX];
        assert_eq!(lengths.map(length_code), [0, 7, 8, 15, 16, 16, 17, 63, 239]);
    }

    #[test]
    fn an_entry_has_only_the_pairs_that_nothing_beats() {
        let mut frontier = Frontier::new();
        for (frequency, code) in [(1, 4), (2, 4), (2, 9), (3, 5), (1, 20), (7, 30)] {
            frontier.add(frequency, code);
        }
        let mut pairs = Vec::new();
        frontier.take_pairs(&mut pairs);
        let mut entry = Vec::new();
        encode_entry(127, &pairs, &mut entry);
        assert_eq!(entry, [127, 3, 0b11, 4, 0b00, 0b111, 25]);
    }
}
