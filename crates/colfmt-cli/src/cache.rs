//! `--cache`, which every command takes.

use std::path::PathBuf;
use std::sync::OnceLock;

use clap::Args;
use colfmt::DiskCache;
use colfmt::units::parse_size;

use crate::flags::set;

const HEADING: &str = "Remote files";

static CHOSEN: OnceLock<DiskCache> = OnceLock::new();

#[derive(Args)]
pub struct CacheFlags {
    /// Keep what is read from URLs in this folder, so that it is fetched only once
    #[arg(long, global = true, value_name = "DIR", help_heading = HEADING)]
    cache: Option<PathBuf>,
    /// How much that folder may hold [default: 10GiB]
    #[arg(long, global = true, value_name = "SIZE", help_heading = HEADING)]
    #[arg(value_parser = parse_size)]
    cache_limit: Option<u64>,
}

impl CacheFlags {
    /// Settles the cache of this process, before anything is read.
    pub fn choose(self) {
        match self.cache {
            Some(folder) => {
                CHOSEN.get_or_init(|| {
                    set(DiskCache::new(folder), self.cache_limit, DiskCache::limit)
                });
            }
            // clap's `requires` misses a global flag that is given before the command's name.
            None if self.cache_limit.is_some() => crate::wrong_usage("--cache-limit needs --cache"),
            None => {}
        }
    }
}

pub fn chosen() -> Option<DiskCache> {
    CHOSEN.get().cloned()
}
