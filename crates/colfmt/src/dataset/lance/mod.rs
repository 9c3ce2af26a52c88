//! Lance tables and files as the members of a dataset.

mod blobs;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_common::error::changed;
use colfmt_io::storage::Location;
use colfmt_lance::Version;
use colfmt_lance::file::{FileFragment, FileReader};
use colfmt_lance::table::{Folder, Snapshot};
use colfmt_scan::check::Problem;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::summary::TableSummary;

use super::open::{Found, Opener};
use super::{Dataset, Member, OpenOptions};
use crate::{Error, Result, Source};

/// A version of a table.
pub(crate) struct OpenTable(pub Snapshot);

impl OpenTable {
    pub fn name(&self) -> String {
        self.0.folder().to_string()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.0.arrow_schema()
    }

    pub fn members(&self) -> Vec<Member> {
        let fragments = self.0.fragments().iter();
        fragments
            .map(|fragment| Member { is_of_table: true, ..Member::new(fragment.clone()) })
            .collect()
    }

    pub fn summary(&self) -> Result<TableSummary> {
        self.0.summary()
    }

    /// What is wrong with it outside its fragments.
    pub fn problems(&self) -> Vec<Problem> {
        self.0.problems()
    }

    /// What [`Opener::reopen_table`] takes.
    pub fn identity(&self) -> Result<(PathBuf, u64, String)> {
        Ok((self.0.folder().root().absolute()?, self.0.version(), self.0.stamp()))
    }
}

impl Opener {
    /// The wanted version of the table at `location`, if there is a table.
    pub(super) fn table(&self, location: &Location) -> Result<Option<OpenTable>> {
        let version = self.folder(location)?.snapshot_if_table(&self.options.version)?;
        Ok(version.map(OpenTable))
    }

    pub(super) fn reopen_table(
        &self,
        place: &Path,
        version: u64,
        stamp: &str,
    ) -> Result<OpenTable> {
        let version = self.folder(&self.storage.locate(place)?)?.snapshot(&version.into())?;
        match version.stamp() == stamp {
            true => Ok(OpenTable(version)),
            false => Err(Error::from(changed()).with_file(version.folder())),
        }
    }

    /// A data file on its own, with any rows that its table has deleted.
    pub(super) fn lance_file(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Fragment>> {
        let file =
            FileReader::open(source, self.cache.clone(), self.options.limits, &self.counter)?;
        Ok(Arc::new(FileFragment::new(Arc::new(file))))
    }

    pub(super) fn wants_version(&self) -> bool {
        self.options.version != Version::Latest
    }

    fn folder(&self, location: &Location) -> Result<Folder> {
        // Files are opened as they are needed, by when the working directory may have changed.
        let root = self.storage.locate(location.absolute()?)?;
        Ok(Folder::new(root, self.options.limits, self.cache.clone()))
    }
}

impl OpenOptions {
    /// Which version of a Lance table to open: a number or a tag. The default is the latest.
    pub fn version(mut self, version: impl Into<Version>) -> Self {
        self.version = version.into();
        self
    }
}

impl Dataset {
    /// The number of the version, if this is one Lance table.
    pub fn version(&self) -> Option<u64> {
        self.snapshot().map(Snapshot::version)
    }

    /// The version, if this is one Lance table. Its fragments are then the dataset's members.
    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        match &self.0.tables[..] {
            [(_, OpenTable(only))]
                if only.rows() == self.num_rows()
                    && self.0.members.iter().all(|member| member.is_of_table) =>
            {
                Some(only)
            }
            _ => None,
        }
    }
}

pub(crate) fn folder_at(place: &Path, options: &OpenOptions) -> Result<Folder> {
    let opener = Opener::new(options.clone());
    opener.folder(&opener.storage.locate(place)?)
}

pub(crate) fn open_version(version: Snapshot, options: &OpenOptions) -> Result<Dataset> {
    let table = OpenTable(version);
    Opener::new(options.clone()).assemble(table.name(), vec![(Found::Table(table), &Vec::new())], 1)
}
