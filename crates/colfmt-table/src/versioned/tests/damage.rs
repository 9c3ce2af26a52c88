//! Manifests and deletion files that are damaged, hostile, or from a later Lance.

use arrow_array::{Int32Array, UInt32Array};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use super::*;

fn read_all(store: &TableStore) -> Result<Vec<RecordBatch>> {
    batches(&store.snapshot(&Version::Latest)?)
}

#[test]
fn damaged_metadata_gives_rows_or_an_error_that_names_the_table() {
    let (_temporary, store) = two_fragments();
    add_index(&latest(&store), "scores").unwrap();
    store.delete_rows(&filter("id IN (1, 2, 15)")).unwrap();
    store.cleanup(Duration::ZERO, WEEK).unwrap();
    let targets = &files(&store, "_versions") | &files(&store, "_deletions");
    let (mut rng, mut refusals) = (StdRng::seed_from_u64(0), 0);
    for _ in 0..1500 {
        let path = root(&store).join(targets.iter().choose(&mut rng).unwrap());
        let sound = std::fs::read(&path).unwrap();
        let (mut bytes, at) = (sound.clone(), rng.random_range(0..sound.len()));
        match rng.random_range(0..4) {
            0 => bytes.truncate(at),
            1 => bytes[at..].iter_mut().take(5).for_each(|byte| *byte = 0xff),
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
        std::fs::write(&path, bytes).unwrap();
        let indexes = store.snapshot(&Version::Latest).and_then(|version| version.indexes());
        for error in
            [read_all(&store).err(), store.log().err(), indexes.err()].into_iter().flatten()
        {
            assert!(error.to_string().contains("t.lance"), "{error}");
            refusals += 1;
        }
        std::fs::write(&path, sound).unwrap();
    }
    assert!(refusals > 500, "{refusals}");
}

#[test]
fn counts_that_the_files_do_not_bear_out_are_refused() {
    type Edit = fn(&mut messages::Fragment);
    let edits: [(Edit, &str); 6] = [
        (|fragment| fragment.stored_rows = 11, "has 10 rows, but the manifest says 11"),
        (|fragment| fragment.stored_rows = 5, "beyond the fragment's 5"),
        (|fragment| fragment.stored_rows = u64::MAX, "claims"),
        (|fragment| fragment.id = 7, "do not ascend"),
        (|fragment| fragment.deletions.as_mut().unwrap().rows = 2, "but the manifest says 2"),
        (|fragment| fragment.deletions.as_mut().unwrap().rows = 11, "more deletions"),
    ];
    for (edit, words) in edits {
        let (_temporary, store) = two_fragments();
        store.delete_rows(&filter("id = 9")).unwrap();
        edit_manifest(&store, |manifest| edit(&mut manifest.fragments[0]));
        assert_fails(read_all(&store), ErrorKind::Corrupt, words);
    }
}

#[test]
fn counts_that_were_left_out_come_from_the_files() {
    let (_temporary, store) = two_fragments();
    store.delete_rows(&filter("id = 0")).unwrap();
    edit_manifest(&store, |manifest| {
        manifest.fragments[0].stored_rows = 0;
        manifest.fragments[0].deletions.as_mut().unwrap().rows = 0;
    });
    assert_eq!(content(&latest(&store)), content_of(&[scored(1..20)]));
}

#[test]
fn an_arrow_deletion_file_holds_unsigned_offsets_in_any_order() {
    let read_with = |offsets: ArrayRef| {
        let (_temporary, store) = two_fragments();
        store.delete_rows(&filter("id IN (4, 5)")).unwrap();
        edit_manifest(&store, |manifest| {
            manifest.fragments[0].deletions.as_mut().unwrap().format = 0
        });
        let offsets = batch([("row_id", offsets)]);
        let mut writer = colfmt_ipc::Writer::file(Vec::new(), offsets.schema()).unwrap();
        writer.write(&offsets).unwrap();
        let path =
            latest(&store).manifest().fragments[0].deletions.as_ref().unwrap().path(0).unwrap();
        store.write(&path, &writer.finish().unwrap()).unwrap();
        read_all(&store)
    };
    let rows = read_with(Arc::new(UInt32Array::from(vec![1, 0]))).unwrap();
    assert_eq!(content_of(&rows), content_of(&[scored(2..20)]));
    let words = "not one column of offsets";
    assert_fails(read_with(Arc::new(Int32Array::from(vec![1, 0]))), ErrorKind::Corrupt, words);
    let with_null = UInt32Array::from(vec![Some(1), None]);
    assert_fails(read_with(Arc::new(with_null)), ErrorKind::Corrupt, words);
}

#[test]
fn no_path_leads_a_read_or_a_cleanup_outside_the_table() {
    for path in ["../../outside.lance", "/outside.lance", "a/../../../outside.lance", "..\\x", ""] {
        let (temporary, store) = two_fragments();
        let outside = temporary.path().join("outside.lance");
        std::fs::copy(root(&store).join(files(&store, "data").first().unwrap()), &outside).unwrap();
        edit_manifest(&store, |manifest| manifest.fragments[0].files[0].path = path.to_owned());
        assert_fails(read_all(&store), ErrorKind::Corrupt, "inside its folder");
        assert_fails(store.cleanup(Duration::ZERO, Duration::ZERO), ErrorKind::Corrupt, "inside");
        assert!(outside.exists());
    }
}

#[test]
fn a_cleanup_follows_no_link() {
    let (temporary, store) = two_fragments();
    let outside = temporary.path().join("elsewhere");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("precious.lance"), "?").unwrap();
    for link in ["data/link", "_indices"] {
        std::os::unix::fs::symlink(&outside, root(&store).join(link)).unwrap();
    }
    assert_eq!(store.cleanup(Duration::ZERO, Duration::ZERO).unwrap().versions_removed, 1);
    assert!(outside.join("precious.lance").exists());
}

