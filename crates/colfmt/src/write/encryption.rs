//! Encrypted output, and the refusal to decrypt unasked.

use colfmt_arrow::read::read_key_material;
use colfmt_common::encryption::{KeyMaterialFile, KeyProvider, Keyring, Kms};
use colfmt_common::format::Format;
use colfmt_io::storage::{IfExists, Location};

use super::WriteOptions;
use crate::encryption::Encryption;
use crate::{Dataset, Error, ErrorKind, Hint, Result, Session};

const FROM_ENCRYPTED_FILES: &str = "the rows come from encrypted files";

impl WriteOptions {
    /// Encrypts the files, with the keys that [`Self::keys`] or [`Self::kms`] gives.
    pub fn encryption(mut self, settings: Encryption) -> Self {
        self.parquet.encryption = Some(settings);
        self
    }

    /// The keys, by name. They also open the files of a folder that gets more rows.
    pub fn keys(self, provider: impl KeyProvider) -> Self {
        let keyring = self.session.keys().clone().keys(provider);
        self.keyring(keyring)
    }

    /// The key service that wraps each file's own keys.
    pub fn kms(self, kms: impl Kms) -> Self {
        let keyring = self.session.keys().clone().kms(kms);
        self.keyring(keyring)
    }

    /// [`Self::keys`] and [`Self::kms`] in one, in place of any earlier ones.
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.session = self.session.keyring(keyring);
        self
    }

    /// Whether rows may be written in the clear that come from an encrypted [source](Self::source),
    /// or that join an encrypted folder. By default they may not.
    pub fn decrypt(self, may_decrypt: bool) -> Self {
        Self { may_decrypt, ..self }
    }

    /// Fails if rows from encrypted files would be written in the clear unasked. The writer does
    /// this for each [`Self::source`] that has given such rows.
    pub fn check_decrypted(&self) -> Result<()> {
        if self.expects_secrets() { Ok(()) } else { Err(would_be_plain(FROM_ENCRYPTED_FILES)) }
    }

    /// Whether the user has said what is to become of decrypted rows.
    pub(super) fn expects_secrets(&self) -> bool {
        self.may_decrypt || self.parquet.encryption.is_some()
    }

    /// Refuses encryption where the output would not have it, and hands the keys to the encoder.
    pub(super) fn settle_encryption(&mut self, format: Format) -> Result<()> {
        let Some(settings) = &self.parquet.encryption else { return Ok(()) };
        if format != Format::Parquet {
            let cause = format_args!("the output is {format}, and only Parquet can be encrypted");
            return Err(Error::invalid(cause));
        }
        check_partition_keys(settings, &self.partition_by)?;
        self.parquet.keyring = self.session.keys().clone();
        Ok(())
    }

    /// For a look at the files that the destination has.
    pub(super) fn session_for_old_files(&self) -> Session {
        let unstored = self.parquet.encryption.as_ref().and_then(Encryption::unstored_aad_prefix);
        let keyring = self.session.keys().clone().with_expected_aad_prefix(unstored);
        self.session.clone().cache_bytes(0).keyring(keyring)
    }
}

/// Fails if any of the `sources` has decrypted rows, unless that `is_expected`.
pub(super) fn check_unless(is_expected: bool, sources: &[Dataset]) -> Result<()> {
    match !is_expected && sources.iter().any(Dataset::has_decrypted) {
        true => Err(would_be_plain(FROM_ENCRYPTED_FILES)),
        false => Ok(()),
    }
}

pub(super) fn would_be_plain(why: &str) -> Error {
    Error::invalid(why)
        .with_hint(Hint::new("to encrypt the new ones too, pass", "encryption"))
        .with_hint(Hint::new("to write in the clear, pass", "decrypt").value(true))
}

pub(super) fn check_partition_keys(settings: &Encryption, keys: &[String]) -> Result<()> {
    let cause = "it cannot be encrypted, since a partition key's values are the names of folders";
    let key = settings.columns().find(|column| keys.contains(column));
    key.map_or(Ok(()), |key| Err(Error::invalid(cause).with_column(key)))
}

/// The external key material of a single file.
///
/// Two files cannot be replaced in one step. So the new entries first join the old ones, under
/// other references, and the old ones go once the Parquet file is in place.
pub(super) struct KeyMaterialOutput {
    location: Location,
    old: Option<KeyMaterialFile>,
}

impl KeyMaterialOutput {
    /// `None` unless `options` ask for it. They get references that the old material does not use.
    pub fn start(file: &Location, options: &mut WriteOptions) -> Result<Option<Self>> {
        if !options.parquet.encryption.as_ref().is_some_and(Encryption::has_external_key_material) {
            return Ok(None);
        }
        let location = options.session.key_material_location(file)?;
        let old = read(&location)?;
        if old.is_some() {
            options.parquet.key_reference_suffix = KeyMaterialFile::unique_suffix()?;
        }
        Ok(Some(Self { location, old }))
    }

    /// Stores the `new` material, and makes its file visible with `commit`.
    pub fn commit<T>(self, new: &KeyMaterialFile, commit: impl FnOnce() -> Result<T>) -> Result<T> {
        match &self.old {
            Some(_) => self.edit(|all| all.extend(new))?,
            None => self.location.write(&new.to_json(), IfExists::Fail)?,
        }
        let outcome = commit();
        let unneeded = match &outcome {
            Ok(_) => self.old.as_ref(),
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Cancelled) =>
            {
                Some(new)
            }
            // The file may be there all the same.
            Err(_) => None,
        };
        // Entries that stay do no harm.
        drop(unneeded.map(|entries| self.edit(|all| all.remove(entries))));
        outcome
    }

    fn edit(&self, change: impl FnOnce(&mut KeyMaterialFile)) -> Result<()> {
        let mut all = read(&self.location)?.unwrap_or_default();
        change(&mut all);
        match all.is_empty() {
            true => self.location.delete(),
            false => self.location.write(&all.to_json(), IfExists::Replace),
        }
    }
}

fn read(location: &Location) -> Result<Option<KeyMaterialFile>> {
    match read_key_material(location) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(|error| error.with_file(location)),
    }
}
