//! Random schemas of every type and nesting that Lance gives back as it was.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, TimeUnit};
use colfmt_testing::random::REPEATS;
pub use colfmt_testing::random::array;
use rand::prelude::*;

/// Some strings are long, which takes another layout.
fn repeats(rng: &mut StdRng) -> (&'static str, &'static str) {
    (REPEATS, ["1", "1", "4", "30"].choose(rng).unwrap())
}

fn flat_type(rng: &mut StdRng) -> DataType {
    use DataType::*;
    let vector = DataType::new_fixed_size_list;
    let keyed = |key, values| Dictionary(Box::new(key), Box::new(values));
    let types = [
        [Null, Boolean, Int8, UInt16, Int32, Int64, Float32, Float64],
        [
            Utf8,
            Utf8,
            LargeUtf8,
            Binary,
            LargeBinary,
            FixedSizeBinary(5),
            FixedSizeBinary(300),
            Decimal128(38, 2),
        ],
        [
            Timestamp(TimeUnit::Microsecond, Some("+09:00".into())),
            vector(Float32, 3, true),
            vector(Int64, 33, true),
            vector(Boolean, 5, true),
            vector(vector(Int16, 2, true), 3, true),
            keyed(Int32, Utf8),
            keyed(UInt16, LargeBinary),
            keyed(Int64, Int32),
        ],
    ];
    types.as_flattened().choose(rng).unwrap().clone()
}

fn data_type(rng: &mut StdRng, depth: usize, has_maps: bool) -> DataType {
    let field = |name: &str, rng: &mut StdRng| {
        let data_type = data_type(rng, depth - 1, has_maps);
        let nullable = data_type == DataType::Null || rng.random_bool(0.8);
        Field::new(name, data_type, nullable).with_metadata([repeats(rng)])
    };
    match rng.random_range(0..7) {
        _ if depth == 0 => flat_type(rng),
        0 | 1 => DataType::List(field("item", rng).into()),
        2 => DataType::LargeList(field("element", rng).into()),
        3 if has_maps => {
            let key = Field::new("key", DataType::Utf8, false);
            Field::new_map("", "entries", key, field("value", rng), false, true).data_type().clone()
        }
        3..6 => DataType::Struct(["a", "b"].iter().map(|name| field(name, rng)).collect()),
        _ => flat_type(rng),
    }
}

pub fn batch(rng: &mut StdRng, rows: usize, has_maps: bool) -> RecordBatch {
    let field = |depth: usize| {
        let compression = *["", "", "", "zstd", "lz4"].choose(rng).unwrap();
        let field = Field::new(format!("c{depth}"), data_type(rng, depth, has_maps), true);
        field.with_metadata([("lance-encoding:compression", compression), repeats(rng)])
    };
    let fields: Vec<_> = (0..4).map(field).collect();
    let columns = fields.iter().map(|field| array(rng, field, rows)).collect();
    RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns).unwrap()
}
