//! Names for versions: one small JSON file each.

use std::collections::BTreeMap;

use colfmt_common::url::percent_decode;
use colfmt_common::{Error, ErrorKind, Result};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::manifest::ManifestFile;
use super::store::{BRANCHES, TAGS, TableStore, if_found};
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Branch {
    #[serde(default)]
    parent_branch: Option<String>,
    parent_version: u64,
    #[serde(default)]
    identifier: Ancestry,
}

#[derive(Default, Deserialize)]
struct Ancestry {
    /// The version at which each ancestor was left, from the main branch on.
    version_mapping: Vec<(u64, String)>,
}

impl TableStore {
    /// The tags of the main branch, with their versions.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let on_main =
            |(name, tag): (String, Tag)| tag.branch.is_none().then_some((name, tag.version));
        Ok(read_all(self, TAGS)?.into_iter().filter_map(on_main).collect())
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
        let (path, versions) = (path(name)?, self.versions()?);
        let version = self.resolve(version, &versions)?;
        let manifest_size = ManifestFile::read(self, &versions, version)?.bytes.len();
        let json = serde_json::to_vec(&Tag { branch: None, version, manifest_size });
        self.write(&path, &json.map_err(Error::invalid)?).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::new(error.kind(), format_args!("the tag {name:?} exists")).with_file(self)
            }
            _ => error,
        })?;
        // A cleanup that read the tags before this one was there may have taken its version.
        let versions = self.versions()?;
        self.resolve(&version.into(), &versions).or_else(|error| self.delete(&path).and(Err(error)))
    }

    /// Removes a tag. Its version stays until a cleanup.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.delete(&read(self, name)?.0)
    }

    /// The other branches, with the versions of the main one whose files they use.
    pub(super) fn branch_points(&self) -> Result<Vec<(String, u64)>> {
        let points = |(name, branch): (String, Branch)| {
            let direct = branch.parent_branch.is_none().then_some(branch.parent_version);
            let first = branch.identifier.version_mapping.first().map(|first| first.0);
            direct.into_iter().chain(first).map(move |version| (name.clone(), version))
        };
        Ok(read_all(self, BRANCHES)?.into_iter().flat_map(points).collect())
    }
}

pub(super) fn resolve(store: &TableStore, name: &str) -> Result<u64> {
    let (_, Tag { branch, version, .. }) = read(store, name)?;
    branch.map_or(Ok(version), |branch| {
        let cause = format!("the tag {name:?} is on the branch {branch:?}; colfmt reads only main");
        Err(Error::unsupported(cause).with_file(store))
    })
}

/// A tag, and the path of its file.
fn read(store: &TableStore, name: &str) -> Result<(String, Tag)> {
    let plain = path(name)?;
    // pylance escapes letters beyond ASCII, and colfmt 0.1.0 did not.
    let escaped = utf8_percent_encode(&plain, CONTROLS).to_string();
    for path in [plain.clone()].into_iter().chain((escaped != plain).then_some(escaped)) {
        if let Some(tag) = read_json(store, &path)? {
            return Ok((path, tag));
        }
    }
    Err(Error::new(ErrorKind::NotFound, format_args!("there is no tag {name:?}")).with_file(store))
}

fn read_all<T: DeserializeOwned>(store: &TableStore, parent: &str) -> Result<Vec<(String, T)>> {
    let mut all = Vec::new();
    for file in store.list(parent)? {
        if let Some(name) = file.name.strip_suffix(".json") {
            let content = read_json(store, &format!("{parent}/{}", file.name))?;
            all.extend(content.map(|content| (percent_decode(name), content)));
        }
    }
    Ok(all)
}

fn read_json<T: DeserializeOwned>(store: &TableStore, path: &str) -> Result<Option<T>> {
    let parsed = if_found(store.read(path))?.map(|json| serde_json::from_slice(&json));
    parsed.transpose().map_err(|error| Error::corrupt(error).with_file(store.name(path)))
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
