//! What a manifest says of the values in a data file: its column metrics, and its partition.

use std::sync::Arc;

use colfmt_expr::OrderKey;

use super::avro::Datum;
use super::partition::{Partition, Transform, bucket};
use super::value::Value;
use crate::data_file::{ColumnStats, FileStats, MappedField};

/// Of one field. Bounds are in the binary form of single values.
#[derive(Default)]
pub(super) struct Metrics {
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

pub(super) struct EntryStats {
    pub partition: Arc<Partition>,
    /// Ascending by field id.
    pub columns: Vec<(i64, Metrics)>,
}

impl EntryStats {
    pub fn metrics(&self, id: i32) -> Option<&Metrics> {
        let position = self.columns.binary_search_by_key(&id.into(), |(id, _)| *id).ok()?;
        Some(&self.columns[position].1)
    }
}

impl FileStats for EntryStats {
    fn column(&self, path: &[&MappedField]) -> ColumnStats {
        let Some(mapped) = path.last().filter(|it| it.children.is_empty()) else {
            return ColumnStats::default();
        };
        let data_type = mapped.field.data_type();
        let metrics = mapped.id.and_then(|id| self.metrics(id));
        let count = |count: Option<i64>| u64::try_from(count?).ok();
        // Writers differ on whether the nulls of a struct count for its fields.
        let mut nulls = count(metrics.and_then(|it| it.nulls)).filter(|_| path.len() == 1);
        // Java orders UUIDs by signed halves, and a geometry's bounds are points.
        let ordered = metrics.filter(|_| mapped.field.extension_type_name().is_none());
        let bound = |bytes: &Option<Vec<u8>>| Value::from_bound(bytes.as_ref()?, data_type);
        let mut lower = Vec::from_iter(ordered.and_then(|it| bound(&it.lower)));
        let mut upper = Vec::from_iter(ordered.and_then(|it| bound(&it.upper)));
        for (transform, result) in self.partition.of_source(mapped.id) {
            if !matches!(result, Datum::Null) {
                let [low, high] = transform.bounds(result, data_type);
                lower.extend(low);
                upper.extend(high);
                nulls = Some(0);
            }
        }
        let min = lower.into_iter().reduce(|a, b| if a < b { b } else { a });
        let max = upper.into_iter().reduce(|a, b| if b < a { b } else { a });
        ColumnStats {
            min: min.and_then(|value| value.to_array(data_type)),
            max: max.and_then(|value| value.to_array(data_type)),
            nulls,
            nans: count(metrics.and_then(|it| it.nans)),
        }
    }

    fn may_hold(&self, path: &[&MappedField], values: &[OrderKey]) -> bool {
        let Some(mapped) = path.last() else { return true };
        let may_be_in = |count, own: i64| {
            let data_type = mapped.field.data_type();
            values.iter().any(|value| bucket(value, data_type, count).is_none_or(|it| it == own))
        };
        self.partition.of_source(mapped.id).all(|(transform, result)| match (transform, result) {
            (Transform::Bucket(count), Datum::Long(own)) => may_be_in(count, *own),
            // Only null is transformed to null.
            (_, Datum::Null) => false,
            _ => true,
        })
    }
}
