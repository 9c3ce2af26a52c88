//! Finds a dataset's files, and reads their footers side by side.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use colfmt_arrow::ReadOptions;
use colfmt_arrow::read::ParquetFile;
use colfmt_common::threads::{default_threads, map_parallel};
use colfmt_common::url::split_url;
use colfmt_io::cache::Cache;
use colfmt_io::pattern::Pattern;
use colfmt_io::storage::{Entry, Location, Storage};
use colfmt_io::traffic::IoCounter;
use colfmt_scan::fragment::Fragment;

use super::columns::Columns;
use super::hive::{self, Partition};
use super::input::Item;
use super::lance::OpenTable;
use super::listing::{is_named_parquet, list};
use super::retyped::fit;
use super::untyped::Input;
use super::{Contents, Dataset, DatasetInput, Member, OpenOptions};
use crate::{Error, ErrorKind, Result, Source};

/// Remote footers are fetched this many at a time.
const REMOTE_OPENS: usize = 32;
const LANCE: &str = ".lance";
pub(super) const NO_VERSIONS: &str = "only one Lance table can be opened by version";

/// What the files of one dataset share while they are opened.
pub(crate) struct Opener {
    pub options: OpenOptions,
    pub storage: Storage,
    pub cache: Arc<Cache>,
    pub counter: IoCounter,
}

pub(crate) enum Found {
    Open(Member),
    Table(OpenTable),
    Listed(Entry),
}

impl Opener {
    pub fn new(options: OpenOptions) -> Self {
        let cache = Arc::new(Cache::new(options.cache_bytes));
        Self {
            storage: Storage::new(options.storage.clone()),
            options,
            cache,
            counter: IoCounter::default(),
        }
    }

    pub fn open(self, input: DatasetInput) -> Result<Dataset> {
        let name = input.name();
        let threads = threads_for(input.is_remote());
        let outer = input.outer_partitions();
        let found = map_parallel(input.0, threads, |item| self.find_item(item))?;
        let with_keys =
            |(found, outer): (Vec<Found>, _)| found.into_iter().map(move |f| (f, outer));
        self.assemble(name, found.into_iter().zip(&outer).flat_map(with_keys).collect(), threads)
    }

