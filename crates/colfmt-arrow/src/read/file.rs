//! An open Parquet file.

use std::cell::RefCell;
use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::encryption::ENCRYPTED_MAGIC;
use colfmt_core::metadata::{self, Footer, MAGIC, TRAILER_BYTES, footer_length};
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_io::{Input, Source};

use super::ReadOptions;
use super::decryption::{FileDecryptor, open_footer};
use crate::schema::{self, Column};

/// A file whose footer has been read.
pub struct ParquetFile {
    pub(crate) input: Arc<Input>,
    pub(crate) footer: Footer,
    /// Set if the file is encrypted.
    pub(crate) decryptor: Option<Box<FileDecryptor>>,
    pub(crate) limits: Limits,
    /// The top-level columns, in the schema's order.
    pub(crate) columns: Vec<Column>,
    /// The first row of each row group, and then the number of rows.
    pub(crate) group_starts: Vec<usize>,
    pub(crate) schema: SchemaRef,
}

impl ParquetFile {
    /// Reads the footer, usually with one request.
    pub fn open(
        source: Arc<dyn Source>,
        options: &ReadOptions,
        cache: Arc<Cache>,
        counter: &IoCounter,
    ) -> Result<Self> {
        let (input, tail) =
            Input::open(source, (options.int96_unit, options.limits), cache, counter)?;
        let footer = read_footer(&input, &tail, options, counter);
        let (footer, decryptor) = footer.map_err(|error| error.with_file(input.name()))?;
        // Nothing of an encrypted file is left for another reader.
        let (input, (schema, columns)) = match decryptor {
            Some(_) => (input.unshared(&tail), schema::convert(&footer, options.int96_unit)),
            None => (input, convert_schema(&footer, options.int96_unit)),
        };
        let mut group_starts = vec![0];
        for group in &footer.row_groups {
            group_starts.push(group.rows + group_starts[group_starts.len() - 1]);
        }
        Ok(Self {
            input: Arc::new(input),
            footer,
            decryptor: decryptor.map(Box::new),
            limits: options.limits,
            columns,
            group_starts,
            schema,
        })
    }

    /// The same file under other names. The `fields` differ from its own, at any depth, only in
    /// names, metadata, time zones and being nullable.
    #[must_use]
    pub fn with_fields(mut self, fields: Fields) -> Self {
        self.columns.iter_mut().zip(&fields).for_each(|(column, field)| column.set_field(field));
        self.schema = Arc::new(Schema::new(fields));
        self
    }

    /// The footer.
    pub fn footer(&self) -> &Footer {
        &self.footer
    }

    /// The file's bytes.
    pub fn input(&self) -> &Arc<Input> {
        &self.input
    }

    /// The top-level columns, with their leaves and levels.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }
}

/// A thread keeps its last footer up to this size.
const MAX_KEPT_FOOTER: usize = 64 << 10;

/// An Arrow schema with its columns, and all that they were made of.
struct Converted {
    stored: (metadata::Schema, Vec<(String, Bytes)>, Option<TimeUnit>),
    arrow: (SchemaRef, Vec<Column>),
}

thread_local! {
    static LAST_SCHEMA: RefCell<Option<Converted>> = const { RefCell::new(None) };
}

/// The files of a dataset mostly have one schema, and converting it is much of opening a file.
fn convert_schema(footer: &Footer, int96_unit: Option<TimeUnit>) -> (SchemaRef, Vec<Column>) {
    LAST_SCHEMA.with_borrow_mut(|last| {
        if let Some(Converted { stored: (fields, values, unit), arrow }) = last
            && (&*fields, &*values, *unit) == (&footer.schema, &footer.key_values, int96_unit)
        {
            return arrow.clone();
        }
        let arrow = schema::convert(footer, int96_unit);
        *last = (footer.size() <= MAX_KEPT_FOOTER).then(|| Converted {
            stored: (footer.schema.clone(), footer.key_values.clone(), int96_unit),
            arrow: arrow.clone(),
        });
        arrow
    })
}

fn read_footer(
    input: &Input,
    tail: &Bytes,
    options: &ReadOptions,
    counter: &IoCounter,
) -> Result<(Footer, Option<FileDecryptor>)> {
    let limits = &options.limits;
    let length = tail.last_chunk().map(|&trailer| footer_length(trailer, limits)).transpose()?;
    let Some(length) = length.flatten() else { return Err(not_parquet(input, counter)) };
    let size = input.size();
    ensure!(
        (MAGIC.len() + length + TRAILER_BYTES) as u64 <= size,
        "the footer claims {length} bytes, but the whole file has {size}"
    );
    let known = &tail[..tail.len() - TRAILER_BYTES];
    let bytes = match length.checked_sub(known.len()) {
        // A copy, so that many open files do not keep their tails.
        None | Some(0) => Bytes::copy_from_slice(&known[known.len() - length..]),
        Some(missing) => {
            let mut bytes = Pooled::<u8>::for_overwrite(length)?;
            let start = size - (length + TRAILER_BYTES) as u64;
            input.read_into(start, &mut bytes[..missing], counter)?;
            bytes[missing..].copy_from_slice(known);
            bytes.finish().into()
        }
    };
    let (mut footer, decryptor) = open_footer(bytes, tail.ends_with(&ENCRYPTED_MAGIC), options)?;
    recount_empty_groups(&mut footer)?;
    check_row_counts(&footer)?;
    Ok((footer, decryptor))
}

fn not_parquet(input: &Input, counter: &IoCounter) -> Error {
    let start = input.read(0..input.size().min(8), counter);
    Error::corrupt(match start.as_deref() {
        Err(error) => return error.clone(),
        Ok([]) => "the file is empty",
        Ok(
            [b'P', b'A', b'R', b'1', ..]
            | [b'P', b'A', b'R', b'E', _, _, 0, 0]
            | [b'P', b'A', b'R', b'E', 0x15, ..],
        ) => "the file starts as Parquet but has no footer; it was probably cut short",
        Ok([b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..]) => {
            "the file is not Parquet; it looks like Arrow IPC"
        }
        Ok(_) => "the file is not Parquet: it does not end with PAR1",
    })
}

/// A row group that claims no rows would never be looked into, so its count is checked here. Early
/// versions of parquet-rs left row counts at zero; a column outside any list gives the real one.
fn recount_empty_groups(footer: &mut Footer) -> Result<()> {
    let leaves = footer.schema.leaves();
    let flat = leaves.iter().position(|leaf| leaf.max_repetition == 0);
    for group in 0..footer.row_groups.len() {
        if footer.row_groups[group].rows == 0 && !leaves.is_empty() {
            let levels = footer.chunk(group, flat.unwrap_or(0)).map_or(0, |chunk| chunk.levels);
            ensure!(
                levels == 0 || flat.is_some() && levels <= u32::MAX.into(),
                "row group {group} has values but no rows"
            );
            footer.row_groups[group].rows = levels as usize;
        }
    }
    Ok(())
}

/// Rows are counted without reading them. So if the total differs, each row group is checked against a chunk.
fn check_row_counts(footer: &Footer) -> Result<()> {
    let total: usize = footer.row_groups.iter().map(|group| group.rows).sum();
    let flat = footer.schema.leaves().iter().position(|leaf| leaf.max_repetition == 0);
    let Some(flat) = flat.filter(|_| footer.claimed_rows != total as i64) else { return Ok(()) };
    for (index, group) in footer.row_groups.iter().enumerate() {
        let rows = group.rows as u64;
        let levels = footer.chunk(index, flat)?.levels;
        ensure!(levels == rows, "row group {index} has {levels} values for its {rows} rows");
    }
    Ok(())
}
