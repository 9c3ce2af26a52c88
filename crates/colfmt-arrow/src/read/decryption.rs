//! The keys of an encrypted file, and its metadata in the clear.
//!
//! The footer's key is found when the file is opened. A column's is found when the column is first
//! needed, so a reader without it can read the others.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use bytes::Bytes;
use colfmt_common::encryption::{FoundKeys, Key, KeyMaterialFile, Keyring};
use colfmt_common::{Error, ErrorKind, Hint, Limits, Result, ensure};
use colfmt_core::encryption::{
    Algorithm, ChunkCipher, CryptoMetadata, FileCipher, Module, module_size,
};
use colfmt_core::metadata::{ChunkKey, ColumnChunk, Footer};
use colfmt_io::Session;
use colfmt_io::storage::Location;
use colfmt_scan::context::ScanContext;

use super::{ParquetFile, ReadOptions};

pub(crate) struct FileDecryptor {
    keys: FileKeys,
    cipher: Arc<FileCipher>,
    /// `None` if a plaintext footer is read without any keys.
    footer_key: Option<Key>,
    pub footer_key_metadata: Bytes,
    pub has_plaintext_footer: bool,
    /// For each leaf, the first key metadata that was met, and the key that fitted.
    leaf_keys: Vec<OnceLock<(Bytes, Key)>>,
}

struct FileKeys {
    keyring: Keyring,
    session: Session,
    location: Option<Location>,
    material: OnceLock<KeyMaterialFile>,
}

impl FileKeys {
    fn new(options: &ReadOptions) -> Result<Self> {
        let session = options.session.clone().unwrap_or_default();
        let keyring = session.keys_for_file()?.clone();
        Ok(Self { keyring, session, location: options.location.clone(), material: OnceLock::new() })
    }

    /// The first of the keys for `metadata` with which `decrypt` gets `what` it wants.
    fn first_that_fits<T>(
        &self,
        metadata: &[u8],
        what: &str,
        mut decrypt: impl FnMut(&Key) -> colfmt_core::Result<T>,
    ) -> Result<(Key, T)> {
        let FoundKeys { keys, description } = self.keyring.find(metadata, || self.material())?;
        for key in keys {
            match decrypt(&key) {
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                outcome => return Ok((key, outcome?)),
            }
        }
        let or_prefix = self.keyring.expected_aad_prefix().map_or("", |_| " or the AAD prefix");
        Err(Error::corrupt(format_args!(
            "{description} fails on {what}: the key{or_prefix} is wrong, or the file has been changed"
        )))
    }

    fn material(&self) -> Result<&KeyMaterialFile> {
        // Made outside the cell, so that a process that forks meanwhile does not wait for it.
        if let Some(known) = self.material.get() {
            return Ok(known);
        }
        let file = self.location.as_ref().ok_or_else(|| {
            Error::invalid("its key material is in a file beside it, so open it by its path")
        })?;
        let location = self.session.key_material_location(file)?;
        let material = read_key_material(&location).map_err(|error| {
            // Not `NotFound`, which would say that the Parquet file is missing.
            let kind =
                if error.kind() == ErrorKind::NotFound { ErrorKind::Io } else { error.kind() };
            Error::new(kind, format_args!("its keys need {location}: {}", error.message()))
        })?;
        Ok(self.material.get_or_init(|| material))
    }

    /// The file's cipher, unless its AAD prefix is not the expected one.
    fn cipher(&self, metadata: &CryptoMetadata) -> Result<FileCipher> {
        let prefix = match (metadata.aad_prefix.as_deref(), self.keyring.expected_aad_prefix()) {
            _ if self.keyring.is_empty() => &[],
            (None, None) if metadata.supply_aad_prefix => {
                let error =
                    Error::invalid("it was encrypted with an AAD prefix that it does not store");
                return Err(error.with_hint(Hint::new("pass it with", "aad_prefix")));
            }
            (None, Some(given)) if metadata.supply_aad_prefix => given,
            (stored, Some(expected)) if stored.unwrap_or_default() != expected => {
                let stored = String::from_utf8_lossy(stored.unwrap_or_default());
                let expected = String::from_utf8_lossy(expected);
                let cause = format_args!("its AAD prefix is {stored:.200?}, not {expected:?}");
                return Err(Error::invalid(cause));
            }
            (stored, _) => stored.unwrap_or_default(),
        };
        Ok(metadata.cipher(prefix)?)
    }
}

