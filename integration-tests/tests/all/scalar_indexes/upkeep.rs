//! Building within limits, and following the table.

use std::sync::Mutex;
use std::time::Duration;

use super::*;

#[test]
fn a_build_that_spills_gives_the_same_index_and_reports_its_progress() {
    let (folder, table) = table(rows(0..60_000).project(&[0, 2]).unwrap());
    let plain = table.dataset().unwrap();
    for (column, kind, sql) in [("f", BTree, "f = 1"), ("id", Bitmap, "id = 59999")] {
        let stages = Arc::new(Mutex::new(Vec::new()));
        let heard = stages.clone();
        let options = IndexOptions::new().index_type(kind).memory_limit(1);
        let options = options.progress(move |stage, done, total| {
            heard.lock().unwrap().extend((done == total).then(|| stage.to_owned()));
            Ok(())
        });
        table.create_index(column, options).unwrap();
        assert_eq!(*stages.lock().unwrap(), ["reading", "writing"]);
        assert_finds(&table.dataset().unwrap(), &plain, sql);
    }
    assert!(problems(folder.path()).is_empty());
}

#[test]
fn an_index_of_no_rows_is_extended_and_compaction_keeps_it_covering() {
    let (_folder, table) = table(rows(0..0));
    let columns = [("n", BTree), ("word", Bitmap), ("tags", LabelList)];
    columns.iter().for_each(|it| index(&table, it.0, it.1));
    table.append(stream(rows(0..100))).unwrap();
    for index in table.indexes().unwrap() {
        assert_eq!(table.extend_index(&index.name, IndexOptions::new()).unwrap().rows_indexed, 100);
    }
    table.append(stream(rows(100..110))).unwrap();
    assert_eq!(table.compact().unwrap().outdated_indexes, [""; 0]);
    assert!(table.indexes().unwrap().iter().all(|index| index.rows_indexed == 110));
}

#[test]
fn a_purge_leaves_no_deleted_value_in_an_index() {
    const SECRET: &str = "a-secret-value";
    for (kind, is_filled) in [(BTree, false), (Bitmap, false), (BTree, true), (Bitmap, true)] {
        let (folder, table) = table(rows(0..30));
        table
            .update(&format!("word = '{SECRET}'"), filter("id < 10 AND word IS NOT NULL"))
            .unwrap();
        table.compact().unwrap();
        index(&table, "word", kind);
        let has_secret = || {
            let read = |path| Dataset::open(path).unwrap().scan().batches().unwrap();
            let mut batches = index_files(folder.path()).into_iter().flat_map(read);
            batches.any(|it| {
                it.unwrap().column(0).as_string::<i32>().iter().any(|it| it == Some(SECRET))
            })
        };
        assert!(has_secret());
        // That takes the fragment out of the index's entry, but not out of its files.
        if is_filled {
            table
                .backfill(<_>::default())
                .fill_column_by_expression("word", &"'filled'".parse().unwrap())
                .unwrap();
        }
        table.delete(filter("id < 10")).unwrap();
        let done = table.compact_with(CompactOptions::new().purge(true)).unwrap();
        assert_eq!(done.dropped_indexes, [""; 0]);
        table.cleanup(Duration::ZERO).unwrap();
        assert!(!has_secret(), "{kind}, filled: {is_filled}");
        let [index] = &table.indexes().unwrap()[..] else { panic!("the index is gone") };
        assert_eq!((index.index_type, index.rows_indexed), (Some(kind), 20));
        assert_eq!(
            table.compact_with(CompactOptions::new().purge(true)).unwrap().version,
            done.version
        );
    }
}
