//! The writer: decides where row blocks and row groups end.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::check::check_columns;
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, Result, metadata};
use colfmt_core::geometry::GeometrySummary;
use colfmt_core::metadata::NewFooter;

use super::categories::{CategoryHistory, has_categories};
use super::column::{self, Column};
use super::encrypt::{MAX_OPEN_PAGES, PAGE_OVERHEAD, chunk_overhead, footer_overhead, told_schema};
use super::encryption::choose_keys;
use super::file::File;
use super::pending::PendingRows;
use super::row_group::{EncodedGroup, OpenGroup};
use super::sorted::SortOrderCheck;
use super::workers::Workers;
use super::{ParquetOptions, schema, size};

const ROW_BLOCK_ROWS: usize = 1 << 17;
const ROW_BLOCK_BYTES: usize = 32 << 20;
/// More than a box and all types add to the `geo` key, which the footer has twice.
const GEO_KEY_GROWTH_BYTES: usize = 2 << 10;

/// Writes record batches as one Parquet file, to any sink, with each column as it is.
pub struct FileWriter<W> {
    schema: SchemaRef,
    columns: Vec<Column>,
    sorted: SortOrderCheck,
    order: CategoryOrder,
    /// For each leaf.
    categories: Vec<CategoryHistory>,
    /// For each leaf that has geometries, by its position.
    geometries: Vec<(usize, GeometrySummary)>,
    group_rows: usize,
    group_bytes: usize,
    workers: Workers,
    pending: PendingRows,
    open: OpenGroup,
    /// The row group before, which is written while other threads start on the open one.
    full: Option<(EncodedGroup, usize)>,
    file: File<W>,
    key_material: Option<KeyMaterialFile>,
    /// The size of the footer without row groups.
    bare_footer_bytes: usize,
    /// The fields that have outgrown their dictionary keys.
    key_overflows: Vec<usize>,
    rows: u64,
    failure: Option<Error>,
}

impl<W: Write> FileWriter<W> {
    /// A writer of batches with this schema. It refuses a type that Parquet cannot hold, and an
    /// option that names no column.
    pub fn new(sink: W, schema: SchemaRef, options: &ParquetOptions) -> Result<Self> {
        if options.row_group_rows == 0 || options.group_bytes() == 0 {
            return Err(Error::invalid("a row group's limits in rows and bytes must be above 0"));
        }
        let (stored, leaf_paths) = schema::convert(&schema, options)?;
        // After that, because a key of version 1 would take the annotations away.
        let schema = metadata::with_geo_key(schema);
        let columns = column::resolve(leaf_paths, stored.leaves(), options)?;
        let sorted = SortOrderCheck::new(&schema, &columns, &options.sorted_by)?;
        let keys =
            |settings| choose_keys(settings, options, &schema, &columns, &stored.leaf_paths());
        let (encryptor, key_material) = options.encryption.as_ref().map(keys).transpose()?.unzip();
        let footer = NewFooter {
            schema: stored,
            row_groups: Vec::new(),
            sorting_columns: sorted.declared.clone(),
            key_values: schema::key_values(
                &told_schema(&schema, &columns, encryptor.as_ref()),
                &[],
            )?,
            created_by: concat!("colfmt version ", env!("CARGO_PKG_VERSION")).to_owned(),
        };
        let leaves = (0..columns.len()).filter(|&leaf| columns[leaf].leaf_path.edges.is_some());
        let geometries: Vec<_> = leaves.map(|leaf| (leaf, GeometrySummary::default())).collect();
        Ok(Self {
            pending: PendingRows::new(!has_categories(&schema)),
            order: CategoryOrder::new(&schema),
            categories: columns.iter().map(|_| CategoryHistory::default()).collect(),
            schema,
            columns,
            sorted,
            group_rows: options.row_group_rows,
            group_bytes: options.group_bytes(),
            workers: Workers::new(options.threads.unwrap_or_else(default_threads)),
            open: OpenGroup::default(),
            full: None,
            bare_footer_bytes: footer.to_bytes()?.len() + geometries.len() * GEO_KEY_GROWTH_BYTES,
            geometries,
            file: File::new(sink, footer, encryptor),
            key_material: key_material.flatten(),
            key_overflows: Vec::new(),
            rows: 0,
            failure: None,
        })
    }

