//! A number for each stored row of a fragment, kept as runs.

use std::ops::Range;

use bytes::Bytes;
use colfmt_common::{Error, Result, ensure};
use prost::Message;

use super::messages::{IdSequence, Segment, VersionRun, VersionSequence};
use crate::versioned::messages::Fragment;

/// What Lance takes for the version of a row that has none recorded.
const UNKNOWN_VERSION: u64 = 1;

/// Runs of rows, each with its first offset and its first number.
#[derive(Clone, Debug, Default)]
struct Runs {
    starts: Vec<(u32, u64)>,
    rows: u32,
}

impl Runs {
    /// Adds so many rows to the last run, or to a new one that starts with `first`.
    fn push(&mut self, first: Option<u64>, rows: u64) -> Result<()> {
        self.starts.extend(first.filter(|_| rows > 0).map(|first| (self.rows, first)));
        let total = u32::try_from(rows).ok().and_then(|rows| self.rows.checked_add(rows));
        self.rows = total.ok_or_else(|| Error::corrupt("they are too many"))?;
        Ok(())
    }

    /// The runs that `fill` gives, provided that they have every row of `fragment`.
    fn of(
        fragment: &Fragment,
        what: &str,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let mut runs = Self::default();
        let checked = fill(&mut runs).and_then(|()| {
            let rows = fragment.stored_rows;
            ensure!(u64::from(runs.rows) == rows, "they are {}, for {rows} rows", runs.rows);
            Ok(runs)
        });
        checked
            .map_err(|error| error.context(format_args!("the {what} of fragment {}", fragment.id)))
    }

    fn around(&self, offset: u32) -> (u32, u64) {
        let after = self.starts.partition_point(|&(start, _)| start <= offset);
        self.starts[..after].last().copied().unwrap_or_default()
    }
}

/// The ids of a fragment's rows: their stable ids if the table has those, or else their addresses.
#[derive(Clone, Debug)]
pub struct RowIds(Runs);

impl RowIds {
    pub(super) fn addresses(fragment: &Fragment) -> Self {
        Self(Runs { starts: vec![(0, fragment.id << 32)], rows: fragment.stored_rows as u32 })
    }

    pub(super) fn decode(fragment: &Fragment) -> Result<Self> {
        let fill = |runs: &mut Runs| {
            let stored = fragment.row_ids.clone().unwrap_or_default();
            let mut next = None;
            for segment in IdSequence::decode(stored).map_err(Error::corrupt)?.segments {
                segment.for_each(|ids| {
                    if ids.is_empty() {
                        return Ok(());
                    }
                    let is_new = next.replace(ids.end) != Some(ids.start);
                    runs.push(is_new.then_some(ids.start), ids.end - ids.start)
                })?;
            }
            Ok(())
        };
        Runs::of(fragment, "row ids", fill).map(Self)
    }

    /// The id of the row at `offset`, which is one of the fragment's.
    pub fn get(&self, offset: u32) -> u64 {
        let (start, first) = self.0.around(offset);
        first.wrapping_add((offset - start).into())
    }

    /// The offsets of each run of consecutive ids, and the first of those.
    pub(super) fn runs(&self) -> impl Iterator<Item = (Range<u32>, u64)> {
        let ends = self.0.starts.iter().skip(1).map(|&(start, _)| start).chain([self.0.rows]);
        self.0.starts.iter().zip(ends).map(|(&(start, first), end)| (start..end, first))
    }

    /// One more than the highest.
    pub(super) fn end(&self) -> u64 {
        self.runs().map(|(offsets, first)| first + offsets.len() as u64).max().unwrap_or(0)
    }
}

/// The versions that created, or last updated, a fragment's rows.
pub(super) struct RowVersions(Runs);

impl RowVersions {
    pub fn decode(fragment: &Fragment, stored: Option<&Bytes>) -> Result<Self> {
        let fill = |runs: &mut Runs| {
            let Some(stored) = stored else {
                return runs.push(Some(UNKNOWN_VERSION), fragment.stored_rows);
            };
            for run in VersionSequence::decode(stored.clone()).map_err(Error::corrupt)?.runs {
                let span = run.span.unwrap_or_default();
                span.for_each(|rows| runs.push(Some(run.version), rows.end - rows.start))?;
            }
            Ok(())
        };
        Runs::of(fragment, "row versions", fill).map(Self)
    }

    pub fn get(&self, offset: u32) -> u64 {
        self.0.around(offset).1
    }
}

pub(super) fn encode_ids(ids: &[u64]) -> Bytes {
    IdSequence::of(ids).encode_to_vec().into()
}

pub(super) fn encode_id_range(ids: Range<u64>) -> Bytes {
    IdSequence { segments: vec![Segment::range(ids)] }.encode_to_vec().into()
}

pub(super) fn encode_versions(versions: &[u64]) -> Bytes {
    encode_version_runs(versions.chunk_by(u64::eq).map(|same| (same[0], same.len() as u64)))
}

/// Each run is a version, and how many rows have it.
pub(super) fn encode_version_runs(runs: impl IntoIterator<Item = (u64, u64)>) -> Bytes {
    let mut end = 0;
    let run = |(version, rows)| {
        end += rows;
        VersionRun { span: Some(Segment::range(end - rows..end)), version }
    };
    VersionSequence { runs: runs.into_iter().map(run).collect() }.encode_to_vec().into()
}
