//! The files of a dataset, whose footers are read when a scan first needs them.
//!
//! Only a filter on partition keys can do without some footers, so all other datasets are opened
//! at once. A key's type is recorded in the footers, so such a scan first guesses which files it
//! needs, opens one, and then knows.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_schema::{Field, Schema};
use colfmt_common::error::changed;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::metadata::RangeIndex;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_expr::{Column, Filter, Literal, Predicate};
use colfmt_io::storage::Entry;
use colfmt_scan::compose::{with_constants, with_labels, with_types};
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Partition, Snapshot};

use super::columns::UnitedColumns;
use super::input::DatasetInput;
use super::opener::{Found, OpenSettings, Opener, threads_for};
use super::untyped::SchemaSource;
use crate::directory::keys::{self, PartitionKey};
use crate::directory::{hive, split_name};
use crate::format::Table;

/// Files and tables that are read as one, and the snapshot of them all once it is known.
pub struct LazySnapshot {
    name: String,
    opener: Opener,
    inputs: Vec<Input>,
    tables: Vec<Table>,
    keys: Vec<PartitionKey>,
    threads: usize,
    /// The working directory when the files were listed.
    listed_from: PathBuf,
    /// Nothing is read while a cell is being filled: a forked child could wait for that for good.
    complete: OnceLock<Arc<Snapshot>>,
}

enum Input {
    File(Box<File>),
    Table(usize),
}

struct File {
    name: String,
    partition: Partition,
    outer_keys: usize,
    /// What the listing said of it.
    listed: Option<Entry>,
    opened: OnceLock<FragmentEntry>,
}

impl LazySnapshot {
    /// Finds what `input` names.
    pub fn open(input: DatasetInput, settings: OpenSettings) -> Result<Self> {
        let opener = Opener::new(settings);
        let name = input.name();
        let threads = threads_for(input.is_remote());
        let outer = input.outer_partitions();
        let found = map_parallel(input.0, threads, |item| opener.find_item(item))?;
        let with_keys = |(found, outer): (Vec<_>, _)| found.into_iter().map(move |it| (it, outer));
        let found = found.into_iter().zip(&outer).flat_map(with_keys).collect();
        Self::new(name, opener, found, threads)
    }

    /// Files that a folder has given.
    pub fn of_files(files: &[Entry], settings: OpenSettings) -> Result<Self> {
        let outer = Partition::new();
        let found = files.iter().map(|file| (Found::Listed(file.clone()), &outer)).collect();
        let is_remote = files.first().is_some_and(|file| file.location.is_remote());
        Self::new("the folder".to_owned(), Opener::new(settings), found, threads_for(is_remote))
    }

    /// One version of a table.
    pub fn of_table(table: Table, settings: OpenSettings) -> Result<Self> {
        let name = table.snapshot().name.clone();
        Self::new(name, Opener::new(settings), vec![(Found::Table(table), &Partition::new())], 1)
    }

    /// A snapshot that is complete already, some of whose fragments may be of `tables`.
    pub fn of_snapshot(snapshot: Snapshot, tables: Vec<Table>, opener: Opener) -> Self {
        let name = snapshot.name.clone();
        let complete = Arc::new(snapshot).into();
        Self {
            name,
            opener,
            inputs: Vec::new(),
            tables,
            keys: Vec::new(),
            threads: 1,
            listed_from: PathBuf::new(),
            complete,
        }
    }

    /// The same, of no table.
    pub fn without_tables(snapshot: Snapshot, settings: &OpenSettings) -> Self {
        Self::of_snapshot(snapshot, Vec::new(), Opener::new(settings.clone()))
    }

    /// Each of `found` comes with the keys of the folders above the place that it was found by.
    fn new(
        name: String,
        opener: Opener,
        found: Vec<(Found, &Partition)>,
        threads: usize,
    ) -> Result<Self> {
        if !matches!(found[..], [(Found::Table(_), _)]) {
            opener.settings.check_no_table_option().map_err(|error| error.with_file(&name))?;
        }
        let mut tables = Vec::new();
        let mut inputs = Vec::with_capacity(found.len());
        let mut listed_from = None;
        for (found, outer) in found {
            let (name, mut partition, listed, opened) = match found {
                Found::Table(table) => {
                    inputs.push(Input::Table(tables.len()));
                    tables.push(table);
                    continue;
                }
                Found::Open(it) => (it.fragment.name().to_owned(), Vec::new(), None, it.into()),
                Found::Listed(file) => {
                    if listed_from.is_none()
                        && file.location.as_path().is_some_and(Path::is_relative)
                    {
                        listed_from = Some(std::env::current_dir()?);
                    }
                    let name = file.location.to_string();
                    (name, hive::parse(&file.name), Some(file), OnceLock::new())
                }
            };
            let outer_keys = hive::prepend(outer, &mut partition);
            let file = File { name, partition, outer_keys, listed, opened };
            inputs.push(Input::File(Box::new(file)));
        }
        let keys = PartitionKey::all(files(&inputs).map(|file| &file.partition));
        let this = Self {
            name,
            opener,
            inputs,
            tables,
            keys,
            threads,
            listed_from: listed_from.unwrap_or_default(),
            complete: OnceLock::new(),
        };
        if this.keys.is_empty() || this.inputs.len() == 1 || !this.tables.is_empty() {
            this.snapshot()?;
        }
        Ok(this)
    }

