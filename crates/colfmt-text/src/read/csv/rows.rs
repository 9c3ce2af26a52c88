//! The rows below the header, a chunk at a time, and what was irregular about them.

use std::sync::Arc;

use colfmt_common::{Error, Result};

use super::chunk::Chunk;
use super::header::Header;
use super::layout::Layout;
use super::record::{Record, Tidy};
use crate::read::place::{Notes, Place, shortened};
use crate::read::window::{Window, line_breaks};
use crate::read::{BATCH_BYTES, ImportOptions};

const LISTED_CHARACTERS: usize = 160;

pub struct Rows {
    pub window: Window,
    pub header: Header,
    pub seen: Seen,
    layout: Layout,
    options: Arc<ImportOptions>,
}

/// What the rows so far were like.
#[derive(Default)]
pub struct Seen {
    pub rows: u64,
    /// The count of columns up to the last that has a name or a value.
    pub width: usize,
    pub has_unquoted: bool,
    short: IoCounter,
    empty: IoCounter,
    repeated_header: IoCounter,
    swallowing: IoCounter,
    /// Blank lines of a one-column file, which are of note only if a row follows.
    blank: IoCounter,
    /// The line of the last row, if that looks like a sum of the others.
    total: Option<u64>,
}

/// A count of records, and the line of the first.
#[derive(Clone, Copy, Default)]
struct IoCounter(Option<(u64, u64)>);

impl IoCounter {
    fn add(&mut self, line: u64, count: u64) {
        self.0.get_or_insert((0, line)).0 += count;
    }
}

impl Rows {
    /// `window` is at the layout's line.
    pub fn new(
        mut window: Window,
        layout: Layout,
        options: Arc<ImportOptions>,
        notes: &mut Notes,
    ) -> Result<Self> {
        let header = match options.has_header {
            true => Header::read(&mut window, layout, notes)?,
            false => Header::absent(layout.width),
        };
        let seen =
            Seen { width: header.named, has_unquoted: !header.is_all_quoted, ..Seen::default() };
        Ok(Self { window, header, seen, layout, options })
    }

    pub fn next(&mut self, most_rows: usize) -> Result<Option<Chunk>> {
        let Layout { dialect, width, .. } = self.layout;
        let mut tidy = Tidy::new(width);
        let mut widths = Vec::new();
        while tidy.lines.len() < most_rows && tidy.text.len() < BATCH_BYTES {
            let found = self.window.next(|text, is_all| dialect.scan(text, is_all, &mut tidy))?;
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
            tidy.keep(line, dialect);
            widths.push(record.fields);
        }
        Chunk::new(tidy, widths, dialect)
    }

    fn too_wide(&self, line: u64, record: Record) -> Error {
        Place { file: &self.window.file, line }.error(format_args!(
            "field {} has no column, since line {} has only {}; quote values that hold {:?}, \
             or pass --delimiter, --skip-lines or --ignore-lines",
            record.text_reach,
            self.layout.line,
            self.layout.width,
            char::from(self.layout.dialect.delimiter),
        ))
    }

    /// Says what was irregular, once all rows are read.
    pub fn report(&self, notes: &mut Notes) {
        let (seen, file) = (&self.seen, self.window.file.as_str());
        let renamings = self.header.renamings[..seen.width].iter().flatten();
        let renamings: Vec<_> = renamings.map(String::as_str).collect();
        if !renamings.is_empty() {
            let list = shortened(&renamings.join("; "), LISTED_CHARACTERS);
            let message =
                format_args!("{list}; if the names are on a later line, pass --skip-lines");
            notes.add(Place { file, line: self.layout.line }, message);
        }
        let short = match self.options.marks_given {
            true => "the row has too few fields, so its last columns keep their values",
            false => "the row has too few fields, so its last columns are null",
        };
        let total = IoCounter(seen.total.map(|line| (1, line)));
        for (counter, message) in [
            (seen.short, short),
            (seen.empty, "the empty row is skipped; to keep it as nulls, pass --keep-empty-rows"),
            (seen.repeated_header, "the row repeats the header; to drop it, pass --ignore-lines"),
            (seen.swallowing, "a quoted field seems to hold whole rows; if so, pass --quotes none"),
            (total, "the last row looks like a total; to drop it, pass --ignore-lines"),
        ] {
            match counter.0 {
                None => {}
                Some((1, line)) => notes.add(Place { file, line }, message),
                Some((count, line)) => {
                    notes.add(
                        format_args!("{} and {} more", Place { file, line }, count - 1),
                        message,
                    );
                }
            }
        }
    }
}

impl Seen {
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
            self.swallowing.add(line, 1);
        }
        self.total = (self.rows > 1 && is_total(text, delimiter)).then_some(line);
    }
}

fn is_total(text: &str, delimiter: u8) -> bool {
    let text = text.trim_start_matches([char::from(delimiter), '"', ' ']).as_bytes();
    ["total", "totals", "grand total", "sum"].iter().any(|word| {
        text.split_at_checked(word.len()).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(word.as_bytes())
                && rest.first().is_none_or(|&next| next == delimiter || b"\":".contains(&next))
        })
    })
}
