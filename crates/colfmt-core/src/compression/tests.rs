//! The decoders against the codecs' own libraries.

use std::io::Write;

use rand::prelude::*;

use super::*;
use crate::ErrorKind;
use crate::metadata::Codec;

/// Noise, runs, short periods and far repeats, which between them use every Snappy element.
fn compressible(rng: &mut StdRng, len: usize) -> Vec<u8> {
    let mut data = vec![rng.random()];
    while data.len() < len {
        let count = 1 << rng.random_range(0..9);
        let count = rng.random_range(0..=count);
        if rng.random() {
            data.extend((0..count).map(|_| rng.random::<u8>()));
        } else {
            let reach = data.len().min(1 << rng.random_range(0..17));
            let offset = rng.random_range(1..=reach);
            (0..count).for_each(|_| data.push(data[data.len() - offset]));
        }
    }
    data.truncate(len);
    data
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn hadoop(data: &[u8]) -> Vec<u8> {
    let size = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes().to_vec();
    let block = |plain| {
        let stored = lz4_flex::block::compress(plain);
        [size(&stored), stored].concat()
    };
    let frame = |plain: &'_ [u8]| size(plain);
    data.chunks(3000)
        .flat_map(|plain| frame(plain).into_iter().chain(plain.chunks(2000).flat_map(block)))
        .collect()
}

fn every_form(data: &[u8]) -> Vec<(Codec, Vec<u8>)> {
    let (front, back) = data.split_at(data.len() / 3);
    let mut brotli = brotli::CompressorWriter::new(Vec::new(), 4096, 1, 18);
    brotli.write_all(data).unwrap();
    let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
    frame.write_all(data).unwrap();
    vec![
        (Codec::Uncompressed, data.to_vec()),
        (Codec::Snappy, snap::raw::Encoder::new().compress_vec(data).unwrap()),
        (Codec::Zstd, zstd::bulk::compress(data, 1).unwrap()),
        (Codec::Gzip, [gzip(front), gzip(back)].concat()),
        (Codec::Brotli, brotli.into_inner()),
        (Codec::Lz4Raw, lz4_flex::block::compress(data)),
        (Codec::Lz4, lz4_flex::block::compress(data)),
        (Codec::Lz4, hadoop(data)),
        (Codec::Lz4, frame.finish().unwrap()),
    ]
}

#[test]
fn every_codec_restores_the_data_and_refuses_another_size() {
    let mut rng = StdRng::seed_from_u64(1);
    for len in [1, 70, 500, 9000, 70_000] {
        let data = compressible(&mut rng, len);
        for (codec, stored) in every_form(&data) {
            let mut out = vec![0; len + 1];
            check_expansion(codec, stored.len(), len).unwrap();
            assert!(decompress(codec, &stored, &mut out).is_err(), "{codec}");
            assert!(decompress(codec, &stored, &mut out[..len - 1]).is_err(), "{codec}");
            decompress(codec, &stored, &mut out[..len]).unwrap();
            assert_eq!(out[..len], data, "{codec}");
        }
    }
}

#[test]
fn the_most_compressible_data_is_within_the_expansion_bound() {
    for (codec, stored) in every_form(&vec![0; 1 << 20]) {
        check_expansion(codec, stored.len(), 1 << 20).unwrap();
    }
    assert!(check_expansion(Codec::Snappy, 100, 1 << 30).is_err());
}

/// Little-endian numbers of one width, which grow by small steps.
fn rising(rng: &mut StdRng, len: usize) -> Vec<u8> {
    let width = rng.random_range(4..=8);
    let max_step = 1 << rng.random_range(0..28);
    let first: u64 = rng.random();
    let step = |value: &u64| Some(value.wrapping_add(rng.random_range(0..=max_step)));
    let values = std::iter::successors(Some(first), step);
    values.flat_map(|value| value.to_le_bytes().into_iter().take(width)).take(len).collect()
}

/// Text with a small vocabulary, whose copies are short and come from afar.
fn words(rng: &mut StdRng, len: usize) -> Vec<u8> {
    let mut word = || Vec::from_iter((0..rng.random_range(2..30)).map(|_| rng.random::<u8>()));
    let vocabulary: Vec<_> = (0..40).map(|_| word()).collect();
    vocabulary.choose_iter(rng).unwrap().flatten().copied().take(len).collect()
}

#[test]
fn snappy_agrees_with_the_snap_crate_also_on_damaged_streams() {
    let mut rng = StdRng::seed_from_u64(2);
    for round in 0..if cfg!(miri) { 12 } else { 3000 } {
        let len = rng.random_range(1..if round % 50 < 4 { 20_000 } else { 1500 });
        let data = [compressible, rising, words, words][round % 4](&mut rng, len);
        let mut stored = snap::raw::Encoder::new().compress_vec(&data).unwrap();
        for _ in 0..round % 3 {
            *stored.choose_mut(&mut rng).unwrap() = rng.random();
        }
        let (mut ours, mut theirs) = (vec![0; len], vec![0; len]);
        let accepted = snap::raw::Decoder::new().decompress(&stored, &mut theirs) == Ok(len);
        assert_eq!(decompress(Codec::Snappy, &stored, &mut ours).is_ok(), accepted);
        assert!(!accepted || ours == theirs);

        let (mut front, wanted) = (vec![0; len], rng.random_range(0..len));
        let outcome = decompress_prefix(Codec::Snappy, &stored, &mut front, wanted);
        assert!(!accepted || outcome.is_ok() && front[..wanted] == theirs[..wanted]);
    }
}

#[test]
fn snappy_stays_within_a_page_that_its_densest_elements_overrun() {
    for size in (200..6000).step_by(if cfg!(miri) { 1999 } else { 37 }) {
        let mut stored = Vec::new();
        crate::varint::write(size as u64, &mut stored);
        stored.push(59 << 2);
        stored.extend(1..=60);
        (0..200).for_each(|_| stored.extend([63 << 2 | 2, 60, 0]));
        let mut out = vec![0; size + 256];
        assert!(decompress(Codec::Snappy, &stored, &mut out[..size]).is_err());
        assert_eq!(out[size..], [0; 256]);
    }
}

#[test]
fn lzo_is_refused_by_name() {
    let error = decompress(Codec::Lzo, &[0], &mut [0]).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("LZO"));
}
