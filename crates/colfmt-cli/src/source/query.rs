//! The flags that choose rows and columns.

use std::collections::BTreeMap;
use std::iter;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take_record_batch;
use clap::{Args, ValueEnum};
use colfmt::internal::Sieve;
use colfmt::scan::Strings;
use colfmt::{Dataset, Error, ErrorKind, Filter, Result, Scan};
use colfmt_common::metadata::{self, Labeller, RowChange};

use super::{BatchIterator, Sequence, Source};

#[derive(Args, Default)]
pub struct Query {
    /// Only these columns, in this order; a.b is a field of a struct
    #[arg(long, short, value_name = "A,B.C")]
    pub columns: Vec<String>,
    /// Only the rows that match, as in SQL: "lang = 'en' AND score > 0.5"
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Only the rows with these numbers, counted from 0, in this order
    #[arg(long, value_delimiter = ',', value_name = "7,3,7")]
    pub rows: Option<Vec<u64>>,
    /// At most so many rows
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// The Arrow layout of strings and bytes [default: as stored]
    #[arg(long, value_enum, value_name = "LAYOUT")]
    pub strings: Option<Layout>,
    /// The most rows in a batch
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZeroUsize>,
    /// How many threads work [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    Offsets,
    View,
}

/// The answer to a [`Query`], batch by batch.
pub struct Rows {
    pub schema: SchemaRef,
    /// How many there would be without a limit, if that is known.
    pub total: Option<u64>,
    batches: BatchIterator,
    scan: Option<Scan>,
}

impl Rows {
    /// The same rows, with a named pandas range index as a column.
    pub fn labelled(self) -> Self {
        let labeller = Labeller::new(&self.schema);
        let schema = labeller.schema().clone();
        Self { schema, batches: Box::new(labeller.label_all(self.batches)), ..self }
    }

