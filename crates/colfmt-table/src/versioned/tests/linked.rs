//! Linked tables over a folder `shards`, whose files have the columns of `scored`.

use std::path::PathBuf;

use colfmt_scan::fragment::Fragment as _;
use colfmt_scan::plan::{Plan, ScanOptions};

use super::conflicts::interleave;
use super::failures::{OPERATIONS, Step};
use super::*;
use crate::open::OpenSettings;

pub fn shard(store: &TableStore, name: &str) -> PathBuf {
    root(store).with_file_name("shards").join(name)
}

pub fn save(store: &TableStore, name: &str, rows: &RecordBatch) {
    let path = shard(store, name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = std::fs::File::create(path).unwrap();
    let mut writer = colfmt_arrow::Writer::new(file, rows.schema(), <_>::default()).unwrap();
    writer.write(rows).unwrap();
    writer.finish().unwrap();
}

pub fn remove(store: &TableStore, name: &str) {
    std::fs::remove_file(shard(store, name)).unwrap();
}

pub fn link(store: &TableStore) {
    store.link(&[shard(store, "")], &OpenSettings::default()).unwrap();
}

pub fn refresh(store: &TableStore) -> Result<RefreshSummary> {
    store.refresh(&RefreshOptions::new())
}

pub fn force(store: &TableStore) -> RefreshSummary {
    store.refresh(&RefreshOptions::new().force(true)).unwrap()
}

/// The ids 0 to 9 in `a.parquet`, and 10 to 19 in `b.parquet`.
fn two_files() -> (TempDir, TableStore) {
    let (temporary, store) = scratch();
    save(&store, "a.parquet", &scored(0..10));
    save(&store, "b.parquet", &scored(10..20));
    link(&store);
    (temporary, store)
}

fn ids(store: &TableStore) -> Vec<i64> {
    content(&latest(store)).into_keys().collect()
}

fn delete(store: &TableStore, text: &str) {
    store.delete_rows(&filter(text)).unwrap();
}

#[test]
fn every_operation_gives_what_it_gives_on_a_copy() {
    for (name, operation) in OPERATIONS.into_iter().filter(|(name, _)| *name != "restore") {
        let ((_linked, linked), (_copied, copied)) = (two_files(), two_fragments());
        let before = std::fs::read(shard(&linked, "a.parquet")).unwrap();
        operation(&linked).and(operation(&copied)).unwrap();
        assert_eq!(content(&latest(&linked)), content(&latest(&copied)), "{name}");
        linked.materialize().unwrap();
        linked.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
        assert_eq!(std::fs::read(shard(&linked, "a.parquet")).unwrap(), before, "{name}");
        std::fs::remove_dir_all(shard(&linked, "")).unwrap();
        assert_eq!(content(&latest(&linked)), content(&latest(&copied)), "{name}");
    }
}

#[test]
fn a_filter_opens_only_the_files_that_it_cannot_rule_out() {
    let (_temporary, store) = scratch();
    for part in 0..4 {
        save(
            &store,
            &format!("part={}/{part}.parquet", part / 2),
            &scored(part * 10..part * 10 + 10),
        );
    }
    link(&store);
    store.rename_column("score", "points").unwrap();
    let cases =
        [("part = 1", 20, 2), ("id = 15", 1, 1), ("points > 295", 10, 1), ("id IS NULL", 0, 0)];
    for (text, rows, files) in cases {
        let table = latest(&store);
        let options = ScanOptions { filter: Some(filter(text)), ..ScanOptions::default() };
        let plan = Plan::new(table.snapshot(), &options).unwrap();
        let batches = plan.clone().pipeline(&plan.context());
        assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), rows, "{text}");
        assert_eq!(table.fragments().iter().filter(|it| it.is_open()).count(), files, "{text}");
    }
}

#[test]
fn a_file_that_has_changed_or_gone_is_an_error_until_a_refresh() {
    let (_temporary, store) = two_files();
    save(&store, "a.parquet", &scored(30..40));
    assert_fails(batches(&latest(&store)), ErrorKind::Corrupt, "a.parquet: the file has changed");
    let done = refresh(&store).unwrap();
    assert_eq!((done.files_added, done.files_removed, done.rows_removed), (1, 1, 10));
    remove(&store, "b.parquet");
    assert_fails(batches(&latest(&store)), ErrorKind::NotFound, "`refresh`");
    assert_eq!(refresh(&store).unwrap().version, 3);
    assert_eq!(refresh(&store).unwrap(), RefreshSummary { version: 3, ..<_>::default() });
    assert_eq!(ids(&store), Vec::from_iter(30..40));
}

