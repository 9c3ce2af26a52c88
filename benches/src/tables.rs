//! Seeded tables in the shapes that users have.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use rand::prelude::*;
use tpchgen::generators::{LineItem, LineItemGenerator};

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// A column of `rows` values, of which a share is null.
fn column<A: Array + FromIterator<Option<T>> + 'static, T>(
    rng: &mut StdRng,
    rows: usize,
    nulls: f64,
    mut value: impl FnMut(&mut StdRng) -> T,
) -> ArrayRef {
    Arc::new((0..rows).map(|_| (!rng.random_bool(nulls)).then(|| value(rng))).collect::<A>())
}

fn ids(rows: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows as i64))
}

fn lists(
    rng: &mut StdRng,
    rows: usize,
    longest: usize,
    elements: impl FnOnce(&mut StdRng, usize) -> ArrayRef,
) -> ArrayRef {
    let offsets =
        OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| rng.random_range(0..=longest)));
    let values = elements(rng, offsets[rows] as usize);
    let field = Field::new("element", values.data_type().clone(), true);
    Arc::new(ListArray::new(field.into(), offsets, values, None))
}

/// TPC-H's lineitem at scale factor 1.
pub fn lineitem() -> RecordBatch {
    let generator = LineItemGenerator::new(1.0, 1, 1);
    let items: Vec<LineItem> = generator.iter().collect();
    let long = |get: fn(&LineItem) -> i64| {
        Arc::new(Int64Array::from_iter_values(items.iter().map(get))) as ArrayRef
    };
    let date = |get: fn(&LineItem) -> i32| {
        Arc::new(Date32Array::from_iter_values(items.iter().map(get))) as ArrayRef
    };
    let text = |get: for<'a> fn(&'a LineItem) -> &'a str| {
        Arc::new(StringArray::from_iter_values(items.iter().map(get))) as ArrayRef
    };
    let money = |get: fn(&LineItem) -> i64| {
        let cents = Decimal128Array::from_iter_values(items.iter().map(|item| get(item).into()));
        Arc::new(cents.with_precision_and_scale(15, 2).unwrap()) as ArrayRef
    };
    table([
        ("l_orderkey", long(|item| item.l_orderkey)),
        ("l_partkey", long(|item| item.l_partkey)),
        ("l_suppkey", long(|item| item.l_suppkey)),
        (
            "l_linenumber",
            Arc::new(Int32Array::from_iter_values(items.iter().map(|item| item.l_linenumber))),
        ),
        ("l_quantity", money(|item| item.l_quantity * 100)),
        ("l_extendedprice", money(|item| item.l_extendedprice.0)),
        ("l_discount", money(|item| item.l_discount.0)),
        ("l_tax", money(|item| item.l_tax.0)),
        ("l_returnflag", text(|item| item.l_returnflag)),
        ("l_linestatus", text(|item| item.l_linestatus)),
        ("l_shipdate", date(|item| item.l_shipdate.to_unix_epoch())),
        ("l_commitdate", date(|item| item.l_commitdate.to_unix_epoch())),
        ("l_receiptdate", date(|item| item.l_receiptdate.to_unix_epoch())),
        ("l_shipinstruct", text(|item| item.l_shipinstruct)),
        ("l_shipmode", text(|item| item.l_shipmode)),
        ("l_comment", text(|item| item.l_comment)),
    ])
}

