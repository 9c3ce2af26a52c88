//! Commits. A version exists once its manifest does, and only one writer can create that file.
//!
//! A change is a function from the latest version to an operation. Whenever another writer gets
//! in first, the function is asked again: it keeps the work that still holds, does the rest anew,
//! or reports a conflict. So every commit is what it would have been without a rival.

use std::fmt::Display;
use std::time::Duration;

use colfmt_scan::{Error, ErrorKind, Result};
use foldhash::HashSet;
use prost::Message;
use uuid::Uuid;

use super::folder::{DATA, Folder, INDEXES, NewFile, TRANSACTIONS, VERSIONS, Versions, if_found};
use super::manifest::ManifestFile;
use super::messages::{Manifest, Operation, Transaction};
use super::snapshot::Snapshot;
use super::successor;
use super::version::Version;

const MOST_ATTEMPTS: u32 = 200;
const MOST_REWRITES: u32 = 20;

/// The files of a change that is not yet committed. Dropping it deletes them.
pub(super) struct Draft {
    pub folder: Folder,
    paths: Vec<String>,
    rewrites: u32,
    /// Whether the table's folder is of this change's making.
    is_first: bool,
}

/// The error of a change that cannot follow what another writer did.
pub(super) fn conflict(what_happened: impl Display) -> Error {
    let cause = format_args!("another writer {what_happened} meanwhile; nothing was changed");
    Error::new(ErrorKind::Conflict, cause)
}

pub(super) fn random() -> u64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    high ^ low
}

impl Folder {
    /// The latest version, and an empty change to it.
    pub(super) fn begin(&self) -> Result<(Snapshot, Draft)> {
        let latest = self.snapshot(&Version::Latest)?;
        Draft::new(&latest).map(|draft| (latest, draft))
    }
}

impl Draft {
    pub fn new(base: &Snapshot) -> Result<Self> {
        base.file.check_writable()?;
        let folder = base.folder().clone();
        let is_first = folder.root().as_path().is_some_and(|root| !root.exists());
        Ok(Self { folder, paths: Vec::new(), rewrites: 0, is_first })
    }

    pub fn create(&mut self, path: String) -> Result<NewFile> {
        self.paths.push(path.clone());
        self.folder.create(&path)
    }

    pub fn write(&mut self, path: String, content: &[u8]) -> Result<()> {
        self.paths.push(path.clone());
        self.folder.write(&path, content)
    }

    /// Ends the draft, but keeps its files for another's commit.
    pub fn leave_files(mut self) {
        self.paths.clear();
        self.is_first = false;
    }

    /// Counts a writing of rows, of which a change gets only so many.
    pub fn count_rewrite(&mut self) -> Result<()> {
        self.rewrites += 1;
        match self.rewrites > MOST_REWRITES {
            true => Err(conflict("kept changing the same rows")),
            false => Ok(()),
        }
    }

    /// Commits what `change` makes of the latest version, starting from `base`. It returns the
    /// new version, or the latest if `change` finds nothing to do.
    pub fn commit(
        mut self,
        base: Snapshot,
        change: impl FnMut(&Snapshot, &mut Self) -> Result<Option<Operation>>,
    ) -> Result<Snapshot> {
        self.attempt(base, change).map_err(|error| error.in_file(&self.folder))
    }

    fn attempt(
        &mut self,
        mut base: Snapshot,
        mut change: impl FnMut(&Snapshot, &mut Self) -> Result<Option<Operation>>,
    ) -> Result<Snapshot> {
        let mut rivals = Rivals::new(base.manifest());
        let mut transaction = Transaction::default();
        let mut operation = change(&base, self)?;
        for attempt in 0..MOST_ATTEMPTS {
            let Some(wanted) = &operation else { return Ok(base) };
            // The transaction is stored before the listing below. So a cleanup either sees it, and
            // leaves the next version's name taken, or has ended before that listing.
            if transaction.operation != operation {
                let uuid = Uuid::new_v4().to_string();
                let read_version = base.version();
                transaction = Transaction { read_version, uuid, operation: operation.clone() };
                let path = format!("{TRANSACTIONS}/{}", transaction.file_name());
                self.write(path, &transaction.encode_to_vec())?;
            }
            let versions = self.folder.versions()?;
            if let Some(latest) = rivals.catch_up(&base, &versions, wanted)? {
                base = latest;
                operation = change(&base, self)?;
                if transaction.operation != operation {
                    continue;
                }
            }
            if let Some(committed) = self.publish(&base, &versions, &transaction)? {
                return Ok(committed);
            }
            let longest_wait = 2000 << attempt.min(7);
            std::thread::sleep(Duration::from_micros(random() % longest_wait));
        }
        Err(conflict(format_args!("got in first {MOST_ATTEMPTS} times")))
    }

