//! What a user says about text where the text itself cannot.

use std::collections::{BTreeMap, HashSet};

use arrow_schema::{Field, Fields};
use colfmt_common::format::Format;
use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Hint, Limits, Result};
use colfmt_core::limits::check_limit;
use encoding_rs::Encoding;
use strum::EnumString;

use super::number::DecimalMark;
use super::types::readable;

/// In `types`, the name that stands for every column not named otherwise.
const OTHER_COLUMNS: &str = "*";
/// About the memory that is taken for a column or field, beside its path.
const FIELD_BYTES: usize = 1 << 10;

/// How CSV and JSON Lines are read. By default, all is found from the text.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TextOptions {
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) date_formats: Vec<String>,
    pub(super) skip_lines: Option<u64>,
    pub(super) ignore_lines: Vec<u64>,
    pub(super) max_record_size: Option<u64>,
    pub(super) delimiter: Option<u8>,
    pub(super) quotes: Option<Quotes>,
    pub(super) no_header: bool,
    pub(super) nulls: Vec<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) keep_empty_rows: bool,
    pub(super) head: Option<u64>,
    pub(super) types: BTreeMap<String, Field>,
    pub(super) expected: BTreeMap<String, Field>,
    pub(super) limits: Limits,
}

impl TextOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The encoding of text without a byte-order mark. The default is UTF-8.
    pub fn encoding(self, encoding: &'static Encoding) -> Self {
        Self { encoding: Some(encoding), ..self }
    }

    /// Adds a form of dates that could be read in several ways, such as `%d/%m/%Y`.
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.date_formats.push(format.into());
        self
    }

    /// How many lines come before the header or the first record. The default is a CSV's title.
    pub fn skip_lines(self, count: u64) -> Self {
        Self { skip_lines: Some(count), ..self }
    }

    /// Drops the record that starts on this line, counted from 1. Call it for each such line.
    pub fn ignore_lines(mut self, line: u64) -> Self {
        self.ignore_lines.push(line);
        self
    }

    /// The largest row or object in bytes, up to 1 GiB. The default is 128 MiB.
    pub fn max_record_size(self, bytes: u64) -> Self {
        Self { max_record_size: Some(bytes), ..self }
    }

    /// CSV's delimiter, in ASCII. The default is whichever of `,`, `;`, `|` and tab fits.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// How CSV writes a quote inside quotes. The default is [`Quotes::Double`].
    pub fn quotes(self, quotes: Quotes) -> Self {
        Self { quotes: Some(quotes), ..self }
    }

    /// Whether CSV's first row has the names. If not, they are `column_1`, `column_2` and so on.
    pub fn header(self, has_header: bool) -> Self {
        Self { no_header: !has_header, ..self }
    }

    /// Adds a word that means no value in CSV: `NA`, or `price=NA` for one column.
    pub fn null(mut self, word: impl Into<String>) -> Self {
        self.nulls.push(word.into());
        self
    }

    /// CSV's decimal mark. The other one, and spaces, may then stand between thousands.
    pub fn decimal_mark(self, mark: DecimalMark) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// Whether a row of bare delimiters, or a blank line of a one-column file, is a row of nulls.
    pub fn keep_empty_rows(self, keep: bool) -> Self {
        Self { keep_empty_rows: keep, ..self }
    }

    /// Reads only the start of a large input, with at least so many rows, for a quick look. The
    /// types then come from that start, and a note says so.
    pub fn head(self, rows: u64) -> Self {
        Self { head: Some(rows), ..self }
    }

    /// Fails if an option is set that `format` has no use for.
    pub fn check_format(&self, format: Format) -> Result<()> {
        let options = [
            ("delimiter", self.delimiter.is_some(), format.is_csv()),
            ("quotes", self.quotes.is_some(), format.is_csv()),
            ("header", self.no_header, format.is_csv()),
            ("null", !self.nulls.is_empty(), format.is_csv()),
            ("decimal_mark", self.decimal_mark.is_some(), format.is_csv()),
            ("keep_empty_rows", self.keep_empty_rows, format.is_csv()),
            ("encoding", self.encoding.is_some(), format.is_text()),
            ("date_format", !self.date_formats.is_empty(), format.is_text()),
            ("skip_lines", self.skip_lines.is_some(), format.is_text()),
            ("ignore_lines", !self.ignore_lines.is_empty(), format.is_text()),
            ("max_record_size", self.max_record_size.is_some(), format.is_text()),
        ];
        match options.into_iter().find(|&(_, is_set, applies)| is_set && !applies) {
            Some((option, ..)) => Err(Error::invalid(format_args!("the source is {format}"))
                .with_hint(Hint::new("leave out", option))),
            None => Ok(()),
        }
    }
}

