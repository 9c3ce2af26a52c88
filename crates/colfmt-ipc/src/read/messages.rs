//! Finds the messages: one after another in a stream, and by the footer in a file.

use std::vec;

use arrow_buffer::Buffer;
use arrow_ipc as fb;
use arrow_schema::Schema;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::limits::check_limit;

use super::header::{self, size};
use super::input::Input;
use crate::framing::{CONTINUATION, CUT_OFF, FILE_MAGIC};

pub struct Messages {
    input: Input,
    limits: Limits,
    order: MessageOrder,
}

enum MessageOrder {
    /// Writers before Arrow 0.15 put no continuation marker before a message.
    Stream { has_markers: bool },
    /// The dictionaries, then the batches.
    File(vec::IntoIter<(fb::Block, fb::MessageHeader)>),
}

impl Messages {
    pub fn open(mut input: Input, limits: Limits) -> Result<(Self, Schema)> {
        let start = input.read(4)?;
        ensure!(!start.is_empty(), "it is empty, where Arrow IPC was expected");
        let has_markers = *start == CONTINUATION;
        let mut messages = Self { input, limits, order: MessageOrder::Stream { has_markers } };
        if *start == FILE_MAGIC[..4] {
            let schema = messages.read_footer(&start)?;
            return Ok((messages, schema));
        }
        if !has_markers {
            check_unmarked_start(&start)?;
        }
        let schema = messages
            .read_message(start, |message, _| header::schema(message.header_as_schema(), &limits))
            .map_err(|error| error.context("the first message"))?;
        Ok((messages, schema.ok_or_else(|| Error::corrupt("the stream has no schema"))?))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.order, MessageOrder::File(_))
    }

    /// Gives the next message and its body to `decode`, or returns `None` at the end.
    pub fn next<T>(
        &mut self,
        decode: impl FnOnce(fb::Message, Buffer) -> Result<T>,
    ) -> Result<Option<T>> {
        let (position, outcome) = match &mut self.order {
            MessageOrder::Stream { .. } => (self.input.position(), self.next_in_stream(decode)),
            MessageOrder::File(blocks) => {
                let Some((block, kind)) = blocks.next() else { return Ok(None) };
                (block.offset() as u64, self.read_block(block, kind, decode).map(Some))
            }
        };
        outcome.map_err(|error| error.context(format_args!("the message at byte {position}")))
    }

    fn next_in_stream<T>(
        &mut self,
        decode: impl FnOnce(fb::Message, Buffer) -> Result<T>,
    ) -> Result<Option<T>> {
        let start = self.input.read(4)?;
        if let MessageOrder::Stream { has_markers: true } = self.order {
            ensure!(start.len() < 4 || *start == CONTINUATION, "its marker is damaged");
        }
        let decoded = self.read_message(start, decode)?;
        if decoded.is_none() && self.input.len().is_some() {
            // Shared memory is often longer than the stream in it, and then ends in zeros.
            let is_all = self.input.read(64)?.iter().all(|&byte| byte == 0);
            ensure!(is_all, "it marks the end of the stream, but more data follows");
        }
        Ok(decoded)
    }

    fn read_block<T>(
        &mut self,
        block: fb::Block,
        kind: fb::MessageHeader,
        decode: impl FnOnce(fb::Message, Buffer) -> Result<T>,
    ) -> Result<T> {
        let start = self.input.read_at(block.offset() as u64, 4)?;
        let decoded = self.read_message(start, |message, body| {
            ensure!(message.header_type() == kind, "it is not the {kind:?} that the footer lists");
            decode(message, body)
        })?;
        let end = block.offset() + i64::from(block.metaDataLength()) + block.bodyLength();
        ensure!(self.input.position() == end as u64, "its length is not the one in the footer");
        decoded.ok_or_else(|| Error::corrupt("it is empty"))
    }

    /// Reads the message whose first four bytes are `start`. The end-of-stream marker is `None`.
    fn read_message<T>(
        &mut self,
        start: Buffer,
        decode: impl FnOnce(fb::Message, Buffer) -> Result<T>,
    ) -> Result<Option<T>> {
        let length = if *start == CONTINUATION { self.input.read(4)? } else { start };
        let length = <[u8; 4]>::try_from(&*length).map_err(|_| cut_short())?;
        let length = size(i32::from_le_bytes(length).into(), "its header's length")?;
        if length == 0 {
            return Ok(None);
        }
        check_limit("its header's length", length, "footer_bytes", self.limits.footer_bytes)?;
        let header = self.input.read(length)?;
        if let Some(reason) = header.strip_prefix(CUT_OFF) {
            let reason = String::from_utf8_lossy(reason);
            return Err(Error::corrupt(format_args!(
                "the stream was cut short by its producer: {reason}"
            )));
        }
        if header.len() < length {
            return Err(cut_short());
        }
        let message = header::message(&header, &self.limits)?;
        if !(fb::MetadataVersion::V4..=fb::MetadataVersion::V5).contains(&message.version()) {
            let version = message.version();
            return Err(Error::unsupported(format_args!("its metadata has version {version:?}")));
        }
        let body_length = size(message.bodyLength(), "its body's length")?;
        let body = self.input.read(body_length)?;
        if body.len() < body_length {
            return Err(cut_short());
        }
        decode(message, body).map(Some)
    }

    fn read_footer(&mut self, start: &[u8]) -> Result<Schema> {
        const MAGIC_BYTES: u64 = 8;
        const TRAILER_BYTES: usize = 4 + FILE_MAGIC.len();
        let footer_end = self.input.make_seekable(start)?.saturating_sub(TRAILER_BYTES as u64);
        let trailer = self.input.read_at(footer_end, TRAILER_BYTES)?;
        let Some((length, _)) = trailer.split_first_chunk().filter(|(_, end)| end == FILE_MAGIC)
        else {
            return Err(Error::corrupt(
                "it starts as an Arrow IPC file but has no footer; it was probably cut short",
            ));
        };
        let length = u32::from_le_bytes(*length);
        ensure!(
            u64::from(length) + MAGIC_BYTES <= footer_end,
            "the footer is longer than the file"
        );
        let limit = self.limits.footer_bytes;
        check_limit("the footer's length", length as usize, "footer_bytes", limit)?;
        let footer_start = footer_end - u64::from(length);
        let footer = self.input.read_at(footer_start, length as usize)?;
        let in_footer = |error: Error| error.context("the footer");
        let footer = header::footer(&footer, &self.limits).map_err(in_footer)?;
        let batches = footer.recordBatches();
        let batches = batches.ok_or_else(|| Error::corrupt("the footer has no list of batches"))?;
        let dictionaries = footer.dictionaries().into_iter().flatten();
        let blocks: Vec<_> = (dictionaries
            .map(|block| (*block, fb::MessageHeader::DictionaryBatch)))
        .chain(batches.iter().map(|block| (*block, fb::MessageHeader::RecordBatch)))
        .collect();
        check_blocks(blocks.iter().map(|(block, _)| block), footer_start)?;
        self.order = MessageOrder::File(blocks.into_iter());
        header::schema(footer.schema(), &self.limits).map_err(in_footer)
    }
}

