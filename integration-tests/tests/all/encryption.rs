//! Encrypted Parquet through the Rust API.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch, record_batch};
use colfmt::encryption::{Encryption, Key, KeySet, Keyring};
use colfmt::inspect::InspectOptions;
use colfmt::write::{Compression, Profile};
use colfmt::{Bytes, Dataset, OpenOptions, Session, WriteOptions, Writer, col};

use crate::fixtures;

fn keys() -> KeySet {
    let file = fixtures::root().join("0.2.0/encrypted/keys.json");
    KeySet::from_json(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn the_encrypted_fixtures_open() {
    let folder = fixtures::root().join("0.2.0/encrypted");
    for name in ["uniform", "columns", "signed-ctr", "wrapped"] {
        let options = OpenOptions::new().keys(keys());
        let dataset = options.open(folder.join(name).with_extension("parquet")).unwrap();
        let expected = record_batch!(("id", Int64, [39, 2]), ("name", Utf8, ["n3", "n2"])).unwrap();
        assert_eq!(dataset.take(&[39, 2]).unwrap().columns(), expected.columns(), "{name}");
        assert_eq!(dataset.scan().filter(col("name").eq("n1")).count().unwrap(), 10, "{name}");
    }
}

#[test]
fn a_shared_cache_gives_nothing_to_a_reader_without_the_key() {
    let path = fixtures::root().join("0.2.0/encrypted/signed-ctr.parquet");
    let session = Session::new();
    let count =
        |options: OpenOptions| options.open(&path)?.scan().filter(col("name").eq("n1x")).count();
    assert_eq!(count(OpenOptions::new().session(&session).keys(keys())).unwrap(), 0);
    let error = count(OpenOptions::new().session(&session)).unwrap_err();
    assert!(error.message().contains(r#"needs the key "pii""#), "{error}");
}

#[test]
fn a_serialized_dataset_opens_with_the_keys_that_it_is_given() {
    let options = OpenOptions::new().keys(keys());
    let dataset = options.open(fixtures::root().join("0.2.0/encrypted/uniform.parquet")).unwrap();
    let saved = dataset.serialize().unwrap();
    assert!(Dataset::deserialize(&saved).unwrap_err().message().contains("without its keys"));
    let again = Dataset::deserialize_with_keys(&saved, &Keyring::new().keys(keys())).unwrap();
    assert_eq!(again.take(&[5]).unwrap(), dataset.take(&[5]).unwrap());
}

#[test]
fn a_row_group_ends_before_a_chunk_has_more_pages_than_can_be_numbered() {
    const ROWS: usize = 34_000;
    // Each row fills a page.
    let values = BinaryArray::from_iter_values((0..1000).map(|row| [row as u8; 3200]));
    let batch = RecordBatch::try_from_iter([("blob", Arc::new(values) as ArrayRef)]).unwrap();
    let keys = KeySet::new().with("main", Key::generate(128).unwrap());
    let options = (WriteOptions::new().keys(keys.clone()).encryption(Encryption::new("main")))
        .profile(Profile::RandomAccess)
        .compression(Compression::None)
        .column_encoding("blob", colfmt::write::Encoding::Plain);
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, batch.schema(), options).unwrap();
    (0..ROWS / 1000).for_each(|_| writer.write(&batch).unwrap());
    writer.finish().unwrap();
    let dataset = OpenOptions::new().keys(keys).open(Bytes::from(file)).unwrap();
    assert_eq!(dataset.take(&[ROWS as u64 - 1]).unwrap(), batch.slice(999, 1));
    let found = dataset.inspect(InspectOptions::new()).unwrap().to_json();
    assert_eq!(found["columns"][0]["chunks"], 2);
}
