//! Builds one segment of an index, with a single pass over its vectors.
//!
//! ```text
//! training    a sample of the rows gives the model
//! encoding    every vector gets a partition and a code, and is measured against some test queries
//! writing     partition by partition, with a graph for each if the kind has them
//! measuring   the test queries go through the index, with a wider margin until they find enough
//! ```

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_common::random::Random;
use colfmt_common::threads::default_threads;
use colfmt_io::cache::Cache;
use colfmt_scan::selection::Selection;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
use colfmt_vector::{Codes, ExactSearch, GraphBuilder, Metric, Model, TrainingParams, prepare};

use super::MARGIN_HINT;
use super::buckets::Buckets;
use super::column::VectorColumn;
use super::format::{Hints, Layout, StoredPartition, VectorWriter, WrittenIndex};
use super::index::OpenIndex;
use super::probe::{PROBE_QUERIES, RecallProbe};
use crate::job::{IndexJob, field_at};
use crate::listing::{ListedIndex, ListedSegment, rows_of};
use crate::options::IndexOptions;
use crate::row_ids::live_ids;

/// k-means sees so many vectors for each centroid, and at least so many in all.
const SAMPLE_ROWS: (usize, usize) = (40, 8192);
/// A partition without a graph has at least about so many rows.
const MIN_PARTITION_ROWS: usize = 128;
/// Fewer and larger graphs are quicker to search, but each must be read whole.
const GRAPH_ROWS: usize = 1 << 20;
/// Beyond this, the links of a graph could overflow their 32-bit offsets.
const MAX_GRAPH_ROWS: usize = 1 << 25;
/// What a node of a graph takes while that is built and written, beside its code.
const NODE_BYTES: usize = 512;
/// However low the memory limit, reads and pages may have this size.
const MIN_SHARE: usize = 1 << 20;

pub(super) struct IndexBuilder<'a> {
    column: &'a VectorColumn,
    version: &'a TableVersion,
    options: &'a IndexOptions,
    /// The positions of the fragments that are indexed, and their rows.
    fragments: Vec<usize>,
    rows: Selection,
    metric: Metric,
    dimension: usize,
    threads: usize,
}

impl<'a> IndexBuilder<'a> {
    pub fn new(
        job: &IndexJob<'a>,
        column: &'a VectorColumn,
        dimension: usize,
        options: &'a IndexOptions,
    ) -> Self {
        let fragments = job.fragments.clone();
        let threads = options.threads.unwrap_or_else(default_threads);
        let rows = rows_of(&column.snapshot, &fragments);
        let metric = options.metric.unwrap_or_default();
        Self { column, version: job.version, options, fragments, rows, metric, dimension, threads }
    }

    /// Commits a whole index, unless no row has a vector. It gives the version and the recall.
    pub fn create(&self, name: &str) -> Result<Option<(TableVersion, f64)>> {
        let Some(model) = self.train()? else { return Ok(None) };
        let (queries, own_rows) = self.sample(PROBE_QUERIES, 1)?;
        let mut probe = RecallProbe::new(&model, &queries, &own_rows);
        let written = self.write(name, &model, Some(&mut probe.truth))?;
        let listed = ListedIndex {
            version: self.version.clone(),
            name: name.into(),
            path: self.column.path.clone(),
            lance_type: String::new(),
            kind: Some(self.options.kind),
            metric: Some(model.metric()),
            search_margin: 0.0,
            segments: vec![ListedSegment {
                entry: written.entry.clone(),
                fragments: self.fragments.clone(),
                rows: self.rows.count(),
            }],
        };
        let cache = Arc::new(Cache::new(self.options.memory_limit / 2));
        let index = OpenIndex::new(&listed, self.column, &cache)?;
        let report = |done, total| self.report("measuring", done, total);
        let (search_margin, recall) = probe.calibrate(&index, self.column, report)?;
        Ok(Some((written.commit(hints(search_margin), &[])?, recall)))
    }

    /// Commits a segment beside the `kept` ones of `index`, which have that `model` too.
    pub fn extend(
        &self,
        index: &ListedIndex,
        model: &Model,
        kept: &[&IndexMetadata],
    ) -> Result<TableVersion> {
        self.write(&index.name, model, None)?.commit(hints(index.search_margin), kept)
    }

    fn report(&self, stage: &str, done: usize, total: usize) -> Result<()> {
        (self.options.progress)(stage, done as u64, total as u64)
    }

    fn train(&self) -> Result<Option<Model>> {
        let IndexOptions { kind, memory_limit, .. } = *self.options;
        let Layout { codes, has_graphs: for_graphs, .. } = Layout::find(|it| it.kind == kind)?;
        let rows = self.rows.count();
        let dimension = self.dimension;
        let room = (memory_limit / 2 / (4 * dimension)).max(256);
        let partitions = self.options.partitions.unwrap_or(match for_graphs {
            true => {
                // Whole vectors are held as codes, as floats and as scalar codes.
                let code_bytes = if codes == Codes::Flat { 9 * dimension } else { dimension };
                let fitting = memory_limit / 2 / (code_bytes + NODE_BYTES);
                rows.div_ceil(fitting.clamp(MIN_PARTITION_ROWS, GRAPH_ROWS))
            }
            false => rows.isqrt().min(rows / MIN_PARTITION_ROWS).min(room / 8),
        });
        self.report("training", 0, 1)?;
        let wanted = partitions.saturating_mul(SAMPLE_ROWS.0).max(SAMPLE_ROWS.1).min(room);
        let (sample, sampled) = self.sample(wanted.max(partitions), 0)?;
        if sampled.is_empty() {
            return Ok(None);
        }
        let partitions = partitions.clamp(1, sampled.len());
        let mut outcome = Ok(());
        let training =
            TrainingParams { metric: self.metric, dimension, partitions, codes, for_graphs };
        let model = training.run(&sample, self.threads, |done, total| {
            outcome = self.report("training", done, total);
            outcome.is_ok()
        });
        outcome.map(|()| Some(model))
    }

