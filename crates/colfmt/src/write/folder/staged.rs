//! New files that join a folder, or take the place of old ones, all in one step.
//!
//! On a disk, a folder that is replaced is exchanged for the new one, so that every reader sees one
//! or the other. Any other change goes through markers, which colfmt's readers honour.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use arrow_schema::Schema;
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_common::interrupt::check_before_commit;
use colfmt_io::lock::Lock;
use colfmt_io::storage::{AtomicOutput, Entry, IfExists, Location};
use colfmt_table::directory::markers::{MarkedWrite, Scope, WriteId};
use colfmt_table::directory::split_name;
use rustix::fs::{Access, access};

use super::contents::{Contents, check_one_dataset, check_removable, check_sources};
use super::disk::{Staging, UNFINISHED, remove_empty_folders};
use super::examples::Examples;
use super::journal::{Heartbeat, Journal};
use crate::write::sources::Sources;
use crate::write::{Mode, WriteOptions};
use crate::{Error, ErrorKind, Hint, Result, Session};

const FOLDER_LOCK: &str = ".colfmt-lock";
/// Of two writes that commit at once, the later to start waits so long, or each aborts the other.
const RIGHT_OF_WAY: Duration = Duration::from_secs(1);

/// Dropping it removes the new files.
pub struct StagedFolder {
    journal: Journal,
    mode: Mode,
    /// What the folder held at the start.
    pub(super) old: Contents,
    /// It opens those files.
    pub(super) session: Session,
    started: Instant,
    sources: Sources,
    /// The folder of each new file, and its number there.
    new: Vec<(String, usize)>,
    /// Whether each of them has a file of key material beside it.
    has_key_material: bool,
    /// `None` in a store, where files are written in place.
    staging: Option<Staging>,
    heartbeat: Option<Heartbeat>,
    /// Whether there are markers, and no commit has been tried.
    is_pending: bool,
    is_shared: bool,
}

/// What a commit does to the files that are there.
pub(super) struct FolderChange<'a> {
    /// Whether the file at this path is replaced.
    pub replaces: &'a dyn Fn(&str) -> bool,
    /// Fails unless the new files may lie beside this one, which has come since the start.
    pub check_latecomer: &'a dyn Fn(&Entry) -> Result<()>,
}

impl StagedFolder {
    /// Starts a write of rows that have this `schema`.
    pub(in crate::write) fn new(
        destination: &Location,
        schema: Option<&Schema>,
        options: &WriteOptions,
    ) -> Result<Self> {
        let WriteOptions { mode, ref sources, .. } = *options;
        let session = options.session_for_old_files();
        if destination.is_file()? {
            return Err(Error::invalid("this is a file, but the output is a folder"));
        }
        let root = match destination.as_path() {
            Some(_) => Location::local(destination.resolved()?),
            None => destination.clone(),
        };
        let journal = Journal { root, id: WriteId::new(mode.scope()) };
        // A first look spares a table even the lock's file.
        let mut old = Contents::list(destination)?;
        if !old.writes.is_empty() {
            let _lock = lock(&journal.root)?;
            old = settled(&journal, &mut |_, _| Ok(Step::Leave))?;
        }
        match mode {
            Mode::Create if !old.data.is_empty() => return Err(not_empty()),
            Mode::Overwrite => {
                check_one_dataset(&old.data, &session, schema)?;
                old.check_unneeded(destination, &old.data, sources)?;
                check_sources(&old.data, &sources.files)?;
            }
            Mode::Create => {}
            Mode::Append | Mode::OverwritePartitions => {
                check_one_dataset(&old.data, &session, None)?
            }
        }
        let staging = journal.root.as_path().map(|path| Staging::new(path.into())).transpose()?;
        Ok(Self {
            journal,
            mode,
            old,
            started: Instant::now(),
            session,
            sources: sources.clone(),
            new: Vec::new(),
            has_key_material: false,
            staging,
            heartbeat: None,
            is_pending: false,
            is_shared: false,
        })
    }

    /// Starts file number `index` in `folder`, which is empty or ends in a slash.
    pub(super) fn create(&mut self, folder: &str, index: usize) -> Result<AtomicOutput> {
        self.new.push((folder.to_owned(), index));
        if let Some(staging) = &mut self.staging {
            let name = format!("{}{UNFINISHED}", self.new.len());
            staging.add(&name);
            return Location::local(staging.folder().join(name)).create(IfExists::Replace);
        }
        self.begin()?;
        // The name is ours alone, so a request for it can safely be repeated.
        let name = file_name(&self.journal.id.file_prefix(), folder, index);
        self.journal.root.join(&name).create(IfExists::Replace)
    }

