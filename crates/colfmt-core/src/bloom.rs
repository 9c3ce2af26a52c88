//! The split-block Bloom filter.
//!
//! ```text
//! filter   BloomFilterHeader | block … block
//! block    eight 32-bit words; a value sets one bit in each
//! hash     XXH64 of the PLAIN value: the high half picks the block, the low half the bits
//! ```

use crate::error::ensure;
use crate::thrift::{Reader, read_fields, required, write_struct};
use crate::{Error, Result};

const BLOCK_BYTES: usize = 32;
/// What parquet-cpp and parquet-java read at most.
const MAX_FILTER_BYTES: usize = 128 << 20;
const SALT: [u32; 8] = [
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31,
];

/// A set of hashes that may claim a few more than it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BloomFilter {
    blocks: Vec<[u8; BLOCK_BYTES]>,
}

impl BloomFilter {
    /// An empty filter that, with `distinct` values in it, claims at most about that share of others.
    pub fn new(distinct: usize, false_positives: f64) -> Self {
        // parquet-cpp refuses a size that is not a power of two.
        let mut blocks =
            (distinct / 64).clamp(1, MAX_FILTER_BYTES / BLOCK_BYTES).next_power_of_two();
        while blocks < MAX_FILTER_BYTES / BLOCK_BYTES
            && false_positive_rate(distinct as f64 / blocks as f64) > false_positives
        {
            blocks *= 2;
        }
        Self { blocks: vec![[0; BLOCK_BYTES]; blocks] }
    }

    /// The hash of a PLAIN value; of a byte array, without its length.
    #[inline]
    pub fn hash(value: &[u8]) -> u64 {
        twox_hash::XxHash64::oneshot(0, value)
    }

    /// Adds a value by its [`Self::hash`].
    #[inline]
    pub fn insert(&mut self, hash: u64) {
        let index = block_index(hash, self.blocks.len());
        for (word, bit) in self.blocks[index].as_chunks_mut().0.iter_mut().zip(bits(hash)) {
            *word = (u32::from_le_bytes(*word) | bit).to_le_bytes();
        }
    }

    /// Appends the header and the blocks.
    pub fn write(&self, out: &mut Vec<u8>) {
        let bitset = self.blocks.as_flattened();
        write_struct(out, |header| {
            header.value(1, bitset.len() as i32);
            // The algorithm, the hash and the compression are unions that have one member each.
            (2..=4).for_each(|id| header.nested(id, |union| union.marker(1)));
        });
        out.extend(bitset);
    }
}

/// The start of a stored filter, which tells where to look for a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BloomHeader {
    header_bytes: usize,
    blocks: usize,
}

impl BloomHeader {
    /// Enough to read for [`Self::parse`] where the footer does not give the filter's size.
    pub const USUAL_BYTES: usize = 64;

    /// Parses the header at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let mut size = None;
        let mut known = [false; 3];
        read_fields!(reader, {
            (1, Int) => size = Some(reader.int::<u32>()? as usize),
            (id @ 2..=4, Struct) => known[id as usize - 2] = reader.union_member()? == 1,
        })?;
        let size = required(size, "numBytes")?;
        ensure!(size > 0 && size % BLOCK_BYTES == 0, "a Bloom filter cannot have {size} bytes");
        if known != [true; 3] {
            return Err(Error::unsupported("the Bloom filter is of an unknown kind"));
        }
        Ok(Self { header_bytes: bytes.len() - reader.remaining(), blocks: size / BLOCK_BYTES })
    }

    /// The size of the header alone.
    pub(crate) fn header_bytes(self) -> usize {
        self.header_bytes
    }

    /// The size of the filter with this header.
    pub fn filter_bytes(self) -> usize {
        self.header_bytes + self.blocks * BLOCK_BYTES
    }

    /// Where the block for `hash` lies, from the header's start.
    pub fn block_range(self, hash: u64) -> std::ops::Range<usize> {
        let start = self.header_bytes + block_index(hash, self.blocks) * BLOCK_BYTES;
        start..start + BLOCK_BYTES
    }

    /// Whether `hash` may have been inserted, given the bytes at its [`Self::block_range`].
    pub fn may_contain(block: &[u8], hash: u64) -> bool {
        let words = block.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        words.zip(bits(hash)).all(|(word, bit)| word & bit != 0)
    }
}

#[inline]
fn block_index(hash: u64, blocks: usize) -> usize {
    (((hash >> 32) * blocks as u64) >> 32) as usize
}

#[inline]
fn bits(hash: u64) -> [u32; 8] {
    SALT.map(|salt| 1 << ((hash as u32).wrapping_mul(salt) >> 27))
}

/// A block's load is Poisson-distributed, and the full ones cause most false positives.
fn false_positive_rate(values_per_block: f64) -> f64 {
    let mut share_of_blocks = (-values_per_block).exp();
    let mut rate = 0.0;
    for load in 1..400 {
        share_of_blocks *= values_per_block / f64::from(load);
        rate += share_of_blocks * (1.0 - (31.0_f64 / 32.0).powi(load)).powi(8);
    }
    rate
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_those_of_the_specifications_table() {
        for (bits_per_value, rate) in [(6.0, 0.1), (10.5, 0.01), (16.9, 0.001), (26.4, 0.0001)] {
            let ratio = false_positive_rate(256.0 / bits_per_value) / rate;
            assert!((0.9..1.1).contains(&ratio), "{bits_per_value}: {ratio}");
        }
    }

    #[test]
    fn a_written_filter_holds_its_values_and_few_others() {
        let hash = |value: u64| BloomFilter::hash(&value.to_le_bytes());
        let (mut filter, mut bytes) = (BloomFilter::new(6000, 0.01), Vec::new());
        (0..6000).for_each(|value| filter.insert(hash(value)));
        filter.write(&mut bytes);
        let header = BloomHeader::parse(&bytes).unwrap();
        assert_eq!((header.filter_bytes(), header.blocks), (bytes.len(), 256));
        let found = |&value: &u64| {
            BloomHeader::may_contain(&bytes[header.block_range(hash(value))], hash(value))
        };
        assert_eq!((0..6000).filter(found).count(), 6000);
        assert!((6000..26_000).filter(found).count() < 200);
    }

    #[test]
    fn another_hash_function_is_refused() {
        let header = [0x15, 0x40, 0x1c, 0x1c, 0, 0, 0x1c, 0x2c, 0, 0, 0x1c, 0x1c, 0, 0, 0];
        assert_eq!(BloomHeader::parse(&header).unwrap_err().kind(), crate::ErrorKind::Unsupported);
    }
}
