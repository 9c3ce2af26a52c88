//! Flags as the library's options, and the library's hints as flags.

use colfmt::Hint;

use crate::terminal::quote;

/// Calls a builder's `setter` with each value that a flag was given, which may be none.
pub fn set<B, T>(builder: B, values: impl IntoIterator<Item = T>, setter: impl Fn(B, T) -> B) -> B {
    values.into_iter().fold(builder, setter)
}

/// The option as a flag, with its value.
pub fn spell(hint: &Hint) -> String {
    let flag = match hint.option {
        "header" => return "--no-header".to_owned(),
        "encryption" => return "--footer-key".to_owned(),
        "kms" => return "--keys, or use a key service from Python or Rust".to_owned(),
        "token" => "--token-file".to_owned(),
        "format" => "--from".to_owned(),
        "sort_by" => "--sort".to_owned(),
        "types" => "--type".to_owned(),
        option => format!("--{}", option.replace('_', "-")),
    };
    match hint.value.as_deref() {
        None | Some("true") => flag,
        Some(value) => format!("{flag} {}", quote(value.as_ref())),
    }
}
