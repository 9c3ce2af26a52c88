//! Delta Lake tables, as `PROTOCOL.md` of `delta-io/delta` specifies them.
//!
//! ```text
//! log               the files in _delta_log, and those that make up a version
//! actions           what they hold          checkpoint   the same as Parquet
//! state             the actions that count  protocol     the features that colfmt has
//! schema, partition, stats, deletion_vector    the parts of an action, in Arrow's terms
//! write             new files, and their commit
//! ```

mod actions;
mod checkpoint;
mod deletion_vector;
mod log;
mod partition;
mod protocol;
mod schema;
mod state;
mod stats;
mod write;

use std::sync::Arc;

use arrow_schema::TimeUnit;
use colfmt_common::threads::map_parallel;
use colfmt_common::url::percent_decode;
use colfmt_common::{Error, ErrorKind, Limits, Result};
use colfmt_io::Session;
use colfmt_io::storage::Location;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::fragment::Fragment;
use foldhash::HashSet;
pub use write::{DeltaWrite, Replacement};

use self::actions::{Actions, Add, path_key};
use self::log::{LOG, Log, file_of};
use self::partition::PartitionParser;
use self::schema::TableSchema;
use self::state::{Detail, State, read_json};
use self::stats::JsonStats;
use crate::Version;
use crate::data_file::{
    DataFile, DataFileReader, FileTable, ListedFile, TableIdentity, resolve_path,
};
use crate::format::TableFormat;
use crate::open::threads_for;

/// The place of a table, which need not exist, and how it is read.
#[derive(Clone)]
pub struct DeltaStore {
    /// What error messages call it.
    name: String,
    /// Absolute, since the working directory may change before a file is opened.
    root: Location,
    session: Session,
    limits: Limits,
}

impl DeltaStore {
    /// It does no I/O.
    pub fn new(root: &Location, session: &Session, limits: Limits) -> Result<Self> {
        let name = root.to_string();
        let root = if root.is_remote() { root.clone() } else { session.local(root.absolute()?) };
        Ok(Self { name, root, session: session.clone(), limits })
    }

    /// Whether a table is here, or is being made.
    pub fn is_table(&self) -> Result<bool> {
        Ok(!self.root.folders_among(&[LOG])?.is_empty())
    }

    /// That `version`, unless the folder has no log. It reads no data file that has statistics.
    pub fn open(&self, version: &Version) -> Result<Option<FileTable>> {
        let open = || {
            let log = Log::list(&self.root)?;
            if log.is_absent() {
                return Ok(None);
            }
            let state = State::read(self, &log, resolve(version, &log)?, Detail::Files)?;
            self.table_of(state).map(Some)
        };
        open().map_err(|error| error.with_file(&self.name))
    }

    /// The paths of the files from which a commit after `from`, up to `to`, took rows while it added
    /// other files, as an update does. It is `None` if the log does not tell.
    pub fn updated_files(&self, from: u64, to: u64) -> Result<Option<HashSet<String>>> {
        if to < from {
            return Ok(None);
        }
        let versions = (from + 1..=to).collect();
        let updated = map_parallel(versions, threads_for(self.root.is_remote()), |version| {
            let Actions { adds, removes, .. } = read_json(&file_of(&self.root, version, "json"))?;
            let removed: HashSet<_> = removes.iter().map(|it| path_key(&it.path)).collect();
            let adds_others = adds.iter().any(|it| !removed.contains(&path_key(&it.path)));
            Ok(if adds_others { removed } else { HashSet::default() })
        });
        match updated {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => Ok(Some(outcome?.into_iter().flatten().collect())),
        }
    }

    fn table_of(&self, state: State) -> Result<FileTable> {
        let State { version, protocol, metadata, files, writer, .. } = state;
        protocol.check_readable(&metadata)?;
        let schema = TableSchema::new(&metadata, &protocol)?;
        let reader = Arc::new(DataFileReader {
            columns: schema.columns.clone(),
            ignores_case: true,
            int96_unit: Some(TimeUnit::Microsecond),
            advice: format!(
                "version {version} of the table needs it, so VACUUM may have run since"
            ),
            ..DataFileReader::new(schema.arrow.clone(), &self.session, self.limits)
        });
        // The order of the log would change with each checkpoint, and with it the rows' numbers.
        let mut adds: Vec<Add> = files.into_values().collect();
        adds.sort_unstable_by(|a, b| {
            (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path))
        });
        let mut partitions = PartitionParser::new(&schema);
        let mut listed = Vec::with_capacity(adds.len());
        let mut is_counted = Vec::with_capacity(adds.len());
        for add in adds {
            let rows = add.stats.as_deref().and_then(stats::rows);
            is_counted.push(rows.is_some());
            listed.push(self.listed(add, rows.unwrap_or(0), &mut partitions)?);
        }
        let uncounted = listed.iter_mut().zip(is_counted).filter(|(_, is_counted)| !is_counted);
        let count = |(ListedFile { file, .. }, _): (&mut ListedFile, _)| {
            file.rows = reader.open(&file.location, &IoCounter::default())?.stored_rows();
            Ok(())
        };
        map_parallel(uncounted.collect(), threads_for(self.root.is_remote()), count)?;
        let identity = TableIdentity {
            format: TableFormat::Delta,
            name: self.name.clone(),
            place: self.root.absolute()?,
            version,
            id: metadata.id.clone(),
            stamp: metadata.id,
            writer,
        };
        FileTable::new(identity, reader, listed)
    }

    fn listed(
        &self,
        add: Add,
        rows: usize,
        partitions: &mut PartitionParser,
    ) -> Result<ListedFile> {
        let location = self.locate(&self.root, &add.path)?;
        let of_file = |error: Error| error.with_file(&location);
        let partition = partitions.parse(&add.partition_values).map_err(of_file)?;
        let deleted = add.deletion_vector.map(|vector| vector.deleted_rows(self));
        let deleted = deleted.transpose().map_err(of_file)?;
        let file = DataFile {
            location,
            size: add.size,
            rows,
            constants: partition.constants.clone(),
            stats: add.stats.map(|json| Arc::new(JsonStats(json)) as _),
            fingerprint: None,
        };
        Ok(ListedFile { file, deleted })
    }

    /// The file that the log names by a URI, which may be relative to `folder`.
    fn locate(&self, folder: &Location, uri: &str) -> Result<Location> {
        resolve_path(folder, &percent_decode(uri), &self.session)
    }
}

fn resolve(version: &Version, log: &Log) -> Result<u64> {
    let not_found = |cause: &str| Error::new(ErrorKind::NotFound, cause);
    let latest = log.latest();
    let latest =
        latest.ok_or_else(|| not_found("no version of a Delta Lake table is committed"))?;
    let number = match version {
        Version::Latest => latest,
        Version::Number(number) => *number,
        Version::Tag(tag) => tag.parse().map_err(|_| {
            Error::invalid(format_args!("a Delta Lake table's version is a number, not {tag:?}"))
        })?,
    };
    match number <= latest {
        true => Ok(number),
        false => Err(not_found(&format!("there is no version {number}; the latest is {latest}"))),
    }
}
