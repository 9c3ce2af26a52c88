//! Random types, and random slices of arrays of them.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode};
use rand::RngExt;
use rand::rngs::StdRng;

/// Three batches of one random schema.
pub fn batches(rng: &mut StdRng, may_nest_dictionaries: bool) -> Vec<RecordBatch> {
    let fields = (0..rng.random_range(1..4))
        .map(|i| field(&format!("c{i}"), data_type(rng, 3, may_nest_dictionaries)));
    let metadata = std::collections::HashMap::from([("key".to_owned(), "value".to_owned())]);
    let schema = Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata));
    let batches = (0..3).map(|_| {
        let rows = rng.random_range(0..20);
        let columns = schema.fields().iter().map(|field| array(rng, field.data_type(), rows));
        RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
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

/// An array of `len` values, cut from a longer one.
pub fn array(rng: &mut StdRng, data_type: &DataType, len: usize) -> ArrayRef {
    let (before, after) = if rng.random() { (0, 0) } else { (rng.random_range(0..10), 2) };
    whole(rng, data_type, before + len + after).slice(before, len)
}

fn whole(rng: &mut StdRng, data_type: &DataType, len: usize) -> ArrayRef {
    let nulls = rng.random::<bool>().then(|| (0..len).map(|_| rng.random_bool(0.8)));
    let nulls: Option<NullBuffer> = nulls.map(Iterator::collect);
    let data = ArrayData::builder(data_type.clone()).len(len).nulls(nulls.clone());
    let child = |rng: &mut StdRng, field: &Field, len| array(rng, field.data_type(), len).to_data();
    let data = match data_type {
        Null => return Arc::new(NullArray::new(len)),
        Boolean => {
            return Arc::new(BooleanArray::new(
                (0..len).map(|_| rng.random::<bool>()).collect(),
                nulls,
            ));
        }
        Utf8 | LargeUtf8 | Binary | LargeBinary | Utf8View | BinaryView => {
            return cast(&strings(rng, len, nulls), data_type).unwrap();
        }
        Union(fields, mode) => return union(rng, fields, *mode, len),
        List(item) | LargeList(item) | Map(item, _) => {
            let ends = OffsetBuffer::<i32>::from_lengths((0..len).map(|_| rng.random_range(0..4)));
            let items = match data_type {
                Map(..) => entries(rng, item, ends[len] as usize),
                _ => child(rng, item, ends[len] as usize),
            };
            data.add_buffer(offsets(&ends, matches!(data_type, LargeList(_)))).add_child_data(items)
        }
        ListView(item) | LargeListView(item) => {
            let is_large = matches!(data_type, LargeListView(_));
            let starts = offsets(&numbers(rng, len, 9), is_large);
            let sizes = offsets(&numbers(rng, len, 3), is_large);
            data.buffers(vec![starts, sizes]).add_child_data(child(rng, item, 11))
        }
        FixedSizeList(item, size) => data.add_child_data(child(rng, item, len * *size as usize)),
        Struct(fields) => data.child_data(fields.iter().map(|f| child(rng, f, len)).collect()),
        RunEndEncoded(_, values) => {
            let ends = (1..=len as i32).filter(|&end| end == len as i32 || rng.random());
            let ends = Int32Array::from_iter_values(ends);
            let values = child(rng, values, ends.len());
            data.nulls(None).child_data(vec![ends.into_data(), values])
        }
        Dictionary(keys, values) => {
            let keys = cast(&Int32Array::from(numbers(rng, len, 5)), keys).unwrap().to_data();
            data.buffers(keys.buffers().to_vec()).add_child_data(array(rng, values, 5).to_data())
        }
        FixedSizeBinary(width) => data.add_buffer(small_values(rng, len, *width as usize)),
        _ => data.add_buffer(small_values(rng, len, data_type.primitive_width().unwrap())),
    };
    make_array(data.align_buffers(true).build().unwrap())
}

fn numbers(rng: &mut StdRng, len: usize, below: i32) -> Vec<i32> {
    (0..len).map(|_| rng.random_range(0..below)).collect()
}

fn offsets(values: &[i32], is_large: bool) -> Buffer {
    match is_large {
        true => values.iter().map(|&value| i64::from(value)).collect(),
        false => Buffer::from_slice_ref(values),
    }
}

/// Values that are in range for every type of their width.
fn small_values(rng: &mut StdRng, len: usize, width: usize) -> Buffer {
    (0..len * width).map(|i| if i % width < 2 { rng.random::<u8>() } else { 0 }).collect()
}

fn strings(rng: &mut StdRng, len: usize, nulls: Option<NullBuffer>) -> StringArray {
    let texts = (0..len).map(|_| format!("é{}", rng.random::<u8>()).repeat(rng.random_range(0..6)));
    let (offsets, values, _) = StringArray::from_iter_values(texts).into_parts();
    StringArray::new(offsets, values, nulls)
}

fn entries(rng: &mut StdRng, entries: &Field, len: usize) -> ArrayData {
    let Struct(pair) = entries.data_type() else { panic!("a map holds structs") };
    let columns =
        vec![Arc::new(strings(rng, len, None)) as _, array(rng, pair[1].data_type(), len)];
    StructArray::new(pair.clone(), columns, None).into_data()
}

fn union(rng: &mut StdRng, fields: &UnionFields, mode: UnionMode, len: usize) -> ArrayRef {
    let ids = (0..len).map(|_| if rng.random() { 2 } else { 7 }).collect();
    let offsets = (mode == UnionMode::Dense).then(|| (0..len as i32).collect());
    let children = fields.iter().map(|(_, field)| array(rng, field.data_type(), len)).collect();
    Arc::new(UnionArray::try_new(fields.clone(), ids, offsets, children).unwrap())
}
