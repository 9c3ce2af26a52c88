//! Which versions a table has, by the names in its `_versions` folder.

use colfmt_common::{Error, Result};
use colfmt_io::storage::IfExists;

use super::store::{HINT, TableStore, VERSIONS};

/// How the name of a cleanup's notice starts. It sorts before every manifest's.
pub(super) const NOTICE: &str = ".colfmt-removal-";
/// So many names are asked of a store when only the newest versions matter.
const FIRST_NAMES: usize = 100;

/// The versions that a table has.
#[derive(Default)]
pub(super) struct Versions {
    /// Ascending.
    pub numbers: Vec<u64>,
    /// Whether there may be older ones.
    pub is_partial: bool,
    /// Whether manifests are named `1.manifest` and so on, as in older tables.
    pub plain_names: bool,
    /// The names of the manifests that are no part of the history.
    pub detached: Vec<String>,
    /// The names of the notices of removal.
    pub notices: Vec<String>,
    /// Whether pylance has left a hint of the latest version beside them.
    has_hint: bool,
}

impl Versions {
    pub fn path(&self, version: u64) -> String {
        match self.plain_names {
            true => format!("{VERSIONS}/{version}.manifest"),
            false => format!("{VERSIONS}/{:020}.manifest", u64::MAX - version),
        }
    }

    pub fn contains(&self, version: u64) -> bool {
        self.numbers.binary_search(&version).is_ok()
    }

    /// Whether `version`, and all after it, are listed if they exist.
    pub fn reaches(&self, version: u64) -> bool {
        !self.is_partial || self.numbers.first().is_some_and(|&oldest| oldest <= version)
    }
}

impl TableStore {
    pub(super) fn versions(&self) -> Result<Versions> {
        self.list_versions(None)
    }

    /// At least the latest version. However long the history, that is one request to a store.
    pub(super) fn newest_versions(&self) -> Result<Versions> {
        self.versions_since(u64::MAX)
    }

    /// At least the versions from `oldest` on.
    pub(super) fn versions_since(&self, oldest: u64) -> Result<Versions> {
        let first = self.list_versions(Some(FIRST_NAMES))?;
        let is_enough = first.reaches(oldest) && !(first.is_partial && first.plain_names);
        if is_enough { Ok(first) } else { self.versions() }
    }

    fn list_versions(&self, limit: Option<usize>) -> Result<Versions> {
        let (names, is_partial) = self.call(|| self.name(VERSIONS).first_names(limit))?;
        let mut versions = Versions { is_partial, ..Versions::default() };
        let mut has_inverted_names = false;
        for name in names {
            let Some(digits) = name.strip_suffix(".manifest") else {
                versions.has_hint |= name == HINT;
                versions.notices.extend(name.starts_with(NOTICE).then_some(name));
                continue;
            };
            match digits.parse::<u64>() {
                Ok(number) if digits.len() == 20 => {
                    has_inverted_names = true;
                    versions.numbers.push(u64::MAX - number);
                }
                Ok(number) => {
                    versions.plain_names = true;
                    versions.numbers.push(number);
                }
                Err(_) => versions.detached.push(name),
            }
        }
        if versions.plain_names && has_inverted_names {
            return Err(Error::corrupt("its manifests are named in two ways").with_file(self));
        }
        versions.numbers.sort_unstable();
        Ok(versions)
    }

    /// Makes pylance's hint name `version`, if there is one. An open pylance handle counts up from
    /// it, and would commit into the first gap that a cleanup has left.
    pub(super) fn update_hint(&self, versions: &Versions, version: u64) {
        let hint = self.name(VERSIONS).join(HINT);
        let has_hint = versions.has_hint
            || versions.is_partial && self.call(|| hint.is_file()).unwrap_or(true);
        let write =
            || hint.write(format!(r#"{{"version":{version}}}"#).as_bytes(), IfExists::Replace);
        // Without a hint, pylance lists the versions.
        if has_hint && self.call(write).is_err() {
            let _ = self.call(|| hint.delete());
        }
    }
}
