//! The kinds of table, and a version of any of them.
//!
//! A table's folder holds more files than are theirs now: only their metadata says which count.

use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "delta")]
use colfmt_common::format::Format;
use colfmt_io::Session;
use colfmt_io::storage::{Entry, Location};
use colfmt_scan::check::Problem;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use colfmt_scan::summary::TableSummary;

use crate::Version;
use crate::data_file::FileTable;
#[cfg(feature = "delta")]
use crate::delta::DeltaStore;
#[cfg(feature = "iceberg")]
use crate::iceberg::{self, IcebergTable};
#[cfg(feature = "lance")]
use crate::versioned::{TableStore, TableVersion};

use colfmt_common::{Limits, Result};

/// A kind of table. None is ever read as a plain folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum TableFormat {
    /// Delta Lake.
    #[strum(to_string = "a Delta Lake table")]
    Delta,
    /// Apache Iceberg.
    #[strum(to_string = "an Iceberg table")]
    Iceberg,
    /// Apache Hudi.
    #[strum(to_string = "a Hudi table")]
    Hudi,
    /// Lance.
    #[strum(to_string = "a Lance table")]
    Lance,
}

impl TableFormat {
    /// Each with the folder in which a table keeps its metadata.
    pub const ALL: [(Self, &str); 4] = [
        (Self::Delta, "_delta_log"),
        (Self::Iceberg, "metadata"),
        (Self::Hudi, ".hoodie"),
        (Self::Lance, "_versions"),
    ];

    /// Whether a table of some kind has a folder of this name.
    pub fn is_metadata_folder(name: &str) -> bool {
        Self::ALL.iter().any(|(_, folder)| *folder == name)
    }

    /// The format of the table at `root`, if its child `name` is the metadata of one.
    pub fn by_child(root: &Location, name: &str) -> Result<Option<Self>> {
        let Some(&(format, _)) = Self::ALL.iter().find(|(_, folder)| *folder == name) else {
            return Ok(None);
        };
        // These two are names that any folder might have.
        let is_metadata: fn(&Entry) -> bool = match format {
            Self::Iceberg => |file| is_of_iceberg(&file.name),
            Self::Lance => |file| file.name.ends_with(".manifest"),
            Self::Delta | Self::Hudi => return Ok(Some(format)),
        };
        Ok(root.join(name).list()?.iter().any(is_metadata).then_some(format))
    }
}

/// The `v3` of `v3.metadata.json`, if `name` ends as an Iceberg metadata file does. It may have
/// `.gz` before or after that ending.
pub(crate) fn iceberg_metadata_stem(name: &str) -> Option<&str> {
    Some(name.trim_end_matches(".gz").strip_suffix(".metadata.json")?.trim_end_matches(".gz"))
}

/// Whether only an Iceberg table has such a file in its metadata folder: `v3.metadata.json`,
/// `00003-<uuid>.metadata.json`, or a manifest list.
pub(crate) fn is_of_iceberg(name: &str) -> bool {
    let is_numbered = name.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    iceberg_metadata_stem(name).is_some() && is_numbered
        || name.starts_with("snap-") && name.ends_with(".avro")
}

/// Whether the file at `place` stands for a whole table, as Iceberg's metadata file does.
pub fn is_table_file(place: &Path) -> bool {
    let name = place.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_in_metadata_folder = place.parent().is_some_and(|folder| folder.ends_with("metadata"));
    iceberg_metadata_stem(name).is_some() && (is_in_metadata_folder || is_of_iceberg(name))
}

/// Where its name says otherwise, a store is spared the question.
#[cfg(feature = "delta")]
fn may_be_delta(root: &Location) -> Result<bool> {
    let place = root.absolute()?;
    let is_lance = root.is_remote() && Format::of_name(&place) == Some(Format::Lance);
    Ok(!is_lance && !is_table_file(&place))
}

/// One version of a table, with a variant for each format that this build reads.
#[derive(Clone)]
pub enum Table {
    /// Of a Lance table.
    #[cfg(feature = "lance")]
    Lance(TableVersion),
    /// Of a table whose metadata lists Parquet files.
    Files(Arc<FileTable>),
}

