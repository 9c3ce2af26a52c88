//! A module: a part of a file that is encrypted on its own.
//!
//! ```text
//! GCM   length (u32) | nonce (12) | ciphertext | tag (16)
//! CTR   length (u32) | nonce (12) | ciphertext
//! AAD   prefix | file's id | module's type (u8) | row group (i16) | column (i16) | page (i16)
//! ```
//!
//! The AAD is authenticated with a GCM module, so that none can take the place of another.

use std::sync::Arc;

use zeroize::Zeroizing;

use super::key::{Key, NONCE_BYTES, TAG_BYTES};
use crate::bloom::BloomHeader;
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

pub(super) const LENGTH_BYTES: usize = 4;
/// What a GCM module adds to its plaintext.
pub const MODULE_OVERHEAD: usize = LENGTH_BYTES + NONCE_BYTES + TAG_BYTES;
/// The most row groups or columns of an encrypted file, and the most pages of a chunk.
pub const MAX_ORDINALS: usize = 1 << 15;

/// How a file's pages are encrypted. All else always uses GCM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive, parse_err_ty = Error, parse_err_fn = unknown_algorithm)]
#[non_exhaustive]
pub enum Algorithm {
    /// `AES_GCM_V1`, which detects any change.
    #[default]
    #[strum(to_string = "AES_GCM_V1")]
    Gcm,
    /// `AES_GCM_CTR_V1`, which does not detect a deliberate change of a page.
    #[strum(to_string = "AES_GCM_CTR_V1")]
    GcmCtr,
}

fn unknown_algorithm(name: &str) -> Error {
    let message = format_args!("the algorithm is AES_GCM_V1 or AES_GCM_CTR_V1, not {name:?}");
    Error::new(ErrorKind::InvalidInput, message)
}

/// The modules of a column chunk. Data pages count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the specification's names")]
pub enum Module {
    ColumnMetadata,
    DataPage(usize),
    DictionaryPage,
    DataPageHeader(usize),
    DictionaryPageHeader,
    ColumnIndex,
    OffsetIndex,
    BloomFilterHeader,
    BloomFilterBitset,
}

impl Module {
    fn code(self) -> u8 {
        match self {
            Self::ColumnMetadata => 1,
            Self::DataPage(_) => 2,
            Self::DictionaryPage => 3,
            Self::DataPageHeader(_) => 4,
            Self::DictionaryPageHeader => 5,
            Self::ColumnIndex => 6,
            Self::OffsetIndex => 7,
            Self::BloomFilterHeader => 8,
            Self::BloomFilterBitset => 9,
        }
    }
}

/// The size of the module that `bytes` start with, its length included.
pub fn module_size(bytes: &[u8]) -> Result<usize> {
    let length = bytes.first_chunk().ok_or_else(cut_short)?;
    Ok((u32::from_le_bytes(*length) as usize).saturating_add(LENGTH_BYTES))
}

fn cut_short() -> Error {
    Error::corrupt("an encrypted module is cut short")
}

/// What follows the length of a `module`, which must be the right one.
pub(super) fn unframe(module: &mut [u8]) -> Result<&mut [u8]> {
    let (said, size) = (module_size(module)?, module.len());
    ensure!(said == size, "an encrypted module of {size} bytes says that it has {said}");
    Ok(&mut module[LENGTH_BYTES..])
}

/// Appends the length of what `write` then appends.
pub(super) fn framed(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = out.len() + LENGTH_BYTES;
    out.resize(start, 0);
    write(out)?;
    let length = i32::try_from(out.len() - start)
        .map_err(|_| Error::new(ErrorKind::Limit, "an encrypted module holds under 2 GiB"))?;
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// The plaintext of a GCM `module`, which stays as it is.
pub(super) fn open_copy(key: &Key, aad: &[u8], module: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(module.to_vec());
    let length = key.decrypt(aad, unframe(&mut bytes)?).ok_or_else(not_authentic)?.len();
    bytes.drain(..LENGTH_BYTES + NONCE_BYTES);
    bytes.truncate(length);
    Ok(bytes)
}

pub(super) fn not_authentic() -> Error {
    Error::corrupt("it does not decrypt: the key is wrong, or the bytes have been changed")
}

/// What all modules of a file share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileCipher {
    pub(super) algorithm: Algorithm,
    /// The prefix and the file's id. DuckDB uses no AAD at all, and so has `None`.
    pub(super) aad: Option<Vec<u8>>,
}

