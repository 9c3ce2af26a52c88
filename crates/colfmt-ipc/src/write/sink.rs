//! Messages onto a `Write`.
//!
//! Other readers take a stream that stops between two messages as complete. So each message is
//! sent together with the first four bytes of the next, which are the same for the end-of-stream
//! marker: wherever the output stops, even by `SIGKILL`, it stops inside a message.

use std::fmt::Display;
use std::io::{self, IoSlice, Write};

use arrow_ipc as fb;
use colfmt_common::{Error, Result};

use super::Format;
use super::body::Body;
use crate::framing::{ALIGNMENT, CONTINUATION, CUT_OFF, FILE_MAGIC};

pub static ZEROS: [u8; ALIGNMENT] = [0; ALIGNMENT];

pub struct Sink<W: Write> {
    /// Gone once the output has ended. After a failed write, more bytes could only pass for data.
    out: Option<W>,
    /// Where the message starts whose continuation marker has been sent.
    position: u64,
}

impl<W: Write> Sink<W> {
    pub fn start(out: W, format: Format) -> Result<Self> {
        let magic: &[u8] = match format {
            Format::File => &[&FILE_MAGIC[..], &[0, 0]].concat(),
            Format::Stream => &[],
        };
        let mut sink = Self { out: Some(out), position: magic.len() as u64 };
        sink.out = Some(sink.send([magic, &CONTINUATION])?);
        Ok(sink)
    }

    /// Sends a message, and says where it lies.
    pub fn message(&mut self, header: &[u8], body: &Body) -> Result<fb::Block> {
        let header_start = self.position + 8;
        let body_start = (header_start + header.len() as u64).next_multiple_of(ALIGNMENT as u64);
        let header_length = (body_start - header_start) as usize;
        let length = (header_length as i32).to_le_bytes();
        let mut pieces = vec![&length, header, &ZEROS[..header_length - header.len()]];
        let mut body_length = 0;
        for buffer in &body.buffers {
            let padded = buffer.len().next_multiple_of(ALIGNMENT);
            pieces.extend([buffer, &ZEROS[..padded - buffer.len()]]);
            body_length += padded as u64;
        }
        pieces.push(&CONTINUATION);
        self.out = Some(self.send(pieces)?);
        let block =
            fb::Block::new(self.position as i64, header_length as i32 + 8, body_length as i64);
        self.position = body_start + body_length;
        Ok(block)
    }

    /// Completes the end-of-stream marker, and adds a file's `trailer`.
    pub fn finish(&mut self, trailer: &[&[u8]]) -> Result<W> {
        self.send([&ZEROS[..4]].into_iter().chain(trailer.iter().copied()))
    }

    pub fn cut_off(&mut self, reason: &dyn Display) {
        // If this fails only the reason is lost: the output already ends inside a message.
        if self.out.is_some() {
            drop(self.send([&cut_off_message(reason)[..]]));
        }
    }

    /// Takes the output, writes and flushes, and returns it if all went well.
    fn send<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<W> {
        let mut out = self.out.take().ok_or_else(|| Error::invalid("the output has ended"))?;
        let pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
        let mut slices: Vec<IoSlice> = pieces.map(IoSlice::new).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match out.write_vectored(rest) {
                Ok(0) => return Err(io::Error::from(io::ErrorKind::WriteZero).into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        out.flush()?;
        Ok(out)
    }
}

impl<W: Write> Drop for Sink<W> {
    fn drop(&mut self) {
        self.cut_off(&"it stopped before the end");
    }
}

/// A cut-off message without its continuation marker.
pub fn cut_off_message(reason: &dyn Display) -> Vec<u8> {
    const MAX_REASON_BYTES: usize = 4000;
    const CLAIMED_LENGTH: i32 = 4096;
    let reason = reason.to_string();
    let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
    [&CLAIMED_LENGTH.to_le_bytes(), CUT_OFF, reason.as_bytes()].concat()
}
