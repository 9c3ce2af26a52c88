//! Locations that can be used only within some folders.
//!
//! A table's metadata and a symbolic link can name any place. So each use is checked, with links
//! followed, before anything is read or asked of a store. On a disk, the path that was checked is
//! then used without following any link, so one that appears in between leads nowhere.

use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::Result;
use colfmt_common::url::percent_decode;

use super::disk::Disk;
use super::file::FileSource;
use super::links::Links;
use super::output::Staged;
use super::{Backend, Entry, IfExists, Location, StoredFile};

struct Confined {
    inner: Location,
    /// With links followed.
    allowed: Arc<[PathBuf]>,
}

impl Location {
    /// The same place. It, and all that is reached from it, must lie in one of the `allowed`.
    pub(crate) fn confined(self, allowed: &Arc<[PathBuf]>) -> Self {
        Self(Arc::new(Confined { inner: self, allowed: allowed.clone() }))
    }
}

impl Confined {
    /// For listings, which keep the path as it was given. They hold no file's content.
    fn checked(&self) -> Result<&dyn Backend> {
        self.check(&self.inner.0.resolved()?)?;
        Ok(&*self.inner.0)
    }

    /// The place that it leads to now, whatever becomes of the links on the way.
    fn pinned(&self) -> Result<Arc<dyn Backend>> {
        self.pin(self.inner.0.resolved()?)
    }

    /// [`Self::pinned`], but a link at its end is not followed, since that is what gets deleted.
    fn pinned_itself(&self) -> Result<Arc<dyn Backend>> {
        match self.as_path().and_then(|path| path.parent().zip(path.file_name())) {
            Some((folder, name)) => self.pin(Location::local(folder).resolved()?.join(name)),
            None => self.pinned(),
        }
    }

    fn pin(&self, path: PathBuf) -> Result<Arc<dyn Backend>> {
        self.check(&path)?;
        Ok(match self.inner.is_remote() {
            true => self.inner.0.clone(),
            false => Arc::new(Disk { path, links: Links::Refuse }),
        })
    }

    fn check(&self, place: &Path) -> Result<()> {
        // A web server would decode the dots and follow them.
        let climbs = match self.inner.is_remote() {
            true => {
                percent_decode(&place.to_string_lossy()).split(['/', '\\']).any(|it| it == "..")
            }
            false => place.components().any(|part| part == Component::ParentDir),
        };
        if climbs || !self.allowed.iter().any(|folder| place.starts_with(folder)) {
            let cause = "it lies outside the places that are allowed";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause).into());
        }
        Ok(())
    }

    fn confine(&self, entries: Vec<Entry>) -> Vec<Entry> {
        let confine = |it: Entry| Entry { location: it.location.confined(&self.allowed), ..it };
        entries.into_iter().map(confine).collect()
    }
}

impl Display for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl Backend for Confined {
    fn as_path(&self) -> Option<&Path> {
        self.inner.as_path()
    }

    fn absolute(&self) -> io::Result<PathBuf> {
        self.inner.0.absolute()
    }

    fn join(&self, relative: &str) -> Location {
        self.inner.0.join(relative).confined(&self.allowed)
    }

    fn open(&self) -> Result<Arc<dyn StoredFile>> {
        let pinned = self.pinned()?;
        let Some(path) = pinned.as_path() else { return pinned.open() };
        Ok(Arc::new(FileSource::open(self.to_string(), path, Links::Refuse)?))
    }

    fn read(&self) -> Result<Bytes> {
        self.pinned()?.read()
    }

    fn open_local(&self) -> Result<Option<File>> {
        self.pinned()?.open_local()
    }

    fn is_file(&self) -> Result<bool> {
        self.checked()?.is_file()
    }

    fn list(&self) -> Result<Vec<Entry>> {
        Ok(self.confine(self.checked()?.list()?))
    }

    fn resolved(&self) -> io::Result<PathBuf> {
        self.inner.0.resolved()
    }

    /// They are not confined: a folder inside a table must not pass for plain files.
    fn ancestors(&self) -> Result<Vec<Location>> {
        self.checked()?.ancestors()
    }

    fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>> {
        Ok(self.confine(self.checked()?.files_starting_with(prefix)?))
    }

    fn first_entries(&self) -> Result<Option<Vec<Entry>>> {
        Ok(self.checked()?.first_entries()?.map(|entries| self.confine(entries)))
    }

    fn first_names(&self, limit: Option<usize>) -> Result<(Vec<String>, bool)> {
        self.checked()?.first_names(limit)
    }

    fn is_folder(&self) -> Result<bool> {
        self.checked()?.is_folder()
    }

    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        Ok(self.confine(self.checked()?.list_files(keep)?))
    }

    fn list_names(&self, keep: &dyn Fn(&str) -> bool) -> Result<Option<Vec<String>>> {
        self.checked()?.list_names(keep)
    }

    fn create(&self, if_exists: IfExists) -> Result<Box<dyn Staged>> {
        self.pinned()?.create(if_exists)
    }

    fn create_folder(&self) -> Result<()> {
        self.pinned()?.create_folder()
    }

    fn delete(&self) -> Result<()> {
        self.pinned_itself()?.delete()
    }

    fn delete_folder(&self) -> Result<()> {
        self.pinned_itself()?.delete_folder()
    }
}
