//! Remote files that are read through a cache on disk.

use std::fs;
use std::path::{Path, PathBuf};

use colfmt::encryption::{Encryption, Key, KeySet};
use colfmt::loader::Shuffle;
use colfmt::write::Compression;
use colfmt::{Bytes, Dataset, DiskCache, OpenOptions, Session, Source, WriteOptions, Writer};
use colfmt_integration_tests::{Fault, S3Bucket, WebServer};
use colfmt_io::storage::IfExists;

use crate::fixtures;
use crate::shards::*;

const ROWS: i64 = 60_000;
const FIXTURE: &str = "0.2.0/disk-cache";

fn cached(folder: impl Into<PathBuf>) -> OpenOptions {
    OpenOptions::new().disk_cache(DiskCache::new(folder))
}

fn own_folder(cache: &Path) -> PathBuf {
    cache.join(format!("colfmt-{}", rustix::process::geteuid().as_raw()))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_epoch_fetches_nothing_and_another_process_one_byte() {
    let server = WebServer::start();
    let url = server.put("t.parquet", numbered(0..ROWS, 10_000));
    for shuffle in [Shuffle::Windows, Shuffle::Full] {
        let cache = tempfile::tempdir().unwrap();
        let dataset = cached(cache.path()).open(&url).unwrap();
        let epoch = |dataset: &Dataset, number| {
            let settings = dataset.loader().shuffle(shuffle).batch_size(100).memory_limit(600_000);
            let mut loader = settings.build().unwrap();
            loader.set_epoch(number);
            assert_eq!(ids_of(loader.batches().unwrap()).len(), ROWS as usize);
            server.take_bodies()
        };
        assert!(!epoch(&dataset, 0).is_empty());
        assert_eq!(epoch(&dataset, 1), [0; 0]);
        assert_eq!(epoch(&Dataset::deserialize(&dataset.serialize().unwrap()).unwrap(), 2), [1]);
    }
}

#[test]
fn a_reader_that_the_server_refuses_gets_nothing_from_the_cache() {
    let (server, cache) = (WebServer::start(), tempfile::tempdir().unwrap());
    let url = server.put("t.parquet", numbered(0..10, 10));
    assert_eq!(cached(cache.path()).open(&url).unwrap().num_rows().unwrap(), 10);
    server.fail([Fault::Status(403)]);
    assert_mentions(&cached(cache.path()).open(&url).unwrap_err(), &["403"]);
}

#[test]
fn an_object_that_was_replaced_is_fetched_anew() {
    let (bucket, cache) = (S3Bucket::create(), tempfile::tempdir().unwrap());
    let session = Session::new().disk_cache(DiskCache::new(cache.path()));
    let file = session.storage_options(bucket.options()).locate(bucket.url("t")).unwrap();
    for content in ["first", "later", ""] {
        file.write(content.as_bytes(), IfExists::Replace).unwrap();
        assert_eq!(file.open().unwrap().read_tail(9).unwrap().1, content);
    }
    assert_eq!(files_in(&own_folder(cache.path())).len(), ["first", "later", "usage"].len());
}

#[test]
fn buckets_of_one_name_on_two_servers_share_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let servers = [WebServer::start(), WebServer::start()];
    for (server, content) in servers.iter().zip(["first", "other"]) {
        server.put("box/t", content.into());
        let endpoint = server.url("");
        let options =
            [("endpoint", &*endpoint), ("access_key_id", "a"), ("secret_access_key", "b")];
        let session =
            Session::new().storage_options(options).disk_cache(DiskCache::new(cache.path()));
        let file = session.locate("s3://box/t").unwrap().open().unwrap();
        assert_eq!(file.read_tail(9).unwrap().1, content);
    }
}

