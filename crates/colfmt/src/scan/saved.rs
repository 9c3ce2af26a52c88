//! A scan as plain data, for another process to run.

use colfmt_scan::plan::{Projection, ScanOptions};
use colfmt_scan::selection::Selection;
use serde::{Deserialize, Serialize};

use super::Scan;
use crate::dataset::saved::{SavedDataset, Secrets, decode, encode, not_saved};
use crate::encryption::Keyring;
use crate::{Filter, Result};

#[derive(Serialize, Deserialize)]
struct SavedScan {
    dataset: SavedDataset,
    projection: Projection,
    /// As SQL.
    filter: Option<String>,
    /// Pairs of the rows passed over and the rows then selected.
    rows: Vec<(usize, usize)>,
    limit: Option<usize>,
    batch_size: Option<usize>,
    threads: Option<usize>,
}

impl Scan {
    /// The scan as bytes for [`Self::deserialize`], in this or another process. They are as
    /// those of [`Dataset::serialize`](crate::Dataset::serialize), for the files that it reads.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        self.numbered()?.save(Secrets::Withhold)
    }

    /// [`Self::serialize`] with the keys of stores and the signatures in URLs, for a process that
    /// may have them.
    pub fn serialize_with_secrets(&self) -> Result<Vec<u8>> {
        self.numbered()?.save(Secrets::Include)
    }

    fn save(&self, secrets: Secrets) -> Result<Vec<u8>> {
        let ScanOptions { projection, filter, rows, limit, batch_size, threads } =
            self.options()?.clone();
        let total = self.dataset.snapshot()?.rows;
        let rows = rows.unwrap_or_else(|| Selection::all(total));
        let mut end = 0;
        let runs =
            rows.ranges().map(|run| (run.start - std::mem::replace(&mut end, run.end), run.len()));
        encode(&SavedScan {
            dataset: SavedDataset::new(&self.dataset, secrets, |entry| entry.has_any(&rows))?,
            projection,
            filter: filter.as_ref().map(Filter::to_string),
            rows: runs.collect(),
            limit,
            batch_size,
            threads,
        })
    }

    /// Opens the files of a scan that [`Self::serialize`] saved. It is an error if one has changed.
    pub fn deserialize(saved: &[u8]) -> Result<Self> {
        Self::deserialize_with_keys(saved, &Keyring::new())
    }

    /// [`Self::deserialize`] for encrypted files.
    pub fn deserialize_with_keys(saved: &[u8], keyring: &Keyring) -> Result<Self> {
        let SavedScan { dataset, projection, filter, rows, limit, batch_size, threads } =
            decode(saved)?;
        let dataset = dataset.open(keyring)?;
        let snapshot = dataset.snapshot()?;
        let mut end = 0_usize;
        let runs = rows.into_iter().map(|(gap, length)| {
            let start = end.saturating_add(gap);
            end = start.saturating_add(length);
            start..end
        });
        let rows = Selection::from_ranges(snapshot.rows, runs);
        let in_files = snapshot.fragments.iter().map(|entry| rows.slice(entry.rows()).count());
        if !dataset.is_served() && in_files.sum::<usize>() != rows.count() {
            return Err(not_saved("some of its rows are in no file"));
        }
        let filter = filter.as_deref().map(Filter::parse).transpose()?;
        let options =
            ScanOptions { projection, filter, rows: Some(rows), limit, batch_size, threads };
        Ok(Self { options, ..dataset.scan() })
    }
}
