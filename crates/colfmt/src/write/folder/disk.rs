//! A write's files on a local disk. They wait in a hidden folder, under names that no glob for
//! Parquet matches, and are then moved into place.
//!
//! ```text
//! .colfmt-….tmp/owner      locked while the writer lives
//!               new/       the files, as they are written
//!               tree/      what is to take a folder's place, and afterwards the old folder
//!               exchange   the `Mirror` of that folder
//! ```

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use colfmt_io::lock::Lock;
use colfmt_io::storage::{Entry, copy_access};
use colfmt_table::directory::markers::PREFIX;

use super::examples::Examples;
use super::mirror::Mirror;
use crate::{Error, Result};

pub const UNFINISHED: &str = ".tmp";
const OWNER: &str = "owner";
const NEW: &str = "new";
const TREE: &str = "tree";
const EXCHANGE: &str = "exchange";
/// A hidden file or folder that nobody has locked is abandoned when it is this old.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Staging {
    /// The destination, with links followed: a link stays, and what it points to changes.
    root: PathBuf,
    hidden: PathBuf,
    /// Where each file is now, from `hidden`.
    waiting: Vec<PathBuf>,
    _owner: Lock,
}

impl Staging {
    /// It lies beside the destination, out of its readers' way, if files can be moved from there.
    pub fn new(root: PathBuf) -> Result<Self> {
        let parent = root.parent().unwrap_or(&root);
        fs::create_dir_all(parent)?;
        remove_abandoned(parent);
        remove_abandoned(&root);
        let make = |folder| {
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).suffix(UNFINISHED).permissions(Permissions::from_mode(0o700));
            builder.tempdir_in(folder)
        };
        // The system compares the mounts before it looks for the file.
        let is_other_mount = |hidden: &Path| {
            let probe = fs::rename(hidden.join(OWNER), root.join(PREFIX));
            probe.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
        };
        let hidden = match make(parent) {
            Ok(beside) if !is_other_mount(beside.path()) => beside,
            Err(error) if !root.exists() => return Err(error.into()),
            _ => make(&root)?,
        };
        let owner = Lock::take(hidden.path().join(OWNER))?;
        fs::create_dir(hidden.path().join(NEW))?;
        // The files then inherit the group and the access list that they would in the destination.
        if copy_access(&root, &hidden.path().join(NEW)).is_err() && root.exists() {
            return Err(Error::invalid("the folder's permissions cannot be read"));
        }
        Ok(Self { hidden: hidden.keep(), root, waiting: Vec::new(), _owner: owner })
    }

    /// Where the files are written.
    pub fn folder(&self) -> PathBuf {
        self.hidden.join(NEW)
    }

    /// Counts in a file that has been written to [`Self::folder`].
    pub fn add(&mut self, name: &str) {
        self.waiting.push(Path::new(NEW).join(name));
    }

    /// Makes the destination in one step, with the files under these `names`. `false` if it exists.
    pub fn create(&mut self, names: &[String]) -> Result<bool> {
        if self.root.exists() {
            return Ok(false);
        }
        fs::create_dir(self.hidden.join(TREE))?;
        self.arrange(names, "", &Examples::new(&self.root, &[]))?;
        if let Err(error) = fs::rename(self.hidden.join(TREE), &self.root) {
            self.undo_tree()?;
            return if self.root.exists() { Ok(false) } else { Err(error.into()) };
        }
        sync(self.root.parent());
        Ok(true)
    }

    /// Exchanges `folder` in one step for one that has the new files in place of `removed`, and
    /// links to all the rest. `false`, with nothing changed, where the system cannot do that.
    pub fn exchange(
        &mut self,
        folder: &str,
        names: &[String],
        removed: &[Entry],
        examples: &Examples,
    ) -> Result<bool> {
        let target: PathBuf = self.root.join(folder).components().collect();
        // The working directory would stay behind in the old one.
        let is_in_use = std::env::current_dir().is_ok_and(|here| here.starts_with(&target));
        if !target.is_dir() || is_in_use || self.hidden.starts_with(&target) {
            return Ok(false);
        }
        let within = |file: &Entry| PathBuf::from(file.name.strip_prefix(folder).unwrap_or(""));
        let tree = self.hidden.join(TREE);
        let mut attempt = || {
            let mirror = Mirror::new(&target, &tree, removed.iter().map(within).collect())?;
            fs::write(self.hidden.join(EXCHANGE), serde_json::to_vec(&mirror)?)?;
            self.arrange(names, folder, examples)?;
            remove_empty_folders(&tree, removed.iter().map(within));
            mirror.exchange(&tree)
        };
        if attempt().is_err() {
            return self.undo_tree().map(|()| false);
        }
        sync(target.parent());
        remove_hidden(&self.hidden).map(|()| true).map_err(|error| {
            let cause =
                format!("the new rows are in place, but old files stay in {}", tree.display());
            Error::from(error).context(cause)
        })
    }

    /// Moves the files into the destination, one by one.
    pub fn move_in(&mut self, names: &[String], examples: &Examples) -> io::Result<()> {
        for (from, name) in self.waiting.iter().zip(names) {
            place(&self.hidden.join(from), &self.root, name, name, examples)?;
        }
        sync_folders(&self.root, names.iter().map(Path::new));
        Ok(())
    }

    /// Moves the files into the tree, which stands for `folder` of the destination.
    fn arrange(&mut self, names: &[String], folder: &str, examples: &Examples) -> io::Result<()> {
        let tree = self.hidden.join(TREE);
        let within = |name| str::strip_prefix(name, folder).unwrap_or(name);
        for (file, name) in self.waiting.iter_mut().zip(names) {
            place(&self.hidden.join(&file), &tree, within(name), name, examples)?;
            *file = Path::new(TREE).join(within(name));
        }
        sync_folders(&tree, names.iter().map(|name| Path::new(within(name))));
        Ok(())
    }

    fn undo_tree(&mut self) -> Result<()> {
        for (number, file) in self.waiting.iter_mut().enumerate() {
            let name = Path::new(NEW).join(format!("back-{number}{UNFINISHED}"));
            fs::rename(self.hidden.join(&file), self.hidden.join(&name))?;
            *file = name;
        }
        let _ = fs::remove_dir_all(self.hidden.join(TREE));
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = remove_hidden(&self.hidden);
    }
}

