//! A loader's position as JSON. Checkpoints keep it, so every version reads each earlier form.
//!
//! Version 1 knew only windows, and has neither `shuffle` nor `offset`.

use std::fmt::Display;

use colfmt_common::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Shuffle;

pub(crate) const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub version: u64,
    #[serde(default = "windows")]
    pub shuffle: Shuffle,
    pub epoch: u64,
    /// The steps of the rank that are done.
    pub step: usize,
    /// By how much the rows that all ranks have had differ from so many whole steps.
    #[serde(default)]
    pub offset: i64,
    pub num_workers: usize,
    pub seed: u64,
    pub batch_size: usize,
    pub world_size: usize,
    pub memory_limit: usize,
    /// Hashes, as text, because not every reader of JSON has 64-bit integers.
    pub files: String,
    pub stamps: String,
    pub rows: String,
    pub columns: String,
}

fn windows() -> Shuffle {
    Shuffle::Windows
}

pub(crate) fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

pub(crate) fn refusal(cause: impl Display) -> Error {
    Error::invalid(cause).context("cannot resume")
}

pub(crate) fn mismatch<T: Display>(option: &str, saved: T, now: T) -> Error {
    refusal(format_args!("the state was saved with {option} {saved}, not {now}"))
}

impl State {
    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let foreign = |cause| Error::invalid(cause).context("this is not a loader's state");
        match serde_json::from_str(json).map_err(foreign)? {
            Versioned { version: 1..=VERSION } => serde_json::from_str(json).map_err(foreign),
            Versioned { version } => Err(Error::unsupported(format_args!(
                "the loader's state has version {version}; this colfmt reads up to version {VERSION}"
            ))),
        }
    }

    /// How many rows all ranks have had, unless the numbers make no sense.
    pub fn position(&self) -> Option<usize> {
        let whole = self.step.checked_mul(self.batch_size)?.checked_mul(self.world_size)?;
        whole.checked_add_signed(self.offset.try_into().ok()?)
    }

    /// An error unless a loader whose own state is `current` can go on with this one's order.
    pub fn check(&self, current: &Self, allow_copies: bool) -> Result<()> {
        // A run that began in windows, which were once the only order, goes on in them.
        let is_windows = self.shuffle == Shuffle::Windows;
        if self.shuffle != current.shuffle && !(is_windows && current.shuffle == Shuffle::Full) {
            return Err(mismatch("shuffle", self.shuffle, current.shuffle));
        }
        let options = self.options().into_iter().zip(current.options());
        let shaping = match self.shuffle {
            Shuffle::None => 0,
            Shuffle::Full => 1,
            Shuffle::Windows => 4,
        };
        for ((name, saved), (_, now)) in options.take(shaping) {
            if saved != now {
                return Err(mismatch(name, saved, now));
            }
        }
        let differences = [
            (self.files != current.files, "the files have changed since the state was saved"),
            (self.rows != current.rows, "the filter or the deleted rows have changed"),
            (
                self.columns != current.columns && is_windows,
                "the state was saved with other columns",
            ),
            (
                self.stamps != current.stamps && is_windows && !allow_copies,
                "files were changed or copied after the state was saved; for exact copies, \
                 use `allow_copies=True` in Python or `load_state_allowing_copies` in Rust",
            ),
        ];
        let found = differences.into_iter().find(|(differs, _)| *differs);
        found.map_or(Ok(()), |(_, cause)| Err(refusal(cause)))
    }

    fn options(&self) -> [(&str, u64); 4] {
        [
            ("seed", self.seed),
            ("batch_size", self.batch_size as u64),
            ("world_size", self.world_size as u64),
            ("memory_limit", self.memory_limit as u64),
        ]
    }
}
