//! Whether a Delta Lake or Iceberg table has moved a file's rows into another partition.

use std::ops::RangeInclusive;

use arrow_ord::ord::make_comparator;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::storage::Location;
use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::read::LinkReader;
use crate::data_file::{ColumnStats, FileStats};
use crate::directory::split_name;
use crate::open::threads_for;
use crate::versioned::link_messages::LinkedFile;

/// The names of the files from which one of these Delta Lake commits took rows while it added other
/// files, as an update does. It is `None` if the log no longer has all of the commits.
pub(super) fn updated_in_delta(
    root: &Location,
    versions: RangeInclusive<u64>,
) -> Result<Option<HashSet<String>>> {
    let updated = map_parallel(versions.collect(), threads_for(root.is_remote()), |version| {
        let commit = root.join(&format!("_delta_log/{version:020}.json"));
        let (mut added, mut removed) = (HashSet::<String>::default(), HashSet::default());
        for action in serde_json::Deserializer::from_slice(&commit.read()?).into_iter::<Value>() {
            let action = action.map_err(|error| Error::corrupt(error).with_file(&commit))?;
            let name = |kind: &str| {
                let path = percent_decode_str(action[kind]["path"].as_str()?).decode_utf8_lossy();
                Some(path.into_owned())
            };
            added.extend(name("add"));
            removed.extend(name("remove"));
        }
        let adds_others = !added.is_subset(&removed);
        Ok(if adds_others { removed } else { HashSet::default() })
    });
    match updated {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => {
            Ok(Some(outcome?.iter().flatten().map(|it| split_name(it).1.to_owned()).collect()))
        }
    }
}

/// The bounds of a file's top-level columns.
pub(super) struct Extent(Vec<ColumnStats>);

impl Extent {
    /// Partition keys are left out, also where files store them.
    pub fn new(file: &LinkedFile, reader: &LinkReader) -> Self {
        let (bounds, keys) = (reader.bounds(file), reader.constants(&file.partition));
        let keys = keys.unwrap_or_default();
        let columns = reader.files.columns.iter().map(|column| {
            let is_key = keys.iter().any(|(key, _)| key.name() == column.field.name());
            if is_key { ColumnStats::default() } else { bounds.column(&[column]) }
        });
        Self(columns.collect())
    }

    /// Whether no column shows that the files have different rows.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_below = |a: &ColumnStats, b: &ColumnStats| {
            let compare = make_comparator(a.max.as_ref()?, b.min.as_ref()?, <_>::default()).ok()?;
            Some(compare(0, 0).is_lt() && (a.nulls == Some(0) || b.nulls == Some(0)))
        };
        let mut pairs = self.0.iter().zip(&other.0);
        !pairs.any(|(a, b)| is_below(a, b) == Some(true) || is_below(b, a) == Some(true))
    }
}
