//! Random schemas and arrays. Every array is a slice, and holds values under its nulls.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, i256};
use arrow_schema::{
    DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode,
};
use rand::prelude::*;

/// A key of a field's metadata. Each of its strings is repeated up to that many times.
pub const REPEATS: &str = "repeats";

pub fn flat_types() -> Vec<DataType> {
    use {DataType::*, TimeUnit::*};
    let mut types = vec![Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
    types.extend([Float16, Float32, Float64, Date32, Date64, Duration(Second)]);
    types.extend([Time32(Second), Time32(Millisecond), Time64(Microsecond), Time64(Nanosecond)]);
    types.extend([Timestamp(Second, None), Timestamp(Nanosecond, Some("Asia/Seoul".into()))]);
    types.extend([Interval(IntervalUnit::YearMonth), Interval(IntervalUnit::DayTime)]);
    types.extend([Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView, FixedSizeBinary(5)]);
    types.extend([Decimal32(9, 2), Decimal64(5, 0), Decimal64(18, 3), Decimal128(9, 2)]);
    types.extend([Decimal128(19, 2), Decimal128(38, 9), Decimal256(12, 1), Decimal256(70, 4)]);
    types.extend([Utf8, Int64].map(|values| Dictionary(Box::new(Int16), Box::new(values))));
    let ends = Field::new("run_ends", Int32, false);
    types.push(RunEndEncoded(ends.into(), Field::new("values", Utf8, true).into()));
    types
}

pub fn field(rng: &mut StdRng, name: &str, depth: usize) -> FieldRef {
    let (shape, size) =
        (if depth == 0 { 9 } else { rng.random_range(0..8) }, rng.random_range(1..4));
    let mut inner = |name: &str| field(rng, name, depth - 1);
    let data_type = match shape {
        0 => DataType::List(inner("element")),
        1 => DataType::LargeList(inner("element")),
        2 => DataType::ListView(inner("element")),
        3 => DataType::FixedSizeList(inner("element"), size),
        4 | 5 => DataType::Struct((0..size).map(|index| inner(&format!("f{index}"))).collect()),
        6 => {
            let pair = vec![Field::new("key", DataType::Utf8, false).into(), inner("value")];
            DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
        _ => flat_types().choose(rng).unwrap().clone(),
    };
    let nullable = data_type.is_null() || rng.random_bool(0.7);
    Field::new(name, data_type, nullable).into()
}

pub fn batch(rng: &mut StdRng, fields: Vec<FieldRef>, rows: usize) -> RecordBatch {
    let columns = fields.iter().map(|field| array(rng, field, rows)).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
}

/// The values of `field`, which has any type.
pub fn array(rng: &mut StdRng, field: &Field, rows: usize) -> ArrayRef {
    let skipped = rng.random_range(0..11);
    let all = rows + skipped;
    let share = *[0.0, 0.02, 0.4, 1.0].choose(rng).unwrap();
    let nulls = (field.is_nullable() && share > 0.0)
        .then(|| (0..all).map(|_| !rng.random_bool(share)).collect::<NullBuffer>());
    let lengths: Vec<usize> = (0..all).map(|_| *[0, 1, 1, 2, 5].choose(rng).unwrap()).collect();
    let (items, offsets) = (lengths.iter().sum(), OffsetBuffer::from_lengths(lengths.clone()));
    let whole: ArrayRef = match field.data_type().clone() {
        DataType::Struct(fields) => {
            let children = fields.iter().map(|field| array(rng, field, all)).collect();
            Arc::new(StructArray::new(fields, children, nulls))
        }
        DataType::List(item) => {
            Arc::new(ListArray::new(item.clone(), offsets, array(rng, &item, items), nulls))
        }
        DataType::LargeList(item) => {
            let (offsets, items) = (OffsetBuffer::from_lengths(lengths), array(rng, &item, items));
            Arc::new(LargeListArray::new(item, offsets, items, nulls))
        }
        DataType::ListView(item) => {
            let starts = (0..all).map(|_| rng.random_range(0..20)).collect();
            let sizes = lengths.iter().map(|&length| length as i32).collect();
            Arc::new(ListViewArray::new(item.clone(), starts, sizes, array(rng, &item, 25), nulls))
        }
        DataType::LargeListView(item) => {
            let starts = (0..all).map(|_| rng.random_range(0..20)).collect();
            let (sizes, items) =
                (lengths.iter().map(|&n| n as i64).collect(), array(rng, &item, 25));
            Arc::new(LargeListViewArray::new(item, starts, sizes, items, nulls))
        }
        DataType::FixedSizeList(item, size) => {
            let items = array(rng, &item, all * size as usize);
            Arc::new(
                FixedSizeListArray::try_new_with_length(item, size, items, nulls, all).unwrap(),
            )
        }
        DataType::Map(entries, _) => {
            let pairs = StructArray::from(array(rng, &entries, items).to_data());
            Arc::new(MapArray::new(entries, offsets, pairs, nulls, false))
        }
        DataType::Dictionary(..) => dictionary(rng, field, all, nulls),
        DataType::RunEndEncoded(_, values) => runs(rng, &values, field.is_nullable(), all),
        DataType::Union(fields, mode) => union(rng, fields, mode, all),
        DataType::Null => Arc::new(NullArray::new(all)),
        _ => {
            let data = flat(rng, field, all).to_data().into_builder().nulls(nulls);
            make_array(data.build().unwrap())
        }
    };
    whole.slice(skipped, rows)
}

fn dictionary(rng: &mut StdRng, field: &Field, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let DataType::Dictionary(key_type, values) = field.data_type() else { panic!("{field}") };
    let values = array(rng, &field.clone().with_data_type(*values.clone()), 9);
    let keys = Int16Array::new((0..rows).map(|_| rng.random_range(0..9)).collect(), nulls);
    let keys = arrow_cast::cast(&keys, key_type).unwrap().to_data().into_builder();
    let data = keys.data_type(field.data_type().clone()).add_child_data(values.to_data());
    make_array(data.build().unwrap())
}

fn runs(rng: &mut StdRng, values: &Field, nullable: bool, rows: usize) -> ArrayRef {
    let ends: Int32Array = (1..=rows as i32 / 3 + 1).map(|run| run * 3).collect();
    let values = array(rng, &values.clone().with_nullable(nullable), ends.len());
    Arc::new(RunArray::<Int32Type>::try_new(&ends, &values).unwrap())
}

fn union(rng: &mut StdRng, fields: UnionFields, mode: UnionMode, rows: usize) -> ArrayRef {
    let ids = (0..rows).map(|_| fields.iter().choose(rng).unwrap().0).collect();
    let offsets = (mode == UnionMode::Dense).then(|| (0..rows as i32).collect());
    let children = fields.iter().map(|(_, field)| array(rng, field, rows)).collect();
    Arc::new(UnionArray::try_new(fields, ids, offsets, children).unwrap())
}

fn flat(rng: &mut StdRng, field: &Field, rows: usize) -> ArrayRef {
    let data_type = field.data_type();
    // How the numbers run decides which encoding wins.
    let style = rng.random_range(0..4);
    let numbers = (0..rows as i64).map(|row| match style {
        0 => rng.random_range(-3..4),
        1 => row * 7 - 500,
        2 => row / 70,
        _ => rng.random(),
    });
    let fixed = |width: usize, value: &dyn Fn(i64) -> i256, numbers: Vec<i64>| {
        let bytes = |n| value(n).to_le_bytes().into_iter().cycle().take(width);
        let bytes = numbers.into_iter().flat_map(bytes);
        let bytes = Buffer::from_iter(bytes);
        let data = arrow_data::ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes);
        make_array(data.align_buffers(true).build().unwrap())
    };
    let value: Box<dyn Fn(i64) -> i256> = match *data_type {
        DataType::Boolean => {
            return Arc::new(numbers.map(|n| Some(n > 0)).collect::<BooleanArray>());
        }
        DataType::FixedSizeBinary(width) => {
            return fixed(width as usize, &i256::from, numbers.collect());
        }
        DataType::Date64 => Box::new(|n| (n % 99_999 * 86_400_000).into()),
        DataType::Time32(_) | DataType::Timestamp(TimeUnit::Second, _) => {
            Box::new(|n| n.rem_euclid(86_400).into())
        }
        DataType::Float64 if style < 3 => {
            Box::new(|n| ((n as f64 / 100.0).to_bits() as i64).into())
        }
        DataType::Decimal32(digits, _)
        | DataType::Decimal64(digits, _)
        | DataType::Decimal128(digits, _)
        | DataType::Decimal256(digits, _) => Box::new(move |n| {
            i256::from(n).wrapping_pow(3) % i256::from(10).wrapping_pow(digits.into())
        }),
        _ if data_type.is_primitive() => Box::new(i256::from),
        _ => return strings(field, numbers),
    };
    fixed(data_type.primitive_width().unwrap(), &value, numbers.collect())
}

fn strings(field: &Field, numbers: impl Iterator<Item = i64>) -> ArrayRef {
    let words = ["", "é", "twelve bytes", "exactly 22 bytes long,", &"列".repeat(30)];
    let most: i64 = field.metadata().get(REPEATS).map_or(1, |count| count.parse().unwrap());
    let text = |n: i64| {
        let once = format!("{}{}", words[n.rem_euclid(5) as usize], n).replace('0', "");
        once.repeat(1 + n.rem_euclid(most) as usize)
    };
    arrow_cast::cast(&StringArray::from_iter_values(numbers.map(text)), field.data_type()).unwrap()
}
