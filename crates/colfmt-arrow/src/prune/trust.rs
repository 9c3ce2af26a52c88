//! Which of a leaf's bounds and counts can be relied on.

use arrow_schema::DataType;
use colfmt_core::internal::{
    ColumnChunk, ColumnOrder, Footer, LogicalType, Node, NodeKind, PhysicalType,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trust {
    /// Whether the writer's order is that of the values as they are read.
    pub ordered: bool,
    /// `min_value` and `max_value`, and the bounds of the column index.
    pub bounds: bool,
    pub null_counts: bool,
    /// The deprecated `min` and `max`, which were found by signed comparison.
    legacy_bounds: bool,
    /// Bounds that are equal, and so depend on no order.
    equal_bounds: bool,
    /// Any bounds of a chunk that has a dictionary.
    with_dictionary: bool,
}

impl Trust {
    /// For the column or field of `data_type` at `positions`, whose first leaf is `leaf`.
    pub fn new(footer: &Footer, positions: &[usize], data_type: &DataType, leaf: usize) -> Self {
        let annotation = node_at(footer, positions).and_then(|n| n.logical_type.as_ref());
        let nested = positions.len() > 1 || data_type.is_nested();
        Self::of_leaf(footer, leaf, annotation, data_type, nested)
    }

    /// For a leaf at any depth, which is `nested` unless it is a top-level column.
    pub fn of_leaf(
        footer: &Footer,
        leaf: usize,
        annotation: Option<&LogicalType>,
        data_type: &DataType,
        nested: bool,
    ) -> Self {
        let physical = footer.schema.leaves()[leaf].physical_type;
        let order = footer.column_orders.get(leaf).copied();
        let column = Column { physical, annotation, data_type, order, nested };
        column.trust(&Writer(footer.created_by.as_deref().unwrap_or_default()))
    }

    /// The chunk's lower and upper bound.
    pub fn chunk_bounds(self, chunk: &ColumnChunk) -> Option<[&[u8]; 2]> {
        self.all_bounds(chunk).next()
    }

    /// Each pair of bounds that a reader may rely on: the current one, and the deprecated one.
    pub fn all_bounds(self, chunk: &ColumnChunk) -> impl Iterator<Item = [&[u8]; 2]> {
        let statistics = &chunk.statistics;
        let candidates = [
            (&statistics.min, &statistics.max, self.bounds),
            (&statistics.legacy_min, &statistics.legacy_max, self.legacy_bounds),
        ];
        let usable = self.with_dictionary || !chunk.encodings.iter().any(|e| e.is_dictionary());
        candidates.into_iter().filter(move |_| usable).filter_map(move |(min, max, ordered)| {
            let (min, max) = (min.as_deref()?, max.as_deref()?);
            (ordered || self.equal_bounds && min == max).then_some([min, max])
        })
    }
}

struct Column<'a> {
    physical: PhysicalType,
    annotation: Option<&'a LogicalType>,
    data_type: &'a DataType,
    order: Option<ColumnOrder>,
    nested: bool,
}

impl Column<'_> {
    fn trust(&self, writer: &Writer) -> Trust {
        use PhysicalType::*;
        let is_bytes = matches!(self.physical, ByteArray | FixedLenByteArray(_));
        let signed = !is_bytes && !self.data_type.is_unsigned_integer();
        let declared = match self.order {
            Some(ColumnOrder::TypeDefined) => true,
            Some(ColumnOrder::Ieee754Total) => self.data_type.is_floating(),
            Some(_) => false,
            // No writer has had another order for these.
            None => signed,
        };
        // parquet-cpp compared the bytes of decimals in the wrong way. Polars did
        // when it merged its pages' bounds, in releases that its files do not tell apart.
        let misordered = is_bytes
            && self.data_type.is_decimal()
            && (writer.is_before("parquet-cpp", [4, 0]) || writer.is_unversioned_polars());
        // parquet-java kept references to buffers that it then reused.
        let garbled = is_bytes && (writer.is_before("parquet-mr", [1, 8]) || writer.0.is_empty());
        let ordered = self.has_order() && !misordered;
        Trust {
            ordered,
            bounds: ordered && declared,
            legacy_bounds: ordered && signed,
            equal_bounds: ordered && !garbled,
            // fastparquet's bounds of a categorical column are its first and last category.
            with_dictionary: !writer.0.starts_with("fastparquet"),
            null_counts: !self.nested || writer.counts_null_parents(),
        }
    }

    /// Whether the writer's order is that of the values as they are read.
    fn has_order(&self) -> bool {
        use LogicalType::*;
        match self.annotation {
            // Even in a declared order, Spark's latest years wrap around.
            _ if self.physical == PhysicalType::Int96 || self.data_type.is_nested() => false,
            Some(Interval | Variant | Geometry { .. } | Geography { .. } | Unrecognised) => false,
            // An annotation that does not fit its physical type is passed over in reading.
            Some(Decimal { .. }) => self.data_type.is_decimal(),
            Some(Float16) => self.data_type.is_floating(),
            Some(Integer { signed, .. }) => *signed != self.data_type.is_unsigned_integer(),
            _ => true,
        }
    }
}

