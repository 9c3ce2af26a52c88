//! Going back to an older version, also from one whose manifest a crash has left empty.

use colfmt_common::{ErrorKind, Result};

use super::commit::PendingCommit;
use super::manifest::ManifestFile;
use super::messages::{Operation, Restore};
use super::store::TableStore;
use super::table_version::TableVersion;
use super::versions::Versions;
use crate::version::Version;

impl TableStore {
    /// Makes a new version that equals `version`.
    pub fn restore(&self, version: &Version) -> Result<u64> {
        let (base, damaged) = match self.snapshot(&Version::Latest) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.before_damage()?.ok_or(error)?
            }
            latest => (latest?, Vec::new()),
        };
        let versions = self.newest_versions()?;
        let version = base.store().resolve(version, &versions)?;
        let restore = |_: &_, _: &mut _| Ok(Some(Operation::Restore(Restore { version })));
        let restored = PendingCommit::new(&base)?.commit(base, restore)?;
        damaged.into_iter().try_for_each(|number| self.quarantine(&versions, number))?;
        Ok(restored.version())
    }

    /// The last version that can be read, standing in for the latest; and the damaged ones after it.
    fn before_damage(&self) -> Result<Option<(TableVersion, Vec<u64>)>> {
        let versions = self.versions()?;
        let mut damaged = Vec::new();
        for &number in versions.numbers.iter().rev() {
            match (ManifestFile::read(self, &versions, number), damaged.first()) {
                (Err(error), _) if error.kind() == ErrorKind::Corrupt => damaged.push(number),
                (Err(error), _) => return Err(error),
                (Ok(_), None) => break,
                (Ok(sound), Some(&latest)) => {
                    sound.check_writable()?;
                    let stand_in = sound.into_version(latest, self.read(&versions.path(latest))?);
                    return Ok(Some((TableVersion::new(self, stand_in)?, damaged)));
                }
            }
        }
        Ok(None)
    }

    /// Takes a damaged manifest out of the history, where it would fail every log and cleanup.
    fn quarantine(&self, versions: &Versions, number: u64) -> Result<()> {
        let path = versions.path(number);
        let remains = self.read(&path)?;
        if !remains.is_empty() {
            self.write(&format!("damaged-manifest-{number}"), &remains)?;
        }
        self.delete(&path)
    }
}
