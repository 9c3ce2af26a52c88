//! Which of a leaf's bounds and counts can be relied on: by its type, its declared order and its writer.

use arrow_schema::DataType;
use colfmt_core::metadata::{
    ColumnChunk, ColumnOrder, Footer, LogicalType, NodeKind, PhysicalType, SchemaNode,
};

use super::faults::{ChunkKind, Fault, Faults, counts_null_parents, faults, may_prove};
use super::writer::Writer;
use crate::schema::{ARROW_SCHEMA_KEY, Column};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trust {
    /// Whether the writer's order is that of the values as they are read.
    pub is_ordered: bool,
    /// Whether `min_value`, `max_value` and the column index are known to be in that order.
    pub is_declared: bool,
    /// Whether null counts include the rows in which a struct around the leaf is null.
    pub counts_null_parents: bool,
    /// Whether the metadata may show that rows match, and not only that they do not.
    pub may_prove: bool,
    /// Whether that order is the signed one, in which the deprecated `min` and `max` are.
    is_signed: bool,
    /// Of chunks without a dictionary, and with one.
    faults: [Faults; 2],
}

impl Trust {
    /// For the `column` at `positions`, which is a leaf or a struct or list that starts with one.
    pub fn new(footer: &Footer, positions: &[usize], column: &Column) -> Self {
        let annotation = node_at(footer, positions).and_then(|n| n.logical_type.as_ref());
        let nested = positions.len() > 1 || column.field.data_type().is_nested();
        Self::of_leaf(footer, column, annotation, nested)
    }

    /// For a leaf at any depth, which is `nested` unless it is a top-level column.
    pub fn of_leaf(
        footer: &Footer,
        column: &Column,
        annotation: Option<&LogicalType>,
        nested: bool,
    ) -> Self {
        let leaf = column.leaves.start;
        let physical = footer.schema.leaves()[leaf].physical_type;
        let (data_type, may_be_categorical) = match column.field.data_type() {
            DataType::Dictionary(_, values) => (&**values, true),
            plain => {
                let is_untold = footer.value(ARROW_SCHEMA_KEY).is_none();
                (plain, is_untold && physical == PhysicalType::ByteArray || plain.is_nested())
            }
        };
        let is_bytes =
            matches!(physical, PhysicalType::ByteArray | PhysicalType::FixedLenByteArray(_));
        let is_signed = !is_bytes && !data_type.is_unsigned_integer();
        let order = footer.column_orders.get(leaf);
        let is_declared = match order {
            Some(ColumnOrder::TypeDefined) => true,
            Some(ColumnOrder::Ieee754Total) => data_type.is_floating(),
            Some(_) => false,
            // No writer has had another order for these.
            None => is_signed,
        };
        let writer = Writer::parse(footer.created_by.as_deref().unwrap_or_default());
        let faults = [false, true].map(|has_dictionary| {
            let has_declared_order = order.is_some();
            let chunk = ChunkKind {
                physical,
                data_type,
                has_dictionary,
                has_declared_order,
                may_be_categorical,
            };
            faults(writer, chunk)
        });
        let is_ordered = has_order(physical, annotation, data_type) && !faults[0].has(Fault::Order);
        Self {
            is_ordered,
            is_declared: is_ordered && is_declared,
            counts_null_parents: !nested || counts_null_parents(writer),
            may_prove: may_prove(writer),
            is_signed,
            faults,
        }
    }

    fn has_fault(self, chunk: &ColumnChunk, fault: Fault) -> bool {
        let has_dictionary = chunk.dictionary_page_offset.is_some()
            || chunk.encodings.iter().any(|encoding| encoding.is_dictionary());
        self.faults[usize::from(has_dictionary)].has(fault)
    }

    /// Each pair of bounds that is stated in the values' order: the current and the deprecated one.
    pub fn stated_bounds(self, chunk: &ColumnChunk) -> impl Iterator<Item = [&[u8]; 2]> {
        let statistics = &chunk.statistics;
        let candidates = [
            (&statistics.min, &statistics.max, self.is_declared),
            (&statistics.legacy_min, &statistics.legacy_max, self.is_signed),
        ];
        let is_ordered = self.is_ordered && !self.has_fault(chunk, Fault::Order);
        candidates.into_iter().filter(move |_| is_ordered).filter_map(|(min, max, in_order)| {
            let (min, max) = (min.as_deref()?, max.as_deref()?);
            // Equal bounds depend on no order.
            (in_order || min == max).then_some([min, max])
        })
    }

    /// The chunk's lower and upper bound, if they can be believed.
    pub fn chunk_bounds(self, chunk: &ColumnChunk) -> Option<[&[u8]; 2]> {
        self.stated_bounds(chunk).next().filter(|_| !self.has_fault(chunk, Fault::ChunkBounds))
    }

    /// Whether the bounds in the chunk's column index can be believed.
    pub fn has_page_bounds(self, chunk: &ColumnChunk) -> bool {
        self.is_declared && !self.has_fault(chunk, Fault::PageBounds)
    }

    /// A `count` of the nulls in the chunk or in one of its pages, if it can be believed.
    pub fn null_count(self, chunk: &ColumnChunk, count: Option<u64>) -> Option<u64> {
        count.filter(|&count| {
            !self.has_fault(chunk, Fault::NullCounts)
                && (count == 0 || !self.has_fault(chunk, Fault::NullTotals))
        })
    }

    /// The chunk's own count of nulls, if it can be believed.
    pub fn chunk_nulls(self, chunk: &ColumnChunk) -> Option<u64> {
        self.null_count(chunk, chunk.statistics.null_count)
    }

    /// Where the chunk's Bloom filter starts, if it has one that can be believed.
    pub fn bloom_filter_offset(self, chunk: &ColumnChunk) -> Option<u64> {
        chunk.bloom_filter_offset.filter(|_| !self.has_fault(chunk, Fault::BloomFilter))
    }
}

/// Whether the specification's order is that of the values as they are read.
fn has_order(
    physical: PhysicalType,
    annotation: Option<&LogicalType>,
    data_type: &DataType,
) -> bool {
    use LogicalType::*;
    match annotation {
        // Even in a declared order, Spark's latest years wrap around.
        _ if physical == PhysicalType::Int96 || data_type.is_nested() => false,
        Some(Interval | Variant | Geometry { .. } | Geography { .. } | Unrecognised) => false,
        // An annotation that does not fit its physical type is passed over in reading.
        Some(Decimal { .. }) => data_type.is_decimal(),
        Some(Float16) => data_type.is_floating(),
        Some(Integer { signed, .. }) => *signed != data_type.is_unsigned_integer(),
        _ => true,
    }
}

pub(super) fn node_at<'a>(footer: &'a Footer, positions: &[usize]) -> Option<&'a SchemaNode> {
    let (&first, deeper) = positions.split_first()?;
    deeper.iter().try_fold(footer.schema.fields().get(first)?, |node, &at| match &node.kind {
        NodeKind::Group(children) => children.get(at),
        NodeKind::Leaf(_) => None,
    })
}