/// Moves a file to `path` under `base`. `name` is its path in the destination.
fn place(from: &Path, base: &Path, path: &str, name: &str, examples: &Examples) -> io::Result<()> {
    for (above, (slash, _)) in path.match_indices('/').enumerate() {
        match fs::create_dir(base.join(&path[..slash])) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
            outcome => outcome?,
        }
        examples.apply_to_folder(name, above + 1, &base.join(&path[..slash]))?;
    }
    examples.apply_to_file(name, from)?;
    fs::rename(from, base.join(path))
}

/// Each step leaves what the next writer needs, should this one be killed.
fn remove_hidden(hidden: &Path) -> io::Result<()> {
    let saved = fs::read(hidden.join(EXCHANGE)).ok();
    if let Some(mirror) = saved.and_then(|saved| serde_json::from_slice::<Mirror>(&saved).ok()) {
        mirror.move_latecomers(&hidden.join(TREE))?;
    }
    for folder in [hidden.join(TREE), hidden.join(NEW), hidden.to_owned()] {
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Removes the hidden files and folders of writers that were killed.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let path = entry.path();
        if !name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(UNFINISHED))
        {
            continue;
        }
        let Ok(found) = entry.metadata() else { continue };
        let is_old =
            found.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER));
        // Another user's record of an exchange is not ours to act on.
        if !colfmt_io::lock::is_own(&found) {
            continue;
        } else if !found.is_dir() {
            let _ = is_old.then(|| fs::remove_file(&path));
        } else if (is_old || path.join(NEW).exists())
            && let Some(_owner) = Lock::try_take(path.join(OWNER))
        {
            let _ = remove_hidden(&path);
        }
    }
}

/// Removes the folders below `base` that have nothing left since these `files` went.
pub fn remove_empty_folders(base: &Path, files: impl Iterator<Item = PathBuf>) {
    let above = |file: PathBuf| file.ancestors().skip(1).map(Path::to_owned).collect::<Vec<_>>();
    let folders: BTreeSet<PathBuf> = files.flat_map(above).collect();
    for folder in folders.iter().rev().filter(|folder| !folder.as_os_str().is_empty()) {
        let _ = fs::remove_dir(base.join(folder));
    }
}

fn sync_folders<'a>(base: &Path, files: impl Iterator<Item = &'a Path>) {
    let folders: BTreeSet<&Path> = files.flat_map(|file| file.ancestors().skip(1)).collect();
    folders.into_iter().for_each(|folder| sync(Some(&base.join(folder))));
}

/// Some file systems cannot sync a folder.
fn sync(folder: Option<&Path>) {
    let _ = folder.map(|folder| File::open(folder)?.sync_all());
}
