//! The flags for reading CSV, TSV and JSON Lines.

use arrow_schema::Field;
use clap::Args;
use colfmt::format::{
    DecimalMark, Encoding, Format, Quotes, TextOptions, parse_delimiter, parse_encoding, parse_type,
};
use colfmt::units::parse_size;
use colfmt::{Error, Result};

use crate::flags::set;

/// On each flag, because a heading for the struct would also take in the flags that follow it.
const TEXT: &str = "CSV and JSON Lines input";
const CSV: &str = "CSV input";

#[derive(Args, Clone)]
pub struct TextFlags {
    /// csv, tsv, jsonl or arrow, where the name does not say it
    #[arg(long, value_name = "FORMAT", help_heading = TEXT)]
    pub from: Option<Format>,
    /// A column's type, as in zip=string, user.age=int8 or embedding=f32[256]; *= is for all others.
    /// A partition key, or a column of any other format, takes any type that holds its values
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed_column, help_heading = TEXT)]
    pub types: Vec<(String, Field)>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding, help_heading = TEXT)]
    encoding: Option<&'static Encoding>,
    /// The form of dates that could be read in several ways, such as %d/%m/%Y or '%m/%d/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", help_heading = TEXT)]
    date_format: Vec<String>,
    /// How many lines come before the header or the first record [default: a CSV file's title]
    #[arg(long, value_name = "N", help_heading = TEXT)]
    skip_lines: Option<u64>,
    /// Drop the records that start on these lines, such as units, totals or broken JSON
    #[arg(long, value_name = "2,57", value_delimiter = ',', help_heading = TEXT)]
    ignore_lines: Vec<u64>,
    /// The largest row or object [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = TEXT)]
    max_record_size: Option<u64>,
    /// One character, or tab [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter, help_heading = CSV)]
    pub delimiter: Option<u8>,
    /// How a quote is written inside quotes: double, backslash, or none for no quoting [default: double]
    #[arg(long, value_name = "STYLE", help_heading = CSV)]
    quotes: Option<Quotes>,
    /// The first row is data, and the columns are column_1, column_2 and so on
    #[arg(long, help_heading = CSV)]
    no_header: bool,
    /// A word that means no value, such as NA, or price=-1 for one column
    #[arg(long, value_name = "[COLUMN=]WORD", allow_hyphen_values = true, help_heading = CSV)]
    null: Vec<String>,
    /// point or comma; the other one, and spaces, may then stand between thousands
    #[arg(long, value_name = "MARK", help_heading = CSV)]
    pub decimal_mark: Option<DecimalMark>,
    /// Keep a row of bare delimiters, or a blank line of a one-column file, as nulls
    #[arg(long, help_heading = CSV)]
    keep_empty_rows: bool,
}

impl TextFlags {
    pub fn options(&self) -> TextOptions {
        let mut options =
            TextOptions::new().header(!self.no_header).keep_empty_rows(self.keep_empty_rows);
        options = set(options, self.encoding, TextOptions::encoding);
        options = set(options, &self.date_format, TextOptions::date_format);
        options = set(options, self.skip_lines, TextOptions::skip_lines);
        options = set(options, self.ignore_lines.clone(), TextOptions::ignore_lines);
        options = set(options, self.max_record_size, TextOptions::max_record_size);
        options = set(options, self.delimiter, TextOptions::delimiter);
        options = set(options, self.quotes, TextOptions::quotes);
        options = set(options, &self.null, TextOptions::null);
        set(options, self.decimal_mark, TextOptions::decimal_mark)
    }
}

pub fn typed_column(text: &str) -> Result<(String, Field)> {
    let (column, name) = text.rsplit_once('=').ok_or_else(|| Error::invalid("it has no ="))?;
    Ok((column.to_owned(), parse_type(name)?))
}
