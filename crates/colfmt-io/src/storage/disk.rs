//! Locations on the local disk.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::threads::{default_threads, map_parallel};
use colfmt_common::{Error, Result};
use tempfile::TempPath;
use walkdir::WalkDir;

use super::access::give_access;
use super::file::FileSource;
use super::links::Links;
use super::output::{Staged, already_exists};
use super::{Backend, Entry, IfExists, Location, StoredFile};

/// Enough to be worth another thread.
const STATS_PER_JOB: usize = 256;

pub(super) struct Disk {
    pub path: PathBuf,
    pub links: Links,
}

impl Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Backend for Disk {
    fn as_path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn absolute(&self) -> io::Result<PathBuf> {
        std::path::absolute(or_here(&self.path))
    }

    fn join(&self, relative: &str) -> Location {
        Location::local(self.path.join(relative))
    }

    fn open(&self) -> Result<Arc<dyn StoredFile>> {
        Ok(Arc::new(FileSource::open(self.to_string(), &self.path, self.links)?))
    }

    fn read(&self) -> Result<Bytes> {
        let mut content = Vec::new();
        self.links.open(&self.path)?.read_to_end(&mut content)?;
        Ok(content.into())
    }

    fn open_local(&self) -> Result<Option<File>> {
        Ok(Some(self.links.open(&self.path)?))
    }

    fn is_file(&self) -> Result<bool> {
        Ok(if_present(fs::metadata(&self.path))?.is_some_and(|found| !found.is_dir()))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.files_starting_with("")
    }

    fn resolved(&self) -> io::Result<PathBuf> {
        let path = self.absolute()?;
        let resolved = path.ancestors().find_map(|known| {
            Some(fs::canonicalize(known).ok()?.join(path.strip_prefix(known).ok()?))
        });
        Ok(resolved.unwrap_or(path).components().collect())
    }

    fn ancestors(&self) -> Result<Vec<Location>> {
        Ok(self.resolved()?.ancestors().skip(1).map(Location::local).collect())
    }

    fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in if_present(fs::read_dir(or_here(&self.path)))?.into_iter().flatten() {
            let name = found?.file_name();
            if name.to_string_lossy().starts_with(prefix) {
                entries.extend(self.entry(name.as_ref())?);
            }
        }
        Ok(entries)
    }

    fn first_entries(&self) -> Result<Option<Vec<Entry>>> {
        Ok(None)
    }

    fn first_names(&self, _limit: Option<usize>) -> Result<(Vec<String>, bool)> {
        let found = if_present(fs::read_dir(or_here(&self.path)))?.into_iter().flatten();
        let names = found.map(|found| Ok(found?.file_name().to_string_lossy().into_owned()));
        Ok((names.collect::<Result<_>>()?, false))
    }

    fn is_folder(&self) -> Result<bool> {
        Ok(if_present(fs::metadata(&self.path))?.is_some_and(|found| found.is_dir()))
    }

    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        let mut paths = Vec::new();
        self.walk(keep, |relative| {
            paths.push(relative.to_owned());
            Ok(())
        })?;
        let entries =
            |paths: &[PathBuf]| paths.iter().map(|it| self.entry(it)).collect::<Result<Vec<_>>>();
        let entries =
            map_parallel(paths.chunks(STATS_PER_JOB).collect(), default_threads(), entries)?;
        Ok(entries.into_iter().flatten().flatten().filter(|entry| !entry.is_folder).collect())
    }

    fn list_names(&self, keep: &dyn Fn(&str) -> bool) -> Result<Option<Vec<String>>> {
        let mut names = Vec::new();
        self.walk(keep, |relative| {
            names.push(relative.to_string_lossy().into_owned());
            Ok(())
        })?;
        Ok(Some(names))
    }

    fn create(&self, if_exists: IfExists) -> Result<Box<dyn Staged>> {
        let old = if_present(fs::metadata(&self.path))?;
        let destination = match &old {
            None => self.absolute()?,
            Some(old) if !old.is_file() => {
                return Err(Error::invalid("this is a folder or a device, not a file to replace"));
            }
            Some(_) if if_exists == IfExists::Fail => return Err(already_exists()),
            Some(_) if self.links == Links::Refuse => self.path.clone(),
            // A link stays, and what it points to is replaced.
            Some(_) => fs::canonicalize(&self.path)?,
        };
        let folder = folder_of(&destination);
        // Else the error would name the temporary file.
        fs::metadata(folder).map_err(|error| Error::from(error).context("its folder"))?;
        // In place of a private file, it must be private from its first byte.
        let (mode, links) = (if old.is_some() { 0o600 } else { 0o666 }, self.links);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".colfmt-").suffix(".tmp").rand_bytes(12);
        let (file, hidden) = builder.make_in(folder, |it| links.create_new(it, mode))?.into_parts();
        Ok(Box::new(HiddenFile { file: Some(file), hidden, destination, if_exists, links }))
    }

    fn create_folder(&self) -> Result<()> {
        let path = self.absolute()?;
        let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        self.links.create_folders(&path)?;
        Ok(missing.into_iter().try_for_each(|made| sync_folder(folder_of(made)))?)
    }

    fn delete(&self) -> Result<()> {
        Ok(if_present(self.links.remove_file(&self.path)).map(drop)?)
    }

    fn delete_folder(&self) -> Result<()> {
        Ok(if_present(self.links.remove_folder(&self.path)).map(drop)?)
    }
}

