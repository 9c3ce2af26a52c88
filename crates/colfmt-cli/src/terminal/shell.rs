//! Arguments as text that a shell turns back into the same bytes, and that is safe to print.

use std::ffi::OsStr;

use shell_quote::{Bash, Sh};

use super::is_unsafe;

/// One word of a command. Only bash and zsh can spell what is unsafe to print.
pub fn quote(argument: &OsStr) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    let quoted = match argument.to_str().filter(|text| !text.contains(is_unsafe)) {
        // shell-quote would make `id'=plain'` of `id=plain`. Only at a word's start is `=` special.
        Some(text) if text.starts_with(|c| c != '=') && text.chars().all(is_plain) => text.into(),
        Some(text) => Sh::quote_vec(text),
        None => Bash::quote_vec(argument.as_encoded_bytes()),
    };
    String::from_utf8_lossy(&quoted).into_owned()
}
