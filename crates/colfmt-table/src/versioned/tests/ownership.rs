//! A table touches no files but its own, and recovers from what a crash leaves of those.

use super::*;

fn put(store: &TableStore, path: &str, content: &[u8]) {
    let path = root(store).join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

#[test]
fn a_table_is_not_made_among_other_data() {
    for other in ["a.parquet", "data/mine.lance", "data/t.lance/data/x.lance", ".git/config"] {
        for mode in [WriteMode::Create, WriteMode::Overwrite] {
            let (_temporary, store) = scratch();
            put(&store, other, b"?");
            assert_fails(write(&store, scored(0..1), mode), ErrorKind::AlreadyExists, "other data");
            assert!(!store.is_unfinished().unwrap());
        }
    }
}

#[test]
fn an_interrupted_creation_can_be_done_again() {
    let (_temporary, store) = scratch();
    assert!(!store.is_unfinished().unwrap());
    let mut writer = store.writer(&scored(0..0).schema(), WriteMode::Create).unwrap();
    writer.write(&scored(0..5)).unwrap();
    writer.into_share().unwrap();
    put(&store, "data/.colfmt-a.tmp", b"?");
    assert!(store.is_unfinished().unwrap());
    write(&store, scored(0..3), WriteMode::Create).unwrap();
    assert_eq!(latest(&store).rows(), 3);
}

#[test]
fn neither_cleanup_nor_drop_enters_another_table() {
    for place in ["data/inner.lance", "_indices/inner", "_deletions/a/b", "inner.lance"] {
        let (_temporary, store) = two_fragments();
        let inner = store.child(place).unwrap();
        write(&inner, scored(0..5), WriteMode::Create).unwrap();
        inner.delete_rows(&filter("id = 0")).unwrap();
        let before = files(&inner, "");
        store.cleanup(Duration::ZERO, Duration::ZERO).unwrap();
        assert_fails(store.destroy(), ErrorKind::InvalidInput, place);
        assert_eq!(files(&inner, ""), before);
    }
}

#[test]
fn restore_recovers_from_damaged_latest_manifests() {
    for remains in [&b""[..], b"cut short"] {
        let (_temporary, store) = two_fragments();
        let versions = store.versions().unwrap();
        [3, 4].into_iter().for_each(|number| put(&store, &versions.path(number), remains));
        assert_fails(store.snapshot(&Version::Latest), ErrorKind::Corrupt, "restore");
        assert_fails(store.restore(&3.into()), ErrorKind::Corrupt, "manifest");
        assert_eq!(store.restore(&2.into()).unwrap(), 5);
        assert_eq!(store.log().unwrap().len(), 3);
        store.cleanup(Duration::ZERO, WEEK).unwrap();
        assert_eq!(content(&latest(&store)), content_of(&[scored(0..20)]));
    }
}

#[test]
fn a_commit_keeps_the_hint_of_the_latest_version_true() {
    const HINT: &str = "_versions/latest_version_hint.json";
    let (_temporary, store) = two_fragments();
    put(&store, HINT, br#"{"version":2}"#);
    store.delete_rows(&filter("id = 0")).unwrap();
    assert_eq!(store.read(HINT).unwrap(), r#"{"version":3}"#);
}
