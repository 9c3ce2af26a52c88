//! Finds the records of a JSON file: objects, one after another or in a list, on any number of
//! lines each.

use colfmt_common::{Hint, Result};

use super::parse::parse;
use super::tape::Tape;
use crate::read::file::TextFile;
use crate::read::options::TextOptions;
use crate::read::place::{Place, shown};
use crate::read::window::{Piece, Scanned, SyntaxError, Window, rest_of_line};

enum Token {
    Gap,
    ListStart,
    ListEnd,
    Object,
}

impl Piece for Token {}

pub struct Records {
    window: Window,
    /// The line of the `[` of the list that the records are in.
    list: Option<u64>,
    max_depth: usize,
    /// A chunk has about so much text at most.
    max_bytes: usize,
    ignored_lines: Vec<u64>,
}

impl Records {
    pub fn open(file: &TextFile, options: &TextOptions, max_bytes: usize) -> Result<Self> {
        let mut window = file.open(options)?;
        window.skip_to(options.skip_lines.unwrap_or(0).saturating_add(1))?;
        let ignored_lines = options.ignore_lines.clone();
        let max_depth = options.limits.nesting_depth;
        Ok(Self { window, list: None, max_depth, max_bytes, ignored_lines })
    }

    /// Replaces the records of `tape` by the next, of which there are none at the end.
    pub fn fill(&mut self, tape: &mut Tape, max_rows: usize) -> Result<()> {
        tape.clear();
        while tape.rows() < max_rows && tape.bytes() < self.max_bytes {
            let is_in_list = self.list.is_some();
            let is_ignored = self.ignored_lines.contains(&self.window.line);
            let position = tape.end();
            let find = |text: &str, is_all| {
                let scan = |tape: &mut _| scan(text, is_all, is_in_list, self.max_depth, tape);
                if is_ignored {
                    ignore(scan(&mut Tape::default()), text, is_all)
                } else {
                    scan(tape)
                }
            };
            match (self.window.next(find)?, self.list) {
                (Some((_, _, Token::Gap)), _) => {}
                (Some((line, _, Token::ListStart)), _) => self.list = Some(line),
                (Some((_, _, Token::ListEnd)), _) => self.list = None,
                (Some((line, _, Token::Object)), _) => {
                    tape.records.push(position);
                    tape.lines.push(line);
                }
                (None, None) => break,
                (None, Some(line)) => {
                    let place = Place { file: &self.window.file, line };
                    return Err(place.error("the list is never closed; the file may be cut short"));
                }
            }
        }
        Ok(())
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

fn scan(
    text: &str,
    is_all: bool,
    is_in_list: bool,
    max_depth: usize,
    tape: &mut Tape,
) -> Scanned<Token> {
    // Files that were joined have a byte-order mark at each seam.
    let gap = text.len() - text.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}']).len();
    let token = |length, token| Ok(Some((length, token)));
    match text.as_bytes() {
        _ if gap == text.len() && !is_all => Ok(None),
        _ if gap > 0 => token(gap, Token::Gap),
        [b'[', ..] if !is_in_list => token(1, Token::ListStart),
        [b']', ..] if is_in_list => token(1, Token::ListEnd),
        [b'{', ..] => match parse(text, max_depth, tape)? {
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
