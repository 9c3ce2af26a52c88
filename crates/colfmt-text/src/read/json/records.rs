//! Finds where each JSON record ends, and checks what arrow-json lets pass.
//!
//! Records are objects, one after another or in a list, on any number of lines each.
//!
//! serde_json's stream of raw values cannot do this. It refuses `NaN` and `Infinity`, which Python
//! writes, and trailing commas; and it skips over any depth of nesting, which must be bounded here.

use colfmt_common::{Hint, Result};
use colfmt_core::limits::check_nesting;
use memchr::{memchr3, memmem};

use crate::read::file::TextFile;
use crate::read::options::TextOptions;
use crate::read::place::{Place, shown};
use crate::read::window::{Scanned, SyntaxError, Window, rest_of_line};

/// Whole values, each with white space after it.
#[derive(Default)]
pub struct Chunk {
    text: String,
    ends: Vec<usize>,
    /// Where each starts in its file.
    pub lines: Vec<u64>,
}

impl Chunk {
    /// Writes out escaped surrogate pairs, because arrow-json 60 turns those from U+20000 to
    /// U+2FFFF, and of every second plane above, into other characters.
    pub fn push(&mut self, value: &str, line: u64) {
        let mut copied = 0;
        let has_escapes = memchr::memchr(b'\\', value.as_bytes()).is_some();
        for at in
            has_escapes.then(|| memmem::find_iter(value.as_bytes(), b"\\u")).into_iter().flatten()
        {
            if let Some(character) = surrogate_pair(value, at).filter(|_| at >= copied) {
                self.text.push_str(&value[copied..at]);
                self.text.push(character);
                copied = at + r"\ud800\udc00".len();
            }
        }
        self.text.push_str(&value[copied..]);
        self.text.push('\n');
        self.ends.push(self.text.len());
        self.lines.push(line);
    }

    pub fn value(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }
}

fn surrogate_pair(text: &str, at: usize) -> Option<char> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let high = unit(at).filter(|unit| (0xd800..0xdc00).contains(unit))?;
    let is_escape = text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0;
    char::decode_utf16([high, unit(at + 6)?]).next()?.ok().filter(|_| is_escape)
}

enum Token {
    Gap,
    ListStart,
    ListEnd,
    Object,
}

pub struct Records {
    window: Window,
    /// The line of the `[` of the list that the records are in.
    list: Option<u64>,
    max_depth: usize,
    ignored_lines: Vec<u64>,
}

impl Records {
    pub fn open(file: &TextFile, options: &TextOptions) -> Result<Self> {
        let mut window = file.open(options)?;
        window.skip_to(options.skip_lines.unwrap_or(0).saturating_add(1))?;
        let ignored_lines = options.ignore_lines.clone();
        Ok(Self { window, list: None, max_depth: options.limits.nesting_depth, ignored_lines })
    }

    pub fn next(&mut self, max_rows: usize, max_bytes: usize) -> Result<Option<Chunk>> {
        let mut chunk = Chunk::default();
        while chunk.lines.len() < max_rows && chunk.text.len() < max_bytes {
            let is_in_list = self.list.is_some();
            let is_ignored = self.ignored_lines.contains(&self.window.line);
            let find = |text: &str, is_all| match scan(text, is_all, is_in_list, self.max_depth) {
                found if is_ignored => ignore(found, text, is_all),
                found => found,
            };
            match (self.window.next(find)?, self.list) {
                (Some((_, _, Token::Gap)), _) => {}
                (Some((line, _, Token::ListStart)), _) => self.list = Some(line),
                (Some((_, _, Token::ListEnd)), _) => self.list = None,
                (Some((line, text, Token::Object)), _) => chunk.push(text, line),
                (None, None) => break,
                (None, Some(line)) => {
                    let place = Place { file: &self.window.file, line };
                    return Err(place.error("the list is never closed; the file may be cut short"));
                }
            }
        }
        Ok(Some(chunk).filter(|chunk| !chunk.lines.is_empty()))
    }
}

