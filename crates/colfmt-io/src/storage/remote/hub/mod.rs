//! Locations in the datasets of the Hugging Face Hub, which are only read.
//!
//! A revision is turned into its commit before the first request, and all requests name that.

mod account;
mod address;
mod api;
mod service;

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use address::{Repository, is_commit};
pub(in crate::storage) use api::Hub;
use api::TreeEntry;
use bytes::Bytes;
use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
use object_store::ObjectStore;
use object_store::path::Path;
use reqwest::Url;

use super::read::{self, Readable};
use super::runtime::run_interruptibly;
use super::{folders_above, is_kept, no_such_object};
use crate::storage::output::Staged;
use crate::storage::revisions::{Pin, Revisions};
use crate::storage::{Backend, Entry, IfExists, Location, StoredFile};

/// A path in a repository.
#[derive(Clone)]
pub(in crate::storage) struct HubPath {
    hub: Arc<Hub>,
    repository: Arc<Repository>,
    pin: Pin,
    /// It has no slash at either end.
    path: String,
}

impl HubPath {
    /// The place that follows `hf://`.
    pub fn locate(hub: Arc<Hub>, text: &str, revisions: &Revisions) -> Result<Location> {
        let (repository, path) = Repository::parse(text)?;
        let pin = revisions.pin(format!("{}@{}", repository.id, repository.revision()));
        Ok(Self { hub, repository: repository.into(), pin, path: String::new() }.at(path))
    }

    fn at(&self, path: &str) -> Location {
        Location(Arc::new(Self { path: path.trim_matches('/').to_owned(), ..self.clone() }))
    }

    fn commit(&self) -> Result<String> {
        // It is held during the request, so that files which are opened side by side ask once.
        let mut pin = lock(&self.pin);
        let commit = match (pin.take(), self.repository.revision()) {
            (Some(commit), _) => commit,
            (None, revision) if is_commit(&revision) => revision,
            (None, revision) => self.hub.commit(&self.repository.id, &revision)?,
        };
        Ok(pin.insert(commit).clone())
    }

    fn tree(&self, recursive: bool) -> Result<Url> {
        self.hub.tree(&self.repository.id, &self.commit()?, &self.path, recursive)
    }

    /// Those of `found` that lie in this folder.
    fn entries(&self, found: Vec<TreeEntry>) -> Vec<Entry> {
        let prefix = if self.path.is_empty() { String::new() } else { format!("{}/", self.path) };
        let entry = |found: TreeEntry| {
            Some(Entry {
                name: found.path.strip_prefix(&prefix)?.to_owned(),
                location: self.at(&found.path),
                size: found.size,
                modified: SystemTime::UNIX_EPOCH,
                tag: None,
                is_folder: found.is_folder(),
            })
        };
        found.into_iter().filter_map(entry).collect()
    }
}

impl Display for HubPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.repository, self.path)
    }
}

impl Readable for HubPath {
    fn url(&self) -> String {
        self.to_string()
    }

    fn reader(&self) -> Result<(Arc<dyn ObjectStore>, Path)> {
        if self.path.is_empty() {
            return Err(no_such_object());
        }
        Ok((self.hub.file(&self.repository.id, &self.commit()?, &self.path)?, Path::default()))
    }

    /// Without the revision, so that a commit which leaves the file alone keeps what is cached.
    fn cache_name(&self) -> Result<Option<String>> {
        Ok(Some(format!("{} {} {}", self.hub.endpoint()?, self.repository.id, self.path)))
    }

    /// The Hub's rate limit can make a request wait for minutes.
    fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        run_interruptibly(work)
    }
}

impl Backend for HubPath {
    fn as_path(&self) -> Option<&std::path::Path> {
        None
    }

    fn absolute(&self) -> io::Result<PathBuf> {
        Ok(self.url().into())
    }

    fn join(&self, relative: &str) -> Location {
        self.at(&format!("{}/{relative}", self.path))
    }

    fn open(&self) -> Result<Arc<dyn StoredFile>> {
        Ok(read::open(self.clone(), self.hub.disk_cache.as_ref()))
    }

    fn read(&self) -> Result<Bytes> {
        read::whole(self)
    }

    fn is_file(&self) -> Result<bool> {
        Ok(!self.path.is_empty() && read::exists(self)?)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        Ok(self.entries(self.hub.all_pages(&self.tree(false)?)?))
    }

    fn resolved(&self) -> io::Result<PathBuf> {
        self.absolute()
    }

    fn ancestors(&self) -> Result<Vec<Location>> {
        Ok(folders_above(&self.path).map(|folder| self.at(folder)).collect())
    }

    fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>> {
        Ok(self.list()?.into_iter().filter(|entry| entry.name.starts_with(prefix)).collect())
    }

    fn first_entries(&self) -> Result<Option<Vec<Entry>>> {
        let (found, is_all) = self.hub.first_page(&self.tree(false)?)?;
        Ok(is_all.then(|| self.entries(found)))
    }

    fn first_names(&self, _limit: Option<usize>) -> Result<(Vec<String>, bool)> {
        Ok((self.list()?.into_iter().map(|entry| entry.name).collect(), false))
    }

    fn is_folder(&self) -> Result<bool> {
        Ok(!self.entries(self.hub.first_page(&self.tree(false)?)?.0).is_empty())
    }

    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        let mut files = self.entries(self.hub.all_pages(&self.tree(true)?)?);
        files.retain(|entry| !entry.is_folder && is_kept(&entry.name, keep));
        Ok(files)
    }

    fn create(&self, _if_exists: IfExists) -> Result<Box<dyn Staged>> {
        Err(read_only())
    }

    fn create_folder(&self) -> Result<()> {
        Err(read_only())
    }

    fn delete(&self) -> Result<()> {
        Err(read_only())
    }

    fn delete_folder(&self) -> Result<()> {
        Err(read_only())
    }
}

fn read_only() -> Error {
    Error::unsupported("the Hugging Face Hub can only be read; write to a folder, and upload that")
}