    /// What error messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its files are opened with.
    pub fn opener(&self) -> &Opener {
        &self.opener
    }

    /// The names of its fragments, in the order of their rows.
    pub fn file_names(&self) -> Vec<&str> {
        match self.complete.get() {
            Some(all) if let Some(source) = &all.source => source.files(),
            Some(all) => all.fragments.iter().map(|entry| entry.fragment.name()).collect(),
            None => files(&self.inputs).map(|file| file.name.as_str()).collect(),
        }
    }

    /// The absolute paths or URLs of those that are files in storage.
    pub fn file_places(&self) -> Vec<PathBuf> {
        let place = |entry: &FragmentEntry| match &entry.origin {
            Origin::File(place, _) => Some(place.clone()),
            _ => None,
        };
        let own = |file: &File| {
            file.opened.get().map_or_else(|| self.place_of(file.listed.as_ref()?).ok(), place)
        };
        match self.complete.get() {
            Some(all) => all.fragments.iter().filter_map(place).collect(),
            None => files(&self.inputs).filter_map(own).collect(),
        }
    }

    /// The tables that some of its fragments are of.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The table, if it is one and nothing else.
    pub fn only_table(&self) -> Option<&Table> {
        let ([only], Some(all)) = (&self.tables[..], self.complete.get()) else { return None };
        let own = only.snapshot();
        (own.rows == all.rows && own.fragments.len() == all.fragments.len()).then_some(only)
    }

