//! Puts back versions that were claimed while a cleanup was deleting them.
//!
//! pylance and colfmt 0.1.0 do not read a [notice](super::notice), so their tag, branch or restore
//! can appear after the cleanup has read the claims. The version's files are then still there.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use colfmt_common::{Error, Result};

use super::header::Header;
use super::manifest::{ManifestFile, read_transaction};
use super::messages::Operation;
use super::store::{TRANSACTIONS, TableStore, if_found};
use super::successor;
use super::table_version::TableVersion;
use super::versions::Versions;

/// A version that is about to be deleted.
pub(super) struct OldVersion {
    pub number: u64,
    /// The size of its manifest.
    pub size: u64,
    /// Its header, if it is an append.
    pub append: Option<Header>,
}

impl OldVersion {
    /// Its header, if its manifest can be made again from that of `previous`.
    pub fn append_to(&self, previous: Option<&Self>) -> Option<&Header> {
        self.append.as_ref().filter(|_| previous.is_some_and(|it| it.number + 1 == self.number))
    }
}

enum Saved<'a> {
    Manifest(Bytes),
    /// Reading every manifest of a run of appends would take quadratic time.
    Append(&'a Header),
}

/// What it takes to write some manifests again.
pub(super) struct Undo<'a> {
    store: &'a TableStore,
    versions: &'a Versions,
    saved: BTreeMap<u64, Saved<'a>>,
}

impl<'a> Undo<'a> {
    /// Saves those of the ascending `old` versions that are still there.
    pub fn save(
        store: &'a TableStore,
        versions: &'a Versions,
        old: &'a [OldVersion],
    ) -> Result<Self> {
        let previous = [None].into_iter().chain(old.iter().map(Some));
        let saved = store.for_each(old.iter().zip(previous).collect(), |(version, previous)| {
            let saved = match version.append_to(previous) {
                Some(header) => Some(Saved::Append(header)),
                None => if_found(store.read(&versions.path(version.number)))?.map(Saved::Manifest),
            };
            Ok(saved.map(|saved| (version.number, saved)))
        })?;
        Ok(Self { store, versions, saved: saved.into_iter().flatten().collect() })
    }

    /// Writes the manifests of the `wanted` versions again.
    pub fn restore(&self, wanted: &BTreeSet<u64>) -> Result<()> {
        let Some(&last) = wanted.last() else { return Ok(()) };
        let mut previous: Option<ManifestFile> = None;
        for (&number, saved) in self.saved.range(..=last) {
            let path = self.versions.path(number);
            let base = previous.take().filter(|file| file.manifest.version + 1 == number);
            previous = match (saved, base) {
                (Saved::Manifest(bytes), _) => {
                    Some(ManifestFile::parse(bytes.clone(), self.store.name(&path).to_string())?)
                }
                (Saved::Append(header), Some(base)) => if_found(self.replay(base, header))?,
                // Another cleanup has removed it, and perhaps its files.
                (Saved::Append(_), None) => None,
            };
            if let Some(file) = previous.as_ref().filter(|_| wanted.contains(&number)) {
                self.store.write(&path, &file.bytes)?;
            }
        }
        Ok(())
    }

    /// The manifest that an append made of `base`.
    fn replay(&self, base: ManifestFile, header: &Header) -> Result<ManifestFile> {
        let path = format!("{TRANSACTIONS}/{}", header.transaction_file);
        let transaction = read_transaction(self.store, &path)?;
        let Some(mut operation) = transaction.operation.clone() else {
            return Err(Error::corrupt("it has no operation").with_file(self.store.name(&path)));
        };
        // An append with new columns lists the old fragments too, without their links and row ids.
        if let Operation::Merge(merge) = &mut operation {
            let old = merge.fragments.iter_mut().zip(&base.manifest.fragments);
            old.for_each(|(listed, whole)| listed.clone_from(whole));
        }
        let base = TableVersion::new(self.store, base)?;
        let (mut manifest, indexes) = successor::build(&base, &operation)?;
        manifest.timestamp = Some(header.timestamp);
        manifest.transaction_file.clone_from(&header.transaction_file);
        let path = self.versions.path(header.version);
        ManifestFile::new(self.store, &path, manifest, indexes, &transaction, header.keeps_files)
    }
}
