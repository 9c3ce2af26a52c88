//! Seeded arrays of every type and nesting, with values that steer the writer to each codec.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, TimeUnit};
use rand::prelude::*;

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

pub fn data_type(rng: &mut StdRng, depth: usize, has_maps: bool) -> DataType {
    let field = |name: &str, rng: &mut StdRng| {
        let data_type = data_type(rng, depth - 1, has_maps);
        let nullable = data_type == DataType::Null || rng.random_bool(0.8);
        Field::new(name, data_type, nullable)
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

pub fn array(rng: &mut StdRng, field: &Field, len: usize) -> ArrayRef {
    let share =
        if field.is_nullable() { *[0.0, 0.0, 0.02, 0.4, 1.0].choose(rng).unwrap() } else { 0.0 };
    let nulls = Some((0..len).map(|_| !rng.random_bool(share)).collect::<NullBuffer>());
    let (spread, run) =
        (*[1, 7, 300, u64::MAX].choose(rng).unwrap(), *[1, 1, 400].choose(rng).unwrap());
    let picks: Vec<u64> = (0..len.div_ceil(run)).map(|_| rng.random_range(0..spread)).collect();
    let picks = picks.into_iter().flat_map(|pick| std::iter::repeat_n(pick, run)).take(len);
    let longest = *[0, 1, 3, 6].choose(rng).unwrap();
    let lengths: Vec<usize> = (0..len).map(|_| rng.random_range(longest / 6..=longest)).collect();
    let items = lengths.iter().sum();
    match field.data_type().clone() {
        DataType::Null => Arc::new(NullArray::new(len)),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(picks.map(|pick| pick % 2 == 1).collect(), nulls))
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().map(|field| array(rng, field, len)).collect();
            Arc::new(StructArray::new(fields, columns, nulls))
        }
        DataType::List(item) => {
            let items = array(rng, &item, items);
            Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), items, nulls))
        }
        DataType::LargeList(item) => {
            let items = array(rng, &item, items);
            Arc::new(LargeListArray::new(item, OffsetBuffer::from_lengths(lengths), items, nulls))
        }
        DataType::Map(item, _) => {
            let entries = array(rng, &item, items).to_data().into();
            Arc::new(MapArray::new(
                item,
                OffsetBuffer::from_lengths(lengths),
                entries,
                nulls,
                false,
            ))
        }
        DataType::FixedSizeList(item, size) => {
            let items = array(rng, &item, len * size as usize);
            Arc::new(FixedSizeListArray::new(item, size, items, nulls))
        }
        DataType::Dictionary(_, values) => {
            let plain = array(rng, &field.clone().with_data_type(*values), len);
            arrow_cast::cast(&plain, field.data_type()).unwrap()
        }
        text
        @ (DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary) => {
            let most = *[2, 2, 4, 30].choose(rng).unwrap();
            let strings = picks.map(|pick| format!("{pick} 列 é").repeat((pick % most) as usize));
            let (offsets, bytes, _) = StringArray::from_iter_values(strings).into_parts();
            arrow_cast::cast(&StringArray::new(offsets, bytes, nulls), &text).unwrap()
        }
        fixed => {
            let width =
                if let DataType::FixedSizeBinary(width) = fixed { width as usize } else { 0 };
            let width = fixed.primitive_width().unwrap_or(width);
            let mut bytes = vec![0; len * width];
            for (value, pick) in bytes.chunks_mut(width).zip(picks) {
                value[..width.min(8)].copy_from_slice(&pick.to_le_bytes()[..width.min(8)]);
            }
            let data = ArrayData::builder(fixed).len(len).add_buffer(Buffer::from(&bytes[..]));
            make_array(data.nulls(nulls).build().unwrap())
        }
    }
}

pub fn batch(rng: &mut StdRng, rows: usize, has_maps: bool) -> RecordBatch {
    let field = |depth: usize| {
        let compression = *["", "", "", "zstd", "lz4"].choose(rng).unwrap();
        let field = Field::new(format!("c{depth}"), data_type(rng, depth, has_maps), true);
        field.with_metadata([("lance-encoding:compression", compression)])
    };
    let fields: Vec<_> = (0..4).map(field).collect();
    let columns = fields.iter().map(|field| array(rng, field, rows)).collect();
    RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns).unwrap()
}