    /// The snapshot of all files, if every footer has been read.
    pub fn known_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.complete.get()
    }

    /// The snapshot of all files.
    pub fn snapshot(&self) -> Result<&Arc<Snapshot>> {
        if let Some(known) = self.complete.get() {
            return Ok(known);
        }
        let all = self.unite(self.inputs.iter().collect())?;
        Ok(self.complete.get_or_init(|| all))
    }

    /// A snapshot that has all rows that match `filter`. It may lack the files that their
    /// partitions rule out, and then has neither their columns nor the dataset's row numbers.
    pub fn snapshot_for(&self, filter: &Filter) -> Result<Arc<Snapshot>> {
        let is_key = |name: &&str| self.keys.iter().any(|key| key.name == *name);
        let on_keys = filter.conjuncts().into_iter().filter(|it| it.columns().iter().all(is_key));
        let on_keys = on_keys.reduce(Filter::and).filter(|_| self.complete.get().is_none());
        match on_keys.map_or(Ok(None), |on_keys| self.prune(&on_keys)) {
            Ok(Some(pruned)) => Ok(pruned),
            // A column that was given a type may be in another file.
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error),
            _ => self.snapshot().cloned(),
        }
    }

    /// What [`Self::snapshot_for`] gave, with the numbers that its rows have among all files.
    pub fn numbered(&self, pruned: &Snapshot) -> Result<Self> {
        let all = self.snapshot()?;
        let mut numbered = pruned.clone();
        let mut rest = all.fragments.iter();
        for entry in &mut numbered.fragments {
            let same = rest.find(|it| it.fragment.name() == entry.fragment.name());
            entry.first_row = same.ok_or_else(changed)?.first_row;
        }
        numbered.rows = all.rows;
        numbered.unopened_files = 0;
        Ok(Self::without_tables(numbered, &self.opener.settings))
    }

    /// The files that `filter` leaves, or one for its columns if it leaves none. `None` means that
    /// the names of their folders cannot tell.
    fn prune(&self, filter: &Filter) -> Result<Option<Arc<Snapshot>>> {
        let guessed: Vec<Field> = self.keys.iter().map(|key| key.field(None)).collect();
        let guess = self.matching(filter, &Schema::new(guessed)).unwrap_or_default();
        let sample = self.unite(vec![guess.first().copied().unwrap_or(&self.inputs[0])])?;
        let Ok(matching) = self.matching(filter, &sample.schema) else { return Ok(None) };
        let pruned = match matching.len() {
            0 => sample.clone(),
            count if count == self.inputs.len() => return Ok(None),
            _ => self.unite(matching)?,
        };
        for key in filter.columns() {
            let field = pruned.schema.field_with_name(key)?;
            let is_stored = pruned.fragments.iter().any(|entry| stores(entry, key));
            if field.data_type() != sample.schema.field_with_name(key)?.data_type()
                || is_stored && !files(&self.inputs).all(|file| is_named_by_partitioner(&file.name))
                || !folders_agree(&pruned, field).unwrap_or(false)
            {
                return Ok(None);
            }
        }
        Ok(Some(pruned))
    }

    /// The files whose partitions match `filter`, where the keys have the types in `schema`.
    fn matching(&self, filter: &Filter, schema: &Schema) -> Result<Vec<&Input>> {
        let is_text = |key: &&PartitionKey| {
            schema.field_with_name(&key.name).is_ok_and(|field| field.data_type().is_string())
        };
        let numeric = self.keys.iter().filter(is_text).filter(|key| key.is_numeric());
        let numeric: Vec<String> = numeric.map(|key| key.name.clone()).collect();
        let limits = &self.opener.settings.limits;
        let predicate = Predicate::bind_with_keys(filter, schema, &numeric, limits)?;
        let fields = filter.columns().into_iter().map(|key| schema.field_with_name(key));
        let fields = fields.collect::<Result<Vec<_>, _>>()?;
        let may_match = |partition: &Partition| -> Result<bool> {
            let values = fields.iter().map(|field| keys::value(partition, field));
            let values = values.collect::<Result<Vec<_>>>()?;
            // A file whose path lacks a key may store it, with any values.
            let value_of = |name: &str| {
                let position = fields.iter().position(|field| field.name() == name);
                position.filter(|_| has_key(partition, name)).map(|at| values[at].clone())
            };
            Ok(predicate.with_constants(value_of)?.constant() != Some(false))
        };
        let all: Vec<_> = self.inputs.iter().zip(files(&self.inputs)).collect();
        let mut matching = Vec::new();
        for folder in all.chunk_by(|(_, a), (_, b)| a.partition == b.partition) {
            if may_match(&folder[0].1.partition)? {
                matching.extend(folder.iter().map(|&(input, _)| input));
            }
        }
        Ok(matching)
    }

    /// Reads the footers of `inputs` side by side, and unites their schemas.
    fn unite(&self, inputs: Vec<&Input>) -> Result<Arc<Snapshot>> {
        let unopened_files = self.inputs.len() - inputs.len();
        let opened = map_parallel(inputs, self.threads, |input| self.open_input(input))?;
        let (sources, entries): (Vec<_>, Vec<Vec<_>>) = opened.into_iter().unzip();
        let OpenSettings { retyping, limits, .. } = &self.opener.settings;
        let columns = UnitedColumns::new(sources, &self.keys, retyping, self.threads)?;
        let fit = |entry| self.opener.fit(entry, &columns.schema);
        let entries = entries.into_iter().flatten().map(fit).collect::<Result<_>>()?;
        let mut snapshot = Snapshot::new(self.name.clone(), columns.schema, entries, *limits)?;
        snapshot.numeric_keys = columns.numeric_keys;
        let of_tables = self.tables.iter().flat_map(|table| &table.snapshot().numeric_keys);
        let is_text = |key: &&String| {
            snapshot.schema.field_with_name(key).is_ok_and(|field| field.data_type().is_string())
        };
        snapshot.numeric_keys.extend(of_tables.filter(is_text).cloned());
        snapshot.unopened_files = unopened_files;
        Ok(Arc::new(snapshot))
    }

    fn open_input(&self, input: &Input) -> Result<(SchemaSource, Vec<FragmentEntry>)> {
        check_interrupt()?;
        let (name, schema, entries) = match input {
            Input::Table(position) => {
                let table = &self.tables[*position];
                let Snapshot { name, schema, .. } = &**table.snapshot();
                (name.clone(), schema.clone(), table.entries(*position))
            }
            Input::File(file) => {
                let mut entry = self.open_file(file)?;
                entry.partition.clone_from(&file.partition);
                entry.outer_keys = file.outer_keys;
                // The rows of several files do not keep their places.
                if self.inputs.len() > 1 {
                    label(&mut entry, |_| true);
                }
                (file.name.clone(), entry.fragment.schema().clone(), vec![entry])
            }
        };
        let fragments = Some(entries.iter().map(|entry| entry.fragment.clone()).collect());
        Ok((SchemaSource { name, schema, fragments }, entries))
    }

    /// The absolute path or URL at which it was listed.
    fn place_of(&self, listed: &Entry) -> Result<PathBuf> {
        match listed.location.as_path() {
            Some(path) => Ok(std::path::absolute(self.listed_from.join(path))?),
            None => listed.location.absolute(),
        }
    }

    fn open_file(&self, file: &File) -> Result<FragmentEntry> {
        if let (None, Some(listed)) = (file.opened.get(), &file.listed) {
            let place = self.place_of(listed)?;
            let mut listed = listed.clone();
            // The working directory may have changed since the listing.
            if listed.location.absolute()? != place {
                listed.location = self.opener.settings.session.locate(&place)?;
            }
            let entry = self.opener.listed(&listed).map_err(|error| match error.kind() {
                ErrorKind::NotFound => Error::from(changed()).with_file(&file.name),
                _ => error,
            })?;
            // Whole seconds are what every kind of listing agrees on.
            let seconds =
                |time: SystemTime| time.duration_since(UNIX_EPOCH).map(|it| it.as_secs()).ok();
            if let Some(found) = entry.file()
                && (found.size()? != listed.size
                    || seconds(found.modified()?) != seconds(listed.modified))
            {
                return Err(Error::from(changed()).with_file(&file.name));
            }
            drop(file.opened.set(entry));
        }
        file.opened.get().cloned().ok_or_else(|| Error::from(changed()).with_file(&file.name))
    }
}

