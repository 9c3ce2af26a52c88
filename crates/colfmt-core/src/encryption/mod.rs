//! Parquet's modular encryption: its ciphers, and the modules that a file is encrypted in.
//!
//! ```text
//! key      AES in the modes GCM and CTR        module   a module's layout and its AAD
//! footer   encrypted and signed footers        page     the headers and bodies of pages
//! ```

mod footer;
mod key;
mod module;
mod page;
#[cfg(test)]
mod tests;

pub use footer::{ColumnKey, CryptoMetadata, FileEncryptor, SIGNATURE_BYTES};
pub use key::{Key, Keystream, random_bytes};
pub use module::{
    Algorithm, ChunkCipher, FileCipher, MAX_ORDINALS, MODULE_OVERHEAD, Module, module_size,
};
pub use zeroize::Zeroizing;

/// The first and the last four bytes of a file whose footer is encrypted.
pub const ENCRYPTED_MAGIC: [u8; 4] = *b"PARE";
