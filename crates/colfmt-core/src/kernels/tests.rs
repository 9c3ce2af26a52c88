//! Each kernel, in its SIMD and its portable form, against the obvious loop.

use rand::prelude::*;

use super::*;
use crate::bits::{Bitmap, Bits};

fn both() -> [Isa; 2] {
    [Isa::detect(), Isa::PORTABLE]
}

/// Miri is about a thousand times slower.
fn rounds(usual: usize) -> usize {
    if cfg!(miri) { usual / 50 } else { usual }
}

fn random_bytes(rng: &mut StdRng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.random()).collect()
}

fn random_bits(rng: &mut StdRng, len: usize) -> Vec<bool> {
    let share = *[0.0, 0.03, 0.5, 0.97, 1.0].choose(rng).unwrap();
    (0..len).map(|_| rng.random_bool(share)).collect()
}

fn bitmap(bits: &[bool]) -> Bitmap {
    bits.iter().copied().collect()
}

#[test]
fn the_portable_kernels_can_be_pinned() {
    #[cfg(target_arch = "x86_64")]
    let capable = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2");
    #[cfg(not(target_arch = "x86_64"))]
    let capable = cfg!(target_arch = "aarch64");
    let is_asked_for = cfg!(debug_assertions) && std::env::var_os("COLFMT_PORTABLE").is_some();
    let pinned = cfg!(miri) || is_asked_for;
    assert_eq!(Isa::detect().simd().is_some(), capable && !pinned);
}

#[test]
fn unpacking_agrees_with_reading_bit_by_bit() {
    let mut rng = StdRng::seed_from_u64(1);
    for width in (0..=64).cycle().take(rounds(65 * 12).max(65)) {
        let (first, count) = (rng.random_range(0..40), rng.random_range(0..200));
        let bytes = random_bytes(&mut rng, usize::div_ceil((first + count) * width, 8));
        let bit = |at: usize| u64::from(bytes[at / 8] >> (at % 8) & 1);
        let value = |index: usize| (0..width).map(|b| bit(index * width + b) << b).sum::<u64>();
        assert!((first..first + count).all(|i| unpack_one(&bytes, width, i) == value(i)));
        for isa in both().into_iter().filter(|_| width <= 32) {
            let mut out = vec![u32::MAX; count];
            isa.run(|isa| unpack(isa, &bytes, width, first, &mut out));
            assert!(out.into_iter().map(u64::from).eq((first..first + count).map(value)));
        }
    }
}

#[test]
fn expanding_zeroes_the_nulls_and_compressing_undoes_it() {
    fn check<const WIDTH: usize>(rng: &mut StdRng) {
        let len = rng.random_range(0..400);
        let valid = random_bits(rng, len);
        let slots: Vec<[u8; WIDTH]> = (0..len).map(|_| rng.random()).collect();
        let mut values = slots.iter().copied();
        let place = |&valid: &bool| if valid { values.next().unwrap() } else { [0; WIDTH] };
        let expected: Vec<[u8; WIDTH]> = valid.iter().map(place).collect();
        for isa in both() {
            let mut actual = slots.clone();
            select::expand_with(isa, &mut actual, bitmap(&valid).words());
            assert_eq!(actual, expected);
            let kept = select::compress_with(isa, &mut actual, bitmap(&valid).bits());
            assert_eq!(actual[..kept], slots[..len - values.len()]);
        }
        let mut picked = vec![[0; WIDTH]; len];
        let (all, out) = (expected.as_flattened(), picked.as_flattened_mut());
        let kept = pick_bytes(all, WIDTH, bitmap(&valid).bits(), out);
        assert_eq!(picked[..kept], slots[..len - values.len()]);
        let mut actual = slots.clone();
        expand_bytes(actual.as_flattened_mut(), WIDTH, bitmap(&valid).words());
        assert_eq!(actual, expected);
        let kept = compress_bytes(actual.as_flattened_mut(), WIDTH, bitmap(&valid).bits());
        assert_eq!(actual[..kept], slots[..len - values.len()]);
    }
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..rounds(100) {
        for check in [check::<1>, check::<4>, check::<5>, check::<8>, check::<16>, check::<17>] {
            check(&mut rng);
        }
    }
}

#[test]
fn gathering_refuses_an_index_outside_the_dictionary() {
    let mut out = [0; 3];
    gather(&[10, 20], &[1, 0, 1], &mut out).unwrap();
    assert_eq!(out, [20, 10, 20]);
    assert!(gather(&[10, 20], &[1, 2, 1], &mut out).is_err());
    assert!(gather(&[], &[0, 0, 0], &mut out).is_err());
}

