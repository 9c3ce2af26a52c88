//! The decoders on bytes worked out from the specification. Random data from another writer goes
//! through them in `colfmt-arrow`'s tests.

use rand::prelude::*;

use super::*;
use crate::Result;
use crate::bits::Bitmap;
use crate::kernels::Span;
use crate::metadata::{Encoding, PhysicalType};

/// Blocks of 8 values in 1 miniblock: 7, 5, 3, 1, 2, 3, 4, 5.
const DELTAS: [u8; 8] = [8, 1, 8, 14, 3, 2, 0b1100_0000, 0b0011_1111];

fn fixed(
    encoding: Encoding,
    physical_type: PhysicalType,
    page: &[u8],
    count: usize,
) -> Result<Vec<u8>> {
    let mut out = vec![0; count * physical_type.width().unwrap()];
    FixedDecoder::new(encoding, physical_type, page, count)?.decode(page, &mut out).map(|()| out)
}

fn strings(encoding: Encoding, page: &[u8], count: usize) -> Result<Vec<Vec<u8>>> {
    let mut decoder = ByteArrayDecoder::new(encoding, page)?;
    let mut span = [Span::default()];
    (0..count)
        .map(|_| decoder.decode(page, &mut span).map(|s| span[0].of(s.source).to_vec()))
        .collect()
}

#[test]
fn hybrid_reads_packed_and_repeated_runs_and_an_unfilled_last_group() {
    let page = [3, 3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 6, 5, 3, 0b0001_1010];
    let (mut decoder, mut out) = (hybrid::Decoder::for_indices(&page).unwrap(), [0; 11]);
    decoder.skip(&page, 2).unwrap();
    decoder.decode(&page, &mut out).unwrap();
    assert_eq!(out, [2, 3, 4, 5, 6, 7, 5, 5, 5, 2, 3]);
    assert!(decoder.decode(&page, &mut [0]).is_err());
}

#[test]
fn deltas_add_up() {
    let out = fixed(Encoding::DeltaBinaryPacked, PhysicalType::Int32, &DELTAS, 8).unwrap();
    assert_eq!(out, [7, 5, 3, 1, 2, 3, 4, 5].map(i32::to_le_bytes).concat());
    assert!(fixed(Encoding::DeltaBinaryPacked, PhysicalType::Int32, &DELTAS, 9).is_err());
}

#[test]
fn int32_deltas_may_take_33_bits_as_duckdb_writes_them() {
    let (min, span) = (i64::from(i32::MIN), i64::from(u32::MAX));
    let mut page = vec![8, 1, 3];
    [min, -span].into_iter().for_each(|number| crate::varint::write_signed(number, &mut page));
    page.push(33);
    page.extend((2 * span as u128).to_le_bytes());
    let out = fixed(Encoding::DeltaBinaryPacked, PhysicalType::Int32, &page, 3).unwrap();
    assert_eq!(out, [i32::MIN, i32::MAX, i32::MIN].map(i32::to_le_bytes).concat());
}

#[test]
fn prefixes_come_from_the_value_before() {
    let (prefixes, lengths) = ([8, 1, 2, 0, 4, 0], [8, 1, 2, 8, 3, 0]);
    let page = [&prefixes[..], &lengths, b"axisle"].concat();
    assert_eq!(strings(Encoding::DeltaByteArray, &page, 2).unwrap(), [b"axis", b"axle"]);
    assert_eq!(
        strings(Encoding::DeltaLengthByteArray, &page[6..], 2).unwrap(),
        [&b"axis"[..], b"le"]
    );
}

#[test]
fn alp_scales_its_integers_and_patches_its_exceptions() {
    let mut page = vec![0, 0, 3, 3, 0, 0, 0, 4, 0, 0, 0, 1, 0, 1, 0];
    page.extend(
        [&(-5_i64).to_le_bytes()[..], &[8, 0, 0, 30, 1, 0], &f64::NAN.to_le_bytes()].concat(),
    );
    let out = fixed(Encoding::Alp, PhysicalType::Double, &page, 3).unwrap();
    assert_eq!(out, [-0.5, f64::NAN, 2.5].map(f64::to_le_bytes).concat());
}

#[test]
fn random_bytes_give_values_or_an_error() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut accepted = 0;
    for round in 0..20_000 {
        let mut page = [&DELTAS[..], &[0, 0, 3, 9, 0, 0, 0, 8, 0, 0, 0]][round % 2].to_vec();
        page.extend((0..rng.random_range(0..60)).map(|_| rng.random_range(0..9_u8)));
        *page.choose_mut(&mut rng).unwrap() = rng.random();
        let (encoding, count) =
            (Encoding::from_code(rng.random_range(0..11)), rng.random_range(0..20));
        let types = [PhysicalType::Int64, PhysicalType::Float, PhysicalType::FixedLenByteArray(3)];
        let outcomes = [
            fixed(encoding, *types.choose(&mut rng).unwrap(), &page, count).is_ok(),
            strings(encoding, &page, count).is_ok(),
            BooleanDecoder::new(encoding)
                .and_then(|mut decoder| decoder.decode(&page, count, &mut Bitmap::default()))
                .is_ok(),
        ];
        accepted += outcomes.into_iter().filter(|&ok| ok).count();
    }
    assert!((1000..50_000).contains(&accepted), "{accepted}");
}
