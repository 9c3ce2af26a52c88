//! The stored forms of row ids.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::runs::{RowIds, encode_ids};
use crate::versioned::messages::Fragment;

fn decode(stored: &[u8], stored_rows: u64) -> colfmt_common::Result<Vec<u64>> {
    let row_ids = Some(stored.to_vec().into());
    let ids = RowIds::decode(&Fragment { stored_rows, row_ids, ..Fragment::default() })?;
    Ok((0..stored_rows as u32).map(|offset| ids.get(offset)).collect())
}

fn random_ids(rng: &mut StdRng) -> Vec<u64> {
    let longest_step = [1, 2, 40, 3000, 1 << 40][rng.random_range(0..5)];
    let step_chance = [0.002, 0.1, 1.0][rng.random_range(0..3)];
    let mut id = rng.random_range(0..1 << 20);
    let mut ids = Vec::new();
    for _ in 0..rng.random_range(1..1500) {
        id += if rng.random_bool(step_chance) { rng.random_range(1..=longest_step) } else { 1 };
        ids.push(id);
    }
    let middle = ids.len() / 2;
    match rng.random_range(0..4) {
        0 => ids.shuffle(rng),
        1 => ids.rotate_left(middle),
        _ => {}
    }
    ids
}

#[test]
fn a_bitmap_has_its_first_id_in_the_lowest_bit() {
    // pylance's bytes for the ids 3 and 5.
    let stored = b"\x0a\x09\x1a\x07\x08\x03\x10\x06\x1a\x01\x05";
    assert_eq!(decode(stored, 2).unwrap(), [3, 5]);
    assert_eq!(encode_ids(&[3, 5]), stored[..]);
}

#[test]
fn any_ids_come_back_and_dense_ones_take_little_room() {
    let mut rng = StdRng::seed_from_u64(0);
    for _ in 0..200 {
        let ids = random_ids(&mut rng);
        assert_eq!(decode(&encode_ids(&ids), ids.len() as u64).unwrap(), ids);
    }
    let with_holes: Vec<_> = (0..100_000).filter(|id| id % 10_000 != 7).collect();
    assert!(encode_ids(&with_holes).len() < 100);
}

#[test]
fn damaged_ids_are_refused_or_as_many_as_the_rows() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut refusals = 0;
    for _ in 0..600 {
        let ids = random_ids(&mut rng);
        let mut stored = encode_ids(&ids).to_vec();
        let at = rng.random_range(0..stored.len().min(24));
        stored[at] ^= 1 << rng.random_range(0..8);
        if let Err(error) = decode(&stored, ids.len() as u64) {
            assert!(error.to_string().contains("the row ids of fragment 0"), "{error}");
            refusals += 1;
        }
    }
    assert!(refusals > 300, "{refusals}");
}
