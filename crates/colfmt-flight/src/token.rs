//! Bearer tokens, of which the server knows only the hashes.

use std::fmt;

use colfmt::{Error, ErrorKind, Result};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

pub type Sha256 = [u8; 32];

/// A secret that a client sends as `authorization: Bearer …`.
///
/// ```
/// let token = colfmt_flight::Token::generate()?;
/// assert_eq!(token.sha256().len(), 64);
/// assert!(!format!("{token:?}").contains(token.secret()));
/// # Ok::<(), colfmt::Error>(())
/// ```
pub struct Token(String);

impl Token {
    /// A new one, of 256 random bits.
    pub fn generate() -> Result<Self> {
        Ok(Self(format!("colfmt_{}", hex::encode(random::<32>()?))))
    }

    /// What the client sends.
    pub fn secret(&self) -> &str {
        &self.0
    }

    /// What the grants file holds as `token_sha256`.
    pub fn sha256(&self) -> String {
        hex::encode(sha256(self.0.as_bytes()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

pub fn sha256(bytes: &[u8]) -> Sha256 {
    let mut hash = Sha256::default();
    hash.copy_from_slice(digest(&SHA256, bytes).as_ref());
    hash
}

/// A number that tells `value` from others of its type, also in another process.
pub fn fingerprint(value: &impl serde::Serialize) -> u64 {
    let hash = sha256(&serde_json::to_vec(value).unwrap_or_default());
    hash[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    let failure = |_| Error::new(ErrorKind::Io, "the system gives no random numbers");
    SystemRandom::new().fill(&mut bytes).map_err(failure)?;
    Ok(bytes)
}
