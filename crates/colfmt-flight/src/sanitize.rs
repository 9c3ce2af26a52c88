//! Schemas and batches that depend on nothing but the granted values.
//!
//! How values are laid out tells of the rest. A dictionary has the hidden rows' entries, or their
//! order. Views keep the distances between their values. Runs and batches end where hidden rows
//! begin. A Variant may name their keys. So for a grant of some rows, values are made plain, cut
//! anew, and encoded again.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use colfmt::embed::without_unused_keys;
use colfmt::{Error, Result};

use crate::grants::Grant;
use crate::query::BATCH_ROWS;

/// The metadata that is part of a field's type. Other keys hold positions, categories or bounds.
const KEPT_METADATA: [&str; 2] = ["ARROW:extension:", "lance-encoding:blob"];
/// Batches start small and grow, until they have about so many bytes.
const FIRST_BATCH_ROWS: usize = 256;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// As it is.
    Stored,
    /// Without dictionaries, views and runs.
    Plain,
    /// With the dictionaries and views that can be made again from plain values.
    Rebuilt,
}

/// `schema` as a caller with this `grant` gets it.
pub fn schema_for(schema: &SchemaRef, grant: &Grant) -> Result<SchemaRef> {
    match grant {
        Grant { rows: Some(_), .. } => with_layout(schema, Layout::Rebuilt),
        Grant { columns: Some(_), .. } => with_layout(schema, Layout::Stored),
        _ => Ok(schema.clone()),
    }
}

fn with_layout(schema: &Schema, layout: Layout) -> Result<SchemaRef> {
    let fields = schema.fields().iter().map(|field| field_with(field, layout));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

fn field_with(field: &FieldRef, layout: Layout) -> Result<FieldRef> {
    let mut metadata = field.metadata().clone();
    metadata.retain(|key, _| KEPT_METADATA.iter().any(|start| key.starts_with(start)));
    let is_ordered = layout == Layout::Stored && field.dict_is_ordered() == Some(true);
    let data_type = type_with(field.data_type(), layout)?;
    let field = field.as_ref().clone().with_data_type(data_type).with_metadata(metadata);
    Ok(Arc::new(field.with_dict_is_ordered(is_ordered)))
}

fn type_with(data_type: &DataType, layout: Layout) -> Result<DataType> {
    let inner = |field| field_with(field, layout);
    Ok(match (data_type, layout) {
        (Struct(fields), _) => Struct(fields.iter().map(inner).collect::<Result<_>>()?),
        (ListView(item), Layout::Stored) => ListView(inner(item)?),
        (LargeListView(item), Layout::Stored) => LargeListView(inner(item)?),
        (List(item) | ListView(item), _) => List(inner(item)?),
        (LargeList(item) | LargeListView(item), _) => LargeList(inner(item)?),
        (FixedSizeList(item, size), _) => FixedSizeList(inner(item)?, *size),
        (Map(entries, is_sorted), _) => Map(inner(entries)?, *is_sorted),
        (other, Layout::Stored) => other.clone(),
        (Union(..), _) => {
            return Err(Error::unsupported("a grant of some rows cannot read a union"));
        }
        (RunEndEncoded(_, values), _) => type_with(values.data_type(), layout)?,
        // The width of the stored keys would tell how many entries there are.
        (Dictionary(_, values), Layout::Rebuilt) => match &**values {
            Utf8View => Dictionary(Int32.into(), Utf8.into()),
            Utf8 | LargeUtf8 | Binary | LargeBinary => Dictionary(Int32.into(), values.clone()),
            _ if values.is_integer() => Dictionary(Int32.into(), values.clone()),
            other => type_with(other, layout)?,
        },
        (Dictionary(_, values), _) => type_with(values, layout)?,
        (Utf8View, Layout::Plain) => LargeUtf8,
        (BinaryView, Layout::Plain) => LargeBinary,
        (other, _) => other.clone(),
    })
}

/// Gives the rows of a scan in new batches, of the schema for a grant of some rows.
pub struct Rebatcher<I> {
    source: I,
    plain: SchemaRef,
    rebuilt: SchemaRef,
    /// Plain rows that have been read, but not given.
    rest: Option<RecordBatch>,
    rows: usize,
}

impl<I: Iterator<Item = Result<RecordBatch>>> Rebatcher<I> {
    pub fn new(schema: &Schema, source: I) -> Result<Self> {
        let plain = with_layout(schema, Layout::Plain)?;
        let rebuilt = with_layout(schema, Layout::Rebuilt)?;
        Ok(Self { source, plain, rebuilt, rest: None, rows: FIRST_BATCH_ROWS })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // With one piece alone, Arrow would keep its buffers, and so its place in them.
        let mut pieces = vec![RecordBatch::new_empty(self.plain.clone())];
        let mut wanted = self.rows;
        while wanted > 0
            && let Some(batch) = self.next_plain()?
        {
            let rows = wanted.min(batch.num_rows());
            pieces.push(batch.slice(0, rows));
            self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
            wanted -= rows;
        }
        if wanted == self.rows {
            return Ok(None);
        }
        let (schema, columns, rows) = concat_batches(&self.plain, &pieces)?.into_parts();
        let columns = schema.fields().iter().zip(&columns).map(|(field, column)| {
            without_unused_keys(field, column).map_err(|error| error.with_column(field.name()))
        });
        let columns = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
        cast_batch(&batch, &self.rebuilt).map(Some)
    }

    /// Sets the length of the next batch by the `bytes` that the last one took to send.
    pub fn adapt(&mut self, bytes: usize) {
        let fitting = self.rows * BATCH_BYTES / bytes.max(1);
        self.rows = fitting.clamp(1, BATCH_ROWS.min(self.rows * 8));
    }

    fn next_plain(&mut self) -> Result<Option<RecordBatch>> {
        match self.rest.take().filter(|rest| rest.num_rows() > 0) {
            Some(rest) => Ok(Some(rest)),
            None => self.source.next().map(|batch| cast_batch(&batch?, &self.plain)).transpose(),
        }
    }
}

/// The columns of `batch` in the types of `schema`. A value that does not convert is an error.
pub fn cast_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        let cast = cast_with_options(column, field.data_type(), &strict);
        cast.map_err(|error| Error::from(error).with_column(field.name()))
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}
