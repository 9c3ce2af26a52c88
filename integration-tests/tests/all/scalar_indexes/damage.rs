//! Index files are input like any other.

use super::*;

const CASES: [(&str, IndexType, &str); 3] = [
    ("n", BTree, "n IN (3, 11) OR n IS NULL"),
    ("word", Bitmap, "word <> 'a'"),
    ("tags", LabelList, "NOT list_contains(tags, 'ko')"),
];

#[test]
fn a_damaged_index_gives_an_error_or_the_right_rows() {
    let rng = &mut StdRng::seed_from_u64(7);
    for (column, kind, sql) in CASES {
        let (folder, table) = table(rows(0..300));
        let expected = find(&table.dataset().unwrap(), sql).0;
        index(&table, column, kind);
        let mut refused = 0;
        for path in index_files(folder.path()) {
            let sound = std::fs::read(&path).unwrap();
            for _ in 0..120 {
                std::fs::write(&path, crate::search::damage::mutated(&sound, rng)).unwrap();
                // A session of its own has nothing cached.
                let options = colfmt::OpenOptions::new().session(&colfmt::Session::new());
                match try_ids(&options.open(folder.path()).unwrap().scan().filter(filter(sql))) {
                    Ok(found) => assert_eq!(found, expected, "{kind}"),
                    Err(error) => {
                        let error = error.to_string();
                        assert!(error.contains("_indices") && error.contains("drop it"), "{error}");
                        refused += 1;
                    }
                }
            }
            std::fs::write(&path, sound).unwrap();
        }
        assert!(refused > 40, "{refused} were refused");
    }
}

/// The files of another index are sound by themselves, but have no checksums for this one.
#[test]
fn an_index_of_other_rows_gives_no_false_row_and_fails_verification() {
    for (column, kind, sql) in CASES {
        let backwards = UInt32Array::from_iter_values((0..100).rev());
        let backwards = arrow_select::take::take_record_batch(&rows(0..100), &backwards).unwrap();
        let [(ours, table), (theirs, other)] = [rows(0..100), backwards].map(table);
        let expected = find(&table.dataset().unwrap(), sql).0;
        [&table, &other].iter().for_each(|table| index(table, column, kind));
        for (from, to) in index_files(theirs.path()).iter().zip(index_files(ours.path())) {
            std::fs::copy(from, to).unwrap();
        }
        let dataset = table.dataset().unwrap();
        let (found, metrics) = find(&dataset, sql);
        assert!(uses_index(&metrics) && found.iter().all(|id| expected.contains(id)), "{kind}");
        let problems = problems(ours.path());
        assert_eq!(
            Vec::from_iter(problems.iter().map(|it| it.fault.to_string())),
            ["scalar-index"]
        );
    }
}