/// Messages lie before the footer and apart, so no byte is decoded twice.
fn check_blocks<'a>(blocks: impl Iterator<Item = &'a fb::Block>, footer_start: u64) -> Result<()> {
    let mut ranges = Vec::new();
    for block in blocks {
        let start = size(block.offset(), "a message's offset in the footer")? as u128;
        let header = size(block.metaDataLength().into(), "a header's length in the footer")?;
        let body = size(block.bodyLength(), "a body's length in the footer")?;
        ranges.push((start, start + header as u128 + body as u128));
    }
    ranges.sort_unstable();
    let mut free = 0;
    for (start, end) in ranges {
        let fits = free <= start && end <= footer_start.into();
        ensure!(fits, "the footer lists a message at bytes {start} to {end}, where none can be");
        free = end;
    }
    Ok(())
}

/// A stream without markers starts with the length of its schema, padded to end on eight bytes.
fn check_unmarked_start(start: &[u8]) -> Result<()> {
    ensure!(start != b"PAR1", "it is Parquet, where Arrow IPC was expected");
    if start == b"FEA1" {
        return Err(Error::unsupported("it is Feather version 1, which is not Arrow IPC"));
    }
    let length = <[u8; 4]>::try_from(start).map_or(0, u32::from_le_bytes);
    ensure!(length % 8 == 4 && length < 1 << 24, "it is not an Arrow IPC stream or file");
    Ok(())
}

fn cut_short() -> Error {
    Error::corrupt(
        "the data is cut short, with no end-of-stream marker; its producer may have died",
    )
}
