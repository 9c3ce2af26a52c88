//! The writer that callers see. With Variants, the file's schema depends on the first rows.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema, SchemaRef};
use colfmt_common::check::check_columns;
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_common::{Error, Result};
use colfmt_variant::{TYPED_VALUE, has_variant, storage};

use super::column::covers;
use super::variant::{choose_layouts, shred_batch, with_layouts};
use super::writer::FileWriter;
use super::{ParquetOptions, schema, size};

/// Shredding is chosen from so many of a file's first rows, or as many as have this size.
const SAMPLE_ROWS: usize = 16_384;
const SAMPLE_BYTES: usize = 16 << 20;
/// So much is shredded at once, which keeps every array well within its offsets.
const SHREDDED_BYTES: usize = 16 << 20;

/// Writes record batches as one Parquet file, to any sink. Both public writers wrap it.
pub struct ParquetWriter<W> {
    /// While there is a sample, it has been given no row.
    file: FileWriter<Sink<W>>,
    variants: Option<Box<Variants>>,
}

/// The sink passes from the writer that checked the options to the one that has the final schema.
struct Sink<W>(Option<W>);

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(0), |sink| sink.write(bytes))
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.as_mut().ok_or(io::ErrorKind::WriteZero)?.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), Write::flush)
    }
}

struct Variants {
    /// That of the batches.
    schema: SchemaRef,
    options: ParquetOptions,
    is_in_folder: bool,
    /// The columns as they are stored; or why rows that were accepted could not be written.
    stored: Option<Result<Fields>>,
    /// The rows that wait until `stored` is chosen.
    sample: Vec<RecordBatch>,
    sample_rows: usize,
    sample_bytes: usize,
}

impl<W: Write> ParquetWriter<W> {
    /// A writer of batches with this schema. It refuses a type that Parquet cannot hold, and an
    /// option that names no column.
    pub fn new(sink: W, schema: SchemaRef, options: &ParquetOptions) -> Result<Self> {
        let sink = Sink(Some(sink));
        if !schema.fields().iter().any(|field| has_variant(field)) {
            return Ok(Self { file: FileWriter::new(sink, schema, options)?, variants: None });
        }
        let variants = Variants {
            schema,
            options: options.clone(),
            is_in_folder: false,
            stored: None,
            sample: Vec::new(),
            sample_rows: 0,
            sample_bytes: 0,
        };
        let (schema, options) = variants.stored_as(Vec::new())?;
        let file = FileWriter::new(sink, schema, &options)?;
        Ok(Self { file, variants: Some(Box::new(variants)) })
    }

    /// Says that the file is one of several, whose categories may differ.
    pub fn in_folder(mut self) -> Self {
        self.variants.iter_mut().for_each(|variants| variants.is_in_folder = true);
        Self { file: self.file.in_folder(), ..self }
    }

    /// What must be stored beside the file, if its key material is external.
    pub fn key_material(&self) -> Option<&KeyMaterialFile> {
        self.file.key_material()
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(variants) = &mut self.variants else { return self.file.write(batch) };
        check_columns(&variants.schema, batch)?;
        if variants.stored.is_none() && variants.hold(batch, SAMPLE_BYTES) {
            return Ok(());
        }
        self.write_shredded(batch, None).map(drop)
    }

    /// Writes as many of the first rows of `batch` as keep the file within `limit` bytes, and
    /// returns how many. A file's first row is always taken.
    pub fn write_within(&mut self, batch: &RecordBatch, limit: u64) -> Result<usize> {
        /// Each shredded key adds to the footer, and takes room in the rows that lack it.
        const GROWTH: u64 = 16;
        let Some(variants) = &mut self.variants else {
            return self.file.write_within(batch, limit);
        };
        check_columns(&variants.schema, batch)?;
        let room = SAMPLE_BYTES.min((limit / GROWTH) as usize);
        if variants.stored.is_none() && variants.hold(batch, room) {
            return Ok(batch.num_rows());
        }
        self.write_shredded(batch, Some(limit))
    }

    /// Ends the row group, and passes all rows so far to the sink.
    pub fn flush(&mut self) -> Result<()> {
        match &self.variants {
            Some(variants) if variants.stored.is_none() && variants.sample.is_empty() => {
                return Ok(self.file.release_buffers().flush()?);
            }
            Some(_) => drop(self.stored_fields(None)?),
            None => {}
        }
        self.file.flush()
    }

    /// Writes what is left and the footer, and gives the sink back.
    pub fn finish(mut self) -> Result<W> {
        self.stored_fields(None)?;
        self.file.finish()?.0.ok_or_else(|| Error::invalid("the writer has no sink"))
    }

    /// Frees the threads' buffers, for a caller with many writers, and gives access to the sink.
    pub fn release_buffers(&mut self) -> Option<&mut W> {
        self.file.release_buffers().0.as_mut()
    }

    /// The bytes that it holds in memory, roughly.
    pub fn buffered_bytes(&self) -> usize {
        self.file.buffered_bytes() + self.variants.as_ref().map_or(0, |it| it.sample_bytes)
    }

    fn write_shredded(&mut self, batch: &RecordBatch, limit: Option<u64>) -> Result<usize> {
        let fields = self.stored_fields(Some(batch))?;
        let written = write_in(&mut self.file, &fields, batch, limit);
        if let (Err(error), Some(variants)) = (&written, &mut self.variants) {
            variants.stored = Some(Err(error.clone()));
        }
        written
    }

