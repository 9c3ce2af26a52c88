//! Kernels over byte strings that lie somewhere in one buffer.

use super::Isa;
use crate::{Error, Result};

/// Where a byte string lies in its buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// Its first byte.
    pub start: u32,
    /// Its length.
    pub len: u32,
}

// SAFETY: it is two numbers with no padding, and any bits are a value of it.
#[allow(unsafe_code)]
unsafe impl bytemuck::Zeroable for Span {}
// SAFETY: likewise.
#[allow(unsafe_code)]
unsafe impl bytemuck::Pod for Span {}

impl Span {
    /// The position after its last byte.
    #[inline]
    pub fn end(self) -> usize {
        self.start as usize + self.len as usize
    }

    /// Its bytes.
    #[inline]
    pub fn of(self, source: &[u8]) -> &[u8] {
        &source[self.start as usize..self.end()]
    }
}

/// How much longer than the strings the output of [`concatenate`] must be.
pub const CONCATENATE_SLACK: usize = 64;

/// The total and the greatest length.
pub fn measure(spans: &[Span]) -> (usize, usize) {
    Isa::detect().run(
        #[inline(always)]
        |_| {
            let lengths = spans.iter().map(|span| span.len);
            let (total, longest) =
                lengths.fold((0, 0), |(sum, max), n| (sum + n as usize, n.max(max)));
            (total, longest as usize)
        },
    )
}

/// Copies the strings, of which none is over `longest`, into `out` one after the other.
pub fn concatenate(source: &[u8], spans: &[Span], longest: usize, out: &mut [u8]) {
    // A copy of a fixed size is a load and a store, where one of the true size is a call and a
    // mispredicted branch. The excess is overwritten by the next string.
    #[inline(always)]
    fn in_blocks<const BLOCK: usize>(source: &[u8], spans: &[Span], out: &mut [u8]) {
        let mut at = 0;
        for span in spans {
            let start = span.start as usize;
            let len = span.len as usize;
            match source.get(start..start + BLOCK) {
                Some(block) if len <= BLOCK => out[at..at + BLOCK].copy_from_slice(block),
                _ => exact(span.of(source), &mut out[at..]),
            }
            at += len;
        }
    }
    // Kept apart, or the compiler merges the two copies into one call of `memcpy`.
    #[inline(never)]
    fn exact(string: &[u8], out: &mut [u8]) {
        out[..string.len()].copy_from_slice(string);
    }
    Isa::detect().run(
        #[inline(always)]
        |_| match longest {
            ..=8 => in_blocks::<8>(source, spans, out),
            9..=16 => in_blocks::<16>(source, spans, out),
            17..=32 => in_blocks::<32>(source, spans, out),
            _ => in_blocks::<CONCATENATE_SLACK>(source, spans, out),
        },
    );
}

/// Checks that each of the strings, which lie in ascending order, is UTF-8.
pub fn check_utf8(source: &[u8], spans: &[Span]) -> Result<()> {
    let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return Ok(()) };
    // Short strings are checked all at once, together with what lies between them: their PLAIN
    // length prefixes are ASCII. Valid text is valid in every piece that is cut between characters.
    let region = &source[first.start as usize..last.end()];
    if region.len() / spans.len() < 96 {
        if is_ascii(region) {
            return Ok(());
        }
        let cuts_a_character = |at: usize| at < last.end() && source[at] & 0xc0 == 0x80;
        if simdutf8::basic::from_utf8(region).is_ok()
            && !spans.iter().any(|s| cuts_a_character(s.start as usize) | cuts_a_character(s.end()))
        {
            return Ok(());
        }
    }
    if spans.iter().all(|span| simdutf8::basic::from_utf8(span.of(source)).is_ok()) {
        return Ok(());
    }
    Err(Error::corrupt("a string is not valid UTF-8"))
}

fn is_ascii(bytes: &[u8]) -> bool {
    Isa::detect().run(
        #[inline(always)]
        |_| bytes.chunks(1024).all(|block| block.iter().fold(0, |seen, byte| seen | byte) < 0x80),
    )
}
