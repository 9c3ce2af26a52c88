//! The flags for encrypted files. Keys come from a file, since other users can see arguments.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Args;
use colfmt::encryption::{Algorithm, Encryption, KeySet, Keyring, Zeroizing};
use colfmt::{Error, OpenOptions, Result, WriteOptions};

use crate::destination::pair;
use crate::flags::set;

const HEADING: &str = "Encrypted Parquet";

static CHOSEN: OnceLock<(Keyring, KeyFlags)> = OnceLock::new();

/// Every command takes these.
#[derive(Args)]
pub struct KeyFlags {
    /// A JSON file of keys: {"name": "hexadecimal digits"}
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub keys: Option<PathBuf>,
    /// The AAD prefix that the files must have been written with
    #[arg(long, global = true, value_name = "TEXT", help_heading = HEADING)]
    pub aad_prefix: Option<String>,
    /// Allow rows of encrypted files to be stored in the clear
    #[arg(long, global = true, help_heading = HEADING)]
    decrypt: bool,
}

impl KeyFlags {
    /// Settles the keys of this process, before anything is read.
    pub fn choose(self) -> Result<()> {
        let keys = self.keys.as_deref().map(read).transpose();
        let keys = keys.map_err(|error| error.context("in the file of --keys"))?;
        let keyring = set(Keyring::new(), keys, Keyring::keys);
        let keyring = set(keyring, self.aad_prefix.clone(), Keyring::aad_prefix);
        CHOSEN.get_or_init(|| (keyring, self));
        Ok(())
    }

    /// Those of this process.
    pub fn chosen() -> Option<&'static Self> {
        CHOSEN.get().map(|(_, flags)| flags)
    }
}

/// An error does not show the `path`, in case a key was typed in its place.
fn read(path: &Path) -> Result<KeySet> {
    // With room for a usual file, no copy is left behind by growing.
    let mut json = Zeroizing::new(Vec::with_capacity(64 << 10));
    File::open(path)
        .and_then(|file| file.take(KeySet::MAX_JSON_BYTES as u64 + 1).read_to_end(&mut json))
        .map_err(|error| Error::invalid(format_args!("it cannot be read: {error}")))?;
    KeySet::from_json(&json)
}

pub fn for_reading(options: OpenOptions) -> OpenOptions {
    set(options, CHOSEN.get(), |it, (keyring, flags)| {
        it.keyring(keyring.clone()).decrypt(flags.decrypt)
    })
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct EncryptionFlags {
    /// Encrypt the output with this key of --keys; without --column-key, all of it
    #[arg(long, value_name = "NAME")]
    footer_key: Option<String>,
    /// Encrypt only these columns, each with the key of this name
    #[arg(long, value_name = "COLUMN=NAME", value_delimiter = ',', value_parser = pair::<String>)]
    #[arg(requires = "footer_key")]
    column_key: Vec<(String, String)>,
    /// Only sign the footer, so that anyone can read the schema and the other columns
    #[arg(long, requires = "footer_key")]
    plaintext_footer: bool,
    /// AES_GCM_V1, or AES_GCM_CTR_V1, which does not authenticate pages [default: AES_GCM_V1]
    #[arg(long, value_name = "NAME", requires = "footer_key")]
    encryption_algorithm: Option<Algorithm>,
    /// A name for the output, which readers can ask for with --aad-prefix
    #[arg(long, value_name = "TEXT", requires = "footer_key")]
    out_aad_prefix: Option<String>,
    /// Leave that name out of the file, so that readers must know it
    #[arg(long, requires = "out_aad_prefix")]
    no_store_aad_prefix: bool,
}

impl EncryptionFlags {
    pub fn apply(&self, options: WriteOptions) -> WriteOptions {
        let options = set(options, CHOSEN.get(), |it, (keyring, flags)| {
            it.keyring(keyring.clone()).decrypt(flags.decrypt)
        });
        let Some(footer_key) = &self.footer_key else { return options };
        let mut settings = Encryption::new(footer_key)
            .plaintext_footer(self.plaintext_footer)
            .store_aad_prefix(!self.no_store_aad_prefix);
        settings =
            set(settings, &self.column_key, |it, (column, key)| it.column_key(key, [column]));
        settings = set(settings, self.encryption_algorithm, Encryption::algorithm);
        options.encryption(set(settings, &self.out_aad_prefix, Encryption::aad_prefix))
    }
}