    /// Stores `material` beside the file that was started last. All files must get some.
    pub(super) fn add_key_material(&mut self, material: &KeyMaterialFile) -> Result<()> {
        self.has_key_material = true;
        let location = match (&mut self.staging, self.new.last()) {
            (Some(staging), _) => {
                let name = format!("{}-keys{UNFINISHED}", self.new.len());
                staging.add(&name);
                Location::local(staging.folder().join(name))
            }
            (None, Some((folder, index))) => {
                let name = file_name(&self.journal.id.file_prefix(), folder, *index);
                self.journal.root.join(&KeyMaterialFile::path_for(&name))
            }
            (None, None) => return Err(Error::invalid("no file has been started")),
        };
        location.write(&material.to_json(), IfExists::Replace)
    }

    /// Lets other processes write the files. The path of each is the first text, a number of six
    /// digits, and the second text.
    pub fn share(&mut self) -> Result<(PathBuf, &'static str)> {
        self.is_shared = true;
        if let Some(staging) = &self.staging {
            return Ok((staging.folder().join("part-"), UNFINISHED));
        }
        self.begin()?;
        Ok((self.journal.root.join(&self.journal.id.file_prefix()).absolute()?, ".parquet"))
    }

    /// Puts the new files in place of all old ones, and returns how many those were.
    pub fn commit(self) -> Result<usize> {
        self.commit_change(&FolderChange { replaces: &|_| true, check_latecomer: &|_| Ok(()) })
    }

    pub(super) fn commit_change(mut self, change: &FolderChange) -> Result<usize> {
        self.gather_shared()?;
        if self.new.is_empty() {
            return Ok(0);
        }
        let with_ids = self.names(&self.journal.id.file_prefix());
        let is_first = self.old.data.is_empty() && self.mode.scope() == Scope::Everything;
        let names = if is_first { self.names("part-") } else { with_ids.clone() };
        check_before_commit()?;
        if let Some(staging) = &mut self.staging
            && staging.create(&names)?
        {
            return Ok(0);
        }
        let _lock = lock(&self.journal.root)?;
        let now = self.list_for_commit(change)?;
        let mut removed = self.check(&now, change)?;
        let count = removed.len();
        removed.extend(now.stale_sidecars(&removed, self.mode.scope() == Scope::Everything));
        check_before_commit()?;

        let folder = self.replaced_folder(&removed).map(str::to_owned);
        if let (Some(staging), Some(root)) = (&mut self.staging, self.journal.root.as_path()) {
            let examples = Examples::new(root, &now.data);
            if let Some(folder) = folder
                && staging.exchange(&folder, &names, &removed, &examples)?
            {
                return Ok(count);
            } else if removed.is_empty() && with_ids.len() == 1 {
                return Ok(staging.move_in(&with_ids, &examples).map(|()| 0)?);
            }
            self.is_pending = true;
            self.journal.begin()?;
            staging.move_in(&with_ids, &examples)?;
        }
        self.commit_markers(&removed).map(|()| count)
    }

    fn commit_markers(&mut self, removed: &[Entry]) -> Result<()> {
        self.heartbeat = None;
        self.is_pending = false;
        let outcome = self.journal.commit(removed);
        if !matches!(outcome, Ok(true)) {
            // If not even this is known, the markers stay for the next write to settle.
            self.is_pending = self.journal.abort().unwrap_or(false);
            return outcome.and(Err(aborted()));
        }
        let files: Vec<_> = removed.iter().map(|file| file.location.clone()).collect();
        self.journal.end(&files).map_err(|error| {
            error.context("the new rows are committed, but other tools still see old files too")
        })?;
        if let Some(root) = self.journal.root.as_path() {
            remove_empty_folders(root, removed.iter().map(|file| file.name.clone().into()));
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_pending, true) {
            self.journal.begin()?;
            self.heartbeat = Some(self.journal.heartbeat()?);
        }
        Ok(())
    }

    /// Those of the new files, each followed by that of its key material.
    fn names(&self, prefix: &str) -> Vec<String> {
        let with_material = |name: String| {
            let material = self.has_key_material.then(|| KeyMaterialFile::path_for(&name));
            std::iter::once(name).chain(material)
        };
        let files = self.new.iter().map(|(folder, index)| file_name(prefix, folder, *index));
        files.flat_map(with_material).collect()
    }

