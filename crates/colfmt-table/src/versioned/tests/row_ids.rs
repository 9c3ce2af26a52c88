//! Tables with stable row ids.

use super::failures::{OPERATIONS, Step, hooked};
use super::*;

pub fn stable() -> (TempDir, TableStore) {
    let (temporary, store) = scratch();
    let mut writer = store.writer(&scored(0..0).schema(), WriteMode::Create).unwrap();
    writer.use_stable_row_ids().unwrap();
    writer.write(&scored(0..10)).unwrap();
    writer.commit().unwrap();
    write(&store, scored(10..20), WriteMode::Append).unwrap();
    (temporary, store)
}

/// Each row's stable id, by its `id` column.
fn row_ids(version: &TableVersion) -> BTreeMap<i64, u64> {
    assert!(version.problems().is_empty());
    let mut stable = Vec::new();
    for fragment in version.fragments() {
        let ids = fragment.row_ids().unwrap();
        let live = fragment.live_selection().unwrap();
        stable.extend(live.ranges().flatten().map(|offset| ids.get(offset as u32)));
    }
    column(version, "id").into_iter().flatten().zip(stable).collect()
}

fn index_of(version: &TableVersion, details_type: &str) -> IndexMetadata {
    let index = IndexMetadata {
        name: details_type.into(),
        details_type: details_type.into(),
        fields: vec![1],
        fragments: version.fragments().iter().map(|fragment| fragment.id()).collect(),
        ..IndexMetadata::default()
    };
    let mut all = version.begin_index().unwrap().commit(index, &[]).unwrap().indexes().unwrap();
    all.pop().unwrap()
}

#[test]
fn a_row_keeps_its_id_whatever_another_writer_does_at_the_last_moment() {
    let is_tried = |name: &&str| ["append", "update", "upsert", "compact"].contains(name);
    let steps = || OPERATIONS.into_iter().filter(|(name, _)| is_tried(name));
    for ((name, ours), (rival, theirs)) in steps().flat_map(|a| steps().map(move |b| (a, b))) {
        let theirs: Step = match rival {
            "append" => |table| write(table, scored(60..65), WriteMode::Append).map(drop),
            _ => theirs,
        };
        let (_temporary, store) = stable();
        let other = store.clone();
        // Once our transaction is stored, and so our rows are written.
        let (racing, _) = hooked(&store, move |_| {
            let has_written = files(&other, "_transactions").iter().any(|it| it.contains("/2-"));
            if has_written && latest(&other).version() == 2 { theirs(&other) } else { Ok(()) }
        });
        ours(&racing).unwrap();
        let ids = row_ids(&latest(&store));
        assert!((0..20).all(|id| ids[&id] == id as u64), "{name} after {rival}: {ids:?}");
        assert_eq!(latest(&store).manifest().next_row_id, ids.len() as u64, "{name} after {rival}");
    }
}

#[test]
fn no_id_is_given_twice_after_an_overwrite_or_a_restore() {
    let (_temporary, store) = stable();
    write(&store, scored(0..1), WriteMode::Overwrite).unwrap();
    assert_eq!(row_ids(&latest(&store))[&0], 20);
    store.restore(&1.into()).unwrap();
    write(&store, scored(10..11), WriteMode::Append).unwrap();
    assert_eq!(row_ids(&latest(&store)).into_values().rev().take(2).collect::<Vec<_>>(), [21, 9]);
}

#[test]
fn an_index_of_ids_follows_a_compaction_but_never_names_an_updated_row() {
    let (_temporary, store) = stable();
    index_of(&latest(&store), "x.InvertedIndexDetails");
    let of_addresses = index_of(&latest(&store), "x.ZoneMapIndexDetails");
    assert!(latest(&store).row_id_map(&of_addresses).unwrap().is_identity());
    store.delete_rows(&filter("id = 0")).unwrap();
    let done = store.compact(&CompactOptions::new()).unwrap();
    assert_eq!(done.outdated_indexes, [of_addresses.name]);
    store.update_rows(&set("score = 0"), &filter("id = 5")).unwrap();

    let version = latest(&store);
    let map = version.row_id_map(&version.indexes().unwrap()[0]).unwrap();
    let found = [0, 1, 5, 19, 20].map(|id| map.address(id));
    assert_eq!(found, [None, Some(2 << 32), None, Some(2 << 32 | 18), None]);
}

#[test]
fn a_purge_clears_an_index_that_followed_an_earlier_compaction() {
    let (_temporary, store) = stable();
    let index = index_of(&latest(&store), "x.InvertedIndexDetails");
    let purge = || store.compact(&CompactOptions::new().purge(true)).unwrap().dropped_indexes;
    assert!(purge().is_empty());
    store.delete_rows(&filter("id = 0")).unwrap();
    store.compact(&CompactOptions::new()).unwrap();
    assert_eq!(purge(), [index.name]);
}

#[test]
fn ids_that_are_missing_repeated_or_not_yet_given_are_found() {
    type Edit = fn(&mut Manifest);
    let edits: [(Edit, &str); 3] = [
        (|it| it.fragments[1].row_ids = None, "they are 0, for 10 rows"),
        (|it| it.fragments[1].row_ids = it.fragments[0].row_ids.clone(), "two rows have the id 0"),
        (|it| it.next_row_id = 19, "still to be given"),
    ];
    for (edit, words) in edits {
        let (_temporary, store) = stable();
        edit_manifest(&store, edit);
        let problems = format!("{:?}", latest(&store).problems());
        assert!(problems.contains(words), "{problems}");
    }
}
