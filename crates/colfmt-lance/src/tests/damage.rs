use colfmt_common::ErrorKind;
use rand::prelude::*;

use super::reads::Watched;
use super::*;

/// Every array that comes out is validated in full, and every error has to name the file.
fn read_all(bytes: Vec<u8>) -> Result<()> {
    let outcome = open(Watched::new(bytes.into())).and_then(|file| {
        let rows = file.rows().min(1000);
        read(&file, &Selection::from_rows(rows, [rows / 2]), 1)?;
        read(&file, &Selection::all(rows), 100).map(drop)
    });
    outcome.inspect_err(|error| assert_eq!(error.file(), Some("watched.lance"), "{error}"))
}

#[test]
fn a_changed_byte_gives_an_error_or_valid_arrays() {
    let seeds = std::env::var("COLFMT_DAMAGE_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[3, 20, 150].choose(rng).unwrap();
        let whole = write(&random::batch(rng, count, true)).to_vec();
        for _ in 0..40 {
            let (mut bytes, start) = (
                whole.clone(),
                whole.len().saturating_sub(*[600, usize::MAX].choose(rng).unwrap()),
            );
            bytes[rng.random_range(start..whole.len())] ^=
                [1, 2, 0x10, 0x40, 0x80, 0xff].choose(rng).unwrap();
            refused += u64::from(read_all(bytes).is_err());
        }
    }
    assert!(refused > seeds * 5, "only {refused} were refused");
}

#[test]
fn a_file_that_is_cut_short_or_of_another_version_says_so() {
    let whole = write(&random::batch(&mut StdRng::seed_from_u64(1), 10, true)).to_vec();
    for length in [0, 39, whole.len() - 1] {
        assert!(read_all(whole[..length].to_vec()).unwrap_err().to_string().contains("cut short"));
    }
    for (numbers, name) in [([2, 0, 3, 0], "version 2.3"), ([0, 0, 2, 0], "version 0.1")] {
        let error = read_all([&whole[..whole.len() - 8], &numbers, b"LANC"].concat()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(name),
            "{error}"
        );
    }
}
