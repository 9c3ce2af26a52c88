//! What a footer says of a field in the whole file, for a table that is to rule the file out later.

use arrow_array::ArrayRef;
use colfmt_common::nesting::value_type;
use colfmt_expr::OrderKey;

use super::bounds::decode;
use super::{Trust, column_at};
use crate::read::ParquetFile;
use crate::schema::ColumnShape;

/// What can be trusted of a field's statistics. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct FieldStats {
    /// A lower and an upper bound, NaN aside. Those of text are bytes, since they may be cut short.
    pub bounds: Option<[ArrayRef; 2]>,
    /// The rows in which it, or a struct around it, is null.
    pub nulls: Option<u64>,
    /// The rows in which it is NaN.
    pub nans: Option<u64>,
}

impl ParquetFile {
    /// Of the column, or the field within structs, at these `positions`; unless it has fields itself.
    pub fn field_stats(&self, positions: &[usize]) -> Option<FieldStats> {
        let column =
            column_at(self, positions).filter(|it| matches!(it.shape, ColumnShape::Leaf))?;
        let trust = Trust::new(&self.footer, positions, column);
        let groups = self.footer.row_groups.iter().enumerate().filter(|(_, group)| group.rows > 0);
        // A table would store the bounds of an encrypted column in the clear.
        let chunk = |(index, _)| {
            self.chunk(index, column.leaves.start).ok().filter(|it| it.cipher.is_none())
        };
        let chunks: Vec<_> = groups.clone().map(chunk).collect::<Option<_>>()?;
        let (mut nulls, mut nans, mut bounds) = (Some(0_u64), Some(0_u64), Some(Vec::new()));
        let add = |sum: Option<u64>, more: Option<u64>| sum?.checked_add(more?);
        for (chunk, (_, group)) in chunks.iter().zip(groups) {
            let rows = group.rows as u64;
            let counted =
                trust.chunk_nulls(chunk).filter(|&it| trust.counts_null_parents && it <= rows);
            nulls = add(nulls, if column.defined_at == 0 { Some(0) } else { counted });
            nans = add(nans, chunk.statistics.nan_count.filter(|&count| count <= rows));
            match (trust.chunk_bounds(chunk), &mut bounds) {
                (Some(both), Some(all)) => {
                    all.extend(both);
                    // Bounds are of values, so they speak against a count that leaves none.
                    nulls = nulls.filter(|_| counted != Some(rows));
                }
                (None, _) if counted == Some(rows) => {}
                _ => bounds = None,
            }
        }
        let physical = self.footer.schema.leaves()[column.leaves.start].physical_type;
        let data_type = value_type(column.field.data_type());
        let bounds = bounds.and_then(|all| extremes(&decode(physical, data_type, &all)?));
        Some(FieldStats { bounds, nulls, nans })
    }
}

/// The least and the greatest of some pairs of bounds, if each is sound.
fn extremes(pairs: &ArrayRef) -> Option<[ArrayRef; 2]> {
    let keys: Vec<OrderKey> = OrderKey::of_values(pairs).into_iter().collect::<Option<_>>()?;
    let nan = pairs.data_type().is_floating().then(|| OrderKey::from_float(f64::NAN));
    // A writer that let NaN into one bound compared with it, which spoils the other too.
    if keys.as_chunks().0.iter().any(|[min, max]| min > max || Some(max) == nan.as_ref()) {
        return None;
    }
    let min = (0..keys.len()).min_by_key(|&position| &keys[position])?;
    let max = (0..keys.len()).max_by_key(|&position| &keys[position])?;
    Some([pairs.slice(min, 1), pairs.slice(max, 1)])
}
