//! A table as plain data, for another process.

use super::{Table, Version};
use crate::Result;
use crate::dataset::saved::{SavedLocation, Secrets, decode, encode};
use crate::encryption::Keyring;

impl Table {
    /// Whether it is in an object store, or has the settings of one, whose files it may link.
    pub fn is_remote(&self) -> bool {
        self.store.root().is_remote()
            || !self.options.settings.session.storage_settings().is_empty()
    }

    /// Its place and settings, as bytes for [`Self::deserialize`].
    pub fn serialize(&self, with_secrets: bool) -> Result<Vec<u8>> {
        let secrets = if with_secrets { Secrets::Include } else { Secrets::Withhold };
        let mut saved = SavedLocation::new(self.store.root().absolute()?, &self.options, secrets)?;
        if self.is_remote() && !self.store.root().is_remote() {
            saved.linked = self.store.snapshot(&Version::Latest)?.source_urls();
        }
        encode(&saved)
    }

    /// Opens the table that [`Self::serialize`] named.
    pub fn deserialize(saved: &[u8]) -> Result<Self> {
        Self::deserialize_with_keys(saved, &Keyring::new())
    }

    /// [`Self::deserialize`] for a table that links encrypted files.
    pub fn deserialize_with_keys(saved: &[u8], keyring: &Keyring) -> Result<Self> {
        decode::<SavedLocation>(saved)?.open(keyring, |options, place| options.open_table(place))
    }
}
