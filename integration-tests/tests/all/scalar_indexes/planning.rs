//! When an index is used, and what is said about that.

use super::*;

/// `id` has 18 pages, and so a level above them.
fn large() -> (TempDir, Table, Dataset) {
    let (folder, table) = table(rows(0..70_000).project(&[0, 1, 2]).unwrap());
    let plain = table.dataset().unwrap();
    (folder, table, plain)
}

#[test]
fn a_large_table_uses_an_index_only_for_few_rows() {
    let (_folder, table, plain) = large();
    [("id", BTree), ("f", BTree), ("n", Bitmap)].iter().for_each(|it| index(&table, it.0, it.1));
    table.delete(filter("id IN (4095, 9000)")).unwrap();
    let indexed = table.dataset().unwrap();

    let (found, metrics) = find(&indexed, "id IN (0, 4095, 4096, 65536, 69999, 70000)");
    assert_eq!(found, [0, 4096, 65_536, 69_999]);
    assert_eq!(Vec::from_iter(metrics.indexes()), [("id_idx", IndexUse::Used(4))]);
    assert!(metrics.to_string().contains("Found 4 rows through the index id_idx"), "{metrics}");

    let (found, metrics) = find(&indexed, "id > 9000");
    assert_eq!(found.len(), 60_999);
    assert!(metrics.to_string().contains("Passed over the index id_idx: so many"), "{metrics}");

    // The NaNs with a sign lie in the first pages, and the others in the last.
    for sql in ["f = 'NaN' AND id > 9000", "f = 1 AND id > 9000", "n = 3 AND id > 9000"] {
        assert_eq!(find(&indexed, sql).0, find(&plain, sql).0, "{sql}");
    }
    assert!(uses_index(&find(&indexed, "f = 1").1));

    // An exact answer needs no column, and a second look-up no file.
    let count = indexed.scan().filter(filter("n = 3"));
    assert_eq!(count.count().unwrap(), count.count().unwrap());
    assert_eq!(count.metrics().bytes_read(), 0, "{}", count.metrics());
    let first = indexed.scan().filter(filter("n = 3")).limit(1);
    assert_eq!(first.count().unwrap(), 1);
}

#[test]
fn an_index_that_cannot_help_is_named_with_the_reason() {
    let (_folder, table) = table(rows(0..50));
    index(&table, "n", BTree);
    index(&table, "tags", LabelList);
    let dataset = table.dataset().unwrap();
    for (sql, reason) in [
        ("n = 1 OR word = 'a'", "n_idx: the test of its column can fail, or depends"),
        ("100 // (n + 1) = 5", "n_idx: the test of its column can fail"),
        ("tags IS NULL", "tags_idx: it serves only tests for items"),
    ] {
        let report = find(&dataset, sql).1.to_string();
        assert!(report.contains(reason), "{report}");
    }
    assert_eq!(find(&dataset, "word = 'a'").1.indexes().count(), 0);
    let failing = dataset.scan().filter(filter("n = 0 AND 1 // n = 1"));
    assert!(failing.count().unwrap_err().to_string().contains("zero"));
}

#[test]
fn each_of_several_tables_and_each_part_of_a_scan_uses_its_indexes() {
    let [(first, a), (second, b)] = [0..40, 40..100].map(|ids| table(rows(ids)));
    let open = || Dataset::open(vec![first.path(), second.path()]).unwrap();
    let plain = open();
    index(&a, "n", Bitmap);
    index(&b, "n", BTree);
    assert_finds(&open(), &plain, "n < 4");
    let parts = open().scan().filter(filter("n < 4")).split(3).unwrap();
    let found: Vec<_> = parts.iter().flat_map(|part| try_ids(part).unwrap()).collect();
    assert_eq!(found, find(&plain, "n < 4").0);
    assert!(parts.iter().all(|part| uses_index(&part.metrics())));
}

#[test]
fn changes_find_their_rows_through_an_index() {
    let (folder, table) = table(rows(0..50));
    let first = folder.path().join("data").read_dir().unwrap().next().unwrap().unwrap().path();
    table.append(stream(rows(50..100))).unwrap();
    index(&table, "id", BTree);
    // Only a change that reads none of these rows can do without their file.
    std::fs::remove_file(first).unwrap();
    assert_eq!(table.delete(filter("id = 60")).unwrap().rows_deleted, 1);
    assert_eq!(table.update("n = 1", filter("id = 61")).unwrap().rows_updated, 1);
    let upserted = table.upsert(stream(rows(59..63)), ["id"]).unwrap();
    assert_eq!((upserted.rows_updated, upserted.rows_added), (3, 1));
    assert_eq!(table.delete(filter("n = 1")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn the_filter_of_a_search_uses_an_index() {
    let points = (0..50).map(|x| Some([Some(x as f32)]));
    let points = FixedSizeListArray::from_iter_primitive::<types::Float32Type, _, _>(points, 1);
    let columns = [("id", rows(0..50)["id"].clone()), ("vector", Arc::new(points) as ArrayRef)];
    let (_folder, table) = table(RecordBatch::try_from_iter(columns).unwrap());
    index(&table, "id", BTree);
    let search = table.dataset().unwrap().search("vector", &[9.0]).filter(filter("id IN (3, 40)"));
    let explained = search.explain().unwrap();
    assert!(explained.contains("Found 2 rows through the index id_idx"), "{explained}");
    assert_eq!(search.run().unwrap()["id"].as_primitive::<Int64Type>().values(), &[3, 40]);
}

#[test]
fn what_cannot_be_indexed_is_refused() {
    let (_folder, table) = table(rows(0..5));
    let of = |kind| IndexOptions::new().index_type(kind);
    for (column, options, cause) in [
        ("tags", of(BTree), "a label-list one can"),
        ("n", IndexOptions::new(), "for filters or keywords, pass"),
        ("n", of(LabelList), "needs lists"),
        ("point", of(Bitmap), "cannot hold Struct"),
        ("n", of(BTree).partitions(2), "no metric and no partitions"),
    ] {
        let error = table.create_index(column, options).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause),
            "{error}"
        );
    }
}
