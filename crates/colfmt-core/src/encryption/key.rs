//! An AES key, in the modes GCM and CTR.
//!
//! ring's GCM ciphers and hashes in one pass, with the widest instructions that there are. It has
//! neither 192-bit keys nor CTR, so those come from RustCrypto.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aes_gcm::aead::consts::{U12, U16};
use aes_gcm::aes::{Aes128Enc, Aes192Enc, Aes256Enc};
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use ctr::CtrCore;
use ctr::cipher::{BlockCipherEncrypt, InnerIvInit, StreamCipherCore};
use ctr::flavors::Ctr128BE;
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use zeroize::{Zeroizing, optimization_barrier};

use crate::{Error, ErrorKind, Result};

pub(super) const NONCE_BYTES: usize = 12;
pub(super) const TAG_BYTES: usize = 16;
const BLOCK_BYTES: usize = 16;
/// NIST SP 800-38D, section 8.3: with more random nonces, two might be the same.
const MAX_NONCES: u64 = 1 << 32;

/// Bytes from the operating system's random source.
pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    fill_at_random(&mut bytes).map(|()| bytes)
}

fn fill_at_random(bytes: &mut [u8]) -> Result<()> {
    let failed = |_| Error::new(ErrorKind::Io, "the system's random source has failed");
    SystemRandom::new().fill(bytes).map_err(failed)
}

/// An AES key of 128, 192 or 256 bits. Clones share it, and the last one zeroes it.
///
/// ```
/// # use colfmt_core::encryption::Key;
/// assert_eq!(format!("{:?}", Key::new(&[7; 32])?), "Key(256 bits)");
/// assert!(Key::new(b"a password").is_err());
/// # Ok::<(), colfmt_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Key(Arc<Schedules>);

struct Schedules {
    bytes: Zeroizing<Vec<u8>>,
    modes: Modes,
    nonces: AtomicU64,
}

/// For each length of key, its GCM and the block cipher for CTR.
enum Modes {
    Aes128(RingKey, Aes128Enc),
    Aes192(AesGcm<Aes192Enc, U12>, Aes192Enc),
    Aes256(RingKey, Aes256Enc),
}

struct RingKey(LessSafeKey);

impl RingKey {
    fn new(algorithm: &'static ring::aead::Algorithm, bytes: &[u8]) -> Option<Self> {
        UnboundKey::new(algorithm, bytes).ok().map(LessSafeKey::new).map(Self)
    }
}

impl Drop for RingKey {
    /// ring leaves its schedule in memory, so that of a key of zeros is put in its place.
    fn drop(&mut self) {
        let algorithm = self.0.algorithm();
        if let Ok(blank) = UnboundKey::new(algorithm, &[0; 32][..algorithm.key_len()]) {
            self.0 = LessSafeKey::new(blank);
            optimization_barrier(&self.0);
        }
    }
}

impl Modes {
    fn new(bytes: &[u8]) -> Option<Self> {
        fn keyed<C: KeyInit>(bytes: &[u8]) -> Option<C> {
            C::new_from_slice(bytes).ok()
        }
        Some(match bytes.len() {
            16 => Self::Aes128(RingKey::new(&AES_128_GCM, bytes)?, keyed(bytes)?),
            24 => Self::Aes192(keyed(bytes)?, keyed(bytes)?),
            _ => Self::Aes256(RingKey::new(&AES_256_GCM, bytes)?, keyed(bytes)?),
        })
    }
}