impl FileCipher {
    /// How the pages are encrypted.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// Whether it is laid out as DuckDB writes: with no AAD, every column under the footer's key
    /// though none says so, and page sizes that leave out what encryption adds.
    pub fn is_of_duckdb(&self) -> bool {
        self.aad.is_none()
    }

    pub(super) fn aad(&self, code: u8, ordinals: &[usize]) -> Result<Vec<u8>> {
        let Some(file) = &self.aad else { return Ok(Vec::new()) };
        let mut aad = Vec::with_capacity(file.len() + 1 + 2 * ordinals.len());
        aad.extend_from_slice(file);
        aad.push(code);
        for (&ordinal, what) in ordinals.iter().zip(["row groups", "columns", "pages in a chunk"]) {
            let ordinal = i16::try_from(ordinal).map_err(|_| {
                let message = format_args!("an encrypted file has at most {MAX_ORDINALS} {what}");
                Error::new(ErrorKind::Limit, message)
            })?;
            aad.extend(ordinal.to_le_bytes());
        }
        Ok(aad)
    }
}

/// Encrypts and decrypts the modules of one column chunk.
#[derive(Clone, Debug)]
pub struct ChunkCipher {
    pub(super) file: Arc<FileCipher>,
    pub(super) key: Key,
    row_group: usize,
    leaf: usize,
}

/// Ciphers are the same if their chunks are. Keys are never compared.
impl PartialEq for ChunkCipher {
    fn eq(&self, other: &Self) -> bool {
        (&self.file, self.row_group, self.leaf) == (&other.file, other.row_group, other.leaf)
    }
}

impl Eq for ChunkCipher {}

impl ChunkCipher {
    /// For the chunk of a leaf in a row group of `file`.
    pub fn new(file: &Arc<FileCipher>, key: &Key, row_group: usize, leaf: usize) -> Self {
        Self { file: file.clone(), key: key.clone(), row_group, leaf }
    }

    /// How the pages are encrypted.
    pub fn algorithm(&self) -> Algorithm {
        self.file.algorithm
    }

    /// Appends `plain` as a GCM module.
    pub fn encrypt(&self, module: Module, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let aad = self.aad(module)?;
        framed(out, |out| self.key.encrypt(&aad, plain, out))
    }

    /// The plaintext of a GCM module.
    pub fn decrypt(&self, module: Module, stored: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        open_copy(&self.key, &self.aad(module)?, stored)
    }

    /// Appends the header and the bitset of a Bloom filter, as a module each.
    pub fn encrypt_bloom_filter(&self, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (header, bitset) = plain.split_at(BloomHeader::parse(plain)?.header_bytes());
        self.encrypt(Module::BloomFilterHeader, header, out)?;
        self.encrypt(Module::BloomFilterBitset, bitset, out)
    }

    /// A Bloom filter as a plain file has it, from its two modules.
    pub fn decrypt_bloom_filter(&self, stored: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let (header, bitset) =
            stored.split_at_checked(module_size(stored)?).ok_or_else(cut_short)?;
        let header = self.decrypt(Module::BloomFilterHeader, header)?;
        let bitset = self.decrypt(Module::BloomFilterBitset, bitset)?;
        let plain = Zeroizing::new([&header[..], &bitset[..]].concat());
        let (said, size) = (BloomHeader::parse(&header)?.filter_bytes(), plain.len());
        ensure!(said == size, "it has {size} bytes, but its header says {said}");
        Ok(plain)
    }

    pub(super) fn aad(&self, module: Module) -> Result<Vec<u8>> {
        match module {
            Module::DataPage(page) | Module::DataPageHeader(page) => {
                self.file.aad(module.code(), &[self.row_group, self.leaf, page])
            }
            _ => self.file.aad(module.code(), &[self.row_group, self.leaf]),
        }
    }
}
