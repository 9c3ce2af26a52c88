//! Any filter, selection and layout gives the rows that filtering the whole table does.

use arrow_array::builder::{Int32Builder, ListBuilder};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, StructArray,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use arrow_select::filter::filter_record_batch;
use colfmt_common::nesting::value_type;
use colfmt_expr::{Literal, col};
use colfmt_scan::PruningStage;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use rand::prelude::*;

use super::*;

const ROWS: usize = 1200;

/// Values that climb with the row in steps of two, with stretches of nulls and some stray ones.
fn drifting(rng: &mut StdRng) -> Vec<Option<i64>> {
    let (gap, strays) = (rng.random_range(0..8), *[0.0, 0.0, 0.05].choose(rng).unwrap());
    let jitter = *[1, 4, 20].choose(rng).unwrap();
    let value = |row: i64| {
        let present = row / 170 != gap && !rng.random_bool(strays);
        present.then(|| 2 * (row / 30 + rng.random_range(0..jitter)) - 40)
    };
    (0..ROWS as i64).map(value).collect()
}

fn random_column(rng: &mut StdRng) -> ArrayRef {
    use DataType::*;
    let values = drifting(rng).into_iter();
    let (array, kinds): (ArrayRef, Vec<DataType>) = match rng.random_range(0..8) {
        0 | 1 => {
            let instant = Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
            let decimals =
                [Decimal128(7, 2), Decimal128(15, 0), Decimal128(30, 3), Decimal256(50, 1)];
            let kinds = [Int8, Int32, Int64, instant].into_iter().chain(decimals);
            (Arc::new(Int64Array::from_iter(values)), kinds.collect())
        }
        2 => {
            let across_sign_bit = values.map(|value| Some(value? + (1 << 31)));
            (Arc::new(Int64Array::from_iter(across_sign_bit)), vec![UInt32, UInt64])
        }
        3 | 4 => {
            let float = |value: i64| match value {
                0 if rng.random() => -0.0,
                -30..-20 | 10 if rng.random_bool(0.9) => f64::NAN,
                _ => value as f64 / 4.0,
            };
            let mut float = float;
            let floats = values.map(|value| value.map(&mut float));
            (Arc::new(Float64Array::from_iter(floats)), vec![Float16, Float32, Float64])
        }
        5 => (Arc::new(BooleanArray::from_iter(values.map(|v| Some(v? > 0)))), vec![Boolean]),
        _ => {
            let text = |v: i64| {
                format!("{}{:03}", ["a", "éééé", "\u{10ffff}"][(v + 40) as usize / 40], v + 40)
            };
            let keyed = Dictionary(Int32.into(), Utf8.into());
            let kinds = vec![Utf8, LargeUtf8, Utf8View, Binary, keyed];
            (Arc::new(StringArray::from_iter(values.map(|value| value.map(text)))), kinds)
        }
    };
    cast(&array, kinds.choose(rng).unwrap()).unwrap()
}

