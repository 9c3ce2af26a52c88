//! Parquet and Lance, for the commands that read no other format.

use std::path::PathBuf;

use clap::Args;
use colfmt::OpenOptions;
use colfmt::dataset::DatasetInput;

use crate::{flags, limits};

#[derive(Args)]
pub struct Stored {
    /// Parquet or Lance files, folders, globs, tables or URLs
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Which version of a table [default: the latest]
    #[arg(long, value_name = "N|TAG")]
    pub version: Option<String>,
    /// Which branch of a Lance table to read [default: main]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
}

impl Stored {
    pub fn options(&self) -> OpenOptions {
        let options =
            flags::set(limits::open_options(), self.branch.as_deref(), OpenOptions::branch);
        flags::set(options, self.version.as_deref(), OpenOptions::version)
    }

    pub fn input(&self) -> DatasetInput {
        self.paths[..].into()
    }
}
