//! One interface over the local disk and object stores.
//!
//! Every call blocks, and is safe on any thread: also inside a tokio runtime, and after a fork.

mod access;
mod confined;
mod disk;
mod file;
mod links;
mod output;
#[cfg(feature = "object-store")]
mod remote;
mod revisions;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub use access::copy_access;
use bytes::Bytes;
use colfmt_common::url::{percent_decode, split_url, without_secrets};
use colfmt_common::{Error, Result};
pub use file::with_one_check;
pub use output::{AtomicOutput, IfExists};
pub use revisions::Revisions;
pub use secrets::{lacks_keys, withhold_secrets};

use crate::{DiskCache, Source};

/// Keys, endpoints and other settings of an object store, by `object_store`'s names for them.
pub type StorageOptions = BTreeMap<String, String>;

/// A file or folder, which need not exist. Cloning is cheap, and shares the store's connections.
#[derive(Clone)]
pub struct Location(Arc<dyn Backend>);

/// A file or folder that a listing found.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its path from the folder that was listed, with `/` between the parts.
    pub name: String,
    /// Where it is.
    pub location: Location,
    /// A file's size in bytes.
    pub size: u64,
    /// When a file was last written.
    pub modified: SystemTime,
    /// What tells a file from one of the same size and time that replaces it: its `ETag` in a
    /// store, or its inode on a disk.
    pub tag: Option<String>,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// A [`Source`] that can tell one content of its location from another.
pub trait StoredFile: Source {
    /// Text that differs once the file has been written again, and is the same in every process.
    fn version(&self) -> io::Result<String>;

    /// When it was last written.
    fn modified(&self) -> io::Result<SystemTime>;

    /// Fails if the content has changed since it was opened, where reads alone would not notice.
    fn check_unchanged(&self) -> io::Result<()>;
}

/// What a kind of storage provides. [`Location`] documents the methods, and adds the file to errors.
trait Backend: Display + Send + Sync {
    fn as_path(&self) -> Option<&Path>;
    fn absolute(&self) -> io::Result<PathBuf>;
    fn join(&self, relative: &str) -> Location;
    fn open(&self) -> Result<Arc<dyn StoredFile>>;
    fn read(&self) -> Result<Bytes>;
    fn open_local(&self) -> Result<Option<File>> {
        Ok(None)
    }
    fn is_file(&self) -> Result<bool>;
    fn list(&self) -> Result<Vec<Entry>>;
    fn resolved(&self) -> io::Result<PathBuf>;
    fn ancestors(&self) -> Result<Vec<Location>>;
    fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>>;
    /// All of [`Self::list`], if one request gives it and that is cheaper than asking by name.
    fn first_entries(&self) -> Result<Option<Vec<Entry>>>;
    fn first_names(&self, limit: Option<usize>) -> Result<(Vec<String>, bool)>;
    fn is_folder(&self) -> Result<bool>;
    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>>;
    fn list_names(&self, _keep: &dyn Fn(&str) -> bool) -> Result<Option<Vec<String>>> {
        Ok(None)
    }
    fn create(&self, if_exists: IfExists) -> Result<Box<dyn output::Staged>>;
    fn create_folder(&self) -> Result<()>;
    fn delete(&self) -> Result<()>;
    fn delete_files(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.join(name).delete())
    }
    fn delete_folder(&self) -> Result<()>;
}

/// Makes locations that share their connections, bucket by bucket.
#[derive(Default)]
pub(crate) struct Storage {
    /// Their names are in lower case. They go before the settings of the environment.
    pub options: StorageOptions,
    pub disk_cache: Option<DiskCache>,
    #[cfg(feature = "object-store")]
    buckets: std::sync::Mutex<BTreeMap<String, Arc<remote::Bucket>>>,
    #[cfg(feature = "object-store")]
    hub: colfmt_common::process::PerProcess<Arc<remote::Hub>>,
}

impl Storage {
    /// The same settings, without the clients that were made from them.
    pub fn unconnected(&self) -> Self {
        Self {
            options: self.options.clone(),
            disk_cache: self.disk_cache.clone(),
            #[cfg(feature = "object-store")]
            buckets: Default::default(),
            #[cfg(feature = "object-store")]
            hub: Default::default(),
        }
    }

    pub fn locate(&self, place: &Path, revisions: &Revisions) -> Result<Location> {
        match split_url(place) {
            None => Ok(Location::local(place)),
            Some(("file", path)) => Ok(Location::local(percent_decode(path))),
            Some((scheme, rest)) => (self.locate_remote(scheme, rest, revisions))
                .map_err(|error| error.with_file(without_secrets(&place.to_string_lossy()))),
        }
    }

    #[cfg(feature = "object-store")]
    fn locate_remote(&self, scheme: &str, rest: &str, revisions: &Revisions) -> Result<Location> {
        let cache = self.disk_cache.clone();
        if scheme == "hf" {
            let hub = self.hub.get(|| remote::Hub::new(&self.options, cache).map(Arc::new))?;
            return remote::HubPath::locate(hub.clone(), rest, revisions);
        }
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let bucket = Arc::new(remote::Bucket::new(scheme, name, &self.options, cache)?);
        let mut buckets = colfmt_common::sync::lock(&self.buckets);
        let bucket = buckets.entry(format!("{scheme}:{name}")).or_insert(bucket);
        Ok(remote::Object::locate(bucket.clone(), key))
    }

