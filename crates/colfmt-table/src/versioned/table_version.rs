//! One version of a table, open for reading.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_common::url::split_url;
use colfmt_common::{Error, ErrorKind, Result, ensure};
use colfmt_lance::{FileVersion, Schema};
use colfmt_scan::snapshot::Snapshot;

use super::fragment::{Entry, TableFragment};
use super::manifest::ManifestFile;
use super::messages::{Fragment, Manifest};
use super::store::{TableStore, Versions, if_found};
use super::support::{Access, LINKED_FILES, check_flags};
use super::table_schema::TableSchema;
use super::{deletions, tags};
use crate::version::Version;

/// A version whose manifest has been read and checked. Cloning is cheap.
#[derive(Clone)]
pub struct TableVersion {
    pub(super) file: Arc<ManifestFile>,
    pub(super) table_schema: Arc<TableSchema>,
    fragments: Arc<[Arc<TableFragment>]>,
    snapshot: Arc<Snapshot>,
}

impl TableStore {
    /// Opens a version.
    pub fn snapshot(&self, version: &Version) -> Result<TableVersion> {
        self.snapshot_if_table(version)?.ok_or_else(|| self.not_a_table())
    }

    /// Opens a version, unless no table is here.
    pub fn snapshot_if_table(&self, version: &Version) -> Result<Option<TableVersion>> {
        let mut versions = self.versions()?;
        while !versions.numbers.is_empty() {
            let number = self.resolve(version, &versions)?;
            match ManifestFile::read(self, &versions, number) {
                Ok(file) => return TableVersion::new(self, file).map(Some),
                Err(error)
                    if error.kind() == ErrorKind::Corrupt
                        && let [.., older, last] = versions.numbers[..]
                        && last == number =>
                {
                    return Err(error.context(format_args!(
                        "the latest version is damaged (`restore` can go back to version {older})"
                    )));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                // A commit and a cleanup may have come between the listing and the read.
                Err(error) => {
                    versions = self.versions()?;
                    if versions.contains(number) {
                        return Err(error);
                    }
                }
            }
        }
        Ok(None)
    }

    /// The number of `version`, which is one of `versions`.
    pub(super) fn resolve(&self, version: &Version, versions: &Versions) -> Result<u64> {
        let latest = *versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let number = match version {
            Version::Latest => latest,
            // pylance allows tags of digits, such as a date.
            Version::Number(number) if *number > latest => {
                if_found(tags::resolve(self, &number.to_string()))?.unwrap_or(*number)
            }
            Version::Number(number) => *number,
            Version::Tag(name) => match (tags::resolve(self, name), name.parse()) {
                (Err(error), Ok(number)) if error.kind() == ErrorKind::NotFound => number,
                (tagged, _) => tagged?,
            },
        };
        if !versions.contains(number) {
            let cause = match (1..latest).contains(&number) {
                true => format!("version {number} has been cleaned up"),
                false => format!("there is no version {number}; the latest is {latest}"),
            };
            return Err(Error::new(ErrorKind::NotFound, cause).with_file(self));
        }
        Ok(number)
    }
}

impl TableVersion {
    /// The state before a table's first version.
    pub(super) fn empty(store: &TableStore) -> Result<Self> {
        Self::new(store, ManifestFile::default())
    }

    pub(super) fn new(store: &TableStore, mut file: ManifestFile) -> Result<Self> {
        let schema = check(store, &mut file.manifest);
        let table_schema =
            TableSchema::linked(store, file.placed(schema)?, file.manifest.link.as_ref());
        let file = Arc::new(file);
        let open = |at| TableFragment::of(table_schema.clone(), Entry::Listed(file.clone(), at));
        let fragments: Arc<[_]> = (0..file.manifest.fragments.len()).map(open).collect();
        let snapshot =
            table_schema.snapshot_of(fragments.iter().map(TableFragment::without_deleted))?;
        Ok(Self { file, table_schema, fragments, snapshot })
    }

