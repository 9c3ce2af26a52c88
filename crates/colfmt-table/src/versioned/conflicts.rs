//! Whether a change can follow what other writers did after it began.

use std::fmt::Display;

use colfmt_common::{Error, ErrorKind, Result};
use foldhash::HashSet;

use super::header::Header;
use super::manifest::ManifestFile;
use super::messages::{Manifest, Operation};
use super::store::{TableStore, if_found};
use super::table_version::TableVersion;
use super::versions::Versions;
use crate::version::Version;

pub(super) const DROPPED: &str = "dropped the table";

/// The error of a change that cannot follow what another writer did.
pub(super) fn conflict(what_happened: impl Display) -> Error {
    let cause = format_args!("another writer {what_happened} meanwhile; nothing was changed");
    Error::new(ErrorKind::Conflict, cause)
}

/// What other writers have committed since a change began.
pub(super) struct ConflictChecker {
    field_ids: Vec<i32>,
    dropped: HashSet<i32>,
}

impl ConflictChecker {
    pub fn new(start: &Manifest) -> Self {
        let field_ids = start.fields.iter().map(|field| field.id).collect();
        Self { field_ids, dropped: HashSet::default() }
    }

    /// The latest version if it is newer than `base`, provided that `ours` can follow it.
    pub fn catch_up(
        &mut self,
        base: &TableVersion,
        versions: &Versions,
        ours: &Operation,
    ) -> Result<Option<TableVersion>> {
        let (store, mut latest) = (base.store(), None);
        let is_behind = versions.numbers.last().unwrap_or(&0) < &base.version();
        if is_behind || is_unchanged(base, versions)? == Some(false) {
            return Err(conflict(DROPPED));
        }
        // These two make the table what they say, whatever it held.
        let replaces_all = matches!(ours, Operation::Overwrite(_) | Operation::Restore(_));
        let mut expected = base.version() + 1;
        for &version in versions.numbers.iter().filter(|&&version| version > base.version()) {
            let file = if_found(ManifestFile::read(store, versions, version))?;
            let Some(file) = file.filter(|_| replaces_all || version == expected) else {
                return self.after_cleanup(base, replaces_all).map(Some);
            };
            if !replaces_all {
                self.admit(store, &file)?;
            }
            (latest, expected) = (Some(file), version + 1);
        }
        let Some(latest) = latest else { return Ok(None) };
        latest.check_writable()?;
        TableVersion::new(store, latest).map(Some)
    }

    /// With versions missing, only an unchanged schema shows that field ids mean what they did.
    fn after_cleanup(&mut self, base: &TableVersion, replaces_all: bool) -> Result<TableVersion> {
        let latest = base.store().snapshot(&Version::Latest)?;
        latest.file.check_writable()?;
        if !replaces_all {
            self.admit(base.store(), &latest.file)?;
            if latest.manifest().fields != base.manifest().fields {
                return Err(conflict("changed the columns and cleaned up"));
            }
        }
        Ok(latest)
    }

    fn admit(&mut self, store: &TableStore, theirs: &ManifestFile) -> Result<()> {
        let version = theirs.manifest.version;
        let refuse = |what| Err(conflict(format_args!("{what} (version {version})")));
        match theirs.transaction(store)?.map(|transaction| transaction.operation) {
            Some(Some(Operation::Overwrite(_))) => return refuse("overwrote the table"),
            Some(Some(Operation::Restore(_))) => return refuse("restored an older version"),
            Some(None) => return refuse("made a change that colfmt does not know"),
            _ => {}
        }
        let present: HashSet<i32> = theirs.manifest.fields.iter().map(|field| field.id).collect();
        if !self.dropped.is_disjoint(&present) {
            return refuse("replaced a column");
        }
        self.dropped.extend(self.field_ids.iter().filter(|id| !present.contains(id)));
        Ok(())
    }
}

/// Whether the manifest of `base` is still the one that was read; `None` if it is gone. A table
/// that was dropped and made anew has other manifests under the same names.
pub(super) fn is_unchanged(base: &TableVersion, versions: &Versions) -> Result<Option<bool>> {
    if base.version() == 0 {
        return Ok(None);
    }
    // A header has the random name of its transaction.
    if let Some(header) =
        Header::parse(base.file.stored()).filter(|it| it.version == base.version())
    {
        let found = if_found(Header::read(base.store(), versions, base.version()))?;
        return Ok(found.map(|found| found == Some(header)));
    }
    let found = if_found(base.store().read(&versions.path(base.version())))?;
    Ok(found.map(|bytes| bytes == base.file.stored()))
}