    #[cfg(not(feature = "object-store"))]
    fn locate_remote(&self, _scheme: &str, _rest: &str, _: &Revisions) -> Result<Location> {
        Err(Error::unsupported("URLs need colfmt's `object-store` feature"))
    }
}

impl Location {
    /// A path on the local disk.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self(Arc::new(disk::Disk { path: path.into(), links: links::Links::Follow }))
    }

    /// The path, if this is on the local disk.
    pub fn as_path(&self) -> Option<&Path> {
        self.0.as_path()
    }

    /// Whether it is in an object store or on a web server.
    pub fn is_remote(&self) -> bool {
        self.as_path().is_none()
    }

    /// The path or URL that finds this place from any working directory.
    pub fn absolute(&self) -> Result<PathBuf> {
        self.with_location(self.0.absolute().map_err(Error::from))
    }

    /// The place at `relative` in this folder. `/` separates its parts; nothing else is special.
    pub fn join(&self, relative: &str) -> Self {
        self.0.join(relative.trim_start_matches('/'))
    }

    /// The file, for reading. An object store is not asked anything until the first read.
    pub fn open(&self) -> Result<Arc<dyn StoredFile>> {
        self.with_location(self.0.open())
    }

    /// The whole of a small file, in one request.
    pub fn read(&self) -> Result<Bytes> {
        self.with_location(self.0.read())
    }

    /// The file itself, if this is on the local disk.
    pub fn open_local(&self) -> Result<Option<File>> {
        self.with_location(self.0.open_local())
    }

    /// Whether a file is here.
    pub fn is_file(&self) -> Result<bool> {
        self.with_location(self.0.is_file())
    }

    /// The files and folders directly in this folder, by name. A missing folder is empty.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.with_location(self.0.list()).map(by_name)
    }

    /// The names directly in this folder, in any order, and whether some are left out. With a
    /// `limit`, a store may leave out those that sort after so many.
    pub fn first_names(&self, limit: Option<usize>) -> Result<(Vec<String>, bool)> {
        self.with_location(self.0.first_names(limit))
    }

    /// The files at any depth in this folder, by name. A missing folder is empty. `keep` is given
    /// the [`Entry::name`] of each file and of each folder on the way to it, and must pass all.
    pub fn list_files(&self, keep: impl Fn(&str) -> bool) -> Result<Vec<Entry>> {
        self.with_location(self.0.list_files(&keep)).map(by_name)
    }

    /// The names that [`Self::list_files`] would give, in any order, where those alone cost less.
    pub fn list_names(&self, keep: impl Fn(&str) -> bool) -> Result<Option<Vec<String>>> {
        self.with_location(self.0.list_names(&keep))
    }

    /// The files directly in this folder whose names start so. A folder that may not be looked
    /// into has none.
    pub fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>> {
        match self.with_location(self.0.files_starting_with(prefix)) {
            Err(error) if is_denied(&error) => Ok(Vec::new()),
            outcome => Ok(outcome?.into_iter().filter(|entry| !entry.is_folder).collect()),
        }
    }

    /// [`Self::absolute`], with links followed as far as the path exists.
    pub fn resolved(&self) -> Result<PathBuf> {
        self.with_location(self.0.resolved().map_err(Error::from))
    }

    /// The folders above this one, the nearest first, and with links followed.
    pub fn ancestors(&self) -> Result<Vec<Self>> {
        self.with_location(self.0.ancestors())
    }

    /// Those of `names` that are folders in this one, however much else it holds. A folder that
    /// may not be looked into has none.
    pub fn folders_among<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>> {
        let search = || {
            let entries = self.0.first_entries()?;
            let mut found = Vec::new();
            for &name in names {
                let is_there = match &entries {
                    Some(all) => all.iter().any(|entry| entry.is_folder && entry.name == name),
                    None => self.join(name).0.is_folder()?,
                };
                found.extend(is_there.then_some(name));
            }
            Ok(found)
        };
        match self.with_location(search()) {
            Err(error) if is_denied(&error) => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Starts a file that appears here when it is committed. Its folder must exist.
    pub fn create(&self, if_exists: IfExists) -> Result<AtomicOutput> {
        Ok(AtomicOutput::new(self.clone(), self.with_location(self.0.create(if_exists))?))
    }

    /// Creates and commits a small file, in one request. An interruption does not stop it.
    pub fn write(&self, content: &[u8], if_exists: IfExists) -> Result<()> {
        self.with_location(
            self.0.create(if_exists).and_then(|staged| staged.commit(content, || Ok(()))),
        )
    }

    /// Makes this folder and those above it, where the storage has folders.
    pub fn create_folder(&self) -> Result<()> {
        self.with_location(self.0.create_folder())
    }

    /// Makes the folders above this place, where the storage has folders.
    pub fn create_parent(&self) -> Result<()> {
        self.as_path()
            .and_then(Path::parent)
            .map_or(Ok(()), |parent| Self::local(parent).create_folder())
    }

    /// Deletes the file, if there is one.
    pub fn delete(&self) -> Result<()> {
        self.with_location(self.0.delete())
    }

    /// Deletes the files at these paths in this folder. S3 takes a thousand in each request.
    pub fn delete_files(&self, names: &[String]) -> Result<()> {
        self.with_location(self.0.delete_files(names))
    }

    /// Deletes the folder and all that is in it, if there is one.
    pub fn delete_folder(&self) -> Result<()> {
        self.with_location(self.0.delete_folder())
    }

    fn with_location<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.with_file(self))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn is_denied(error: &Error) -> bool {
    error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

fn by_name(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    entries
}
