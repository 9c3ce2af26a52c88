//! Position delete files, whose rows are each the path of a data file and a row's number in it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field};
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use roaring::RoaringTreemap;

use super::Resolver;
use crate::data_file::MappedField;
use crate::iceberg::manifest::{Content, Entry};

const FILE_PATH_ID: i32 = 2147483546;
const POS_ID: i32 = 2147483545;

impl Resolver<'_> {
    /// The rows that the `deletes` take from the `data` files, by the paths of those.
    pub(super) fn position_deletes<'e>(
        &self,
        data: impl Iterator<Item = &'e Entry>,
        deletes: &[Entry],
    ) -> Result<HashMap<&'e str, RoaringTreemap>> {
        let data: HashMap<&[u8], &Entry> = data.map(|file| (file.path.as_bytes(), file)).collect();
        let column = |id, name, data_type| MappedField {
            id: Some(id),
            ..MappedField::by_name(&Arc::new(Field::new(name, data_type, true)))
        };
        let reader = self.table.reader(vec![
            column(FILE_PATH_ID, "file_path", DataType::Utf8View),
            column(POS_ID, "pos", DataType::Int64),
        ]);
        let read = |delete: &Entry| {
            let only = only_target(delete);
            let applies = |file: &&&Entry| {
                file.sequence_number <= delete.sequence_number
                    && only.map_or(file.partition.key == delete.partition.key, |only| {
                        only == file.path.as_bytes()
                    })
            };
            // The rows are sorted by path, so each path is looked up once.
            let mut runs = Vec::<(String, RoaringTreemap)>::new();
            self.scan(delete, &reader, |batch| {
                let paths = batch.column(0).as_string_view().iter();
                for (path, row) in paths.zip(batch.column(1).as_primitive::<Int64Type>()) {
                    let (path, row) = path
                        .zip(row.and_then(|row| u64::try_from(row).ok()))
                        .ok_or_else(|| Error::corrupt("a delete lacks its file_path or its pos"))?;
                    match runs.last_mut().filter(|(last, _)| last == path) {
                        Some((_, rows)) => drop(rows.insert(row)),
                        None => runs.push((path.to_owned(), [row].into())),
                    }
                }
                Ok(())
            })?;
            let of_live_file = |(path, rows): (String, _)| {
                Some((data.get(path.as_bytes()).filter(applies)?.path.as_str(), rows))
            };
            Ok(runs.into_iter().filter_map(of_live_file).collect::<Vec<_>>())
        };
        let is_needed = |delete: &&Entry| {
            matches!(delete.content, Content::PositionDeletes { .. })
                && only_target(delete).is_none_or(|path| data.contains_key(path))
        };
        let found = map_parallel(deletes.iter().filter(is_needed).collect(), self.threads(), read)?;
        let mut deleted = HashMap::<_, RoaringTreemap>::new();
        for (path, rows) in found.into_iter().flatten() {
            *deleted.entry(path).or_default() |= rows;
        }
        Ok(deleted)
    }
}

/// The path of the one data file that all rows of `delete` are about, if its entry shows that.
fn only_target(delete: &Entry) -> Option<&[u8]> {
    if let Content::PositionDeletes { data_file: Some(path) } = &delete.content {
        return Some(path.as_bytes());
    }
    let paths = delete.stats.metrics(FILE_PATH_ID)?;
    paths.lower.as_deref().filter(|_| paths.lower == paths.upper)
}
