use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::{ErrorKind, Result};

const DIGITS: &str = "00112233445566778899aabbccddeeff";

/// It wraps nothing, and counts its calls.
#[derive(Clone, Default)]
struct OpenKms(Arc<AtomicUsize>);

impl Kms for OpenKms {
    fn wrap_key(&self, key: &Key, _: &str) -> Result<String> {
        self.0.fetch_add(1, Relaxed);
        Ok(hex::encode(key.expose()))
    }

    fn unwrap_key(&self, wrapped: &str, _: &str) -> Result<Key> {
        self.0.fetch_add(1, Relaxed);
        Ok(Key::new(&hex::decode(wrapped).unwrap())?)
    }
}

fn no_file<'a>() -> Result<&'a KeyMaterialFile> {
    Err(Error::invalid("there is no file"))
}

#[test]
fn no_error_about_a_file_of_keys_repeats_a_key() {
    for json in [
        format!(r#""{DIGITS}""#),
        format!(r#"["{DIGITS}"]"#),
        format!(r#"{{"a": "{DIGITS}0"}}"#),
        format!(r#"{{"a": "{DIGITS}zz"}}"#),
        format!(r#"{{"a": ["{DIGITS}"]}}"#),
        format!(r#"{{"{DIGITS}": "a"}}"#),
        format!(r#"{{"a": {DIGITS}}}"#),
    ] {
        let message = KeySet::from_json(json.as_bytes()).unwrap_err().to_string();
        assert!(message.contains("hexadecimal") && !message.contains("1122"), "{message}");
    }
    let keys = KeySet::from_json(format!("\u{feff}{{\"a\": \"{DIGITS}\"}}\r\n").as_bytes());
    assert_eq!(keys.unwrap().expose_json(), format!(r#"{{"a":"{DIGITS}"}}"#));
}

#[test]
fn with_double_wrapping_the_service_is_called_once_for_many_files() {
    let kms = OpenKms::default();
    let [writer, reader] = [(); 2].map(|()| Keyring::new().kms(kms.clone()));
    for _ in 0..3 {
        let key = Key::generate(192).unwrap();
        let metadata = writer.wrap(&key, "master", true, true).unwrap().into_metadata().unwrap();
        let found = reader.find(metadata.as_bytes(), no_file).unwrap();
        assert_eq!(found.keys[0].expose(), key.expose());
    }
    assert_eq!(kms.0.load(Relaxed), 2);
}

#[test]
fn a_master_key_by_name_unwraps_what_was_wrapped_with_plain_gcm() {
    let [master, key] = [(); 2].map(|()| Key::generate(128).unwrap());
    let bare = material::wrap_locally(&key, &master, b"kf").unwrap();
    let in_json = format!(r#"{{"masterKeyVersion":"NO_VERSION","encryptedKey":"{bare}"}}"#);
    for wrapped in [bare, in_json] {
        let metadata = KeyMaterial::new("kf", wrapped, true).into_metadata().unwrap();
        let find = |master: &Key| {
            let keyring = Keyring::new().keys(KeySet::new().with("kf", master.clone()));
            keyring.find(metadata.as_bytes(), no_file).map(|found| found.keys[0].clone())
        };
        assert_eq!(find(&master).unwrap().expose(), key.expose());
        assert_eq!(find(&key).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn large_and_deep_key_metadata_is_refused() {
    let find = |metadata: String| Keyring::new().find(metadata.as_bytes(), no_file).err().unwrap();
    assert_eq!(find("x".repeat(2 << 20)).kind(), ErrorKind::Limit);
    assert!(find(format!(r#"{{"a":{}"#, "[".repeat(500_000))).to_string().len() < 500);
}

#[test]
fn a_file_of_keys_as_people_type_it_is_read_or_its_fault_is_named() {
    let typed = format!(r#"{{"a": " 0x{}"}}"#, DIGITS.to_uppercase());
    let keys = KeySet::from_json(typed.as_bytes()).unwrap();
    assert_eq!(keys.expose_json(), format!(r#"{{"a":"{DIGITS}"}}"#));
    let utf16 = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (json, cause) in [
        (format!(r#"{{"a": "{DIGITS}",}}"#).into_bytes(), "trailing comma at line 1"),
        (format!(r#"{{"a": "{DIGITS}", "a": "{DIGITS}{DIGITS}"}}"#).into_bytes(), "twice"),
        (utf16, "not UTF-8"),
    ] {
        let message = KeySet::from_json(&json).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("1122"), "{message}");
    }
}
