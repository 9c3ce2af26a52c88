//! The part of a file that is being read, as UTF-8, and the line that it starts on.

use std::fmt::Display;
use std::io::Read;

use colfmt_common::{Error, ErrorKind, Result};
use encoding_rs::{Decoder, DecoderResult};
use memchr::memchr2_iter;

use super::place::Place;
use super::{ImportOptions, TextFile};

pub const STEP_BYTES: usize = 256 << 10;

/// The length of the piece that some text starts with, and what it is; `None` if it may go on.
pub type Found<T> = Result<Option<(usize, T)>, Fault>;

/// A mistake at a byte of the text that was searched.
pub struct Fault {
    pub at: usize,
    pub error: Error,
}

impl Fault {
    pub fn at<T>(at: usize, message: impl Display) -> Result<T, Self> {
        Err(Self { at, error: Error::invalid(message) })
    }
}

pub struct Window {
    pub file: String,
    /// The line of the next piece.
    pub line: u64,
    source: Box<dyn Read>,
    decoder: Decoder,
    text: String,
    start: usize,
    beyond: Beyond,
    max_record_bytes: usize,
}

#[derive(PartialEq)]
enum Beyond {
    More,
    Nothing,
    /// It is reported once the text before it has been used, so that its line is known.
    Malformed,
}

impl Window {
    pub fn open(file: &TextFile, options: &ImportOptions) -> Result<Self> {
        let mut window = Self {
            file: file.name.clone(),
            line: 1,
            source: file.bytes().map_err(|error| Error::from(error).with_file(&file.name))?,
            decoder: options.encoding.new_decoder(),
            text: String::new(),
            start: 0,
            beyond: Beyond::More,
            max_record_bytes: options.max_record_bytes,
        };
        window.grow()?;
        if window.text.bytes().take(8).any(|byte| byte == 0) {
            let message = "it starts with NUL characters, so it is not text; \
                           for UTF-16 without a byte-order mark, pass --encoding utf-16le";
            return Err(window.place(0).error(message));
        }
        if window.text.starts_with("```") {
            let message = "this is a Markdown code fence; remove it and the one at the end";
            return Err(window.place(0).error(message));
        }
        Ok(window)
    }

    /// Shows `look` ever more text, and whether that is all, until it has an answer.
    pub fn peek<T>(&mut self, mut look: impl FnMut(&str, bool) -> Option<T>) -> Result<T> {
        loop {
            match look(&self.text[self.start..], self.beyond == Beyond::Nothing) {
                Some(answer) => return Ok(answer),
                None => self.grow()?,
            }
        }
    }

    /// The next piece that `find` marks off, with its first line. It must not end inside a CRLF.
    pub fn next<T>(
        &mut self,
        mut find: impl FnMut(&str, bool) -> Found<T>,
    ) -> Result<Option<(u64, &str, T)>> {
        if self.peek(|text, is_all| (is_all || !text.is_empty()).then_some(text.is_empty()))? {
            return Ok(None);
        }
        let found = self.peek(|text, is_all| find(text, is_all).transpose())?;
        let (length, what) = found.map_err(|fault| fault.error.with_file(self.place(fault.at)))?;
        self.check_size(length)?;
        let (line, piece) = (self.line, &self.text[self.start..][..length]);
        self.line += line_breaks(piece.as_bytes());
        self.start += length;
        Ok(Some((line, piece, what)))
    }

    /// Passes over everything before this line.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        let find = |text: &str, is_all| Ok(rest_of_line(text, is_all).map(|length| (length, ())));
        while self.line < line && self.next(find)?.is_some() {}
        Ok(())
    }

    fn place(&self, offset: usize) -> Place<'_> {
        let before = &self.text.as_bytes()[self.start..][..offset];
        Place { file: &self.file, line: self.line + line_breaks(before) }
    }

    fn check_size(&self, record_bytes: usize) -> Result<()> {
        if record_bytes <= self.max_record_bytes {
            return Ok(());
        }
        let message = format_args!(
            "the record is over the limit of {} bytes; \
             unless a quote or a bracket is left open, pass a larger --max-record-size",
            self.max_record_bytes
        );
        Err(Error::new(ErrorKind::Limit, message).with_file(self.place(0)))
    }

    /// At least doubles the text, so that searching a long record again and again takes linear time.
    fn grow(&mut self) -> Result<()> {
        self.text.drain(..self.start);
        self.start = 0;
        if self.beyond != Beyond::More {
            return Err(self.place(self.text.len()).error(format_args!(
                "the text is not {}; pass its encoding, as in --encoding windows-1252",
                self.decoder.encoding().name()
            )));
        }
        self.check_size(self.text.len())?;
        let wanted = STEP_BYTES.max(self.text.len());
        let mut raw = Vec::with_capacity(wanted);
        let read = self.source.by_ref().take(wanted as u64).read_to_end(&mut raw);
        read.map_err(|error| Error::from(error).with_file(&self.file))?;
        let is_last = raw.len() < wanted;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(raw.len());
        self.text.reserve(room.unwrap_or(0));
        let (result, _) =
            self.decoder.decode_to_string_without_replacement(&raw, &mut self.text, is_last);
        self.beyond = match result {
            DecoderResult::InputEmpty if is_last => Beyond::Nothing,
            DecoderResult::InputEmpty => Beyond::More,
            _ => Beyond::Malformed,
        };
        Ok(())
    }
}

/// The length of the first line with its end, if it is known to be whole.
pub fn rest_of_line(text: &str, is_all: bool) -> Option<usize> {
    after_line_end(text.as_bytes(), text.find(['\n', '\r']).unwrap_or(text.len()), is_all)
}

/// Where the next line starts, if the one that ends at `end` is known to be whole.
pub fn after_line_end(text: &[u8], end: usize, is_all: bool) -> Option<usize> {
    match text[end..] {
        [b'\r', b'\n', ..] => Some(end + 2),
        [] | [b'\r'] => is_all.then_some(text.len()),
        _ => Some(end + 1),
    }
}

/// LF, CRLF and CR count one each.
pub fn line_breaks(text: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count() as u64
}
