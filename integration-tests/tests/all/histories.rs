//! Long histories and branches of Lance tables: in a store, and as an earlier release wrote them.

use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use colfmt::table::{IndexType, Version};
use colfmt::{Dataset, ErrorKind, OpenOptions, Session, Table};
use colfmt_integration_tests::S3Bucket;
use colfmt_io::storage::{IfExists, Location};

use crate::shards::{ids, numbered};

const VERSIONS: usize = 150;

fn one_row() -> Dataset {
    Dataset::open(numbered(0..1, 1)).unwrap()
}

/// Copies a folder into the bucket, under the same name.
fn upload(folder: &std::path::Path, name: &str, bucket: &S3Bucket) -> Location {
    let session = Session::new().storage_options(bucket.options());
    let copy = session.locate(bucket.url(name)).unwrap();
    for file in Location::local(folder.join(name)).list_files(|_| true).unwrap() {
        copy.join(&file.name).write(&file.location.read().unwrap(), IfExists::Fail).unwrap();
    }
    copy
}

/// How many requests `work` makes, and how many bytes they bring.
fn traffic<T>(bucket: &S3Bucket, work: impl FnOnce() -> colfmt::Result<T>) -> [usize; 2] {
    let before = [bucket.requests(), bucket.bytes_sent()];
    work().unwrap();
    [bucket.requests() - before[0], bucket.bytes_sent() - before[1]]
}

#[test]
fn a_long_history_in_a_store_costs_a_small_read_for_each_version_at_most() {
    let folder = tempfile::tempdir().unwrap();
    let rows = || one_row().scan().batches().unwrap();
    let local = Table::create(folder.path().join("t.lance"), rows()).unwrap();
    (1..VERSIONS).for_each(|_| assert_eq!(local.append(rows()).unwrap().rows_added, 1));
    let bucket = S3Bucket::create();
    let manifests = upload(folder.path(), "t.lance/_versions", &bucket);
    let options = OpenOptions::new().storage_options(bucket.options());
    let url = bucket.url("t.lance");
    let [_, listing] = traffic(&bucket, || manifests.list());
    let latest = manifests.list().unwrap()[0].size as usize;

    let [requests, bytes] = traffic(&bucket, || options.open(&url));
    assert!(requests == 2 && bytes < listing * 3 / 4 + latest, "{requests} {bytes}");
    let first = options.clone().version(1).open(&url).unwrap();
    assert_eq!(first.num_rows().unwrap(), 1);

    let table = options.open_table(&url).unwrap();
    let [requests, bytes] = traffic(&bucket, || table.append(rows()));
    assert!(requests <= 10 && bytes < listing * 3 / 2 + latest, "{requests} {bytes}");
    let [requests, bytes] = traffic(&bucket, || table.log());
    assert!(requests <= VERSIONS + 3 && bytes < listing + VERSIONS * 200, "{requests} {bytes}");
    let [requests, bytes] = traffic(&bucket, || table.cleanup(Duration::ZERO));
    let needed = 3 * listing + VERSIONS * 200 + 4 * latest;
    assert!(requests <= VERSIONS + 40 && bytes < needed, "{requests} {bytes}");
    assert_eq!(table.log().unwrap().len(), 1);
}

#[test]
fn a_branch_in_a_store_is_made_changed_and_deleted() {
    let bucket = S3Bucket::create();
    let options = OpenOptions::new().storage_options(bucket.options());
    let url = bucket.url("t.lance");
    let table = options.create_table(&url, one_row().scan().batches().unwrap()).unwrap();
    let branch = table.create_branch("a/b", Version::Latest).unwrap();
    branch.append(one_row().scan().batches().unwrap()).unwrap();
    let opened = options.clone().branch("a/b").open(&url).unwrap();
    let copy = Dataset::deserialize(&opened.serialize_with_secrets().unwrap()).unwrap();
    assert_eq!(ids(&copy.scan()), [0, 0]);
    assert_eq!(table.branches().unwrap()[0].name, "a/b");
    table.delete_branch("a/b").unwrap();
    assert_eq!(options.branch("a/b").open(&url).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(ids(&table.dataset().unwrap().scan()), [0]);
}

#[test]
fn a_base_path_in_a_store_cannot_name_a_local_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.lance");
    let table = Table::create(&path, one_row().scan().batches().unwrap()).unwrap();
    table.create_branch("b", Version::Latest).unwrap();
    let bucket = S3Bucket::create();
    let options = OpenOptions::new().storage_options(bucket.options());
    let copy = upload(folder.path(), "t.lance", &bucket);

    // Without its branch's name, which is field 20, the manifest is that of a shallow clone.
    let manifest = copy.join("tree/b/_versions").list().unwrap().remove(0);
    let mut bytes = manifest.location.read().unwrap().to_vec();
    let at = bytes.windows(4).rposition(|field| field == b"\xa2\x01\x01b").unwrap();
    bytes[at + 1] = 2;
    copy.join("clone.lance/_versions").join(&manifest.name).write(&bytes, IfExists::Fail).unwrap();
    let clone = options.open(bucket.url("t.lance/clone.lance")).unwrap();
    let refusal = clone.take(&[0]).unwrap_err().to_string();
    assert!(refusal.contains("may not name a local file"), "{refusal}");

    std::fs::remove_dir_all(path).unwrap();
    assert_eq!(ids(&options.branch("b").open(bucket.url("t.lance")).unwrap().scan()), [0]);
}

/// `write_branched.py` beside it says what it holds.
#[test]
fn the_branched_fixture_holds_its_rows_its_history_and_its_indexes() {
    let path = crate::fixtures::root().join("0.2.0/branched.lance");
    assert_eq!(ids(&Dataset::open(&path).unwrap().scan()), Vec::from_iter(1..40));
    let table = OpenOptions::new().branch("trial").open_table(&path).unwrap();
    let log: Vec<_> = table.log().unwrap().into_iter().map(|it| (it.operation, it.rows)).collect();
    assert_eq!(log, [("update".to_owned(), 38)]);
    let kinds: Vec<_> = table.indexes().unwrap().iter().map(|index| index.index_type).collect();
    assert_eq!(kinds, [Some(IndexType::IvfFlat), Some(IndexType::HnswPq)]);
    let dataset = table.dataset().unwrap();
    for column in ["fixed", "list"] {
        let search = dataset.search(column, &[5.9, 0.0]).k(3).columns(["id"]);
        assert!(search.explain().unwrap().contains("35 rows through the index"));
        let found = search.run().unwrap();
        assert_eq!(found["id"].as_primitive::<Int64Type>().values(), &[106, 107, 4]);
    }
}