impl Opener {
    /// `entry` as one of a snapshot that has this `schema`: with its casts, the values of its
    /// partition, and its row labels if there is a column for them.
    pub fn fit(&self, mut entry: FragmentEntry, schema: &Schema) -> Result<FragmentEntry> {
        if schema.fields().len() > entry.fragment.schema().fields().len() {
            label(&mut entry, |column| schema.index_of(column).is_ok());
        }
        let stored = with_types(entry.fragment, schema, self.settings.retyping.cast);
        for (key, text) in &entry.partition {
            if text.is_some()
                && stored.schema().index_of(key).is_err()
                && let Some((_, field)) = schema.fields().find(key)
            {
                let value = keys::value(&entry.partition, field);
                let value = value.map_err(|error| error.with_file(stored.name()))?;
                entry.constants.push((field.clone(), value));
            }
        }
        Ok(FragmentEntry { fragment: with_constants(stored, &entry.constants), ..entry })
    }
}

/// Gives a file its named pandas range index as a last column, if that `is_wanted`.
fn label(entry: &mut FragmentEntry, is_wanted: impl Fn(&str) -> bool) {
    if entry.table().is_none()
        && let Some(index) = RangeIndex::of(entry.fragment.schema())
        && index.rows() == entry.fragment.stored_rows()
        && is_wanted(index.column())
        && !has_key(&entry.partition, index.column())
    {
        entry.fragment = with_labels(entry.fragment.clone(), &index);
    }
}

fn files(inputs: &[Input]) -> impl Iterator<Item = &File> {
    inputs
        .iter()
        .filter_map(|input| if let Input::File(file) = input { Some(&**file) } else { None })
}

fn has_key(partition: &Partition, key: &str) -> bool {
    partition.iter().any(|(name, _)| name == key)
}

/// Whether a file has a column of the same name as a key in its path.
fn stores(entry: &FragmentEntry, key: &str) -> bool {
    has_key(&entry.partition, key)
        && entry.fragment.schema().index_of(key).is_ok()
        && entry.constants.iter().all(|(field, _)| field.name() != key)
}

/// Whether it is named as Polars (`00000000.parquet`) and DuckDB (`data_0.parquet`) name the files
/// that they put in folders by a stored column. Other files may hold rows of other folders.
fn is_named_by_partitioner(path: &str) -> bool {
    let stem = split_name(path).1.strip_suffix(".parquet").unwrap_or_default();
    stem.strip_prefix("data_").is_some_and(|number| number.parse::<u32>().is_ok())
        || stem.len() == 8 && stem.starts_with('0') && u32::from_str_radix(stem, 16).is_ok()
}

/// Whether each file that stores the column `key` has only its folder's value in it. Statistics
/// mostly tell.
fn folders_agree(snapshot: &Arc<Snapshot>, key: &Field) -> Result<bool> {
    for entry in snapshot.fragments.iter().filter(|entry| stores(entry, key.name())) {
        let value = keys::value(&entry.partition, key)?;
        let column = Column::named(key.name());
        let filter = match value.logical_null_count() {
            0 => column.eq(Literal::from_array(&value, 0)?),
            _ => column.is_null(),
        };
        let rows = Some(Selection::from_ranges(snapshot.rows, [entry.rows()]));
        let plan =
            Plan::new(snapshot, &ScanOptions { filter: Some(filter), rows, ..<_>::default() })?;
        let context = plan.context();
        if plan.count(&context)? < entry.rows().len() {
            return Ok(false);
        }
    }
    Ok(true)
}