#[test]
fn a_rewritten_file_stops_a_refresh_if_the_table_has_edited_it() {
    let edits: [(Step, &str); 5] = [
        (|table| table.delete_rows(&filter("id = 3")).map(drop), "1 deleted or updated row"),
        (|table| table.delete_rows(&filter("id < 10")).map(drop), "10 deleted or updated rows"),
        (|table| table.update_rows(&set("score = 0"), &filter("id < 2")).map(drop), "2 deleted"),
        (OPERATIONS[7].1, "[\"extra\"]"),
        (|table| table.materialize().map(drop), "twice"),
    ];
    for (edit, words) in edits {
        for name in ["a.parquet", "merged.parquet", "new=1/a.parquet"] {
            let (_temporary, store) = two_files();
            edit(&store).unwrap();
            remove(&store, "a.parquet");
            save(&store, name, &scored(20..25));
            assert_fails(refresh(&store), ErrorKind::InvalidInput, words);
            assert_eq!(latest(&store).version(), 2);
            assert_eq!(force(&store).rows_added, 5);
            assert_eq!(refresh(&store).unwrap().version, 3, "it is asked only once");
        }
    }
}

#[test]
fn a_file_that_comes_back_keeps_its_deletions_and_another_in_its_place_is_a_rewrite() {
    let (_temporary, store) = two_files();
    delete(&store, "id IN (1, 2)");
    remove(&store, "a.parquet");
    refresh(&store).unwrap();
    store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
    save(&store, "a.parquet", &scored(0..9));
    assert_fails(refresh(&store), ErrorKind::InvalidInput, "2 deleted");
    save(&store, "a.parquet", &scored(0..10));
    assert_eq!(refresh(&store).unwrap().rows_added, 8);
    assert_eq!(ids(&store)[..3], [0, 3, 4]);
}

#[test]
fn a_source_without_files_is_followed_only_by_force() {
    let (_temporary, store) = two_files();
    delete(&store, "id = 0");
    let (here, away) = (shard(&store, ""), root(&store).with_file_name("away"));
    std::fs::rename(&here, &away).unwrap();
    assert_fails(refresh(&store), ErrorKind::NotFound, "`force(true)`");
    std::fs::create_dir(&here).unwrap();
    assert_fails(refresh(&store), ErrorKind::NotFound, "no data files");
    assert_eq!(force(&store).rows_removed, 19);
    store.restore(&2.into()).unwrap();
    let moved = store.refresh(&RefreshOptions::new().sources([&away])).unwrap();
    assert_eq!(moved, RefreshSummary { version: 5, ..<_>::default() });
    assert_eq!(ids(&store), Vec::from_iter(1..20));
}

#[test]
fn files_that_were_named_one_by_one_may_go() {
    let (_temporary, store) = scratch();
    let names = ["k=1/a.parquet", "k=2/b.parquet"];
    save(&store, names[0], &scored(0..2));
    save(&store, names[1], &scored(2..4));
    let sources = [names[0], names[1], names[0]].map(|name| shard(&store, name));
    store.link(&sources, &OpenSettings::default()).unwrap();
    assert_eq!(column(&latest(&store), "k"), [1, 1, 2, 2].map(Some));
    remove(&store, names[0]);
    assert_eq!(refresh(&store).unwrap().files_removed, 1);
    assert_eq!(column(&latest(&store), "k"), [Some(2); 2]);
}

#[test]
fn a_dropped_column_stays_dropped_and_a_new_one_of_its_name_is_empty() {
    let (_temporary, store) = two_files();
    store.drop_columns(&["score"]).unwrap();
    write(&store, scored(20..21), WriteMode::AppendMerging).unwrap();
    save(&store, "c.parquet", &scored(30..31));
    assert_eq!(refresh(&store).unwrap().columns_added, [""; 0]);
    let scores = column(&latest(&store), "score");
    assert_eq!(Vec::from_iter(scores.into_iter().flatten()), [200]);

    store.rename_column("score", "mine").unwrap();
    save(&store, "d.parquet", &batch([("id", integers([40])), ("mine", integers([1]))]));
    assert_fails(refresh(&store), ErrorKind::InvalidInput, "column mine: the source now has");
    store.rename_column("mine", "ours").unwrap();
    assert_eq!(refresh(&store).unwrap().columns_added, ["mine"]);
}

#[test]
fn a_compaction_leaves_linked_files_and_a_purge_refuses_their_deleted_rows() {
    let purge = CompactOptions::new().purge(true);
    for deleted in ["id < 5", "id < 10"] {
        let (_temporary, store) = two_files();
        write(&store, scored(20..25), WriteMode::Append).unwrap();
        delete(&store, "id = 22");
        assert_eq!(store.compact(&purge).unwrap().fragments_removed, 1);
        delete(&store, deleted);
        assert_eq!(store.compact(&CompactOptions::new()).unwrap().fragments_removed, 0);
        assert_fails(store.compact(&purge), ErrorKind::InvalidInput, "shards/a.parquet");
        store.materialize().unwrap();
        assert_eq!(store.compact(&purge).unwrap().deleted_rows_kept, 0);
        assert_eq!(refresh(&store).unwrap().rows_added, 0);
    }
}

