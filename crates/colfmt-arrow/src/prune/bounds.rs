//! Bounds and counts, of a row group or of a page.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_core::metadata::PhysicalType;
use colfmt_expr::{OrderKey, ValueStats};
use colfmt_scan::fragment::{PruneResult, RangeStats};

use super::LeafCondition;
use crate::read::decode_plain;

/// What is stored about some rows of a leaf.
pub(super) struct StoredStats<'a> {
    pub rows: usize,
    /// The lower and the upper bound, if they can be trusted.
    pub bounds: Option<[&'a [u8]; 2]>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
}

pub(super) fn judge_chunks(subject: &LeafCondition) -> PruneResult {
    let claims = subject.chunks.iter().map(|chunk| StoredStats {
        rows: chunk.rows.len(),
        bounds: subject.trust.chunk_bounds(&chunk.metadata),
        nulls: subject.trust.chunk_nulls(&chunk.metadata),
        nans: chunk.metadata.statistics.nan_count,
    });
    let claims: Vec<StoredStats> = claims.collect();
    let described = describe(subject, &claims).into_iter().zip(&claims).zip(&subject.chunks);
    let informed = described.filter(|((stats, claim), _)| match subject.condition.needs_values() {
        true => claim.bounds.is_some() || stats.no_values,
        false => claim.nulls.is_some() || stats.no_nulls,
    });
    let ranges = informed.map(|((stats, _), chunk)| RangeStats {
        rows: chunk.rows.clone(),
        stats,
        values: None,
    });
    let stored = subject.chunks.iter().map(|chunk| &chunk.metadata.statistics);
    let any_stored = stored.into_iter().any(|s| s.min.is_some() || s.legacy_min.is_some());
    let missing = if any_stored { "statistics that cannot be trusted" } else { "no statistics" };
    subject.answer(missing, ranges.collect())
}

pub(super) fn describe(subject: &LeafCondition, claims: &[StoredStats]) -> Vec<ValueStats> {
    let usable = |claim: &StoredStats<'_>| {
        subject.condition.needs_values()
            && claim.bounds.is_some_and(|both| both.iter().all(|bound| subject.fits(bound)))
    };
    let stored: Vec<&[u8]> = claims
        .iter()
        .filter(|claim| usable(claim))
        .filter_map(|claim| claim.bounds)
        .flatten()
        .collect();
    let mut keys = subject.keys(&stored).into_iter();
    let nan = subject
        .condition
        .operand()
        .stored_type()
        .is_floating()
        .then(|| OrderKey::from_float(f64::NAN));
    let stats = |claim: &StoredStats| {
        let bounds = usable(claim).then(|| keys.next().flatten().zip(keys.next().flatten()));
        // A writer that let NaN into one bound compared with it, which spoils the other too.
        let sound = |(min, max): &(OrderKey, OrderKey)| min <= max && Some(max) != nan.as_ref();
        let (min, max) = bounds.flatten().filter(sound).unzip();
        let (no_nulls, all_null) = subject.nulls(claim.nulls, claim.rows);
        // Bounds are of values, so they speak against a count that leaves none.
        let all_null = all_null && min.is_none();
        let no_values = all_null || nan.is_some() && claim.nans == Some(claim.rows as u64);
        let no_nans = all_null || claim.nans == Some(0);
        ValueStats { min, max, no_nulls, no_values, no_nans, extent: None }
    };
    claims.iter().map(stats).collect()
}

impl LeafCondition<'_> {
    /// Whether bounds are compared as bytes. Then they may be cut short, even within a character.
    pub(super) fn has_byte_order(&self) -> bool {
        has_byte_order(self.leaf.physical_type, self.condition.operand().stored_type())
    }

    fn fits(&self, bound: &[u8]) -> bool {
        fits(self.leaf.physical_type, self.condition.operand().stored_type(), bound)
    }

    /// The keys of `bounds`, or none at all if they cannot be decoded.
    fn keys(&self, bounds: &[&[u8]]) -> Vec<Option<OrderKey>> {
        let array = decode(self.leaf.physical_type, self.condition.operand().stored_type(), bounds);
        array.map(|array| self.condition.keys(&array)).unwrap_or_default()
    }
}

fn has_byte_order(physical: PhysicalType, data_type: &DataType) -> bool {
    matches!(physical, PhysicalType::ByteArray | PhysicalType::FixedLenByteArray(_))
        && !data_type.is_primitive()
}

fn fits(physical: PhysicalType, data_type: &DataType, bound: &[u8]) -> bool {
    match physical {
        _ if has_byte_order(physical, data_type) => true,
        PhysicalType::Boolean => matches!(bound, [0 | 1]),
        PhysicalType::ByteArray => !bound.is_empty(),
        fixed => fixed.width() == Some(bound.len()),
    }
}

/// Stored `bounds` as values of `data_type`, or as bytes if they are compared so.
pub(super) fn decode(
    physical: PhysicalType,
    data_type: &DataType,
    bounds: &[&[u8]],
) -> Option<ArrayRef> {
    match physical {
        _ if bounds.is_empty() || !bounds.iter().all(|it| fits(physical, data_type, it)) => None,
        _ if has_byte_order(physical, data_type) => {
            Some(Arc::new(BinaryArray::from_iter_values(bounds)))
        }
        PhysicalType::Boolean => {
            Some(Arc::new(bounds.iter().map(|&it| Some(it == [1])).collect::<BooleanArray>()))
        }
        _ => {
            let mut page = Vec::new();
            for bound in bounds {
                if physical == PhysicalType::ByteArray {
                    page.extend((bound.len() as u32).to_le_bytes());
                }
                page.extend(*bound);
            }
            decode_plain(physical, data_type, Buffer::from_vec(page), bounds.len()).ok()
        }
    }
}
