//! The flags that say how rows are written.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use colfmt::format::{DecimalMark, Format, parse_delimiter};
use colfmt::units::parse_size;
use colfmt::write::{Compression, Encoding, Mode, PageVersion, Profile, parse_sort_key};
use colfmt::{Error, Result, WriteOptions};

use crate::flags::set;
use crate::keys::EncryptionFlags;

#[derive(Args)]
pub struct Destination {
    /// DEST's format, in place of the one that its name says; delta makes a Delta Lake table
    #[arg(long)]
    pub format: Option<Format>,
    /// Give a column another name; --sort and the flags of the output take the new one
    #[arg(long, value_name = "OLD=NEW", value_parser = pair::<String>)]
    pub rename: Vec<(String, String)>,
    /// If DEST exists: append adds the rows to a folder or a table, overwrite-partitions
    /// replaces the partitions that they have, and overwrite replaces all [default: create]
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Short for --mode overwrite; a table keeps its older versions
    #[arg(long, conflicts_with = "mode")]
    overwrite: bool,
    /// none, snappy, lz4, zstd, gzip or brotli, with a level as in zstd:9 [default: zstd for
    /// Parquet, else none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
    /// Leave out this key of the schema's metadata, which is otherwise kept
    #[arg(long, value_name = "KEY")]
    drop_metadata: Vec<String>,
    #[command(flatten)]
    order: OrderFlags,
    #[command(flatten)]
    parquet: ParquetFlags,
    #[command(flatten)]
    encryption: EncryptionFlags,
    #[command(flatten)]
    pub csv: CsvFlags,
}

impl Destination {
    pub fn reorders(&self) -> bool {
        self.order.shuffle || !self.order.sort.is_empty()
    }

