//! Commits. A version exists once its manifest does, and only one writer can create that file.
//!
//! A change is a function from the latest version to an operation. Whenever another writer gets
//! in first, the function is asked again: it keeps the work that still holds, does the rest anew,
//! or reports a conflict. So every commit is what it would have been without another writer.

use std::time::Duration;

use colfmt_common::threads::map_parallel;
use colfmt_common::{ErrorKind, Result};
use foldhash::HashSet;
use prost::Message;
use uuid::Uuid;

use super::conflicts::{ConflictChecker, DROPPED, conflict, is_unchanged};
use super::manifest::ManifestFile;
use super::messages::{Operation, Transaction};
use super::store::{
    BACKFILL, DATA, INDEXES, NewFile, TRANSACTIONS, TableStore, VERSIONS, if_found,
};
use super::successor;
use super::table_version::TableVersion;
use super::versions::Versions;
use crate::version::Version;

const MAX_ATTEMPTS: u32 = 200;
const MAX_REWRITES: u32 = 20;
const WRITES_AT_ONCE: usize = 16;
/// The property of a transaction that holds its [`PendingCommit::label`].
pub(super) const LABEL: &str = "colfmt.operation";

/// The files of a change that is not yet committed. Dropping it deletes them.
pub(super) struct PendingCommit {
    pub store: TableStore,
    /// What the log is to call the change, if the name of its operation would mislead.
    pub label: Option<&'static str>,
    /// Whether the table is linked. It may then lie in its source's folder.
    pub is_linked: bool,
    paths: Vec<String>,
    rewrites: u32,
    /// Whether the table's folder is of this change's making.
    is_first: bool,
}

pub(super) fn random() -> u64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    high ^ low
}

impl TableStore {
    /// The latest version, and an empty change to it.
    pub(super) fn begin(&self) -> Result<(TableVersion, PendingCommit)> {
        let latest = self.snapshot(&Version::Latest)?;
        PendingCommit::new(&latest).map(|pending| (latest, pending))
    }
}

impl PendingCommit {
    pub fn new(base: &TableVersion) -> Result<Self> {
        base.file.check_writable()?;
        let store = base.store().clone();
        let is_first = store.root().as_path().is_some_and(|root| !root.exists());
        let is_linked = base.manifest().link.is_some();
        Ok(Self { store, label: None, is_linked, paths: Vec::new(), rewrites: 0, is_first })
    }

    pub fn create(&mut self, path: String) -> Result<NewFile> {
        self.paths.push(path.clone());
        self.store.create(&path)
    }

    pub fn write(&mut self, path: String, content: &[u8]) -> Result<()> {
        self.paths.push(path.clone());
        self.store.write(&path, content)
    }

    /// [`Self::write`] of several files at once, since each mostly waits for the storage.
    pub fn write_all(&mut self, files: Vec<(String, Vec<u8>)>) -> Result<()> {
        self.paths.extend(files.iter().map(|(path, _)| path.clone()));
        let threads = self.store.at_once(WRITES_AT_ONCE);
        map_parallel(files, threads, |(path, content)| self.store.write(&path, &content))?;
        Ok(())
    }

    /// Ends the pending commit, but keeps its files for another's commit.
    pub fn leave_files(mut self) {
        self.paths.clear();
        self.is_first = false;
    }

    /// Counts a writing of rows, of which a change gets only so many.
    pub fn count_rewrite(&mut self) -> Result<()> {
        self.rewrites += 1;
        match self.rewrites > MAX_REWRITES {
            true => Err(conflict("kept changing the same rows")),
            false => Ok(()),
        }
    }

    /// Commits what `change` makes of the latest version, starting from `base`. It returns the
    /// new version, or the latest if `change` finds nothing to do.
    pub fn commit(
        mut self,
        base: TableVersion,
        change: impl FnMut(&TableVersion, &mut Self) -> Result<Option<Operation>>,
    ) -> Result<TableVersion> {
        self.attempt(base, change).map_err(|error| error.with_file(&self.store))
    }

    fn attempt(
        &mut self,
        mut base: TableVersion,
        mut change: impl FnMut(&TableVersion, &mut Self) -> Result<Option<Operation>>,
    ) -> Result<TableVersion> {
        let mut conflicts = ConflictChecker::new(base.manifest());
        let mut transaction = Transaction::default();
        let mut operation = change(&base, self)?;
        for attempt in 0..MAX_ATTEMPTS {
            let Some(wanted) = &operation else { return Ok(base) };
            // The transaction is stored before the listing below. So a cleanup either sees it, and
            // leaves the next version's name taken, or has ended before that listing.
            if !transaction.records(wanted) {
                transaction = Transaction::new(base.version(), wanted.to_stored());
                transaction.properties.extend(self.label.map(|label| (LABEL.into(), label.into())));
                let path = format!("{TRANSACTIONS}/{}", transaction.file_name());
                self.write(path, &transaction.encode_to_vec())?;
            }
            let versions = self.store.versions_since(base.version())?;
            if let Some(latest) = conflicts.catch_up(&base, &versions, wanted)? {
                base = latest;
                operation = change(&base, self)?;
            }
            let Some(wanted) = operation.as_ref().filter(|it| transaction.records(it)) else {
                continue;
            };
            if let Some(committed) = self.publish(&base, &versions, wanted, &transaction)? {
                return Ok(committed);
            }
            let longest_wait = 2000 << attempt.min(7);
            std::thread::sleep(Duration::from_micros(random() % longest_wait));
        }
        Err(conflict(format_args!("got in first {MAX_ATTEMPTS} times")))
    }

