//! Base paths: the other folders in which a version has files.
//!
//! A branch reaches its ancestors' files through them, and a shallow clone those of its source.
//! They are stored as they were spelt at the time. So those of a branch's ancestors are found from
//! the table's own folder, and hold after it has been moved or copied.

use std::path::Path;
use std::sync::Arc;

use colfmt_common::url::split_url;
use colfmt_common::{Error, Result};
use colfmt_io::storage::Location;

use super::messages::{BasePath, Manifest};
use super::store::{TREE, TableStore};
use crate::data_file::resolve_path;

/// The base paths of one version. One that may not be read fails only when it is used.
#[derive(Clone, Default)]
pub(super) struct Bases(Arc<[(BasePath, Result<Location>)]>);

impl Bases {
    pub fn of(store: &TableStore, manifest: &Manifest) -> Self {
        let main = manifest.branch.as_ref().and_then(|_| main_base(store, &manifest.bases));
        let locate = |base: &BasePath| match (&base.name, main) {
            (_, Some(main)) if base.id == main => Ok(store.table_root().clone()),
            (Some(name), Some(main)) if base.id > main && is_of_branch(base, name) => {
                Ok(store.on_branch(name)?.root().clone())
            }
            _ => locate_other(store, &base.path),
        };
        Self(manifest.bases.iter().map(|base| (base.clone(), locate(base))).collect())
    }
}

/// The id of the base that leads from a branch to the main one. Those that the table had before,
/// as a clone, have lower ids.
fn main_base(store: &TableStore, bases: &[BasePath]) -> Option<u32> {
    let root = store.table_root().absolute().ok();
    let unnamed = bases.iter().filter(|base| base.is_table && base.name.is_none());
    let is_here = |base: &BasePath| root.as_deref() == Some(Path::new(&base.path));
    unnamed.max_by_key(|base| (is_here(base), base.id)).map(|base| base.id)
}

fn is_of_branch(base: &BasePath, name: &str) -> bool {
    base.is_table && Path::new(&base.path).ends_with(format!("{TREE}/{name}"))
}

fn locate_other(store: &TableStore, path: &str) -> Result<Location> {
    let is_relative = Path::new(path).is_relative() && split_url(Path::new(path)).is_none();
    match is_relative && !path.starts_with("file:") && !store.root().is_remote() {
        // pylance stores the path that it was given, and reads it from the working directory.
        true => Ok(store.session.local(path)),
        false => resolve_path(store.table_root(), path, &store.session),
    }
}

impl TableStore {
    /// The folder of `base`, and what a table's `path` is called there.
    pub(super) fn in_base(&self, base: Option<u32>, path: String) -> Result<(Self, String)> {
        let Some(id) = base else { return Ok((self.clone(), path)) };
        let Some((base, folder)) = self.bases.0.iter().find(|(base, _)| base.id == id) else {
            let cause = format_args!("{path:?} lies in base path {id}, which it does not list");
            return Err(Error::corrupt(cause).with_file(self));
        };
        // Any other base stands for `data` or `_indices` itself.
        let below =
            path.split_once('/').filter(|_| !base.is_table).map(|(_, rest)| rest.to_owned());
        Ok((self.moved_to(folder.clone()?), below.unwrap_or(path)))
    }
}