    /// Creates the version after `base`, unless another writer has.
    fn publish(
        &mut self,
        base: &Snapshot,
        versions: &Versions,
        transaction: &Transaction,
    ) -> Result<Option<Snapshot>> {
        let Some(operation) = &transaction.operation else { return Ok(None) };
        let (mut manifest, indexes) = successor::build(base, operation)?;
        manifest.transaction_file = transaction.file_name();
        let (version, path) = (manifest.version, versions.path(manifest.version));
        let bytes = ManifestFile::encode(manifest, indexes, transaction)?;
        let file = ManifestFile::parse(bytes.clone(), self.folder.name(&path).to_string())?;
        let needed: HashSet<String> = file.paths()?.into_iter().collect();
        let next = Snapshot::new(&self.folder, file)?;

        if let Err(error) = self.folder.write(&path, &bytes) {
            // The write may have landed all the same: its answer was lost, or it was sent twice.
            match if_found(self.folder.read(&path)) {
                Ok(Some(found)) if found == bytes => {}
                Ok(Some(_)) => return Ok(None),
                Ok(None) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
                Ok(None) if self.folder.root().as_path().is_some() => return Err(error),
                // It may even land later, so its files stay until a cleanup finds them unused.
                _ => {
                    self.paths.clear();
                    return Err(error.context(format_args!("version {version} was not confirmed")));
                }
            }
        }
        self.paths.retain(|path| !is_among(path, &needed));
        self.is_first = false;
        Ok(Some(next))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // What cannot be deleted now is left to a cleanup.
        for path in &self.paths {
            let _ = self.folder.delete(path);
            prune_parent(&self.folder, path);
        }
        if self.is_first {
            [DATA, TRANSACTIONS, VERSIONS, ""].iter().for_each(|path| self.folder.prune(path));
        }
    }
}

/// Whether the file at `path` is one of `needed`, lies in an index's folder that is, or holds
/// blobs of a data file that is.
pub(super) fn is_among(path: &str, needed: &HashSet<String>) -> bool {
    let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    needed.contains(path)
        || folders.any(|above| needed.contains(above) || needed.contains(&format!("{above}.lance")))
}

/// Removes the folder of an index or of a data file's blobs, once its last file is gone.
pub(super) fn prune_parent(folder: &Folder, path: &str) {
    let parents = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    let owned = |parent: &&str| {
        parent.split_once('/').is_some_and(|(top, _)| [DATA, INDEXES].contains(&top))
    };
    parents.take_while(owned).for_each(|parent| folder.prune(parent));
}

impl Transaction {
    fn file_name(&self) -> String {
        format!("{}-{}.txn", self.read_version, self.uuid)
    }
}

/// What other writers have committed since a change began.
struct Rivals {
    field_ids: Vec<i32>,
    dropped: HashSet<i32>,
}

impl Rivals {
    fn new(start: &Manifest) -> Self {
        let field_ids = start.fields.iter().map(|field| field.id).collect();
        Self { field_ids, dropped: HashSet::default() }
    }

    /// The latest version if it is newer than `base`, provided that `ours` can follow it.
    fn catch_up(
        &mut self,
        base: &Snapshot,
        versions: &Versions,
        ours: &Operation,
    ) -> Result<Option<Snapshot>> {
        let (folder, mut latest) = (base.folder(), None);
        if versions.numbers.last().unwrap_or(&0) < &base.version() {
            return Err(conflict("dropped the table"));
        }
        // These two make the table what they say, whatever it held.
        let replaces_all = matches!(ours, Operation::Overwrite(_) | Operation::Restore(_));
        let mut expected = base.version() + 1;
        for &version in versions.numbers.iter().filter(|&&version| version > base.version()) {
            let file = if_found(ManifestFile::read(folder, versions, version))?;
            let Some(file) = file.filter(|_| replaces_all || version == expected) else {
                return self.after_cleanup(base, replaces_all).map(Some);
            };
            if !replaces_all {
                self.admit(folder, &file)?;
            }
            (latest, expected) = (Some(file), version + 1);
        }
        let Some(latest) = latest else { return Ok(None) };
        latest.check_writable()?;
        Snapshot::new(folder, latest).map(Some)
    }

    /// With versions missing, only an unchanged schema shows that field ids mean what they did.
    fn after_cleanup(&mut self, base: &Snapshot, replaces_all: bool) -> Result<Snapshot> {
        let latest = base.folder().snapshot(&Version::Latest)?;
        latest.file.check_writable()?;
        if !replaces_all {
            self.admit(base.folder(), &latest.file)?;
            if latest.manifest().fields != base.manifest().fields {
                return Err(conflict("changed the columns and cleaned up"));
            }
        }
        Ok(latest)
    }

    fn admit(&mut self, folder: &Folder, theirs: &ManifestFile) -> Result<()> {
        let version = theirs.manifest.version;
        let refuse = |what| Err(conflict(format_args!("{what} (version {version})")));
        match theirs.transaction(folder)?.map(|transaction| transaction.operation) {
            Some(Some(Operation::Overwrite(_))) => return refuse("overwrote the table"),
            Some(Some(Operation::Restore(_))) => return refuse("restored an older version"),
            Some(None) => return refuse("made a change that colfmt does not know"),
            _ => {}
        }
        let present: HashSet<i32> = theirs.manifest.fields.iter().map(|field| field.id).collect();
        if !self.dropped.is_disjoint(&present) {
            return refuse("replaced a column");
        }
        self.dropped.extend(self.field_ids.iter().filter(|id| !present.contains(id)));
        Ok(())
    }
}