    pub fn options(&self) -> WriteOptions {
        let mut options = WriteOptions::new().overwrite(self.overwrite);
        options = set(options, self.format, WriteOptions::format);
        options = set(options, self.mode, WriteOptions::mode);
        options = set(options, self.compression, WriteOptions::compression);
        options = set(options, &self.drop_metadata, WriteOptions::drop_metadata);
        options = set(options, &self.rename, |options, (old, new)| options.rename(old, new));
        options = self.encryption.apply(options);
        self.csv.apply(self.parquet.apply(self.order.apply(options)))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Sorting and shuffling")]
struct OrderFlags {
    /// Sort the rows by these columns, so that filters on them read less; nulls are last
    #[arg(long, value_name = "A,B:desc", value_delimiter = ',')]
    #[arg(group = "order", conflicts_with = "sorted_by")]
    sort: Vec<String>,
    /// Write the rows in a uniformly random order
    #[arg(long, group = "order", conflicts_with = "sorted_by")]
    shuffle: bool,
    /// What the order of --shuffle is drawn from [default: 0]
    #[arg(long, value_name = "N", requires = "shuffle", conflicts_with = "sort")]
    seed: Option<u64>,
    /// The memory that the command may take; other rows wait on disk [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "order")]
    memory_limit: Option<u64>,
    /// The folder in which rows wait [default: DEST's, or the temporary folder for a URL]
    #[arg(long, value_name = "FOLDER", requires = "order")]
    spill_to: Option<PathBuf>,
}

impl OrderFlags {
    fn apply(&self, mut options: WriteOptions) -> WriteOptions {
        for (column, order) in self.sort.iter().map(|key| parse_sort_key(key)) {
            options = options.sort_by(column, order);
        }
        options = set(options, self.shuffle.then(|| self.seed.unwrap_or(0)), WriteOptions::shuffle);
        options = set(options, self.memory_limit.map(|it| it as usize), WriteOptions::memory_limit);
        set(options, &self.spill_to, WriteOptions::spill_to)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Parquet output")]
struct ParquetFlags {
    /// compatible (for every reader), scan (smaller; not for Spark or fastparquet) or random-access
    /// (one small read for each value) [default: compatible]
    #[arg(long)]
    profile: Option<Profile>,
    /// The most rows in a row group [default: 1048576]
    #[arg(long, value_name = "N")]
    row_group_rows: Option<NonZeroUsize>,
    /// The encoded size at which a row group ends [default: 128 MiB, or 256 for random access]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    row_group_bytes: Option<u64>,
    /// The kind of data page, 1 or 2 [default: 2, or 1 if compatible]
    #[arg(long, value_name = "VERSION")]
    page_version: Option<PageVersion>,
    /// A column's encoding: plain, dictionary, rle, delta-binary-packed, delta-length-byte-array,
    /// delta-byte-array, byte-stream-split or alp [default: chosen from the data]
    #[arg(long, value_name = "COLUMN=ENCODING", value_delimiter = ',', value_parser = pair::<Encoding>)]
    column_encoding: Vec<(String, Encoding)>,
    /// A column's own codec
    #[arg(long, value_name = "COLUMN=CODEC", value_delimiter = ',', value_parser = pair::<Compression>)]
    column_compression: Vec<(String, Compression)>,
    /// Add Bloom filters for these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    bloom: Vec<String>,
    /// Record, and check, that the rows already come in this order; nulls are last
    #[arg(long, value_name = "A,B:desc", value_delimiter = ',')]
    sorted_by: Vec<String>,
    /// Make DEST a folder, with a column=value folder for each value of these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Make DEST a folder of files of at most this size, such as 500MB or 1GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_file_size: Option<u64>,
}

impl ParquetFlags {
    fn apply(&self, options: WriteOptions) -> WriteOptions {
        let mut options = options.bloom(&self.bloom).partition_by(&self.partition_by);
        options = set(options, self.profile, WriteOptions::profile);
        options = set(options, self.page_version, WriteOptions::page_version);
        options = set(options, self.row_group_rows.map(usize::from), WriteOptions::row_group_rows);
        let row_group_bytes = self.row_group_bytes.map(|bytes| bytes as usize);
        options = set(options, row_group_bytes, WriteOptions::row_group_bytes);
        for (column, encoding) in &self.column_encoding {
            options = options.column_encoding(column, *encoding);
        }
        for (column, codec) in &self.column_compression {
            options = options.column_compression(column, *codec);
        }
        for (column, order) in self.sorted_by.iter().map(|key| parse_sort_key(key)) {
            options = options.sorted_by(column, order);
        }
        set(options, self.max_file_size, WriteOptions::max_file_size)
    }
}

const CSV: &str = "CSV output";

#[derive(Args, Default)]
pub struct CsvFlags {
    /// One character, or tab; --delimiter does too, unless the source is CSV [default: a comma, or
    /// a semicolon beside a decimal comma]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter, help_heading = CSV)]
    pub out_delimiter: Option<u8>,
    /// point or comma; --decimal-mark does too, unless the source is CSV [default: point]
    #[arg(long, value_name = "MARK", help_heading = CSV)]
    pub out_decimal_mark: Option<DecimalMark>,
    /// Put a ' before text that a spreadsheet would run as a formula
    #[arg(long, conflicts_with = "exact", help_heading = CSV)]
    spreadsheet_safe: bool,
    /// Write text as it is: formulas in a file, and control characters on a terminal
    #[arg(long, help_heading = CSV)]
    pub exact: bool,
}

impl CsvFlags {
    /// Exits if a flag is given that only CSV takes.
    pub fn refuse(&self) {
        let flags = [
            ("--out-delimiter", self.out_delimiter.is_some()),
            ("--out-decimal-mark", self.out_decimal_mark.is_some()),
            ("--spreadsheet-safe", self.spreadsheet_safe),
        ];
        if let Some((flag, _)) = flags.into_iter().find(|&(_, is_given)| is_given) {
            crate::wrong_usage(&format!("{flag} is for CSV or TSV output"));
        }
    }

    pub fn apply(&self, options: WriteOptions) -> WriteOptions {
        let options = options.spreadsheet_safe(self.spreadsheet_safe).exact(self.exact);
        let options = set(options, self.out_delimiter, WriteOptions::delimiter);
        set(options, self.out_decimal_mark, WriteOptions::decimal_mark)
    }
}

pub fn pair<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T)> {
    let pair = text.rsplit_once('=').filter(|(_, value)| !value.is_empty());
    let (column, value) =
        pair.ok_or_else(|| Error::invalid("it has no = with a value after it"))?;
    Ok((column.to_owned(), value.parse().map_err(Error::invalid)?))
}
