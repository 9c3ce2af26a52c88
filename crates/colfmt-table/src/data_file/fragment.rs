//! A listed file as a fragment that has the table's columns.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use colfmt_arrow::ReadOptions;
use colfmt_arrow::read::ParquetFile;
use colfmt_common::conform::readable;
use colfmt_common::metadata::RangeIndex;
use colfmt_common::{Error, ErrorKind, Limits, Result};
use colfmt_expr::{Condition, Match};
use colfmt_io::storage::{Location, StoredFile};
use colfmt_io::traffic::IoCounter;
use colfmt_io::{Session, Source};
use colfmt_scan::check::{Check, Checks, Problem, ProblemKind};
use colfmt_scan::compose::{MemoryColumn, MemoryFragment, Zipped, with_constants};
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Part, PruneResult, Purpose};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::summary::{FileSummary, SummaryOptions};

use super::mapping::{Renamer, path_at};
use super::part::DataFilePart;
use super::tail::KeptTail;
use super::{ColumnStats, DataFile, Fingerprint, MappedField, stats};

/// How the files of one table are read.
#[derive(Clone)]
pub struct DataFileReader {
    /// The columns of its fragments.
    pub schema: SchemaRef,
    /// One for each of them.
    pub columns: Vec<MappedField>,
    /// Whether a name also finds a field that differs from it in case.
    pub ignores_case: bool,
    /// Whether a file's named pandas range index counts as one of its columns, as in a folder.
    pub has_labels: bool,
    /// The unit of INT96 timestamps, if not the one that suits the writer.
    pub int96_unit: Option<TimeUnit>,
    /// It holds the cache.
    pub session: Session,
    /// Bounds on what a file may ask for.
    pub limits: Limits,
    /// Ends the error about a file that has changed or gone.
    pub advice: String,
}

impl DataFileReader {
    /// A reader that finds the columns of `schema` by their names.
    pub fn new(schema: SchemaRef, session: &Session, limits: Limits) -> Self {
        Self {
            columns: schema.fields().iter().map(MappedField::by_name).collect(),
            schema,
            ignores_case: false,
            has_labels: false,
            int96_unit: None,
            session: session.clone(),
            limits,
            advice: "the table needs it as it was written".to_owned(),
        }
    }

    /// All stored rows of `file`. It does no I/O.
    pub fn fragment(self: &Arc<Self>, file: DataFile) -> Arc<dyn Fragment> {
        let (name, opened) = Default::default();
        Arc::new(DataFileFragment { reader: self.clone(), file, name, opened })
    }

    /// Reads the footer of the file at `location`.
    pub fn open(&self, location: &Location, counter: &IoCounter) -> Result<ParquetFile> {
        self.read_footer(self.source(location)?, location, counter)
    }

    /// [`Self::open`], with the file's fingerprint. That costs less if it is still the `known` one.
    pub fn identify(
        &self,
        location: &Location,
        known: Option<Fingerprint>,
        counter: &IoCounter,
    ) -> Result<(ParquetFile, Fingerprint)> {
        let source = self.source(location)?;
        let kept = Arc::new(KeptTail::new(source.clone()));
        let file = self.read_footer(kept.clone(), location, counter)?;
        let fingerprint = Fingerprint::of(&file, &*source, location, known, counter)?;
        kept.forget();
        Ok((file, fingerprint))
    }

    fn source(&self, location: &Location) -> Result<Arc<dyn StoredFile>> {
        location.open().map_err(|error| self.advise(error, location))
    }

    fn read_footer(
        &self,
        source: Arc<dyn Source>,
        location: &Location,
        counter: &IoCounter,
    ) -> Result<ParquetFile> {
        let mut options =
            ReadOptions::default().limits(self.limits).keys_of(&self.session, Some(location));
        if let Some(unit) = self.int96_unit {
            options = options.int96_unit(unit);
        }
        ParquetFile::open(source, &options, self.session.cache().clone(), counter)
            .map_err(|error| self.advise(error, location))
    }

    fn advise(&self, error: Error, location: &Location) -> Error {
        match error.kind() {
            ErrorKind::NotFound => self.lost(ErrorKind::NotFound, "the file is gone", location),
            ErrorKind::Corrupt => self.lost(ErrorKind::Corrupt, error.message(), location),
            _ => error,
        }
    }

