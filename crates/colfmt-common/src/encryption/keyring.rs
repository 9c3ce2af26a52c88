//! All that a reader or a writer has been given to find keys with.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use colfmt_core::encryption::{Key, random_bytes};

use super::key_set::{KeyProvider, KeySet, shown};
use super::material::{
    KeyMaterial, KeyMaterialFile, unwrap_locally, unwrap_with_master, wrap_locally,
};
use crate::sync::lock_briefly;
use crate::{Error, Hint, Result};

/// So many unwrapped keys are kept, which spares the key service a call for each file or column.
const MAX_KEPT_KEYS: usize = 4096;
const KEK_BITS: usize = 128;

/// A key management service, which wraps keys with master keys that never leave it.
///
/// Calls may block, and come from several threads at once.
pub trait Kms: Any + Send + Sync {
    /// `key`, wrapped by the master key of this name, as text to be stored with the file.
    fn wrap_key(&self, key: &Key, master_key: &str) -> Result<String>;

    /// The key that [`Self::wrap_key`] has wrapped.
    fn unwrap_key(&self, wrapped: &str, master_key: &str) -> Result<Key>;
}

/// Named keys, a key service and an AAD prefix, for encrypted Parquet. Clones share the keys that
/// the service has unwrapped.
///
/// ```
/// # use colfmt_common::encryption::{Key, KeySet, Keyring};
/// let keyring = Keyring::new().keys(KeySet::new().with("main", Key::generate(256)?));
/// assert!(!keyring.is_empty());
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Keyring {
    provider: Option<Arc<dyn KeyProvider>>,
    kms: Option<Arc<dyn Kms>>,
    aad_prefix: Option<Arc<[u8]>>,
    kept: Arc<KeptKeys>,
    throwaway: Arc<OnceLock<Key>>,
}

/// No lock is held while the service is called, which may need Python's own.
#[derive(Default)]
struct KeptKeys {
    /// By the master key's name and the wrapped key.
    unwrapped: Mutex<HashMap<(String, String), Key>>,
    /// The KEK for new files, by the master key's name.
    keks: Mutex<HashMap<String, Kek>>,
}

#[derive(Clone)]
struct Kek {
    key: Key,
    id: [u8; 16],
    wrapped: String,
}

/// The keys of which one should fit a footer or a column.
pub struct FoundKeys {
    /// More than one only if the file does not name its key.
    pub keys: Vec<Key>,
    /// What a message calls them.
    pub description: String,
}

impl Keyring {
    /// One without any key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes keys by name from `provider`, such as a [`KeySet`].
    pub fn keys(self, provider: impl KeyProvider) -> Self {
        Self { provider: Some(Arc::new(provider)), kept: Arc::default(), ..self }
    }

    /// Has `kms` wrap and unwrap keys. A name that [`Self::keys`] lacks is that of a master key.
    pub fn kms(self, kms: impl Kms) -> Self {
        Self { kms: Some(Arc::new(kms)), kept: Arc::default(), ..self }
    }

    /// The AAD prefix that encrypted files must have been written with.
    pub fn aad_prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        Self { aad_prefix: Some(prefix.as_ref().into()), ..self }
    }

    /// Whether it has neither keys nor a service.
    pub fn is_empty(&self) -> bool {
        let has_no_keys =
            self.provider.is_none() || self.provider_as().is_some_and(KeySet::is_empty);
        has_no_keys && self.kms.is_none()
    }

    /// What [`Self::keys`] was given, if that is a `T`.
    pub fn provider_as<T: KeyProvider>(&self) -> Option<&T> {
        (self.provider.as_deref()? as &dyn Any).downcast_ref()
    }

    /// What [`Self::kms`] was given, if that is a `T`.
    pub fn kms_as<T: Kms>(&self) -> Option<&T> {
        (self.kms.as_deref()? as &dyn Any).downcast_ref()
    }
}

/// What colfmt's readers and writers ask of it. These may change in any release.
impl Keyring {
    /// What [`Self::aad_prefix`] was given.
    pub fn expected_aad_prefix(&self) -> Option<&[u8]> {
        self.aad_prefix.as_deref()
    }

    /// The same, but for the keys, the service and the prefix that `other` has.
    pub fn overridden_by(self, other: &Self) -> Self {
        Self {
            provider: other.provider.clone().or(self.provider),
            kms: other.kms.clone().or(self.kms),
            aad_prefix: other.aad_prefix.clone().or(self.aad_prefix),
            kept: Arc::default(),
            ..self
        }
    }

    /// The same, but expecting this prefix, or none in particular.
    pub fn with_expected_aad_prefix(self, prefix: Option<&[u8]>) -> Self {
        Self { aad_prefix: prefix.map(Into::into), ..self }
    }

    /// A random key for temporary files, which only this process and its workers have.
    pub fn throwaway_key(&self) -> Result<&Key> {
        let new = self.throwaway.get().cloned().map_or_else(|| Key::generate(256), Ok)?;
        Ok(self.throwaway.get_or_init(|| new))
    }

