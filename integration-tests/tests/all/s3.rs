//! Reading and writing on an S3 server.

use std::io::Write;

use colfmt::{Dataset, ErrorKind, OpenOptions, Scan, Session, WriteOptions, Writer, col};
use colfmt_integration_tests::S3Bucket;
use colfmt_io::storage::{IfExists, Location};

use crate::shards::*;

/// Too much for one request.
const LARGE: usize = 9 << 20;

fn bucket() -> (S3Bucket, Location, OpenOptions) {
    let bucket = S3Bucket::create();
    let root = Session::new().storage_options(bucket.options()).locate(bucket.url("")).unwrap();
    let options = OpenOptions::new().storage_options(bucket.options());
    (bucket, root, options)
}

#[test]
fn files_folders_and_globs_read_as_on_a_disk() {
    let (bucket, root, options) = bucket();
    for (id, name) in (0..).zip(["t/k=a%2Fb/1 é+.parquet", "t/k=c/2.parquet", "t2/3.parquet"]) {
        root.join(name).write(&numbered(id..id + 1, 1), IfExists::Fail).unwrap();
    }
    root.join("t/_temporary/x").write(b"not Parquet", IfExists::Fail).unwrap();
    ["t", "t/empty", "t/k=1.5", "t/x.parquet"]
        .into_iter()
        .for_each(|folder| bucket.mark_folder(folder));
    let cases: [(_, &[i64]); 5] = [
        ("t", &[0, 1]),
        ("t/", &[0, 1]),
        ("", &[0, 1, 2]),
        ("*/*.parquet", &[2]),
        ("t/k=a%2Fb/1 é+.parquet", &[0]),
    ];
    for (key, expected) in cases {
        assert_eq!(ids(&options.open(bucket.url(key)).unwrap().scan()), expected, "{key}");
    }
    let scan = options.open(bucket.url("t")).unwrap().scan().filter(col("k").eq("a/b"));
    assert_eq!(ids(&Scan::deserialize(&scan.serialize_with_secrets().unwrap()).unwrap()), [0]);
    assert_eq!(options.open(bucket.url("").trim_end_matches('/')).unwrap().num_rows().unwrap(), 3);
    assert_eq!(options.open(bucket.url("missing")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn listing_and_deleting_stay_within_their_folder() {
    let (_bucket, root, _) = bucket();
    for name in ["a/b/1.x", "a/2.x", "ab/3.x"] {
        root.join(name).write(b"four", IfExists::Fail).unwrap();
    }
    let listed = root
        .join("a")
        .list()
        .unwrap()
        .into_iter()
        .map(|entry| (entry.name, entry.size, entry.is_folder));
    assert_eq!(listed.collect::<Vec<_>>(), [("2.x".into(), 4, false), ("b".into(), 0, true)]);
    root.join("a").delete_folder().unwrap();
    let left = root.list_files(|_| true).unwrap();
    assert_eq!(left.iter().map(|file| &file.name).collect::<Vec<_>>(), ["ab/3.x"]);
    (0..2).for_each(|_| left[0].location.delete().unwrap());
    assert!(!left[0].location.is_file().unwrap());
}

#[test]
fn an_object_that_is_replaced_is_an_error() {
    let (bucket, root, options) = bucket();
    root.join("t").write(&numbered(0..30_000, 5000), IfExists::Fail).unwrap();
    let scan = options.open(bucket.url("t")).unwrap().scan();
    root.join("t").write(&numbered(1..30_001, 5000), IfExists::Replace).unwrap();
    assert_mentions(&failure(&scan), &[&bucket.url("t"), "has changed"]);
    assert_mentions(
        &Scan::deserialize(&scan.serialize_with_secrets().unwrap()).unwrap_err(),
        &["has changed"],
    );
}

#[test]
fn an_upload_in_parts_appears_whole_or_leaves_nothing() {
    let (bucket, root, _) = bucket();
    let (file, content) = (root.join("large"), Vec::from_iter(0..=250).repeat(LARGE / 251));
    let written = |if_exists| {
        let mut output = file.create(if_exists).unwrap();
        content.chunks(3 << 20).for_each(|chunk| output.write_all(chunk).unwrap());
        output
    };
    let (dropped, winner, loser) =
        (written(IfExists::Replace), written(IfExists::Fail), written(IfExists::Fail));
    assert!(bucket.unfinished_uploads().is_none_or(|count| count == 3));
    assert!(!file.is_file().unwrap());
    drop(dropped);
    winner.commit().unwrap();
    assert_eq!(loser.commit().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert!(bucket.unfinished_uploads().is_none_or(|count| count == 0));
    assert!(file.read().unwrap() == content);
}

#[test]
fn one_of_several_racing_writers_wins() {
    let (_bucket, root, _) = bucket();
    let race = |n: u8| {
        let file = root.join("commit");
        std::thread::spawn(move || file.write(&[n], IfExists::Fail).map(|()| n))
    };
    let outcomes: Vec<_> =
        Vec::from_iter((0..6).map(race)).into_iter().map(|racer| racer.join().unwrap()).collect();
    assert!(
        outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err())
            .all(|error| error.kind() == ErrorKind::AlreadyExists)
    );
    assert_eq!(root.join("commit").read().unwrap(), Vec::from_iter(outcomes.into_iter().flatten()));
}

#[test]
fn a_writer_whose_answer_is_lost_does_not_take_itself_for_a_rival() {
    let (_bucket, root, _) = bucket();
    let file = root.join("answer-lost");
    file.write(b"same", IfExists::Fail).unwrap();
    assert_eq!(file.write(b"same", IfExists::Fail).unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn an_upload_in_parts_whose_last_answer_is_lost_has_succeeded() {
    let (_bucket, root, _) = bucket();
    let mut output = root.join("answer-lost").create(IfExists::Fail).unwrap();
    output.write_all(&vec![7; LARGE]).unwrap();
    output.commit().unwrap();
    assert_eq!(root.join("answer-lost").read().unwrap().len(), LARGE);
}

#[test]
fn the_loser_of_a_race_for_a_folder_leaves_the_winners_files() {
    let (bucket, _, open) = bucket();
    let [winner, loser] = [0..3, 3..9].map(|ids| {
        let rows = Dataset::open(numbered(ids, 10)).unwrap().take(&[0, 1, 2]).unwrap();
        let options = WriteOptions::new().storage_options(bucket.options()).max_file_size(1 << 20);
        let mut writer = Writer::create(bucket.url("out"), rows.schema(), options).unwrap();
        writer.write(&rows).unwrap();
        (writer, rows)
    });
    winner.0.finish().unwrap();
    assert_eq!(loser.0.finish().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(open.open(bucket.url("out/")).unwrap().take(&[0, 1, 2]).unwrap(), winner.1);
}