    /// The columns of `file`, and the range index that is the last of them, if any.
    pub(super) fn stored_fields(&self, file: &ParquetFile) -> (Fields, Option<RangeIndex>) {
        let index = self.has_labels.then(|| RangeIndex::of(file.schema())).flatten();
        let index = index.filter(|index| index.rows() == file.stored_rows());
        let labels =
            index.iter().map(|it| Arc::new(Field::new(it.column(), DataType::Int64, true)));
        (file.schema().fields().iter().cloned().chain(labels).collect(), index)
    }

    fn lost(&self, kind: ErrorKind, cause: &str, location: &Location) -> Error {
        Error::new(kind, format_args!("{cause}; {}", self.advice)).with_file(location)
    }
}

pub(super) struct DataFileFragment {
    pub reader: Arc<DataFileReader>,
    file: DataFile,
    name: OnceLock<String>,
    opened: OnceLock<OpenFile>,
}

/// A file whose footer has been read.
pub(super) struct OpenFile {
    /// The file under the table's names, and after its columns those that are constant.
    pub fragment: Arc<dyn Fragment>,
    /// For each column of the table, its position in that.
    positions: Vec<usize>,
    stored_columns: usize,
}

impl OpenFile {
    /// What to read for a column of the table.
    pub fn request(&self, column: &ColumnRequest) -> ColumnRequest {
        let index = self.positions[column.index];
        let wanted = column.field.data_type();
        let stored = &self.fragment.schema().fields()[index];
        if !self.is_stored(column.index) {
            return ColumnRequest { index, ..column.clone() };
        }
        let field = readable(stored, wanted);
        // The request itself may ask for only some paths of a Variant.
        if field.data_type() == wanted {
            let field = Field::clone(&field).with_metadata(column.field.metadata().clone());
            return ColumnRequest { index, field: field.into(), purpose: column.purpose };
        }
        ColumnRequest { index, field, purpose: Purpose::Output }
    }

    pub fn is_stored(&self, column: usize) -> bool {
        self.positions[column] < self.stored_columns
    }
}

impl DataFileFragment {
    pub fn open(&self, counter: &IoCounter) -> Result<&OpenFile> {
        // Made outside the cell, so that a process that forks meanwhile does not wait for it.
        if let Some(known) = self.opened.get() {
            return Ok(known);
        }
        let source = self.reader.source(&self.file.location)?;
        let file = self.reader.read_footer(source.clone(), &self.file.location, counter)?;
        let identify =
            |known| Fingerprint::of(&file, &*source, &self.file.location, Some(known), counter);
        self.check(&file, self.file.fingerprint.map(identify).transpose()?)?;
        let opened = self.map_columns(file);
        Ok(self.opened.get_or_init(|| opened))
    }

    fn check(&self, found: &ParquetFile, hashes: Option<Fingerprint>) -> Result<()> {
        let DataFile { location, size, rows, fingerprint, .. } = &self.file;
        let difference = match fingerprint.zip(hashes) {
            _ if found.stored_rows() != *rows => {
                format!("it has {} rows, not {rows}", found.stored_rows())
            }
            Some(_) if found.input().size() != *size => {
                format!("it has {} bytes, not {size}", found.input().size())
            }
            Some((old, new)) if old.footer != new.footer => "it has another footer".to_owned(),
            Some((old, new)) if old.data != new.data => "it has other values".to_owned(),
            Some((old, new)) if new.is_written_again(&old, *size) => {
                "it was written again, or only touched, since it was linked".to_owned()
            }
            _ => return Ok(()),
        };
        let cause = format!("the file has changed: {difference}");
        Err(self.reader.lost(ErrorKind::Corrupt, &cause, location))
    }

