//! Finds a file's delimiter and its header, by trying each delimiter on the first records.

use std::cmp::Reverse;

use colfmt_common::format::Format;
use colfmt_common::{Hint, Result};

use super::chunk::Chunk;
use super::record::{Dialect, Record, Tokenizer};
use crate::read::options::TextOptions;
use crate::read::place::{Notes, Place, shown};
use crate::read::window::Window;

const DELIMITERS: [u8; 4] = *b",\t;|";
const SAMPLE_RECORDS: usize = 200;
/// The header is among the first so many records.
const MAX_TITLE_ROWS: usize = 40;

#[derive(Clone, Copy)]
pub struct CsvLayout {
    pub dialect: Dialect,
    /// The line of the header, or of the first row if there is none.
    pub line: u64,
    pub width: usize,
}

impl CsvLayout {
    /// Leaves the window at the header. `None` if the file has no record.
    pub fn find(
        window: &mut Window,
        format: Format,
        options: &TextOptions,
        notes: &mut Notes,
    ) -> Result<Option<Self>> {
        window.skip_to(options.skip_lines.unwrap_or(0).saturating_add(1))?;
        let place = Place { file: &window.file.clone(), line: window.line };
        let declared = window.peek(|text, _| Some(read_first_line(text, place)))??;
        window.skip_to(window.line + u64::from(declared.is_some()))?;
        let usual = if format == Format::Tsv { b'\t' } else { b',' };
        let delimiters = match options.delimiter.or(declared) {
            Some(stated) => vec![stated],
            None => {
                [usual].into_iter().chain(DELIMITERS.into_iter().filter(|&d| d != usual)).collect()
            }
        };
        let line = window.line;
        let samples = window.peek(|text, is_all| {
            let read = |&delimiter: &u8| {
                let quotes = options.quotes.unwrap_or_default();
                let dialect = Dialect { delimiter, quotes, is_padded: false };
                Sample::new(dialect, text, is_all, line, options)
            };
            let samples: Vec<_> = delimiters.iter().map(read).collect();
            samples.iter().any(|sample| sample.is_enough).then_some(samples)
        })?;
        let sample = choose(&samples, format, Place { file: &window.file, line })?;
        let Some(header) = sample.rows.get(sample.header) else {
            return check_blank(window, sample.dialect).map(|()| None);
        };
        sample.report(&samples, &window.file, notes);
        window.skip_to(header.line)?;
        let Record { fields, indented_fields, .. } = header.record;
        let is_padded = indented_fields > 0 && indented_fields + 1 >= header.record.reach;
        let dialect = Dialect { is_padded, ..sample.dialect };
        Ok(Some(Self { dialect, line: header.line, width: fields }))
    }
}

/// Reads a file in which no header was found to its end, which also finds a quote that is at fault.
fn check_blank(window: &mut Window, dialect: Dialect) -> Result<()> {
    let mut tokenizer = Tokenizer::new(dialect);
    let mut scan = |text: &str, is_all| tokenizer.scan(text, is_all, &mut Chunk::new(0));
    while let Some((line, _, record)) = window.next(&mut scan)? {
        if record.text_reach > 0 {
            return Err(Place { file: &window.file, line }
                .error("no header was found")
                .with_hint(Hint::new("pass", "delimiter"))
                .with_hint(Hint::new("pass", "skip_lines")));
        }
    }
    Ok(())
}

/// The delimiter of Excel's `sep=;`. It refuses a first line that no CSV has.
fn read_first_line(text: &str, place: Place) -> Result<Option<u8>> {
    let line = text.split(['\n', '\r']).next().unwrap_or_default();
    match *line.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => Ok(Some(delimiter)),
        [b'`', b'`', b'`', ..] => {
            Err(place.error("this is a Markdown code fence; remove it and the one at the end"))
        }
        _ if text.bytes().take(8).any(|byte| byte == 0) => {
            let advice = "for UTF-16 without a byte-order mark, pass";
            let error = place.error("it starts with NUL characters, so it is not text");
            Err(error.with_hint(Hint::new(advice, "encoding").value("utf-16le")))
        }
        _ => Ok(None),
    }
}

/// The sample that fits best; the first if none finds more than one column.
fn choose<'r>(samples: &'r [Sample], format: Format, place: Place) -> Result<&'r Sample> {
    let best = samples.iter().map(Sample::score).max().flatten();
    let mut equals = samples.iter().filter(|sample| best.is_some() && sample.score() == best);
    match (equals.next(), equals.next()) {
        (Some(one), Some(other)) if !(format == Format::Tsv && one.dialect.delimiter == b'\t') => {
            let [one, other] = [one, other].map(|sample| char::from(sample.dialect.delimiter));
            let cause = format_args!("both {one:?} and {other:?} could separate the fields");
            Err(place.error(cause).with_hint(Hint::new("pass", "delimiter")))
        }
        (chosen, _) => Ok(chosen.unwrap_or(&samples[0])),
    }
}

struct Row {
    record: Record,
    line: u64,
    shown: String,
    /// Its first character but for quotes and spaces.
    initial: Option<char>,
    /// Whether it is one word in lower case.
    is_name: bool,
}

impl Row {
    fn is_blank(&self) -> bool {
        self.record.text_reach == 0
    }
}

/// The first records as one delimiter divides them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    /// Which of the rows it is; beyond them if all are blank.
    header: usize,
    is_misquoted: bool,
    /// Whether there is no need to look at more text.
    is_enough: bool,
}

