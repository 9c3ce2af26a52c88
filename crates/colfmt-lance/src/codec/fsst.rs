//! FSST: each code byte stands for a symbol of up to eight bytes, and 255 escapes a literal byte.
//!
//! ```text
//! table   symbols (u8) | 2 bytes of the compressor's | in use (u8) | "TSSF"
//!         | each symbol (8 bytes) | each symbol's length (u8) | zeros up to 2,312 bytes
//! ```

use std::fmt;
use std::sync::Arc;

use colfmt_common::buffer::Pooled;
use colfmt_common::{Result, ensure};

const TABLE_BYTES: usize = 2312;
const MAGIC: &[u8] = b"TSSF";
const ESCAPE: usize = 255;
/// Where the entries for literal bytes start.
const LITERALS: usize = 256;
/// Room is made for this many codes at a time, as if each were a longest symbol.
const CODES_PER_STEP: usize = 4096;

/// The symbols, followed by an entry for each literal byte.
pub struct SymbolTable {
    symbols: [[u8; 8]; 512],
    lengths: [u8; 512],
    count: usize,
}

impl SymbolTable {
    pub fn new(symbols: impl Iterator<Item = ([u8; 8], u8)>) -> Self {
        let mut table = Self { symbols: [[0; 8]; 512], lengths: [0; 512], count: 0 };
        for (symbol, length) in symbols.take(ESCAPE) {
            (table.symbols[table.count], table.lengths[table.count]) = (symbol, length);
            table.count += 1;
        }
        for byte in 0..=u8::MAX {
            let entry = LITERALS + usize::from(byte);
            (table.symbols[entry][0], table.lengths[entry]) = (byte, 1);
        }
        table
    }

    /// `None` if the table says that the strings were stored as they are.
    pub fn parse(bytes: &[u8]) -> Result<Option<Arc<Self>>> {
        ensure!(bytes.len() == TABLE_BYTES && &bytes[4..8] == MAGIC, "the FSST table is damaged");
        let count = usize::from(bytes[0]);
        let (symbols, rest) = bytes[8..].split_at(count * 8);
        let lengths = rest[..count].iter().copied();
        ensure!(lengths.clone().all(|length| length <= 8), "an FSST symbol is too long");
        let symbols = symbols.as_chunks().0.iter().copied().zip(lengths);
        Ok((bytes[3] & 1 == 1).then(|| Arc::new(Self::new(symbols))))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = [self.count as u8, 0, 0, 1];
        let symbols = &self.symbols[..self.count];
        let mut bytes =
            [&header, MAGIC, symbols.as_flattened(), &self.lengths[..self.count]].concat();
        bytes.resize(TABLE_BYTES, 0);
        bytes
    }

    /// The room that [`Self::decode`] wants at once.
    pub fn room_for(codes: &[u8]) -> usize {
        codes.len().min(CODES_PER_STEP) * 8 + 72
    }

    /// Appends the string that `codes` stand for.
    #[inline]
    pub fn decode(&self, codes: &[u8], out: &mut Pooled<u8>) -> Result<()> {
        let mut base = 0;
        for stretch in codes.chunks(CODES_PER_STEP) {
            let written = self.expand(stretch, &mut base, out.spare(Self::room_for(stretch))?);
            out.advance(written);
        }
        ensure!(base == 0, "an FSST string ends in an escape");
        Ok(())
    }

    /// Every symbol is stored as eight bytes, of which the next one overwrites the excess. An
    /// escape is an empty symbol that sends the following byte to the table's second half.
    #[inline]
    fn expand(&self, codes: &[u8], base: &mut usize, out: &mut [u8]) -> usize {
        let (groups, rest) = codes.as_chunks::<8>();
        let mut written = 0;
        let mut next = *base;
        for group in groups {
            let Some(room) = out[written..].first_chunk_mut() else { break };
            // A byte of the word is 255 exactly where subtracting from its inverse borrows.
            let word = u64::from_le_bytes(*group);
            let escapes =
                (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080;
            written += if escapes | next as u64 == 0 {
                group.iter().fold(0, |at, &code| self.put(code.into(), room, at))
            } else {
                self.expand_escaped(group, &mut next, room)
            };
        }
        if let Some(room) = out[written..].first_chunk_mut() {
            written += self.expand_escaped(rest, &mut next, room);
        }
        *base = next;
        written
    }

    #[inline(always)]
    fn expand_escaped(&self, codes: &[u8], base: &mut usize, room: &mut [u8; 72]) -> usize {
        codes.iter().fold(0, |at, &code| {
            let entry = *base + usize::from(code);
            *base = usize::from(entry == ESCAPE) * LITERALS;
            self.put(entry % 512, room, at)
        })
    }

    #[inline(always)]
    fn put(&self, entry: usize, room: &mut [u8; 72], at: usize) -> usize {
        room[at % 64..][..8].copy_from_slice(&self.symbols[entry]);
        at + usize::from(self.lengths[entry])
    }
}

impl fmt::Debug for SymbolTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} symbols", self.count)
    }
}
