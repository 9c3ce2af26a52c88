//! Turns validity into definition levels.

use super::Isa;
use crate::bits::Bits;

const LOW: u64 = 0x0101_0101_0101_0101;
const HIGH: u64 = LOW << 7;

/// Bit `i` of `byte` as the lowest bit of byte `i`.
#[inline(always)]
fn spread(byte: u8) -> u64 {
    ((((u64::from(byte) * LOW) & 0x8040_2010_0804_0201) + !HIGH) & HIGH) >> 7
}

/// A bit for each of the eight `levels` that equals `level`.
#[inline(always)]
fn equal(levels: [u8; 8], level: u8) -> u8 {
    let different = u64::from_le_bytes(levels) ^ (u64::from(level) * LOW);
    let same = !(((different & !HIGH) + !HIGH) | different) & HIGH;
    ((same >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// Gives each of the `levels` that equals `level` the next bit of `valid`, and adds that bit to it.
pub fn raise_levels(levels: &mut [u8], level: u8, valid: Bits) {
    let all_are_equal = valid.len() == levels.len();
    let (blocks, rest) = levels.as_chunks_mut::<64>();
    let mut last = [[level; 64]];
    last[0][..rest.len()].copy_from_slice(rest);
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            let mut used = 0;
            for block in blocks.iter_mut().chain(&mut last) {
                let groups = block.as_chunks_mut::<8>().0;
                let mut raised = valid.word_at(used);
                if all_are_equal {
                    used += 64;
                } else {
                    let mask = u64::from_le_bytes(std::array::from_fn(|i| equal(groups[i], level)));
                    raised = isa.deposit(raised, mask);
                    used += mask.count_ones() as usize;
                }
                for (group, byte) in groups.iter_mut().zip(raised.to_le_bytes()) {
                    *group = (u64::from_le_bytes(*group) + spread(byte)).to_le_bytes();
                }
            }
        },
    );
    rest.copy_from_slice(&last[0][..rest.len()]);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::bits::Bitmap;

    #[test]
    fn only_levels_that_are_equal_and_valid_rise() {
        let mut rng = StdRng::seed_from_u64(2);
        for (len, least, level) in [(0, 0, 0), (200, 0, 0), (333, 0, 2), (64, 126, 129)] {
            let mut levels: Vec<u8> = (0..len).map(|_| rng.random_range(least..=level)).collect();
            let rises: Vec<_> =
                levels.iter().map(|&l| (l == level).then(|| rng.random())).collect();
            let valid: Bitmap = rises.iter().flatten().copied().collect();
            let expected: Vec<u8> = levels
                .iter()
                .zip(&rises)
                .map(|(l, &rise)| l + u8::from(rise == Some(true)))
                .collect();
            raise_levels(&mut levels, level, valid.bits());
            assert_eq!(levels, expected);
        }
    }
}