#[test]
fn a_flag_is_refused_by_name_and_only_where_it_matters() {
    let (_temporary, store) = two_fragments();
    edit_manifest(&store, |manifest| manifest.writer_flags = support::SPILLED_ROW_IDS);
    assert_eq!(latest(&store).rows(), 20);
    let unsupported = ErrorKind::Unsupported;
    assert_fails(
        store.compact(&CompactOptions::new()),
        unsupported,
        "write a table that uses row lineage",
    );
    assert_fails(store.cleanup(Duration::ZERO, WEEK), unsupported, "row lineage");
    edit_manifest(&store, |manifest| manifest.reader_flags = 1 << 40);
    assert_fails(read_all(&store), unsupported, "an unknown feature (flag bit 40)");
    assert_eq!(store.log().unwrap().len(), 2);
}

#[test]
fn an_unknown_field_allows_reading_but_not_writing() {
    let (_temporary, store) = two_fragments();
    let mut manifest = latest(&store).manifest().clone();
    manifest.transaction_section = None;
    let mut message = manifest.encode_to_vec();
    prost::encoding::uint64::encode(99, &1, &mut message);
    let length = (message.len() as u32).to_le_bytes();
    let file = [&length[..], &message, &[0; 8], b"\0\0\x02\0LANC"].concat();
    std::fs::write(root(&store).join(store.versions().unwrap().path(2)), file).unwrap();
    assert_eq!(content(&latest(&store)), content_of(&[scored(0..20)]));
    assert_eq!(store.log().unwrap()[1].operation, "append");
    assert_fails(store.delete_rows(&filter("id = 1")), ErrorKind::Unsupported, "number 99");
}

#[test]
fn config_and_the_field_id_mark_are_carried_forward() {
    let (_temporary, store) = two_fragments();
    let pairs = BTreeMap::from([("key".to_owned(), "value".to_owned())]);
    edit_manifest(&store, |manifest| {
        (manifest.config, manifest.table_metadata) = (pairs.clone(), pairs.clone());
        (manifest.writer_flags, manifest.max_field_id) =
            (support::UNIQUE_FIELD_IDS | 1 << 3, Some(6));
    });
    write(&store, scored(0..3), WriteMode::Overwrite).unwrap();
    assert_eq!(latest(&store).schema().fields[0].id, 7);
    store.restore(&2.into()).unwrap();
    let version = latest(&store);
    let Manifest { config, table_metadata, writer_flags, max_field_id, .. } = version.manifest();
    assert_eq!((config, table_metadata), (&pairs, &pairs));
    assert_eq!((*writer_flags, *max_field_id), (1 << 15 | 1 << 3, Some(8)));
}

#[test]
fn manifests_with_plain_names_stay_so() {
    let (_temporary, store) = two_fragments();
    let (versions, root) = (store.versions().unwrap(), root(&store));
    let rename = |number: u64| {
        let plain = root.join(format!("_versions/{number}.manifest"));
        std::fs::rename(root.join(versions.path(number)), plain).unwrap();
    };
    rename(1);
    assert_fails(read_all(&store), ErrorKind::Corrupt, "two ways");
    rename(2);
    store.compact(&CompactOptions::new()).unwrap();
    assert!(root.join("_versions/3.manifest").exists());
}

#[test]
fn a_version_that_could_not_be_counted_on_from_is_refused() {
    let (_temporary, store) = two_fragments();
    edit_manifest(&store, |manifest| manifest.version = u64::MAX);
    assert_fails(store.delete_rows(&filter("id = 1")), ErrorKind::Corrupt, "out of range");
}

#[test]
fn a_manifest_over_the_limit_is_refused_by_the_limits_name() {
    let (_temporary, mut store) = two_fragments();
    store.limits.footer_bytes = 100;
    assert_fails(read_all(&store), ErrorKind::Limit, "footer_bytes");
}

#[test]
fn inline_deletions_are_checked_as_a_file_is() {
    let (_temporary, store) = two_fragments();
    let setting = ("lance.deletions.inline_max_bytes".to_owned(), "20".to_owned());
    edit_manifest(&store, |manifest| manifest.config.extend([setting]));
    store.delete_rows(&filter("id IN (0, 15, 17, 19)")).unwrap();
    store.cleanup(Duration::ZERO, WEEK).unwrap();
    assert_eq!(content(&latest(&store)), content_of(&[1..15, 16..17, 18..19].map(scored)));
    // Only the smaller bitmap is within the setting.
    assert_eq!(files(&store, "_deletions").len(), 1);
    assert_ne!(latest(&store).manifest().reader_flags & support::INLINE_DELETIONS, 0);
    edit_manifest(&store, |it| it.fragments[0].deletions.as_mut().unwrap().rows = 2);
    assert_fails(read_all(&store), ErrorKind::Corrupt, "the deletions of fragment 0");
}
