//! One page's bytes, for one of Parquet's codecs or encodings.
//!
//! ```text
//! input   decoder (u8) | its parameter (u8) | count of values or bytes (u16) | page
//! ```
//!
//! Snappy must agree with the `snap` crate. A decoder that skips must give what one that does not
//! gives after the same values.

use colfmt_core::Result;
use colfmt_core::bits::Bitmap;
use colfmt_core::compression::decompress;
use colfmt_core::encoding::{BooleanDecoder, ByteArrayDecoder, FixedDecoder, hybrid};
use colfmt_core::kernels::Span;
use colfmt_core::levels::Levels;
use colfmt_core::metadata::{Codec, Encoding, PhysicalType};

/// Each decodes `count` values but for the first `skipped`.
type Decode = fn(&[u8], u8, usize, usize) -> Result<Vec<Vec<u8>>>;

/// Whether the page was decoded.
pub fn run(input: &[u8]) -> bool {
    let &[decoder, parameter, low, high, ref page @ ..] = input else { return false };
    let count = usize::from(u16::from_le_bytes([low, high]));
    let decode: Decode = match decoder % 8 {
        0 => return snappy(page),
        1 => return other_codec(page, parameter, count),
        2 => return levels(page, parameter.min(254), count),
        3 => indices,
        4 => booleans,
        5 => strings,
        _ => fixed,
    };
    let count = count % 2500;
    let all = decode(page, parameter, count, 0);
    let rest = decode(page, parameter, count, count / 3);
    all.map(|all| assert_eq!(all[count / 3..], rest.unwrap())).is_ok()
}

fn snappy(page: &[u8]) -> bool {
    let Ok(size @ ..=0x2_0000) = snap::raw::decompress_len(page) else { return false };
    // The guard shows a write past the end.
    let (mut ours, mut theirs) = (vec![0xaa; size + 256], vec![0; size]);
    let accepted = snap::raw::Decoder::new().decompress(page, &mut theirs).is_ok();
    assert_eq!(decompress(Codec::Snappy, page, &mut ours[..size]).is_ok(), accepted);
    assert!(!accepted || ours[..size] == theirs);
    assert_eq!(ours[size..], [0xaa; 256]);
    accepted
}

fn other_codec(page: &[u8], parameter: u8, size: usize) -> bool {
    let codecs = [Codec::Lz4, Codec::Lz4Raw, Codec::Zstd, Codec::Gzip, Codec::Brotli];
    decompress(codecs[usize::from(parameter) % codecs.len()], page, &mut vec![0; size]).is_ok()
}

fn levels(page: &[u8], max: u8, count: usize) -> bool {
    let both =
        [Levels::from_runs, Levels::from_bit_packed].map(|from| from(page, max, count % 2500));
    assert!(both.iter().flatten().flat_map(Levels::iter).all(|level| level <= max));
    both.iter().any(Result::is_ok)
}

fn encoding(parameter: u8) -> Encoding {
    use Encoding::*;
    let all =
        [Plain, Rle, DeltaBinaryPacked, DeltaLengthByteArray, DeltaByteArray, ByteStreamSplit, Alp];
    all[usize::from(parameter % 16) % all.len()]
}

fn indices(page: &[u8], _: u8, count: usize, skipped: usize) -> Result<Vec<Vec<u8>>> {
    let mut decoder = hybrid::Decoder::for_indices(page)?;
    let mut out = vec![0; count - skipped];
    decoder.skip(page, skipped)?;
    decoder.decode(page, &mut out)?;
    Ok(out.into_iter().map(|index| index.to_le_bytes().into()).collect())
}

fn booleans(page: &[u8], parameter: u8, count: usize, skipped: usize) -> Result<Vec<Vec<u8>>> {
    let mut decoder = BooleanDecoder::new(encoding(parameter))?;
    let mut out = Bitmap::default();
    decoder.skip(page, skipped)?;
    decoder.decode(page, count - skipped, &mut out)?;
    Ok((0..out.len()).map(|at| vec![out.bits().word_at(at) as u8 & 1]).collect())
}

fn strings(page: &[u8], parameter: u8, count: usize, skipped: usize) -> Result<Vec<Vec<u8>>> {
    let mut decoder = ByteArrayDecoder::new(encoding(parameter), page)?;
    let mut out = Vec::new();
    decoder.skip(page, skipped)?;
    while let left @ 1.. = count - skipped - out.len() {
        let mut spans = vec![Span::default(); left.min(300)];
        let found = decoder.decode(page, &mut spans)?;
        out.extend(spans[..found.count].iter().map(|span| span.of(found.source).to_vec()));
    }
    Ok(out)
}

fn fixed(page: &[u8], parameter: u8, count: usize, skipped: usize) -> Result<Vec<Vec<u8>>> {
    use PhysicalType::*;
    let (physical, width) = match usize::from(parameter / 16) {
        0 => (Int32, 4),
        1 => (Int64, 8),
        2 => (Float, 4),
        3 => (Double, 8),
        4 => (Int96, 12),
        other => (FixedLenByteArray(other - 4), other - 4),
    };
    let mut decoder = FixedDecoder::new(encoding(parameter), physical, page, count)?;
    let mut out = vec![0; (count - skipped) * width];
    decoder.skip(page, skipped)?;
    decoder.decode(page, &mut out)?;
    Ok(out.chunks(width).map(<[u8]>::to_vec).collect())
}
