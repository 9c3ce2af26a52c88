//! What a refresh would lose where the source has rewritten a file.
//!
//! Deletions and added columns go by a row's position in its file, so they cannot follow the row
//! into another file.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use colfmt_common::{Error, Hint};
use foldhash::{HashMap, HashSet};

use super::survey::DELTA;
use crate::directory::hive;
use crate::versioned::link_messages::{Link, LinkedFile};

/// An error lists no more than this.
const MAX_LISTED: usize = 5;

/// A file's partition keys with their values.
type Keys = BTreeMap<String, Option<Bytes>>;

/// The partitions in which files have appeared.
pub(super) struct Arrivals<'a> {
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
    pub fn new<'b>(link: &'a Link, files: impl Iterator<Item = &'b LinkedFile>) -> Self {
        let names = link.columns.iter().map(|column| (column.id, &*column.name)).collect();
        let (partitions, projections) = Default::default();
        let mut this = Self { names, has_all_keys: link.format == DELTA, partitions, projections };
        this.partitions = files.map(|file| this.keys(file)).collect();
        this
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
pub(super) fn refusal(losses: &[String]) -> Error {
    let mut listed = losses[..losses.len().min(MAX_LISTED)].join("; ");
    if losses.len() > MAX_LISTED {
        listed += &format!("; and so for {} more files", losses.len() - MAX_LISTED);
    }
    with_force_hint(Error::invalid(format_args!("nothing was refreshed: {listed}")))
}

pub(super) fn with_force_hint(error: Error) -> Error {
    error.with_hint(Hint::new("to go on all the same, pass", "force").value(true))
}
