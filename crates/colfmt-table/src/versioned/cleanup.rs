//! Removes old versions, and then the files that no remaining version needs.
//!
//! Only listed files are deleted, so no path in a manifest can lead anywhere else. Manifests go
//! first: a cleanup that is cut short leaves unused files, never a version with files missing.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use colfmt_common::Result;
use foldhash::HashSet;

use super::commit::{is_among, prune_parent};
use super::conflicts::{DROPPED, conflict};
use super::manifest::{ManifestFile, read_transaction};
use super::messages::Operation;
use super::ownership::{WRITTEN, is_written_by_lance};
use super::store::{HINT, TRANSACTIONS, TableStore, VERSIONS, Versions, if_found};

/// How long after storing its transaction a writer is taken to be still committing.
const COMMIT_TIME: Duration = Duration::from_secs(10 * 60);
/// Deleted manifests are held in memory, up to this, until it is sure that nobody has claimed them.
const UNDO_BYTES: usize = 64 << 20;

/// The report of a cleanup. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupSummary {
    /// Versions.
    pub versions_removed: u64,
    /// Files, their manifests included.
    pub files_removed: u64,
    /// The size of those files.
    pub bytes_removed: u64,
}

struct Cleaner<'a> {
    store: &'a TableStore,
    start: SystemTime,
    /// What the versions that have been read refer to, whether they stay or go.
    known: HashSet<String>,
    done: CleanupSummary,
}

impl TableStore {
    /// Removes the versions that are `older_than` that, except the latest and those with a tag or
    /// a branch. A file of no version may be of a write in progress, and so only goes once it is
    /// `abandoned_after` old.
    pub fn cleanup(
        &self,
        older_than: Duration,
        abandoned_after: Duration,
    ) -> Result<CleanupSummary> {
        let (start, versions) = (SystemTime::now(), self.versions()?);
        let latest = *versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let mut cleaner =
            Cleaner { store: self, start, known: <_>::default(), done: <_>::default() };
        let mut old = Vec::new();
        for &version in &versions.numbers {
            let Some(file) = cleaner.read(&versions, version)? else { continue };
            cleaner.known.extend(file.paths()?);
            if version < latest && cleaner.age(file.time()) >= older_than {
                old.push((version, file.time()));
            }
        }
        cleaner.remove_versions(&versions, old)?;
        cleaner.remove_files(abandoned_after)?;
        Ok(cleaner.done)
    }
}

impl Cleaner<'_> {
    fn age(&self, time: SystemTime) -> Duration {
        self.start.duration_since(time).unwrap_or_default()
    }

    /// A version, provided that colfmt knows every way in which it can refer to a file.
    fn read(&self, versions: &Versions, version: u64) -> Result<Option<ManifestFile>> {
        let file = if_found(ManifestFile::read(self.store, versions, version))?;
        file.as_ref().map(ManifestFile::check_writable).transpose()?;
        Ok(file)
    }

    /// The versions that tags, branches and commits in progress rely on.
    fn claimed(&self, versions: &Versions) -> Result<BTreeSet<u64>> {
        let mut claimed: BTreeSet<u64> = self.store.tags()?.into_values().collect();
        claimed.extend(self.store.branch_points()?.into_iter().map(|(_, version)| version));
        for file in self.store.own_files(TRANSACTIONS)? {
            if file.name.ends_with(".txn")
                && !self.known.contains(&file.name)
                && self.age(file.modified) < COMMIT_TIME
                && let Some(pending) = if_found(read_transaction(self.store, &file.name))?
            {
                // Its writer must find the name of a later version taken, or would commit into
                // the past.
                claimed
                    .extend(versions.numbers.iter().filter(|&&later| later > pending.read_version));
                if let Some(Operation::Restore(restore)) = pending.operation {
                    claimed.insert(restore.version);
                }
            }
        }
        Ok(claimed)
    }

    fn remove_versions(&mut self, versions: &Versions, old: Vec<(u64, SystemTime)>) -> Result<()> {
        let mut claimed = self.claimed(versions)?;
        let mut old = old.into_iter().peekable();
        while old.peek().is_some() {
            let (mut removed, mut held) = (Vec::<(u64, Bytes)>::new(), 0);
            while held < UNDO_BYTES
                && let Some((version, time)) = old.find(|(version, _)| !claimed.contains(version))
            {
                if let Some(file) = self.read(versions, version)? {
                    if file.time() != time {
                        return Err(conflict(DROPPED).with_file(self.store));
                    }
                    self.store.delete(&versions.path(version))?;
                    held += file.bytes.len();
                    removed.push((version, file.bytes));
                }
            }
            // Whoever claims a version looks for it afterwards. So either that fails, or the
            // claim is seen here.
            claimed = self.claimed(versions)?;
            for (version, bytes) in removed {
                if claimed.contains(&version) {
                    self.store.write(&versions.path(version), &bytes)?;
                } else {
                    self.done.versions_removed += 1;
                    self.count(bytes.len() as u64);
                }
            }
        }
        if self.done.versions_removed > 0 {
            // Some readers count up from this hint, and would stop at the first gap.
            self.store.delete(&format!("{VERSIONS}/{HINT}"))?;
        }
        Ok(())
    }

    fn remove_files(&mut self, abandoned_after: Duration) -> Result<()> {
        let needed = self.needed()?;
        for parent in WRITTEN {
            for file in self.store.own_files(parent)? {
                let is_abandoned = file.modified < self.start
                    && self.age(file.modified) >= abandoned_after
                    && is_written_by_lance(&file.name);
                if !is_among(&file.name, &needed)
                    && (is_abandoned || is_among(&file.name, &self.known))
                {
                    self.store.delete(&file.name)?;
                    prune_parent(self.store, &file.name);
                    self.count(file.size);
                }
            }
        }
        Ok(())
    }

    /// What the remaining versions refer to, detached ones included.
    fn needed(&self) -> Result<HashSet<String>> {
        let mut needed = HashSet::default();
        for entry in self.store.list(VERSIONS)? {
            if entry.name.ends_with(".manifest") {
                // If another cleanup has just taken it, a version that is not listed may have
                // taken its place: that error must stop this one.
                let bytes = self.store.read(&format!("{VERSIONS}/{}", entry.name))?;
                let file = ManifestFile::parse(bytes, entry.location.to_string())?;
                file.check_writable()?;
                needed.extend(file.paths()?);
            }
        }
        Ok(needed)
    }

    fn count(&mut self, bytes: u64) {
        self.done.files_removed += 1;
        self.done.bytes_removed += bytes;
    }
}
