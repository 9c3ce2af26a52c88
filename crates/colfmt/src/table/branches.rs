//! Further lines of versions, which share the files that they start with.

use super::{BranchInfo, Table, Version};
use crate::Result;

impl Table {
    /// Makes a branch that starts as `version` of this one, and opens it. No data is copied, and
    /// changes to either do not show in the other. [`OpenOptions::branch`](crate::OpenOptions::branch)
    /// opens it later.
    ///
    /// ```
    /// use colfmt::table::Version;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let rows = colfmt::Dataset::open("samples/shards")?.scan().batches()?;
    /// # let table = colfmt::Table::create(folder.path().join("posts.lance"), rows)?;
    /// let trial = table.create_branch("trial", Version::Latest)?;
    /// trial.delete(colfmt::col("id").gt(2))?;
    /// assert!(trial.dataset()?.num_rows()? < table.dataset()?.num_rows()?);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn create_branch(&self, name: &str, version: impl Into<Version>) -> Result<Self> {
        let branch =
            self.run("create_branch", |store| store.create_branch(name, &version.into()))?;
        Self { store: branch, options: self.options.clone() }.opened()
    }

    /// The name of the branch that this reads and changes, unless that is the main one.
    pub fn branch(&self) -> Option<&str> {
        self.store.branch()
    }

    /// All branches of the table but the main one, by name.
    pub fn branches(&self) -> Result<Vec<BranchInfo>> {
        self.run("branches", |store| store.branches())
    }

    /// Deletes a branch for good, with its versions and its own files. It is an error if a tag or
    /// another branch needs one of those.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        self.run("delete_branch", |store| store.delete_branch(name))
    }
}
