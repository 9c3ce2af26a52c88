//! What a refresh would lose where the source has rewritten a file.
//!
//! Deletions and added columns go by a row's position in its file, so they cannot follow the row
//! into another file.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use colfmt_common::{Error, Hint};
use foldhash::{HashMap, HashSet};

use super::extent::Extent;
use super::identity::Content;
use super::read::LinkReader;
use super::survey::DELTA;
use crate::directory::hive;
use crate::versioned::link_messages::{Link, LinkedFile};

/// An error lists no more than this.
const MAX_LISTED: usize = 5;

/// A file's partition keys with their values.
type Keys = BTreeMap<String, Option<Bytes>>;

/// A file that went, or rows of one, which the source may have written again elsewhere.
pub(super) struct Departure {
    pub file: LinkedFile,
    pub edits: Edits,
    /// Whether the source has another file at its path.
    pub is_replaced: bool,
    /// Whether the source still had it at the last refresh.
    pub went_now: bool,
}

/// Files that have appeared, and their partitions.
pub(super) struct Arrivals<'a> {
    files: Vec<&'a LinkedFile>,
    reader: &'a LinkReader,
    /// The hashes of the partitions that have each.
    contents: HashMap<Content, HashSet<u64>>,
    /// The positions of the files, by the hash of their partition.
    by_partition: HashMap<u64, Vec<usize>>,
    extents: Vec<OnceCell<Extent>>,
    /// Of the source's columns, by id.
    names: HashMap<i32, &'a str>,
    /// Whether every key is recorded, so that the names of folders mean nothing.
    has_all_keys: bool,
    partitions: HashSet<Keys>,
    /// By the keys of a file that went: the values that each of `partitions` has for those.
    projections: HashMap<Vec<String>, Projections>,
}

/// By the keys that two partitions share, the values that those have.
type Projections = HashMap<Vec<String>, HashSet<Vec<Option<Bytes>>>>;

impl<'a> Arrivals<'a> {
    pub fn new(link: &'a Link, files: Vec<&'a LinkedFile>, reader: &'a LinkReader) -> Self {
        let mut this = Self {
            reader,
            contents: HashMap::default(),
            by_partition: HashMap::default(),
            extents: files.iter().map(|_| OnceCell::new()).collect(),
            names: link.columns.iter().map(|column| (column.id, &*column.name)).collect(),
            has_all_keys: link.format == DELTA,
            partitions: HashSet::default(),
            projections: HashMap::default(),
            files,
        };
        for (position, file) in this.files.iter().enumerate() {
            let partition = file.partition_hash();
            this.contents.entry(file.content()).or_default().insert(partition);
            this.by_partition.entry(partition).or_default().push(position);
        }
        let named = this.files.iter().filter(|file| !file.path.is_empty());
        this.partitions = named.map(|file| this.keys(file)).collect();
        this
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether one has the bytes of `file`. In another partition, that may be the same rows or not.
    pub fn has_copy(&self, file: &LinkedFile) -> bool {
        self.contents.contains_key(&file.content())
    }

    /// Whether one has the bytes of `file` in the same partition, as far as hashes tell.
    pub fn has_twin(&self, file: &LinkedFile) -> bool {
        self.contents.get(&file.content()).is_some_and(|it| it.contains(&file.partition_hash()))
    }

    /// Whether one may have rows of `file` by its bounds, whatever its partition.
    fn overlaps(&self, file: &LinkedFile) -> bool {
        self.any_overlaps(file, 0..self.files.len())
    }

    fn any_overlaps(&self, file: &LinkedFile, mut among: impl Iterator<Item = usize>) -> bool {
        let own = Extent::new(file, self.reader);
        let extent = |at: usize| Extent::new(self.files[at], self.reader);
        among.any(|at| self.extents[at].get_or_init(|| extent(at)).overlaps(&own))
    }

    /// Whether one may have rows of `file`, which went before the last refresh: it is in the same
    /// partition, and either their bounds overlap or no other file has `stayed` there.
    pub fn may_restore(&mut self, file: &LinkedFile, stayed: &mut Self) -> bool {
        if file.path.is_empty() {
            return self.by_partition.contains_key(&file.partition_hash());
        }
        if !self.may_replace(file) {
            return false;
        }
        let is_emptied = !self.keys(file).is_empty() && !stayed.may_replace(file);
        match self.by_partition.get(&file.partition_hash()) {
            _ if is_emptied || stayed.is_empty() => true,
            Some(beside) => self.any_overlaps(file, beside.iter().copied()),
            None => self.overlaps(file),
        }
    }

    /// Only its path has the keys that a file stores as columns, and Iceberg's hidden ones.
    fn keys(&self, file: &LinkedFile) -> Keys {
        let folders = if self.has_all_keys { Vec::new() } else { hive::parse(&file.path) };
        let folders = folders.into_iter().map(|(key, text)| (key, text.map(Bytes::from)));
        let recorded = file.partition.iter().filter_map(|value| {
            Some(((*self.names.get(&value.column)?).into(), value.text.clone()))
        });
        folders.chain(recorded).collect()
    }

    /// Whether a new file may have rows of `file`: no key that both have tells them apart. So it
    /// also holds after the source was partitioned in another way.
    pub fn may_replace(&mut self, file: &LinkedFile) -> bool {
        let own = self.keys(file);
        let values = |of: &Keys, keys: &[String]| keys.iter().map(|key| of[key].clone()).collect();
        let project = || {
            let mut projections = Projections::default();
            for partition in &self.partitions {
                let shared = own.keys().filter(|key| partition.contains_key(*key));
                let shared: Vec<_> = shared.cloned().collect();
                let values = values(partition, &shared);
                projections.entry(shared).or_default().insert(values);
            }
            projections
        };
        let projections =
            self.projections.entry(own.keys().cloned().collect()).or_insert_with(project);
        projections.iter().any(|(shared, known)| known.contains(&values(&own, shared)))
    }
}

/// What the table has done to the rows of a file.
#[derive(Default)]
pub(super) struct Edits {
    pub deleted_rows: u64,
    pub is_copied: bool,
    pub columns: BTreeSet<String>,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.deleted_rows == 0 && self.columns.is_empty()
    }

    /// What is lost if the `file` that has them was rewritten.
    pub fn describe(&self, file: &str) -> String {
        let mut parts = Vec::new();
        match self.deleted_rows {
            0 => {}
            _ if self.is_copied => parts.push("its materialized rows would come in twice".into()),
            1 => parts.push("1 deleted or updated row would come back".into()),
            rows => parts.push(format!("{rows} deleted or updated rows would come back")),
        }
        if !self.columns.is_empty() {
            parts.push(format!(
                "the added values of {:?} would be lost",
                Vec::from_iter(&self.columns)
            ));
        }
        format!("{file} was rewritten, so {}", parts.join(" and "))
    }
}

/// The error that stops a refresh.
pub(super) fn refusal(losses: &[String], has_look_alike: bool) -> Error {
    let mut listed = losses[..losses.len().min(MAX_LISTED)].join("; ");
    if losses.len() > MAX_LISTED {
        listed += &format!("; and so for {} more files", losses.len() - MAX_LISTED);
    }
    let mut error = Error::invalid(format_args!("nothing was refreshed: {listed}"));
    if has_look_alike {
        let hint = Hint::new("if files were only touched, copied or restored, pass", "touched");
        error = error.with_hint(hint.value(true));
    }
    with_force_hint(error)
}

pub(super) fn with_force_hint(error: Error) -> Error {
    error.with_hint(Hint::new("to go on all the same, pass", "force").value(true))
}
