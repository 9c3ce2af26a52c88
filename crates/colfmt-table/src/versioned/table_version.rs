//! One version of a table, open for reading.

use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use colfmt_common::url::split_url;
use colfmt_common::{Error, ErrorKind, Result, ensure};
use colfmt_lance::{FileVersion, Schema};
use colfmt_scan::snapshot::Snapshot;

use super::bases::Bases;
use super::fragment::{Entry, TableFragment};
use super::manifest::ManifestFile;
use super::messages::{Fragment, Manifest};
use super::row_ids::LiveRows;
use super::store::{TableStore, check_inside, if_found};
use super::support::{Access, LINKED_FILES, check_flags};
use super::table_schema::TableSchema;
use super::versions::Versions;
use super::{deletions, tags};
use crate::version::Version;

/// A version whose manifest has been read and checked. Cloning is cheap.
#[derive(Clone)]
pub struct TableVersion {
    pub(super) file: Arc<ManifestFile>,
    pub(super) table_schema: Arc<TableSchema>,
    fragments: Arc<[Arc<TableFragment>]>,
    snapshot: Arc<Snapshot>,
    pub(super) live_rows: Arc<OnceLock<LiveRows>>,
}

impl TableStore {
    /// Opens a version.
    pub fn snapshot(&self, version: &Version) -> Result<TableVersion> {
        self.snapshot_if_table(version)?.ok_or_else(|| self.not_a_table())
    }

    /// Opens a version, unless no table is here.
    pub fn snapshot_if_table(&self, version: &Version) -> Result<Option<TableVersion>> {
        let mut versions = self.newest_versions()?;
        while !versions.numbers.is_empty() {
            let number = match self.find(version, &versions)? {
                (Some(branch), number) => {
                    // Not by `snapshot`, which would take a number that is too high for a tag.
                    let branch = self.on_branch(&branch)?;
                    let file = ManifestFile::read(&branch, &branch.newest_versions()?, number)?;
                    return TableVersion::new(&branch, file).map(Some);
                }
                (None, number) => number,
            };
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

    /// The number of `version`, which is of this branch, and one of `versions` if those reach it.
    pub(super) fn resolve(&self, version: &Version, versions: &Versions) -> Result<u64> {
        match self.find(version, versions)? {
            (None, number) => Ok(number),
            (Some(branch), _) => {
                Err(Error::invalid(format_args!("that tag is on the branch {branch:?}"))
                    .with_file(self))
            }
        }
    }

    /// The number of `version`, and its branch if a tag leads to another.
    fn find(&self, version: &Version, versions: &Versions) -> Result<(Option<String>, u64)> {
        let latest = *versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let (other_branch, number) = match version {
            Version::Latest => (None, latest),
            // pylance allows tags of digits, such as a date.
            Version::Number(number) if *number > latest => {
                if_found(tags::resolve(self, &number.to_string()))?.unwrap_or((None, *number))
            }
            Version::Number(number) => (None, *number),
            Version::Tag(name) => match (tags::resolve(self, name), name.parse()) {
                (Err(error), Ok(number)) if error.kind() == ErrorKind::NotFound => (None, number),
                (tagged, _) => tagged?,
            },
        };
        if other_branch.is_none() && versions.reaches(number) && !versions.contains(number) {
            return Err(self.no_such_version(number, versions));
        }
        Ok((other_branch, number))
    }

    pub(super) fn no_such_version(&self, number: u64, versions: &Versions) -> Error {
        let latest = versions.numbers.last().copied().unwrap_or(0);
        let cause = match ((1..latest).contains(&number), self.branch()) {
            (true, None) => format!("version {number} has been cleaned up"),
            (true, Some(_)) => {
                format!("version {number} is before the branch, or has been cleaned up")
            }
            (false, _) => format!("there is no version {number}; the latest is {latest}"),
        };
        Error::new(ErrorKind::NotFound, cause).with_file(self)
    }
}

impl TableVersion {
    /// The state before a table's first version.
    pub(super) fn empty(store: &TableStore) -> Result<Self> {
        match store.branch() {
            Some(_) => Err(store.not_a_table()),
            None => Self::new(store, ManifestFile::default()),
        }
    }

    pub(super) fn new(store: &TableStore, mut file: ManifestFile) -> Result<Self> {
        let mut store = store.as_branch(file.manifest.branch.as_deref())?;
        store.bases = Bases::of(&store, &file.manifest);
        let schema = check(&store, &mut file.manifest);
        let table_schema =
            TableSchema::linked(&store, file.placed(schema)?, file.manifest.link.as_ref());
        let file = Arc::new(file);
        let open = |at| TableFragment::of(table_schema.clone(), Entry::Listed(file.clone(), at));
        let fragments: Arc<[_]> = (0..file.manifest.fragments.len()).map(open).collect();
        let snapshot =
            table_schema.snapshot_of(fragments.iter().map(TableFragment::without_deleted))?;
        Ok(Self { file, table_schema, fragments, snapshot, live_rows: Arc::default() })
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
        check_inside(&file.path)?;
        FileVersion::from_numbers(file.major_version, file.minor_version)?;
    }
    if let (0, Some(file)) = (fragment.stored_rows, fragment.files.first()) {
        fragment.stored_rows = super::fragment::open_file(store, file, None)?.rows() as u64;
    }
    // A row's address is its fragment's id and its offset, in 32 bits each.
    ensure!(fragment.id <= u32::MAX.into(), "its id is out of range");
    ensure!(fragment.stored_rows <= u32::MAX.into(), "it claims {} rows", fragment.stored_rows);
    if let Some(mut file) = fragment.deletions.clone() {
        file.path(fragment.id)?;
        if file.rows == 0 {
            file.rows = deletions::read(store, fragment)?.len();
        }
        ensure!(file.rows <= fragment.stored_rows, "it claims more deletions than it has rows");
        fragment.deletions = Some(file);
    }
    Ok(())
}
