//! Who may read new files and folders on a disk: those who may read the old ones nearest to them.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use colfmt_io::storage::{Entry, copy_access};

use colfmt_table::directory::split_name;

/// The bits that let the group, and all others, read.
const READ_BITS: [u32; 2] = [0o040, 0o004];

pub struct Examples<'a> {
    root: PathBuf,
    /// For each folder, the file at any depth in it that the fewest may read, and who still may.
    strictest: HashMap<&'a str, (&'a str, u32)>,
}

impl<'a> Examples<'a> {
    pub fn new(root: &Path, files: &'a [Entry]) -> Self {
        let one_each: HashMap<&str, &str> =
            files.iter().map(|file| (split_name(&file.name).0, &*file.name)).collect();
        let mut strictest = HashMap::<&str, (&str, u32)>::new();
        for file in one_each.into_values() {
            let readers = readers(root, file);
            for folder in folders_of(file) {
                let known = strictest.entry(folder).or_insert((file, readers));
                // Of equals the last, which is mostly the newest.
                if (readers, known.0) < (known.1, file) {
                    *known = (file, readers);
                }
            }
        }
        Self { root: root.to_owned(), strictest }
    }

    fn nearest(&self, name: &str) -> Option<(&'a str, u32)> {
        folders_of(name).rev().find_map(|folder| self.strictest.get(folder).copied())
    }

    /// For the new folder at `path`, which is `depth` folders deep on the way to the file `name`.
    pub fn apply_to_folder(&self, name: &str, depth: usize, path: &Path) -> io::Result<()> {
        let Some((example, _)) = self.nearest(name) else { return Ok(()) };
        let old = folders_of(example).take(depth + 1).last().unwrap_or_default();
        copy_access(&self.root.join(old), path)?;
        // The old one may be closed for writing.
        change_mode(path, |mode| mode | 0o700)
    }

    /// For the new file at `path`, which is to be `name` in the dataset.
    pub fn apply_to_file(&self, name: &str, path: &Path) -> io::Result<()> {
        let Some((example, readers)) = self.nearest(name) else { return Ok(()) };
        copy_access(&self.root.join(example), path)?;
        // It has no folder in place of one that kept people from the old file.
        let is_shallower = folders_of(name).count() < folders_of(example).count();
        let barred = READ_BITS.into_iter().filter(|bit| is_shallower && readers & bit == 0);
        let barred: u32 = barred.map(|bit| bit | bit >> 1 | bit >> 2).sum();
        change_mode(path, |mode| mode & !barred)
    }
}

/// The folders on the way to `file`, from the empty path on. The others end in a slash.
fn folders_of(file: &str) -> impl DoubleEndedIterator<Item = &str> {
    std::iter::once("").chain(file.match_indices('/').map(|(slash, _)| &file[..=slash]))
}

/// Those of [`READ_BITS`] that `file` has, and that its folders below `root` let through.
fn readers(root: &Path, file: &str) -> u32 {
    let mode = |path: &str| fs::metadata(root.join(path)).map_or(0, |found| found.mode());
    let may_enter = folders_of(file).skip(1).map(|folder| mode(folder) << 2);
    may_enter.fold(mode(file) & (READ_BITS[0] | READ_BITS[1]), |readers, mode| readers & mode)
}

fn change_mode(path: &Path, change: impl FnOnce(u32) -> u32) -> io::Result<()> {
    let mode = fs::metadata(path)?.mode() & 0o7777;
    match change(mode) {
        same if same == mode => Ok(()),
        other => fs::set_permissions(path, Permissions::from_mode(other)),
    }
}
