//! Finds a dataset's files, reads their footers side by side, and unites their schemas.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use colfmt_arrow::ReadOptions;
use colfmt_arrow::internal::ParquetFile;
use colfmt_scan::internal::{
    Cache, Entry, Fragment, Location, Storage, Tally, default_threads, split_url,
};

use super::hive::{self, Partition};
use super::input::Item;
use super::pattern::Pattern;
use super::unite::unite_fields;
use super::{Contents, Dataset, DatasetInput, Member, OpenOptions};
use crate::threads::map_parallel;
use crate::{Error, ErrorKind, Result, Source};

/// Remote footers are fetched this many at a time.
const REMOTE_OPENS: usize = 32;

/// What the files of one dataset share while they are opened.
pub(super) struct Opener {
    options: OpenOptions,
    pub storage: Storage,
    cache: Arc<Cache>,
    tally: Tally,
}

enum Found {
    Open(Member),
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
        let threads = threads_for(input.0.iter().any(|item| match item {
            Item::Place(place) => split_url(place).is_some(),
            Item::Source(source) => source.is_remote(),
        }));
        let found = map_parallel(input.0, threads, |item| match item {
            Item::Place(place) => self.find(&place),
            Item::Source(source) => Ok(vec![Found::Open(Member::new(self.parquet(source)?))]),
        })?;
        let mut members =
            map_parallel(found.into_iter().flatten().collect(), threads, |found| match found {
                Found::Open(member) => Ok(member),
                Found::Listed(file) => self.member(file.location, hive::parse(&file.name)),
            })?;
        let schema = unite(&members)?;
        let rows = number_rows(&mut members)?;
        Ok(self.finish(name, schema, members, rows))
    }

    pub fn finish(
        self,
        name: String,
        schema: SchemaRef,
        members: Vec<Member>,
        rows: usize,
    ) -> Dataset {
        Dataset(Arc::new(Contents {
            name,
            schema,
            members,
            rows,
            options: self.options,
            opening: self.tally,
            opening_is_counted: false.into(),
        }))
    }

    /// A name is taken as it stands before it is taken as a glob.
    fn find(&self, place: &Path) -> Result<Vec<Found>> {
        let location = self.storage.locate(place)?;
        let text = place.to_str().unwrap_or_default();
        let listable = !matches!(split_url(place), Some(("http" | "https", _)));
        let is_folder = location.as_path().map_or(listable && text.ends_with('/'), Path::is_dir);
        let mut absent = Error::new(ErrorKind::NotFound, "the folder holds no data files");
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
        let member = Member::new(self.parquet(file.clone())?);
        // Settled now, because the working directory may change.
        let place = location.absolute()?;
        Ok(Member { partition, stored: Some((place, file)), ..member })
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

fn list(folder: &Location, pattern: &Pattern) -> Result<Vec<Entry>> {
    let mut files = folder.list_files(|path| pattern.leads_to_match(path))?;
    files.retain(|file| pattern.matches(&file.name));
    Ok(files)
}

/// The columns of all files, then the partition keys that no file has as a column.
fn unite(members: &[Member]) -> Result<SchemaRef> {
    let first =
        members.first().ok_or_else(|| Error::invalid("a dataset needs at least one file"))?;
    let schema = first.fragment.schema();
    let mut fields = schema.fields().clone();
    for Member { fragment, .. } in &members[1..] {
        if *fragment.schema().fields() != fields {
            let united = unite_fields(&fields, fragment.schema().fields(), "");
            fields = united.map_err(|error| error.in_file(fragment.name()))?;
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
