//! Key material, as pyarrow and Spark store it: JSON with a wrapped key and its master key's name.
//!
//! ```text
//! single wrapping   the key service wraps the data key
//! double wrapping   it wraps a key encryption key (KEK), which wraps the data keys of many files
//! internal          the material is the key's metadata, in the footer
//! external          that only refers to an entry of `_KEY_MATERIAL_FOR_<file>.json`
//! ```

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use colfmt_core::encryption::{Key, Zeroizing, random_bytes};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const TYPE: &str = "PKMT1";
/// What pyarrow and Spark call a key service that has been given no name and no URL.
const DEFAULT_SERVICE: &str = "DEFAULT";
const MAX_MATERIAL_BYTES: usize = 1 << 20;

/// A wrapped data key, or a reference to one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeyMaterial {
    key_material_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    internal_storage: Option<bool>,
    #[serde(skip_serializing)]
    key_reference: Option<String>,
    is_footer_key: bool,
    #[serde(rename = "kmsInstanceID", skip_serializing_if = "Option::is_none")]
    kms_instance_id: Option<String>,
    #[serde(rename = "kmsInstanceURL", skip_serializing_if = "Option::is_none")]
    kms_instance_url: Option<String>,
    #[serde(rename = "masterKeyID")]
    pub(super) master_key: String,
    #[serde(rename = "wrappedDEK")]
    pub(super) wrapped_key: String,
    pub(super) double_wrapping: bool,
    #[serde(rename = "keyEncryptionKeyID", skip_serializing_if = "String::is_empty")]
    pub(super) kek_id: String,
    #[serde(rename = "wrappedKEK", skip_serializing_if = "String::is_empty")]
    pub(super) wrapped_kek: String,
}

impl KeyMaterial {
    pub(super) fn new(master_key: &str, wrapped_key: String, is_footer_key: bool) -> Self {
        let service = is_footer_key.then(|| DEFAULT_SERVICE.to_owned());
        Self {
            key_material_type: TYPE.to_owned(),
            is_footer_key,
            kms_instance_id: service.clone(),
            kms_instance_url: service,
            master_key: master_key.to_owned(),
            wrapped_key,
            ..Self::default()
        }
    }

    /// The material that a key's `metadata` holds, or refers to in the file that `external` reads.
    /// `None` if it is some other name.
    pub(super) fn find<'a>(
        metadata: &[u8],
        external: impl FnOnce() -> Result<&'a KeyMaterialFile>,
    ) -> Result<Option<Self>> {
        let Some(material) = Self::parse(metadata)? else { return Ok(None) };
        if material.internal_storage != Some(false) {
            return Ok(Some(material));
        }
        let reference = material.key_reference.unwrap_or_default();
        let entry = external()?.0.get(&reference);
        let found = entry.map(|json| Self::parse(json.as_bytes())).transpose()?.flatten();
        found.map(Some).ok_or_else(|| {
            let reference = super::key_set::shown(reference);
            Error::corrupt(format_args!("the file of key material lacks the entry {reference}"))
        })
    }

    fn parse(json: &[u8]) -> Result<Option<Self>> {
        if json.len() > MAX_MATERIAL_BYTES {
            return Err(Error::new(ErrorKind::Limit, "a key's metadata is over 1 MiB"));
        }
        let material = serde_json::from_slice::<Self>(json).unwrap_or_default();
        match &*material.key_material_type {
            "" => Ok(None),
            TYPE => Ok(Some(material)),
            _ => Err(Error::unsupported(format_args!("the key material is not of type {TYPE}"))),
        }
    }

    /// The key metadata that holds it.
    pub fn into_metadata(self) -> Result<String> {
        Self { internal_storage: Some(true), ..self }.to_json()
    }

    fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::invalid)
    }
}

/// The content of a `_KEY_MATERIAL_FOR_<file>.json`: each key's material, by its reference.
#[derive(Clone, Debug, Default)]
pub struct KeyMaterialFile(BTreeMap<String, String>);

impl KeyMaterialFile {
    /// The most bytes that one may have.
    pub const MAX_BYTES: usize = 64 << 20;
    const PREFIX: &str = "_KEY_MATERIAL_FOR_";

    /// The path of the one for the Parquet file at `path`.
    pub fn path_for(path: &str) -> String {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        format!("{folder}{}{name}.json", Self::PREFIX)
    }

    /// Whether a file of this `name` is one.
    pub fn has_name(name: &str) -> bool {
        name.starts_with(Self::PREFIX) && name.ends_with(".json")
    }

    /// Reads its JSON.
    pub fn parse(json: &[u8]) -> Result<Self> {
        if json.len() > Self::MAX_BYTES {
            return Err(Error::new(ErrorKind::Limit, "the file of key material is over 64 MiB"));
        }
        let damaged = |_| Error::corrupt("the file of key material is damaged");
        serde_json::from_slice(json).map(Self).map_err(damaged)
    }

    /// Adds `material`, and returns the key metadata that refers to it. The reference ends in `suffix`.
    pub fn add(&mut self, material: &KeyMaterial, suffix: &str) -> Result<String> {
        // The rotation of master keys, in pyarrow and Spark, knows the footer's key by this name.
        let reference = match material.is_footer_key {
            true => format!("footerKey{suffix}"),
            false => format!("columnKey{}{suffix}", self.0.len().saturating_sub(1)),
        };
        let metadata = serde_json::json!({
            "keyMaterialType": TYPE, "internalStorage": false, "keyReference": reference,
        });
        self.0.insert(reference, material.to_json()?);
        Ok(metadata.to_string())
    }

    /// A suffix for [`Self::add`] that no other file uses.
    pub fn unique_suffix() -> Result<String> {
        Ok(format!("-{}", hex::encode(random_bytes::<8>()?)))
    }

    /// Adds the entries of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// Takes out the entries of `other`.
    pub fn remove(&mut self, other: &Self) {
        self.0.retain(|reference, material| other.0.get(reference) != Some(material));
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What [`Self::parse`] reads.
    pub fn to_json(&self) -> Vec<u8> {
        let entries = self.0.clone();
        serde_json::Value::from_iter(entries).to_string().into_bytes()
    }
}

/// `key`, encrypted with `wrapper`, in base 64.
pub(super) fn wrap_locally(key: &Key, wrapper: &Key, aad: &[u8]) -> Result<String> {
    let mut sealed = Vec::new();
    wrapper.encrypt(aad, key.expose(), &mut sealed)?;
    Ok(BASE64_STANDARD.encode(sealed))
}

pub(super) fn unwrap_locally(wrapped: &str, wrapper: &Key, aad: &[u8]) -> Option<Key> {
    let mut sealed = Zeroizing::new(BASE64_STANDARD.decode(wrapped).ok()?);
    Key::new(wrapper.decrypt(aad, &mut sealed)?).ok()
}

/// Unwraps what a key service has wrapped with plain AES-GCM, as the `LocalWrapKmsClient` of Arrow
/// and parquet-java does. That puts it in JSON, and parquet-java's `InMemoryKMS` does not.
pub(super) fn unwrap_with_master(wrapped: &str, master: &Key, name: &str) -> Option<Key> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct LocalWrap {
        encrypted_key: String,
    }
    let inner = serde_json::from_str(wrapped).ok().map(|it: LocalWrap| it.encrypted_key);
    unwrap_locally(inner.as_deref().unwrap_or(wrapped), master, name.as_bytes())
}
