//! Branches: further lines of versions, each of which starts as a version of another.
//!
//! ```text
//! _refs/branches/<name>.json   where it starts, which keeps that version from cleanup
//! tree/<name>/…                a table's folders, with only what the branch has written itself
//! ```
//!
//! Its first version has the number and the content of the one that it starts from.

use std::time::{Duration, SystemTime};

use colfmt_common::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::commit::prune_parent;
use super::manifest::ManifestFile;
use super::messages::{self, BasePath, Manifest, Operation, Transaction};
use super::ownership::WRITTEN;
use super::store::{BRANCHES, MAIN, TRANSACTIONS, TREE, TableStore, VERSIONS};
use super::successor;
use super::table_version::TableVersion;
use super::versions::{NOTICE, Versions};
use crate::version::Version;

/// What is escaped in the name of a branch's file, beside all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/');

/// The report of one branch. Later releases may add fields to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchInfo {
    /// Its name.
    pub name: String,
    /// The branch that it starts from, such as `main`.
    pub parent: String,
    /// The version of that at which it starts.
    pub parent_version: u64,
    /// When it was made.
    pub time: SystemTime,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Branch {
    #[serde(default)]
    parent_branch: Option<String>,
    #[serde(default)]
    identifier: Ancestry,
    parent_version: u64,
    /// In seconds since 1970.
    #[serde(default)]
    create_at: u64,
    #[serde(default)]
    manifest_size: usize,
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Ancestry {
    /// From the main branch on: the version at which each was left, and the id of the next.
    version_mapping: Vec<(u64, String)>,
}

impl TableStore {
    /// The same table's branch `name`, which may be `main`. It does no I/O.
    pub fn on_branch(&self, name: &str) -> Result<Self> {
        let is_part = |part: &str| {
            let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
            !matches!(part, "" | ".") && !part.contains("..") && part.chars().all(is_allowed)
        };
        if !name.split('/').all(is_part) || name.ends_with(".lock") {
            return Err(Error::invalid(format_args!(
                "{name:?} cannot be a branch: use letters, digits, `-`, `_`, and single dots or \
                 slashes between them"
            ))
            .with_file(self.table_root()));
        }
        Ok(self.with_branch(self.table_root().clone(), Some(name).filter(|name| *name != MAIN)))
    }

    /// This folder as the branch that one of its manifests names. A branch can be opened by its own
    /// path, which alone does not show that it is one.
    pub(super) fn as_branch(&self, named: Option<&str>) -> Result<Self> {
        if self.branch() == named {
            return Ok(self.clone());
        }
        let name = named.unwrap_or(MAIN);
        let mut table = self.root().absolute()?;
        if table.as_path().is_symlink() || table.file_name().is_none() {
            table = self.root().resolved()?;
        }
        if self.branch().is_some() || !table.ends_with(format!("{TREE}/{name}")) {
            let cause = format_args!("it holds the branch {name:?}, whose place is elsewhere");
            return Err(Error::corrupt(cause).with_file(self));
        }
        let table = table.ancestors().nth(name.split('/').count() + 1).unwrap_or(&table);
        self.with_branch(self.session.locate(table)?, None).on_branch(name)
    }

    /// All branches of the table but the main one, by name.
    pub fn branches(&self) -> Result<Vec<BranchInfo>> {
        let info = |(name, branch): (String, Branch)| BranchInfo {
            name,
            parent: branch.parent_branch.unwrap_or_else(|| MAIN.into()),
            parent_version: branch.parent_version,
            time: SystemTime::UNIX_EPOCH
                + Duration::from_secs(branch.create_at.min(u32::MAX.into())),
        };
        let mut all: Vec<_> = self.main().read_all(BRANCHES)?.into_iter().map(info).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// The branches that start from this one or from those, each with the version of this one
    /// whose files it uses.
    pub(super) fn descendants(&self) -> Result<Vec<(String, u64)>> {
        let all = self.branches()?;
        let mut found: Vec<(String, u64)> = Vec::new();
        let mut parents = vec![(self.branch().unwrap_or(MAIN), None)];
        while let Some((parent, version)) = parents.pop() {
            for child in all.iter().filter(|branch| branch.parent == parent) {
                // Damaged files may name each other in a circle.
                if found.iter().all(|(name, _)| *name != child.name) {
                    let version = version.unwrap_or(child.parent_version);
                    found.push((child.name.clone(), version));
                    parents.push((&child.name, Some(version)));
                }
            }
        }
        found.sort();
        Ok(found)
    }

    /// Fails for a branch that has been deleted. pylance may leave its folder behind.
    pub(crate) fn check_branch_exists(&self) -> Result<()> {
        match self.branch() {
            Some(name) if !self.main().has_file(&ref_path(name))? => Err(self.not_a_table()),
            _ => Ok(()),
        }
    }

    /// Makes the branch `name`, which starts as `version` of this one.
    pub fn create_branch(&self, name: &str, version: &Version) -> Result<Self> {
        if name == MAIN || name.split('/').skip(1).any(|part| WRITTEN.contains(&part)) {
            let cause =
                format_args!("{name:?} cannot be a new branch: Lance uses that name itself");
            return Err(Error::invalid(cause).with_file(self));
        }
        let start = self.snapshot(version)?;
        start.file.check_writable()?;
        let branch = start.store().on_branch(name)?;
        let main = branch.main();
        let stored = Branch::starting_at(&start)?;
        main.write_ref(&ref_path(name), &stored, format_args!("the branch {name:?}"))?;
        let made = start.store().confirm_claim(start.version()).and_then(|_| {
            branch.remove_branch_files()?;
            branch.write_first_version(&start)
        });
        if made.is_err() && branch.remove_branch_files().is_ok() {
            let _ = main.delete(&ref_path(name));
        }
        made.map(|()| branch)
    }

    fn write_first_version(&self, start: &TableVersion) -> Result<()> {
        let parent = start.store();
        let Ok(path) = parent.root().absolute()?.into_os_string().into_string() else {
            return Err(Error::invalid("a table whose path is not UTF-8 cannot have a branch"));
        };
        // pylance's cleanup compares it, as text, with the path that it was opened by.
        let path = path.trim_end_matches('/').to_owned();
        let mut manifest = start.manifest().clone();
        let mut indexes = start.file.indexes()?;
        let id = (0..).find(|&id| manifest.bases.iter().all(|base| base.id != id)).unwrap_or(0);
        for base in manifest.file_bases().chain(indexes.iter_mut().map(|index| &mut index.base)) {
            base.get_or_insert(id);
        }
        let parent_name = parent.branch().map(str::to_owned);
        let base = BasePath { id, name: parent_name.clone(), is_table: true, path: path.clone() };
        manifest.bases.push(base);
        manifest.branch = self.branch().map(str::to_owned);
        successor::stamp(start.manifest(), &mut manifest, &indexes)?;
        manifest.version = start.version();

        let transaction = Transaction::new(
            start.version(),
            Operation::Branch(messages::Branch {
                is_shallow: true,
                parent: parent_name,
                parent_version: start.version(),
                parent_path: path,
                name: manifest.branch.clone(),
            }),
        );
        manifest.transaction_file = transaction.file_name();
        let transaction_path = format!("{TRANSACTIONS}/{}", manifest.transaction_file);
        self.write(&transaction_path, &transaction.encode_to_vec())?;
        let path = Versions::default().path(manifest.version);
        let file = ManifestFile::new(self, &path, manifest, indexes, &transaction, false)?;
        self.write(&path, &file.bytes)
    }

    /// Deletes a branch with all of its versions, unless a tag or another branch needs one.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        let branch = self.on_branch(name)?;
        if name == MAIN {
            return Err(Error::invalid("the main branch cannot be deleted").with_file(&branch));
        }
        branch.check_branch_exists()?;
        branch.check_unclaimed()?;
        branch.with_notice(&branch.versions()?.numbers, || {
            branch.check_unclaimed()?;
            branch.remove_branch_files()
        })?;
        // Last, so that a deletion that is cut short can be done again.
        self.main().delete(&ref_path(name))?;
        branch.prune_branch_folders();
        Ok(())
    }

    fn check_unclaimed(&self) -> Result<()> {
        let branches = self.descendants()?.into_iter().map(|(name, _)| ("branch", name));
        match branches.chain(self.tags()?.into_keys().map(|name| ("tag", name))).next() {
            Some((kind, name)) => {
                let cause =
                    format_args!("the {kind} {name:?} needs this branch; delete that first");
                Err(Error::invalid(cause).with_file(self))
            }
            None => Ok(()),
        }
    }

    /// Deletes what this branch has written. The folder of a branch `a/b` lies in that of `a`.
    fn remove_branch_files(&self) -> Result<()> {
        let Some(name) = self.branch() else { return Ok(()) };
        let main = self.main();
        let folder = format!("{TREE}/{name}");
        let others = self.branches()?.into_iter().map(|other| format!("{TREE}/{}/", other.name));
        let inner: Vec<_> = others.filter(|other| other.len() > folder.len() + 1).collect();
        let own_files = |parent: &str| -> Result<Vec<String>> {
            let files = main.own_files(&format!("{folder}/{parent}"))?.into_iter();
            let own = files.filter(|file| !inner.iter().any(|it| file.name.starts_with(it)));
            let own = own.map(|file| file.name[folder.len() + 1..].to_owned());
            Ok(own.filter(|path| !path.contains(NOTICE)).collect())
        };
        self.delete_manifests(own_files(VERSIONS)?)?;
        for parent in WRITTEN {
            let paths = own_files(parent)?;
            self.delete_all(&paths)?;
            paths.iter().for_each(|path| prune_parent(self, path));
        }
        self.prune_branch_folders();
        Ok(())
    }

    fn prune_branch_folders(&self) {
        WRITTEN.iter().for_each(|parent| self.prune(parent));
        let folder = format!("{TREE}/{}/", self.branch().unwrap_or_default());
        folder.rmatch_indices('/').for_each(|(end, _)| self.main().prune(&folder[..end]));
    }
}

impl Branch {
    fn starting_at(start: &TableVersion) -> Result<Self> {
        let parent = start.store();
        let mut identifier = match parent.branch() {
            Some(name) => {
                let stored = parent.main().read_json::<Self>(&ref_path(name))?;
                stored.ok_or_else(|| parent.not_a_table())?.identifier
            }
            None => Ancestry::default(),
        };
        identifier.version_mapping.push((start.version(), Uuid::new_v4().simple().to_string()));
        Ok(Self {
            parent_branch: parent.branch().map(str::to_owned),
            identifier,
            parent_version: start.version(),
            create_at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            manifest_size: start.file.bytes.len(),
        })
    }
}

impl Manifest {
    /// The base of each data file and deletion file.
    fn file_bases(&mut self) -> impl Iterator<Item = &mut Option<u32>> {
        self.fragments.iter_mut().flat_map(|fragment| {
            let of_source = fragment.link.iter_mut().flat_map(|link| &mut link.source_deletions);
            let deletions = fragment.deletions.iter_mut().chain(of_source);
            let data = fragment.files.iter_mut().map(|file| &mut file.base);
            data.chain(deletions.map(|file| &mut file.base))
        })
    }
}

fn ref_path(name: &str) -> String {
    format!("{BRANCHES}/{}.json", utf8_percent_encode(name, ESCAPED))
}
