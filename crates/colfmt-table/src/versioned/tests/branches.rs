//! Branches, and what the upkeep of one leaves to the others.

use super::conflicts::interleave;
use super::failures::{OPERATIONS, Step};
use super::*;

fn branch(store: &TableStore, name: &str) -> TableStore {
    store.create_branch(name, &Version::Latest).unwrap()
}

fn clean(store: &TableStore) {
    store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
}

fn at(path: &Path) -> TableStore {
    TableStore::new(Location::local(path), <_>::default(), <_>::default())
}

#[test]
fn a_change_does_to_a_branch_what_it_does_to_a_table_and_nothing_to_the_parent() {
    for (name, operation) in OPERATIONS.into_iter().filter(|(name, _)| *name != "restore") {
        let (_temporary, store) = two_fragments();
        store.delete_rows(&filter("id = 7")).unwrap();
        let trial = branch(&branch(&store, "a"), "a/b");
        let outside =
            || Vec::from_iter(files(&store, "").into_iter().filter(|it| !it.contains("a/b")));
        let before = outside();
        operation(&trial).unwrap();
        clean(&trial);
        assert_eq!(outside(), before, "{name}");
        operation(&store).unwrap();
        assert_eq!(content(&latest(&trial)), content(&latest(&store)), "{name}");
    }
}

#[test]
fn a_branch_outlasts_the_purge_and_cleanup_of_its_ancestors_and_a_move_of_the_table() {
    let (temporary, store) = two_fragments();
    add_index(&latest(&store), "scores").unwrap();
    let parent = branch(&store, "parent");
    parent.delete_rows(&filter("id = 0")).unwrap();
    write(&parent, scored(20..30), WriteMode::Append).unwrap();
    branch(&parent, "child");
    for ancestor in [&store, &parent] {
        ancestor.delete_rows(&filter("id = 1")).unwrap();
        let done = ancestor.compact(&CompactOptions::new().purge(true)).unwrap();
        let other = if ancestor.branch().is_some() { "main" } else { "parent" };
        assert_eq!(done.kept_by_branches, ["child", other]);
        write(ancestor, scored(0..1), WriteMode::Overwrite).unwrap();
    }
    clean(&store);
    // Its folder alone does not show that it is a branch.
    clean(&at(root(&parent)));
    assert_fails(store.destroy(), ErrorKind::InvalidInput, "needs its files");
    assert_fails(at(root(&parent)).destroy(), ErrorKind::InvalidInput, "needs its files");

    let moved = temporary.path().join("moved.lance");
    std::fs::rename(root(&store), &moved).unwrap();
    let child = latest(&at(&moved).on_branch("child").unwrap());
    assert_eq!(content(&child), content_of(&[scored(1..30)]));
    assert!(child.problems().is_empty() && child.indexes().unwrap().len() == 1);
}

#[test]
fn cleanup_keeps_the_files_of_a_branch_whose_first_version_is_lost_to_its_parent() {
    let (_temporary, store) = two_fragments();
    let trial = branch(&store, "trial");
    write(&store, scored(0..1), WriteMode::Overwrite).unwrap();
    store.delete(&store.versions().unwrap().path(2)).unwrap();
    clean(&store);
    assert_eq!(content(&latest(&trial)), content_of(&[scored(0..20)]));
}

#[test]
fn a_branch_that_is_made_during_a_cleanup_is_whole_or_absent() {
    let cleanup: Step = |table| table.cleanup(Duration::ZERO, WEEK).map(drop);
    let create: Step = |table| table.create_branch("old", &1.into()).map(drop);
    for (steps, maker) in [([create, cleanup], 0), ([cleanup, create], 1)] {
        for at in 0.. {
            let (_temporary, store) = two_fragments();
            store.compact(&CompactOptions::new()).unwrap();
            let Some(outcomes) = interleave(&store, steps[0], steps[1], at) else { break };
            match outcomes[maker] {
                Ok(()) => assert_eq!(content(&latest(&store.on_branch("old").unwrap())).len(), 10),
                Err(_) => assert!(store.branches().unwrap().is_empty(), "at {at}"),
            }
        }
    }
}

#[test]
fn a_branch_has_a_plain_new_name() {
    let (_temporary, store) = two_fragments();
    let before = files(&store, "");
    for name in ["", "..", "../x", "/a", "a/", "a/./b", "a\\b", "a b", "a.lock", "main", "a/data"] {
        assert_fails(store.create_branch(name, &1.into()), ErrorKind::InvalidInput, "branch");
    }
    let absent = store.on_branch("absent").unwrap();
    assert_fails(
        write(&absent, scored(0..1), WriteMode::Overwrite),
        ErrorKind::NotFound,
        "no branch",
    );
    assert_eq!(files(&store, ""), before);
    branch(&store, "é");
    assert_fails(store.create_branch("é", &1.into()), ErrorKind::AlreadyExists, "exists");
    assert_eq!(files(&store, "_refs"), ["_refs/branches/%C3%A9.json".to_owned()].into());
}

#[test]
fn a_tag_names_a_version_of_one_branch() {
    let (_temporary, store) = two_fragments();
    let trial = branch(&store, "trial");
    trial.delete_rows(&filter("id > 0")).unwrap();
    trial.tag("small", &Version::Latest).unwrap();
    write(&trial, scored(1..2), WriteMode::Append).unwrap();
    clean(&trial);
    assert!(store.tags().unwrap().is_empty());
    assert_eq!(store.snapshot(&"small".into()).unwrap().rows(), 1);
    assert_fails(store.restore(&"small".into()), ErrorKind::InvalidInput, "on the branch");
    assert_fails(trial.restore(&1.into()), ErrorKind::NotFound, "before the branch");
    assert_eq!(trial.restore(&"small".into()).unwrap(), 5);
}

#[test]
fn deleting_a_branch_takes_its_own_files_unless_they_are_needed() {
    let (_temporary, store) = two_fragments();
    let before = files(&store, "");
    let outer = branch(&store, "a");
    let inner = branch(&store, "a/b");
    for table in [&outer, &inner] {
        table.update_rows(&set("score = 0"), &filter("id = 1")).unwrap();
    }
    branch(&outer, "child");
    outer.tag("kept", &Version::Latest).unwrap();
    assert_fails(store.delete_branch("a"), ErrorKind::InvalidInput, "branch \"child\" needs");
    store.delete_branch("child").unwrap();
    assert_fails(store.delete_branch("a"), ErrorKind::InvalidInput, "tag \"kept\" needs");
    store.delete_tag("kept").unwrap();
    store.delete_branch("a").unwrap();
    assert_fails(store.delete_branch("a"), ErrorKind::NotFound, "no branch");
    assert_eq!(content(&latest(&inner)).len(), 20);
    store.delete_branch("a/b").unwrap();
    assert!(files(&store, "") == before && !root(&store).join("tree").exists());
}

#[test]
fn a_base_path_must_be_listed_and_a_branch_in_its_place() {
    let (temporary, store) = two_fragments();
    let trial = branch(&store, "trial");
    edit_manifest(&trial, |manifest| manifest.bases.clear());
    assert_fails(batches(&latest(&trial)), ErrorKind::Corrupt, "base path 0");
    let elsewhere = temporary.path().join("elsewhere");
    std::fs::rename(root(&trial), &elsewhere).unwrap();
    assert_fails(at(&elsewhere).snapshot(&Version::Latest), ErrorKind::Corrupt, "elsewhere");
}
