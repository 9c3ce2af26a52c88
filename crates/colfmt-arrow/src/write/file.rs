//! Puts encoded row groups, their indexes and the footer into a sink.
//!
//! ```text
//! PAR1 | chunks, Bloom filters | … | column indexes | offset indexes | footer | length | PAR1
//! ```

use std::io::{self, Write};
use std::ops::Range;

use colfmt_common::Result;
use colfmt_core::encryption::{ENCRYPTED_MAGIC, FileEncryptor, Module};
use colfmt_core::metadata::{MAGIC, NewFooter, NewRowGroup, PageLocation, write_offset_index};

use super::row_group::EncodedGroup;

/// Smaller writes are joined up to this size.
const BUFFER_BYTES: usize = 64 << 10;

pub struct File<W> {
    pub sink: W,
    /// Not a `BufWriter`, which would still write when it is dropped after a failure.
    buffer: Vec<u8>,
    position: u64,
    /// The places of the indexes count from the start of these two until the file ends.
    column_indexes: Vec<u8>,
    offset_indexes: Vec<u8>,
    pub footer: NewFooter,
    pub encryptor: Option<FileEncryptor>,
}

impl<W: Write> File<W> {
    pub fn new(sink: W, footer: NewFooter, encryptor: Option<FileEncryptor>) -> Self {
        let is_footer_encrypted = encryptor.as_ref().is_some_and(|it| !it.plaintext_footer);
        Self {
            sink,
            buffer: if is_footer_encrypted { ENCRYPTED_MAGIC } else { MAGIC }.to_vec(),
            position: MAGIC.len() as u64,
            column_indexes: Vec::new(),
            offset_indexes: Vec::new(),
            footer,
            encryptor,
        }
    }

    pub fn row_groups(&self) -> usize {
        self.footer.row_groups.len()
    }

    /// The size so far, without the footer.
    pub fn bytes(&self) -> u64 {
        self.position + (self.column_indexes.len() + self.offset_indexes.len()) as u64
    }

    pub fn append(&mut self, group: EncodedGroup) -> Result<()> {
        let mut chunks = Vec::new();
        let mut bloom_filters = Vec::new();
        for chunk in group.chunks {
            let start = self.position;
            let mut metadata = chunk.metadata;
            chunk.parts.into_iter().try_for_each(|part| self.write(&part))?;
            metadata.data_page_offset += start;
            metadata.dictionary_page_offset = metadata.dictionary_page_offset.map(|_| start);
            metadata.column_index = appended(&mut self.column_indexes, &chunk.column_index);
            let pages = (chunk.locations.into_iter())
                .map(|page| PageLocation { offset: start + page.offset, ..page });
            let mut index = Vec::new();
            write_offset_index(pages, &mut index);
            if let Some(cipher) = &metadata.cipher {
                cipher.encrypt(Module::OffsetIndex, &std::mem::take(&mut index), &mut index)?;
            }
            metadata.offset_index = appended(&mut self.offset_indexes, &index);
            chunks.push(metadata);
            bloom_filters.push(chunk.bloom_filter);
        }
        for (metadata, filter) in chunks.iter_mut().zip(bloom_filters) {
            if !filter.is_empty() {
                metadata.bloom_filter_offset = Some(self.position);
                metadata.bloom_filter_bytes = Some(filter.len() as u64);
                self.write(&filter)?;
            }
        }
        self.footer.row_groups.push(NewRowGroup { rows: group.rows, chunks });
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.drain()?;
        self.sink.flush()
    }

    pub fn finish(mut self) -> Result<W> {
        let columns_start = self.position;
        let offsets_start = columns_start + self.column_indexes.len() as u64;
        for chunk in self.footer.row_groups.iter_mut().flat_map(|group| &mut group.chunks) {
            let shifted = |by: u64| move |range: Range<u64>| range.start + by..range.end + by;
            chunk.column_index = chunk.column_index.take().map(shifted(columns_start));
            chunk.offset_index = chunk.offset_index.take().map(shifted(offsets_start));
        }
        let [columns, offsets] =
            [&mut self.column_indexes, &mut self.offset_indexes].map(std::mem::take);
        let footer = match &self.encryptor {
            Some(encryptor) => self.footer.to_encrypted_bytes(encryptor)?,
            None => self.footer.to_bytes()?,
        };
        for part in [columns, offsets, footer] {
            self.write(&part)?;
        }
        self.flush()?;
        Ok(self.sink)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.drain()?;
        }
        if bytes.len() > BUFFER_BYTES / 2 && self.buffer.is_empty() {
            return self.sink.write_all(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn drain(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.buffer).map(|()| self.buffer.clear())
    }
}

/// Appends `bytes`, and returns where they lie, if there are any.
fn appended(out: &mut Vec<u8>, bytes: &[u8]) -> Option<Range<u64>> {
    let start = out.len() as u64;
    out.extend_from_slice(bytes);
    Some(start..out.len() as u64).filter(|range| !range.is_empty())
}