    /// The columns as they are stored. The first call chooses them from the sample and the rows
    /// that come `next`, and writes the sample.
    fn stored_fields(&mut self, next: Option<&RecordBatch>) -> Result<Fields> {
        let Some(variants) = &mut self.variants else { return Ok(Fields::empty()) };
        if let Some(stored) = &variants.stored {
            return stored.clone();
        }
        let held = std::mem::take(&mut variants.sample);
        variants.sample_bytes = 0;
        let mut start = || {
            let sample = first_rows(held.iter().chain(next));
            let layouts = choose_layouts(variants.schema.fields(), &sample)?;
            let (schema, options) = variants.stored_as(layouts)?;
            let fields = schema.fields().clone();
            if schema != variants.stored_as(Vec::new())?.0 {
                let mut file = FileWriter::new(Sink(None), schema, &options)?;
                std::mem::swap(file.release_buffers(), self.file.release_buffers());
                self.file = if variants.is_in_folder { file.in_folder() } else { file };
            }
            held.iter().try_for_each(|it| write_in(&mut self.file, &fields, it, None).map(drop))?;
            Ok(fields)
        };
        let stored = start();
        variants.stored.insert(stored).clone()
    }
}

impl Variants {
    /// Adds `batch` to the sample, unless that then has all its rows or over `max_bytes`.
    fn hold(&mut self, batch: &RecordBatch, max_bytes: usize) -> bool {
        let rows = self.sample_rows + batch.num_rows();
        let bytes = self.sample_bytes.saturating_add(size::of_rows(batch, 0..batch.num_rows()));
        let has_room = rows < SAMPLE_ROWS && bytes <= max_bytes;
        if has_room && batch.num_rows() > 0 {
            self.sample.push(batch.clone());
            self.sample_rows = rows;
            self.sample_bytes = bytes;
        }
        has_room
    }

    /// The file's schema and options, for Variants in these `layouts`. Without any, none is shredded.
    fn stored_as(&self, layouts: Vec<Fields>) -> Result<(SchemaRef, ParquetOptions)> {
        let mut options = self.options.clone();
        let mut layouts = layouts.into_iter();
        let mut on_paths = Vec::new();
        let fields = with_layouts(self.schema.fields(), &mut |variant| {
            on_paths.extend(take_bloom_paths(&mut options.bloom_filters, variant));
            let layout = layouts.next().filter(|_| self.options.may_shred(variant));
            Ok(layout.unwrap_or_else(storage))
        })?;
        let schema = Schema::new_with_metadata(fields, self.schema.metadata().clone());
        let (_, leaves) = schema::convert(&schema, &options)?;
        on_paths.retain(|path| leaves.iter().any(|leaf| covers(path, &leaf.path)));
        options.bloom_filters.extend(on_paths);
        Ok((schema.into(), options))
    }
}

impl ParquetOptions {
    /// False if an option speaks of the two leaves that `variant` has when it is not shredded.
    fn may_shred(&self, variant: &str) -> bool {
        let is_inside = |name: &str| name != variant && covers(variant, name);
        self.shreds_variants
            && self.encryption.as_ref().is_none_or(|it| it.allows_shredding(variant))
            && !self.column_encodings.iter().any(|it| covers(&it.0, variant) || is_inside(&it.0))
            && !self.column_compressions.iter().any(|(name, _)| is_inside(name))
    }
}

/// Takes the `names` of paths within `variant`, and gives those of the leaves that they would have.
fn take_bloom_paths(names: &mut Vec<String>, variant: &str) -> Vec<String> {
    let paths = names.extract_if(.., |name| name != variant && covers(variant, name));
    let leaf = |path: String| {
        let keys = path[variant.len()..].replace('.', &format!(".{TYPED_VALUE}."));
        format!("{variant}{keys}.{TYPED_VALUE}")
    };
    paths.map(leaf).collect()
}

/// The sample, which does not depend on how the rows were batched.
fn first_rows<'a>(batches: impl Iterator<Item = &'a RecordBatch>) -> Vec<RecordBatch> {
    let mut sample = Vec::new();
    let mut rows_left = SAMPLE_ROWS;
    let mut bytes_left = SAMPLE_BYTES;
    for batch in batches {
        let fitting = size::rows_within(batch, bytes_left).max(usize::from(sample.is_empty()));
        let rows = fitting.min(rows_left).min(batch.num_rows());
        sample.push(batch.slice(0, rows));
        if rows < batch.num_rows() {
            break;
        }
        rows_left -= rows;
        bytes_left = bytes_left.saturating_sub(size::of_rows(batch, 0..rows));
    }
    sample
}

/// Writes `batch` in the stored `fields`, or as many rows as keep the file within a `limit`.
fn write_in<W: Write>(
    file: &mut FileWriter<W>,
    fields: &Fields,
    batch: &RecordBatch,
    limit: Option<u64>,
) -> Result<usize> {
    let bytes = limit.map_or(SHREDDED_BYTES, |limit| SHREDDED_BYTES.min(limit as usize));
    let mut written = 0;
    while written < batch.num_rows() {
        // Rows that lack most keys are far larger once they are shredded.
        let rest = batch.slice(written, SAMPLE_ROWS.min(batch.num_rows() - written));
        let piece = shred_batch(&rest.slice(0, size::rows_within(&rest, bytes).max(1)), fields)?;
        let taken = match limit {
            Some(limit) => file.write_within(&piece, limit)?,
            None => file.write(&piece).map(|()| piece.num_rows())?,
        };
        written += taken;
        if taken < piece.num_rows() {
            break;
        }
    }
    Ok(written)
}
