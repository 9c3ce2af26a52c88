//! The paths by which a manifest names linked files and their sources.
//!
//! ```text
//! table              file                     path
//! /data/t.lance      /data/shards/a.parquet   ../shards/a.parquet
//! s3://lake/t.lance  s3://lake/a.parquet      ../a.parquet
//! /data/t.lance      s3://lake/a.parquet      s3://lake/a.parquet
//! ```

use std::path::{Path, PathBuf};

use colfmt_common::url::{split_url, without_secrets};
use colfmt_common::{Error, Result};
use colfmt_io::Session;
use colfmt_io::pattern::Pattern;
use colfmt_io::storage::Location;
use foldhash::HashMap;

use crate::data_file::resolve_path;
use crate::versioned::link_messages::Source;
use crate::versioned::store::TableStore;

/// Turns places into the paths of one table, and back.
pub(super) struct Places {
    /// With symbolic links followed, so that `..` is the folder that its path shows.
    root: Location,
    absolute: PathBuf,
    session: Session,
}

impl Places {
    pub fn new(store: &TableStore) -> Result<Self> {
        let absolute = store.table_root().resolved()?;
        Ok(Self {
            root: store.session.locate(&absolute)?,
            absolute,
            session: store.session.clone(),
        })
    }

    /// The place at `path`, if the table may name it.
    pub fn locate(&self, path: &str) -> Result<Location> {
        let Some(mut folder) = self.root.as_path().filter(|_| path.starts_with("..")) else {
            return resolve_path(&self.root, path, &self.session);
        };
        // The table's folder need not exist yet, so the disk cannot be asked to leave it.
        let mut rest = Path::new(path);
        while let (Ok(below), Some(above)) = (rest.strip_prefix(".."), folder.parent()) {
            (folder, rest) = (above, below);
        }
        Ok(self.session.local(folder.join(rest)))
    }

    /// What error messages call the place at `path`.
    pub fn show(&self, path: &str) -> String {
        self.locate(path).map_or_else(|_| without_secrets(path), |place| place.to_string())
    }

    /// The path that [`Self::locate`] finds `place` by.
    pub fn path_of(&self, place: &Location) -> Result<String> {
        let refuse = |cause: &str| Err(Error::invalid(cause).with_file(place));
        let absolute = place.absolute()?;
        let (Some(root), Some(text)) = (self.absolute.to_str(), absolute.to_str()) else {
            return refuse("a path that is not UTF-8 cannot be linked");
        };
        if text.starts_with("http") && without_secrets(text) != text {
            return refuse("the table would store this address's password or signature");
        }
        let ((own_store, root), (store, key)) = (split_store(root), split_store(text));
        if store != own_store {
            return self.locate(text).map(|_| text.to_owned());
        }
        let [root, key] =
            [root, key].map(|path| Vec::from_iter(path.split('/').filter(|it| !it.is_empty())));
        let shared = root.iter().zip(&key).take_while(|(a, b)| a == b).count();
        if shared == root.len() {
            return refuse("it lies in the table's own folder, which `drop` would remove");
        }
        Ok([&vec![".."; root.len() - shared], &key[shared..]].concat().join("/"))
    }

    /// The sources that a user names. A name is taken as it stands before it is taken as a glob.
    pub fn sources(&self, places: &[PathBuf]) -> Result<Vec<Source>> {
        let mut real_folders = HashMap::default();
        let source = |place: &PathBuf| {
            let mut location = self.session.locate(place)?;
            let mut glob = "";
            if let Some((folder, pattern)) = place.to_str().and_then(Pattern::split)
                && !matches!(split_url(place), Some(("http" | "https", _)))
                && !location.is_file()?
                && location.list()?.is_empty()
            {
                location = self.session.locate(if folder.is_empty() { "." } else { folder })?;
                glob = pattern;
            }
            if !location.is_remote() {
                location = Location::local(self.anchored(&location.absolute()?, &mut real_folders));
            }
            Ok(Source { path: self.path_of(&location)?, glob: glob.to_owned() })
        };
        places.iter().map(source).collect()
    }

    /// `path` from the nearest folder that it shares with the table. Symbolic links below that stay
    /// in it, so that the path holds in a copy of that folder, and after a link has been changed.
    fn anchored(&self, path: &Path, real: &mut HashMap<PathBuf, Option<PathBuf>>) -> PathBuf {
        let from = |folder: &Path| {
            let resolve = || folder.is_dir().then(|| folder.canonicalize().ok()).flatten();
            let resolved = real.entry(folder.to_owned()).or_insert_with(resolve).as_ref()?;
            let is_shared = self.absolute.starts_with(resolved);
            Some(resolved.join(path.strip_prefix(folder).ok().filter(|_| is_shared)?))
        };
        path.ancestors().find_map(from).unwrap_or_else(|| path.to_owned())
    }
}

/// A URL's scheme and bucket, or nothing for the disk; and the path there.
fn split_store(place: &str) -> (&str, &str) {
    let Some((_, rest)) = split_url(Path::new(place)) else { return ("", place) };
    let key = rest.find('/').map_or("", |slash| &rest[slash..]);
    (&place[..place.len() - key.len()], key)
}

/// What follows `folder` in `path`, if that is the folder itself or lies in it.
pub(super) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/') && !rest.starts_with("/../")).then_some(rest)
}
