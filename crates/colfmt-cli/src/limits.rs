//! `--limits`, which every command takes.

use std::sync::OnceLock;

use colfmt::units::parse_size;
use colfmt::{Error, Limits, OpenOptions, Result};

use crate::flags::set;

static CHOSEN: OnceLock<Limits> = OnceLock::new();

/// The defaults, but for those in a list such as `page_bytes=4GiB,nesting_depth=200`.
pub fn parse(list: &str) -> Result<Limits> {
    let mut limits = Limits::default();
    for setting in list.split(',') {
        let no_value = || Error::invalid("a limit looks like page_bytes=4GiB or nesting_depth=200");
        let (name, value) = setting.split_once('=').ok_or_else(no_value)?;
        let value = value.parse().or_else(|_| parse_size(value)).map_err(|_| no_value())?;
        limits.set(name.trim(), value.try_into().unwrap_or(usize::MAX))?;
    }
    Ok(limits)
}

/// Settles the limits of this process, before anything is read.
pub fn choose(limits: Option<Limits>) {
    CHOSEN.get_or_init(|| limits.unwrap_or_default());
}

pub fn chosen() -> Limits {
    CHOSEN.get().copied().unwrap_or_default()
}

/// What every dataset and table is opened with.
pub fn open_options() -> OpenOptions {
    let options = OpenOptions::new().limits(chosen());
    crate::keys::for_reading(set(options, crate::cache::chosen(), OpenOptions::disk_cache))
}