impl Disk {
    /// Visits the relative path of each file that `keep` leads to, and of each broken link.
    fn walk(
        &self,
        keep: &dyn Fn(&str) -> bool,
        mut visit: impl FnMut(&Path) -> Result<()>,
    ) -> Result<()> {
        let root = or_here(&self.path);
        let is_kept = |path: &Path| keep(&relative_to(root, path).to_string_lossy());
        let walk = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
        for found in walk.filter_entry(|found| is_kept(found.path())) {
            match found {
                Ok(found) if found.file_type().is_dir() => {}
                Ok(found) => visit(relative_to(root, found.path()))?,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    // Broken links, and links to a folder above, are no reason to stop.
                    let is_harmless = error.loop_ancestor().is_some()
                        || if path == root {
                            if_present(fs::metadata(root))?.is_none()
                        } else {
                            !path.exists() || !is_kept(&path)
                        };
                    if !is_harmless {
                        return Err(Error::from(io::Error::from(error)).with_file(path.display()));
                    }
                    if path != root && !path.is_dir() && is_kept(&path) {
                        visit(relative_to(root, &path))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A broken link has an entry, so that reading it fails. A file deleted meanwhile has none.
    fn entry(&self, relative: &Path) -> Result<Option<Entry>> {
        let path = self.path.join(relative);
        let metadata = if_present(fs::metadata(&path).or_else(|_| fs::symlink_metadata(&path)));
        let metadata = metadata.map_err(|error| Error::from(error).with_file(path.display()))?;
        let Some(metadata) = metadata else { return Ok(None) };
        Ok(Some(Entry {
            name: relative.to_string_lossy().into_owned(),
            location: Location::local(path),
            size: metadata.len(),
            modified: metadata.modified()?,
            tag: Some(metadata.ino().to_string()),
            is_folder: metadata.is_dir(),
        }))
    }
}

/// An output under a hidden name, in the folder of its destination.
struct HiddenFile {
    file: Option<File>,
    hidden: TempPath,
    destination: PathBuf,
    if_exists: IfExists,
    links: Links,
}

impl HiddenFile {
    fn file(&mut self) -> io::Result<&mut File> {
        let reopen = || self.links.append(&self.hidden);
        let file = self.file.take().map_or_else(reopen, Ok)?;
        Ok(self.file.insert(file))
    }
}

impl Staged for HiddenFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file()?.write_all(bytes)?)
    }

    fn release_descriptor(&mut self) {
        self.file = None;
    }

    fn commit(mut self: Box<Self>, last: &[u8], check: fn() -> Result<()>) -> Result<()> {
        self.append(last)?;
        self.file()?.sync_all()?;
        if self.if_exists == IfExists::Replace {
            let old = self.destination.clone();
            if_present(give_access(&old, self.file()?))?;
        }
        check()?;
        match self.links.persist(self.hidden, &self.destination, self.if_exists) {
            Ok(()) => Ok(sync_folder(folder_of(&self.destination))?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(already_exists()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Makes the names in `folder` durable, where its file system and its permissions allow.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// For a `path` that was made by joining to `root`. `Path::strip_prefix` would parse both.
fn relative_to<'a>(root: &Path, path: &'a Path) -> &'a Path {
    let rest = path.as_os_str().as_bytes().get(root.as_os_str().len()..).unwrap_or_default();
    Path::new(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}

fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

/// The empty path is the working directory, whose files then have no `./` before their names.
fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