#[test]
fn interleaving_takes_one_byte_from_each_stream() {
    let mut rng = StdRng::seed_from_u64(3);
    for (width, isa) in (1..=rounds(17).max(8)).flat_map(|width| both().map(|isa| (width, isa))) {
        let (stride, first) = (rng.random_range(600..1300), rng.random_range(0..50));
        let streams = random_bytes(&mut rng, stride * width);
        let mut out = vec![0; (stride - first) * width];
        interleave::interleave_with(isa, &streams, stride, width, first, &mut out);
        let expected = (0..out.len()).map(|at| streams[at % width * stride + first + at / width]);
        assert!(out.iter().copied().eq(expected));
    }
}

#[test]
fn extracting_and_depositing_bits_agree_with_their_portable_twins() {
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..rounds(2000) {
        let (word, mask) = (rng.random(), bitmap(&random_bits(&mut rng, 64)).words()[0]);
        let [fast, plain] = both().map(|isa| (isa.extract(word, mask), isa.deposit(word, mask)));
        assert_eq!(fast, plain);
        let flags = std::array::from_fn(|bit| (word >> bit) as u8 & 1);
        assert_eq!(both().map(|isa| isa.flag_bits(&flags)), [word; 2]);
        assert_eq!(Isa::PORTABLE.deposit(plain.0, mask), word & mask);
    }
}

#[test]
fn mask_kernels_agree_with_lists_of_booleans() {
    let mut rng = StdRng::seed_from_u64(5);
    for _ in 0..rounds(300) {
        let (skip, len) = (rng.random_range(0..70), rng.random_range(0..500));
        let (padded, marks) = (random_bits(&mut rng, skip + len), random_bits(&mut rng, len));
        let (whole, plain) = (bitmap(&padded), &padded[skip..]);
        let bits: Bits = whole.bits().slice(skip, len);
        let set: Vec<usize> = (0..len).filter(|&at| plain[at]).collect();
        assert_eq!(count_ones(bits), set.len());
        assert_eq!(bits.last_one(), set.last().copied());
        assert_eq!(bits.ones().collect::<Vec<_>>(), set);
        let rank = rng.random_range(0..=len);
        assert_eq!(select_one(bits, rank), set.get(rank).copied().ok_or(set.len()));

        let mut joined = bitmap(&marks);
        joined.extend(bits);
        joined.push_run(true, rank);
        assert_eq!(joined, bitmap(&[&marks, plain, &vec![true; rank]].concat()));

        let marked: Vec<usize> = (0..len).filter(|&at| marks[at]).collect();
        let mut extracted = Bitmap::default();
        extract_bits(bits, bitmap(&marks).bits(), &mut extracted);
        assert_eq!(extracted, marked.iter().map(|&at| plain[at]).collect());

        let mut offsets = vec![0; marked.len()];
        let total = ranks(bitmap(&marks).words(), bitmap(plain).words(), &mut offsets, |n| n);
        let expected = marked.iter().map(|&at| set.partition_point(|&one| one < at));
        assert!(total == set.len() && offsets.into_iter().eq(expected));
    }
}

#[test]
fn strings_are_joined_and_checked_as_if_one_by_one() {
    let mut rng = StdRng::seed_from_u64(6);
    for _ in 0..rounds(600) {
        let alphabet = *[&['a'][..], &['a', 'é', '列', '🦀']].choose(&mut rng).unwrap();
        let text: String = (0..400).map(|_| *alphabet.choose(&mut rng).unwrap()).collect();
        let (source, longest) = (text.as_bytes(), *[3, 14, 30, 200].choose(&mut rng).unwrap());
        let (mut spans, mut start) = (Vec::new(), 0);
        while spans.len() < 3 && start + longest + 2 < source.len() as u32 {
            spans.push(Span { start, len: rng.random_range(0..=longest) });
            start = spans[spans.len() - 1].end() as u32 + rng.random_range(0..2);
        }
        let strings: Vec<&[u8]> = spans.iter().map(|span| span.of(source)).collect();
        let valid = strings.iter().all(|string| str::from_utf8(string).is_ok());
        assert_eq!(check_utf8(source, &spans).is_ok(), valid);
        let (total, longest) = measure(&spans);
        let mut out = vec![0; total + CONCATENATE_SLACK];
        concatenate(source, &spans, longest, &mut out);
        assert_eq!(out[..total], strings.concat());
    }
}
