//! Removes old versions, and then the files that no remaining version needs.
//!
//! Only listed files are deleted, so no path in a manifest can lead anywhere else. Manifests go
//! first: a cleanup that is cut short leaves unused files, never a version with files missing.
//!
//! Of a run of appends, only the last manifest is read whole, since it has the files of them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, ErrorKind, Result};
use foldhash::{HashMap, HashSet};

use super::commit::{is_among, prune_parent};
use super::conflicts::{DROPPED, conflict};
use super::header::Header;
use super::manifest::{ManifestFile, read_transaction};
use super::messages::Operation;
use super::notice::COMMIT_TIME;
use super::ownership::{WRITTEN, is_written_by_lance};
use super::store::{HINT, TRANSACTIONS, TableStore, VERSIONS, if_found};
use super::undo::{OldVersion, Undo};
use super::versions::Versions;

/// So many versions go under one notice, and so well within the time for which that counts.
const BATCH_VERSIONS: usize = 10_000;
/// A batch also ends once its [`Undo`] would hold this much.
const UNDO_BYTES: u64 = 64 << 20;
/// So many manifests are held in memory at once.
const READ_AT_ONCE: usize = 32;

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

/// What some versions are, and refer to.
#[derive(Default)]
struct Survey {
    /// Of those that are still there, each number with its time, ascending.
    times: Vec<(u64, SystemTime)>,
    paths: HashSet<String>,
    appends: HashMap<u64, Header>,
}

impl Survey {
    fn of(store: &TableStore, versions: &Versions) -> Result<Self> {
        let read_header = |version| Ok(if_found(Header::read(store, versions, version))?.flatten());
        let headers = store.for_each(versions.numbers.clone(), read_header)?;
        let mut survey = Self::default();
        let mut unread = Vec::new();
        for (at, &version) in versions.numbers.iter().enumerate() {
            let next = headers.get(at + 1).and_then(Option::as_ref);
            match &headers[at] {
                Some(header)
                    if next.is_some_and(|it| it.keeps_files && it.version == version + 1) =>
                {
                    survey.times.push((version, header.time()));
                    survey.paths.insert(format!("{TRANSACTIONS}/{}", header.transaction_file));
                }
                _ => unread.push(version),
            }
        }
        for some in unread.chunks(READ_AT_ONCE) {
            let read = |version| {
                let file = if_found(ManifestFile::read(store, versions, version))?;
                file.map(|file| Ok(((version, file.time()), all_paths(&file)?))).transpose()
            };
            for (time, paths) in store.for_each(some.to_vec(), read)?.into_iter().flatten() {
                survey.times.push(time);
                survey.paths.extend(paths);
            }
        }
        survey.times.sort_unstable();
        let appends = headers.into_iter().flatten().filter(|header| header.operation == "append");
        survey.appends = appends.map(|header| (header.version, header)).collect();
        Ok(survey)
    }
}

/// What a version refers to, provided that colfmt knows every way in which it can.
fn all_paths(file: &ManifestFile) -> Result<Vec<String>> {
    file.check_writable()?;
    file.paths()
}

struct Cleaner {
    store: TableStore,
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
        let start = SystemTime::now();
        let versions = self.versions()?;
        let latest = *versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let branch = ManifestFile::branch_of(&self.read(&versions.path(latest))?);
        let store = branch.map_or_else(|| Ok(self.clone()), |it| self.as_branch(it.as_deref()))?;
        let Survey { mut times, paths, appends } = Survey::of(&store, &versions)?;
        let mut cleaner = Cleaner { store, start, known: paths, done: <_>::default() };
        times.retain(|&(version, time)| version < latest && cleaner.age(time) >= older_than);
        cleaner.remove_versions(&versions, times.into_iter().collect(), appends)?;
        cleaner.remove_files(abandoned_after)?;
        Ok(cleaner.done)
    }
}

impl Cleaner {
    fn age(&self, time: SystemTime) -> Duration {
        self.start.duration_since(time).unwrap_or_default()
    }