    fn map_columns(&self, file: ParquetFile) -> OpenFile {
        let DataFileReader { columns, ignores_case, .. } = &*self.reader;
        let renamer = Renamer { ignores_case: *ignores_case };
        let (fields, index) = self.reader.stored_fields(&file);
        let (fields, stored) = renamer.rename(&fields, columns);
        let stored_columns = fields.len();
        let mut constants = Vec::new();
        let mut place = |(column, stored): (usize, Option<usize>)| {
            let MappedField { field, default, .. } = &columns[column];
            let value = match (self.constant(column), stored) {
                (Some(value), _) => value,
                (None, Some(position)) => return position,
                (None, None) => {
                    default.clone().unwrap_or_else(|| new_null_array(&DataType::Null, 1))
                }
            };
            let field = Field::new(field.name(), value.data_type().clone(), true);
            constants.push((Arc::new(field), value));
            stored_columns + constants.len() - 1
        };
        let positions = stored.into_iter().enumerate().map(&mut place).collect();
        let fragment = with_constants(renamed(file, &fields, index), &constants);
        OpenFile { fragment, positions, stored_columns }
    }

    /// Whether its row groups make one part, whatever they are. The thread that reads that part
    /// then opens the file, beside the threads that open others.
    fn is_one_part(&self) -> bool {
        ParquetFile::is_one_part(self.file.rows, self.file.size)
    }
}

/// `file` with the names of `fields`, which end in the labels of its range `index`, if it has one.
fn renamed(file: ParquetFile, fields: &Fields, index: Option<RangeIndex>) -> Arc<dyn Fragment> {
    let (own, label) = fields.split_at(file.columns().len());
    let file = Arc::new(file.with_fields(own.into()));
    let Some(index) = index else { return file };
    let labels = MemoryFragment {
        name: file.name().to_owned(),
        schema: Arc::new(Schema::new(label)),
        columns: vec![MemoryColumn::Labels(index)],
        rows: file.stored_rows(),
    };
    Arc::new(Zipped::new(file, vec![Arc::new(labels)]))
}

impl Fragment for DataFileFragment {
    fn name(&self) -> &str {
        self.name.get_or_init(|| self.file.location.to_string())
    }

    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn is_remote(&self) -> bool {
        self.file.location.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.file.rows
    }

    fn constant(&self, column: usize) -> Option<ArrayRef> {
        let name = self.reader.schema.field(column).name();
        let found = self.file.constants.iter().find(|(field, _)| field.name() == name);
        found.map(|(_, value)| value.clone())
    }

    fn prune(&self, conditions: &[&Condition]) -> Vec<PruneResult> {
        let Some(known) = &self.file.stats else { return Vec::new() };
        let judge = |condition: &&Condition| match path_at(
            &self.reader.columns,
            condition.operand().positions(),
        ) {
            Some(path) if !path.is_empty() => {
                stats::judge(&**known, &path, condition, self.file.rows)
            }
            _ => PruneResult::Whole(Match::Some),
        };
        conditions.iter().map(judge).collect()
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        let mapped = &self.reader.columns[column];
        // NaN lies outside the bounds of floats.
        if mapped.field.data_type().is_floating() {
            return None;
        }
        let (min, max) = match self.constant(column) {
            Some(value) => (value.clone(), value),
            None => {
                let ColumnStats { min, max, .. } = self.file.stats.as_ref()?.column(&[mapped]);
                min.zip(max)?
            }
        };
        arrow_select::concat::concat(&[&min, &max]).ok()
    }

    fn is_open(&self) -> bool {
        self.opened.get().is_some()
    }

    fn prepare(&self, context: &ScanContext) -> Result<()> {
        if self.is_one_part() { Ok(()) } else { self.open(&context.traffic.metadata).map(drop) }
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        let opened = self.open(&context.traffic.metadata)?;
        let requests: Vec<_> = columns.iter().map(|column| opened.request(column)).collect();
        opened.fragment.layout_stats(&requests, context)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        // If the file cannot be opened, its part says why.
        match (!self.is_one_part()).then(|| self.open(&IoCounter::default())) {
            Some(Ok(opened)) => opened.fragment.part_ranges(),
            _ => Some(0..self.file.rows).into_iter().filter(|rows| !rows.is_empty()).collect(),
        }
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(DataFilePart::new(self, rows, context))
    }

    fn summary(&self, detail: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        self.open(&context.traffic.metadata)?.fragment.summary(detail, context)
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        match self.open(&context.traffic.metadata) {
            Ok(opened) => opened.fragment.clone().checks(context),
            Err(error) => {
                let problem = Problem::new(ProblemKind::File, error);
                let check: Check = Box::new(move || [problem].into_iter().collect());
                Box::new(std::iter::once(check))
            }
        }
    }
}
