//! Keys by name.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

use colfmt_core::encryption::{Key, Zeroizing};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::{Error, ErrorKind, Result};

/// Gives keys by their names. Implement it to take them from a vault; [`KeySet`] holds them itself.
///
/// Calls may block, and come from several threads at once.
pub trait KeyProvider: Any + Send + Sync {
    /// The key of this name, which a file stores as its key metadata. `None` if there is none.
    fn key(&self, name: &[u8]) -> Result<Option<Key>>;

    /// The keys to try on a file that does not name its own, as DuckDB's do not.
    fn keys_to_try(&self) -> Result<Vec<Key>> {
        Ok(Vec::from_iter(self.key(b"")?))
    }
}

/// Some keys, each with a name.
///
/// ```
/// # use colfmt_common::encryption::{Key, KeySet};
/// let keys = KeySet::from_json(br#"{"footer": "000102030405060708090a0b0c0d0e0f"}"#)?;
/// let keys = keys.with("pii", Key::generate(256)?);
/// assert_eq!(format!("{keys:?}"), r#"KeySet(["footer", "pii"])"#);
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct KeySet(BTreeMap<String, Key>);

impl KeySet {
    /// The most bytes that [`Self::from_json`] takes.
    pub const MAX_JSON_BYTES: usize = 16 << 20;

    /// No keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key.
    pub fn with(mut self, name: impl Into<String>, key: Key) -> Self {
        self.0.insert(name.into(), key);
        self
    }

    /// Whether it has no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys in a JSON object of names and hexadecimal digits. No error repeats any of it but
    /// a name.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        const FORM: &str = r#"keys are JSON of the form {"name": "hexadecimal digits"}"#;
        if json.len() > Self::MAX_JSON_BYTES {
            return Err(Error::new(ErrorKind::Limit, "the keys take over 16 MiB"));
        }
        let json = str::from_utf8(json)
            .map_err(|_| Error::invalid(format_args!("{FORM}, in UTF-8; this is not UTF-8")))?;
        let json = json.strip_prefix('\u{feff}').unwrap_or(json);
        let Entries(entries) =
            serde_json::from_str(json).map_err(|error| match error.is_data() {
                // Only this kind of error quotes the text.
                true => Error::invalid(format_args!("{FORM}; see line {}", error.line().max(1))),
                false => Error::invalid(format_args!("{FORM}; {error}")),
            })?;
        let mut keys = BTreeMap::new();
        for (name, value) in entries {
            let in_key = |error: Error| error.context(format_args!("the key {}", shown(&name)));
            let Value::String(digits) = value else { return Err(in_key(Error::invalid(FORM))) };
            let key = from_hex(&Zeroizing::new(digits)).map_err(in_key)?;
            if keys.insert(name.clone(), key).is_some() {
                return Err(in_key(Error::invalid("it is there twice")));
            }
        }
        Ok(Self(keys))
    }

    /// What [`Self::from_json`] reads, with the keys in the clear.
    pub fn expose_json(&self) -> String {
        let entries = self.0.iter().map(|(name, key)| (name.clone(), hex::encode(key.expose())));
        Value::from_iter(entries).to_string()
    }
}

/// The members of a JSON object. A map would keep only the last of those that share a name.
#[derive(Default)]
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn from_hex(digits: &str) -> Result<Key> {
    let digits = digits.trim();
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    let mut bytes = Zeroizing::new(vec![0; digits.len() / 2]);
    let key = hex::decode_to_slice(digits, &mut bytes).ok().and_then(|()| Key::new(&bytes).ok());
    key.ok_or_else(|| Error::invalid("it must be 32, 48 or 64 hexadecimal digits"))
}

/// A key's name for a message, unless it may be a key that was given in its place.
pub(super) fn shown(name: impl AsRef<[u8]>) -> String {
    const MAX_SHOWN_BYTES: usize = 200;
    let name = name.as_ref();
    if [32, 48, 64].contains(&name.len()) && name.iter().all(u8::is_ascii_hexdigit) {
        return "whose name looks like a key".to_owned();
    }
    format!("{:?}", String::from_utf8_lossy(&name[..name.len().min(MAX_SHOWN_BYTES)]))
}

impl KeyProvider for KeySet {
    /// A name that is not text is looked up by its hexadecimal digits.
    fn key(&self, name: &[u8]) -> Result<Option<Key>> {
        let found = match str::from_utf8(name) {
            Ok(name) => self.0.get(name),
            Err(_) => self.0.get(&hex::encode(name)),
        };
        Ok(found.cloned())
    }

    fn keys_to_try(&self) -> Result<Vec<Key>> {
        Ok(self.0.values().cloned().collect())
    }
}

impl fmt::Debug for KeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeySet").field(&self.0.keys()).finish()
    }
}
