//! What a table's sources have now: their columns, and their files with a fingerprint of each.

use std::sync::{Arc, Mutex};

use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use bytes::Bytes;
use colfmt_arrow::read::ParquetFile;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::metadata::RangeIndex;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result, ensure};
use colfmt_io::pattern::Pattern;
use colfmt_io::storage::Location;
use colfmt_scan::fragment::Fragment;
use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use super::bounds::partition_text;
use super::places::Places;
use crate::Version;
use crate::data_file::{DataFileReader, FileTable, Fingerprint, ListedFile, MappedField};
use crate::directory::hive::{self, Partition};
use crate::directory::keys::PartitionKey;
use crate::directory::listing::{is_named_parquet, list, outer_partitions};
use crate::format::TableFormat;
use crate::open::untyped::SchemaSource;
use crate::open::{Found, OpenSettings, Opener, Retyping, UnitedColumns, threads_for};
use crate::versioned::deletions::to_offsets;
use crate::versioned::link_messages::{Link, LinkedFile, Source};
use crate::versioned::table_version::TableVersion;

/// The values of [`Link::format`].
pub(super) const PARQUET: &str = "parquet";
pub(super) const DELTA: &str = "delta";
pub(super) const ICEBERG: &str = "iceberg";

#[derive(Default)]
pub(super) struct Survey {
    pub format: &'static str,
    /// `None` if no source has a file.
    pub columns: Option<(SchemaRef, Vec<MappedField>)>,
    pub numeric_keys: Vec<String>,
    /// Empty for a folder.
    pub table_id: String,
    /// Delta Lake's version, or Iceberg's snapshot id.
    pub source_version: Option<u64>,
    pub ignores_case: bool,
    pub int96_unit: Option<TimeUnit>,
    /// Each once, and only those that have rows.
    pub files: Vec<SourceFile>,
    /// The paths of the sources that have no file, each with why.
    pub missing: Vec<(String, Error)>,
}

pub(super) struct SourceFile {
    pub path: String,
    pub location: Location,
    pub size: u64,
    pub fingerprint: Fingerprint,
    pub rows: u64,
    /// By the source's name for the column.
    pub partition: Vec<(String, Option<Bytes>)>,
    /// The rows that the source has deleted.
    pub deleted: RoaringBitmap,
    /// Its footer, unless the table knew that, until its bounds are taken.
    pub opened: Mutex<Option<Arc<ParquetFile>>>,
}

enum Listing {
    Table(Arc<FileTable>),
    Files(Vec<(Location, Partition)>),
    Missing(Error),
}

pub(super) struct Surveyor<'a> {
    pub table: &'a TableVersion,
    pub places: &'a Places,
    pub opener: Opener,
}

