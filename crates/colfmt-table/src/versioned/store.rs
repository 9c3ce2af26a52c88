//! A table's folder: the names of its files, and every call to storage.
//!
//! ```text
//! _versions/18446744073709551614.manifest     version 1; the newest sorts first
//! _transactions/<read version>-<uuid>.txn
//! _deletions/<fragment>-<read version>-<id>.bin or .arrow
//! _indices/<uuid>/…
//! _backfill/<name>/…                          results of a function, until they are committed
//! _refs/tags/<name>.json, _refs/branches/<name>.json
//! data/<name>.lance, and data/<name>/… for its large blobs
//! tree/<branch>/…                             all of these but `_refs` again
//! ```

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::url::percent_decode;
use colfmt_common::{Error, ErrorKind, Limits, Result, ensure};
use colfmt_core::limits::check_limit;
use colfmt_io::cache::Cache;
use colfmt_io::storage::{AtomicOutput, Entry, IfExists, Location};
use colfmt_io::{Session, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash64;

use super::bases::Bases;
use super::manifest::ManifestFile;
use crate::open::threads_for;

pub(super) const VERSIONS: &str = "_versions";
pub(super) const TRANSACTIONS: &str = "_transactions";
pub(super) const DELETIONS: &str = "_deletions";
pub(super) const BACKFILL: &str = "_backfill";
pub(super) const INDEXES: &str = "_indices";
pub(super) const TAGS: &str = "_refs/tags";
pub(super) const BRANCHES: &str = "_refs/branches";
pub(super) const HINT: &str = "latest_version_hint.json";
pub(super) const DATA: &str = "data";
pub(super) const TREE: &str = "tree";
/// What the branch is called that a table starts with.
pub(super) const MAIN: &str = "main";

/// Most manifests fit in this, and so take one request.
const FIRST_READ: usize = 1 << 20;

/// Where a table or one of its branches is, or is to be. Cloning is cheap.
#[derive(Clone)]
pub struct TableStore {
    root: Location,
    /// For a branch, the table's folder and the branch's name.
    branch: Option<Arc<(Location, String)>>,
    /// Those of the version that it belongs to, if it belongs to one.
    pub(super) bases: Bases,
    pub(super) limits: Limits,
    pub(super) cache: Arc<Cache>,
    /// For linked files, which may be in another store.
    pub(super) session: Session,
    /// A version that the table had when it was opened, and the hash of its manifest.
    opened: Option<(u64, u64)>,
    /// For the filters and keys of changes.
    pub(super) list_indexes: Option<super::edit::ListIndexes>,
    /// Runs before and after each call to storage, and may fail it.
    #[cfg(test)]
    pub(super) hook: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

/// The path of the file that a manifest calls `name` in the folder `parent`.
pub(super) fn inside(parent: &str, name: &str) -> Result<String> {
    check_inside(name).map(|()| format!("{parent}/{name}"))
}

pub(super) fn check_inside(name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']);
    ensure!(name.split('/').all(is_plain), "the path {name:?} does not stay inside its folder");
    Ok(())
}

impl TableStore {
    /// The table at `root`. It does no I/O.
    pub fn new(root: Location, limits: Limits, cache: Arc<Cache>) -> Self {
        Self {
            root,
            branch: None,
            bases: Bases::default(),
            limits,
            cache,
            session: Session::default(),
            opened: None,
            list_indexes: None,
            #[cfg(test)]
            hook: None,
        }
    }

    /// The table at `root`, wherever the working directory is by when its files are opened.
    pub fn at(root: &Location, session: &Session, limits: Limits) -> Result<Self> {
        let store = Self::new(session.locate(root.absolute()?)?, limits, session.cache().clone());
        Ok(Self { session: session.clone(), ..store })
    }

    /// The folder itself.
    pub fn root(&self) -> &Location {
        &self.root
    }

    /// The folder of the whole table, in which that of a branch lies.
    pub fn table_root(&self) -> &Location {
        self.branch.as_deref().map_or(&self.root, |(table, _)| table)
    }

    /// The name of its branch, unless that is the main one.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref().map(|(_, name)| name.as_str())
    }

    /// The same settings, for another folder.
    pub(super) fn moved_to(&self, root: Location) -> Self {
        Self { root, branch: None, bases: Bases::default(), opened: None, ..self.clone() }
    }

    /// The same settings, for a branch of the table at `table`. Its name has been checked.
    pub(super) fn with_branch(&self, table: Location, name: Option<&str>) -> Self {
        let Some(name) = name else { return self.moved_to(table) };
        let root = table.join(&format!("{TREE}/{name}"));
        Self { branch: Some(Arc::new((table, name.to_owned()))), ..self.moved_to(root) }
    }

    /// The main branch, whose folder has the tags and the list of branches.
    pub(super) fn main(&self) -> Self {
        self.moved_to(self.table_root().clone())
    }

    /// The table at `path` inside this folder.
    pub fn child(&self, path: &str) -> Result<Self> {
        let path = inside("", path).map_err(|error| error.with_file(self))?;
        Ok(self.moved_to(self.root.join(&path)))
    }

    /// Whether a version has been committed here.
    pub fn is_table(&self) -> Result<bool> {
        Ok(!self.newest_versions()?.numbers.is_empty())
    }

    /// The table that is here now, which can later be told from one that has taken its place.
    pub fn opened(self) -> Result<Self> {
        let versions = self.newest_versions()?;
        let &version = versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let Some(manifest) = if_found(self.read(&versions.path(version)))? else { return Ok(self) };
        let store = match ManifestFile::branch_of(&manifest) {
            Some(branch) => self.as_branch(branch.as_deref())?,
            None => self,
        };
        store.check_branch_exists()?;
        Ok(Self { opened: Some((version, XxHash64::oneshot(0, &manifest))), ..store })
    }

    /// Whether the table was dropped since it was [opened](Self::opened).
    pub(super) fn was_replaced(&self) -> Result<bool> {
        let Some((version, hash)) = self.opened else { return Ok(false) };
        let versions = self.newest_versions()?;
        Ok(versions.numbers.last() < Some(&version)
            || if_found(self.read(&versions.path(version)))?
                .is_some_and(|now| XxHash64::oneshot(0, &now) != hash))
    }

    /// The error for a folder that has no version.
    pub fn not_a_table(&self) -> Error {
        let cause = match self.branch() {
            Some(name) => format!("there is no branch {name:?}"),
            None => "there is no Lance table here".into(),
        };
        Error::new(ErrorKind::NotFound, cause).with_file(self.table_root())
    }

    /// What error messages call the file at `path`.
    pub(super) fn name(&self, path: &str) -> Location {
        self.root.join(path)
    }

    pub(super) fn list(&self, path: &str) -> Result<Vec<Entry>> {
        self.call(|| self.root.join(path).list())
    }

    /// The files at any depth in `path`, named from the table's root. No link is followed.
    pub(super) fn own_files(&self, path: &str) -> Result<Vec<Entry>> {
        let store = self.root.join(path);
        let is_link = |location: Location| location.as_path().is_some_and(Path::is_symlink);
        let mut on_the_way = path.match_indices('/').map(|(end, _)| self.name(&path[..end]));
        if is_link(store.clone()) || on_the_way.any(is_link) {
            return Ok(Vec::new());
        }
        let mut files = self.call(|| store.list_files(|name| !is_link(store.join(name))))?;
        files.iter_mut().for_each(|file| file.name = format!("{path}/{}", file.name));
        Ok(files)
    }

    /// Whether a file is at `path`.
    pub fn has_file(&self, path: &str) -> Result<bool> {
        self.call(|| self.root.join(path).is_file())
    }

    pub(super) fn open(&self, path: &str) -> Result<Arc<dyn Source>> {
        Ok(self.call(|| self.root.join(path).open())?)
    }

    /// The whole of a file of metadata.
    pub(super) fn read(&self, path: &str) -> Result<Bytes> {
        let source = self.open(path)?;
        let read = || {
            let (size, tail) = source.read_tail(FIRST_READ)?;
            let size = usize::try_from(size).unwrap_or(usize::MAX);
            check_limit("the file's size", size, "footer_bytes", self.limits.footer_bytes)?;
            if size <= tail.len() {
                return Ok(tail);
            }
            let mut whole = vec![0; size];
            let (head, rest) = whole.split_at_mut(size - tail.len());
            source.read_at(0, head)?;
            rest.copy_from_slice(&tail);
            Ok(whole.into())
        };
        self.call(read).map_err(|error| error.with_file(source.name()))
    }

    /// The first `length` bytes of a file, or none if it has fewer.
    pub(super) fn read_start(&self, path: &str, length: usize) -> Result<Vec<u8>> {
        let source = self.open(path)?;
        let mut start = vec![0; length];
        let read = || match source.read_at(0, &mut start) {
            Err(error)
                if error.kind() != io::ErrorKind::NotFound && source.size()? < length as u64 =>
            {
                Ok(Vec::new())
            }
            outcome => Ok(outcome.map(|()| start)?),
        };
        self.call(read).map_err(|error| error.with_file(source.name()))
    }

    pub(super) fn read_json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let parsed = if_found(self.read(path))?.map(|json| serde_json::from_slice(&json));
        parsed.transpose().map_err(|error| Error::corrupt(error).with_file(self.name(path)))
    }

    /// The JSON files in the folder `parent`, each with its name.
    pub(super) fn read_all<T: DeserializeOwned + Send>(
        &self,
        parent: &str,
    ) -> Result<Vec<(String, T)>> {
        let all = self.for_each(self.list(parent)?, |file| {
            let Some(name) = file.name.strip_suffix(".json") else { return Ok(None) };
            let content = self.read_json(&format!("{parent}/{}", file.name))?;
            Ok(content.map(|content| (percent_decode(name), content)))
        })?;
        Ok(all.into_iter().flatten().collect())
    }

    pub(super) fn write_json(&self, path: &str, content: &impl Serialize) -> Result<()> {
        self.write(path, &serde_json::to_vec(content).map_err(Error::invalid)?)
    }

    /// Starts a file that appears when it is committed, unless another has taken its name.
    pub(super) fn create(&self, path: &str) -> Result<NewFile> {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        self.call(|| self.root.join(parent).create_folder())?;
        let output = self.call(|| self.root.join(path).create(IfExists::Fail))?;
        Ok(NewFile { store: self.clone(), output })
    }

    pub(super) fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        let mut file = self.create(path)?;
        file.write_all(content)?;
        file.commit()
    }

    pub(super) fn delete(&self, path: &str) -> Result<()> {
        self.call(|| self.root.join(path).delete())
    }

    /// Deletes files in any order, and in as few requests as the storage allows.
    pub(super) fn delete_all(&self, paths: &[String]) -> Result<()> {
        match self.root.is_remote() {
            true => self.call(|| self.root.delete_files(paths)),
            false => self.for_each(paths.iter().collect(), |path| self.delete(path)).map(drop),
        }
    }

    /// Deletes the files of `_versions`. If that is cut short, the latest version is still there.
    pub(super) fn delete_manifests(&self, mut paths: Vec<String>) -> Result<()> {
        let versions = self.newest_versions()?;
        let latest = versions.numbers.last().map(|&latest| versions.path(latest));
        let latest: Vec<_> = paths.extract_if(.., |path| Some(&*path) == latest.as_ref()).collect();
        self.delete_all(&paths)?;
        self.delete_all(&latest)
    }

    /// Does `work` that mostly waits for the storage, on several `items` at once.
    pub(super) fn for_each<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let threads = self.at_once(threads_for(self.root.is_remote()));
        map_parallel(items, threads, |item| check_interrupt().and_then(|()| work(item)))
    }

    /// Removes a folder if it is empty. Only a disk has those.
    pub(super) fn prune(&self, path: &str) {
        let _ = self.root.join(path).as_path().map(std::fs::remove_dir);
    }

    /// How many `threads` may call the storage at once.
    pub(super) fn at_once(&self, threads: usize) -> usize {
        // A test's hook counts on the order of the calls.
        #[cfg(test)]
        if self.hook.is_some() {
            return 1;
        }
        threads
    }

    pub(super) fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        #[cfg(test)]
        if let Some(hook) = &self.hook {
            hook()?;
            return call().and_then(|outcome| hook().map(|()| outcome));
        }
        call()
    }
}

impl Display for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

/// A file of a table that is being written.
pub struct NewFile {
    store: TableStore,
    output: AtomicOutput,
}

impl NewFile {
    /// Makes the file durable and visible.
    pub fn commit(self) -> Result<()> {
        self.store.call(|| self.output.commit())
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.store.call(|| Ok(self.output.write(bytes)?))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// Turns the error for a missing file into `None`.
pub(super) fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
