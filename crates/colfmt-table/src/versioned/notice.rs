//! Keeps the removal of versions from crossing a new tag, branch or restore that needs one.
//!
//! ```text
//! remover    stores a notice of the versions, reads the claims, deletes the others, then the notice
//! claimant   stores its claim, reads the notices, then looks for its version
//! ```
//!
//! So at least one of them sees the other, and gives way.

use std::time::{Duration, SystemTime};

use colfmt_common::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::commit::random;
use super::store::{TableStore, VERSIONS};
use super::versions::{NOTICE, Versions};

/// How long a writer is taken to be still at work after storing a transaction or a notice.
pub(super) const COMMIT_TIME: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize, Serialize)]
struct Notice {
    time: SystemTime,
    versions: Vec<u64>,
}

impl TableStore {
    /// Runs `remove` under a notice that these `versions` are about to go.
    pub(super) fn with_notice<T>(
        &self,
        versions: &[u64],
        remove: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let path = format!("{VERSIONS}/{NOTICE}{:016x}", random());
        let notice = Notice { time: SystemTime::now(), versions: versions.to_vec() };
        let outcome = self.write_json(&path, &notice).and_then(|()| remove());
        let withdrawn = self.delete(&path);
        outcome.and_then(|outcome| withdrawn.map(|()| outcome))
    }

    /// Fails if `version` is gone or going. After that, a claim that was stored before keeps it.
    pub(super) fn confirm_claim(&self, version: u64) -> Result<Versions> {
        let versions = self.newest_versions()?;
        for name in &versions.notices {
            if let Some(notice) = self.read_json::<Notice>(&format!("{VERSIONS}/{name}"))?
                && notice.time.elapsed().unwrap_or_default() < COMMIT_TIME
                && notice.versions.contains(&version)
            {
                let cause = format_args!("another writer is removing version {version}");
                return Err(Error::new(ErrorKind::Conflict, cause).with_file(self));
            }
        }
        match self.has_file(&versions.path(version))? {
            true => Ok(versions),
            false => Err(self.no_such_version(version, &versions)),
        }
    }
}
