//! Arguments as text that a shell turns back into the same bytes, and that is safe to print.

use std::ffi::OsStr;

use super::is_unsafe;

/// One word of a command for bash, zsh or another POSIX shell.
pub fn quote(argument: &OsStr) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    match argument.to_str() {
        // zsh expands a word that starts with =.
        Some(text) if !text.is_empty() && !text.starts_with('=') && text.chars().all(is_plain) => {
            text.to_owned()
        }
        Some(text) if !text.contains(is_unsafe) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => {
            let escaped = argument.as_encoded_bytes().iter().map(|&byte| match char::from(byte) {
                c if is_plain(c) => c.to_string(),
                _ => format!("\\{byte:03o}"),
            });
            format!("$'{}'", escaped.collect::<String>())
        }
    }
}
