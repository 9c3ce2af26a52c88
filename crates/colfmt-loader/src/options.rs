//! A loader's settings.

use std::path::PathBuf;

use colfmt_common::encryption::Key;

use super::Shuffle;

/// A loader's settings, beside those of its scan. `colfmt::loader::LoaderBuilder` describes each.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub struct LoaderOptions {
    pub batch_size: usize,
    pub shuffle: Shuffle,
    pub seed: u64,
    pub drop_last: bool,
    pub rank: usize,
    pub world_size: usize,
    pub memory_limit: usize,
    pub scratch: Option<PathBuf>,
    /// What staged rows are encrypted with. Only loaders that have the same share them.
    pub scratch_key: Option<Key>,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            batch_size: 64,
            shuffle: Shuffle::Full,
            seed: 0,
            drop_last: true,
            rank: 0,
            world_size: 1,
            memory_limit: 512 << 20,
            scratch: None,
            scratch_key: None,
        }
    }
}
