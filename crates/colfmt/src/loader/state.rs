//! A loader's position as JSON. Checkpoints keep it, so every version reads each earlier form.

use serde::{Deserialize, Serialize};

use crate::{Error, Loader, Result};

pub(super) const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub version: u64,
    pub epoch: u64,
    /// The steps of the rank that are done.
    pub step: usize,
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

/// Whether the loader's next batches start where its state says, and not at the epoch's start.
pub fn is_resuming(loader: &Loader) -> bool {
    loader.progress.run.is_none() && loader.progress.first_step > 0
}

pub(super) fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

impl State {
    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let foreign = |cause| Error::invalid(cause).context("this is not a loader's state");
        match serde_json::from_str(json).map_err(foreign)? {
            Versioned { version: VERSION } => serde_json::from_str(json).map_err(foreign),
            Versioned { version } => Err(Error::unsupported(format_args!(
                "the loader's state has version {version}; this colfmt reads version {VERSION}"
            ))),
        }
    }

    /// An error unless this saved state has the order of the `current` one.
    pub fn check(&self, current: &Self, allow_copies: bool) -> Result<()> {
        let refuse = |cause: &str| Err(Error::invalid(cause).context("cannot resume"));
        for ((name, saved), (_, now)) in self.options().into_iter().zip(current.options()) {
            if saved != now {
                let cause = format!("the state was saved with {name} {saved}, not {now}");
                return refuse(&cause);
            }
        }
        let differences = [
            (self.files != current.files, "the files have changed since the state was saved"),
            (self.rows != current.rows, "the filter or the deleted rows have changed"),
            (self.columns != current.columns, "the state was saved with other columns"),
            (
                self.stamps != current.stamps && !allow_copies,
                "files were changed or copied after the state was saved; for exact copies, \
                 use `allow_copies=True` in Python or `load_state_allowing_copies` in Rust",
            ),
        ];
        let found = differences.into_iter().find(|(differs, _)| *differs);
        found.map_or(Ok(()), |(_, cause)| refuse(cause))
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