    /// The same, with the [`Self::throwaway_key`] of the process that started this one.
    pub fn with_throwaway_key(self, key: Key) -> Self {
        Self { throwaway: Arc::new(key.into()), ..self }
    }

    /// The keys for a file's key `metadata`. `external` reads the key material beside the file.
    pub fn find<'a>(
        &self,
        metadata: &[u8],
        external: impl FnOnce() -> Result<&'a KeyMaterialFile>,
    ) -> Result<FoundKeys> {
        if metadata.is_empty() {
            let keys = self.provider.as_ref().map_or(Ok(Vec::new()), |it| it.keys_to_try())?;
            if keys.is_empty() {
                return Err(missing("it is encrypted with a key that it does not name", "keys"));
            }
            return Ok(FoundKeys { keys, description: "each of the keys".to_owned() });
        }
        if let Some(material) = KeyMaterial::find(metadata, external)? {
            let description =
                format!("the key under the master key {}", shown(&material.master_key));
            return Ok(FoundKeys { keys: vec![self.unwrap(&material)?], description });
        }
        let description = format!("the key {}", shown(metadata));
        match self.named(metadata)? {
            Some(key) => Ok(FoundKeys { keys: vec![key], description }),
            None => Err(missing(format_args!("it is encrypted, and needs {description}"), "keys")),
        }
    }

    /// The key that [`Self::keys`] has under this name.
    pub fn named(&self, name: &[u8]) -> Result<Option<Key>> {
        self.provider.as_ref().map_or(Ok(None), |provider| provider.key(name))
    }

    /// The material from which the service's `master_key` gives `key` again.
    pub fn wrap(
        &self,
        key: &Key,
        master_key: &str,
        is_footer_key: bool,
        double_wrapping: bool,
    ) -> Result<KeyMaterial> {
        let kms = self.kms.as_ref().ok_or_else(|| {
            missing(format_args!("encrypting needs the key {}", shown(master_key)), "keys")
        })?;
        let wrap =
            |key: &Key| kms.wrap_key(key, master_key).map_err(|it| of_service(it, master_key));
        if !double_wrapping {
            return Ok(KeyMaterial::new(master_key, wrap(key)?, is_footer_key));
        }
        let kek = kept(&self.kept.keks, master_key.to_owned(), || {
            let key = Key::generate(KEK_BITS)?;
            Ok(Kek { wrapped: wrap(&key)?, id: random_bytes()?, key })
        })?;
        let wrapped = wrap_locally(key, &kek.key, &kek.id)?;
        let mut material = KeyMaterial::new(master_key, wrapped, is_footer_key);
        material.double_wrapping = true;
        material.kek_id = BASE64_STANDARD.encode(kek.id);
        material.wrapped_kek = kek.wrapped;
        Ok(material)
    }

    fn unwrap(&self, material: &KeyMaterial) -> Result<Key> {
        let KeyMaterial { master_key, wrapped_key, kek_id, wrapped_kek, .. } = material;
        if !material.double_wrapping {
            return self.unwrap_with(master_key, wrapped_key);
        }
        let kek = self.unwrap_with(master_key, wrapped_kek)?;
        let id = BASE64_STANDARD.decode(kek_id).unwrap_or_default();
        unwrap_locally(wrapped_key, &kek, &id).ok_or_else(|| wrong_master(master_key))
    }

    fn unwrap_with(&self, master_key: &str, wrapped: &str) -> Result<Key> {
        kept(&self.kept.unwrapped, (master_key.to_owned(), wrapped.to_owned()), || {
            if let Some(kms) = &self.kms {
                return kms
                    .unwrap_key(wrapped, master_key)
                    .map_err(|it| of_service(it, master_key));
            }
            let master = self.named(master_key.as_bytes())?.ok_or_else(|| {
                let name = shown(master_key);
                missing(format_args!("it is encrypted, and needs the master key {name}"), "kms")
            })?;
            unwrap_with_master(wrapped, &master, master_key).ok_or_else(|| wrong_master(master_key))
        })
    }
}

/// The value that is kept under `name`, or else a new one.
fn kept<K: Eq + std::hash::Hash, V: Clone>(
    all: &Mutex<HashMap<K, V>>,
    name: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<V> {
    if let Some(known) = lock_briefly(all).and_then(|all| all.get(&name).cloned()) {
        return Ok(known);
    }
    let value = make()?;
    if let Some(mut all) = lock_briefly(all) {
        if all.len() == MAX_KEPT_KEYS {
            all.clear();
        }
        all.insert(name, value.clone());
    }
    Ok(value)
}

fn missing(cause: impl fmt::Display, option: &'static str) -> Error {
    Error::invalid(cause).with_hint(Hint::new("pass it with", option))
}

fn of_service(error: Error, master_key: &str) -> Error {
    error.context(format_args!("the key service failed for the master key {}", shown(master_key)))
}

fn wrong_master(name: &str) -> Error {
    Error::corrupt(format_args!(
        "its key does not unwrap: the master key {} is wrong, or the key material has been changed",
        shown(name)
    ))
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring")
            .field("has_keys", &self.provider.is_some())
            .field("has_kms", &self.kms.is_some())
            .finish_non_exhaustive()
    }
}