/// What `colfmt::OpenOptions` sets from its own settings, which hold for every format.
impl TextOptions {
    /// Gives the column or field at this dotted path the type of `field`; `*` is all other columns.
    pub fn column_type(mut self, path: impl Into<String>, field: Field) -> Self {
        self.types.insert(path.into(), field);
        self
    }

    /// Reads the columns of these names in the types that a table has for them. Unlike
    /// [`Self::column_type`], it refuses a number that looks like a code or would be rounded.
    pub fn expect_types(mut self, columns: &Fields) -> Self {
        let typed = columns.iter().filter_map(|it| Some((it.name().clone(), readable(it)?)));
        self.expected.extend(typed);
        self
    }

    /// Bounds on the depth of JSON and on the number of fields.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

impl TextOptions {
    /// The type that is not left to inference, as a field without its name.
    pub(super) fn stated_type(&self, path: &str, is_column: bool) -> Option<Field> {
        let of_column = || self.types.get(OTHER_COLUMNS).or_else(|| self.expected.get(path));
        self.types.get(path).or_else(|| is_column.then(of_column)?).cloned()
    }

    /// The type of a column that comes from the table, and was not chosen by the user.
    pub(super) fn adopted_type(&self, column: &str) -> Option<&Field> {
        let is_chosen = self.types.contains_key(column) || self.types.contains_key(OTHER_COLUMNS);
        self.expected.get(column).filter(|_| !is_chosen)
    }

    /// The words that stand for no value in this column.
    pub(super) fn null_words(&self, column: &str) -> Vec<&str> {
        self.nulls.iter().filter_map(|null| null_word(null, column)).collect()
    }

    /// Fails if a word for null was given for something that is not among `columns`.
    pub(super) fn check_nulls(&self, columns: &[&str]) -> Result<()> {
        let is_unused = |null: &&String| columns.iter().all(|name| null_word(null, name).is_none());
        match self.nulls.iter().find(is_unused).and_then(|null| null.split_once('=')) {
            Some((name, _)) => {
                Err(unknown_column(name, columns.iter().copied(), None).context("a word for null"))
            }
            None => Ok(()),
        }
    }

    /// Refuses so many columns and `fields`, whose paths have so many bytes, if they are too many.
    pub(super) fn check_width(&self, fields: usize, path_bytes: usize) -> Result<()> {
        let size = fields.saturating_mul(FIELD_BYTES).saturating_add(path_bytes);
        let what = "the schema's size, at 1 KiB a field,";
        Ok(check_limit(what, size, "footer_bytes", self.limits.footer_bytes)?)
    }

    /// Fails if a type was given for something that is not among `paths`.
    pub(super) fn check_types(&self, paths: &[&str]) -> Result<()> {
        let known: HashSet<&str> = paths.iter().copied().chain([OTHER_COLUMNS]).collect();
        match self.types.keys().find(|name| !known.contains(name.as_str())) {
            Some(name) => {
                Err(unknown_column(name, paths.iter().copied(), None).context("a stated type"))
            }
            None => Ok(()),
        }
    }
}

/// The word of `null`, if it is for `column`. One that starts with `=` names no column.
fn null_word<'a>(null: &'a str, column: &str) -> Option<&'a str> {
    let after = |name| null.strip_prefix(name)?.strip_prefix('=');
    let is_bare = null.find('=').is_none_or(|at| at == 0);
    is_bare.then_some(null).or_else(|| after(column)).or_else(|| after(OTHER_COLUMNS))
}

/// How a quote is written inside a quoted field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_quotes)]
pub enum Quotes {
    /// As `""`.
    #[default]
    Double,
    /// As `\"`.
    Backslash,
    /// No field is quoted, and a quote is a character like any other.
    None,
}

fn unknown_quotes(name: &str) -> Error {
    Error::invalid(format!("quotes are double, backslash or none, not {name:?}"))
}

/// An encoding by one of its names in the WHATWG Encoding Standard.
pub fn parse_encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        Error::invalid("an encoding is named like windows-1252, shift_jis, gbk or utf-16le")
    })
}

/// One ASCII character, or the word `tab`.
pub fn parse_delimiter(text: &str) -> Result<u8> {
    match *text.as_bytes() {
        _ if matches!(text, "tab" | "\\t") => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::invalid("a delimiter is tab, or one ASCII character other than a quote")),
    }
}