/// A log: rising times, repeating users, few countries, scattered nulls.
pub fn events() -> RecordBatch {
    let (rng, rows, mut now) = (&mut StdRng::seed_from_u64(1), 8_000_000, 1_767_225_600_000_000);
    let countries = ["KR", "JP", "US", "TW", "DE", "BR", "IN", "FR"];
    let tick = |rng: &mut StdRng| {
        now += rng.random_range(0..5000);
        now
    };
    table([
        ("id", ids(rows)),
        ("ts", column::<TimestampMicrosecondArray, i64>(rng, rows, 0.0, tick)),
        ("user_id", column::<Int64Array, i64>(rng, rows, 0.0, |rng| rng.random_range(0..50_000))),
        ("age", column::<Int32Array, i32>(rng, rows, 0.1, |rng| rng.random_range(18..90))),
        (
            "country",
            column::<StringArray, _>(rng, rows, 0.05, |rng| *countries.choose(rng).unwrap()),
        ),
        (
            "price",
            column::<Float64Array, _>(rng, rows, 0.3, |rng| {
                f64::from(rng.random_range(0..300_000)) / 100.0
            }),
        ),
        ("label", column::<BooleanArray, _>(rng, rows, 0.02, |rng| rng.random_bool(0.2))),
    ])
}

/// Lists of structs that hold lists of structs, and lists of tokens.
pub fn nested() -> RecordBatch {
    let (rng, rows) = (&mut StdRng::seed_from_u64(2), 1_000_000);
    let code = |rng: &mut StdRng| *["en", "zh", "fr", "ko", "de", "ja"].choose(rng).unwrap();
    let language = |rng: &mut StdRng, count| {
        let mut codes = |nulls| column::<StringArray, _>(rng, count, nulls, code);
        Arc::new(StructArray::from(table([("code", codes(0.0)), ("country", codes(0.4))])))
            as ArrayRef
    };
    let name = |rng: &mut StdRng, count| {
        let rank = column::<Int32Array, i32>(rng, count, 0.2, |rng| rng.random_range(0..1000));
        Arc::new(StructArray::from(table([
            ("language", lists(rng, count, 3, language)),
            ("rank", rank),
        ]))) as ArrayRef
    };
    let token = |rng: &mut StdRng, count| {
        column::<Int32Array, i32>(rng, count, 0.0, |rng| rng.random_range(0..32_000))
    };
    table([
        ("doc_id", ids(rows)),
        ("name", lists(rng, rows, 4, name)),
        ("tokens", lists(rng, rows, 39, token)),
    ])
}

/// About a kilobyte of words a row, of which a few are frequent and some are not ASCII.
pub fn text() -> RecordBatch {
    let (rng, rows) = (&mut StdRng::seed_from_u64(3), 200_000);
    let word = |index: usize| {
        let letters: Vec<char> =
            if index % 20 == 19 { "列式컬럼éü" } else { "etaoinshrdlucmfw" }.chars().collect();
        (0..rng.random_range(2..10)).map(|_| *letters.choose(rng).unwrap()).collect()
    };
    let words: Vec<String> = (0..30_000).map(word).collect();
    let sentence = |rng: &mut StdRng| {
        let ranks =
            (0..rng.random_range(20..280)).map(|_| 30_000_f64.powf(rng.random()) as usize - 1);
        ranks.map(|rank| words[rank].as_str()).collect::<Vec<_>>().join(" ")
    };
    table([
        ("id", ids(rows)),
        ("text", column::<StringArray, _>(rng, rows, 0.0, sentence)),
        ("quality", column::<Float32Array, f32>(rng, rows, 0.0, |rng| rng.random())),
    ])
}

/// Vectors of 256 floats.
pub fn embeddings() -> RecordBatch {
    let (rng, rows) = (&mut StdRng::seed_from_u64(4), 200_000);
    let values =
        column::<Float32Array, f32>(rng, rows * 256, 0.0, |rng| rng.random_range(-0.2..0.2));
    let field = Field::new("element", values.data_type().clone(), true);
    table([
        ("id", ids(rows)),
        ("vector", Arc::new(FixedSizeListArray::new(field.into(), 256, values, None))),
    ])
}

/// 2,000 features.
pub fn wide() -> RecordBatch {
    let rng = &mut StdRng::seed_from_u64(5);
    let feature = |index| {
        (
            format!("f{index}"),
            column::<Float32Array, f32>(rng, 20_000, 0.0, |rng| rng.random()),
            true,
        )
    };
    RecordBatch::try_from_iter_with_nullable((0..2000).map(feature)).unwrap()
}
