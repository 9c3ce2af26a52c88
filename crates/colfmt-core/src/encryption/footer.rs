//! The two ends that an encrypted file can have.
//!
//! ```text
//! encrypted   FileCryptoMetaData | FileMetaData as a module    | their length (u32) | PARE
//! plaintext   FileMetaData       | nonce (12) | GCM's tag (16) | their length (u32) | PAR1
//! ```

use std::sync::Arc;

use bytes::Bytes;
use zeroize::Zeroizing;

use super::key::{Key, NONCE_BYTES, TAG_BYTES, random_bytes};
use super::module::{Algorithm, ChunkCipher, FileCipher, framed, not_authentic, open_copy};
use crate::thrift::{Reader, StructWriter, read_fields, required, write_struct};
use crate::{Error, ErrorKind, Result};

/// What follows a plaintext footer.
pub const SIGNATURE_BYTES: usize = NONCE_BYTES + TAG_BYTES;
/// It is hashed again for every page.
const MAX_AAD_BYTES: usize = 64 << 10;
const FOOTER_MODULE: u8 = 0;

/// How a file is encrypted. Anyone can read this.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CryptoMetadata {
    /// How the pages are encrypted.
    pub algorithm: Algorithm,
    /// The name that the writer has given the file, if it is stored.
    pub aad_prefix: Option<Bytes>,
    /// Whether there is a prefix that the reader must know.
    pub supply_aad_prefix: bool,
    /// Random bytes that tell the file from others.
    pub aad_file_unique: Bytes,
    /// What the footer's key is found by. It may be empty.
    pub key_metadata: Bytes,
}

impl CryptoMetadata {
    /// Parses the `FileCryptoMetaData` that `bytes` start with, and returns what follows it.
    pub fn parse(bytes: &Bytes) -> Result<(Self, Bytes)> {
        let (mut metadata, mut key_metadata) = (None, Bytes::new());
        let mut reader = Reader::new(bytes);
        read_fields!(reader, {
            (1, Struct) => metadata = Self::read_algorithm(reader, bytes)?,
            (2, Binary) => key_metadata = bytes.slice_ref(reader.binary()?),
        })?;
        let metadata = Self { key_metadata, ..required(metadata, "encryption_algorithm")? };
        Ok((metadata, bytes.slice(bytes.len() - reader.remaining()..)))
    }

    /// Reads the union `EncryptionAlgorithm`, which lies in `bytes`.
    pub(crate) fn read_algorithm(reader: &mut Reader, bytes: &Bytes) -> Result<Option<Self>> {
        let mut found = None;
        read_fields!(reader, {
            (id, Struct) => {
                let algorithm = match id {
                    1 => Algorithm::Gcm,
                    2 => Algorithm::GcmCtr,
                    _ => return Err(Error::unsupported("it is encrypted with an unknown algorithm")),
                };
                let metadata = found.insert(Self { algorithm, ..Self::default() });
                read_fields!(reader, {
                    (1, Binary) => metadata.aad_prefix = Some(bytes.slice_ref(reader.binary()?)),
                    (2, Binary) => metadata.aad_file_unique = bytes.slice_ref(reader.binary()?),
                    (3, Bool(value)) => metadata.supply_aad_prefix = value,
                })?;
            },
        })?;
        Ok(found)
    }

    /// Writes the algorithm as field `id`, and the key's metadata as the next.
    pub(crate) fn write(&self, id: i16, fields: &mut StructWriter) {
        let member = if self.algorithm == Algorithm::Gcm { 1 } else { 2 };
        fields.nested(id, |union| {
            union.nested(member, |fields| {
                fields.optional(1, self.aad_prefix.as_deref());
                fields.value(2, &self.aad_file_unique[..]);
                fields.flag(3, self.supply_aad_prefix);
            });
        });
        fields.value(id + 1, &self.key_metadata[..]);
    }

    /// The file's cipher, if its AAD starts with `prefix`.
    pub fn cipher(&self, prefix: &[u8]) -> Result<FileCipher> {
        if prefix.len() + self.aad_file_unique.len() > MAX_AAD_BYTES {
            let message = format_args!("the AAD prefix is over {MAX_AAD_BYTES} bytes");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let aad = Some([prefix, &self.aad_file_unique].concat());
        Ok(FileCipher { algorithm: self.algorithm, aad })
    }
}

impl FileCipher {
    /// Decrypts the footer's `module`. If only DuckDB's way does that, it goes by that from now on.
    pub fn decrypt_footer(&mut self, key: &Key, module: &[u8]) -> Result<Bytes> {
        let mut plain = open_copy(key, &self.aad(FOOTER_MODULE, &[])?, module);
        if plain.is_err() && self.aad.as_ref().is_some_and(Vec::is_empty) {
            plain = open_copy(key, &[], module).inspect(|_| self.aad = None);
        }
        plain.map(Bytes::from_owner)
    }