impl Sample {
    fn new(
        dialect: Dialect,
        mut text: &str,
        is_all: bool,
        mut line: u64,
        options: &TextOptions,
    ) -> Self {
        let mut tokenizer = Tokenizer::new(dialect);
        let mut rows = Vec::<Row>::new();
        let mut is_misquoted = false;
        while !text.is_empty() && rows.len() < SAMPLE_RECORDS {
            let found = tokenizer.scan(text, is_all, &mut Chunk::new(0));
            is_misquoted = found.is_err();
            let Ok(Some((length, record))) = found else { break };
            let (raw, rest) = text.split_at(length);
            // One blank row says as much as many.
            let is_idle = record.text_reach == 0 && rows.last().is_none_or(Row::is_blank);
            if !is_idle && !options.ignore_lines.contains(&line) {
                let initial = raw.trim_start_matches(['"', ' ']).chars().next();
                let title = raw.trim_end_matches([char::from(dialect.delimiter), '\r', '\n']);
                let is_name = raw.trim_end().chars().all(|c| c.is_lowercase() || c == '_');
                rows.push(Row { record, line, shown: shown(title), initial, is_name });
            }
            text = rest;
            line += record.line_breaks;
        }
        let is_enough = is_all || rows.len() > 1;
        let mut sample = Self { dialect, rows, header: 0, is_misquoted, is_enough };
        if !options.no_header && options.skip_lines.is_none() {
            sample.header = sample.header_below_title().unwrap_or(0);
        }
        sample
    }

    /// Rows above the header are narrower than the table, and are a lone cell or a comment, or
    /// have a blank row between them and the table.
    fn header_below_title(&self) -> Option<usize> {
        let reach = |row: &Row| row.record.text_reach;
        let mut reaches: Vec<_> = self.rows.iter().map(reach).filter(|&reach| reach > 0).collect();
        let mut later = reaches.split_off(reaches.len() / 2);
        later.sort_unstable();
        let table = *later.get(later.len() / 2)?;
        let narrow =
            self.rows.iter().take(MAX_TITLE_ROWS).take_while(|row| reach(row) < table).count();
        let parted = self.rows[..narrow].iter().rposition(Row::is_blank).map_or(0, |gap| gap + 1);
        let is_title = |row: &&Row| {
            row.initial == Some('#') || (reach(row) == 1 && (row.record.fields == 1 || table > 2))
        };
        let header = parted + self.rows[parted..narrow].iter().take_while(is_title).count();
        let row = self.rows.get(header)?;
        let is_data = row.initial.is_some_and(|c| c.is_ascii_digit() || c == '-');
        let fits = |below: &Record| below.fields > 1 && below.text_reach <= row.record.fields;
        // One name above values like `a|b` is more likely a column than a title.
        let is_one_column = header == 1 && self.rows[0].is_name && self.dialect.delimiter != b',';
        (!is_data && !is_one_column && self.most_below(header, fits)).then_some(header)
    }

    /// Whether most of the rows below this one pass the test. No rows do.
    fn most_below(&self, index: usize, test: impl Fn(&Record) -> bool) -> bool {
        let below = self.rows[index + 1..].iter().filter(|row| !row.is_blank());
        below.map(|row| if test(&row.record) { 1 } else { -1 }).sum::<i32>() > 0
    }

    /// Says what was decided that may be wrong.
    fn report(&self, all: &[Self], file: &str, notes: &mut Notes) {
        let header = &self.rows[self.header];
        if let Some(title) = self.rows[..self.header].first() {
            let message = format_args!(
                "{} is skipped as a title, and line {} is the header",
                title.shown, header.line
            );
            let hint = Hint::new("if not, pass", "skip_lines");
            notes.add(Place { file, line: title.line }, message, [hint]);
        }
        let is_blank =
            |below: usize| self.rows.get(self.header + below).map(|row| row.record.reach == 0);
        if [is_blank(1), is_blank(3)] == [Some(true), Some(false)] {
            let message = "this is taken as the header, though a blank row follows";
            let hint = Hint::new("if it is a title, pass", "skip_lines");
            notes.add(Place { file, line: header.line }, message, [hint]);
        }
        let divides =
            |other: &&Self| !other.rows.is_empty() && other.most_below(0, |row| row.fields > 1);
        if header.record.fields == 1
            && let Some(other) = all[1..].iter().find(divides)
        {
            let message = format_args!(
                "it is read as one column, though most rows hold {:?}",
                char::from(other.dialect.delimiter)
            );
            let hints = [
                Hint::new("if this line is a title, pass", "skip_lines"),
                Hint::new("if not, pass", "delimiter").value(','),
            ];
            notes.add(Place { file, line: header.line }, message, hints);
        }
    }

    /// How well it explains the text, if it finds several columns. More is better.
    fn score(&self) -> Option<([bool; 4], Reverse<u64>)> {
        let header = self.rows.get(self.header).filter(|row| row.record.fields > 1)?;
        let Record { fields, text_reach, .. } = header.record;
        let agrees = |row: &Record| row.fields >= text_reach && row.text_reach <= fields;
        let stands_apart = self.rows.get(self.header + 1).is_some_and(Row::is_blank);
        let most_agree = self.most_below(self.header, agrees);
        let all_agree =
            self.rows[self.header..].iter().all(|row| row.is_blank() || agrees(&row.record));
        Some(([most_agree, all_agree, !self.is_misquoted, !stands_apart], Reverse(header.line)))
    }
}