    /// Its live rows, for a scan.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// The table that it is a version of.
    pub fn store(&self) -> &TableStore {
        &self.table_schema.store
    }

    /// Its number.
    pub fn version(&self) -> u64 {
        self.manifest().version
    }

    /// Its fields, with their ids.
    pub fn schema(&self) -> &Schema {
        &self.table_schema.schema
    }

    /// Its columns.
    pub fn arrow_schema(&self) -> &SchemaRef {
        &self.table_schema.arrow
    }

    /// Its fragments, in row order.
    pub fn fragments(&self) -> &[Arc<TableFragment>] {
        &self.fragments
    }

    /// The rows that are not deleted.
    pub fn rows(&self) -> u64 {
        self.manifest().live_rows()
    }

    /// Text that tells it from the same version of a table that was here before.
    pub fn stamp(&self) -> String {
        format!("{:?} {}", self.manifest().timestamp, self.manifest().transaction_file)
    }

    /// The library that committed it, and that library's version.
    pub fn writer(&self) -> Option<String> {
        let writer = self.manifest().writer.as_ref()?;
        Some(format!("{} {}", writer.library, writer.version))
    }

    /// The version of the files that are added to it.
    pub fn file_version(&self) -> Result<FileVersion> {
        let name = self.manifest().data_format.as_ref().map_or("0.1", |format| &format.version);
        self.file.placed(FileVersion::from_name(name))
    }

    /// The URLs of its sources, if it links files in another store than its own.
    pub fn source_urls(&self) -> Vec<String> {
        let sources = self.manifest().link.iter().flat_map(|link| &link.sources);
        sources
            .map(|it| it.path.clone())
            .filter(|path| split_url(path.as_ref()).is_some())
            .collect()
    }

    pub(super) fn manifest(&self) -> &Manifest {
        &self.file.manifest
    }
}

/// Checks what reading relies on, and fills in the counts that the writer left out.
fn check(store: &TableStore, manifest: &mut Manifest) -> Result<Schema> {
    check_flags(manifest.reader_flags, Access::Read)?;
    if let Some(format) = manifest.data_format.as_ref().filter(|format| format.name != "lance") {
        return Err(Error::unsupported(format_args!("data files of the format {:?}", format.name)));
    }
    let ascending = manifest.fragments.is_sorted_by(|a, b| a.id < b.id);
    ensure!(ascending, "the ids of its fragments do not ascend");
    if manifest.reader_flags & LINKED_FILES != 0 || manifest.linked_fragments().next().is_some() {
        ensure!(manifest.link.is_some(), "it has linked files, but does not say of what source");
    }
    for fragment in &mut manifest.fragments {
        let id = fragment.id;
        check_fragment(store, fragment).map_err(|error| error.context(format!("fragment {id}")))?;
    }
    Schema::from_messages(&manifest.fields, manifest.schema_metadata.clone(), &store.limits)
}

fn check_fragment(store: &TableStore, fragment: &mut Fragment) -> Result<()> {
    for file in &fragment.files {
        file.full_path()?;
        FileVersion::from_numbers(file.major_version, file.minor_version)?;
    }
    if let (0, Some(file)) = (fragment.stored_rows, fragment.files.first()) {
        fragment.stored_rows = super::fragment::open_file(store, file, None)?.rows() as u64;
    }
    // A row's address is its fragment's id and its offset, in 32 bits each.
    ensure!(fragment.id <= u32::MAX.into(), "its id is out of range");
    ensure!(fragment.stored_rows <= u32::MAX.into(), "it claims {} rows", fragment.stored_rows);
    if let Some(mut file) = fragment.deletions {
        fragment.deletion_path()?;
        if file.rows == 0 {
            file.rows = deletions::read(store, fragment)?.len();
            fragment.deletions = Some(file);
        }
        ensure!(file.rows <= fragment.stored_rows, "it claims more deletions than it has rows");
    }
    Ok(())
}
