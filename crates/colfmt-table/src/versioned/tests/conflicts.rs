//! Another writer acts in the middle of an operation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::failures::{OPERATIONS, Step, hooked};
use super::*;

/// Runs `ours`, and at its point number `at` the whole of `theirs`. `None` if it has fewer points.
pub fn interleave(
    store: &TableStore,
    ours: Step,
    theirs: Step,
    at: usize,
) -> Option<[Result<()>; 2]> {
    let (rival, outcome) = (store.clone(), Arc::new(Mutex::new(None)));
    let noted = outcome.clone();
    let (hooked, _) = hooked(store, move |point| {
        if point == at {
            *noted.lock().unwrap() = Some(theirs(&rival));
        }
        Ok(())
    });
    let ours = ours(&hooked);
    outcome.lock().unwrap().take().map(|theirs| [ours, theirs])
}

/// How many of its points an operation passes before its version exists.
fn points(operation: Step) -> usize {
    let (_temporary, store) = two_fragments();
    let (watched, before) = (store.clone(), Arc::new(AtomicUsize::new(0)));
    let counter = before.clone();
    let (hooked, _) = hooked(&store, move |_| {
        counter.fetch_add(usize::from(!watched.versions()?.contains(3)), Relaxed);
        Ok(())
    });
    operation(&hooked).unwrap();
    before.load(Relaxed)
}

/// The content after `steps`, if each succeeds.
fn in_series(steps: &[Step]) -> Option<Content> {
    let (_temporary, store) = two_fragments();
    steps.iter().all(|step| step(&store).is_ok()).then(|| content(&latest(&store)))
}

#[test]
fn two_writers_act_as_if_one_came_after_the_other() {
    const ALWAYS_COMPATIBLE: [&str; 8] =
        ["append", "delete", "update", "upsert", "add by key", "add computed", "compact", "index"];
    for (our_name, ours) in OPERATIONS {
        // Just after the version was read, and just before the next one is created.
        let moments = [6, points(ours) - 1];
        for (their_name, theirs) in OPERATIONS {
            let is_same = our_name == their_name;
            if is_same && ["append", "merge"].contains(&our_name) {
                continue;
            }
            let compatible = [our_name, their_name].map(|name| ALWAYS_COMPATIBLE.contains(&name));
            let orders = [in_series(&[theirs, ours]), in_series(&[ours, theirs])];
            for at in moments {
                let (_temporary, store) = two_fragments();
                let [outcome, rival] = interleave(&store, ours, theirs, at).unwrap();
                rival.unwrap();
                let found = Some(content(&latest(&store)));
                let place = format!("{our_name} against {their_name} at {at}: {outcome:?}");
                if outcome.is_ok() {
                    assert!(orders.contains(&found), "{place}");
                } else {
                    assert_eq!(found, in_series(&[theirs]), "{place}");
                    assert!(is_same || compatible != [true; 2], "{place}");
                }
            }
        }
    }
}

#[test]
fn an_append_conflicts_with_what_would_change_its_meaning() {
    let conflicts: [(Step, &str); 4] = [
        (|table| write(table, scored(0..1), WriteMode::Overwrite).map(drop), "overwrote"),
        (|table| table.restore(&1.into()).map(drop), "restored"),
        (|table| table.destroy(), "dropped the table"),
        (
            |table| {
                table.drop_columns(&["score"])?;
                table.compact(&CompactOptions::new())?;
                let other = |rows: &RecordBatch| Ok(batch([("other", rows["id"].clone())]));
                table.add_computed_columns(&["id"], &<_>::default(), other).map(drop)
            },
            "replaced a column",
        ),
    ];
    for (rival, words) in conflicts {
        let (_temporary, store) = two_fragments();
        let mut writer = store.writer(&scored(0..0).schema(), WriteMode::Append).unwrap();
        rival(&store).unwrap();
        writer.write(&scored(20..30)).unwrap();
        assert_fails(writer.commit(), ErrorKind::Conflict, words);
    }
}