/// The table, and the values of each name that can be compared.
fn random_table(rng: &mut StdRng) -> (RecordBatch, Vec<(&'static str, ArrayRef)>) {
    let id: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    let [a, b, inner] = [(); 3].map(|()| random_column(rng));
    let fields = vec![Field::new("x", inner.data_type().clone(), true)].into();
    let present = drifting(rng).iter().map(Option::is_some).collect();
    let outer = StructArray::new(fields, vec![inner.clone()], Some(present));
    let mut lists = ListBuilder::new(Int32Builder::new());
    lists.extend(drifting(rng).into_iter().map(|n| Some((0..n? as i32 % 5).map(Some))));
    let columns: [(_, ArrayRef); 5] = [
        ("id", id.clone()),
        ("a", a.clone()),
        ("s", Arc::new(outer)),
        ("list", Arc::new(lists.finish())),
        ("b", b.clone()),
    ];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    (table, vec![("id", id), ("a", a), ("b", b), ("s.x", inner)])
}

fn random_layout(rng: &mut StdRng) -> WriterPropertiesBuilder {
    use EnabledStatistics::{Chunk, None, Page};
    let cut = *[Some(3), Some(64)].choose(rng).unwrap();
    layout(*[90, 500, ROWS].choose(rng).unwrap(), *[13, 64, ROWS].choose(rng).unwrap())
        .set_statistics_enabled(*[None, Chunk, Page, Page].choose(rng).unwrap())
        .set_offset_index_disabled(rng.random_bool(0.3))
        .set_statistics_truncate_length(cut)
        .set_column_index_truncate_length(cut)
        .set_dictionary_enabled(rng.random_bool(0.7))
        .set_dictionary_page_size_limit(*[60, 1 << 20].choose(rng).unwrap())
        .set_bloom_filter_max_ndv(ROWS as u64)
        .set_bloom_filter_enabled(rng.random_bool(0.4))
        .set_compression(*[Compression::UNCOMPRESSED, Compression::SNAPPY].choose(rng).unwrap())
        .set_writer_version(
            *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(rng).unwrap(),
        )
}

fn random_filter(rng: &mut StdRng, operands: &[(&str, ArrayRef)], depth: usize) -> Filter {
    if depth > 0 && rng.random_bool(0.6) {
        let [left, right] = [(); 2].map(|()| random_filter(rng, operands, depth - 1));
        let joined = if rng.random() { left.and(right) } else { left.or(right) };
        return if rng.random_bool(0.3) { !joined } else { joined };
    }
    let (name, values) = operands.choose(rng).unwrap();
    let [one, other] =
        [(); 2].map(|()| Literal::from_array(values, rng.random_range(0..ROWS)).unwrap());
    let is_text = values.data_type().is_string();
    let column = col(name);
    let number = rng.random_range(-20..40);
    let computed = |forms: &[&str], rng: &mut StdRng| {
        Filter::parse(
            &forms.choose(rng).unwrap().replace("{c}", name).replace("{n}", &number.to_string()),
        )
        .unwrap()
    };
    match rng.random_range(0..17) {
        12.. if values.data_type().is_numeric() => {
            let forms = [
                "{c}::DOUBLE * -2 < {n}",
                "abs({c}::DOUBLE) >= {n}",
                "{c}::DOUBLE - id // 30 > {n}",
                "id < {c}",
                "coalesce({c}::DOUBLE, 0) = {n}",
                "id % 400 < {n}",
            ];
            computed(&forms, rng)
        }
        12.. if value_type(values.data_type()).is_string() => computed(
            &[
                "left({c}, 1) = 'a'",
                "upper({c}) = 'A0{n}'",
                "coalesce({c}, 'é') > 'z'",
                "length({c}) + id < {n}",
            ],
            rng,
        ),
        12.. if values.data_type().is_temporal() => {
            computed(&["year({c}) = 1969", "epoch_ms({c} + INTERVAL '5 milliseconds') > {n}"], rng)
        }
        0 => column.ne(one),
        1 => column.lt(one),
        2 => column.ge(one),
        3 => column.between(one, other),
        4 => column.is_null(),
        5 => !column.is_in([one, other]),
        6 => col(["s", "list"].choose(rng).unwrap()).is_null(),
        7 => column.clone().le(column),
        8 | 9 if is_text => column.like(*["éééé05%", "a%2", "%8"].choose(rng).unwrap()),
        8 | 9 => column.is_in([one, other]),
        _ => column.eq(one),
    }
}

#[test]
fn any_filter_selection_and_layout_gives_the_rows_of_filtering_afterwards() {
    let seed = std::env::var("COLFMT_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut rng = StdRng::seed_from_u64(seed);
    let mut pruned = [
        PruningStage::Statistics,
        PruningStage::BloomFilter,
        PruningStage::Dictionary,
        PruningStage::PageIndex,
    ]
    .map(|stage| (stage, 0));
    for _ in 0..40 {
        let (table, operands) = random_table(&mut rng);
        let bytes = write(&table, random_layout(&mut rng));
        let file = if rng.random_bool(0.3) { open(Remote(bytes)) } else { open(bytes) };
        for _ in 0..15 {
            let filter = random_filter(&mut rng, &operands, 2);
            let columns: Vec<usize> = (0..5).filter(|&c| c == 0 || rng.random_bool(0.4)).collect();
            let mut task = task(&file, &filter, &columns);
            let share = *[1.0, 1.0, 0.5, 0.005].choose(&mut rng).unwrap();
            task.selection =
                Selection::from_rows(ROWS, (0..ROWS).filter(|_| rng.random_bool(share)));
            let limit = rng.random_bool(0.2).then(|| rng.random_range(0..200));

            let matches = task.filter.as_ref().unwrap().evaluate(&table).unwrap();
            let kept = &matches & &task.selection.to_mask();
            let found = task.matching_rows(&ScanContext::new(Some(2))).unwrap();
            assert_eq!(found.to_mask(), kept, "{filter} on {}", table.schema());

            let expected =
                filter_record_batch(&table.project(&columns).unwrap(), &kept.into()).unwrap();
            let expected = expected.slice(0, expected.num_rows().min(limit.unwrap_or(ROWS)));
            let (read, metrics) = run(task, limit, rng.random_range(1..3));
            assert_eq!(read.columns(), expected.columns(), "{filter}");
            pruned.iter_mut().for_each(|(stage, rows)| *rows += metrics.rows_pruned(*stage));
        }
    }
    assert!(pruned.iter().all(|&(_, rows)| rows > 0), "a stage never took part: {pruned:?}");
}
