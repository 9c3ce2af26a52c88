//! Apache Iceberg tables of the format versions 1 to 3, for reading.
//!
//! ```text
//! metadata file -> snapshot -> manifest list -> manifests -> data files and delete files
//!
//! places      which metadata file a folder stands for, and where a moved table's files are
//! metadata    the metadata file
//! schema      its types as Arrow's, with field ids, name mapping and defaults
//! manifest    manifest lists and manifests, which `avro` decodes
//! partition   partition transforms
//! stats       what a file's partition and its column metrics say of its values
//! deletes     the deleted rows of each data file
//! updates     the files that a commit has updated, for linked tables
//! ```

mod avro;
mod deletes;
mod manifest;
mod metadata;
mod partition;
mod places;
mod schema;
mod stats;
mod updates;
mod value;

use std::sync::Arc;

use arrow_schema::{Schema, TimeUnit};
use bytes::Bytes;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Limits, Result};
use colfmt_core::limits::check_limit;
use colfmt_io::Session;
use colfmt_io::storage::Location;

use self::manifest::{Content, Entry, ManifestFile};
use self::metadata::{Snapshot, TableMetadata};
use self::places::Places;
#[cfg(feature = "lance")]
pub(crate) use self::places::check_is_newest;
use self::schema::{SchemaMapper, StructType};
use crate::Version;
use crate::data_file::{
    DataFile, DataFileReader, FileTable, ListedFile, MappedField, TableIdentity,
};
use crate::format::{TableFormat, is_table_file};
use crate::open::threads_for;

/// What the stamp of a table's identity starts with.
pub const STAMP_PREFIX: &str = "iceberg";

/// A table's metadata file, which has been read.
pub struct IcebergTable {
    /// The folder or the file that was named.
    place: Location,
    file: Location,
    metadata: TableMetadata,
    session: Session,
    limits: Limits,
}

impl IcebergTable {
    /// The table whose metadata file or folder is at `place`, if it is either.
    pub fn find(place: &Location, session: &Session, limits: Limits) -> Result<Option<Self>> {
        let path = place.absolute()?;
        let named = match is_table_file(&path) {
            true => Some(place.clone()),
            false => places::current_metadata(place)?,
        };
        let Some(named) = named else { return Ok(None) };
        let metadata = TableMetadata::parse(&read_whole(&named, &limits)?, &limits);
        Ok(Some(Self {
            place: session.locate(path)?,
            file: session.locate(named.absolute()?)?,
            metadata: metadata.map_err(|error| error.with_file(&named))?,
            session: session.clone(),
            limits,
        }))
    }

    /// The current state, a snapshot by its id, or a tag or a branch by its name.
    pub fn open(&self, version: &Version) -> Result<FileTable> {
        let opened = self.metadata.resolve(version).and_then(|(it, schema)| self.list(it, schema));
        opened.map_err(|error| error.with_file(&self.place))
    }

    /// The snapshot `id` with the schema that it had when its identity had this `stamp`.
    pub fn reopen(&self, id: u64, stamp: &str) -> Result<Option<FileTable>> {
        let snapshot = self.metadata.snapshot(id.into());
        let schema = self.metadata.schemas.iter().find(|it| self.stamp(snapshot, it) == stamp);
        schema.map(|it| self.list(snapshot, it)).transpose().map_err(|e| e.with_file(&self.place))
    }

    fn stamp(&self, snapshot: Option<&Snapshot>, schema: &StructType) -> String {
        let id = snapshot.map_or(-1, |snapshot| snapshot.snapshot_id);
        format!(
            "{STAMP_PREFIX} {} {id} {}",
            self.metadata.table_uuid.as_deref().unwrap_or(""),
            schema.schema_id
        )
    }

