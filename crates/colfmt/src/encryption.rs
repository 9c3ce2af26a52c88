//! Parquet's modular encryption: where keys come from, and what they encrypt.
//!
//! ```
//! use colfmt::arrow_array::record_batch;
//! use colfmt::encryption::{Encryption, Key, KeySet};
//! use colfmt::{Dataset, OpenOptions, WriteOptions, Writer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("people.parquet");
//! let keys = KeySet::new().with("main", Key::generate(256)?);
//! let batch = record_batch!(("name", Utf8, ["Ada", "Grace"]))?;
//! let options = WriteOptions::new().keys(keys.clone()).encryption(Encryption::new("main"));
//! let mut writer = Writer::create(&path, batch.schema(), options)?;
//! writer.write(&batch)?;
//! writer.finish()?;
//!
//! assert!(Dataset::open(&path).is_err());
//! assert_eq!(OpenOptions::new().keys(keys).open(&path)?.take(&[0, 1])?, batch);
//! # Ok::<(), colfmt::Error>(())
//! ```

pub use colfmt_arrow::write::{Algorithm, Encryption};
use colfmt_common::encryption::table_would_decrypt;
pub use colfmt_common::encryption::{Key, KeyProvider, KeySet, Keyring, Kms, Zeroizing};

use crate::{Dataset, OpenOptions, Result};

impl OpenOptions {
    /// The keys of encrypted files, by name.
    pub fn keys(self, provider: impl KeyProvider) -> Self {
        let keyring = self.current_keyring().clone().keys(provider);
        self.keyring(keyring)
    }

    /// The key service that unwraps the keys of encrypted files.
    pub fn kms(self, kms: impl Kms) -> Self {
        let keyring = self.current_keyring().clone().kms(kms);
        self.keyring(keyring)
    }

    /// The AAD prefix that encrypted files must have been written with.
    pub fn aad_prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        let keyring = self.current_keyring().clone().aad_prefix(prefix);
        self.keyring(keyring)
    }

    /// [`Self::keys`], [`Self::kms`] and [`Self::aad_prefix`] in one, in place of any earlier ones.
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.settings.session = self.settings.session.keyring(keyring);
        self
    }

    /// What those have been given.
    pub fn current_keyring(&self) -> &Keyring {
        self.settings.session.keys()
    }

    /// Whether a table that is opened for changes may take rows from encrypted files, or use keys
    /// on the files that it links. It stores all that it writes in the clear. By default it may not.
    pub fn decrypt(mut self, may_decrypt: bool) -> Self {
        self.may_decrypt = may_decrypt;
        self
    }

    /// Fails unless a table that has these options may take rows from encrypted files. A table
    /// cannot tell those from other batches, so ask [`Dataset::has_decrypted`].
    pub fn check_decrypted(&self) -> Result<()> {
        match self.may_decrypt {
            true => Ok(()),
            false => Err(table_would_decrypt("the rows come from encrypted files")),
        }
    }

    /// The same, if `source` has given such rows so far.
    pub fn check_source(&self, source: &Dataset) -> Result<()> {
        if source.has_decrypted() { self.check_decrypted() } else { Ok(()) }
    }
}

impl Dataset {
    /// Whether it has used keys on any file. A table or a partitioned folder opens each file only
    /// when it is needed, but before it gives any of its rows.
    pub fn has_decrypted(&self) -> bool {
        self.0.options.settings.session.has_decrypted()
    }

    /// What it was opened with.
    pub fn options(&self) -> &OpenOptions {
        &self.0.options
    }
}