    /// Creates the version after `base`, unless another writer has.
    fn publish(
        &mut self,
        base: &TableVersion,
        versions: &Versions,
        operation: &Operation,
        transaction: &Transaction,
    ) -> Result<Option<TableVersion>> {
        let (mut manifest, indexes) = successor::build(base, operation)?;
        manifest.transaction_file = transaction.file_name();
        let (version, path) = (manifest.version, versions.path(manifest.version));
        let before = &base.manifest().fragments;
        let same = manifest.fragments.iter().zip(before).take_while(|(a, b)| a == b).count();
        let keeps_files = same == before.len() && indexes.starts_with(&base.file.indexes()?);
        let file =
            ManifestFile::new(&self.store, &path, manifest, indexes, transaction, keeps_files)?;
        let bytes = file.bytes.clone();
        // No fragment that is as it was has a file of this change.
        let needed = file.paths_with(file.manifest.fragments[same..].iter())?;
        let needed: HashSet<String> = needed.into_iter().collect();
        let next = TableVersion::new(&self.store, file)?;
        // Whatever deletes a write's files, a drop or too eager a cleanup, takes the oldest too.
        if let Some(oldest) = self.paths.iter().find(|path| is_among(path, &needed))
            && !self.store.has_file(oldest)?
        {
            return Err(conflict(format_args!("{DROPPED}, or cleaned up this write's files")));
        }

        if let Err(error) = self.store.write(&path, &bytes) {
            // The write may have landed all the same: its answer was lost, or it was sent twice.
            match if_found(self.store.read(&path)) {
                Ok(Some(found)) if found == bytes => {}
                Ok(Some(_)) => return Ok(None),
                Ok(None) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
                Ok(None) if !self.store.root().is_remote() => return Err(error),
                // It may even land later, so its files stay until a cleanup finds them unused.
                _ => {
                    self.paths.clear();
                    return Err(error.context(format_args!("version {version} was not confirmed")));
                }
            }
        }
        // The version exists, so a failure to look is no failure to commit.
        if self.was_dropped(base, &next, versions).unwrap_or(false) {
            self.store.delete(&path)?;
            return Err(conflict(DROPPED));
        }
        self.paths.retain(|path| !is_among(path, &needed));
        self.is_first = false;
        self.store.update_hint(versions, version);
        Ok(Some(next))
    }

    /// Whether the table was dropped just before `next` was created in its folder. A cleanup can
    /// take a transaction too, but only after its manifest.
    fn was_dropped(
        &self,
        base: &TableVersion,
        next: &TableVersion,
        versions: &Versions,
    ) -> Result<bool> {
        let transaction = format!("{TRANSACTIONS}/{}", next.manifest().transaction_file);
        Ok(!self.store.has_file(&transaction)?
            && is_unchanged(base, versions)? != Some(true)
            && is_unchanged(next, versions)? == Some(true))
    }
}

impl Drop for PendingCommit {
    fn drop(&mut self) {
        // What cannot be deleted now is left to a cleanup.
        for path in &self.paths {
            let _ = self.store.delete(path);
            prune_parent(&self.store, path);
        }
        if self.is_first {
            [DATA, TRANSACTIONS, VERSIONS, ""].iter().for_each(|path| self.store.prune(path));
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

/// Removes the folder of an index, a backfill or a data file's blobs, once its last file is gone.
pub(super) fn prune_parent(store: &TableStore, path: &str) {
    let parents = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    let owned = |parent: &&str| {
        parent.split_once('/').is_some_and(|(top, _)| [BACKFILL, DATA, INDEXES].contains(&top))
    };
    parents.take_while(owned).for_each(|parent| store.prune(parent));
}

impl Operation {
    /// Without what only the manifest needs to say: linked files, which would triple its size, and
    /// row ids, which change whenever another writer gets in first.
    fn to_stored(&self) -> Self {
        let mut operation = match self {
            Self::Relink(_) => Self::Relink(Box::default()),
            other => other.clone(),
        };
        let fragments: Vec<_> = match &mut operation {
            Self::Delete(delete) => delete.changed.iter_mut().collect(),
            Self::Update(update) => update.changed.iter_mut().chain(&mut update.added).collect(),
            Self::Merge(merge) => merge.fragments.iter_mut().collect(),
            Self::Rewrite(rewrite) => rewrite
                .groups
                .iter_mut()
                .flat_map(|it| it.old.iter_mut().chain(&mut it.new))
                .collect(),
            _ => Vec::new(),
        };
        for fragment in fragments {
            fragment.link = None;
            fragment.row_ids = None;
            fragment.created_at = None;
            fragment.updated_at = None;
        }
        operation
    }
}

impl Transaction {
    pub fn new(read_version: u64, operation: Operation) -> Self {
        let uuid = Uuid::new_v4().to_string();
        Self { read_version, uuid, operation: Some(operation), ..Self::default() }
    }

    fn records(&self, operation: &Operation) -> bool {
        self.operation.as_ref().is_some_and(|own| *own == operation.to_stored())
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}.txn", self.read_version, self.uuid)
    }
}
