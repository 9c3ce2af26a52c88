//! The log, tags, compaction, cleanup, and what they do to indexes.

use super::*;

fn covered(version: &TableVersion) -> Vec<Vec<u32>> {
    version.indexes().unwrap().iter().map(|index| index.fragments.iter().collect()).collect()
}

#[test]
fn the_log_has_each_versions_operation_rows_and_tags() {
    let (_temporary, store) = two_fragments();
    store.delete_rows(&filter("id < 3")).unwrap();
    store.tag("v1.0", &2.into()).unwrap();
    store.restore(&"v1.0".into()).unwrap();
    let line = |entry: VersionInfo| {
        assert!(entry.time.elapsed().unwrap() < WEEK);
        format!("{} {} {:?} {:?}", entry.operation, entry.rows, entry.row_change, entry.tags)
    };
    let log = || store.log().unwrap().into_iter().map(line).collect::<Vec<_>>();
    let expected = [
        "create 10 Some(10) []",
        "append 20 Some(10) [\"v1.0\"]",
        "delete 17 Some(-3) []",
        "restore 20 Some(3) []",
    ];
    assert_eq!(log(), expected);
    store.cleanup(Duration::ZERO, WEEK).unwrap();
    assert_eq!(log(), ["append 20 None [\"v1.0\"]", "restore 20 None []"]);
    assert_fails(store.snapshot(&1.into()), ErrorKind::NotFound, "has been cleaned up");
    assert_fails(store.snapshot(&9.into()), ErrorKind::NotFound, "the latest is 4");
}

#[test]
fn a_tag_is_a_plain_new_name() {
    let (_temporary, store) = two_fragments();
    for name in ["", "../x", "a/b", ".a", "a..b", "a.lock", "12", "modèle"] {
        assert_fails(store.tag(name, &Version::Latest), ErrorKind::InvalidInput, "tag");
    }
    store.tag("a", &1.into()).unwrap();
    assert_fails(store.tag("a", &2.into()), ErrorKind::AlreadyExists, "exists");
    store.delete_tag("a").unwrap();
    assert_fails(store.snapshot(&"a".into()), ErrorKind::NotFound, "no tag");
}

#[test]
fn compaction_merges_small_fragments_in_order_and_then_rests() {
    let (_temporary, store) = two_fragments();
    store.delete_rows(&filter("id = 0")).unwrap();
    let done = store.compact(&CompactOptions::new()).unwrap();
    assert_eq!((done.version, done.fragments_removed, done.fragments_added), (4, 2, 1));
    assert_eq!(batches(&latest(&store)).unwrap(), [scored(1..20)]);
    assert_eq!(
        store.compact(&CompactOptions::new()).unwrap(),
        CompactionSummary { version: 4, ..CompactionSummary::default() }
    );
}

/// Rows of 16 bytes that do not compress.
fn noise(ids: Range<i64>) -> RecordBatch {
    let mixed = |factor: i64| integers(ids.clone().map(|id| id.wrapping_mul(factor)));
    batch([("id", mixed(0x5851_f42d_4c95_7f2d)), ("score", mixed(0x2545_f491_4f6c_dd1d))])
}

fn add(store: &TableStore, rows: RecordBatch, mode: WriteMode) {
    let mut writer = store.writer(&rows.schema(), mode).unwrap();
    writer.write(&rows).unwrap();
    writer.commit().unwrap();
}

#[test]
fn compaction_leaves_a_large_fragment_alone_for_a_few_rows_and_counts_the_deleted_ones() {
    let (_temporary, store) = scratch();
    add(&store, noise(0..100_000), WriteMode::Create);
    store.delete_rows(&filter("id = 0")).unwrap();
    for (row, removed) in [(100_000, 0), (100_001, 2)] {
        add(&store, noise(row..row + 1), WriteMode::Append);
        let done = store.compact(&CompactOptions::new()).unwrap();
        assert_eq!((done.fragments_removed, done.deleted_rows_kept), (removed, 1));
    }
    assert_eq!(latest(&store).fragments()[0].id(), 0);
}

#[test]
fn a_purge_makes_fragments_of_the_target_size_and_then_rests() {
    let (_temporary, store) = scratch();
    add(&store, noise(0..100_000), WriteMode::Create);
    store.delete_rows(&filter("id = 0")).unwrap();
    let options = CompactOptions::new().purge(true).target_bytes(300_000);
    assert_eq!(store.compact(&options).unwrap().deleted_rows_kept, 0);
    let sizes: Vec<_> = latest(&store).fragments().iter().map(|it| it.bytes()).collect();
    let (_, full) = sizes.split_last().unwrap();
    assert!(full.len() >= 4 && full.iter().all(|it| (200_000..400_000).contains(it)), "{sizes:?}");
    assert_eq!(store.compact(&options).unwrap().fragments_removed, 0);
}

