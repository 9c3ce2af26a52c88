//! The flags for a table on a server. A token is never an argument, since other users can see those.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use colfmt::{Error, OpenOptions, Result};

use crate::flags::set;

const HEADING: &str = "Tables on a server (grpc://host:port/table)";
const TOKEN_VARIABLE: &str = "COLFMT_TOKEN";
const MAX_TOKEN_BYTES: u64 = 16 << 10;

#[derive(Args)]
pub struct AccessFlags {
    /// A file that holds the token [default: the variable COLFMT_TOKEN]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    token_file: Option<PathBuf>,
    /// A PEM file with the authorities that grpc+tls:// trusts [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    tls_ca: Option<PathBuf>,
    /// Allow the token to go to another machine unencrypted
    #[arg(long, help_heading = HEADING)]
    insecure: bool,
}

impl AccessFlags {
    /// `options` for opening `paths`.
    pub fn apply(&self, options: OpenOptions, paths: &[PathBuf]) -> Result<OpenOptions> {
        let token = match &self.token_file {
            Some(path) => Some(read_token(path)?),
            None if paths.iter().any(|path| colfmt::dataset::is_server_url(path)) => {
                let value = std::env::var_os(TOKEN_VARIABLE).filter(|value| !value.is_empty());
                value.map(|value| value.to_string_lossy().into_owned())
            }
            None => None,
        };
        let options = set(options.insecure(self.insecure), token.as_deref(), OpenOptions::token);
        Ok(set(options, self.tls_ca.as_deref(), OpenOptions::tls_ca))
    }
}

/// An error does not show the `path`, in case the token was typed in its place.
fn read_token(path: &Path) -> Result<String> {
    File::open(path).and_then(|file| std::io::read_to_string(file.take(MAX_TOKEN_BYTES))).map_err(
        |error| Error::invalid(format_args!("the file of --token-file cannot be read: {error}")),
    )
}
