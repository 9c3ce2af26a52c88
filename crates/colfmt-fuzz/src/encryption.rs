//! An encrypted Parquet file, or a file of keys or of key material.
//!
//! Nothing that is changed gets past GCM. So this reaches what is parsed before that: how a file is
//! encrypted, the metadata of keys, the lengths of modules, and plaintext footers.

use colfmt::encryption::{KeySet, Keyring};
use colfmt::{Bytes, Dataset, Error, Result};
use colfmt_common::encryption::KeyMaterialFile;

use crate::reading::{MAX_ROWS, choice, options, read, validate};

/// The keys of the fixtures in `integration-tests/fixtures/0.2.0/encrypted`.
const KEYS: &[u8] = include_bytes!("../../../integration-tests/fixtures/0.2.0/encrypted/keys.json");

/// Whether it was read, as any of these.
pub fn run(input: &[u8]) -> bool {
    let keyring = Keyring::new().keys(KeySet::from_json(KEYS).unwrap());
    if input.starts_with(b"{") {
        return is_json_accepted(input, &keyring);
    }
    let file = Bytes::copy_from_slice(input);
    read(file.clone(), choice(input));
    let outcome = options().keyring(keyring).open(file).and_then(|dataset| scan(&dataset));
    outcome.inspect_err(|error| assert!(error.file().is_some(), "{error}")).is_ok()
}

fn scan(dataset: &Dataset) -> Result<()> {
    let rows = dataset.num_rows()?.min(MAX_ROWS);
    for batch in dataset.scan().threads(1).row_ranges(Some(0..rows)).batches()? {
        validate(&batch?);
    }
    // This goes by the offset indexes.
    dataset.take(&Vec::from_iter(rows.checked_sub(1))).map(|batch| validate(&batch))
}

fn is_json_accepted(json: &[u8], keyring: &Keyring) -> bool {
    let material = KeyMaterialFile::parse(json);
    let external = || material.as_ref().map_err(Error::clone);
    let reference =
        br#"{"keyMaterialType":"PKMT1","internalStorage":false,"keyReference":"footerKey"}"#;
    let finds = |metadata: &[u8]| keyring.find(metadata, external).is_ok();
    KeySet::from_json(json).is_ok() | finds(json) | finds(reference)
}
