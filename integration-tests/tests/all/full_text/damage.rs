//! Index files are input like any other.

use super::*;
use crate::search::damage::mutated;

#[test]
fn a_damaged_index_gives_an_error_or_the_right_rows() {
    let rng = &mut StdRng::seed_from_u64(3);
    let (folder, table) = table(rows(0..260));
    table.create_index("text", full_text().positions(true)).unwrap();
    let search = || -> colfmt::Result<_> {
        let dataset = Dataset::open(folder.path())?;
        let search = dataset.search_text("text", "river stone").columns(["id"]).k(300);
        Ok([search.run()?, search.matching(Match::Phrase).run()?])
    };
    let expected = search().unwrap();
    for path in index_files(folder.path()) {
        let sound = std::fs::read(&path).unwrap();
        let mut refused = 0;
        for _ in 0..150 {
            std::fs::write(&path, mutated(&sound, rng)).unwrap();
            match search() {
                Ok(found) => assert_eq!(found, expected, "{path:?}"),
                Err(error) => {
                    assert!(error.to_string().contains("_indices"), "{error}");
                    refused += 1;
                }
            }
        }
        std::fs::write(&path, sound).unwrap();
        assert!(refused > 20, "{refused} of {path:?} were refused");
    }
}

#[test]
fn verification_finds_an_index_of_other_text() {
    for with_positions in [false, true] {
        // With positions, the order of the words is enough.
        let other = if with_positions { "fern owl" } else { "owl yak" };
        let [(ours, _), (theirs, _)] = ["owl fern", other].map(|last| {
            let made = table(with_ids(0, Arc::new(StringArray::from(vec!["moss", last]))));
            made.1.create_index("text", full_text().positions(with_positions)).unwrap();
            made
        });
        assert_eq!(problems(ours.path()), [""; 0]);
        for (from, to) in index_files(theirs.path()).iter().zip(index_files(ours.path())) {
            std::fs::copy(from, to).unwrap();
        }
        assert!(problems(ours.path()).contains(&"text-index".into()));
    }
}