#[test]
fn a_purge_leaves_no_path_of_deleted_rows_and_a_refresh_still_knows_their_file() {
    let (_temporary, store) = scratch();
    save(&store, "user=ann-secret/a.parquet", &scored(0..5));
    save(&store, "user=bob/a.parquet", &scored(5..9));
    link(&store);
    delete(&store, "id < 5");
    store.materialize().unwrap();
    let purged = store.compact(&CompactOptions::new().purge(true)).unwrap().version;
    assert_eq!(refresh(&store).unwrap().version, purged);
    save(&store, "user=cy/a.parquet", &scored(9..10));
    assert_eq!(refresh(&store).unwrap().rows_added, 1);
    store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
    for path in files(&store, "") {
        let content = std::fs::read(root(&store).join(&path)).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains("ann-secret"), "{path}");
    }
    save(&store, "user=ann-secret/a.parquet", &scored(0..4));
    assert_fails(refresh(&store), ErrorKind::InvalidInput, "name was purged");
}

#[test]
fn no_linked_file_lies_where_a_drop_would_remove_it() {
    let (_temporary, store) = scratch();
    save(&store, "../t.lance/.a.parquet", &scored(0..1));
    let inside = [root(&store).join(".a.parquet")];
    assert_fails(store.link(&inside, &<_>::default()), ErrorKind::InvalidInput, "own folder");

    let (_temporary, store) = two_files();
    let moved = root(&store).join("shards");
    std::fs::rename(shard(&store, ""), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, root(&store).with_file_name("shards")).unwrap();
    assert_eq!(ids(&store).len(), 20);
    assert_fails(store.destroy(), ErrorKind::InvalidInput, "shards/a.parquet");
}

#[test]
fn a_refresh_or_a_materialization_and_another_writer_act_one_after_the_other() {
    fn prepared() -> (TempDir, TableStore) {
        let (temporary, store) = two_files();
        save(&store, "c.parquet", &scored(60..63));
        for id in 70..72 {
            write(&store, scored(id..id + 1), WriteMode::Append).unwrap();
        }
        (temporary, store)
    }
    fn in_series(steps: [Step; 2]) -> Option<Content> {
        let (_temporary, store) = prepared();
        steps.iter().all(|step| step(&store).is_ok()).then(|| content(&latest(&store)))
    }
    let linking: [(&str, Step); 2] = [
        ("refresh", |table| refresh(table).map(drop)),
        ("materialize", |table| table.materialize().map(drop)),
    ];
    let others =
        OPERATIONS.into_iter().filter(|(name, _)| !["overwrite", "restore"].contains(name));
    for other in others.chain(linking) {
        for [(our_name, ours), (their_name, theirs)] in
            linking.into_iter().flat_map(|one| [[one, other], [other, one]])
        {
            let (_temporary, store) = prepared();
            let [outcome, rival] = interleave(&store, ours, theirs, 6).unwrap();
            let place = format!("{our_name} against {their_name}: {outcome:?} {rival:?}");
            // An index cannot tell a copy of its column from new values.
            let is_conflict = (our_name, their_name) == ("index", "materialize");
            assert!(outcome.is_ok() != is_conflict && rival.is_ok(), "{place}");
            assert_eq!(Some(content(&latest(&store))), in_series([theirs, ours]), "{place}");
        }
    }
}

#[test]
fn a_refresh_minds_what_others_did_after_it_looked_at_the_source() {
    let (_temporary, store) = two_files();
    save(&store, "a.parquet", &scored(0..9));
    let ours: Step = |table| refresh(table).map(drop);
    let later: Step = |table| {
        save(table, "c.parquet", &scored(20..21));
        refresh(table).map(drop)
    };
    let [outcome, rival] = interleave(&store, ours, later, 8).unwrap();
    outcome.and(rival).unwrap();
    assert_eq!((latest(&store).version(), ids(&store).len()), (2, 20));

    save(&store, "c.parquet", &scored(20..22));
    let add: Step = |table| {
        save(table, "c.parquet", &scored(20..21));
        let deleted = table.delete_rows(&filter("id = 20"));
        save(table, "c.parquet", &scored(20..22));
        deleted.map(drop)
    };
    let [outcome, rival] = interleave(&store, ours, add, 8).unwrap();
    rival.unwrap();
    assert_fails(outcome, ErrorKind::InvalidInput, "c.parquet was rewritten");
}
