//! One version of anything that can be scanned: a file, a folder, a table or a stream.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use bytes::Bytes;
use colfmt_common::metadata::{self, Labeller, RangeIndex, RowChange};
use colfmt_common::sync::lock_briefly;
use colfmt_common::{Error, ErrorKind, Limits, Result};
use colfmt_io::storage::StoredFile;

use crate::compose::{ROW_NUMBER, with_labels, with_row_numbers};
use crate::fragment::Fragment;
use crate::row_index::IndexLister;
use crate::selection::Selection;

/// Stands for the length of a [`BatchSource`] that does not know its own.
const UNKNOWN_ROWS: usize = usize::MAX >> 2;

/// A file's Hive partition keys with the text of their values, outermost first.
pub type Partition = Vec<(String, Option<String>)>;

/// Batches, each of which may have failed.
pub type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Rows that can be read only in order, such as those of a CSV file or an IPC stream.
pub trait BatchSource: Send + Sync {
    /// What error messages call it.
    fn name(&self) -> &str;

    /// The paths or URLs of the files that it reads.
    fn files(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The schema of its batches.
    fn schema(&self) -> SchemaRef;

    /// How many rows it has, if that is known without reading them.
    fn num_rows(&self) -> Option<u64> {
        None
    }

    /// Reads it from the start. A source that can be read only once fails the second time.
    fn batches(&self) -> Result<BatchIterator>;

    /// Why it will not do for a `purpose` that needs its rows in any order, and what would.
    fn refusal(&self, purpose: &str) -> String {
        format!(
            "its rows can be read only in order; for {purpose}, write them as Parquet or Lance first"
        )
    }
}

/// A schema, and the fragments that have its rows.
#[derive(Clone)]
pub struct Snapshot {
    /// What error messages call it.
    pub name: String,
    /// Its columns. A fragment's are matched with them by name, and those that it lacks are null.
    pub schema: SchemaRef,
    /// In the order of their rows. Behind a scan that was deserialized, only those that it reads.
    pub fragments: Vec<FragmentEntry>,
    /// In place of fragments, rows that come in order. A scan makes a fragment of each batch.
    pub source: Option<Arc<dyn BatchSource>>,
    /// How many live rows it has, or for a `source` that does not know, more than it can have.
    pub rows: usize,
    /// The partition keys that are text, but whose values are all numbers, such as `01`.
    pub numeric_keys: Vec<String>,
    /// How many more files there are, which a filter ruled out before they were opened.
    pub unopened_files: usize,
    /// The limits on its filters.
    pub limits: Limits,
    /// The indexes that its filters may use. A higher crate, which can read them, sets this.
    pub indexes: OnceLock<IndexLister>,
    derived: Derived,
}

/// What has been worked out before, since parsing the metadata takes longer than a small `take`.
#[derive(Default)]
struct Derived {
    labelled: OnceLock<Option<Arc<Snapshot>>>,
    /// The latest schema for some of the rows, and for all of them.
    schemas: [Mutex<Option<SchemaRef>>; 2],
}

/// A copy is made to be changed.
impl Clone for Derived {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// A fragment, and its place in a snapshot.
#[derive(Clone)]
pub struct FragmentEntry {
    /// Its rows, with its constants as columns.
    pub fragment: Arc<dyn Fragment>,
    /// The snapshot's number for its first live row.
    pub first_row: usize,
    /// The columns that have one value in all of its rows, by which a filter can rule it out.
    pub constants: Vec<(FieldRef, ArrayRef)>,
    /// The folders that it lies in.
    pub partition: Partition,
    /// How many of those, from the first, lie above the place that was named.
    pub outer_keys: usize,
    /// Where it comes from.
    pub origin: Origin,
}

/// Where a fragment comes from, and so how another process can open it.
#[derive(Clone)]
pub enum Origin {
    /// A file, with its absolute path or URL.
    File(PathBuf, Arc<dyn StoredFile>),
    /// A file in memory.
    Bytes(Bytes),
    /// The position of a table among those that were opened together, and its own in that table.
    Table(usize, usize),
    /// Something that only this process has.
    Other,
}

impl FragmentEntry {
    /// An entry with no partition, which is not numbered yet.
    pub fn new(fragment: Arc<dyn Fragment>, origin: Origin) -> Self {
        let constants = Vec::new();
        Self { fragment, first_row: 0, constants, partition: Vec::new(), outer_keys: 0, origin }
    }

    /// The snapshot's numbers for its live rows.
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.fragment.live_rows()
    }

    /// Whether any of its rows is among these of the snapshot.
    pub fn has_any(&self, rows: &Selection) -> bool {
        rows.next_from(self.first_row).is_some_and(|row| row < self.rows().end)
    }

    /// Its file, if it is one in storage.
    pub fn file(&self) -> Option<&Arc<dyn StoredFile>> {
        if let Origin::File(_, file) = &self.origin { Some(file) } else { None }
    }

    /// The position of its table, if it is of one.
    pub fn table(&self) -> Option<usize> {
        if let Origin::Table(table, _) = self.origin { Some(table) } else { None }
    }
}

impl Snapshot {
    /// Numbers the rows of `fragments` in their order.
    pub fn new(
        name: String,
        schema: SchemaRef,
        mut fragments: Vec<FragmentEntry>,
        limits: Limits,
    ) -> Result<Self> {
        let mut rows = 0_usize;
        for FragmentEntry { fragment, first_row, .. } in &mut fragments {
            let too_many = || Error::corrupt("it claims more rows than can be counted");
            *first_row = rows;
            let after = rows.checked_add(fragment.live_rows());
            rows = after.ok_or_else(|| too_many().with_file(fragment.name()))?;
        }
        Ok(Self {
            name,
            schema,
            fragments,
            source: None,
            rows,
            numeric_keys: Vec::new(),
            unopened_files: 0,
            limits,
            indexes: OnceLock::new(),
            derived: Derived::default(),
        })
    }