    fn list(&self, snapshot: Option<&Snapshot>, schema: &StructType) -> Result<FileTable> {
        let mapper = SchemaMapper::new(&self.metadata)?;
        let reader = self.reader(mapper.columns(&schema.fields)?);
        let files = match snapshot {
            Some(snapshot) => self.files(snapshot, &mapper, &reader)?,
            None => Vec::new(),
        };
        let identity = TableIdentity {
            format: TableFormat::Iceberg,
            name: self.place.to_string(),
            place: self.place.absolute()?,
            version: snapshot.map_or(0, |snapshot| snapshot.snapshot_id as u64),
            id: self.metadata.table_uuid.clone().unwrap_or_default(),
            stamp: self.stamp(snapshot, schema),
            writer: snapshot.and_then(Snapshot::writer),
        };
        FileTable::new(identity, reader, files)
    }

    /// A reader of data or delete files.
    fn reader(&self, columns: Vec<MappedField>) -> Arc<DataFileReader> {
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        let by_name =
            DataFileReader::new(Arc::new(Schema::new(fields)), &self.session, self.limits);
        // Only files that were imported from Hive have INT96, and its type is `timestamp`.
        Arc::new(DataFileReader { columns, int96_unit: Some(TimeUnit::Microsecond), ..by_name })
    }

    /// The manifests that the manifest `list` names.
    fn manifests(&self, list: &Location) -> Result<Vec<ManifestFile>> {
        manifest::read_list(&read_whole(list, &self.limits)?).map_err(|error| error.with_file(list))
    }

    fn files(
        &self,
        snapshot: &Snapshot,
        mapper: &SchemaMapper,
        reader: &DataFileReader,
    ) -> Result<Vec<ListedFile>> {
        if snapshot.key_id.is_some() {
            return Err(encrypted());
        }
        let places = Places::new(&self.file, snapshot, &self.session)?;
        let manifests = match &snapshot.manifest_list {
            Some(path) => self.manifests(&places.resolve(path)?)?,
            None => {
                snapshot.manifests.iter().flatten().cloned().map(ManifestFile::unlisted).collect()
            }
        };
        let read = |listed: ManifestFile| {
            let file = places.resolve(&listed.path)?;
            let bytes = read_whole(&file, &self.limits)?;
            listed.entries(&bytes, &self.metadata).map_err(|error| error.with_file(&file))
        };
        let entries = map_parallel(manifests, threads_for(self.file.is_remote()), read)?;
        let (mut data, deletes): (Vec<Entry>, _) =
            entries.into_iter().flatten().partition(|entry| entry.content == Content::Data);
        // Writers list the newest manifest first. This way, an append changes no row's number.
        data.sort_by_key(|entry| entry.sequence_number);

        let deleted =
            deletes::Resolver { table: self, mapper, places: &places }.run(&data, &deletes)?;
        let list = |(entry, deleted): (&Entry, _)| {
            let file = data_file(entry, reader, &places)?;
            Ok(ListedFile { file, deleted })
        };
        data.iter().zip(deleted).map(list).collect()
    }
}

/// The data or delete file of `entry`, as one that has the columns of `reader`.
fn data_file(entry: &Entry, reader: &DataFileReader, places: &Places) -> Result<DataFile> {
    let location = places.resolve(&entry.path)?;
    if !entry.format.eq_ignore_ascii_case("parquet") {
        let format = entry.format.to_uppercase();
        let cause =
            format_args!("colfmt reads only Parquet files of an Iceberg table, not {format}");
        return Err(Error::unsupported(cause).with_file(location));
    }
    Ok(DataFile {
        constants: entry
            .partition
            .constants(&reader.columns)
            .map_err(|e| e.with_file(&location))?,
        location,
        size: entry.size,
        rows: entry.rows,
        stats: Some(entry.stats.clone()),
        fingerprint: None,
    })
}

/// A file of metadata, in one request.
fn read_whole(file: &Location, limits: &Limits) -> Result<Bytes> {
    let read = || -> Result<Bytes> {
        let (size, bytes) = file.open()?.read_tail(limits.footer_bytes)?;
        check_limit("the file's size", size as usize, "footer_bytes", limits.footer_bytes)?;
        Ok(bytes)
    };
    read().map_err(|error| error.with_file(file))
}

fn encrypted() -> Error {
    Error::unsupported("the table uses Iceberg's encryption, which colfmt does not read")
}