    /// About `wanted` vectors from all over the rows, or all that there are, and their rows.
    fn sample(&self, wanted: usize, seed: u64) -> Result<(Vec<f32>, Vec<u64>)> {
        let total = self.rows.count();
        let mut random = Random::new(seed);
        let mut tried = wanted;
        loop {
            let ranks = Selection::from_rows(total, random.spread(tried.min(total), total));
            let mut vectors = Vec::with_capacity(wanted.min(total) * self.dimension);
            let mut rows = Vec::new();
            self.read(&self.rows.narrow(&ranks), |some, numbers, _| {
                let count = numbers.len().min(wanted - rows.len());
                vectors.extend_from_slice(&some[..count * self.dimension]);
                rows.extend_from_slice(&numbers[..count]);
                Ok(())
            })?;
            // Many rows may have no vector.
            if 2 * rows.len() > wanted || tried >= total {
                return Ok((vectors, rows));
            }
            tried = tried.saturating_mul(2);
        }
    }

    /// Calls `take` with prepared vectors, their rows, and how many rows have been read for them.
    fn read(
        &self,
        rows: &Selection,
        mut take: impl FnMut(&[f32], &[u64], usize) -> Result<()>,
    ) -> Result<()> {
        let mut prepared = Vec::new();
        let mut kept = Vec::new();
        let mut take_prepared = |vectors: &[f32], rows: &[u64]| {
            prepared.clear();
            kept.clear();
            for (vector, &row) in vectors.chunks_exact(self.dimension).zip(rows) {
                prepared.extend_from_slice(vector);
                match prepare(self.metric, &mut prepared[kept.len() * self.dimension..]) {
                    true => kept.push(row),
                    false => prepared.truncate(kept.len() * self.dimension),
                }
            }
            take(&prepared, &kept, rows.len())
        };
        // A scan reads far ahead of so slow a consumer, so each is given only a share of the limit.
        let step = (self.options.memory_limit / 8).max(MIN_SHARE).div_ceil(4 * self.dimension);
        (0..rows.count()).step_by(step).try_for_each(|first| {
            let some = rows.window(first..rows.count().min(first + step));
            self.column.read(&some, self.dimension, self.threads, &mut take_prepared)
        })
    }

    fn encode(&self, model: &Model, mut truth: Option<&mut ExactSearch>) -> Result<Buckets> {
        // A bucket that grows may have twice the room that it uses.
        let budget = self.options.memory_limit / 4;
        let mut buckets = Buckets::new(model.partitions(), model.code_bytes(), budget);
        let encoder = model.encoder();
        let mut done = 0;
        for &position in &self.fragments {
            let entry = &self.column.snapshot.fragments[position];
            let ids = live_ids(self.version, position)?;
            self.read(&rows_of(&self.column.snapshot, &[position]), |vectors, rows, read| {
                let addresses: Vec<_> =
                    rows.iter().map(|&row| ids[row as usize - entry.first_row]).collect();
                let (owners, codes) = encoder.encode(vectors, self.threads);
                buckets.add(&owners, &addresses, &codes)?;
                truth.iter_mut().for_each(|truth| truth.offer(vectors, rows, self.threads));
                done += read;
                self.report("encoding", done, self.rows.count())
            })?;
        }
        Ok(buckets)
    }

    fn write(
        &self,
        name: &str,
        model: &Model,
        truth: Option<&mut ExactSearch>,
    ) -> Result<WrittenIndex> {
        let mut buckets = self.encode(model, truth)?;
        let page_bytes = (self.options.memory_limit / 16).max(MIN_SHARE);
        let mut writer = VectorWriter::new(self.version, self.column, model, page_bytes)?;
        let mut done = 0;
        for number in 0..model.partitions() {
            let (addresses, codes) = buckets.take(number)?;
            let mut graph = None;
            let mut lengths = Vec::new();
            if model.has_graphs() && !addresses.is_empty() {
                let (scalar_codes, step) = model.scalar_codes(&codes);
                let (built, in_codes) = self.link(&scalar_codes, done)?.finish();
                graph = Some(built);
                lengths = in_codes.into_iter().map(|it| it * step.powi(2)).collect();
            } else {
                self.report("writing", done, self.rows.count())?;
            }
            done += addresses.len();
            writer.write(StoredPartition { addresses, codes, graph }, lengths)?;
        }
        let mut written = writer.finish()?;
        written.entry.name = name.into();
        written.entry.fields = field_at(&self.version.schema().fields, &self.column.path);
        let ids = self.fragments.iter().map(|&position| self.version.fragments()[position].id());
        written.entry.fragments = ids.collect();
        Ok(written)
    }

    fn link<'c>(&self, codes: &'c [u8], mut done: usize) -> Result<GraphBuilder<'c>> {
        if codes.len() / self.dimension > MAX_GRAPH_ROWS {
            return Err(self.column.refuse("a partition has too many rows for a graph; use more"));
        }
        let mut builder = GraphBuilder::new(codes, self.dimension);
        while let added @ 1.. = builder.add_wave(self.threads) {
            done += added;
            self.report("writing", done, self.rows.count())?;
        }
        Ok(builder)
    }
}

fn hints(search_margin: f32) -> Hints {
    Hints::from([(MARGIN_HINT.into(), search_margin.to_string())])
}
