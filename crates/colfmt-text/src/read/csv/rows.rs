//! The rows below the header, and what was irregular about them.

use std::mem::take;
use std::sync::Arc;

use colfmt_common::names::shortened;
use colfmt_common::{Error, Hint, Result};
use colfmt_core::kernels::Isa;

use super::chunk::Chunk;
use super::header::Header;
use super::layout::CsvLayout;
use super::record::{Dialect, Record, Tokenizer};
use super::regular;
use crate::read::options::TextOptions;
use crate::read::place::{Notes, Place};
use crate::read::window::{Window, line_breaks};

const LISTED_CHARACTERS: usize = 160;

pub struct Rows {
    pub header: Header,
    file: String,
    layout: CsvLayout,
    options: Arc<TextOptions>,
}

/// What some rows were like.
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
        let (all, first) = self.0.get_or_insert((0, line));
        *all += count;
        *first = line.min(*first);
    }

    fn merge(&mut self, Self(other): Self) {
        if let Some((count, line)) = other {
            self.add(line, count);
        }
    }
}

impl Rows {
    /// `window` is at the layout's line.
    pub fn new(
        window: &mut Window,
        layout: CsvLayout,
        options: Arc<TextOptions>,
        notes: &mut Notes,
    ) -> Result<Self> {
        let header = match !options.no_header {
            true => Header::read(window, layout, notes)?,
            false => Header::absent(layout.width),
        };
        Ok(Self { header, file: window.file.clone(), layout, options })
    }

    pub fn dialect(&self) -> Dialect {
        self.layout.dialect
    }

    /// What the header alone shows.
    pub fn no_rows(&self) -> RowStats {
        let has_unquoted = !self.header.is_all_quoted;
        RowStats { width: self.header.named, has_unquoted, ..RowStats::default() }
    }

    /// Replaces the rows of `chunk` by those of `text`, which is whole records from this `line` on.
    /// The chunk takes that text.
    pub fn parse(
        &self,
        text: String,
        line: u64,
        tokenizer: &mut Tokenizer,
        chunk: &mut Chunk,
    ) -> Result<RowStats> {
        chunk.reset(self.layout.width, text.len());
        let seen = Isa::detect().run(
            #[inline(always)]
            |isa| self.add_records(isa, &text, line, tokenizer, chunk),
        );
        chunk.finish(text);
        seen
    }

    #[inline(always)]
    fn add_records(
        &self,
        isa: Isa,
        text: &str,
        mut next_line: u64,
        tokenizer: &mut Tokenizer,
        chunk: &mut Chunk,
    ) -> Result<RowStats> {
        let CsvLayout { dialect, width, .. } = self.layout;
        let mut seen = self.no_rows();
        let mut last_row = "";
        let mut start = 0;
        while start < text.len() {
            let line = next_line;
            chunk.forget();
            let (length, record) = if !dialect.is_padded
                && let Some(found) = regular::scan(isa, text, start, dialect, chunk)
            {
                found
            } else {
                let rest = &text[start..];
                let found = tokenizer.scan(rest, true, chunk).map_err(|fault| {
                    let line = line + line_breaks(&rest.as_bytes()[..fault.at]);
                    fault.error.with_file(Place { file: &self.file, line })
                })?;
                let Some(found) = found else { break };
                found
            };
            let row = &text[start..][..length];
            start += length;
            next_line += record.line_breaks;
            if self.options.ignore_lines.contains(&line) {
                continue;
            }
            if record.reach == 0 {
                // Only in a file of one column can a blank line be meant as a row.
                match (record.fields > 1, width == 1) {
                    (false, false) => continue,
                    _ if self.options.keep_empty_rows => {}
                    (true, _) => {
                        seen.empty.add(line, 1);
                        continue;
                    }
                    (false, true) => {
                        seen.blank.add(line, 1);
                        continue;
                    }
                }
            }
            if record.text_reach > width {
                return Err(self.too_wide(line, record));
            }
            seen.add(line, row, record, &self.header, dialect.delimiter);
            chunk.keep(line, record);
            last_row = row;
        }
        let last_line = chunk.lines.last().copied();
        seen.total = last_line.filter(|_| is_total(last_row.trim_end(), dialect.delimiter));
        Ok(seen)
    }

    fn too_wide(&self, line: u64, record: Record) -> Error {
        let error = Place { file: &self.file, line }.error(format_args!(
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
    pub fn report(&self, seen: &RowStats, notes: &mut Notes) {
        let file = self.file.as_str();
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
        let total = LineCount(seen.total.filter(|_| seen.rows > 1).map(|line| (1, line)));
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

impl RowStats {
    #[inline(always)]
    fn add(&mut self, line: u64, text: &str, record: Record, header: &Header, delimiter: u8) {
        self.rows += 1;
        self.width = self.width.max(record.text_reach);
        self.has_unquoted |= record.quoted_fields < record.fields.min(header.named);
        self.empty.merge(take(&mut self.blank));
        if record.fields < header.named {
            self.short.add(line, 1);
        }
        let is_header = |header| text.trim_start_matches('\u{feff}').trim_end() == header;
        if record.fields > 1 && header.text.as_deref().is_some_and(is_header) {
            self.repeated_header.add(line, 1);
        }
        // Much TSV is written without quoting, so two stray quotes may pass for a pair.
        if delimiter == b'\t'
            && record.quoted_fields > 0
            && let text = text.trim_end()
            && line_breaks(text.as_bytes()) > 0
            && text.matches('\t').count() >= 2 * (record.fields - 1).max(1)
        {
            self.multi_row_field.add(line, 1);
        }
    }

    /// Adds what the rows that follow were like.
    pub fn merge(&mut self, later: Self) {
        if later.rows > 0 {
            self.empty.merge(take(&mut self.blank));
            self.total = later.total;
        }
        self.rows += later.rows;
        self.width = self.width.max(later.width);
        self.has_unquoted |= later.has_unquoted;
        self.short.merge(later.short);
        self.empty.merge(later.empty);
        self.repeated_header.merge(later.repeated_header);
        self.multi_row_field.merge(later.multi_row_field);
        self.blank.merge(later.blank);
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