    /// Says that the file is one of several, whose categories may differ.
    pub fn in_folder(mut self) -> Self {
        self.categories.iter_mut().for_each(|history| history.has_conflict = true);
        self
    }

    /// What must be stored beside the file, if its key material is external.
    pub fn key_material(&self) -> Option<&KeyMaterialFile> {
        self.key_material.as_ref()
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.unless_failed(|_| Ok(()))?;
        check_columns(&self.schema, batch)?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.order.check(batch)?;
        self.sorted.check(batch, self.rows)?;
        self.rows += batch.num_rows() as u64;
        self.pending.push(batch.clone());
        self.unless_failed(|writer| {
            while writer.pending.rows() >= writer.block_rows()
                || writer.pending.size() > writer.block_bytes()
            {
                writer.encode_block(false)?;
            }
            Ok(())
        })
    }

    /// Ends the row group, and passes all rows so far to the sink.
    pub fn flush(&mut self) -> Result<()> {
        self.unless_failed(|writer| {
            writer.encode_pending()?;
            writer.end_group()?;
            write_full(&mut writer.full, &mut writer.file)?;
            Ok(writer.file.flush()?)
        })
    }

    /// Writes what is left and the footer, and gives the sink back.
    pub fn finish(mut self) -> Result<W> {
        self.flush()?;
        let counts: Vec<_> = (self.columns.iter().zip(&self.categories))
            .filter(|(column, _)| column.has_categories() && column.leaf_path.steps.len() == 1)
            .map(|(column, history)| (column.leaf_path.path.as_str(), history.shared_len()))
            .collect();
        let geometries: Vec<_> = (self.geometries.iter())
            .map(|&(leaf, summary)| (&self.columns[leaf].leaf_path, summary))
            .filter(|(leaf, _)| leaf.steps.len() == 1)
            .map(|(leaf, summary)| (leaf.path.as_str(), summary))
            .collect();
        if !self.key_overflows.is_empty() || !counts.is_empty() || !geometries.is_empty() {
            let schema = metadata::with_fields(&self.schema, self.schema.fields().clone());
            let schema = metadata::with_category_counts(&schema, &counts);
            let schema = metadata::with_geometries_seen(&schema, &geometries);
            let schema = told_schema(&schema, &self.columns, self.file.encryptor.as_ref());
            self.file.footer.key_values = schema::key_values(&schema, &self.key_overflows)?;
        }
        self.file.finish()
    }

    /// Writes as many of the first rows of `batch` as keep the file within `limit` bytes, and
    /// returns how many. A file's first row is always taken.
    pub fn write_within(&mut self, batch: &RecordBatch, limit: u64) -> Result<usize> {
        check_columns(&self.schema, batch)?;
        let mut taken = 0;
        while taken < batch.num_rows() {
            let rest = batch.slice(taken, batch.num_rows() - taken);
            // Headers, indexes and Bloom filters may make rows larger than their size.
            let growth = if self.columns.iter().any(|column| column.bloom_filter) { 16 } else { 5 };
            let room = (limit.saturating_sub(self.encoded_bytes()) / growth * 4) as usize;
            let fitting = size::rows_within(&rest, room.saturating_sub(self.pending.size()));
            let rows = fitting.max(usize::from(self.rows == 0));
            self.write(&rest.slice(0, rows))?;
            taken += rows;
            if rows == 0 {
                let was_settled = self.pending.rows() == 0;
                self.unless_failed(Self::encode_pending)?;
                if was_settled || self.encoded_bytes() > limit - limit / 16 {
                    break;
                }
            }
        }
        Ok(taken)
    }

    /// Frees the threads' buffers, for a caller with many writers, and gives access to the sink.
    pub fn release_buffers(&mut self) -> &mut W {
        self.workers.release_buffers();
        &mut self.file.sink
    }

    /// The bytes that it holds in memory, roughly.
    pub fn buffered_bytes(&self) -> usize {
        self.pending.size() + self.open.bytes + self.full.as_ref().map_or(0, |(_, bytes)| *bytes)
    }

