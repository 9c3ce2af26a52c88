//! Finds a dataset's files, reads their footers side by side, and unites their schemas.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use colfmt_arrow::ReadOptions;
use colfmt_arrow::internal::ParquetFile;
use colfmt_scan::internal::{
    Cache, Entry, Fragment, Location, Storage, Tally, default_threads, split_url,
};

use super::hive::{self, Partition};
use super::input::Item;
use super::lance::OpenTable;
use super::listing::list;
use super::pattern::Pattern;
use super::unite::unite_fields;
use super::{Contents, Dataset, DatasetInput, Member, OpenOptions};
use crate::threads::map_parallel;
use crate::{Error, ErrorKind, Result, Source};

/// Remote footers are fetched this many at a time.
const REMOTE_OPENS: usize = 32;
const LANCE: &str = ".lance";
pub(super) const NO_VERSIONS: &str = "only one Lance table can be opened by version";

/// What the files of one dataset share while they are opened.
pub(super) struct Opener {
    pub options: OpenOptions,
    pub storage: Storage,
    pub cache: Arc<Cache>,
    pub tally: Tally,
}

pub(super) enum Found {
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
            tally: Tally::default(),
        }
    }

    pub fn open(self, input: DatasetInput) -> Result<Dataset> {
        let name = input.name();
        let threads = threads_for(input.is_remote());
        let found = map_parallel(input.0, threads, |item| self.find_item(item))?;
        self.assemble(name, found.into_iter().flatten().collect(), threads)
    }

    pub fn assemble(self, name: String, found: Vec<Found>, threads: usize) -> Result<Dataset> {
        if self.wants_version() && !matches!(found[..], [Found::Table(_)]) {
            return Err(Error::invalid(NO_VERSIONS).in_file(name));
        }
        let opened = map_parallel(found, threads, |found| match found {
            Found::Open(member) => Ok((vec![member], None)),
            Found::Table(table) => Ok((table.members(), Some(table))),
            Found::Listed(file) => Ok((vec![self.listed(file)?], None)),
        })?;
        let (mut members, mut tables, mut schemas) = (Vec::new(), Vec::new(), Vec::new());
        for (more, table) in opened {
            schemas.extend(match (&table, more.first()) {
                (Some(table), _) => Some((table.name(), table.schema().clone())),
                (_, file) => {
                    file.map(|f| (f.fragment.name().to_owned(), f.fragment.schema().clone()))
                }
            });
            tables.extend(table.map(|table| (members.len(), table)));
            members.extend(more);
        }
        self.options.retyping.apply(schemas.iter_mut().map(|(_, schema)| schema))?;
        let schema = unite(&schemas, &members)?;
        let rows = number_rows(&mut members)?;
        for (first, _) in &mut tables {
            *first = members.get(*first).map_or(rows, |member| member.first_row);
        }
        Ok(self.finish(name, schema, members, tables, rows))
    }

    pub fn finish(
        self,
        name: String,
        schema: SchemaRef,
        members: Vec<Member>,
        tables: Vec<(usize, OpenTable)>,
        rows: usize,
    ) -> Dataset {
        Dataset(Arc::new(Contents {
            name,
            schema,
            members,
            tables,
            rows,
            options: self.options,
            opening: self.tally,
            opening_is_counted: false.into(),
            #[cfg(all(feature = "lance", feature = "vector"))]
            indexes: Default::default(),
        }))
    }

    pub fn find_item(&self, item: Item) -> Result<Vec<Found>> {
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
            return Err(Error::invalid(cause).in_file(file.location));
        }
        self.member(file.location, hive::parse(&file.name))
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
            return Err(Error::new(ErrorKind::NotFound, cause).in_file(location));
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
            let pattern = Pattern::new(glob).map_err(|error| error.in_file(text))?;
            files = list(&self.storage.locate(folder)?, &pattern)?;
            absent = Error::new(ErrorKind::NotFound, "no file has this name or matches it");
        }
        if files.is_empty() {
            return Err(absent.in_file(location));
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
        Ok(Arc::new(ParquetFile::open(source, &options, self.cache.clone(), &self.tally)?))
    }
}

pub(super) fn threads_for(remote: bool) -> usize {
    if remote { REMOTE_OPENS } else { default_threads() }
}

/// The columns of all files, then the partition keys that no file has as a column.
fn unite(schemas: &[(String, SchemaRef)], members: &[Member]) -> Result<SchemaRef> {
    let (_, schema) =
        schemas.first().ok_or_else(|| Error::invalid("a dataset needs at least one file"))?;
    let mut fields = schema.fields().clone();
    for (name, other) in &schemas[1..] {
        if *other.fields() != fields {
            fields =
                unite_fields(&fields, other.fields(), "").map_err(|error| error.in_file(name))?;
        }
    }
    let keys = hive::fields(members.iter().map(|member| &member.partition));
    let keys = keys.into_iter().filter(|key| fields.find(key.name()).is_none()).map(Arc::new);
    let fields: Vec<_> = fields.iter().cloned().chain(keys).collect();
    if **schema.fields() == fields {
        return Ok(schema.clone());
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}

/// Gives each member its first row's number, and returns the count of all.
pub(super) fn number_rows(members: &mut [Member]) -> Result<usize> {
    members.iter_mut().try_fold(0_usize, |before, member| {
        member.first_row = before;
        before.checked_add(member.fragment.live_rows()).ok_or_else(|| {
            Error::corrupt("it claims more rows than can be counted")
                .in_file(member.fragment.name())
        })
    })
}
