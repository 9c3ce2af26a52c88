//! Bit-packing, least significant bit first.

/// An unsigned integer that can be bit-packed.
pub trait Packable: Copy + Default + Eq + Into<u64> {
    /// Appends `values`, each of which fits `width` bits, and fills the last group of eight with
    /// zeros.
    fn pack(values: &[Self], width: u32, out: &mut Vec<u8>);
}

macro_rules! packable {
    ($type:ty: $($width:literal)+) => {
        impl Packable for $type {
            fn pack(values: &[Self], width: u32, out: &mut Vec<u8>) {
                match width {
                    $($width => pack::<Self, $width>(values, out),)+
                    _ => debug_assert_eq!(width, 0),
                }
            }
        }
    };
}

packable!(u8: 1 2 3 4 5 6 7 8);
packable!(u32: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    32);
packable!(u64: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
    64);

/// The bits that it takes to store numbers up to `max`.
#[inline(always)]
pub fn bits_for(max: u64) -> u32 {
    u64::BITS - max.leading_zeros()
}

fn pack<T: Packable + bytemuck::Pod, const WIDTH: usize>(values: &[T], out: &mut Vec<u8>) {
    let (groups, rest) = values.as_chunks::<8>();
    let start = out.len();
    out.resize(start + groups.len() * WIDTH, 0);
    for (group, packed) in groups.iter().zip(out[start..].as_chunks_mut().0) {
        pack_group::<T, WIDTH>(group, packed);
    }
    if !rest.is_empty() {
        let mut group = [T::default(); 8];
        group[..rest.len()].copy_from_slice(rest);
        pack::<T, WIDTH>(&group, out);
    }
}

#[inline(always)]
fn pack_group<T: Packable + bytemuck::Pod, const WIDTH: usize>(
    group: &[T; 8],
    packed: &mut [u8; WIDTH],
) {
    let mut words = [0_u64; 9];
    if size_of::<T>() == 1 {
        // Close the gaps between neighbouring bytes, then pairs, then fours.
        let mut word: u64 = bytemuck::pod_read_unaligned(bytemuck::bytes_of(group));
        for (lanes, low) in [(1, 0x00ff_00ff_00ff_00ff), (2, 0xffff_0000_ffff), (4, 0xffff_ffff)] {
            word = word & low | (word & !low) >> (lanes * 8_usize.saturating_sub(WIDTH));
        }
        words[0] = word;
    } else {
        for (index, &value) in group.iter().enumerate() {
            let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
            words[word] |= value.into() << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= value.into() >> (64 - shift);
            }
        }
    }
    packed.copy_from_slice(&bytemuck::bytes_of(&words)[..WIDTH]);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::bits::low_bits;

    fn agrees_with_single_bits<T: Packable + TryFrom<u64>>() {
        let mut rng = StdRng::seed_from_u64(1);
        for width in 0..=size_of::<T>() * 8 {
            let wide: Vec<u64> = (0..29).map(|_| rng.random::<u64>() & low_bits(width)).collect();
            let mut expected = vec![0; 4 * width];
            for bit in 0..wide.len() * width {
                expected[bit / 8] |= ((wide[bit / width] >> (bit % width) & 1) as u8) << (bit % 8);
            }
            let values: Vec<T> = wide.iter().filter_map(|&v| v.try_into().ok()).collect();
            let mut packed = Vec::new();
            T::pack(&values, width as u32, &mut packed);
            assert_eq!(packed, expected, "width {width}");
        }
    }

    #[test]
    fn every_width_is_packed_as_if_bit_by_bit() {
        agrees_with_single_bits::<u8>();
        agrees_with_single_bits::<u32>();
        agrees_with_single_bits::<u64>();
    }
}
