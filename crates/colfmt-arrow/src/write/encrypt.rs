//! Encrypts a chunk once it is whole. Only then is each page's ordinal known, since threads encode
//! the pages of one chunk side by side.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use arrow_schema::Schema;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::metadata::without_values_of;
use colfmt_core::encryption::{
    ChunkCipher, ColumnKey, FileEncryptor, MAX_ORDINALS, MODULE_OVERHEAD, Module, Zeroizing,
};
use colfmt_core::metadata::{PageHeader, PageKind};

use super::chunk::EncodedChunk;
use super::column::Column;
use super::row_group::EncodedGroup;
use super::workers::Workers;

/// What a page's two modules add to it.
pub const PAGE_OVERHEAD: usize = 2 * MODULE_OVERHEAD;
/// A row group ends once a chunk has so many pages, which leaves room for those of a row block.
pub const MAX_OPEN_PAGES: usize = MAX_ORDINALS / 2;

/// The most that encryption adds to a chunk beside its data pages, if its metadata has `plain` bytes.
pub fn chunk_overhead(key: &ColumnKey, plain: usize) -> usize {
    // A dictionary and a Bloom filter have two modules, and each index and the metadata one.
    let modules = 7 * MODULE_OVERHEAD;
    match key {
        ColumnKey::None => 0,
        ColumnKey::Footer => modules + plain,
        ColumnKey::Own(_, metadata) => modules + 2 * plain + metadata.len(),
    }
}

/// The most that encryption adds to a footer without row groups.
pub fn footer_overhead(encryptor: &FileEncryptor) -> usize {
    encryptor.metadata_bytes() + 2 * MODULE_OVERHEAD
}

/// The schema for the footer, whose readers may lack the keys of some columns.
pub fn told_schema<'a>(
    schema: &'a Schema,
    columns: &[Column],
    encryptor: Option<&FileEncryptor>,
) -> Cow<'a, Schema> {
    let Some(encryptor) = encryptor else { return Cow::Borrowed(schema) };
    let hidden = (0..columns.len()).filter(|&leaf| encryptor.hides_from_footer(leaf));
    let fields: Vec<usize> = hidden.map(|leaf| columns[leaf].leaf_path.steps[0].index).collect();
    Cow::Owned(without_values_of(schema, &fields))
}

impl EncodedGroup {
    /// Encrypts the row group with this `ordinal`.
    pub fn encrypt(
        &mut self,
        encryptor: &FileEncryptor,
        ordinal: usize,
        workers: &mut Workers,
        columns: &[Column],
    ) -> Result<()> {
        let chunks = self.chunks.iter_mut().zip(columns).enumerate();
        let jobs = chunks.filter_map(|(leaf, (chunk, column))| {
            let cipher = encryptor.chunk_cipher(ordinal, leaf)?;
            Some((chunk.metadata.compressed_bytes as usize, column, (chunk, cipher)))
        });
        workers.run(jobs, || Ok(()), |_, _, (chunk, cipher)| chunk.encrypt(cipher)).map(drop)
    }
}

impl EncodedChunk {
    fn encrypt(&mut self, cipher: ChunkCipher) -> Result<()> {
        self.encrypt_pages(&cipher)?;
        let index = Zeroizing::new(mem::take(&mut self.column_index));
        if !index.is_empty() {
            cipher.encrypt(Module::ColumnIndex, &index, &mut self.column_index)?;
        }
        let filter = Zeroizing::new(mem::take(&mut self.bloom_filter));
        if !filter.is_empty() {
            cipher.encrypt_bloom_filter(&filter, &mut self.bloom_filter)?;
        }
        self.metadata.cipher = Some(Arc::new(cipher));
        Ok(())
    }

    fn encrypt_pages(&mut self, cipher: &ChunkCipher) -> Result<()> {
        let (mut offset, mut ordinal) = (0, 0);
        let mut modules = <[Vec<u8>; 2]>::default();
        for part in &mut self.parts {
            let plain = mem::replace(part, Pooled::with_capacity(part.len() + part.len() / 32)?);
            let plain = plain.zeroed_on_drop(true);
            let mut rest = &plain[..];
            while !rest.is_empty() {
                let (header, header_bytes) = PageHeader::parse(rest)?;
                let body;
                (body, rest) = rest[header_bytes..].split_at(header.compressed_bytes);
                cipher.encrypt_page(&header, body, ordinal, &mut modules)?;
                modules.iter().try_for_each(|module| part.extend_from_slice(module))?;
                let bytes = modules[0].len() + modules[1].len();
                self.metadata.uncompressed_bytes += (modules[0].len() - header_bytes) as u64;
                if let PageKind::Dictionary { .. } = header.kind {
                    self.metadata.data_page_offset = bytes as u64;
                } else {
                    self.locations[ordinal].offset = offset;
                    self.locations[ordinal].bytes = bytes as u32;
                    ordinal += 1;
                }
                offset += bytes as u64;
            }
        }
        self.metadata.compressed_bytes = offset;
        Ok(())
    }
}
