//! A table's fragment as the scan pipeline sees it: its data files, and apart from those its deletions.

use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use colfmt_common::sync::lock_briefly;
use colfmt_common::url::split_url;
use colfmt_common::{Error, Result, ensure};
use colfmt_expr::Condition;
use colfmt_io::traffic::IoCounter;
use colfmt_lance::{Blob, Columns, FileReader, WantedField, part_ranges};
use colfmt_scan::check::Checks;
use colfmt_scan::compose::WithDeletions;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Fragment, Part, PruneResult};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::selection::Selection;
use colfmt_scan::summary::{FileSummary, SummaryOptions};
use roaring::RoaringBitmap;

use super::deletions;
use super::link::LinkedRows;
use super::link_messages::LinkedFile;
use super::manifest::ManifestFile;
use super::messages::{self, DataFile};
use super::store::{TableStore, inside};
use super::table_schema::TableSchema;

/// Rows of a table that are stored together. Its files are opened when a column needs them.
pub struct TableFragment {
    pub(super) entry: Entry,
    pub(super) table_schema: Arc<TableSchema>,
    name: OnceLock<String>,
    deleted: OnceLock<Box<(RoaringBitmap, Selection)>>,
    open: Mutex<Option<Arc<OpenFiles>>>,
    linked: OnceLock<LinkedRows>,
}

/// What a manifest says of a fragment. Opening a table of many would otherwise be mostly copying.
pub(super) enum Entry {
    /// At this position.
    Listed(Arc<ManifestFile>, usize),
    Own(Box<messages::Fragment>),
}

impl Deref for Entry {
    type Target = messages::Fragment;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Listed(file, position) => &file.manifest.fragments[*position],
            Self::Own(entry) => entry,
        }
    }
}

#[derive(Clone, Default)]
struct OpenFiles {
    /// Positions among the fragment's files.
    positions: Vec<usize>,
    columns: Columns,
}

impl TableFragment {
    pub(super) fn new(table_schema: Arc<TableSchema>, entry: messages::Fragment) -> Arc<Self> {
        Self::of(table_schema, Entry::Own(entry.into()))
    }

    pub(super) fn of(table_schema: Arc<TableSchema>, entry: Entry) -> Arc<Self> {
        let (name, deleted, open, linked) = Default::default();
        Arc::new(Self { entry, table_schema, name, deleted, open, linked })
    }

    /// Its files, if one of them is linked. It is then read through those.
    pub(super) fn linked(&self) -> Result<Option<&LinkedRows>> {
        let Some(file) = &self.entry.link else { return Ok(None) };
        if let Some(known) = self.linked.get() {
            return Ok(Some(known));
        }
        let rows = LinkedRows::new(self, file)?;
        Ok(Some(self.linked.get_or_init(|| rows)))
    }

    /// For what cannot fail. A failure shows when the fragment is prepared or read.
    fn linked_rows(&self) -> Option<&Arc<dyn Fragment>> {
        self.linked().ok().flatten().map(|linked| &linked.all)
    }

    /// The same rows, for one pass: the files that it opens are closed when it is dropped.
    pub(super) fn unopened(&self) -> Arc<Self> {
        Self::new(self.table_schema.clone(), self.entry.clone())
    }

    /// Its live rows. As a [`Fragment`] itself, it has the deleted ones too.
    pub(super) fn without_deleted(self: &Arc<Self>) -> Arc<dyn Fragment> {
        let fragment = self.clone();
        if self.entry.deletions.is_none() {
            return fragment;
        }
        Arc::new(WithDeletions {
            stored: self.clone(),
            live_rows: self.entry.live_rows() as usize,
            read_live: move || fragment.live_selection(),
        })
    }

    /// Its id, which is the upper half of its rows' addresses.
    pub fn id(&self) -> u32 {
        self.entry.id as u32
    }

    /// The size of its data files, as far as the manifest records it.
    pub fn bytes(&self) -> u64 {
        self.entry.bytes()
    }