impl Key {
    /// The key of these 16, 24 or 32 bytes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let modes = Modes::new(bytes).ok_or_else(|| {
            let message = format_args!("a key has 16, 24 or 32 bytes, not {}", bytes.len());
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        let bytes = Zeroizing::new(bytes.to_vec());
        Ok(Self(Arc::new(Schedules { bytes, modes, nonces: AtomicU64::new(0) })))
    }

    /// A new key of 128, 192 or 256 `bits`, from the operating system's random source.
    pub fn generate(bits: usize) -> Result<Self> {
        if ![128, 192, 256].contains(&bits) {
            let message = format_args!("a key has 128, 192 or 256 bits, not {bits}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut bytes = Zeroizing::new(vec![0; bits / 8]);
        fill_at_random(&mut bytes)?;
        Self::new(&bytes)
    }

    /// The secret itself.
    pub fn expose(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Appends a new nonce, the ciphertext of `plain`, and GCM's tag.
    pub fn encrypt(&self, aad: &[u8], plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let nonce = self.new_nonce()?;
        out.reserve(NONCE_BYTES + plain.len() + TAG_BYTES);
        out.extend(nonce);
        let start = out.len();
        out.extend_from_slice(plain);
        let tag = self.seal(nonce, aad, &mut out[start..])?;
        out.extend(tag);
        Ok(())
    }

    /// Decrypts in place what [`Self::encrypt`] gave. `None` if this is another key, if the `aad`
    /// differs, or if a byte has been changed.
    pub fn decrypt<'a>(&self, aad: &[u8], sealed: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (&mut nonce, rest) = sealed.split_first_chunk_mut::<NONCE_BYTES>()?;
        let (text, &mut tag) = rest.split_last_chunk_mut::<TAG_BYTES>()?;
        self.open(nonce, aad, text, tag).then_some(text)
    }

    pub(super) fn new_nonce(&self) -> Result<[u8; NONCE_BYTES]> {
        if self.0.nonces.fetch_add(1, Relaxed) >= MAX_NONCES {
            let message = "a key has encrypted 2^32 modules, and more would not be safe";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        random_bytes()
    }

    pub(super) fn seal(
        &self,
        nonce: [u8; NONCE_BYTES],
        aad: &[u8],
        text: &mut [u8],
    ) -> Result<[u8; TAG_BYTES]> {
        let tag = match &self.0.modes {
            Modes::Aes128(gcm, _) | Modes::Aes256(gcm, _) => {
                let nonce = Nonce::assume_unique_for_key(nonce);
                let tag = gcm.0.seal_in_place_separate_tag(nonce, Aad::from(aad), text);
                tag.ok().and_then(|tag| tag.as_ref().try_into().ok())
            }
            Modes::Aes192(gcm, _) => {
                gcm.encrypt_inout_detached(&nonce.into(), aad, text.into()).ok().map(Into::into)
            }
        };
        tag.ok_or_else(|| Error::new(ErrorKind::Limit, "a module is too large for AES-GCM"))
    }

    pub(super) fn open(
        &self,
        nonce: [u8; NONCE_BYTES],
        aad: &[u8],
        text: &mut [u8],
        tag: [u8; TAG_BYTES],
    ) -> bool {
        match &self.0.modes {
            Modes::Aes128(gcm, _) | Modes::Aes256(gcm, _) => {
                let nonce = Nonce::assume_unique_for_key(nonce);
                let aad = Aad::from(aad);
                gcm.0.open_in_place_separate_tag(nonce, aad, tag.into(), text, 0..).is_ok()
            }
            Modes::Aes192(gcm, _) => {
                gcm.decrypt_inout_detached(&nonce.into(), aad, text.into(), &tag.into()).is_ok()
            }
        }
    }

    /// CTR, whose first block has this `counter`. It both encrypts and decrypts.
    pub(super) fn apply_ctr(&self, counter: u128, text: &mut [u8]) {
        fn apply(aes: &impl BlockCipherEncrypt<BlockSize = U16>, counter: u128, text: &mut [u8]) {
            CtrCore::<_, Ctr128BE>::inner_iv_init(aes, &counter.to_be_bytes().into())
                .apply_keystream_partial(text.into());
        }
        match &self.0.modes {
            Modes::Aes128(_, aes) => apply(aes, counter, text),
            Modes::Aes192(_, aes) => apply(aes, counter, text),
            Modes::Aes256(_, aes) => apply(aes, counter, text),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({} bits)", 8 * self.0.bytes.len())
    }
}

/// AES-CTR over a whole temporary file, of which any range can be read.
#[derive(Clone, Debug)]
pub struct Keystream {
    key: Key,
    first_counter: u128,
}

impl Keystream {
    /// Stream `number` of those that start from this random `seed`.
    pub fn new(key: &Key, seed: [u8; BLOCK_BYTES], number: usize) -> Self {
        let first_counter = u128::from_be_bytes(seed).wrapping_add((number as u128) << 64);
        Self { key: key.clone(), first_counter }
    }

    /// Encrypts or decrypts the `bytes` that lie at `offset`.
    pub fn apply(&self, offset: u64, bytes: &mut [u8]) {
        let counter = self.first_counter.wrapping_add((offset / BLOCK_BYTES as u64).into());
        let skipped = offset as usize % BLOCK_BYTES;
        if skipped == 0 {
            return self.key.apply_ctr(counter, bytes);
        }
        let mut first = [0; BLOCK_BYTES];
        self.key.apply_ctr(counter, &mut first);
        let (head, rest) = bytes.split_at_mut(bytes.len().min(BLOCK_BYTES - skipped));
        head.iter_mut().zip(&first[skipped..]).for_each(|(byte, mask)| *byte ^= mask);
        self.key.apply_ctr(counter.wrapping_add(1), rest);
    }
}
