//! The arguments `keys`, `kms`, `aad_prefix` and `encryption`. No error shows a value that was
//! given for a key.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use colfmt::encryption::{Encryption, Key, KeySet, Keyring, Kms};
use colfmt::{Error, Result};
use pyo3::exceptions::{PyException, PyPermissionError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyMapping, PyString};

use crate::error::exception;
use crate::signals;

static LIVE_CLIENTS: AtomicUsize = AtomicUsize::new(0);

/// An object with the methods of pyarrow's `KmsClient`.
pub struct KmsClient(Py<PyAny>);

impl KmsClient {
    pub fn new(client: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !client.hasattr("wrap_key")? && !client.hasattr("unwrap_key")? {
            return Err(PyTypeError::new_err("`kms` needs the methods wrap_key and unwrap_key"));
        }
        LIVE_CLIENTS.fetch_add(1, Relaxed);
        Ok(Self(client.clone().unbind()))
    }

    /// Whether any thread of a scan may need the GIL.
    pub fn is_any_in_use() -> bool {
        LIVE_CLIENTS.load(Relaxed) > 0
    }

    /// The client that `keyring` has, if any.
    pub fn of(keyring: &Keyring, py: Python<'_>) -> Option<Py<PyAny>> {
        keyring.kms_as::<Self>().map(|client| client.0.clone_ref(py))
    }

    /// An exception fails only what needs this key, so it is not set aside to be raised later.
    fn call<T>(&self, code: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        signals::call(|py| match code(self.0.bind(py)) {
            Err(raised) if raised.is_instance_of::<PyException>(py) => {
                let kind = match raised.is_instance_of::<PyPermissionError>(py) {
                    true => io::ErrorKind::PermissionDenied,
                    false => io::ErrorKind::Other,
                };
                Ok(Err(Error::from(io::Error::new(kind, raised.to_string()))))
            }
            outcome => outcome.map(Ok),
        })?
    }
}

impl Drop for KmsClient {
    fn drop(&mut self) {
        LIVE_CLIENTS.fetch_sub(1, Relaxed);
    }
}

impl Kms for KmsClient {
    fn wrap_key(&self, key: &Key, master_key: &str) -> Result<String> {
        self.call(|client| {
            let key = PyBytes::new(client.py(), key.expose());
            let wrapped = client.call_method1("wrap_key", (key, master_key))?;
            let text = String::from_utf8(text_or_bytes("what wrap_key returns", &wrapped)?);
            text.map_err(|_| PyValueError::new_err("wrap_key must return text, such as base 64"))
        })
    }

    fn unwrap_key(&self, wrapped: &str, master_key: &str) -> Result<Key> {
        self.call(|client| key(&client.call_method1("unwrap_key", (wrapped, master_key))?))
    }
}

fn key(value: &Bound<'_, PyAny>) -> PyResult<Key> {
    let bytes = value.extract::<PyBackedBytes>().map_err(|_| not_a("a key", "bytes", value))?;
    Key::new(&bytes).map_err(exception)
}

fn text_or_bytes(what: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let text = value.extract::<String>().map(String::into_bytes);
    text.or_else(|_| value.extract::<PyBackedBytes>().map(|bytes| bytes.to_vec()))
        .map_err(|_| not_a(what, "str or bytes", value))
}

fn key_name(value: &Bound<'_, PyAny>) -> PyResult<String> {
    value.extract().map_err(|_| not_a("a key's name", "a str", value))
}

fn not_a(what: &str, expected: &str, value: &Bound<'_, PyAny>) -> PyErr {
    let found = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    PyTypeError::new_err(format!("{what} must be {expected}, not {found}"))
}

type Item<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

fn items<'py>(what: &str, mapping: &Bound<'py, PyAny>) -> PyResult<Vec<Item<'py>>> {
    mapping.cast::<PyMapping>().map_err(|_| not_a(what, "a dict", mapping))?.items()?.extract()
}

pub fn key_set(keys: &Bound<'_, PyAny>) -> PyResult<KeySet> {
    let add = |set: KeySet, (name, value): &Item| Ok(set.with(key_name(name)?, key(value)?));
    items("`keys`", keys)?.iter().try_fold(KeySet::new(), add)
}

pub fn keyring(
    keys: Option<&Bound<'_, PyAny>>,
    kms: Option<&Bound<'_, PyAny>>,
    aad_prefix: Option<&Bound<'_, PyAny>>,
) -> PyResult<Keyring> {
    let mut keyring = Keyring::new();
    if let Some(keys) = keys {
        keyring = keyring.keys(key_set(keys)?);
    }
    if let Some(kms) = kms {
        keyring = keyring.kms(KmsClient::new(kms)?);
    }
    if let Some(prefix) = aad_prefix {
        keyring = keyring.aad_prefix(text_or_bytes("`aad_prefix`", prefix)?);
    }
    Ok(keyring)
}

/// The names are those of pyarrow's `EncryptionConfiguration`.
pub fn settings(given: &Bound<'_, PyAny>) -> PyResult<Encryption> {
    let entries = items("`encryption`", given)?;
    let footer_key = given.get_item("footer_key");
    let footer_key =
        footer_key.map_err(|_| PyValueError::new_err("`encryption` needs a footer_key"))?;
    let mut settings = Encryption::new(key_name(&footer_key)?);
    for (name, value) in entries.iter().filter(|(_, value)| !value.is_none()) {
        settings = match name.extract()? {
            "footer_key" => settings,
            "column_keys" => {
                items("column_keys", value)?.iter().try_fold(settings, with_column_key)?
            }
            "plaintext_footer" => settings.plaintext_footer(value.extract()?),
            "encryption_algorithm" => {
                settings.algorithm(value.extract::<&str>()?.parse().map_err(exception)?)
            }
            "aad_prefix" => settings.aad_prefix(text_or_bytes("aad_prefix", value)?),
            "store_aad_prefix" => settings.store_aad_prefix(value.extract()?),
            "double_wrapping" => settings.double_wrapping(value.extract()?),
            "internal_key_material" => settings.internal_key_material(value.extract()?),
            "data_key_length_bits" => settings.data_key_bits(value.extract()?),
            other => {
                return Err(PyValueError::new_err(format!(
                    "`encryption` has no setting {other:?}"
                )));
            }
        };
    }
    Ok(settings)
}

fn with_column_key(settings: Encryption, (name, columns): &Item) -> PyResult<Encryption> {
    let columns: Vec<String> = match columns.is_instance_of::<PyString>() {
        true => vec![columns.extract()?],
        false => columns.try_iter()?.map(|column| column?.extract()).collect::<PyResult<_>>()?,
    };
    Ok(settings.column_key(key_name(name)?, columns))
}
