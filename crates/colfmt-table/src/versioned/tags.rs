//! Names for versions: one small JSON file each.

use std::collections::BTreeMap;
use std::fmt::Display;

use colfmt_common::{Error, ErrorKind, Result};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::manifest::ManifestFile;
use super::store::{MAIN, TAGS, TableStore, if_found};
use crate::version::Version;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Tag {
    #[serde(default)]
    branch: Option<String>,
    version: u64,
    #[serde(default)]
    manifest_size: usize,
}

impl Tag {
    fn branch(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN)
    }
}

impl TableStore {
    /// The tags on this branch, with their versions.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let all = self.main().read_all::<Tag>(TAGS)?.into_iter();
        let own = all.filter(|(_, tag)| tag.branch() == self.branch().unwrap_or(MAIN));
        Ok(own.map(|(name, tag)| (name, tag.version)).collect())
    }

    /// Gives `version` a new tag, and returns its number.
    pub fn tag(&self, name: &str, version: &Version) -> Result<u64> {
        if name.parse::<u64>().is_ok() {
            return Err(Error::invalid("a tag of digits alone would pass for a version's number"));
        }
        if !name.is_ascii() {
            let cause = "pylance could not list the table's tags; use ASCII letters";
            return Err(Error::invalid(format_args!("{name:?} cannot be a tag: {cause}")));
        }
        let (path, versions) = (path(name)?, self.newest_versions()?);
        let version = self.resolve(version, &versions)?;
        let file = if_found(ManifestFile::read(self, &versions, version))?;
        let file = file.ok_or_else(|| self.no_such_version(version, &versions))?;
        let main = self.as_branch(file.manifest.branch.as_deref())?.main();
        let tag = Tag { branch: file.manifest.branch, version, manifest_size: file.bytes.len() };
        main.write_ref(&path, &tag, format_args!("the tag {name:?}"))?;
        let confirmed = self.confirm_claim(version).map(|_| version);
        confirmed.or_else(|error| main.delete(&path).and(Err(error)))
    }

    /// Removes a tag, whichever branch it is on. Its version stays until a cleanup.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.main().delete(&read(self, name)?.0)
    }

    /// Stores the file of a new tag or branch, which messages call `what`.
    pub(super) fn write_ref(
        &self,
        path: &str,
        content: &impl Serialize,
        what: impl Display,
    ) -> Result<()> {
        self.write_json(path, content).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::new(error.kind(), format_args!("{what} exists")).with_file(self)
            }
            _ => error,
        })
    }
}

/// The branch of a tag, if that is not the one of `store`, and its version.
pub(super) fn resolve(store: &TableStore, name: &str) -> Result<(Option<String>, u64)> {
    let (_, tag) = read(store, name)?;
    let is_elsewhere = tag.branch() != store.branch().unwrap_or(MAIN);
    Ok((is_elsewhere.then(|| tag.branch().to_owned()), tag.version))
}

/// A tag, and the path of its file.
fn read(store: &TableStore, name: &str) -> Result<(String, Tag)> {
    let plain = path(name)?;
    // pylance escapes letters beyond ASCII, and colfmt 0.1.0 did not.
    let escaped = utf8_percent_encode(&plain, CONTROLS).to_string();
    for path in [plain.clone()].into_iter().chain((escaped != plain).then_some(escaped)) {
        if let Some(tag) = store.main().read_json(&path)? {
            return Ok((path, tag));
        }
    }
    Err(Error::new(ErrorKind::NotFound, format_args!("there is no tag {name:?}")).with_file(store))
}

fn path(name: &str) -> Result<String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    };
    if !name.split('.').all(is_word) || name.ends_with(".lock") {
        return Err(Error::invalid(format_args!(
            "{name:?} cannot be a tag: use letters, digits, `-`, `_` and single dots between them"
        )));
    }
    Ok(format!("{TAGS}/{name}.json"))
}
