//! A Bloom filter must claim every value of its chunk.

use arrow_buffer::Buffer;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bloom::{BloomFilter, BloomHeader};
use colfmt_core::metadata::ColumnChunk;

use super::FileVerifier;
use crate::examine::order::ValueOrder;

pub(super) struct BloomVerifier {
    header: BloomHeader,
    bytes: Buffer,
    order: Option<ValueOrder>,
    /// The first value that it lacks.
    missing: Option<String>,
}

impl BloomVerifier {
    pub fn read(
        verifier: &FileVerifier,
        chunk: &ColumnChunk,
        order: Option<ValueOrder>,
    ) -> Result<Option<Self>> {
        let Some(start) = chunk.bloom_filter_offset else { return Ok(None) };
        let input = &verifier.file.input;
        let counter = &verifier.context.traffic.metadata;
        let read = || {
            if chunk.cipher.is_some() {
                let bytes =
                    verifier.file.decrypt_bloom_filters(&[chunk], &verifier.context)?.remove(0);
                return Ok(Self {
                    header: BloomHeader::parse(&bytes)?,
                    bytes,
                    order,
                    missing: None,
                });
            }
            let end = start.saturating_add(BloomHeader::USUAL_BYTES as u64).min(input.size());
            let header = BloomHeader::parse(&input.read(start..end.max(start), counter)?)?;
            let size = header.filter_bytes() as u64;
            let said = chunk.bloom_filter_bytes.unwrap_or(size);
            ensure!(said == size, "it has {size} bytes, but the footer says {said}");
            let bytes = input.read(start..start + size, counter)?;
            Ok(Self { header, bytes, order, missing: None })
        };
        read().map(Some).map_err(|error: Error| error.context("in the Bloom filter"))
    }

    #[inline]
    pub fn observe(&mut self, value: &[u8]) {
        if self.missing.is_none() && !self.has(value) && !self.has_equal(value) {
            let shown = self.order.map(|order| format!("the value {}", order.show(value)));
            self.missing = Some(shown.unwrap_or_else(|| "a value".to_owned()));
        }
    }

    fn has(&self, value: &[u8]) -> bool {
        let hash = BloomFilter::hash(value);
        BloomHeader::may_contain(&self.bytes[self.header.block_range(hash)], hash)
    }

    /// A writer may enter one zero for both, and one NaN for all.
    #[cold]
    fn has_equal(&self, value: &[u8]) -> bool {
        let Some(order) = self.order else { return false };
        let mut opposite = value.iter().copied().take(8).collect::<Vec<_>>();
        if let Some(top) = opposite.last_mut() {
            *top ^= 0x80;
        }
        order.is_nan(value) || order.is_zero(value) && self.has(&opposite)
    }

    pub fn finish(self) -> Result<()> {
        match self.missing {
            Some(value) => Err(Error::corrupt(format_args!("the Bloom filter lacks {value}"))),
            None => Ok(()),
        }
    }
}
