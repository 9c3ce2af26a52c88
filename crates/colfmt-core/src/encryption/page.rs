//! An encrypted page: a module for its header, and one for its compressed body.
//!
//! The header's size and checksum are those of the body's whole module.

use std::ops::Range;

use super::key::{NONCE_BYTES, TAG_BYTES};
use super::module::{
    Algorithm, ChunkCipher, LENGTH_BYTES, MODULE_OVERHEAD, Module, framed, module_size,
    not_authentic, unframe,
};
use crate::Result;
use crate::error::ensure;
use crate::metadata::{Codec, PageHeader, PageKind};

/// Where a module's ciphertext starts.
const TEXT_START: usize = LENGTH_BYTES + NONCE_BYTES;

/// The modules of a page's header and body. A data page has this `ordinal`.
fn modules(is_dictionary: bool, ordinal: usize) -> [Module; 2] {
    match is_dictionary {
        true => [Module::DictionaryPageHeader, Module::DictionaryPage],
        false => [Module::DataPageHeader(ordinal), Module::DataPage(ordinal)],
    }
}

fn is_dictionary(header: &PageHeader) -> bool {
    matches!(header.kind, PageKind::Dictionary { .. })
}

/// CTR's first block: the nonce, and a counter of 1.
fn first_counter(nonce: &[u8]) -> u128 {
    nonce.iter().fold(0, |counter, &byte| counter << 8 | u128::from(byte)) << 32 | 1
}

impl ChunkCipher {
    /// Overwrites `out` with the modules of a page's `header` and of its compressed `body`.
    pub fn encrypt_page(
        &self,
        header: &PageHeader,
        body: &[u8],
        ordinal: usize,
        [header_out, body_out]: &mut [Vec<u8>; 2],
    ) -> Result<()> {
        let [header_module, body_module] = modules(is_dictionary(header), ordinal);
        header_out.clear();
        body_out.clear();
        let header = match self.file.algorithm {
            Algorithm::Gcm => {
                self.encrypt(body_module, body, body_out)?;
                // The tag leaves nothing for a checksum to find.
                PageHeader { compressed_bytes: body_out.len(), checksum: None, ..*header }
            }
            Algorithm::GcmCtr => {
                let nonce = self.key.new_nonce()?;
                framed(body_out, |out| {
                    out.extend(nonce);
                    out.extend_from_slice(body);
                    self.key.apply_ctr(first_counter(&nonce), &mut out[TEXT_START..]);
                    Ok(())
                })?;
                PageHeader::for_body(header.kind, &[body_out], header.uncompressed_bytes)?
            }
        };
        let mut plain = Vec::with_capacity(48);
        header.write(&mut plain);
        self.encrypt(header_module, &plain, header_out)
    }

    /// The header in the module `stored`, of the data page with this `ordinal`. The first page of
    /// a chunk may also be its dictionary, which not every footer tells.
    pub fn decrypt_header(
        &self,
        stored: &[u8],
        ordinal: usize,
        is_first: bool,
    ) -> Result<PageHeader> {
        let decrypt = |is_dictionary| self.decrypt(modules(is_dictionary, ordinal)[0], stored);
        let plain =
            decrypt(false).or_else(|error| if is_first { decrypt(true) } else { Err(error) })?;
        let (mut header, _) = PageHeader::parse(&plain)?;
        if self.file.is_of_duckdb() {
            header.compressed_bytes += MODULE_OVERHEAD;
        }
        Ok(header)
    }

    /// Verifies the `stored` body of a page and decrypts it in place. Returns where in it the
    /// plaintext lies, which is still compressed with `codec`.
    pub fn decrypt_page(
        &self,
        header: &PageHeader,
        ordinal: usize,
        codec: Codec,
        stored: &mut [u8],
    ) -> Result<Range<usize>> {
        let clear = clear_levels(header, stored);
        if clear > 0 || self.file.algorithm == Algorithm::GcmCtr {
            header.verify(stored)?;
        }
        let size = stored.len();
        let sealed = unframe(&mut stored[clear..])?;
        let end = match self.file.algorithm {
            Algorithm::Gcm => {
                let aad = self.aad(modules(is_dictionary(header), ordinal)[1])?;
                self.key.decrypt(&aad, sealed).ok_or_else(not_authentic)?;
                size - TAG_BYTES
            }
            Algorithm::GcmCtr => {
                let (nonce, text) =
                    sealed.split_at_mut_checked(NONCE_BYTES).ok_or_else(not_authentic)?;
                self.key.apply_ctr(first_counter(nonce), text);
                size
            }
        };
        stored.copy_within(..clear, TEXT_START);
        // Beside an encrypted footer, nothing authenticates the algorithm's name. If GCM's is
        // changed to CTR, this or else the codec notices.
        let is_compressed = codec != Codec::Uncompressed
            && !matches!(header.kind, PageKind::DataV2 { compressed: false, .. });
        let (said, found) = (header.uncompressed_bytes, end - TEXT_START);
        ensure!(is_compressed || said == found, "it decrypts to {found} bytes, not {said}");
        Ok(TEXT_START..end)
    }
}

/// parquet-java leaves the levels of a version 2 page in the clear, before the module. Arrow C++
/// and arrow-rs encrypt them with the values.
fn clear_levels(header: &PageHeader, stored: &[u8]) -> usize {
    let is_module = |bytes: &[u8]| module_size(bytes).is_ok_and(|size| size == bytes.len());
    let PageKind::DataV2 { repetition_bytes, definition_bytes, .. } = header.kind else { return 0 };
    let levels = repetition_bytes + definition_bytes;
    if !is_module(stored) && stored.get(levels..).is_some_and(is_module) { levels } else { 0 }
}