    /// What has been read and skipped.
    pub fn explain(&self) -> String {
        match &self.scan {
            Some(scan) => scan.metrics().to_string(),
            None => "this source has no index or statistics, so it was read in order".to_owned(),
        }
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        let (schema, batches) = (batch.schema(), Box::new(iter::once(Ok(batch))));
        Self { schema, total: None, batches, scan: None }
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

impl Query {
    pub fn run(&self, source: Source) -> Result<Rows> {
        match source {
            Source::Dataset(dataset) => self.read(self.scan(&dataset)?),
            Source::Sequence(sequence) => self.sift(sequence),
        }
    }

    pub fn scan(&self, dataset: &Dataset) -> Result<Scan> {
        let mut scan = dataset.scan();
        scan = apply(scan, self.column_names(), Scan::columns);
        scan = apply(scan, self.parsed_filter()?, Scan::filter);
        scan = apply(scan, self.limit, Scan::limit);
        Ok(apply(scan, self.string_layout(), Scan::strings))
    }

    pub fn read(&self, mut scan: Scan) -> Result<Rows> {
        scan = apply(scan, self.batch_size.map(NonZeroUsize::get), Scan::batch_size);
        scan = apply(scan, self.threads.map(NonZeroUsize::get), Scan::threads);
        let batches = match &self.rows {
            Some(rows) => scan.take(rows)?,
            None => scan.batches()?,
        };
        Ok(Rows {
            schema: batches.schema(),
            total: (self.filter.is_none() && self.rows.is_none())
                .then(|| scan.dataset().known_num_rows())
                .flatten(),
            batches: Box::new(batches.map(|batch| Ok(batch?))),
            scan: Some(scan),
        })
    }

    fn sift(&self, sequence: Sequence) -> Result<Rows> {
        let is_whole = self.filter.is_none() && self.rows.is_none() && self.limit.is_none();
        let sequence = if is_whole { sequence } else { sequence.labelled(RowChange::Subset) };
        let Sequence { name, rows: total, schema, numeric_keys, mut batches, .. } = sequence;
        let filter = self.parsed_filter()?;
        let sieve = Sieve::new(
            &name,
            &schema,
            &numeric_keys,
            self.column_names(),
            filter,
            self.string_layout(),
            &crate::limits::chosen(),
        )?;
        if let Some(rows) = &self.rows {
            batches = Box::new(pick(&name, batches, rows)?.into_iter().map(Ok));
        }
        let schema = sieve.schema();
        let sifted = batches.map(move |batch| sieve.apply(&batch?).map_err(|e| e.with_file(&name)));
        let batch_rows = self.batch_size.map_or(usize::MAX, NonZeroUsize::get);
        let batches = Box::new(cut(sifted, self.limit.unwrap_or(usize::MAX), batch_rows));
        let total = total.filter(|_| self.filter.is_none() && self.rows.is_none());
        Ok(Rows { schema, total, batches, scan: None })
    }

    /// A comma in double quotes is part of a name.
    pub fn column_names(&self) -> Option<Vec<String>> {
        let names = self.columns.iter().flat_map(|list| {
            let mut is_quoted = false;
            list.split(move |c| {
                is_quoted ^= c == '"';
                c == ',' && !is_quoted
            })
        });
        (!self.columns.is_empty()).then(|| names.map(|name| name.trim().to_owned()).collect())
    }

    fn parsed_filter(&self) -> Result<Option<Filter>> {
        self.filter.as_deref().map(Filter::parse).transpose()
    }

    fn string_layout(&self) -> Option<Strings> {
        self.strings.map(|layout| match layout {
            Layout::Offsets => Strings::Offsets,
            Layout::View => Strings::View,
        })
    }
}

impl Sequence {
    /// The same rows, with what they need for a `change`: their labels, and metadata that stays true.
    pub(super) fn labelled(self, change: RowChange) -> Self {
        let labeller = Labeller::new(&self.schema);
        let schema = Arc::new(metadata::with_rows(labeller.schema(), change));
        Self { schema, batches: Box::new(labeller.label_all(self.batches)), ..self }
    }
}

fn apply<T>(scan: Scan, setting: Option<T>, set: impl FnOnce(Scan, T) -> Scan) -> Scan {
    match setting {
        Some(setting) => set(scan, setting),
        None => scan,
    }
}

/// Reads as far as the last of `rows`, and returns each as a batch of its own.
fn pick(name: &str, mut batches: BatchIterator, rows: &[u64]) -> Result<Vec<RecordBatch>> {
    let mut picked: BTreeMap<u64, Option<RecordBatch>> =
        rows.iter().map(|&row| (row, None)).collect();
    let (last, mut start) = (rows.iter().copied().max().unwrap_or(0), 0);
    while start <= last {
        let Some(batch) = batches.next().transpose()? else {
            let message = format_args!("row {last} is out of range: {name} has {start} rows");
            return Err(Error::new(ErrorKind::OutOfRange, message));
        };
        let end = start + batch.num_rows() as u64;
        for (row, slot) in picked.range_mut(start..end) {
            // A copy lets the rest of the batch go.
            *slot = Some(take_record_batch(&batch, &UInt64Array::from(vec![row - start]))?);
        }
        start = end;
    }
    Ok(rows.iter().filter_map(|row| picked[row].clone()).collect())
}

/// The first `limit` rows in batches of at most `batch_rows`. Nothing is read past the limit.
fn cut(
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    mut limit: usize,
    batch_rows: usize,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rest = None;
    iter::from_fn(move || {
        if limit == 0 {
            return None;
        }
        let has_news = |batch: &Result<RecordBatch>| !matches!(batch, Ok(b) if b.num_rows() == 0);
        let batch = rest.take().map(Ok).or_else(|| batches.find(has_news))?;
        Some(batch.map(|batch| {
            let (all, rows) = (batch.num_rows(), batch.num_rows().min(limit).min(batch_rows));
            limit -= rows;
            rest = (rows < all).then(|| batch.slice(rows, all - rows));
            batch.slice(0, rows)
        }))
    })
}
