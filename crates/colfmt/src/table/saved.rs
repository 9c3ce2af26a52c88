//! A table as plain data, for another process.

use super::Table;
use crate::Result;
use crate::dataset::saved::{SavedLocation, Secrets, decode, encode};

impl Table {
    /// Whether it is in an object store.
    pub fn is_remote(&self) -> bool {
        self.store.root().is_remote()
    }

    /// Its place and settings, as bytes for [`Self::deserialize`].
    pub fn serialize(&self, with_secrets: bool) -> Result<Vec<u8>> {
        let secrets = if with_secrets { Secrets::Include } else { Secrets::Withhold };
        encode(&SavedLocation::new(self.store.root().absolute()?, &self.options, secrets))
    }

    /// Opens the table that [`Self::serialize`] named.
    pub fn deserialize(saved: &[u8]) -> Result<Self> {
        decode::<SavedLocation>(saved)?.open(|options, place| options.open_table(place))
    }
}
