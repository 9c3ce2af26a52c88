//! Which format a destination gets, and which options each format takes.

use std::path::Path;

use colfmt_common::format::{FileCodec, Format, split_name};
#[cfg(feature = "text")]
use colfmt_text::{CsvStyle, DecimalMark, Formulas, TextFormat};

use super::{Compression, WriteOptions};
use crate::{Error, Hint, Result};

impl WriteOptions {
    /// The format that a write to `path` has: the one that is [stated](Self::format), or named by
    /// its ending, or that of the table or the folder which is meant. It is `None` if nothing says.
    ///
    /// It fails if an option is set that this format has no use for.
    pub fn format_for(&self, path: impl AsRef<Path>) -> Result<Option<Format>> {
        let format = self.detect_format(path.as_ref())?;
        self.clone().settle(format.unwrap_or(Format::Parquet), Some(path.as_ref()))?;
        Ok(format)
    }

    pub(super) fn detect_format(&self, path: &Path) -> Result<Option<Format>> {
        if self.format.is_some() {
            return Ok(self.format);
        }
        let named = Format::of_name(path);
        if split_name(path).0 == "json" {
            let cause = "readers of .json expect one document; for JSON Lines, name it .jsonl";
            return Err(Error::invalid(cause).with_file(path.display()));
        }
        #[cfg(feature = "delta")]
        if named.is_none_or(|named| named == Format::Parquet && self.is_folder())
            && super::delta::is_meant(path, self)
        {
            return Ok(Some(Format::Delta));
        }
        #[cfg(feature = "lance")]
        if named.is_none_or(|named| named == Format::Parquet && self.is_folder())
            && super::table::is_meant(path, self)
        {
            return Ok(Some(Format::Lance));
        }
        Ok(named.or(self.is_folder().then_some(Format::Parquet)))
    }

    /// Refuses the options that `format` has no use for, and takes text's codec from its name.
    pub(super) fn settle(&mut self, format: Format, path: Option<&Path>) -> Result<()> {
        self.settle_encryption(format)?;
        let has_codec = self.parquet.compression.is_some();
        let unused = [
            self.parquet_option.filter(|_| !matches!(format, Format::Parquet | Format::Delta)),
            self.csv_option.filter(|_| !format.is_csv()),
            (format == Format::Lance && has_codec).then_some("compression"),
        ];
        if let Some(option) = unused.into_iter().flatten().next() {
            let cause = format_args!("the output is {format}");
            return Err(Error::invalid(cause).with_hint(Hint::new("leave out", option)));
        }
        if self.mode.keeps_rows() && format != Format::Parquet && !format.is_table() {
            let cause = "only a folder of Parquet or a table can keep its old rows";
            return Err(Error::invalid(cause).with_hint(Hint::new("leave out", "mode")));
        }
        #[cfg(feature = "ipc")]
        if format.is_ipc() {
            drop(self.for_ipc(format)?);
        }
        if format.is_text() {
            self.parquet.compression = text_codec(path, self.parquet.compression)?;
        }
        Ok(())
    }

    #[cfg(feature = "ipc")]
    pub(super) fn for_ipc(&self, format: Format) -> Result<colfmt_ipc::WriteOptions> {
        let codec = match self.parquet.compression {
            None | Some(Compression::None) => colfmt_ipc::Compression::None,
            Some(Compression::Lz4) => colfmt_ipc::Compression::Lz4,
            Some(zstd) if zstd == Compression::default() => colfmt_ipc::Compression::Zstd,
            Some(_) => {
                let cause = "Arrow IPC's compression is lz4 or zstd, without a level";
                return Err(Error::invalid(cause));
            }
        };
        let layout = match format {
            Format::ArrowFile => colfmt_ipc::Format::File,
            _ => colfmt_ipc::Format::Stream,
        };
        Ok(colfmt_ipc::WriteOptions::new().format(layout).compression(codec))
    }

    #[cfg(feature = "text")]
    pub(super) fn for_text(&self, format: Format) -> TextFormat {
        let decimal_comma = self.csv.decimal_mark == Some(DecimalMark::Comma);
        let usual_delimiter = match format {
            Format::JsonLines => return TextFormat::JsonLines,
            Format::Tsv => b'\t',
            _ if decimal_comma => b';',
            _ => b',',
        };
        let formulas = match (self.csv.is_spreadsheet_safe, self.csv.is_exact) {
            (true, _) => Formulas::Defuse,
            (_, true) => Formulas::Keep,
            _ => Formulas::Refuse,
        };
        let delimiter = self.csv.delimiter.unwrap_or(usual_delimiter);
        TextFormat::Csv(CsvStyle { delimiter, decimal_comma, formulas })
    }
}

/// The codec that the name says, at any level that was `stated`. A sink has no name.
fn text_codec(path: Option<&Path>, stated: Option<Compression>) -> Result<Option<Compression>> {
    use Compression::{Gzip, Zstd};
    match (path.map(|path| split_name(path).1), stated) {
        (Some(Some(FileCodec::Gzip)), None | Some(Gzip(_))) => Ok(stated.or(Some(Gzip(6)))),
        (Some(Some(FileCodec::Zstd)), None | Some(Zstd(_))) => Ok(Some(stated.unwrap_or_default())),
        (Some(None) | None, None | Some(Compression::None)) | (None, Some(Gzip(_) | Zstd(_))) => {
            Ok(stated)
        }
        _ => Err(Error::invalid(
            "text is compressed with gzip if its name ends in .gz, and with zstd if in .zst",
        )),
    }
}

/// How CSV and TSV are written.
#[cfg(feature = "text")]
impl WriteOptions {
    /// What stands between fields, in ASCII. The default is a comma, a tab for TSV, and a semicolon
    /// beside a decimal comma.
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.csv.delimiter = Some(delimiter);
        Self { csv_option: Some("delimiter"), ..self }
    }

    /// The decimal mark. Numbers inside nested values stay JSON.
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.csv.decimal_mark = Some(mark);
        Self { csv_option: Some("decimal_mark"), ..self }
    }

    /// Whether to quote all text, and put a `'` before any that a spreadsheet would run as a
    /// formula. Without this or [`Self::exact`], such text is an error.
    pub fn spreadsheet_safe(mut self, is_safe: bool) -> Self {
        self.csv.is_spreadsheet_safe = is_safe;
        Self { csv_option: self.csv_option.or(is_safe.then_some("spreadsheet_safe")), ..self }
    }

    /// Whether to write text as it is, even if a spreadsheet would run it.
    pub fn exact(mut self, is_exact: bool) -> Self {
        self.csv.is_exact = is_exact;
        self
    }
}