/// Passes over the record that `text` starts with or, if that is broken, the rest of its line.
fn ignore(found: Scanned<Token>, text: &str, is_all: bool) -> Scanned<Token> {
    match found {
        Ok(Some((length, Token::Object))) => Ok(Some((length, Token::Gap))),
        // A log's `[INFO]` does not start a list of records.
        Ok(Some((_, Token::ListStart))) if !text[1..].trim_start().starts_with('{') => {
            Ok(rest_of_line(text, is_all).map(|length| (length, Token::Gap)))
        }
        Err(_) => Ok(rest_of_line(text, is_all).map(|length| (length, Token::Gap))),
        found => found,
    }
}

fn scan(text: &str, is_all: bool, is_in_list: bool, max_depth: usize) -> Scanned<Token> {
    // Files that were joined have a byte-order mark at each seam.
    let gap = text.len() - text.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}']).len();
    let token = |length, token| Ok(Some((length, token)));
    match text.as_bytes() {
        _ if gap == text.len() && !is_all => Ok(None),
        _ if gap > 0 => token(gap, Token::Gap),
        [b'[', ..] if !is_in_list => token(1, Token::ListStart),
        [b']', ..] if is_in_list => token(1, Token::ListEnd),
        [b'{', ..] => match nested_length(text, max_depth)? {
            Some(length) => token(length, Token::Object),
            None if is_all => {
                Err(SyntaxError::new(0, "the record is never closed; it may be cut short"))
            }
            None => Ok(None),
        },
        [b'/' | b'#', ..] => Err(SyntaxError::new(0, "JSON has no comments")
            .with_hint(Hint::new("remove it, or pass", "skip_lines"))
            .with_hint(Hint::new("remove it, or pass", "ignore_lines"))),
        _ => {
            let line = shown(text.lines().next().unwrap_or_default());
            let cause = format_args!("a record must be a JSON object, but here is {line}");
            Err(SyntaxError::new(0, cause).with_hint(Hint::new("to drop it, pass", "ignore_lines")))
        }
    }
}

/// The length of the object or list that `text` starts with, if its end is there.
///
/// arrow-json reads `[1,,2]` and `[1 2]` as `[1,2]`, so commas are checked here.
pub fn nested_length(text: &str, max_depth: usize) -> Result<Option<usize>, SyntaxError> {
    let text = text.as_bytes();
    let mut at = 0;
    let mut depth = 0_usize;
    let mut follows_value = false;
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        follows_value = match byte {
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b',' | b':' if follows_value => false,
            b',' => return Err(SyntaxError::new(start, "a value is missing before ','")),
            b':' => return Err(SyntaxError::new(start, "a value is missing before ':'")),
            b'}' | b']' if depth <= levels(byte) => return Ok(Some(at)),
            b'}' | b']' => {
                depth -= levels(byte);
                true
            }
            b'{' if follows_value && matches!(text[start - 1], b'\n' | b'\r') => {
                let cause = "the record is not closed before the next one starts";
                return Err(SyntaxError::new(0, cause));
            }
            _ if follows_value => {
                return Err(SyntaxError::new(start, "a comma or a colon is missing"));
            }
            b'{' | b'[' => {
                depth += levels(byte);
                check_nesting(depth, max_depth)
                    .map_err(|e| SyntaxError { at: start, error: e.into() })?;
                false
            }
            b'"' => {
                let Some(end) = after_string(text, at)? else { break };
                at = end;
                true
            }
            _ => {
                at = after_word(text, start)?;
                true
            }
        };
    }
    Ok(None)
}

/// A list takes two levels, as it does in Parquet, so what is imported can be read under the same limit.
fn levels(bracket: u8) -> usize {
    if matches!(bracket, b'[' | b']') { 2 } else { 1 }
}

fn after_word(text: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match text[start..].iter().take_while(is_in_word).count() {
        0 => Err(SyntaxError::new(
            start,
            "this is not JSON, whose keys and text are in double quotes",
        )),
        length => Ok(start + length),
    }
}

fn after_string(text: &[u8], mut at: usize) -> Result<Option<usize>, SyntaxError> {
    while let Some(length) = text.get(at..).and_then(|rest| memchr3(b'"', b'\\', b'\n', rest)) {
        at += length;
        match text[at] {
            b'"' => return Ok(Some(at + 1)),
            b'\\' => at += 2,
            _ => return Err(SyntaxError::new(at, "the line ends inside a string")),
        }
    }
    Ok(None)
}
