//! The markers by which many files of a folder change in one step, where the folder cannot be
//! renamed. They lie in the dataset's root, and are stored data: see docs/folders.md.
//!
//! ```text
//! part-<id>-000000.parquet   a file of the write <id>
//! .colfmt-<id>.pending       the write's files do not count, unless its outcome is a commit
//! .colfmt-<id>.outcome       created only if absent: empty if aborted, else a `Commit` as JSON
//! .colfmt-<id>.alive         written again every few seconds while the write goes on
//! ```

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

use colfmt_common::{Error, Result};
use colfmt_io::storage::{Entry, Location};
use serde::{Deserialize, Serialize};

use super::split_name;

/// What the name of every marker starts with.
pub const PREFIX: &str = ".colfmt-";
const ID_LENGTH: usize = 23;

/// The time, a random number and the kind of a write. Later writes sort after earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteId(String);

/// What a write replaces, as the last letter of its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Scope {
    /// It only adds files.
    Nothing = b'a',
    /// The partitions that it has rows for.
    Partitions = b'b',
    /// The whole dataset.
    Everything = b'c',
}

/// The kinds of marker, which are spelt as their files' extensions.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Marker {
    /// The write has begun.
    Pending,
    /// It is committed or aborted.
    Outcome,
    /// Its process still runs.
    Alive,
}

impl Marker {
    /// The write and the kind of the marker at `path`, if it is one.
    pub fn parse(path: &str) -> Option<(WriteId, Self)> {
        let (id, extension) = split_name(path).1.strip_prefix(PREFIX)?.split_once('.')?;
        Some((WriteId::parse(id)?, extension.parse().ok()?))
    }
}

impl WriteId {
    /// The id of a write that begins now.
    pub fn new(scope: Scope) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let random = RandomState::new().hash_one((std::process::id(), now)) as u32;
        // The first digit is never 0, so that the files sort after `part-000000.parquet`.
        Self(format!("1{:013x}{random:08x}{}", now.as_micros(), char::from(scope as u8)))
    }

    fn parse(text: &str) -> Option<Self> {
        let is_id = text.len() == ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_owned()))
    }

    /// The write that made the file at `path`, if its name tells.
    pub fn of_file(path: &str) -> Option<Self> {
        Self::parse(split_name(path).1.strip_prefix("part-")?.split_once('-')?.0)
    }

    /// What the write replaces.
    pub fn scope(&self) -> Scope {
        let is_it = |scope: &Scope| self.0.ends_with(char::from(*scope as u8));
        [Scope::Nothing, Scope::Partitions].into_iter().find(is_it).unwrap_or(Scope::Everything)
    }

    /// What the names of its files start with.
    pub fn file_prefix(&self) -> String {
        format!("part-{}-", self.0)
    }

    /// The name of one of its markers.
    pub fn marker(&self, marker: Marker) -> String {
        format!("{PREFIX}{}.{marker}", self.0)
    }
}

/// The files that no longer count. Each is known by more than its path, because another tool may
/// write that path again.
#[derive(Serialize, Deserialize)]
pub struct Commit {
    /// Those files.
    pub removed: HashSet<FileStamp>,
}

/// A file as it was at one time.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    path: String,
    size: u64,
    /// Whole seconds since 1970, which every kind of listing agrees on.
    modified: u64,
}

impl FileStamp {
    /// `path` leads from the dataset's root to `file`.
    pub fn new(path: impl Into<String>, file: &Entry) -> Self {
        let modified = file.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { path: path.into(), size: file.size, modified }
    }
}

/// A write that has markers.
#[derive(Default)]
pub struct MarkedWrite {
    /// The folder of its markers, named as the listed files are.
    pub root: String,
    /// That folder, if it is not the one that was listed, but lies above or inside it.
    pub other_root: Option<Location>,
    /// Its [`Marker::Pending`].
    pub pending: Option<Entry>,
    /// Its [`Marker::Alive`].
    pub alive: Option<Entry>,
    /// Its [`Marker::Outcome`].
    pub outcome: Option<Entry>,
    /// What that says, if it is a commit.
    pub commit: Option<Commit>,
    /// The listed files that do not count because of it: old ones if it is committed, else its own.
    pub hidden: Vec<Entry>,
}

/// A listing, less what its markers hide.
pub struct MarkedListing {
    /// The files that count.
    pub files: Vec<Entry>,
    /// The writes that have markers.
    pub writes: BTreeMap<WriteId, MarkedWrite>,
}

impl MarkedListing {
    /// It fails with `NotFound` if a write has ended since the listing.
    pub fn new(listed: Vec<Entry>) -> Result<Self> {
        let (mut files, mut writes) = (Vec::new(), BTreeMap::<_, MarkedWrite>::new());
        for file in listed {
            let Some((id, marker)) = Marker::parse(&file.name) else {
                files.push(file);
                continue;
            };
            let write = writes.entry(id).or_default();
            write.root = split_name(&file.name).0.to_owned();
            match marker {
                Marker::Pending => write.pending = Some(file),
                Marker::Alive => write.alive = Some(file),
                Marker::Outcome => {
                    write.commit = (file.size > 0).then(|| read_commit(&file)).transpose()?;
                    write.outcome = Some(file);
                }
            }
        }
        for (id, write) in &mut writes {
            let is_hidden = |file: &mut Entry| match &write.commit {
                Some(commit) => (file.name.strip_prefix(&write.root))
                    .is_some_and(|path| commit.removed.contains(&FileStamp::new(path, file))),
                None => {
                    write.pending.is_some() && WriteId::of_file(&file.name).as_ref() == Some(id)
                }
            };
            write.hidden = files.extract_if(.., is_hidden).collect();
        }
        Ok(Self { files, writes })
    }
}

fn read_commit(marker: &Entry) -> Result<Commit> {
    serde_json::from_slice(&marker.location.read()?).map_err(|cause| {
        Error::corrupt(cause)
            .context("the marker of a write is damaged")
            .with_file(&marker.location)
    })
}
