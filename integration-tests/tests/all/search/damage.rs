//! Index files are input like any other.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn a_damaged_index_gives_an_error_or_true_distances() {
    let mut random = StdRng::seed_from_u64(7);
    for kind in KINDS {
        let (folder, table) = table(rows(0..400));
        table.create_index("vector", IndexOptions::new().index_type(kind).partitions(2)).unwrap();
        let mut refused = 0;
        for name in ["index.idx", "auxiliary.idx"] {
            let path = index_file(folder.path(), name);
            let sound = std::fs::read(&path).unwrap();
            for _ in 0..150 {
                std::fs::write(&path, mutated(&sound, &mut random)).unwrap();
                let search = Dataset::open(folder.path()).unwrap().search("vector", &vector(-1));
                match search.probes(2).ef(1).k(1).refine(2).run() {
                    Ok(found) => {
                        let id = found["id"].as_primitive::<Int64Type>().value(0);
                        let given = found["_distance"].as_primitive::<Float32Type>().value(0);
                        assert_eq!(
                            f64::from(given),
                            distance(Metric::L2, &vector(-1), &vector(id))
                        );
                    }
                    Err(error) => {
                        assert!(error.to_string().contains("_indices"), "{error}");
                        refused += 1;
                    }
                }
            }
            std::fs::write(&path, sound).unwrap();
        }
        assert!(refused > 50, "{refused} were refused");
    }
}

#[test]
fn a_table_whose_index_is_lost_can_be_searched_exactly_and_indexed_again() {
    let (folder, table) = table(rows(0..100));
    table.create_index("vector", IndexOptions::new()).unwrap();
    std::fs::remove_file(index_file(folder.path(), "index.idx")).unwrap();
    let search = table.dataset().unwrap().search("vector", &vector(1)).k(1);
    assert_refused(search.run(), ErrorKind::NotFound, "index.idx");
    assert_eq!(ids(search.exact(true)), [1]);
    table.create_index("vector", IndexOptions::new()).unwrap();
    assert_finds(&table.dataset().unwrap(), |search| search, Metric::L2, 0..100);
}

/// Half of the changes fall near the end, where the metadata is.
pub fn mutated(sound: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    let first = if random.random() { 0 } else { bytes.len().saturating_sub(1200) };
    let at = random.random_range(first..bytes.len());
    match random.random_range(0..8) {
        0 => bytes.truncate(at),
        1 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
        2 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0),
        3 | 4 => {
            let digit = bytes[at..].iter_mut().find(|byte| byte.is_ascii_digit());
            digit.into_iter().for_each(|byte| *byte = random.random_range(b'0'..=b'9'));
        }
        _ => bytes[at] ^= 1 << random.random_range(0..8),
    }
    bytes
}