/// Reads a `_KEY_MATERIAL_FOR_` file, in one request.
pub fn read_key_material(location: &Location) -> Result<KeyMaterialFile> {
    let (_, json) = location.open()?.read_tail(KeyMaterialFile::MAX_BYTES + 1)?;
    KeyMaterialFile::parse(&json)
}

fn in_footer(error: colfmt_core::Error) -> Error {
    Error::from(error).context("in the footer")
}

/// Parses the bytes before a file's trailer, which says whether they are encrypted.
pub(super) fn open_footer(
    stored: Bytes,
    is_encrypted: bool,
    options: &ReadOptions,
) -> Result<(Footer, Option<FileDecryptor>)> {
    if is_encrypted {
        let (footer, decryptor) = decrypt_footer(stored, FileKeys::new(options)?, &options.limits)?;
        return Ok((footer, Some(decryptor)));
    }
    let footer = Footer::parse(stored, &options.limits).map_err(in_footer)?;
    let Some(metadata) = &footer.encryption else {
        if options.session.as_ref().is_some_and(|session| !session.keys().is_empty()) {
            check_is_plain(&footer)?;
        }
        return Ok((footer, None));
    };
    let keys = FileKeys::new(options)?;
    let cipher = keys.cipher(metadata)?;
    let verify = |key: &Key| cipher.verify_footer(key, footer.bytes());
    let footer_key = (!keys.keyring.is_empty())
        .then(|| keys.first_that_fits(&metadata.key_metadata, "the footer's signature", verify))
        .transpose()?;
    let footer_key = footer_key.map(|(key, ())| key);
    let decryptor = FileDecryptor::new(keys, cipher, footer_key, metadata, &footer);
    Ok((footer, Some(decryptor)))
}

fn decrypt_footer(
    stored: Bytes,
    keys: FileKeys,
    limits: &Limits,
) -> Result<(Footer, FileDecryptor)> {
    let (metadata, module) = CryptoMetadata::parse(&stored)
        .map_err(|error| Error::from(error).context("in the encrypted footer"))?;
    let mut cipher = keys.cipher(&metadata)?;
    let decrypt = |key: &Key| cipher.decrypt_footer(key, &module);
    let (key, plain) = keys.first_that_fits(&metadata.key_metadata, "the footer", decrypt)?;
    let footer = Footer::parse_decrypted(plain, stored, limits).map_err(in_footer)?;
    let decryptor = FileDecryptor::new(keys, cipher, Some(key), &metadata, &footer);
    Ok((footer, decryptor))
}

/// A changed byte can hide that a footer is signed, and so spare it the check.
fn check_is_plain(footer: &Footer) -> Result<()> {
    let is_encrypted = |leaf| footer.stored_chunk(0, leaf).is_ok_and(|chunk| chunk.is_encrypted());
    ensure!(
        footer.row_groups.is_empty() || !(0..footer.schema.leaves().len()).any(is_encrypted),
        "the file has encrypted columns, but its footer is not signed; it has been changed"
    );
    Ok(())
}

