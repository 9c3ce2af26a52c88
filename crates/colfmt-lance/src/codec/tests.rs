use colfmt_common::buffer::Pooled;
use colfmt_core::kernels::Isa;
use rand::prelude::*;

use super::bitpack::{self, BLOCK, Word};
use super::fsst::SymbolTable;
use super::general::{self, Compressor, Scheme};
use super::*;

/// One bit at a time, from the format's definition.
fn pack_by_definition<T: Word>(values: &[T], width: usize) -> Vec<u8> {
    let mut bytes = vec![0; width * 128];
    for (step, lane) in (0..T::BITS).flat_map(|step| (0..T::LANES).map(move |lane| (step, lane))) {
        let position = 16 * [0, 4, 2, 6, 1, 5, 3, 7][step / 8] + 128 * (step % 8) + lane;
        for bit in (0..width).filter(|bit| values[position].into() >> bit & 1 == 1) {
            let (word, shift) = ((step * width + bit) / T::BITS, (step * width + bit) % T::BITS);
            bytes[(word * T::LANES + lane) * size_of::<T>() + shift / 8] |= 1 << (shift % 8);
        }
    }
    bytes
}

fn check_bitpacking<T: Word + std::fmt::Debug>(rng: &mut StdRng) {
    for width in 0..=T::BITS {
        let mut next = |_| {
            let bits = rng.random::<u64>() & colfmt_core::bits::low_bits(width);
            T::at(&bits.to_le_bytes(), 0)
        };
        let values: Vec<T> = (0..BLOCK + [5, 700][width % 2]).map(&mut next).collect();
        let mut bytes = Vec::new();
        bitpack::pack_all(&values, width, &mut bytes);
        assert_eq!(bytes[..width * 128], pack_by_definition(&values, width));
        for wanted in [0..values.len(), 1000..1027, 3..900] {
            let mut out = vec![T::ONES; wanted.len()];
            let target = bytemuck::cast_slice_mut(&mut out);
            bitpack::decode::<T>(&bytes, Some(width), values.len(), wanted.clone(), target)
                .unwrap();
            assert_eq!(out, values[wanted], "{width} of {} bits", T::BITS);
        }
    }
}

#[test]
fn bitpacking_follows_the_lane_order_at_every_width() {
    let mut rng = StdRng::seed_from_u64(1);
    for word_bytes in [1, 2, 4, 8] {
        with_word!(word_bytes, check_bitpacking(&mut rng));
    }
}

#[test]
fn transposing_agrees_with_its_portable_twin_and_the_definition() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..50 {
        let words: [u16; 64] = std::array::from_fn(|_| rng.random());
        let plane = |bit| (0..64).map(|n| u64::from(words[n] >> bit & 1) << n).sum();
        for isa in [Isa::detect(), Isa::PORTABLE] {
            let expected: [u64; 16] = std::array::from_fn(plane);
            assert_eq!(planes::transpose(isa, &bytemuck::cast(words)), expected);
        }
    }
}

#[test]
fn levels_come_back_from_every_codec_and_one_too_high_is_refused() {
    let mut rng = StdRng::seed_from_u64(3);
    for (max, count) in [(1, 1024), (2, 70), (3, 2100), (5, 1), (9, 1500), (200, 3000)] {
        let mut plain = vec![max];
        while plain.len() < count {
            plain.extend(vec![rng.random_range(0..=max); [1, 2, 40, 300][rng.random_range(0..4)]]);
        }
        plain.truncate(count);
        for codec in [levels::FLAT, levels::RUNS, levels::choose(&plain, 1, false)] {
            let bytes = levels::encode(&codec, &plain);
            let decoded = levels::decode(&codec, &bytes, count, max, usize::MAX).unwrap();
            assert_eq!(decoded.iter().collect::<Vec<_>>(), plain, "{codec:?}");
            assert!(
                levels::decode(&codec, &bytes, count, max - 1, usize::MAX).is_err(),
                "{codec:?}"
            );
        }
    }
}

#[test]
fn levels_of_no_width_are_all_zero() {
    let codec = Codec::Bitpacked { word_bytes: 2, width: Some(0) };
    for count in [5, 1024, 4096, 4100] {
        let decoded = levels::decode(&codec, &[], count, 1, usize::MAX).unwrap();
        assert_eq!(decoded.iter().collect::<Vec<_>>(), vec![0; count]);
    }
}

#[test]
fn fsst_escapes_work_at_every_position() {
    let table = SymbolTable::new([(*b"abcdefgh", 8), (*b"xy\0\0\0\0\0\0", 2)].into_iter());
    let table = SymbolTable::parse(&table.to_bytes()).unwrap().unwrap();
    let pieces: [(&[u8], &[u8]); 4] =
        [(&[0], b"abcdefgh"), (&[1], b"xy"), (&[255, 255], &[255]), (&[255, 1], &[1])];
    let mut rng = StdRng::seed_from_u64(4);
    for length in (0..40).chain([9000]) {
        let kinds = rng.random_range(1..=4);
        let (codes, plain): (Vec<_>, Vec<_>) =
            (0..length).map(|_| pieces[rng.random_range(0..kinds)]).unzip();
        let mut out = Pooled::new();
        table.decode(&codes.concat(), &mut out).unwrap();
        assert_eq!(*out, plain.concat());
    }
    assert!(table.decode(&[0, 255], &mut Pooled::new()).is_err());
}

#[test]
fn compressed_buffers_come_back_within_the_limit_only() {
    let plain = b"lance ".repeat(500);
    let bare = (Scheme::Zstd, zstd::encode_all(&plain[..], 0).unwrap());
    let ours = |scheme| (scheme, Compressor::default().compress(scheme, &plain).unwrap());
    for (scheme, stored) in [ours(Scheme::Lz4), ours(Scheme::Zstd), bare] {
        assert_eq!(*general::decompress(scheme, &stored, 3000).unwrap(), plain);
        assert!(general::decompress(scheme, &stored, 2999).is_err());
    }
}