/// A footer's `created_by`, such as `parquet-mr version 1.8.1 (build 4aba4da)`.
struct Writer<'a>(&'a str);

impl Writer<'_> {
    fn version(&self) -> Option<[u32; 2]> {
        let (_, version) = self.0.split_once(" version ")?;
        let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
        Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
    }

    /// A version that cannot be read counts as an early one.
    fn is_before(&self, name: &str, version: [u32; 2]) -> bool {
        self.0.starts_with(name) && self.version() < Some(version)
    }

    fn is_unversioned_polars(&self) -> bool {
        self.is_before("Polars", [1, 0]) || self.0.starts_with("Arrow2")
    }

    /// Whether a field's null count includes the rows in which its struct is null. Writers that
    /// count on the field's own array miss those, so only the ones known to do it right pass.
    fn counts_null_parents(&self) -> bool {
        let since = [
            ("colfmt", [0, 0]),
            ("parquet-mr", [1, 10]),
            ("parquet-cpp-arrow", [6, 0]),
            ("parquet-rs", [54, 0]),
            ("DuckDB", [2, 0]),
            ("Polars", [2, 2]),
        ];
        since.iter().any(|&(name, first)| self.0.starts_with(name) && self.version() >= Some(first))
    }
}

fn node_at<'a>(footer: &'a Footer, positions: &[usize]) -> Option<&'a Node> {
    let (&first, deeper) = positions.split_first()?;
    deeper.iter().try_fold(footer.schema.fields().get(first)?, |node, &at| match &node.kind {
        NodeKind::Group(children) => children.get(at),
        NodeKind::Leaf(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use PhysicalType::*;

    use super::*;

    const MODERN: &str = "parquet-mr version 1.15.0 (build 4665401)";

    fn trust(physical: PhysicalType, data_type: DataType, declared: bool, writer: &str) -> Trust {
        let order = declared.then_some(ColumnOrder::TypeDefined);
        let column =
            Column { physical, annotation: None, data_type: &data_type, order, nested: true };
        column.trust(&Writer(writer))
    }

    #[test]
    fn without_a_declared_order_only_signed_numbers_have_bounds() {
        for (physical, data_type, expected) in [
            (Int32, DataType::Date32, true),
            (Double, DataType::Float64, true),
            (Int32, DataType::UInt32, false),
            (ByteArray, DataType::Utf8, false),
            (FixedLenByteArray(9), DataType::Decimal128(20, 2), false),
        ] {
            let undeclared = trust(physical, data_type.clone(), false, MODERN);
            assert_eq!([undeclared.bounds, undeclared.legacy_bounds], [expected; 2], "{data_type}");
            let declared = trust(physical, data_type, true, MODERN);
            assert_eq!([declared.bounds, declared.legacy_bounds], [true, expected]);
        }
    }

    #[test]
    fn a_writers_fault_ends_with_its_version() {
        let decimal = |writer| trust(ByteArray, DataType::Decimal128(20, 2), true, writer);
        assert!(!decimal("parquet-cpp version 1.5.1-SNAPSHOT").bounds && !decimal("Polars").bounds);
        assert!(decimal("parquet-cpp-arrow version 14.0.1").bounds);
        assert!(decimal("Polars (python) version 2.2.0 (build 08b2814)").bounds);
        assert!(!decimal("parquet-mr version 1.6.0").equal_bounds && decimal(MODERN).equal_bounds);
        assert!(!decimal("parquet-cpp-arrow version 5.0.0").null_counts);
        assert!(decimal("DuckDB version v2.0.1 (build 8d78114e90)").null_counts);
    }
}
