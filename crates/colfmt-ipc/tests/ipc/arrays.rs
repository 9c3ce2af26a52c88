//! Random schemas with every type that IPC can carry.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode};
use colfmt_testing::random::array;
use rand::RngExt;
use rand::rngs::StdRng;

/// Three batches of one random schema.
pub fn batches(rng: &mut StdRng, may_nest_dictionaries: bool) -> Vec<RecordBatch> {
    let fields = (0..rng.random_range(1..4))
        .map(|i| field(&format!("c{i}"), data_type(rng, 3, may_nest_dictionaries)));
    let metadata = std::collections::HashMap::from([("key".to_owned(), "value".to_owned())]);
    let schema = Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata));
    let batches = (0..3).map(|_| {
        let (rows, unused) = (rng.random_range(0..20), rng.random_range(0..3));
        let columns = schema.fields().iter().map(|field| array(rng, field, rows + unused));
        RecordBatch::try_new(schema.clone(), columns.collect()).unwrap().slice(0, rows)
    });
    batches.collect()
}

fn field(name: &str, data_type: DataType) -> Arc<Field> {
    Arc::new(Field::new(name, data_type, true))
}

fn leaf(rng: &mut StdRng) -> DataType {
    #[rustfmt::skip]
    let leaves = [
        Null, Boolean, Int8, UInt16, Int32, UInt64, Float16, Float32, Float64, Date32, Date64,
        Time32(TimeUnit::Second), Time64(TimeUnit::Nanosecond), Duration(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Microsecond, Some("+02:00".into())), Interval(IntervalUnit::DayTime),
        Interval(IntervalUnit::MonthDayNano), Decimal32(9, 2), Decimal64(18, 0), Decimal128(38, 5),
        Decimal256(76, 9), FixedSizeBinary(0), FixedSizeBinary(5), Utf8, LargeUtf8, Binary,
        LargeBinary, Utf8View, Utf8View, BinaryView,
    ];
    leaves[rng.random_range(0..leaves.len())].clone()
}

fn data_type(rng: &mut StdRng, depth: usize, may_nest: bool) -> DataType {
    if depth == 0 || rng.random_bool(0.3) {
        return leaf(rng);
    }
    let child = |rng: &mut StdRng, name| field(name, data_type(rng, depth - 1, may_nest));
    match rng.random_range(0..12) {
        0 => List(child(rng, "item")),
        1 => LargeList(child(rng, "item")),
        2 => ListView(child(rng, "item")),
        3 => LargeListView(child(rng, "item")),
        4 => FixedSizeList(child(rng, "item"), rng.random_range(0..3)),
        5 => Struct([child(rng, "a"), child(rng, "b")].into()),
        6 => {
            let pair = [Arc::new(Field::new("key", Utf8, false)), child(rng, "value")];
            Map(Arc::new(Field::new("entries", Struct(pair.into()), false)), false)
        }
        7 => {
            let fields = UnionFields::try_new([2, 7], [child(rng, "a"), child(rng, "b")]).unwrap();
            Union(fields, if rng.random() { UnionMode::Dense } else { UnionMode::Sparse })
        }
        8 => RunEndEncoded(Arc::new(Field::new("run_ends", Int32, false)), child(rng, "values")),
        _ => {
            let values = match rng.random() {
                true if may_nest => Struct([child(rng, "a")].into()),
                true => List(field("item", leaf(rng))),
                false => leaf(rng),
            };
            Dictionary(Box::new(if rng.random() { Int16 } else { UInt32 }), Box::new(values))
        }
    }
}