    /// Each of `found` comes with the keys of the folders above the place that it was found by.
    pub fn assemble(
        self,
        name: String,
        found: Vec<(Found, &Partition)>,
        threads: usize,
    ) -> Result<Dataset> {
        if self.wants_version() && !matches!(found[..], [(Found::Table(_), _)]) {
            return Err(Error::invalid(NO_VERSIONS).with_file(name));
        }
        let label = if found.len() > 1 { Member::labelled } else { std::convert::identity };
        let opened = map_parallel(found, threads, |(found, outer)| match found {
            Found::Open(member) => Ok((vec![label(member.below(outer))], None)),
            Found::Table(table) => Ok((table.members(), Some(table))),
            Found::Listed(file) => Ok((vec![label(self.listed(file)?.below(outer))], None)),
        })?;
        let (mut members, mut tables, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for (more, table) in opened {
            let fragments: Vec<_> = more.iter().map(|member| member.fragment.clone()).collect();
            let (name, schema) = match &table {
                Some(table) => (table.name(), table.schema().clone()),
                None => (fragments[0].name().to_owned(), fragments[0].schema().clone()),
            };
            inputs.push(Input { name, schema, fragments: Some(fragments) });
            tables.extend(table.map(|table| (members.len(), table)));
            members.extend(more);
        }
        let columns = Columns::new(inputs, &members, &self.options.retyping, threads)?;
        let rows = number_rows(&mut members)?;
        for (first, _) in &mut tables {
            *first = members.get(*first).map_or(rows, |member| member.first_row);
        }
        Ok(self.finish(name, columns, members, tables, rows))
    }

    pub(super) fn finish(
        self,
        name: String,
        Columns { schema, numeric_keys }: Columns,
        mut members: Vec<Member>,
        tables: Vec<(usize, OpenTable)>,
        rows: usize,
    ) -> Dataset {
        for member in &mut members {
            member.fragment = fit(member.fragment.clone(), &schema, self.options.retyping.cast);
        }
        Dataset(Arc::new(Contents {
            name,
            schema,
            numeric_keys,
            members,
            tables,
            rows,
            options: self.options,
            described: Default::default(),
            opening: self.counter,
            opening_is_counted: false.into(),
            #[cfg(all(feature = "lance", feature = "vector"))]
            indexes: Default::default(),
        }))
    }

    pub(super) fn find_item(&self, item: Item) -> Result<Vec<Found>> {
        match item {
            Item::Place(place) => self.find(&place),
            Item::Memory(file) => Ok(vec![Found::Open(self.in_memory(file)?)]),
            Item::Source(source) => Ok(vec![Found::Open(Member::new(self.parquet(source)?))]),
        }
    }

    /// Opens a file that a folder or a glob has given.
    pub fn listed(&self, file: Entry) -> Result<Member> {
        if file.name.ends_with(LANCE) {
            let cause = "a Lance table is opened by naming its own folder";
            return Err(Error::invalid(cause).with_file(file.location));
        }
        self.member(file.location.clone(), hive::parse(&file.name)).map_err(|error| {
            if error.kind() != ErrorKind::Corrupt || is_named_parquet(&file.name) {
                return error;
            }
            let advice = "move it away, or choose the data files with a glob such as **/*.parquet";
            Error::corrupt(format_args!("{}; {advice}", error.message())).with_file(file.location)
        })
    }

    /// A name is taken as it stands before it is taken as a glob.
    fn find(&self, place: &Path) -> Result<Vec<Found>> {
        let location = self.storage.locate(place)?;
        let text = place.to_str().unwrap_or_default();
        let listable = !matches!(split_url(place), Some(("http" | "https", _)));
        let is_folder = location.as_path().map_or(listable && text.ends_with('/'), Path::is_dir);
        let mut absent = Error::new(ErrorKind::NotFound, "the folder holds no data files");
        // Each question to an object store takes a round trip, so its likely answer goes first.
        let may_be_table = match location.as_path() {
            Some(_) => is_folder,
            None => listable && text.trim_end_matches('/').ends_with(LANCE),
        };
        if may_be_table && let Some(table) = self.table(&location)? {
            return Ok(vec![Found::Table(table)]);
        }
        if is_folder && text.trim_end_matches('/').ends_with(LANCE) {
            let cause = "no version of a Lance table has been committed here";
            return Err(Error::new(ErrorKind::NotFound, cause).with_file(location));
        }
        if !is_folder {
            // Trying it spares an object store the question of what it is.
            match self.member(location.clone(), Partition::new()) {
                Err(error) if error.kind() == ErrorKind::NotFound && listable => absent = error,
                outcome => return Ok(vec![Found::Open(outcome?)]),
            }
        }
        let mut files = if text.is_empty() && !is_folder {
            Vec::new()
        } else {
            list(&location, &Pattern::default())?
        };
        if location.as_path().is_none()
            && !may_be_table
            && (files.is_empty() || files.iter().any(|file| file.name.ends_with(LANCE)))
            && let Some(table) = self.table(&location)?
        {
            return Ok(vec![Found::Table(table)]);
        }
        if let Some((folder, glob)) = Pattern::split(text).filter(|_| files.is_empty()) {
            let pattern = Pattern::new(glob).map_err(|error| error.with_file(text))?;
            files = list(&self.storage.locate(folder)?, &pattern)?;
            absent = Error::new(ErrorKind::NotFound, "no file has this name or matches it");
        }
        if files.is_empty() {
            return Err(absent.with_file(location));
        }
        Ok(files.into_iter().map(Found::Listed).collect())
    }

    pub fn member(&self, location: Location, partition: Partition) -> Result<Member> {
        let file = location.open()?;
        let member = Member::new(match file.name().ends_with(LANCE) {
            true => self.lance_file(file.clone())?,
            false => self.parquet(file.clone())?,
        });
        // Settled now, because the working directory may change.
        let place = location.absolute()?;
        Ok(Member { partition, stored: Some((place, file)), ..member })
    }

    pub fn in_memory(&self, file: Bytes) -> Result<Member> {
        Ok(Member { memory: Some(file.clone()), ..Member::new(self.parquet(Arc::new(file))?) })
    }

    fn parquet(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Fragment>> {
        let mut options = ReadOptions::default().limits(self.options.limits);
        if let Some(unit) = self.options.int96_unit {
            options = options.int96_unit(unit);
        }
        Ok(Arc::new(ParquetFile::open(source, &options, self.cache.clone(), &self.counter)?))
    }
}

/// The dataset of files that a folder has given, for a look at its schema.
pub(crate) fn open_listed(files: &[Entry]) -> Result<Dataset> {
    let (opener, outer) = (Opener::new(OpenOptions::new().cache_bytes(0)), Partition::new());
    let found = files.iter().map(|file| (Found::Listed(file.clone()), &outer)).collect();
    let is_remote = files.first().is_some_and(|file| file.location.as_path().is_none());
    opener.assemble("the folder".to_owned(), found, threads_for(is_remote))
}

pub(crate) fn threads_for(remote: bool) -> usize {
    if remote { REMOTE_OPENS } else { default_threads() }
}

/// Gives each member its first row's number, and returns the count of all.
pub(super) fn number_rows(members: &mut [Member]) -> Result<usize> {
    members.iter_mut().try_fold(0_usize, |before, member| {
        member.first_row = before;
        before.checked_add(member.fragment.live_rows()).ok_or_else(|| {
            Error::corrupt("it claims more rows than can be counted")
                .with_file(member.fragment.name())
        })
    })
}