    /// The rows of `source`.
    pub fn sequential(source: Arc<dyn BatchSource>, limits: Limits) -> Result<Self> {
        let empty = Self::new(source.name().to_owned(), source.schema(), Vec::new(), limits)?;
        let rows = source.num_rows().map_or(UNKNOWN_ROWS, |rows| rows as usize);
        Ok(Self { source: Some(source), rows, ..empty })
    }

    /// How many live rows it has, if that is known.
    pub fn num_rows(&self) -> Option<u64> {
        (self.rows != UNKNOWN_ROWS).then_some(self.rows as u64)
    }

    /// Fails if its rows come only in order, which will not do for the `purpose`.
    pub fn check_random_access(&self, purpose: &str) -> Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        Err(Error::unsupported(source.refusal(purpose)).with_file(&self.name))
    }

    /// `row`, unless it is past the end.
    pub fn check_row(&self, row: u64) -> Result<usize> {
        let within = usize::try_from(row).ok().filter(|&row| row < self.rows);
        within.ok_or_else(|| out_of_range(row, &self.name, self.rows))
    }

    /// The snapshot to choose rows from: this one, or that of a file with a named range index, with
    /// the labels as a column. Several files have that column from the start.
    pub fn with_labels(self: &Arc<Self>) -> &Arc<Self> {
        // Made outside the cell, so that a process that forks meanwhile does not wait for it.
        let cell = &self.derived.labelled;
        if cell.get().is_none() {
            drop(cell.set(self.labelled().map(Arc::new)));
        }
        cell.get().and_then(Option::as_ref).unwrap_or(self)
    }

    /// The snapshot, to which [`Self::with_labels`] adds nothing, as for the rows of a table.
    pub fn without_labels(mut self) -> Self {
        self.derived.labelled = OnceLock::from(None);
        self
    }

    fn labelled(&self) -> Option<Self> {
        let index = RangeIndex::of(&self.schema)?;
        let fits = [index.rows(), UNKNOWN_ROWS].contains(&self.rows)
            && self.fragments.iter().all(|entry| entry.table().is_none());
        let mut labelled = fits.then(|| self.clone())?;
        labelled.schema = index.add_column(&self.schema);
        for entry in &mut labelled.fragments {
            entry.fragment = with_labels(entry.fragment.clone(), &index);
        }
        labelled.source = labelled.source.map(|source| Arc::new(LabelledSource(source)) as _);
        Some(labelled)
    }

    /// The snapshot with each row's number as a last column, unless it has a column of that name.
    pub(crate) fn with_row_numbers(&self) -> Option<Arc<Self>> {
        let mut numbered = self.schema.index_of(ROW_NUMBER).is_err().then(|| self.clone())?;
        let field = Arc::new(Field::new(ROW_NUMBER, DataType::Int64, false));
        let fields: Fields = self.schema.fields().iter().chain([&field]).cloned().collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        for entry in &mut numbered.fragments {
            entry.fragment =
                with_row_numbers(entry.fragment.clone(), field.clone(), entry.first_row);
        }
        let source = numbered
            .source
            .map(|rows| Arc::new(NumberedSource { rows, schema: schema.clone() }) as _);
        Some(Arc::new(Self { schema, source, ..numbered }))
    }

    /// The schema of these `fields`, with metadata that is true of all rows in their order if
    /// `is_whole`, or else of some.
    pub(crate) fn schema_for(&self, fields: Fields, is_whole: bool) -> SchemaRef {
        let all = &self.schema;
        let is_unchanged = is_whole && fields == *all.fields();
        if is_unchanged || !metadata::describes_data(all.metadata()) {
            return Arc::new(Schema::new_with_metadata(fields, all.metadata().clone()));
        }
        let latest = &self.derived.schemas[usize::from(is_whole)];
        let known = lock_briefly(latest).and_then(|latest| latest.clone());
        if let Some(known) = known.filter(|known| *known.fields() == fields) {
            return known;
        }
        let mut schema = metadata::with_fields(all, fields);
        if !is_whole {
            schema = metadata::with_rows(&schema, RowChange::Subset);
        }
        let schema = Arc::new(schema);
        if let Some(mut latest) = lock_briefly(latest) {
            *latest = Some(schema.clone());
        }
        schema
    }
}

pub(crate) fn out_of_range(row: u64, name: &str, rows: usize) -> Error {
    let cause = format_args!("row {row} is out of range: {name} has {rows} rows");
    Error::new(ErrorKind::OutOfRange, cause)
}

struct LabelledSource(Arc<dyn BatchSource>);

impl BatchSource for LabelledSource {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema(&self) -> SchemaRef {
        Labeller::new(&self.0.schema()).schema().clone()
    }

    fn batches(&self) -> Result<BatchIterator> {
        Ok(Box::new(Labeller::new(&self.0.schema()).label_all(self.0.batches()?)))
    }
}

struct NumberedSource {
    rows: Arc<dyn BatchSource>,
    schema: SchemaRef,
}

impl BatchSource for NumberedSource {
    fn name(&self) -> &str {
        self.rows.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn batches(&self) -> Result<BatchIterator> {
        let schema = self.schema.clone();
        let mut end = 0;
        Ok(Box::new(self.rows.batches()?.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            end += rows as i64;
            columns.push(Arc::new(Int64Array::from_iter_values(end - rows as i64..end)));
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        })))
    }
}