    /// Counts in the files that other processes have written.
    fn gather_shared(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_shared) {
            return Ok(());
        }
        let (folder, prefix) = match &self.staging {
            Some(staging) => (Location::local(staging.folder()), "part-".to_owned()),
            None => (self.journal.root.clone(), self.journal.id.file_prefix()),
        };
        for file in folder.list()? {
            let digits = file.name.strip_prefix(&prefix).and_then(|rest| rest.split_once('.'));
            if let Some(index) = digits.and_then(|(digits, _)| digits.parse().ok()) {
                self.new.push((String::new(), index));
                self.staging.iter_mut().for_each(|staging| staging.add(&file.name));
            }
        }
        Ok(())
    }

    /// The folder once no other write can still replace what this one does.
    fn list_for_commit(&self, change: &FolderChange) -> Result<Contents> {
        let mut alive = HashSet::new();
        let mut has_given_way = false;
        let mut decide = |other: &Journal, write: &MarkedWrite| {
            let overlaps = match (self.mode.scope(), other.id.scope()) {
                (Scope::Nothing, _) | (_, Scope::Nothing) => false,
                (Scope::Everything, _) | (_, Scope::Everything) if write.other_root.is_none() => {
                    true
                }
                _ => write.hidden.iter().any(|file| (change.replaces)(&file.name)),
            };
            if overlaps
                && other.id < self.journal.id
                && !std::mem::replace(&mut has_given_way, true)
            {
                std::thread::sleep(RIGHT_OF_WAY);
                return Ok(Step::ListAgain);
            } else if overlaps || write.hidden.is_empty() || write.other_root.is_some() {
                return Ok(if overlaps { Step::Abort } else { Step::Leave });
            }
            // Other tools read a dead write's files as rows.
            let beat = |write: &MarkedWrite| write.alive.as_ref().map(|marker| marker.modified);
            let (last, since): (Option<SystemTime>, _) = match self.old.writes.get(&other.id) {
                Some(at_start) => (beat(at_start), self.started),
                None => (beat(write), Instant::now()),
            };
            let name = other.id.file_prefix();
            if alive.contains(&name) {
                return Ok(Step::Leave);
            } else if !other.is_alive(last, since)? {
                return Ok(Step::Abort);
            }
            alive.insert(name);
            Ok(Step::ListAgain)
        };
        settled(&self.journal, &mut decide)
    }

    /// The files to remove, unless what has happened since the start forbids the commit.
    fn check(&self, now: &Contents, change: &FolderChange) -> Result<Vec<Entry>> {
        let latecomers = now.data_not_in(&self.old);
        if self.mode == Mode::Create && !latecomers.is_empty() {
            return Err(not_empty());
        }
        let has_replaced = |file: &&Entry| match WriteId::of_file(&file.name) {
            Some(id) => id.scope() != Scope::Nothing,
            None => split_name(&file.name).1 == file_name("part-", "", 0),
        };
        let gone = self.old.data_not_in(now);
        let mut changed = gone.iter().chain(latecomers.iter().filter(has_replaced));
        if self.mode != Mode::Append
            && let Some(file) = changed.find(|file| (change.replaces)(&file.name))
        {
            return Err(conflict(&format!("another writer has changed {:?}", file.name)));
        }
        if self.is_pending {
            let own = now.writes.get(&self.journal.id).filter(|own| own.outcome.is_none());
            own.filter(|own| own.hidden.len() == self.new.len()).ok_or_else(aborted)?;
        }
        // A write that is still pending may commit without having seen this one's files.
        let others =
            now.writes.iter().filter(|(id, w)| **id != self.journal.id && w.outcome.is_none());
        let pending = others.flat_map(|(_, write)| write.hidden.first().cloned());
        for file in latecomers.iter().cloned().chain(pending) {
            match (change.check_latecomer)(&file) {
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    let cause = format!("another writer has added {:?}: {error}", file.name);
                    return Err(conflict(&cause));
                }
                // It may be gone again, or be half written.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {}
                outcome => outcome?,
            }
        }
        let gone: HashSet<&str> = gone.iter().map(|file| &*file.name).collect();
        let is_removed =
            |file: &&Entry| (change.replaces)(&file.name) && !gone.contains(&*file.name);
        let removed: Vec<Entry> = self.old.data.iter().filter(is_removed).cloned().collect();
        if self.mode == Mode::OverwritePartitions {
            self.old.check_unneeded(&self.journal.root, &removed, &self.sources)?;
            check_sources(&removed, &self.sources.files)?;
        }
        check_removable(&self.journal.root, &removed).map(|()| removed)
    }

    /// The one folder that is replaced as a whole, if the change is such.
    fn replaced_folder(&self, removed: &[Entry]) -> Option<&str> {
        let (first, _) = self.new.first()?;
        let is_one_partition = !removed.is_empty()
            && self.new.iter().all(|(folder, _)| folder == first)
            && removed.iter().all(|file| file.name.starts_with(first));
        match self.mode.scope() {
            Scope::Everything => Some(""),
            Scope::Partitions if is_one_partition => Some(first),
            _ => None,
        }
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        self.heartbeat = None;
        if self.is_pending {
            let _ = self.gather_shared();
            let names = self.names(&self.journal.id.file_prefix());
            let files: Vec<_> = names.iter().map(|name| self.journal.root.join(name)).collect();
            let _ = self.journal.end(&files);
        }
    }
}

