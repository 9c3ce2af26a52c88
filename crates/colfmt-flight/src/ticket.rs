//! Tickets: a request, and a seal that ties it to one state of its table.
//!
//! ```text
//! 01 | nonce | a Pin, padded and encrypted | tag | the request's JSON
//! ```
//!
//! A ticket gives no right: each use needs a token whose grant allows the request. The seal only
//! keeps the endpoints of a scan at the same rows. It cannot be forged, or it would be a way to old
//! versions, and it cannot be read, since it says more about the table than a grant may show.

use std::time::{Duration, SystemTime};

use colfmt::{Error, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::token::random;

/// For so long, the token that got a ticket can read its rows after the table has changed.
pub const TICKET_LIFE: Duration = Duration::from_secs(60 * 60);
/// No JSON starts with it.
const SEALED: u8 = 1;
/// More than any pin needs, so that its length tells nothing.
const PIN_BYTES: usize = 384;
pub const SEAL_BYTES: usize = 1 + NONCE_LEN + PIN_BYTES + MAX_TAG_LEN;

/// Which rows an endpoint has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The id, the stamp and the files of the snapshot.
    pub snapshot: u64,
    pub stamp: u64,
    pub files: u64,
    pub version: Option<u64>,
    /// Whether that was the latest, which needs no `history`.
    pub was_latest: bool,
    /// A fingerprint of the token that asked, and the scope of its grant.
    pub token: u64,
    pub scope: u64,
    /// What `now()` is.
    pub issued: SystemTime,
    pub part: usize,
    pub parts: usize,
}

/// Its key lives as long as the process.
pub struct Sealer(LessSafeKey);

impl Sealer {
    pub fn new() -> Result<Self> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &random::<32>()?).map_err(Error::invalid)?;
        Ok(Self(LessSafeKey::new(key)))
    }

    pub fn seal(&self, pin: &Pin, request: &[u8]) -> Result<Vec<u8>> {
        let mut text = serde_json::to_vec(pin).map_err(Error::invalid)?;
        text.resize(PIN_BYTES, b' ');
        let nonce = random()?;
        let unique = Nonce::assume_unique_for_key(nonce);
        let sealed = self.0.seal_in_place_append_tag(unique, Aad::from(request), &mut text);
        sealed.map_err(Error::invalid)?;
        Ok([&[SEALED], &nonce[..], &text, request].concat())
    }

    /// A ticket's pin and its request. A request alone is a ticket too, for the table as it is now.
    pub fn open<'a>(&self, ticket: &'a [u8]) -> Result<(Option<Pin>, &'a [u8]), Status> {
        if ticket.first() != Some(&SEALED) {
            return Ok((None, ticket));
        }
        let open = || {
            let (seal, request) = ticket.split_at_checked(SEAL_BYTES)?;
            let (nonce, text) = seal[1..].split_first_chunk()?;
            let mut text = text.to_vec();
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let pin = self.0.open_in_place(nonce, Aad::from(request), &mut text).ok()?;
            Some((Some(serde_json::from_slice(pin).ok()?), request))
        };
        let cause =
            "the ticket was changed, or is from before the server started; ask for a new one";
        open().ok_or_else(|| Status::invalid_argument(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_pin_fits_and_no_changed_byte_passes() {
        let pin = Pin {
            snapshot: u64::MAX,
            stamp: u64::MAX,
            files: u64::MAX,
            version: Some(u64::MAX),
            was_latest: false,
            token: u64::MAX,
            scope: u64::MAX,
            issued: SystemTime::now(),
            part: usize::MAX,
            parts: usize::MAX,
        };
        let sealer = Sealer::new().unwrap();
        let ticket = sealer.seal(&pin, b"{}").unwrap();
        assert_eq!(sealer.open(&ticket).unwrap(), (Some(pin), &b"{}"[..]));
        assert!(Sealer::new().unwrap().open(&ticket).is_err());
        for at in 1..ticket.len() {
            let mut changed = ticket.clone();
            changed[at] ^= 1;
            assert!(sealer.open(&changed).is_err());
            assert!(sealer.open(&ticket[..at]).is_err());
        }
    }
}