impl FileDecryptor {
    fn new(
        keys: FileKeys,
        cipher: FileCipher,
        footer_key: Option<Key>,
        metadata: &CryptoMetadata,
        footer: &Footer,
    ) -> Self {
        Self {
            keys,
            cipher: Arc::new(cipher),
            footer_key,
            footer_key_metadata: metadata.key_metadata.clone(),
            has_plaintext_footer: footer.encryption.is_some(),
            leaf_keys: footer.schema.leaves().iter().map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn algorithm(&self) -> Algorithm {
        self.cipher.algorithm()
    }

    fn chunk(&self, footer: &Footer, group: usize, leaf: usize) -> Result<ColumnChunk> {
        let stored = footer.stored_chunk(group, leaf)?;
        let decrypt = |key: &Key| stored.decrypt(ChunkCipher::new(&self.cipher, key, group, leaf));
        let metadata = match (&stored.key, &self.footer_key) {
            (None, _) if !self.cipher.is_of_duckdb() => return Ok(stored.into_plain()?),
            (Some(ChunkKey::Own(metadata)), _) => metadata,
            (_, Some(footer_key)) => return Ok(decrypt(footer_key)?),
            (_, None) => &self.footer_key_metadata,
        };
        if let Some((_, key)) = self.leaf_keys[leaf].get().filter(|(known, _)| known == metadata) {
            return Ok(decrypt(key)?);
        }
        let (key, chunk) = self.keys.first_that_fits(metadata, "the column's metadata", decrypt)?;
        drop(self.leaf_keys[leaf].set((metadata.clone(), key)));
        Ok(chunk)
    }
}

/// The plaintext of an index of `chunk`, from its `stored` bytes.
pub(crate) fn decrypt_index(chunk: &ColumnChunk, module: Module, stored: Buffer) -> Result<Bytes> {
    match &chunk.cipher {
        Some(cipher) => Ok(Bytes::from_owner(cipher.decrypt(module, &stored)?)),
        None => Ok(stored.into()),
    }
}

/// A Bloom filter in the clear.
struct DecryptedFilter(Buffer);

impl ParquetFile {
    /// Parses the metadata of one leaf in one row group. If that is encrypted, it needs its key.
    ///
    /// # Panics
    /// If there is no such row group or leaf.
    pub fn chunk(&self, row_group: usize, leaf: usize) -> Result<ColumnChunk> {
        match &self.decryptor {
            None => Ok(self.footer.chunk(row_group, leaf)?),
            Some(decryptor) => decryptor.chunk(&self.footer, row_group, leaf),
        }
    }

    /// The Bloom filter of each of these encrypted `chunks`, whole, since only then can it be
    /// authenticated. They are fetched together, and cached.
    pub(crate) fn decrypt_bloom_filters(
        &self,
        chunks: &[&ColumnChunk],
        context: &ScanContext,
    ) -> Result<Vec<Buffer>> {
        let offset = |chunk: &ColumnChunk| chunk.bloom_filter_offset.unwrap_or(0);
        let cached = |chunk: &&ColumnChunk| self.input.get_cached::<DecryptedFilter>(offset(chunk));
        let known: Vec<_> = chunks.iter().map(cached).collect();
        let missing = chunks.iter().zip(&known).filter(|(_, known)| known.is_none());
        let ranges = missing.map(|(chunk, _)| self.bloom_filter_range(chunk, context));
        let ranges = ranges.collect::<Result<Vec<_>>>()?;
        let fetched =
            self.input.read_ranges(&ranges, &context.traffic.metadata, context.prefetcher());
        let mut fetched = fetched?.into_iter();
        let filter = |(chunk, known): (&&ColumnChunk, Option<Arc<DecryptedFilter>>)| {
            if let Some(known) = known {
                return Ok(known.0.clone());
            }
            let (cipher, stored) = (chunk.cipher.as_ref().zip(fetched.next()))
                .ok_or_else(|| Error::invalid("the Bloom filter is not encrypted"))?;
            let plain = Buffer::from(Bytes::from_owner(cipher.decrypt_bloom_filter(&stored)?));
            self.input.put_cached(
                offset(chunk),
                DecryptedFilter(plain.clone()).into(),
                plain.len(),
            );
            Ok(plain)
        };
        chunks.iter().zip(known).map(filter).collect()
    }

    /// Where the footer does not give the size, the lengths of the two modules do.
    fn bloom_filter_range(&self, chunk: &ColumnChunk, context: &ScanContext) -> Result<Range<u64>> {
        let start = chunk.bloom_filter_offset.unwrap_or(0);
        let module_end = |start: u64| -> Result<u64> {
            let length =
                self.input.read(start..start.saturating_add(4), &context.traffic.metadata)?;
            Ok(start + module_size(&length)? as u64)
        };
        match chunk.bloom_filter_bytes {
            Some(bytes) => Ok(start..start.saturating_add(bytes)),
            None => Ok(start..module_end(module_end(start)?)?),
        }
    }
}
