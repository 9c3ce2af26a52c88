//! The files in `_delta_log`, by the versions in their names.
//!
//! ```text
//! 00000000000000000012.json                                      a commit
//! 00000000000000000010.checkpoint.parquet                        all up to a version
//! 00000000000000000010.checkpoint.0000000001.0000000003.parquet  a part of that
//! 00000000000000000010.checkpoint.<uuid>.json                    the same; also .parquet
//! 00000000000000000011.00000000000000000015.compacted.json       some commits as one
//! ```
//!
//! `_last_checkpoint` is not read: it may be stale, and the listing tells the same.

use std::collections::BTreeMap;

use colfmt_common::Result;
use colfmt_io::storage::{Entry, Location};

pub(super) const LOG: &str = "_delta_log";

#[derive(Default)]
pub(super) struct Log {
    /// Whether the folder is missing, or in a store is empty.
    is_absent: bool,
    commits: BTreeMap<u64, Location>,
    /// By their version, their number of parts and any UUID; then by the number of each part.
    checkpoints: BTreeMap<(u64, u64, String), BTreeMap<u64, Entry>>,
    /// By their first and their last version.
    compactions: BTreeMap<(u64, u64), Location>,
}

pub(super) fn file_of(root: &Location, version: u64, ending: &str) -> Location {
    root.join(&format!("{LOG}/{version:020}.{ending}"))
}

impl Log {
    pub fn list(root: &Location) -> Result<Self> {
        let log = Self::list_once(root)?;
        // A folder that is listed while commits appear may show one, and not the one before it.
        let last_checkpoint = log.checkpoints(u64::MAX).next().map(|(version, _)| version);
        let first = last_checkpoint.map_or(0, |version| version + 1);
        let has_gap = log.latest().is_some_and(|latest| log.commits(first, latest).is_err());
        if has_gap { Self::list_once(root) } else { Ok(log) }
    }

    fn list_once(root: &Location) -> Result<Self> {
        let folder = root.join(LOG);
        let entries = folder.list()?;
        let is_absent = entries.is_empty() && !folder.as_path().is_some_and(|path| path.is_dir());
        let mut log = Self { is_absent, ..Self::default() };
        for entry in entries.into_iter().filter(|entry| !entry.is_folder) {
            log.add(entry);
        }
        Ok(log)
    }

    fn add(&mut self, entry: Entry) -> Option<()> {
        let name = entry.name.clone();
        let parts: Vec<&str> = name.split('.').collect();
        let version = number(parts[0], 20)?;
        let (count, id, part) = match parts[1..] {
            ["json"] => return self.commits.insert(version, entry.location).map(drop),
            [last, "compacted", "json"] => {
                let last = number(last, 20).filter(|&last| last > version)?;
                return self.compactions.insert((version, last), entry.location).map(drop);
            }
            // What a writer leaves that stops on a file system without atomic files.
            _ if entry.size == 0 => return None,
            ["checkpoint", "parquet"] => (1, "", 1),
            ["checkpoint", _, "json" | "parquet"] => (1, &*name, 1),
            ["checkpoint", part, count, "parquet"] => (number(count, 10)?, "", number(part, 10)?),
            _ => return None,
        };
        let parts = self.checkpoints.entry((version, count, id.to_owned())).or_default();
        parts.insert(part, entry).map(drop)
    }

    pub fn is_absent(&self) -> bool {
        self.is_absent
    }

    pub fn latest(&self) -> Option<u64> {
        let checkpoint = self.checkpoints(u64::MAX).next().map(|(version, _)| version);
        self.commits.keys().next_back().copied().max(checkpoint)
    }

    /// The complete checkpoints up to a version, the newest first, each with its version.
    pub fn checkpoints(&self, last: u64) -> impl Iterator<Item = (u64, Vec<&Entry>)> {
        self.checkpoints.iter().rev().filter_map(move |(&(version, count, _), parts)| {
            let is_complete = version <= last && parts.keys().copied().eq(1..=count);
            is_complete.then(|| (version, parts.values().collect()))
        })
    }

    /// The files that hold these commits, or else the version that none holds.
    ///
    /// A compaction only stands in for commits that are gone. Those can be read side by side, and
    /// not every writer of compactions reconciles their actions.
    pub fn commits(&self, mut first: u64, last: u64) -> Result<Vec<&Location>, u64> {
        let mut files = Vec::new();
        while first <= last {
            let longest = self.compactions.range((first, 0)..=(first, last)).next_back();
            let has_gap = |end: u64| self.commits.range(first..=end).count() as u64 <= end - first;
            let (end, file) = match longest {
                Some((&(_, end), file)) if has_gap(end) => (end, file),
                _ => (first, self.commits.get(&first).ok_or(first)?),
            };
            files.push(file);
            first = end + 1;
        }
        Ok(files)
    }
}

/// Versions are signed numbers in Delta's own terms.
fn number(text: &str, digits: usize) -> Option<u64> {
    let is_padded = text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse::<i64>().ok().filter(|_| is_padded).map(i64::unsigned_abs)
}
