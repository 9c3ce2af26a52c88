//! The part of a file that is being read, as UTF-8, and the line that it starts on.
//!
//! It calls encoding_rs itself, because `encoding_rs_io` replaces malformed bytes without an error.

use std::fmt::Display;
use std::io::{self, Read};

use colfmt_common::{Error, ErrorKind, Hint, Result};
use encoding_rs::{Decoder, DecoderResult, UTF_8};
use memchr::memchr2_iter;

use super::options::TextOptions;
use super::place::Place;

pub const STEP_BYTES: usize = 64 << 10;
const DEFAULT_RECORD_BYTES: u64 = 128 << 20;
/// A batch of such records must fit 32-bit offsets.
const MAX_RECORD_BYTES: u64 = 1 << 30;

/// The length of the record or gap that some text starts with, and what it is; `None` if it may go on.
pub type Scanned<T> = Result<Option<(usize, T)>, SyntaxError>;

/// A mistake at a byte of the text that was searched.
pub struct SyntaxError {
    pub at: usize,
    pub error: Error,
}

impl SyntaxError {
    pub fn new(at: usize, message: impl Display) -> Self {
        Self { at, error: Error::invalid(message) }
    }

    pub fn with_hint(self, hint: Hint) -> Self {
        Self { error: self.error.with_hint(hint), ..self }
    }
}

/// What some text has turned out to be.
pub trait Piece {
    /// How many line breaks that `text` has.
    fn line_breaks(&self, text: &str) -> u64 {
        line_breaks(text.as_bytes())
    }
}

impl Piece for () {}

pub struct Window {
    pub file: String,
    /// The line of the next record.
    pub line: u64,
    pub max_record_bytes: usize,
    source: Box<dyn Read + Send>,
    decoder: Decoder,
    /// The latest bytes as they were read.
    raw: Vec<u8>,
    text: String,
    start: usize,
    beyond: Beyond,
}

#[derive(PartialEq)]
enum Beyond {
    More,
    Nothing,
    /// It is reported once the text before it has been used, so that its line is known.
    Malformed,
}

impl Window {
    pub fn new(file: &str, source: Box<dyn Read + Send>, options: &TextOptions) -> Result<Self> {
        let max_record_size = options.max_record_size.unwrap_or(DEFAULT_RECORD_BYTES);
        let mut window = Self {
            file: file.to_owned(),
            line: 1,
            source,
            decoder: options.encoding.unwrap_or(UTF_8).new_decoder(),
            raw: Vec::new(),
            text: String::new(),
            start: 0,
            beyond: Beyond::More,
            max_record_bytes: max_record_size.min(MAX_RECORD_BYTES) as usize,
        };
        window.grow().map(|()| window)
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

    /// The next text that `find` marks off, with its first line. It must not end inside a CRLF.
    pub fn next<T: Piece>(
        &mut self,
        mut find: impl FnMut(&str, bool) -> Scanned<T>,
    ) -> Result<Option<(u64, &str, T)>> {
        if self.peek(|text, is_all| (is_all || !text.is_empty()).then_some(text.is_empty()))? {
            return Ok(None);
        }
        let found = self.peek(|text, is_all| find(text, is_all).transpose())?;
        let (length, what) = found.map_err(|fault| fault.error.with_file(self.place(fault.at)))?;
        self.check_size(length)?;
        let line = self.line;
        let piece = &self.text[self.start..][..length];
        self.line += what.line_breaks(piece);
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

    #[inline]
    fn check_size(&self, record_bytes: usize) -> Result<()> {
        if record_bytes <= self.max_record_bytes { Ok(()) } else { Err(self.too_long()) }
    }

    #[cold]
    fn too_long(&self) -> Error {
        let cause = format_args!("the record is over the limit of {} bytes", self.max_record_bytes);
        let advice = "unless a quote or a bracket is left open, pass a larger";
        let error = Error::new(ErrorKind::Limit, cause).with_file(self.place(0));
        error.with_hint(Hint::new(advice, "max_record_size"))
    }

    /// At least doubles the text, so that searching a long record again and again takes linear time.
    fn grow(&mut self) -> Result<()> {
        self.text.drain(..self.start);
        self.start = 0;
        if self.beyond != Beyond::More {
            let cause = format_args!("the text is not {}", self.decoder.encoding().name());
            let hint = Hint::new("pass its encoding, as in", "encoding").value("windows-1252");
            return Err(self.place(self.text.len()).error(cause).with_hint(hint));
        }
        self.check_size(self.text.len())?;
        let wanted = STEP_BYTES.max(self.text.len());
        self.raw.resize(wanted, 0);
        let read = read_up_to(&mut self.source, &mut self.raw);
        let raw = &self.raw[..read.map_err(|error| Error::from(error).with_file(&self.file))?];
        let is_last = raw.len() < wanted;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(raw.len());
        self.text.reserve(room.unwrap_or(0));
        let (result, _) =
            self.decoder.decode_to_string_without_replacement(raw, &mut self.text, is_last);
        self.beyond = match result {
            DecoderResult::InputEmpty if is_last => Beyond::Nothing,
            DecoderResult::InputEmpty => Beyond::More,
            _ => Beyond::Malformed,
        };
        Ok(())
    }
}

/// Fills `out` as far as `source` goes. `read_to_end` would ask for small pieces, which a buffered
/// source copies once more.
fn read_up_to(source: &mut impl Read, out: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < out.len()
        && let count @ 1.. = source.read(&mut out[filled..])?
    {
        filled += count;
    }
    Ok(filled)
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
