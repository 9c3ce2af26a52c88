//! The keys of encrypted files, for another process.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::saved::{Secrets, not_saved};
use crate::encryption::{Key, KeySet, Keyring};
use crate::{Error, Result};

/// A key service and a provider of the user's own are code, which cannot be saved.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedKeys {
    had_any: bool,
    aad_prefix: Option<Vec<u8>>,
    /// As JSON.
    named: Option<String>,
    /// In base 64. With it, a worker reads the rows that its parent has staged.
    throwaway: Option<String>,
}

impl SavedKeys {
    pub fn new(keyring: &Keyring, secrets: Secrets) -> Result<Self> {
        let had_any = !keyring.is_empty();
        let shared = Some(keyring).filter(|_| had_any && secrets == Secrets::Include);
        let throwaway = shared.map(Keyring::throwaway_key).transpose()?;
        Ok(Self {
            had_any,
            aad_prefix: keyring.expected_aad_prefix().map(Vec::from),
            named: shared.and_then(Keyring::provider_as).map(KeySet::expose_json),
            throwaway: throwaway.map(|key| BASE64_STANDARD.encode(key.expose())),
        })
    }

    /// The saved keys, unless others are `given`.
    pub fn restore(&self, given: &Keyring) -> Result<Keyring> {
        let mut keyring = Keyring::new().with_expected_aad_prefix(self.aad_prefix.as_deref());
        if let Some(json) = &self.named {
            keyring = keyring.keys(KeySet::from_json(json.as_bytes())?);
        }
        if let Some(key) = &self.throwaway {
            let key = Key::new(&BASE64_STANDARD.decode(key).map_err(not_saved)?)?;
            keyring = keyring.with_throwaway_key(key);
        }
        Ok(keyring.overridden_by(given))
    }

    /// Explains an error by the keys that were left behind, if there are such.
    pub fn explainer(&self, given: &Keyring) -> impl Fn(Error) -> Error + use<> {
        let lacks_keys = self.had_any && self.named.is_none() && given.is_empty();
        move |error| match lacks_keys {
            true => error.context("it was pickled or serialized without its keys"),
            false => error,
        }
    }
}