    /// Checks a plaintext footer against the signature that it ends with.
    pub fn verify_footer(&self, key: &Key, signed: &[u8]) -> Result<()> {
        let (rest, &tag) = signed.split_last_chunk().ok_or_else(not_authentic)?;
        let (footer, &nonce) = rest.split_last_chunk().ok_or_else(not_authentic)?;
        let aad = self.aad(FOOTER_MODULE, &[])?;
        // The ciphertext is not stored. With it, the cipher compares the tags, in constant time.
        let mut text = Zeroizing::new(footer.to_vec());
        key.seal(nonce, &aad, &mut text)?;
        if key.open(nonce, &aad, &mut text, tag) { Ok(()) } else { Err(not_authentic()) }
    }
}

/// The key of a column that is being written.
#[derive(Clone, Debug)]
pub enum ColumnKey {
    /// It is not encrypted.
    None,
    /// It has the footer's.
    Footer,
    /// It has another, which readers find by these bytes.
    Own(Key, Bytes),
}

/// The keys of a file that is being written.
#[derive(Debug)]
pub struct FileEncryptor {
    pub(crate) metadata: CryptoMetadata,
    cipher: Arc<FileCipher>,
    footer_key: Key,
    /// Whether the footer is only signed.
    pub plaintext_footer: bool,
    /// One for each leaf.
    pub columns: Vec<ColumnKey>,
}

impl FileEncryptor {
    /// It gives the file a new id. The prefix in `metadata` is not stored if it is to be supplied.
    pub fn new(
        mut metadata: CryptoMetadata,
        footer_key: Key,
        plaintext_footer: bool,
        columns: Vec<ColumnKey>,
    ) -> Result<Self> {
        metadata.aad_file_unique = Bytes::copy_from_slice(&random_bytes::<8>()?);
        let cipher = metadata.cipher(metadata.aad_prefix.as_deref().unwrap_or_default())?;
        // Too many columns are refused before any row is encoded.
        cipher.aad(FOOTER_MODULE, &[0, columns.len().saturating_sub(1)])?;
        metadata.aad_prefix.take_if(|_| metadata.supply_aad_prefix);
        Ok(Self { metadata, cipher: Arc::new(cipher), footer_key, plaintext_footer, columns })
    }

    /// The cipher of a chunk, if its column is encrypted.
    pub fn chunk_cipher(&self, row_group: usize, leaf: usize) -> Option<ChunkCipher> {
        let key = match &self.columns[leaf] {
            ColumnKey::None => return None,
            ColumnKey::Footer => &self.footer_key,
            ColumnKey::Own(key, _) => key,
        };
        Some(ChunkCipher::new(&self.cipher, key, row_group, leaf))
    }

    /// Whether someone can read the footer who cannot read this leaf.
    pub fn hides_from_footer(&self, leaf: usize) -> bool {
        match self.columns[leaf] {
            ColumnKey::None => false,
            ColumnKey::Footer => self.plaintext_footer,
            ColumnKey::Own(..) => true,
        }
    }

    /// The bytes that the footer's key and the AAD take in the file.
    pub fn metadata_bytes(&self) -> usize {
        self.metadata.key_metadata.len() + self.metadata.aad_prefix.as_ref().map_or(0, Bytes::len)
    }

    /// `footer` as it is stored: encrypted, or signed.
    pub(crate) fn protect_footer(&self, footer: &[u8]) -> Result<Vec<u8>> {
        let aad = self.cipher.aad(FOOTER_MODULE, &[])?;
        let mut out = Vec::new();
        if self.plaintext_footer {
            let nonce = self.footer_key.new_nonce()?;
            let tag = self.footer_key.seal(nonce, &aad, &mut footer.to_vec())?;
            return Ok([footer, &nonce, &tag].concat());
        }
        write_struct(&mut out, |fields| self.metadata.write(1, fields));
        framed(&mut out, |out| self.footer_key.encrypt(&aad, footer, out))?;
        Ok(out)
    }
}
