//! Sorts rows into Hive partitions.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;
use colfmt_arrow::write::has_categories;
use colfmt_common::names::unknown_column;
use colfmt_table::directory::hive::partition_folder;
use colfmt_table::directory::keys;

use crate::{Error, Result};

/// So much is gathered before it is dealt out, or scattered keys would give batches of a few rows.
const GATHERED_BYTES: usize = 64 << 20;
const GATHERED_BATCHES: usize = 64;

pub struct Partitioner {
    keys: Vec<usize>,
    others: Vec<usize>,
    /// The columns that are not keys.
    pub file_schema: SchemaRef,
    /// The number of each partition, by the text of its keys.
    numbers: HashMap<Vec<Option<String>>, usize>,
    /// The relative path of each partition, ending in a slash.
    pub folders: Vec<String>,
    batches: Vec<RecordBatch>,
    bytes: usize,
    /// For each partition, its rows in `batches`.
    rows: Vec<Vec<(usize, usize)>>,
}

impl Partitioner {
    pub fn new(schema: &Schema, names: &[String]) -> Result<Self> {
        let mut keys = Vec::new();
        for name in names {
            let all = schema.fields().iter().map(|field| field.name().as_str());
            let key = schema.index_of(name).map_err(|_| unknown_column(name, all, None))?;
            let data_type = schema.field(key).data_type();
            if !can_name_a_folder(data_type) {
                return Err(Error::invalid(format!("{data_type} cannot be a partition key"))
                    .with_column(name));
            }
            if keys.contains(&key) {
                return Err(
                    Error::invalid("it is named twice as a partition key").with_column(name)
                );
            }
            keys.push(key);
        }
        let others: Vec<usize> = (0..schema.fields().len()).filter(|i| !keys.contains(i)).collect();
        if others.is_empty() {
            return Err(Error::invalid(
                "every column is a partition key, so the files would have none",
            ));
        }
        let mut file_schema = schema.project(&others)?;
        let types = keys::record(keys.iter().map(|&key| schema.field(key)));
        file_schema.metadata.insert(keys::TYPES_KEY, types);
        let file_schema = Arc::new(file_schema);
        let (numbers, folders, batches, rows) = Default::default();
        Ok(Self { keys, others, file_schema, numbers, folders, batches, bytes: 0, rows })
    }

    /// Notes the partition of each row.
    pub fn gather(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_display_error(false);
        let columns = self.keys.iter().map(|&key| batch.column(key));
        let columns = columns
            .map(|array| Ok((ArrayFormatter::try_new(array, &options)?, array.logical_nulls())))
            .collect::<Result<Vec<_>>>()?;
        let mut texts = vec![None::<String>; columns.len()];
        for row in 0..batch.num_rows() {
            for (text, (formatter, nulls)) in texts.iter_mut().zip(&columns) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    *text = None;
                } else {
                    let text = text.get_or_insert_default();
                    text.clear();
                    formatter.value(row).write(text)?;
                }
            }
            let number = match self.numbers.get(&texts) {
                Some(&known) => known,
                None => self.add_partition(&batch.slice(row, 1), &texts)?,
            };
            self.rows[number].push((self.batches.len(), row));
        }
        self.batches.push(batch.project(&self.others)?);
        self.bytes += batch.get_array_memory_size();
        Ok(())
    }

    fn add_partition(&mut self, row: &RecordBatch, texts: &[Option<String>]) -> Result<usize> {
        let folder = |&key: &usize| {
            let name = row.schema_ref().field(key).name();
            let text = keys::text(row.column(key)).map_err(|error| error.with_column(name))?;
            Ok(partition_folder(name, text.as_deref()) + "/")
        };
        self.folders.push(self.keys.iter().map(folder).collect::<Result<_>>()?);
        self.numbers.insert(texts.to_vec(), self.rows.len());
        self.rows.push(Vec::new());
        Ok(self.rows.len() - 1)
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= GATHERED_BYTES || self.batches.len() >= GATHERED_BATCHES
    }

    /// Gives the gathered rows to `each`, with the number and the folder of their partition.
    pub fn deal(
        &mut self,
        mut each: impl FnMut(usize, &str, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let batches: Vec<&RecordBatch> = self.batches.iter().collect();
        let may_join = !has_categories(&self.file_schema)
            && batches.windows(2).all(|pair| pair[0].schema_ref() == pair[1].schema_ref());
        for (number, rows) in self.rows.iter_mut().map(std::mem::take).enumerate() {
            let mut give = |batch| each(number, &self.folders[number], &compact_batch(batch)?);
            // Dictionaries may not merge within their key type, nor strings within their offsets.
            let joined =
                (may_join && !rows.is_empty()).then(|| interleave_record_batch(&batches, &rows));
            if let Some(Ok(joined)) = joined {
                give(joined)?;
                continue;
            }
            for rows in rows.chunk_by(|a, b| a.0 == b.0) {
                let indices = UInt64Array::from_iter_values(rows.iter().map(|row| row.1 as u64));
                give(take_record_batch(batches[rows[0].0], &indices)?)?;
            }
        }
        self.batches.clear();
        self.bytes = 0;
        Ok(())
    }
}

fn can_name_a_folder(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => can_name_a_folder(values),
        DataType::Boolean | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => true,
        other => other.is_primitive(),
    }
}

fn compact_batch(batch: RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().cloned().map(compact).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// Copies the strings of views, or a few waiting rows would keep all of their batches alive.
fn compact(array: ArrayRef) -> Result<ArrayRef> {
    fn has_views(data: &arrow_data::ArrayData) -> bool {
        matches!(data.data_type(), DataType::Utf8View | DataType::BinaryView)
            || data.child_data().iter().any(has_views)
    }
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() && has_views(&array.to_data()) => {
            let data = array.to_data();
            let child =
                |data: &arrow_data::ArrayData| Ok(compact(make_array(data.clone()))?.to_data());
            let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array,
    })
}
