//! Finds the bytes that give CSV its structure, 64 at a time.
//!
//! ```text
//! text    12,"a,""b""",,x⏎
//! marks   ..11.111.11111.1    delimiters, quotes and line ends; no other byte is looked at
//! ```

use colfmt_core::kernels::Isa;

/// Each of the `wanted` bytes in a text, with its position.
pub struct Marks<'a, const N: usize> {
    isa: Isa,
    pub text: &'a [u8],
    wanted: [u8; N],
    block: usize,
    bits: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    #[inline(always)]
    pub fn new(isa: Isa, text: &'a [u8], wanted: [u8; N]) -> Self {
        let mut marks = Self { isa, text, wanted, block: 0, bits: 0 };
        marks.load();
        marks
    }

    #[inline(always)]
    fn load(&mut self) {
        let rest = &self.text[self.block..];
        let Some(block) = rest.first_chunk::<64>() else {
            self.bits = last_bits(rest, self.wanted);
            return;
        };
        let mut flags = [0; 64];
        for (flag, &byte) in flags.iter_mut().zip(block) {
            *flag = self.wanted.iter().fold(0, |any, &wanted| any | u8::from(byte == wanted));
        }
        self.bits = self.isa.flag_bits(&flags);
    }
}

#[cold]
fn last_bits<const N: usize>(text: &[u8], wanted: [u8; N]) -> u64 {
    text.iter().rfold(0, |bits, byte| bits << 1 | u64::from(wanted.contains(byte)))
}

impl<const N: usize> Iterator for Marks<'_, N> {
    type Item = (usize, u8);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, u8)> {
        while self.bits == 0 {
            self.block = Some(self.block + 64).filter(|&next| next < self.text.len())?;
            self.load();
        }
        let at = self.block + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some((at, self.text[at]))
    }
}