    /// The `selection` of a blob column, of which only the places are read.
    pub fn blobs(
        &self,
        column: &str,
        selection: &Selection,
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Option<Blob>>> {
        let position = self.table_schema.position(column)?;
        let stored = &self.table_schema.schema.fields[position];
        if self.entry.link.is_some() && !self.entry.holds(stored) {
            let cause = "a linked file has no blobs; scan the column, or `materialize` the table";
            return Err(Error::unsupported(cause).with_column(column).with_file(self.name()));
        }
        let output = &self.table_schema.arrow.fields()[position];
        let files = self.files_for(&[WantedField { stored, output }], &context.traffic.metadata);
        let blobs = files.and_then(|files| files.columns.blobs(stored, selection, context));
        blobs.map_err(|error| error.with_file(self.name()))
    }

    /// How many live rows come before the one at `offset`, unless that is deleted.
    pub fn live_rank(&self, offset: u32) -> Result<Option<u64>> {
        let (id, rows) = (self.entry.id, self.entry.stored_rows);
        ensure!(u64::from(offset) < rows, "it has row {offset} of fragment {id}, which has {rows}");
        let deleted = self.deleted()?;
        Ok((!deleted.contains(offset)).then(|| u64::from(offset) - deleted.rank(offset)))
    }

    /// The offsets of its deleted rows.
    pub(super) fn deleted(&self) -> Result<&RoaringBitmap> {
        Ok(&self.deletions()?.0)
    }

    pub(super) fn live_selection(&self) -> Result<Selection> {
        Ok(self.deletions()?.1.clone())
    }

    fn deletions(&self) -> Result<&(RoaringBitmap, Selection)> {
        if let Some(known) = self.deleted.get() {
            return Ok(known);
        }
        let deleted = deletions::read(&self.table_schema.store, &self.entry)?;
        let mut live = RoaringBitmap::new();
        live.insert_range(0..self.entry.stored_rows as u32);
        let live = deletions::to_selection(&(live - &deleted), self.stored_rows());
        Ok(self.deleted.get_or_init(|| Box::new((deleted, live))))
    }

    /// The open files, among which are those that hold `fields`.
    fn files_for(&self, fields: &[WantedField], counter: &IoCounter) -> Result<Arc<OpenFiles>> {
        self.linked()?;
        // The lock is not held while files are opened: a child process could never take it.
        let mut open = lock_briefly(&self.open).and_then(|open| open.clone()).unwrap_or_default();
        for (position, file) in self.entry.files.iter().enumerate() {
            let is_last_chance =
                open.positions.is_empty() && position + 1 == self.entry.files.len();
            // Even nulls are only made up for a number of rows that a file bears out.
            if open.positions.contains(&position)
                || !(is_last_chance || fields.iter().any(|field| file.holds(field.stored)))
            {
                continue;
            }
            let reader = self.open_checked(file, counter)?;
            let more = Arc::make_mut(&mut open);
            more.columns.add_file(Arc::new(reader), &file.fields, &file.columns)?;
            more.positions.push(position);
            if let Some(mut kept) = lock_briefly(&self.open) {
                *kept = Some(open.clone());
            }
        }
        Ok(open)
    }

    pub(super) fn open_checked(&self, file: &DataFile, counter: &IoCounter) -> Result<FileReader> {
        let reader = open_file(&self.table_schema.store, file, Some(counter))?;
        let (found, rows) = (reader.rows(), self.stored_rows());
        ensure!(found == rows, "{:?} has {found} rows, but the manifest says {rows}", file.path);
        Ok(reader)
    }
}

pub(super) fn open_file(
    store: &TableStore,
    file: &DataFile,
    counter: Option<&IoCounter>,
) -> Result<FileReader> {
    let (store, path) = store.in_base(file.base, file.full_path()?)?;
    let (source, counter) = (store.open(&path)?, counter.cloned().unwrap_or_default());
    let reader = FileReader::open(source, store.cache.clone(), store.limits, &counter)?;
    let stem = path.strip_suffix(".lance").unwrap_or(&path).to_owned();
    Ok(reader.with_side_files(Arc::new(move |name| store.open(&inside(&stem, name)?))))
}

impl Fragment for TableFragment {
    fn name(&self) -> &str {
        if let Some(linked) = self.linked_rows() {
            return linked.name();
        }
        self.name.get_or_init(|| format!("{}, fragment {}", self.table_schema.store, self.entry.id))
    }

