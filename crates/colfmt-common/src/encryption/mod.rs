//! Where the keys of encrypted files come from, and temporary files that hold their rows.

mod key_set;
mod keyring;
mod material;
mod temporary;
#[cfg(test)]
mod tests;

pub use colfmt_core::encryption::{Key, Zeroizing};
pub use key_set::{KeyProvider, KeySet};
pub use keyring::{FoundKeys, Keyring, Kms};
pub use material::{KeyMaterial, KeyMaterialFile};
pub use temporary::TemporaryFile;

use crate::{Error, Hint};

/// The refusal to let a table have what comes from encrypted files.
pub fn table_would_decrypt(why: &str) -> Error {
    Error::invalid(format_args!("{why}, and a table stores all that it writes in the clear"))
        .with_hint(Hint::new("to allow that, open or make the table with", "decrypt").value(true))
}