impl Surveyor<'_> {
    pub fn survey(&self, sources: &[Source]) -> Result<Survey> {
        let locations = sources.iter().map(|source| self.places.locate(&source.path));
        let locations = locations.collect::<Result<Vec<_>>>()?;
        let absolute = locations.iter().map(Location::absolute).collect::<Result<Vec<_>>>()?;
        let threads = threads_for(locations.iter().any(Location::is_remote));
        let named = sources.iter().zip(locations).collect();
        let listings = map_parallel(named, threads, |(source, at)| match self.list(source, at) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Listing::Missing(error)),
            outcome => outcome,
        })?;
        let outer = outer_partitions(absolute.iter().map(AsRef::as_ref));
        let (mut files, mut missing) = (Vec::new(), Vec::new());
        for ((listing, source), outer) in listings.into_iter().zip(sources).zip(outer) {
            match listing {
                Listing::Table(table) if sources.len() == 1 => return self.of_table(&table),
                Listing::Table(table) => {
                    let cause = format_args!("{} must be the only source", table.identity.format);
                    return Err(Error::invalid(cause).with_file(&table.identity.name));
                }
                Listing::Files(mut found) => {
                    found.iter_mut().for_each(|(_, keys)| _ = hive::prepend(&outer, keys));
                    files.append(&mut found);
                }
                Listing::Missing(error) => missing.push((source.path.clone(), error)),
            }
        }
        if files.is_empty() {
            return Ok(Survey { missing, ..Survey::default() });
        }
        if self.opener.settings.version != Version::Latest {
            return Err(Error::invalid(
                "only a Delta Lake or an Iceberg table has versions to link",
            ));
        }
        Ok(Survey { missing, ..self.of_files(files, threads)? })
    }

    fn list(&self, source: &Source, location: Location) -> Result<Listing> {
        if !source.glob.is_empty() {
            let files = list(&location, &Pattern::new(&source.glob)?)?;
            if files.is_empty() {
                let cause = "no file has this name or matches it";
                return Err(
                    Error::new(ErrorKind::NotFound, cause).with_file(location.join(&source.glob))
                );
            }
            let files = files.into_iter().map(|file| (file.location, hive::parse(&file.name)));
            return Ok(Listing::Files(files.collect()));
        }
        // The opener would read its footer, and so that would be read twice.
        if is_named_parquet(&source.path) && location.is_file()? {
            return Ok(Listing::Files(vec![(location, Partition::new())]));
        }
        let mut files = Vec::new();
        for found in self.opener.find(&location.absolute()?)? {
            files.push(match found {
                Found::Open(_) => (location.clone(), Partition::new()),
                Found::Listed(file) => (file.location, hive::parse(&file.name)),
                Found::Table(table) => {
                    let cause = "only Parquet files, Delta Lake and Iceberg tables can be linked";
                    let refusal = || Error::invalid(cause).with_file(&location);
                    return table.files().cloned().map(Listing::Table).ok_or_else(refusal);
                }
            });
        }
        Ok(Listing::Files(files))
    }

    fn link(&self) -> Option<&Link> {
        self.table.manifest().link.as_ref()
    }

    /// The files that the table links or has released, by path.
    fn known(&self) -> HashMap<&str, &LinkedFile> {
        let linked = self.table.manifest().fragments.iter().filter_map(|it| it.link.as_deref());
        let released = self.link().into_iter().flat_map(|link| &link.released).map(|it| &it.file);
        released.chain(linked).map(|it| (&*it.path, it)).collect()
    }

    /// Every footer is read, since nothing else shows for sure that a file is as it was.
    fn of_files(&self, mut listed: Vec<(Location, Partition)>, threads: usize) -> Result<Survey> {
        let OpenSettings { session, limits, int96_unit, .. } = &self.opener.settings;
        let reader = DataFileReader {
            int96_unit: *int96_unit,
            advice: "only whole Parquet files can be linked".to_owned(),
            ..DataFileReader::new(Arc::new(arrow_schema::Schema::empty()), session, *limits)
        };
        let known = self.known();
        let mut seen = HashSet::default();
        listed.retain(|(location, _)| seen.insert(location.to_string()));
        let keys = PartitionKey::all(listed.iter().map(|(_, partition)| partition));
        let opened = map_parallel(listed, threads, |(location, partition)| {
            let (mut file, opened) = self.open(&reader, location, &known)?;
            let mut schema = opened.schema().clone();
            if let Some(index) = RangeIndex::of(&schema)
                && index.rows() == opened.stored_rows()
                && partition.iter().all(|(key, _)| key != index.column())
            {
                schema = index.add_column(&schema);
            }
            // As in the folder, a column that the file has goes before its folder's name.
            let constants = partition.into_iter().filter(|(key, _)| schema.index_of(key).is_err());
            file.partition = constants.map(|(key, text)| (key, text.map(Bytes::from))).collect();
            let name = opened.name().to_owned();
            Ok((file, SchemaSource { name, schema, fragments: Some(vec![opened]) }))
        })?;
        let (mut files, schemas): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        files.retain(|file| file.rows > 0);
        let retyping = self.stated_types(&schemas, &keys);
        let UnitedColumns { schema, numeric_keys } =
            UnitedColumns::new(schemas, &keys, &retyping, threads)?;
        let mapped = schema.fields().iter().map(MappedField::by_name).collect();
        let columns = Some((schema, mapped));
        Ok(Survey {
            format: PARQUET,
            columns,
            numeric_keys,
            files,
            int96_unit: *int96_unit,
            ..Survey::default()
        })
    }

    /// The user's types. Beside those, a partition key keeps the type that it has in the table for
    /// as long as that fits, and files need not agree on a column whose type is not followed.
    fn stated_types(&self, files: &[SchemaSource], keys: &[PartitionKey]) -> Retyping {
        let mut retyping = self.opener.settings.retyping.clone();
        let fields = self.table.schema().fields.iter().map(|field| field.id);
        let fields: HashMap<_, _> = fields.zip(self.table.arrow_schema().fields()).collect();
        for column in self.link().iter().flat_map(|link| &link.columns) {
            let is_stored = || files.iter().any(|file| file.schema.index_of(&column.name).is_ok());
            let key = keys.iter().find(|key| key.name == column.name);
            let stated = match (fields.get(&column.field).filter(|_| !column.is_cast), key) {
                (None, _) if key.is_some() || is_stored() => Field::new("", DataType::Utf8, true),
                (Some(field), Some(key))
                    if key.check(field.data_type()).is_ok() && !is_stored() =>
                {
                    Field::clone(field)
                }
                _ => continue,
            };
            retyping.types.insert(column.name.clone(), stated);
        }
        retyping
    }

    /// Only the footers of new files are read, since such a table never changes a file.
    fn of_table(&self, table: &FileTable) -> Result<Survey> {
        let known = self.known();
        let describe = |ListedFile { file, deleted }: &ListedFile| {
            let (location, size, rows) = (file.location.clone(), file.size, file.rows as u64);
            let path = self.places.path_of(&location)?;
            let mut found = match known.get(&*path).filter(|known| known.size == size) {
                Some(known) => {
                    let fingerprint = known.fingerprint();
                    let (partition, deleted, opened) = Default::default();
                    SourceFile {
                        path,
                        location,
                        size,
                        fingerprint,
                        rows,
                        partition,
                        deleted,
                        opened,
                    }
                }
                None => self.open(&table.reader, location, &known)?.0,
            };
            found.fingerprint.place = None;
            ensure!(found.rows == rows, "it has {} rows, but its table says {rows}", found.rows);
            for (field, value) in &file.constants {
                let text = partition_text(value).map_err(|error| error.with_column(field.name()));
                found.partition.push((field.name().clone(), text?));
            }
            if let Some(deleted) = deleted {
                check_interrupt()?;
                found.deleted = to_offsets(&deleted.live(file.rows)?.complement());
            }
            Ok(found)
        };
        let threads = threads_for(table.files.iter().any(|it| it.file.location.is_remote()));
        let listed = table.files.iter().filter(|it| it.file.rows > 0).collect();
        let files = map_parallel(listed, threads, |listed| {
            describe(listed).map_err(|error: Error| error.with_file(&listed.file.location))
        })?;
        let mut paths = HashSet::default();
        if let Some(twice) = files.iter().find(|file| !paths.insert(&file.path)) {
            let cause = "its table lists it twice, which a link cannot follow";
            return Err(Error::unsupported(cause).with_file(&twice.location));
        }
        let DataFileReader { schema, columns, ignores_case, int96_unit, .. } = &*table.reader;
        let mut schema = schema.clone();
        self.opener.settings.retyping.apply([&mut schema].into_iter(), [].into_iter())?;
        Ok(Survey {
            format: if table.identity.format == TableFormat::Delta { DELTA } else { ICEBERG },
            columns: Some((schema, columns.clone())),
            numeric_keys: Vec::new(),
            table_id: table.identity.id.clone(),
            source_version: Some(table.identity.version),
            ignores_case: *ignores_case,
            int96_unit: *int96_unit,
            files,
            missing: Vec::new(),
        })
    }

    fn open(
        &self,
        reader: &DataFileReader,
        location: Location,
        known: &HashMap<&str, &LinkedFile>,
    ) -> Result<(SourceFile, Arc<ParquetFile>)> {
        check_interrupt()?;
        let path = self.places.path_of(&location)?;
        let known = known.get(&*path).map(|known| known.fingerprint());
        let (opened, fingerprint) = reader.identify(&location, known, &self.opener.counter)?;
        let opened = Arc::new(opened);
        let rows = opened.stored_rows() as u64;
        if rows > u32::MAX.into() {
            let cause = "a linked file can have at most 4,294,967,295 rows";
            return Err(Error::new(ErrorKind::Limit, cause).with_file(location));
        }
        let file = SourceFile {
            path,
            location,
            size: opened.input().size(),
            fingerprint,
            rows,
            partition: Vec::new(),
            deleted: RoaringBitmap::new(),
            opened: Some(opened.clone()).into(),
        };
        Ok((file, opened))
    }
}