    /// At least the size of the file without the pending rows.
    fn encoded_bytes(&self) -> u64 {
        let encryptor = self.file.encryptor.as_ref();
        let chunk = |(leaf, column): (usize, &Column)| {
            let names = column.leaf_path.path.len() + 16 * column.leaf_path.steps.len();
            let bound = column.leaf.physical_type.width().unwrap_or(column.bound_bytes);
            let plain = 224 + names + 4 * bound.min(256);
            plain + encryptor.map_or(0, |it| chunk_overhead(&it.columns[leaf], plain))
        };
        let groups = self.file.row_groups() + usize::from(self.full.is_some()) + 1;
        let chunks: usize = self.columns.iter().enumerate().map(chunk).sum();
        let encryption = encryptor
            .map_or(0, |it| footer_overhead(it) + PAGE_OVERHEAD * self.open.pages().sum::<usize>());
        let footer = self.bare_footer_bytes + groups * chunks + encryption;
        self.file.bytes() + (footer + self.buffered_bytes() - self.pending.size()) as u64
    }

    fn unless_failed(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = act(self).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn block_rows(&self) -> usize {
        ROW_BLOCK_ROWS.min(self.group_rows - self.open.rows)
    }

    fn block_bytes(&self) -> usize {
        ROW_BLOCK_BYTES.min(self.group_bytes / 4)
    }

    fn encode_pending(&mut self) -> Result<()> {
        while self.pending.rows() > 0 {
            self.encode_block(true)?;
        }
        Ok(())
    }

    /// `no_more` says that no rows are expected after the pending ones.
    fn encode_block(&mut self, no_more: bool) -> Result<()> {
        let rows_left = if no_more { self.pending.rows() } else { usize::MAX };
        let block = self.pending.take(self.block_rows(), self.block_bytes());
        if self.open.rows == 0 {
            let blocks = self.group_bytes.saturating_mul(2) / block.size.max(1);
            let rows = block.rows.saturating_mul(blocks.max(1)).min(self.group_rows).min(rows_left);
            self.open =
                OpenGroup::plan(&mut self.workers, &self.columns, &self.categories, &block, rows)?;
        }
        let before = self.open.bytes;
        let meanwhile = || write_full(&mut self.full, &mut self.file);
        self.open.encode(&mut self.workers, &self.columns, &block, meanwhile)?;
        let after_another_block = self.open.bytes + (self.open.bytes - before);
        let is_out_of_ordinals =
            self.file.encryptor.is_some() && self.open.pages().any(|pages| pages >= MAX_OPEN_PAGES);
        if self.open.rows == self.group_rows
            || after_another_block > self.group_bytes
            || is_out_of_ordinals
        {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let open = std::mem::take(&mut self.open);
        if open.rows > 0 {
            let mut bytes = open.bytes;
            let mut group = open.finish(&mut self.workers, &self.columns)?;
            if let Some(encryptor) = &self.file.encryptor {
                bytes +=
                    PAGE_OVERHEAD * group.chunks.iter().map(|it| it.locations.len()).sum::<usize>();
                // The row group before has been written while this one was encoded.
                group.encrypt(
                    encryptor,
                    self.file.row_groups(),
                    &mut self.workers,
                    &self.columns,
                )?;
            }
            for (chunk, history) in group.chunks.iter_mut().zip(&mut self.categories) {
                if let Some(entries) = chunk.categories.take() {
                    history.push(entries);
                }
            }
            for (leaf, summary) in &mut self.geometries {
                summary.merge(&group.chunks[*leaf].geometries);
            }
            let key_overflows =
                group.chunks.iter().zip(&self.columns).filter(|(c, _)| c.overflows_keys);
            self.key_overflows
                .extend(key_overflows.map(|(_, column)| column.leaf_path.steps[0].index));
            self.full = Some((group, bytes));
        }
        Ok(())
    }
}

fn write_full<W: Write>(
    full: &mut Option<(EncodedGroup, usize)>,
    file: &mut File<W>,
) -> Result<()> {
    full.take().map_or(Ok(()), |(group, _)| file.append(group))
}
