//! The rows below the header, a chunk at a time, and what was irregular about them.

use std::sync::Arc;

use colfmt_common::names::shortened;
use colfmt_common::{Error, Hint, Result};

use super::chunk::Chunk;
use super::header::Header;
use super::layout::CsvLayout;
use super::record::{Record, Tokenizer};
use crate::read::chunks::{Chunk as _, ChunkSource};
use crate::read::options::TextOptions;
use crate::read::pass::BATCH_BYTES;
use crate::read::place::{Notes, Place};
use crate::read::window::{Window, line_breaks};

const LISTED_CHARACTERS: usize = 160;

pub struct Rows {
    pub window: Window,
    pub header: Header,
    pub seen: RowStats,
    layout: CsvLayout,
    tokenizer: Tokenizer,
    options: Arc<TextOptions>,
}

/// What the rows so far were like.
#[derive(Default)]
pub struct RowStats {
    rows: u64,
    /// The count of columns up to the last that has a name or a value.
    pub width: usize,
    pub has_unquoted: bool,
    short: LineCount,
    empty: LineCount,
    repeated_header: LineCount,
    multi_row_field: LineCount,
    /// Blank lines of a one-column file, which are of note only if a row follows.
    blank: LineCount,
    /// The line of the last row, if that looks like a sum of the others.
    total: Option<u64>,
}

/// A count of records, and the line of the first.
#[derive(Clone, Copy, Default)]
struct LineCount(Option<(u64, u64)>);

impl LineCount {
    fn add(&mut self, line: u64, count: u64) {
        self.0.get_or_insert((0, line)).0 += count;
    }
}

impl Rows {
    /// `window` is at the layout's line.
    pub fn new(
        mut window: Window,
        layout: CsvLayout,
        options: Arc<TextOptions>,
        notes: &mut Notes,
    ) -> Result<Self> {
        let header = match !options.no_header {
            true => Header::read(&mut window, layout, notes)?,
            false => Header::absent(layout.width),
        };
        let seen = RowStats {
            width: header.named,
            has_unquoted: !header.is_all_quoted,
            ..RowStats::default()
        };
        let tokenizer = Tokenizer::new(layout.dialect);
        Ok(Self { window, header, seen, layout, tokenizer, options })
    }

    fn too_wide(&self, line: u64, record: Record) -> Error {
        let error = Place { file: &self.window.file, line }.error(format_args!(
            "field {} has no column, since line {} has only {}; quote values that hold {:?}",
            record.text_reach,
            self.layout.line,
            self.layout.width,
            char::from(self.layout.dialect.delimiter),
        ));
        let hints = ["delimiter", "skip_lines", "ignore_lines"].map(|it| Hint::new("or pass", it));
        hints.into_iter().fold(error, Error::with_hint)
    }

    /// Says what was irregular, once all rows are read.
    pub fn report(&self, notes: &mut Notes) {
        let seen = &self.seen;
        let file = self.window.file.as_str();
        let renamings = self.header.renamings[..seen.width].iter().flatten();
        let renamings: Vec<_> = renamings.map(String::as_str).collect();
        if !renamings.is_empty() {
            let list = shortened(&renamings.join("; "), LISTED_CHARACTERS);
            let hint = Hint::new("if the names are on a later line, pass", "skip_lines");
            notes.add(Place { file, line: self.layout.line }, list, [hint]);
        }
        let keep = Hint::new("to keep it as nulls, pass", "keep_empty_rows").value(true);
        let ignore = Hint::new("to drop it, pass", "ignore_lines");
        let unquote = Hint::new("if so, pass", "quotes").value("none");
        let total = LineCount(seen.total.map(|line| (1, line)));
        for (LineCount(count), message, hint) in [
            (seen.short, "the row has too few fields, so its last columns get no value", None),
            (seen.empty, "the empty row is skipped", Some(keep)),
            (seen.repeated_header, "the row repeats the header", Some(ignore.clone())),
            (seen.multi_row_field, "a quoted field seems to hold whole rows", Some(unquote)),
            (total, "the last row looks like a total", Some(ignore)),
        ] {
            let Some((count, line)) = count else { continue };
            let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            notes.add(format_args!("{}{more}", Place { file, line }), message, hint);
        }
    }
}

impl ChunkSource for Rows {
    type Chunk = Chunk;

    fn fill(&mut self, chunk: &mut Chunk, max_rows: usize) -> Result<()> {
        let CsvLayout { dialect, width, .. } = self.layout;
        chunk.reset(width);
        while chunk.rows() < max_rows && chunk.bytes() < BATCH_BYTES {
            let found =
                self.window.next(|text, is_all| self.tokenizer.scan(text, is_all, chunk))?;
            let Some((line, text, record)) = found else { break };
            if self.options.ignore_lines.contains(&line) {
                continue;
            }
            if record.reach == 0 {
                // Only in a file of one column can a blank line be meant as a row.
                match (record.fields > 1, width == 1) {
                    (false, false) => continue,
                    _ if self.options.keep_empty_rows => {}
                    (true, _) => {
                        self.seen.empty.add(line, 1);
                        continue;
                    }
                    (false, true) => {
                        self.seen.blank.add(line, 1);
                        continue;
                    }
                }
            }
            self.seen.add(line, text.trim_end(), record, &self.header, dialect.delimiter);
            if record.text_reach > width {
                return Err(self.too_wide(line, record));
            }
            chunk.keep(line, record);
        }
        Ok(())
    }
}

impl RowStats {
    fn add(&mut self, line: u64, text: &str, record: Record, header: &Header, delimiter: u8) {
        self.rows += 1;
        self.width = self.width.max(record.text_reach);
        self.has_unquoted |= record.quoted_fields < record.fields.min(header.named);
        if let Some((count, first)) = self.blank.0.take() {
            self.empty.add(first, count);
        }
        if record.fields < header.named {
            self.short.add(line, 1);
        }
        if record.fields > 1 && header.text.as_deref() == Some(text.trim_start_matches('\u{feff}'))
        {
            self.repeated_header.add(line, 1);
        }
        // Much TSV is written without quoting, so two stray quotes may pass for a pair.
        if delimiter == b'\t'
            && record.quoted_fields > 0
            && line_breaks(text.as_bytes()) > 0
            && text.matches('\t').count() >= 2 * (record.fields - 1).max(1)
        {
            self.multi_row_field.add(line, 1);
        }
        self.total = (self.rows > 1 && is_total(text, delimiter)).then_some(line);
    }
}

fn is_total(text: &str, delimiter: u8) -> bool {
    let text = text.trim_start_matches([char::from(delimiter), '"', ' ']).as_bytes();
    text.first().is_some_and(u8::is_ascii_alphabetic)
        && ["total", "totals", "grand total", "sum"].iter().any(|word| {
            text.split_at_checked(word.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(word.as_bytes())
                    && rest.first().is_none_or(|&next| next == delimiter || b"\":".contains(&next))
            })
        })
}
