//! Each call to storage fails in turn, before or after it has had its effect.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

pub type Step = fn(&TableStore) -> Result<()>;

/// Every operation that commits, for the table of `two_fragments`.
pub const OPERATIONS: [(&str, Step); 14] = [
    ("append", |table| write(table, scored(20..25), WriteMode::Append).map(drop)),
    ("overwrite", |table| write(table, scored(50..55), WriteMode::Overwrite).map(drop)),
    ("merge", |table| {
        let rows = batch([("id", integers(30..33)), ("more", integers(0..3))]);
        write(table, rows, WriteMode::AppendMerging).map(drop)
    }),
    ("replace", |table| {
        table.replace_rows(stream(scored(18..19)), &filter("id BETWEEN 17 AND 21")).map(drop)
    }),
    ("delete", |table| table.delete_rows(&filter("id IN (3, 12, 22)")).map(drop)),
    ("update", |table| table.update_rows(&set("score = 1"), &filter("id IN (3, 4, 21)")).map(drop)),
    ("upsert", |table| {
        let rows = batch([("id", integers([4, 12, 40])), ("score", integers([2, 2, 2]))]);
        table.upsert(stream(rows), &["id"]).map(drop)
    }),
    ("add by key", |table| {
        let rows = batch([("id", integers([21, 4, 3])), ("extra", integers([1, 2, 3]))]);
        table.add_columns_by_key(stream(rows), &["id"]).map(drop)
    }),
    ("add computed", |table| {
        let copy = |rows: &RecordBatch| Ok(batch([("copy", rows["id"].clone())]));
        table.add_computed_columns(&["id"], &<_>::default(), copy).map(drop)
    }),
    ("compact", |table| table.compact(&CompactOptions::new()).map(drop)),
    ("index", |table| add_index(&table.snapshot(&Version::Latest)?, "scores").map(drop)),
    ("drop", |table| table.drop_columns(&["score"]).map(drop)),
    ("rename", |table| table.rename_column("score", "points").map(drop)),
    ("restore", |table| table.restore(&1.into()).map(drop)),
];

/// The table, with `act` run at each point before or after a call; and the count of those points.
pub fn hooked(
    store: &TableStore,
    act: impl Fn(usize) -> Result<()> + Send + Sync + 'static,
) -> (TableStore, Arc<AtomicUsize>) {
    let (mut store, points) = (store.clone(), Arc::new(AtomicUsize::new(0)));
    let counter = points.clone();
    store.hook = Some(Arc::new(move || act(counter.fetch_add(1, Relaxed))));
    (store, points)
}

/// Runs `operation` with a failure at each point. When storage stays down, nothing can be tidied,
/// as after a kill.
fn fail_everywhere(
    prepare: fn() -> (TempDir, TableStore),
    operation: Step,
    check: impl Fn(&TableStore, Result<()>, bool),
) {
    for stays_down in [false, true] {
        for failing in 0.. {
            let (_temporary, store) = prepare();
            let (faulty, points) = hooked(&store, move |point| {
                let fails = point == failing || (stays_down && point > failing);
                if fails { Err(Error::new(ErrorKind::Io, "storage is down")) } else { Ok(()) }
            });
            let outcome = operation(&faulty);
            if points.load(Relaxed) <= failing {
                assert!(outcome.is_ok() && failing > 5);
                break;
            }
            check(&store, outcome, stays_down);
        }
    }
}

#[test]
fn a_failed_commit_leaves_the_old_version_or_the_new_one_whole() {
    for (name, operation) in OPERATIONS {
        let (_temporary, sound) = two_fragments();
        let before = content(&latest(&sound));
        operation(&sound).unwrap();
        let after = content(&latest(&sound));
        fail_everywhere(two_fragments, operation, |store, outcome, stays_down| {
            let version = latest(store);
            let is_committed = version.version() == 3;
            assert_eq!(&content(&version), if is_committed { &after } else { &before }, "{name}");
            match outcome {
                Ok(()) => assert!(is_committed, "{name}"),
                Err(error) if is_committed => {
                    assert!(stays_down && error.to_string().contains("not confirmed"), "{name}");
                }
                Err(_) if stays_down => operation(store).unwrap(),
                Err(_) => assert_eq!(files(store, "").len(), 6, "{name} left files behind"),
            }
            let expected = content(&latest(store));
            store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
            assert_eq!(content(&latest(store)), expected, "{name}");
        });
    }
}

#[test]
fn a_failed_creation_leaves_no_folder() {
    let create: Step = |table| write(table, scored(0..10), WriteMode::Create).map(drop);
    fail_everywhere(scratch, create, |store, outcome, stays_down| {
        match store.is_table().unwrap() {
            true => assert_eq!(content(&latest(store)), content_of(&[scored(0..10)])),
            false => assert!(outcome.is_err() && (stays_down || !root(store).exists())),
        }
    });
}

#[test]
fn a_failed_cleanup_leaves_every_remaining_version_whole() {
    let prepare = || {
        let (temporary, store) = two_fragments();
        store.tag("first", &1.into()).unwrap();
        store.compact(&CompactOptions::new()).unwrap();
        (temporary, store)
    };
    let cleanup: Step = |table| table.cleanup(Duration::ZERO, WEEK).map(drop);
    fail_everywhere(prepare, cleanup, |store, _, _| {
        let remaining = store.versions().unwrap().numbers;
        assert!(remaining.contains(&1) && remaining.contains(&3));
        for number in remaining {
            let rows = scored(0..if number == 1 { 10 } else { 20 });
            assert_eq!(content(&store.snapshot(&number.into()).unwrap()), content_of(&[rows]));
        }
    });
}