impl Table {
    /// That `version` of the table at `root`, if there is a table. That is its folder, or a
    /// [table file](is_table_file).
    #[cfg_attr(
        not(any(feature = "delta", feature = "iceberg", feature = "lance")),
        expect(unused_variables)
    )]
    pub fn open(
        root: &Location,
        version: &Version,
        session: &Session,
        limits: Limits,
    ) -> Result<Option<Self>> {
        // It goes first, since it may also keep metadata for Iceberg, which lags behind.
        #[cfg(feature = "delta")]
        if may_be_delta(root)?
            && let Some(table) = DeltaStore::new(root, session, limits)?.open(version)?
        {
            return Ok(Some(Self::Files(Arc::new(table))));
        }
        #[cfg(feature = "lance")]
        if !is_table_file(&root.absolute()?)
            && let Some(table) =
                TableStore::at(root, session, limits)?.snapshot_if_table(version)?
        {
            return Ok(Some(Self::Lance(table)));
        }
        #[cfg(feature = "iceberg")]
        if let Some(table) = IcebergTable::find(root, session, limits)? {
            return Ok(Some(Self::Files(Arc::new(table.open(version)?))));
        }
        #[cfg(not(feature = "iceberg"))]
        if is_table_file(&root.absolute()?) {
            let cause = "reading Iceberg needs colfmt's `iceberg` feature";
            return Err(colfmt_common::Error::unsupported(cause).with_file(root));
        }
        #[cfg(not(feature = "lance"))]
        if TableFormat::by_child(root, "_versions")?.is_some() {
            return Err(needs_lance(root));
        }
        Ok(None)
    }

    /// [`Self::open`] on a `branch`, which only a Lance table has.
    #[cfg_attr(not(feature = "lance"), expect(unused_variables))]
    pub fn open_branch(
        root: &Location,
        branch: &str,
        version: &Version,
        session: &Session,
        limits: Limits,
    ) -> Result<Option<Self>> {
        #[cfg(feature = "lance")]
        {
            let table = TableStore::at(root, session, limits)?;
            let store = table.on_branch(branch)?;
            if let Some(found) = store.snapshot_if_table(version)? {
                return store.check_branch_exists().map(|()| Some(Self::Lance(found)));
            } else if table.is_table()? {
                return Err(store.not_a_table());
            }
        }
        let Some(_) = Self::open(root, &Version::Latest, session, limits)? else { return Ok(None) };
        let cause = "only a Lance table is opened by branch; an Iceberg branch is a version";
        Err(colfmt_common::Error::invalid(cause).with_file(root))
    }

    /// The `version` of the table at `root` whose [identity](Self::identity) had this `stamp`, if
    /// it is still there.
    pub fn reopen(
        root: &Location,
        version: u64,
        stamp: &str,
        session: &Session,
        limits: Limits,
    ) -> Result<Option<Self>> {
        // Its number alone does not say which schema an Iceberg snapshot was read with.
        #[cfg(feature = "iceberg")]
        if stamp.starts_with(iceberg::STAMP_PREFIX)
            && let Some(table) = IcebergTable::find(root, session, limits)?
        {
            return Ok(table.reopen(version, stamp)?.map(|table| Self::Files(Arc::new(table))));
        }
        match Self::open(root, &version.into(), session, limits)? {
            Some(table) if table.identity()?.1 == stamp => Ok(Some(table)),
            _ => Ok(None),
        }
    }

    /// The version, if it is of a Lance table.
    #[cfg(feature = "lance")]
    pub fn lance(&self) -> Option<&TableVersion> {
        if let Self::Lance(table) = self { Some(table) } else { None }
    }

    /// Its schema and its list of files, if it is a Delta Lake or an Iceberg table.
    pub fn files(&self) -> Option<&Arc<FileTable>> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(_) => None,
            Self::Files(table) => Some(table),
        }
    }

    /// Its schema and its fragments.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.snapshot(),
            Self::Files(table) => table.snapshot(),
        }
    }

    /// Its fragments, where it has that `position` among the tables of a dataset.
    pub fn entries(&self, position: usize) -> Vec<FragmentEntry> {
        let entries = self.snapshot().fragments.iter().cloned().enumerate();
        entries
            .map(|(own, it)| FragmentEntry { origin: Origin::Table(position, own), ..it })
            .collect()
    }

    /// Its number.
    pub fn version(&self) -> u64 {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.version(),
            Self::Files(table) => table.identity.version,
        }
    }

    /// Its absolute place, and text that tells it from a table that was there before.
    pub fn identity(&self) -> Result<(PathBuf, String)> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => Ok((table.store().root().absolute()?, table.stamp())),
            Self::Files(table) => Ok((table.identity.place.clone(), table.identity.stamp.clone())),
        }
    }

    /// The Parquet files that it lists or links.
    pub fn parquet_files(&self) -> Result<Vec<Location>> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.linked_files(),
            Self::Files(table) => {
                Ok(table.files.iter().map(|it| it.file.location.clone()).collect())
            }
        }
    }

    /// The URLs of the sources that it links in other stores than its own.
    pub fn source_urls(&self) -> Vec<String> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.source_urls(),
            Self::Files(_) => Vec::new(),
        }
    }

    /// What its metadata says beside its fragments.
    pub fn summary(&self) -> Result<TableSummary> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.summary(),
            Self::Files(table) => Ok(table.summary()),
        }
    }

    /// The selected `rows` of a blob column, in the fragment at that position.
    #[cfg(feature = "lance")]
    pub fn blobs(
        &self,
        fragment: usize,
        column: &str,
        rows: &colfmt_scan::selection::Selection,
        context: &Arc<colfmt_scan::context::ScanContext>,
    ) -> Result<Vec<Option<colfmt_lance::Blob>>> {
        let no_blobs = || colfmt_common::Error::invalid("it holds no blobs").with_column(column);
        let table = self.lance().ok_or_else(no_blobs)?;
        table.fragments()[fragment].blobs(column, rows, context)
    }

    /// What is wrong with it outside its fragments.
    pub fn problems(&self) -> Vec<Problem> {
        match self {
            #[cfg(feature = "lance")]
            Self::Lance(table) => table.problems(),
            Self::Files(table) => table.problems(),
        }
    }
}

#[cfg(not(feature = "lance"))]
pub(crate) fn needs_lance(place: impl std::fmt::Display) -> colfmt_common::Error {
    colfmt_common::Error::unsupported("reading Lance needs colfmt's `lance` feature")
        .with_file(place)
}
