//! A table's folder: the names of its files, and every call to storage.
//!
//! ```text
//! _versions/18446744073709551614.manifest     version 1; the newest sorts first
//! _transactions/<read version>-<uuid>.txn
//! _deletions/<fragment>-<read version>-<id>.bin or .arrow
//! _indices/<uuid>/…
//! _backfill/<name>/…                          results of a function, until they are committed
//! _refs/tags/<name>.json
//! data/<name>.lance, and data/<name>/… for its large blobs
//! ```

use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::{Error, ErrorKind, Limits, Result, ensure};
use colfmt_core::limits::check_limit;
use colfmt_io::cache::Cache;
use colfmt_io::storage::{AtomicOutput, Entry, IfExists, Location};
use colfmt_io::{Session, Source};

pub(super) const VERSIONS: &str = "_versions";
pub(super) const TRANSACTIONS: &str = "_transactions";
pub(super) const DELETIONS: &str = "_deletions";
pub(super) const BACKFILL: &str = "_backfill";
pub(super) const INDEXES: &str = "_indices";
pub(super) const TAGS: &str = "_refs/tags";
pub(super) const BRANCHES: &str = "_refs/branches";
pub(super) const HINT: &str = "latest_version_hint.json";
pub(super) const DATA: &str = "data";

/// Most manifests fit in this, and so take one request.
const FIRST_READ: usize = 1 << 20;

/// Where a table is, or is to be. Cloning is cheap.
#[derive(Clone)]
pub struct TableStore {
    root: Location,
    pub(super) limits: Limits,
    pub(super) cache: Arc<Cache>,
    /// For linked files, which may be in another store.
    pub(super) session: Session,
    /// A version that the table had when it was opened, and the hash of its manifest.
    opened: Option<(u64, u64)>,
    /// Runs before and after each call to storage, and may fail it.
    #[cfg(test)]
    pub(super) hook: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

/// The versions that a table has.
pub(super) struct Versions {
    /// Ascending.
    pub numbers: Vec<u64>,
    /// Whether manifests are named `1.manifest` and so on, as in older tables.
    pub plain_names: bool,
    /// Whether pylance has left a hint of the latest version beside them.
    has_hint: bool,
}

impl Versions {
    pub fn path(&self, version: u64) -> String {
        match self.plain_names {
            true => format!("{VERSIONS}/{version}.manifest"),
            false => format!("{VERSIONS}/{:020}.manifest", u64::MAX - version),
        }
    }

    pub fn contains(&self, version: u64) -> bool {
        self.numbers.binary_search(&version).is_ok()
    }
}

/// The path of the file that a manifest calls `name` in the folder `parent`.
pub(super) fn inside(parent: &str, name: &str) -> Result<String> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']);
    ensure!(name.split('/').all(is_plain), "the path {name:?} does not stay inside its folder");
    Ok(format!("{parent}/{name}"))
}

impl TableStore {
    /// The table at `root`. It does no I/O.
    pub fn new(root: Location, limits: Limits, cache: Arc<Cache>) -> Self {
        Self {
            root,
            limits,
            cache,
            session: Session::default(),
            opened: None,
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

    /// The table at `path` inside this folder.
    pub fn child(&self, path: &str) -> Result<Self> {
        let path = inside("", path).map_err(|error| error.with_file(self))?;
        Ok(Self { root: self.root.join(&path), opened: None, ..self.clone() })
    }

    /// Whether a version has been committed here.
    pub fn is_table(&self) -> Result<bool> {
        Ok(!self.versions()?.numbers.is_empty())
    }

    /// The table that is here now, which can later be told from one that has taken its place.
    pub fn opened(self) -> Result<Self> {
        let versions = self.versions()?;
        let &version = versions.numbers.last().ok_or_else(|| self.not_a_table())?;
        let opened = self.manifest_hash(&versions, version)?.map(|hash| (version, hash));
        Ok(Self { opened, ..self })
    }

    /// Whether the table was dropped since it was [opened](Self::opened).
    pub(super) fn was_replaced(&self) -> Result<bool> {
        let Some((version, hash)) = self.opened else { return Ok(false) };
        let versions = self.versions()?;
        Ok(versions.numbers.last() < Some(&version)
            || self.manifest_hash(&versions, version)?.is_some_and(|now| now != hash))
    }

    fn manifest_hash(&self, versions: &Versions, version: u64) -> Result<Option<u64>> {
        Ok(if_found(self.read(&versions.path(version)))?.map(|bytes| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&bytes);
            hasher.finish()
        }))
    }

    /// Makes pylance's hint name `version`, if there is one. An open pylance handle counts up from
    /// it, and would commit into the first gap that a cleanup has left.
    pub(super) fn update_hint(&self, versions: &Versions, version: u64) {
        let hint = self.root.join(VERSIONS).join(HINT);
        let write =
            || hint.write(format!(r#"{{"version":{version}}}"#).as_bytes(), IfExists::Replace);
        // Without a hint, pylance lists the versions.
        if versions.has_hint && self.call(write).is_err() {
            let _ = self.call(|| hint.delete());
        }
    }

    pub(super) fn versions(&self) -> Result<Versions> {
        let (mut plain, mut inverted) = (Vec::new(), Vec::new());
        let entries = self.list(VERSIONS)?;
        let has_hint = entries.iter().any(|entry| entry.name == HINT);
        for entry in entries {
            let Some(digits) = entry.name.strip_suffix(".manifest") else { continue };
            match digits.parse::<u64>() {
                Ok(number) if digits.len() == 20 => inverted.push(u64::MAX - number),
                Ok(number) => plain.push(number),
                // A detached version, which is no part of the history.
                Err(_) => {}
            }
        }
        if !plain.is_empty() && !inverted.is_empty() {
            return Err(Error::corrupt("its manifests are named in two ways").with_file(self));
        }
        let plain_names = !plain.is_empty();
        let mut numbers = if plain_names { plain } else { inverted };
        numbers.sort_unstable();
        Ok(Versions { numbers, plain_names, has_hint })
    }

    /// The error for a folder that has no version.
    pub fn not_a_table(&self) -> Error {
        Error::new(ErrorKind::NotFound, "there is no Lance table here").with_file(self)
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
        if is_link(store.clone()) {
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