#[test]
fn what_a_store_decrypts_with_the_users_key_is_not_kept() {
    let (server, cache) = (WebServer::start(), tempfile::tempdir().unwrap());
    server.put("box/t", numbered(0..10, 10));
    let endpoint = server.url("");
    let key = format!("{}=", "A".repeat(43));
    let options = cached(cache.path()).storage_options([
        ("endpoint", &*endpoint),
        ("access_key_id", "a"),
        ("secret_access_key", "b"),
        ("aws_server_side_encryption", "sse-c"),
        ("aws_sse_customer_key_base64", &key),
    ]);
    assert_eq!(options.open("s3://box/t").unwrap().num_rows().unwrap(), 10);
    assert!(files_in(cache.path()).is_empty());
}

#[test]
fn an_encrypted_file_is_kept_as_ciphertext() {
    let keys = KeySet::new().with("main", Key::generate(128).unwrap());
    let rows = Dataset::open(numbered(0..3, 3)).unwrap().take(&[1]).unwrap();
    let plain = WriteOptions::new().compression(Compression::None);
    let encrypted = plain.clone().keys(keys.clone()).encryption(Encryption::new("main"));
    let shows_text = [plain, encrypted].map(|options| {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file, rows.schema(), options).unwrap();
        writer.write(&rows).unwrap();
        writer.finish().unwrap();
        let (server, cache) = (WebServer::start(), tempfile::tempdir().unwrap());
        let url = server.put("t.parquet", file.into());
        let dataset = cached(cache.path()).keys(keys.clone()).open(url).unwrap();
        assert_eq!(dataset.take(&[0]).unwrap().columns(), rows.columns());
        let files = files_in(&own_folder(cache.path()));
        assert_eq!(files.len(), 2);
        let stored: Vec<u8> = files.iter().flat_map(|path| fs::read(path).unwrap()).collect();
        String::from_utf8_lossy(&stored).contains("the text of row 1")
    });
    assert_eq!(shows_text, [true, false]);
}

#[test]
fn a_server_without_ranges_sends_its_file_once() {
    let (server, cache) = (WebServer::start(), tempfile::tempdir().unwrap());
    let url = server.put("t.parquet", numbered(0..10, 10));
    server.ignore_ranges();
    let requests = || {
        assert!(ids(&cached(cache.path()).open(&url).unwrap().scan()).into_iter().eq(0..10));
        server.take_bodies().len()
    };
    requests();
    // One whose answer is dropped unread, and one for the headers.
    assert_eq!(requests(), 2);
}

/// A remote file that keeps its version, whatever its content is.
struct Unchanging(Bytes);

impl Source for Unchanging {
    fn name(&self) -> &str {
        "unchanging"
    }

    fn size(&self) -> std::io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> std::io::Result<()> {
        self.0.read_at(offset, out)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<String> {
        Some("unchanging 1".to_owned())
    }
}

fn open_unchanging(cache: &Path, content: Vec<u8>) -> Dataset {
    cached(cache).open(std::sync::Arc::new(Unchanging(content.into()))).unwrap()
}

fn copy_files(from: &Path, to: &Path) {
    for file in files_in(from) {
        fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
    }
}

fn first_release_file() -> Vec<u8> {
    fs::read(fixtures::root().join("0.1.0/default.parquet")).unwrap()
}

#[test]
fn a_cache_that_0_2_0_wrote_is_used() {
    use std::os::unix::fs::DirBuilderExt;
    let cache = tempfile::tempdir().unwrap();
    fs::DirBuilder::new().mode(0o700).create(own_folder(cache.path())).unwrap();
    copy_files(&fixtures::root().join(FIXTURE), &own_folder(cache.path()));
    let file = first_release_file();
    let dataset = open_unchanging(cache.path(), vec![0; file.len()]);
    assert_eq!(ids(&dataset.scan()), ids(&Dataset::open(Bytes::from(file)).unwrap().scan()));
}

#[test]
#[ignore = "it writes a fixture"]
fn write_the_cache_fixture() {
    let (cache, fixture) = (tempfile::tempdir().unwrap(), fixtures::root().join(FIXTURE));
    ids(&open_unchanging(cache.path(), first_release_file()).scan());
    fs::create_dir(&fixture).unwrap();
    copy_files(&own_folder(cache.path()), &fixture);
}