    fn schema(&self) -> &SchemaRef {
        &self.table_schema.arrow
    }

    fn is_remote(&self) -> bool {
        let is_linked_by_url = |file: &LinkedFile| split_url(file.path.as_ref()).is_some();
        self.table_schema.store.root().is_remote()
            || self.entry.link.as_deref().is_some_and(is_linked_by_url)
    }

    fn stored_rows(&self) -> usize {
        self.entry.stored_rows as usize
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        self.linked_rows()?.bounds(column)
    }

    fn constant(&self, column: usize) -> Option<ArrayRef> {
        self.linked_rows()?.constant(column)
    }

    fn prune(&self, conditions: &[&Condition]) -> Vec<PruneResult> {
        self.linked_rows().map_or_else(Vec::new, |linked| linked.prune(conditions))
    }

    fn is_open(&self) -> bool {
        self.entry.link.is_none() || self.linked.get().is_some_and(|linked| linked.all.is_open())
    }

    fn prepare(&self, context: &ScanContext) -> Result<()> {
        self.linked()?.map_or(Ok(()), |linked| linked.all.prepare(context))
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        if let Some(linked) = self.linked()? {
            return linked.layout_stats(columns, context);
        }
        let fields = WantedField::all_of(&self.table_schema.schema, columns);
        let files = self.files_for(&fields, &context.traffic.metadata)?;
        let groups = vec![files.columns.layout_stats(&fields, self.stored_rows())?];
        // A data file has a random name, and is never changed.
        let names: Vec<_> = self.entry.files.iter().map(|file| file.path.as_str()).collect();
        Ok(LayoutStats { identity: names.join("\n").into(), groups })
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        match self.linked_rows() {
            Some(linked) => linked.part_ranges(),
            None => part_ranges(self.stored_rows(), self.bytes()),
        }
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        if let Some(linked) = self.linked_rows() {
            return linked.clone().part(rows, context);
        }
        Arc::new(FragmentPart { fragment: self, rows, context, failure: OnceLock::new() })
    }

    fn summary(&self, detail: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        if let Some(linked) = self.linked()? {
            return linked.summary(detail, context);
        }
        self.summarize_files(detail, &context.traffic.metadata)
            .map_err(|e| e.with_file(self.name()))
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        self.check_files(context)
    }
}

struct FragmentPart {
    fragment: Arc<TableFragment>,
    rows: Range<usize>,
    context: Arc<ScanContext>,
    /// Why a file could not be opened, so that it is not tried again for every column.
    failure: OnceLock<Error>,
}

impl FragmentPart {
    fn files_for(&self, fields: &[WantedField]) -> Result<Arc<OpenFiles>> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let files = self.fragment.files_for(fields, &self.context.traffic.metadata);
        files.map_err(|error| self.failure.get_or_init(|| self.placed(error)).clone())
    }

    fn placed(&self, error: Error) -> Error {
        error.with_file(self.fragment.name())
    }
}

impl Part for FragmentPart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        let field = WantedField::of(&self.fragment.table_schema.schema, column);
        let files = self.files_for(&[field]);
        files.map_or(0, |files| files.columns.decoded_bytes(field, self.rows.clone()))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let fields = WantedField::all_of(&self.fragment.table_schema.schema, columns);
        let files = self.files_for(&fields)?;
        let readers = files.columns.readers(&fields, self.rows.start, selection, &self.context);
        readers.map_err(|error| self.placed(error))
    }
}
