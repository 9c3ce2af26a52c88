//! Locations on the local disk.

use std::fmt::{self, Display};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::{Error, Result};
use tempfile::TempPath;

use super::access::copy_access;
use super::file::FileSource;
use super::output::{Staged, already_exists};
use super::{Entry, IfExists, Location, Place, StoredFile};

pub(super) struct Disk(pub PathBuf);

impl Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Place for Disk {
    fn as_path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn absolute(&self) -> io::Result<PathBuf> {
        std::path::absolute(or_here(&self.0))
    }

    fn join(&self, relative: &str) -> Location {
        Location::local(self.0.join(relative))
    }

    fn open(&self) -> Result<Arc<dyn StoredFile>> {
        Ok(Arc::new(FileSource::open(&self.0)?))
    }

    fn read(&self) -> Result<Bytes> {
        Ok(fs::read(&self.0)?.into())
    }

    fn is_file(&self) -> Result<bool> {
        Ok(if_present(fs::metadata(&self.0))?.is_some_and(|found| !found.is_dir()))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        children(&self.0, "", &|_| true)?.into_iter().map(Child::into_entry).collect()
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
        let found = children(&self.0, "", &|name| name.starts_with(prefix))?;
        found.into_iter().map(Child::into_entry).collect()
    }

    fn first_entries(&self) -> Result<Option<Vec<Entry>>> {
        Ok(None)
    }

    fn is_folder(&self) -> Result<bool> {
        Ok(if_present(fs::metadata(&self.0))?.is_some_and(|found| found.is_dir()))
    }

    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        let Some(root) = if_present(fs::metadata(or_here(&self.0)))? else { return Ok(Vec::new()) };
        let mut files = Vec::new();
        let mut folders = vec![(self.0.clone(), String::new(), vec![(root.dev(), root.ino())])];
        while let Some((folder, prefix, above)) = folders.pop() {
            for child in children(&folder, &prefix, keep)? {
                let identity = (child.metadata.dev(), child.metadata.ino());
                if !child.metadata.is_dir() {
                    files.push(child.into_entry()?);
                } else if !above.contains(&identity) {
                    // A link to a folder above would be walked for ever.
                    folders.push((
                        child.path,
                        child.name + "/",
                        [&above[..], &[identity]].concat(),
                    ));
                }
            }
        }
        Ok(files)
    }

    fn create(&self, if_exists: IfExists) -> Result<Box<dyn Staged>> {
        let old = if_present(fs::metadata(&self.0))?;
        let destination = match &old {
            None => self.absolute()?,
            Some(old) if !old.is_file() => {
                return Err(Error::invalid("this is a folder or a device, not a file to replace"));
            }
            Some(_) if if_exists == IfExists::Fail => return Err(already_exists()),
            // A link stays, and what it points to is replaced.
            Some(_) => fs::canonicalize(&self.0)?,
        };
        let folder = folder_of(&destination);
        // Else the error would name the temporary file.
        fs::metadata(folder).map_err(|error| Error::from(error).context("its folder"))?;
        let mut builder = tempfile::Builder::new();
        // In place of a private file, it must be private from its first byte.
        let permissions = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        builder.prefix(".colfmt-").suffix(".tmp").rand_bytes(12).permissions(permissions);
        let (file, hidden) = builder.tempfile_in(folder)?.into_parts();
        Ok(Box::new(HiddenFile { file: Some(file), hidden, destination, if_exists }))
    }

    fn create_folder(&self) -> Result<()> {
        let path = self.absolute()?;
        let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(&path)?;
        Ok(missing.into_iter().try_for_each(|made| sync_folder(folder_of(made)))?)
    }

    fn delete(&self) -> Result<()> {
        Ok(if_present(fs::remove_file(&self.0)).map(drop)?)
    }

    fn delete_folder(&self) -> Result<()> {
        Ok(if_present(fs::remove_dir_all(&self.0)).map(drop)?)
    }
}

struct Child {
    name: String,
    path: PathBuf,
    metadata: Metadata,
}

impl Child {
    fn into_entry(self) -> Result<Entry> {
        Ok(Entry {
            name: self.name,
            location: Location::local(self.path),
            size: self.metadata.len(),
            modified: self.metadata.modified()?,
            is_folder: self.metadata.is_dir(),
        })
    }
}

/// What is in `folder`, with links followed.
fn children(folder: &Path, prefix: &str, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Child>> {
    let at = |path: &Path, error: io::Error| Error::from(error).with_file(path.display());
    let listing = if_present(fs::read_dir(or_here(folder))).map_err(|error| at(folder, error))?;
    let mut children = Vec::new();
    for found in listing.into_iter().flatten() {
        let found = found.map_err(|error| at(folder, error))?.file_name();
        let (name, path) = (format!("{prefix}{}", found.display()), folder.join(found));
        if keep(&name) {
            // A broken link is listed, so that reading it fails; a file deleted meanwhile is not.
            let metadata = fs::metadata(&path).or_else(|_| fs::symlink_metadata(&path));
            let metadata = if_present(metadata).map_err(|error| at(&path, error))?;
            children.extend(metadata.map(|metadata| Child { name, path, metadata }));
        }
    }
    Ok(children)
}

/// An output under a hidden name, in the folder of its destination.
struct HiddenFile {
    file: Option<File>,
    hidden: TempPath,
    destination: PathBuf,
    if_exists: IfExists,
}

impl HiddenFile {
    fn file(&mut self) -> io::Result<&mut File> {
        let reopen = || File::options().append(true).open(&self.hidden);
        let file = self.file.take().map_or_else(reopen, Ok)?;
        Ok(self.file.insert(file))
    }
}

impl Staged for HiddenFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file()?.write_all(bytes)?)
    }

    fn rest(&mut self) {
        self.file = None;
    }

    fn commit(mut self: Box<Self>, last: &[u8], check: fn() -> Result<()>) -> Result<()> {
        self.append(last)?;
        self.file()?.sync_all()?;
        if self.if_exists == IfExists::Replace {
            if_present(copy_access(&self.destination, &self.hidden))?;
        }
        check()?;
        let renamed = match self.if_exists {
            IfExists::Fail => self.hidden.persist_noclobber(&self.destination),
            IfExists::Replace => self.hidden.persist(&self.destination),
        };
        match renamed {
            Ok(()) => Ok(sync_folder(folder_of(&self.destination))?),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Err(already_exists()),
            Err(failed) => Err(failed.error.into()),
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
