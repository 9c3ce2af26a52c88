//! Which files lost rows in a commit that also added rows, as an update does.

use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use foldhash::{HashMap, HashSet};

use super::avro::{AvroFile, Record};
use super::manifest::{STATUS_ADDED, STATUS_DELETED};
use super::metadata::Snapshot;
use super::places::Places;
use super::{IcebergTable, read_whole};
use crate::open::threads_for;

impl IcebergTable {
    /// The paths of the files that were updated after the snapshot `from`, up to the snapshot `to`.
    /// It is `None` if the metadata does not tell.
    pub fn updated_files(&self, from: u64, to: u64) -> Result<Option<HashSet<String>>> {
        let Some(snapshots) = self.snapshots_between(from, to) else { return Ok(None) };
        // PyIceberg commits an update as a delete and an append.
        let commits = snapshots.chunk_by(|a, b| !self.has_commit_between(a, b));
        let may_update = |commit: &&[&Snapshot]| {
            let is_only = |operation| commit.iter().all(|it| operation_of(it) == Some(operation));
            !is_only("append") && !is_only("delete")
        };
        let commits = commits.filter(may_update).collect();
        let changes = map_parallel(commits, threads_for(self.file.is_remote()), |commit| {
            let mut changes = Changes::default();
            commit.iter().try_for_each(|snapshot| self.read_changes(snapshot, &mut changes))?;
            Ok::<_, Error>(changes)
        })?;
        let updates = changes.into_iter().filter(|changes| changes.adds_rows);
        Ok(updates.flat_map(|changes| changes.reduced_files).collect())
    }

    /// Oldest first, and without `from`. It is `None` if some have expired, or were rolled back.
    fn snapshots_between(&self, from: u64, to: u64) -> Option<Vec<&Snapshot>> {
        let all = self.metadata.snapshots.iter().flatten();
        let mut by_id: HashMap<_, _> = all.map(|it| (it.snapshot_id as u64, it)).collect();
        let mut between = Vec::new();
        let mut id = to;
        while id != from {
            let snapshot = by_id.remove(&id)?;
            between.push(snapshot);
            id = snapshot.parent_snapshot_id? as u64;
        }
        between.reverse();
        Some(between)
    }

    /// Whether a metadata file is known that had the `earlier` snapshot, and not yet the `later`.
    fn has_commit_between(&self, earlier: &Snapshot, later: &Snapshot) -> bool {
        let Some((start, end)) = earlier.timestamp_ms.zip(later.timestamp_ms) else { return false };
        self.metadata
            .metadata_log
            .iter()
            .flatten()
            .any(|it| (start..end).contains(&it.timestamp_ms))
    }

    fn read_changes(&self, snapshot: &Snapshot, changes: &mut Changes) -> Result<()> {
        let Some(list) = &snapshot.manifest_list else {
            changes.adds_rows = true;
            changes.reduced_files.push(None);
            return Ok(());
        };
        let places = Places::new(&self.file, snapshot, &self.session)?;
        for manifest in self.manifests(&places.resolve(list)?)? {
            if manifest.snapshot_id.is_none_or(|id| id as u64 == snapshot.snapshot_id as u64) {
                let file = places.resolve(&manifest.path)?;
                let bytes = read_whole(&file, &self.limits)?;
                changes.read(&bytes).map_err(|error| error.with_file(&file))?;
            }
        }
        Ok(())
    }
}

fn operation_of(snapshot: &Snapshot) -> Option<&str> {
    snapshot.summary.as_ref()?.operation.as_deref()
}

/// What one commit did.
#[derive(Default)]
struct Changes {
    adds_rows: bool,
    /// The data files that it removed, or deleted rows of. `None` is for a delete file that does
    /// not name its data file.
    reduced_files: Vec<Option<String>>,
}

impl Changes {
    /// Adds those in a manifest that the commit wrote.
    fn read(&mut self, manifest: &[u8]) -> Result<()> {
        let manifest = AvroFile::open(manifest)?;
        let layout = manifest.layout();
        let file_layout = layout.child("data_file")?;
        for datum in manifest.records() {
            let mut entry = Record::new(&layout, datum?);
            let mut file = Record::new(file_layout, entry.take(2, "data_file"));
            let is_data = file.take(134, "content").long().unwrap_or(0) == 0;
            match entry.number(0, "status")? {
                STATUS_ADDED if is_data => self.adds_rows = true,
                STATUS_ADDED => {
                    self.reduced_files.push(file.take(143, "referenced_data_file").into_string());
                }
                STATUS_DELETED if is_data => {
                    self.reduced_files.push(Some(file.string(100, "file_path")?));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
