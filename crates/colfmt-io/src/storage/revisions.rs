//! The commits that branches and tags of the Hugging Face Hub were found at.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use colfmt_common::sync::lock;

/// A revision's commit, once the Hub has been asked.
pub(super) type Pin = Arc<Mutex<Option<String>>>;

/// The commit of each `owner/name@revision` that one dataset or table reads, so that all its files
/// are of one moment.
#[derive(Default)]
pub struct Revisions(Mutex<BTreeMap<String, Pin>>);

impl Revisions {
    pub(super) fn pin(&self, revision: String) -> Pin {
        lock(&self.0).entry(revision).or_default().clone()
    }

    /// The commits so far, for another process.
    pub fn commits(&self) -> BTreeMap<String, String> {
        let pins = lock(&self.0).clone();
        pins.into_iter().filter_map(|(name, pin)| Some((name, lock(&pin).clone()?))).collect()
    }

    /// Takes over what [`Self::commits`] gave.
    pub fn restore(&self, commits: BTreeMap<String, String>) {
        for (revision, commit) in commits {
            *lock(&self.pin(revision)) = Some(commit);
        }
    }

    /// Makes the places that are located from now on ask again. Earlier ones keep their commits.
    pub fn forget(&self) {
        lock(&self.0).clear();
    }
}