#[test]
fn a_purge_names_what_it_drops_and_what_keeps_deleted_rows() {
    let (_temporary, store) = two_fragments();
    add_index(&store.snapshot(&1.into()).unwrap(), "first").unwrap();
    add_index(&latest(&store), "both").unwrap();
    store.tag("before-the-row", &1.into()).unwrap();
    store.tag("with-the-row", &2.into()).unwrap();
    store.write("_refs/branches/a%2Fb.json", br#"{"parentVersion":2}"#).unwrap();
    store.delete_rows(&filter("id = 15")).unwrap();
    let done = store.compact(&CompactOptions::new().purge(true)).unwrap();
    assert_eq!(done.dropped_indexes, ["both"]);
    assert_eq!(covered(&latest(&store)), [[0]]);
    assert_eq!(done.kept_by_tags, ["with-the-row"]);
    assert_eq!(done.kept_by_branches, ["a/b"]);
}

#[test]
fn cleanup_spares_young_versions_writes_in_progress_and_strangers() {
    let (_temporary, store) = two_fragments();
    store.compact(&CompactOptions::new()).unwrap();
    for name in ["data/unfinished.lance", "data/notes.txt", "README"] {
        std::fs::write(root(&store).join(name), "?").unwrap();
    }
    assert_eq!(store.cleanup(WEEK, WEEK).unwrap(), CleanupSummary::default());
    let done = store.cleanup(Duration::ZERO, WEEK).unwrap();
    // Two manifests, their transactions and their data files.
    assert_eq!((done.versions_removed, done.files_removed), (2, 6));
    assert_eq!(store.cleanup(Duration::ZERO, Duration::ZERO).unwrap().files_removed, 1);
    let left = files(&store, "");
    assert!(left.len() == 5 && left.contains("data/notes.txt") && left.contains("README"));
}

#[test]
fn cleanup_spares_the_version_that_a_branch_left_from() {
    let (_temporary, store) = two_fragments();
    store.write("_refs/branches/b.json", br#"{"parentBranch":null,"parentVersion":1}"#).unwrap();
    store.compact(&CompactOptions::new()).unwrap();
    store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
    assert_eq!(store.versions().unwrap().numbers, [1, 3]);
}

#[test]
fn an_index_never_claims_a_fragment_that_it_was_not_built_on() {
    let (_temporary, store) = two_fragments();
    add_index(&latest(&store), "scores").unwrap();
    store.update_rows(&set("score = 0"), &filter("id = 1")).unwrap();
    assert_eq!(store.compact(&CompactOptions::new()).unwrap().outdated_indexes, ["scores"]);
    store.rename_column("score", "points").unwrap();
    assert_eq!(
        (covered(&latest(&store)), latest(&store).fragments()[0].id()),
        (vec![vec![0, 1]], 3)
    );

    // After going back, an append must not get the id of a fragment that some index covers.
    add_index(&latest(&store), "scores").unwrap();
    assert_eq!(covered(&latest(&store)), [[3]]);
    store.restore(&3.into()).unwrap();
    write(&store, scored(20..21), WriteMode::Append).unwrap();
    assert_eq!(
        (covered(&latest(&store)), latest(&store).fragments()[2].id()),
        (vec![vec![0, 1]], 4)
    );
}

#[test]
fn an_index_goes_with_its_column_and_its_folder_with_its_last_version() {
    let (_temporary, store) = two_fragments();
    let indexed = add_index(&latest(&store), "scores").unwrap();
    store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
    let file = indexed.open_index_file(&indexed.indexes().unwrap()[0], "index.idx").unwrap();
    assert_eq!(file.read_tail(100).unwrap().1, "scores");
    assert!(
        add_index(&indexed, "other")
            .unwrap()
            .drop_index("scores")
            .unwrap()
            .indexes()
            .unwrap()
            .len()
            == 1
    );
    store.drop_columns(&["score"]).unwrap();
    assert!(covered(&latest(&store)).is_empty());
    assert_fails(add_index(&indexed, "late"), ErrorKind::Conflict, "indexed column");
    store.cleanup(Duration::ZERO, WEEK).unwrap();
    assert!(store.list("_indices").unwrap().is_empty());
}

#[test]
fn a_log_and_a_cleanup_read_only_the_start_of_an_appends_manifest() {
    let (_temporary, store) = two_fragments();
    let appended =
        |id| write(&store, scored(id..id + 1), WriteMode::Append).unwrap().compaction_due;
    assert_eq!((20..118).position(appended), Some(97));
    let versions = store.versions().unwrap();
    for number in 1..100 {
        let file =
            std::fs::File::options().write(true).open(root(&store).join(versions.path(number)));
        file.unwrap().set_len(header::HEADER_BYTES as u64).unwrap();
    }
    let rows: Vec<_> = store.log().unwrap().iter().map(|entry| entry.rows).collect();
    assert_eq!(rows, Vec::from_iter([10].into_iter().chain(20..=118)));
    store.compact(&CompactOptions::new()).unwrap();
    assert_eq!(store.cleanup(Duration::ZERO, WEEK).unwrap().files_removed, 300);
    assert_eq!(content(&latest(&store)), content_of(&[scored(0..118)]));
}