    /// The versions that tags, branches and commits in progress rely on.
    fn claimed(&self, versions: &Versions) -> Result<BTreeSet<u64>> {
        let mut claimed: BTreeSet<u64> = self.store.tags()?.into_values().collect();
        claimed.extend(self.store.descendants()?.into_iter().map(|(_, version)| version));
        for file in self.store.own_files(TRANSACTIONS)? {
            if file.name.ends_with(".txn")
                && !self.known.contains(&file.name)
                && self.age(file.modified) < COMMIT_TIME
                && let Some(pending) = if_found(read_transaction(&self.store, &file.name))?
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

    fn remove_versions(
        &mut self,
        versions: &Versions,
        times: BTreeMap<u64, SystemTime>,
        mut appends: HashMap<u64, Header>,
    ) -> Result<()> {
        if times.is_empty() {
            return Ok(());
        }
        let claimed = self.claimed(versions)?;
        let listed = self.store.list(VERSIONS)?.into_iter();
        let sizes: HashMap<_, _> =
            listed.map(|file| (format!("{VERSIONS}/{}", file.name), file.size)).collect();
        let free = times.keys().filter(|number| !claimed.contains(number));
        let old = free.filter_map(|&number| {
            let size = *sizes.get(&versions.path(number))?;
            Some(OldVersion { number, size, append: appends.remove(&number) })
        });
        for batch in batches(old) {
            check_interrupt()?;
            let kept = self.remove_batch(versions, &batch, times[&batch[0].number])?;
            for removed in batch.iter().filter(|version| !kept.contains(&version.number)) {
                self.done.versions_removed += 1;
                self.count(removed.size);
            }
        }
        Ok(())
    }

    /// Deletes the manifests of `batch`, except those of the versions that it returns.
    fn remove_batch(
        &self,
        versions: &Versions,
        batch: &[OldVersion],
        time_of_first: SystemTime,
    ) -> Result<BTreeSet<u64>> {
        let store = &self.store;
        let numbers: Vec<_> = batch.iter().map(|version| version.number).collect();
        let undo = Undo::save(store, versions, batch)?;
        store.with_notice(&numbers, || {
            let mut kept = self.claimed(versions)?;
            let found = if_found(Header::read_or_derive(store, versions, numbers[0]))?;
            if found.is_some_and(|header| header.time() != time_of_first) {
                return Err(conflict(DROPPED).with_file(store));
            }
            let free: BTreeSet<u64> =
                numbers.iter().copied().filter(|number| !kept.contains(number)).collect();
            // Some readers count up from this hint, and would stop at the first gap.
            store.delete(&format!("{VERSIONS}/{HINT}"))?;
            store.delete_all(&Vec::from_iter(free.iter().map(|&number| versions.path(number))))?;
            let claimed_late = &self.claimed(versions)? & &free;
            undo.restore(&claimed_late)?;
            kept.extend(claimed_late);
            Ok(kept)
        })
    }

    fn remove_files(&mut self, abandoned_after: Duration) -> Result<()> {
        let needed = self.needed()?;
        for parent in WRITTEN {
            let mut unused = Vec::new();
            for file in self.store.own_files(parent)? {
                let is_abandoned = file.modified < self.start
                    && self.age(file.modified) >= abandoned_after
                    && is_written_by_lance(&file.name);
                if !is_among(&file.name, &needed)
                    && (is_abandoned || is_among(&file.name, &self.known))
                {
                    self.count(file.size);
                    unused.push(file.name);
                }
            }
            self.store.delete_all(&unused)?;
            unused.iter().for_each(|path| prune_parent(&self.store, path));
        }
        Ok(())
    }

    /// What the remaining versions refer to, detached ones included.
    fn needed(&self) -> Result<HashSet<String>> {
        let (versions, mut needed) = paths_of_all(&self.store)?;
        // The version that a branch starts from has all that it needs, unless that is lost.
        for (name, start) in self.store.descendants()? {
            if !versions.contains(start) {
                needed.extend(paths_of_all(&self.store.on_branch(&name)?)?.1);
            }
        }
        Ok(needed)
    }

    fn count(&mut self, bytes: u64) {
        self.done.files_removed += 1;
        self.done.bytes_removed += bytes;
    }
}

fn batches(old: impl Iterator<Item = OldVersion>) -> Vec<Vec<OldVersion>> {
    let mut batches: Vec<Vec<OldVersion>> = Vec::new();
    let mut held = 0;
    for version in old {
        match batches.last_mut() {
            Some(batch) if batch.len() < BATCH_VERSIONS && held < UNDO_BYTES => {
                held += version.append_to(batch.last()).map_or(version.size, |_| 0);
                batch.push(version);
            }
            _ => {
                held = version.size;
                batches.push(vec![version]);
            }
        }
    }
    batches
}

fn paths_of_all(store: &TableStore) -> Result<(Versions, HashSet<String>)> {
    let versions = store.versions()?;
    let Survey { times, mut paths, .. } = Survey::of(store, &versions)?;
    // A version that is not listed may have taken the place of one that is gone.
    if times.len() < versions.numbers.len() {
        let cause = "another cleanup is running, so this one has left the files";
        return Err(Error::new(ErrorKind::Conflict, cause).with_file(store));
    }
    for name in &versions.detached {
        let path = format!("{VERSIONS}/{name}");
        let file = ManifestFile::parse(store.read(&path)?, store.name(&path).to_string())?;
        paths.extend(all_paths(&file)?);
    }
    Ok((versions, paths))
}