/// What becomes of another write that has no outcome yet.
#[derive(PartialEq)]
enum Step {
    Leave,
    Abort,
    /// Time has passed, so the listing is stale.
    ListAgain,
}

/// The contents of the folder, after other writes that have an outcome are completed. Those without
/// one are left to `decide`, but are aborted on a disk: there the caller holds the lock, without
/// which no live writer has markers.
fn settled(
    own: &Journal,
    decide: &mut dyn FnMut(&Journal, &MarkedWrite) -> Result<Step>,
) -> Result<Contents> {
    'listing: loop {
        let contents = Contents::list(&own.root)?;
        let own_markers = contents.writes.get(&own.id);
        let is_aborted = own_markers.is_some_and(|own| own.outcome.is_some());
        let store_time = own_markers.and_then(|own| Some(own.pending.as_ref()?.modified));
        for (id, write) in contents.writes.iter().filter(|(id, _)| **id != own.id && !is_aborted) {
            let root = write.other_root.as_ref().unwrap_or(&own.root);
            let other = Journal { root: root.clone(), id: id.clone() };
            let is_decided = write.pending.is_none() || write.outcome.is_some();
            // Some of its files may lie outside this listing.
            if write.other_root.is_some() && (is_decided || !own.root.is_remote()) {
                continue;
            } else if is_decided {
                // Keys that may not delete can still append: the markers go on hiding those files.
                let outcome = other.settle(write, store_time);
                outcome.or_else(|error| {
                    if own.id.scope() == Scope::Nothing { Ok(()) } else { Err(error) }
                })?;
                continue;
            }
            let step = if own.root.is_remote() { decide(&other, write)? } else { Step::Abort };
            if step == Step::Abort {
                other.abort()?;
            }
            if step != Step::Leave {
                continue 'listing;
            }
        }
        return Ok(contents);
    }
}

/// Keeps other writers on this machine, or on a shared disk with locks, from committing. A write
/// to a partition takes the lock of its whole dataset, if it may.
fn lock(root: &Location) -> Result<Option<Lock>> {
    let Some(own) = root.as_path() else { return Ok(None) };
    let is_partition =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='));
    let whole = own.ancestors().find(|path| !is_partition(path));
    let whole = whole.filter(|path| access(*path, Access::WRITE_OK).is_ok());
    let folder = whole.or(Some(own).filter(|path| fs::exists(path).unwrap_or(true)));
    folder.map(|folder| Lock::take(folder.join(FOLDER_LOCK))).transpose()
}

fn file_name(prefix: &str, folder: &str, index: usize) -> String {
    format!("{folder}{prefix}{index:06}.parquet")
}

fn not_empty() -> Error {
    let mode = |advice, mode| Hint::new(advice, "mode").value(mode);
    Error::new(ErrorKind::AlreadyExists, "the folder is not empty")
        .with_hint(mode("to add the rows, pass", "append"))
        .with_hint(mode("to replace the partitions that they have, pass", "overwrite-partitions"))
        .with_hint(Hint::new("to replace all of it, pass", "overwrite").value(true))
}

fn aborted() -> Error {
    conflict("another writer has taken the folder over")
}

fn conflict(cause: &str) -> Error {
    Error::new(ErrorKind::Conflict, format_args!("nothing was written, because {cause}"))
}