#[test]
fn a_table_that_is_made_anew_at_any_moment_gets_nothing_that_was_meant_for_the_old_one() {
    fn anew(table: &TableStore, versions: i64) -> Result<()> {
        table.destroy()?;
        let prices = |id| batch([("id", integers([id])), ("price", integers([id]))]);
        write(table, prices(100), WriteMode::Create)?;
        (1..versions).try_for_each(|n| write(table, prices(100 + n), WriteMode::Append).map(drop))
    }
    let conflicts: [(Step, usize); 3] =
        [(|table| anew(table, 1), 1), (|table| anew(table, 2), 2), (|table| anew(table, 3), 3)];
    let is_tried = |name: &&str| ["append", "update", "upsert", "compact"].contains(name);
    for (name, ours) in OPERATIONS.into_iter().filter(|(name, _)| is_tried(name)) {
        for (theirs, rows) in conflicts {
            // From the point at which the old table's version has been read.
            for at in 6..points(ours) {
                let (_temporary, store) = two_fragments();
                let [outcome, rival] = interleave(&store, ours, theirs, at).unwrap();
                assert!(outcome.is_err() && rival.is_ok(), "{name} at {at}");
                assert_eq!(column(&latest(&store), "price").len(), rows, "{name} at {at}");
            }
        }
    }
}

#[test]
fn a_write_whose_files_were_cleaned_up_commits_nothing() {
    let (_temporary, store) = two_fragments();
    let mut writer = store.writer(&scored(0..0).schema(), WriteMode::Append).unwrap();
    writer.write(&scored(20..(1 << 20) + 20)).unwrap();
    let known = latest(&store).file.paths().unwrap();
    let written = files(&store, "data").into_iter().find(|path| !known.contains(path)).unwrap();
    store.delete(&written).unwrap();
    assert_fails(writer.commit(), ErrorKind::Conflict, "cleaned up");
    assert_eq!(content(&latest(&store)), content_of(&[scored(0..20)]));
}

#[test]
fn appends_that_add_columns_both_succeed_only_if_those_are_the_same() {
    let rows = |id, name| batch([("id", integers([id])), (name, integers([id]))]);
    for (theirs, is_same) in [("more", true), ("other", false)] {
        let (_temporary, store) = two_fragments();
        let mut ours = store.writer(&rows(20, "more").schema(), WriteMode::AppendMerging).unwrap();
        ours.write(&rows(20, "more")).unwrap();
        write(&store, rows(21, theirs), WriteMode::AppendMerging).unwrap();
        assert_eq!(ours.commit().is_ok(), is_same);
        let added: Vec<_> = column(&latest(&store), theirs).into_iter().flatten().collect();
        assert_eq!(added, if is_same { vec![21, 20] } else { vec![21] });
    }
}

#[test]
fn columns_by_position_follow_the_version_that_was_read() {
    let add = |table: &TableStore| {
        table.add_columns_by_position(stream(batch([("twin", integers(0..20))])), &2.into())
    };
    let (_temporary, store) = two_fragments();
    store.delete_rows(&filter("id < 10 OR id = 13")).unwrap();
    store
        .add_computed_columns(&["id"], &<_>::default(), |rows| {
            Ok(batch([("x", rows["id"].clone())]))
        })
        .unwrap();
    add(&store).unwrap();
    assert_eq!(column(&latest(&store), "twin"), column(&latest(&store), "id"));

    let moves = ["append", "overwrite", "update", "compact"];
    for (_, step) in OPERATIONS.into_iter().filter(|(name, _)| moves.contains(name)) {
        let (_temporary, store) = two_fragments();
        step(&store).unwrap();
        assert_fails(add(&store), ErrorKind::Conflict, "version 2");
    }
}

#[test]
fn one_of_two_creations_wins() {
    let (_temporary, store) = scratch();
    let late = store.writer(&scored(0..0).schema(), WriteMode::Create).unwrap();
    write(&store, scored(0..3), WriteMode::Create).unwrap();
    assert_fails(late.commit(), ErrorKind::AlreadyExists, "already exists");
    assert_eq!(latest(&store).rows(), 3);
}

#[test]
fn a_cleanup_at_any_moment_loses_no_commit() {
    let append: Step = |table| write(table, scored(20..25), WriteMode::Append).map(drop);
    let race_ahead: Step = |table| {
        write(table, scored(25..27), WriteMode::Append)?;
        write(table, scored(27..30), WriteMode::Append)?;
        table.cleanup(Duration::ZERO, WEEK).map(drop)
    };
    for at in 0..points(append) {
        let (_temporary, store) = two_fragments();
        interleave(&store, append, race_ahead, at).unwrap().into_iter().for_each(Result::unwrap);
        assert_eq!(content(&latest(&store)), content_of(&[scored(0..30)]), "at {at}");
    }
}

#[test]
fn a_version_that_is_restored_or_tagged_during_a_cleanup_keeps_its_files() {
    let cleanup: Step = |table| table.cleanup(Duration::ZERO, WEEK).map(drop);
    let claims: [(Step, Version); 2] = [
        (|table| table.restore(&1.into()).map(drop), Version::Latest),
        (|table| table.tag("first", &1.into()).map(drop), "first".into()),
    ];
    for (claim, version) in claims {
        for (steps, claimant) in [([claim, cleanup], 0), ([cleanup, claim], 1)] {
            for at in 0.. {
                let (_temporary, store) = two_fragments();
                store.compact(&CompactOptions::new()).unwrap();
                let Some(outcomes) = interleave(&store, steps[0], steps[1], at) else { break };
                if outcomes[claimant].is_ok() {
                    let claimed = store.snapshot(&version).unwrap();
                    assert_eq!(content(&claimed), content_of(&[scored(0..10)]), "at {at}");
                } else {
                    assert_eq!(content(&latest(&store)), content_of(&[scored(0..20)]), "at {at}");
                }
            }
        }
    }
}

#[test]
fn a_tag_that_heeds_no_notice_keeps_its_version_through_a_cleanup() {
    let cleanup: Step = |table| table.cleanup(Duration::ZERO, WEEK).map(drop);
    // As pylance does it. The second and third manifests are made again from their transactions.
    let tag: Step = |table| {
        for version in 1..=3 {
            if table.has_file(&table.versions()?.path(version))? {
                let json = format!(r#"{{"version":{version}}}"#);
                table.write(&format!("_refs/tags/v{version}.json"), json.as_bytes())?;
            }
        }
        Ok(())
    };
    let mut tag_counts = BTreeSet::new();
    for at in 0.. {
        let (_temporary, store) = super::row_ids::stable();
        let wider = batch([("id", integers(30..33)), ("more", integers(0..3))]);
        write(&store, wider, WriteMode::AppendMerging).unwrap();
        store.compact(&CompactOptions::new()).unwrap();
        let state = |number: u64| {
            let version = store.snapshot(&number.into()).unwrap();
            (version.manifest().clone(), content(&version))
        };
        let before = [1, 2, 3].map(state);
        let Some(outcomes) = interleave(&store, cleanup, tag, at) else { break };
        outcomes.into_iter().for_each(Result::unwrap);
        let tags = store.tags().unwrap();
        tag_counts.insert(tags.len());
        for number in tags.into_values() {
            assert_eq!(state(number), before[number as usize - 1], "at {at}");
        }
    }
    assert_eq!(tag_counts, BTreeSet::from([0, 1, 2, 3]));
}

#[test]
fn threads_that_upsert_the_same_keys_leave_each_once() {
    let (_temporary, store) = two_fragments();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for start in (15..40).step_by(5) {
                    store.upsert(stream(scored(start..start + 5)), &["id"]).unwrap();
                }
            });
        }
    });
    assert_eq!(content(&latest(&store)), content_of(&[scored(0..40)]));
    assert_eq!(latest(&store).version(), 22);
}
