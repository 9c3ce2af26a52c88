//! What comparisons mean for each type.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, Schema, TimeUnit};

use super::*;

fn column(texts: &[&str], data_type: DataType) -> RecordBatch {
    batch([("x", parsed(texts, &data_type))])
}

#[test]
fn numbers_compare_by_value() {
    use DataType::*;
    for kind in
        [Int8, Int64, Decimal32(5, 2), Decimal64(9, 0), Decimal128(20, 3), Decimal256(50, 9)]
    {
        let cases: [(_, &[_]); 10] = [
            ("x < 1.5", &[0, 1, 2]),
            ("x = 1.5", &[]),
            ("x <> 1.5", &[0, 1, 2, 4]),
            (
                "x >= -0.99999999999999999999999999999999999999999999999999999999999999999999999999999",
                &[1, 2, 4],
            ),
            ("x = 1270e-1", &[4]),
            ("x > 1e-400", &[2, 4]),
            ("x < 1e400 AND x > -300", &[0, 1, 2, 4]),
            ("x < DOUBLE 'NaN' AND x > DOUBLE '-inf'", &[0, 1, 2, 4]),
            ("x IN (0, 383, NULL)", &[1]),
            ("x NOT IN (0, NULL)", &[]),
        ];
        check(&column(&["-1", "0", "1", "null", "127"], kind), &cases);
    }
    let large = column(&["0", "9223372036854775808", "18446744073709551615"], UInt64);
    check(&large, &[("x > 9223372036854775807", &[1, 2]), ("x > -1", &[0, 1, 2])]);
    let exact = bind(&col("x").eq(2_f64.powi(63)), &large).unwrap().evaluate(&large).unwrap();
    assert!(exact.set_indices().eq([1]));
}

#[test]
fn nan_is_the_greatest_float_and_the_zeros_are_equal() {
    let wide = Float64Array::from(vec![-f64::NAN, f64::NAN, f64::INFINITY, -0.0, 0.0, 0.1, -2.0]);
    for kind in [DataType::Float16, DataType::Float32, DataType::Float64] {
        let cases: [(_, &[_]); 6] = [
            ("x = 'NaN'", &[0, 1]),
            ("x > 'Infinity'", &[0, 1]),
            ("x > 100", &[0, 1, 2]),
            ("x = -0.0", &[3, 4]),
            ("x < 0", &[6]),
            ("x = 0.1", &[5]),
        ];
        check(&batch([("x", cast(&wide, &kind).unwrap())]), &cases);
    }
}

fn in_berlin(texts: &[&str]) -> ArrayRef {
    parsed(texts, &DataType::Timestamp(TimeUnit::Microsecond, Some("Europe/Berlin".into())))
}

#[test]
fn a_time_without_an_offset_is_in_the_columns_zone() {
    let table = batch([
        ("x", in_berlin(&["2026-06-30T22:30:00Z", "2026-07-01T22:30:00Z", "2026-10-25T01:30:00Z"])),
        ("day", parsed(&["2026-07-01", "2026-07-02", "2026-10-26"], &DataType::Date32)),
    ]);
    check(
        &table,
        &[
            ("x >= DATE '2026-07-01' AND x < '2026-07-02'", &[0]),
            ("x IN ('2026-07-02 00:30', TIMESTAMP '2026-06-30 22:30:00')", &[1]),
            ("x BETWEEN '2026-07-01' AND '2026-07-01T23:59:59.999'", &[0]),
            ("x = '2026-07-01T22:30Z' OR x = '2026-10-25 02:30+01:00'", &[1, 2]),
            ("x = '2026-06-30 18:30:00 America/New_York'", &[0]),
            ("x >= day", &[0, 1]),
            ("day > x", &[2]),
        ],
    );
    refused(
        "x = '2026-10-25 02:30'",
        &table,
        "'2026-10-25 02:30:00+02:00' or '2026-10-25 02:30:00+01:00'",
    );
    refused("x < '2026-03-29 02:30'", &table, "does not exist in Europe/Berlin; give it an offset");
    for row in 0..3 {
        let literal = Literal::from_array(table.column(0), row).unwrap();
        check(&table, &[(&col("x").eq(literal).to_string(), &[row])]);
    }
    let set = |text| assign(text, &table.slice(0, 1));
    assert_eq!(&set("x = '2026-07-01 00:30'").unwrap()[0].1, &table.column(0).slice(0, 1));
    assert!(set("x = '2026-10-25 02:30'").unwrap_err().to_string().contains("comes twice"));
    assert_eq!(&set("x = day + INTERVAL 30 MINUTE").unwrap()[0].1, &table.column(0).slice(0, 1));
    for unclear in ["x = DATE '2026-10-25' + TIME '02:30'", "x = DATE '2026-03-29' + TIME '02:30'"]
    {
        assert!(set(unclear).unwrap_err().to_string().contains("T02:30"), "{unclear}");
    }
}

#[test]
fn instants_compare_across_units_and_zones() {
    let texts = ["1969-12-31T23:59:59Z", "1970-01-01T00:00:00Z", "2024-03-01T12:30:00Z"];
    for (unit, zone) in [(TimeUnit::Second, None), (TimeUnit::Nanosecond, Some("UTC".into()))] {
        let cases: [(_, &[_]); 5] = [
            ("x < DATE '1970-01-01'", &[0]),
            ("x > TIMESTAMP '1969-12-31 23:59:59.5'", &[1, 2]),
            ("x = '2024-03-01 12:30'", &[2]),
            ("x = TIMESTAMP WITH TIME ZONE '2024-03-01 13:30:00+01:00'", &[2]),
            ("x < TIMESTAMP '9999-01-01 00:00:00'", &[0, 1, 2]),
        ];
        check(&column(&texts, DataType::Timestamp(unit, zone)), &cases);
    }
    let days = column(&["1969-12-31", "2024-03-01"], DataType::Date32);
    check(&days, &[("x < TIMESTAMP '1969-12-31 00:00:01'", &[0]), ("x = '2024-03-01'", &[1])]);
    refused("x = DATE '2024-02-30'", &days, "\"x\"");
    let times = column(&["09:00:00", "12:30:01"], DataType::Time32(TimeUnit::Second));
    check(&times, &[("x > TIME '12:30:00.5'", &[1])]);
    let spans = batch([("x", Arc::new(DurationMillisecondArray::from(vec![1500, 86_400_000])))]);
    check(&spans, &[("x = INTERVAL '1.5 seconds'", &[0]), ("x >= INTERVAL '1' DAY", &[1])]);
    refused("x > INTERVAL '1 month'", &spans, "\"x\"");
}

#[test]
fn like_counts_characters_and_has_no_escape_unless_given_one() {
    let table = column(&["", "a%", "aéb", "ab", "abab", "a\\b", "null", "AÉB"], DataType::Utf8View);
    let cases: [(_, &[_]); 10] = [
        ("x LIKE '%'", &[0, 1, 2, 3, 4, 5, 7]),
        ("x LIKE ''", &[0]),
        ("x LIKE 'a_b'", &[2, 5]),
        ("x LIKE '%_b'", &[2, 3, 4, 5]),
        ("x LIKE 'ab%ab'", &[4]),
        ("x LIKE '%b_b%'", &[4]),
        ("x NOT LIKE 'a%b'", &[0, 1, 7]),
        ("x LIKE 'a\\%'", &[5]),
        ("x LIKE 'a!%' ESCAPE '!'", &[1]),
        ("x ILIKE 'aé%'", &[2, 7]),
    ];
    check(&table, &cases);
}

#[test]
fn uuids_and_bytes_match_binary_columns() {
    let ids = FixedSizeBinaryArray::try_from_iter([[0_u8; 16], [0xff; 16]].into_iter()).unwrap();
    let cases: [(_, &[_]); 2] =
        [("x = 'ffffffff-ffff-ffff-ffff-ffffffffffff'", &[1]), ("x < X'01'", &[0])];
    check(&batch([("x", Arc::new(ids))]), &cases);
}

#[test]
fn a_field_of_a_null_struct_is_null() {
    let fields = vec![Field::new("n", DataType::Int32, true)].into();
    let inner = parsed(&["1", "1", "null"], &DataType::Int32);
    let outer =
        StructArray::new(fields, vec![inner], Some(NullBuffer::from(vec![true, false, true])));
    let cases: [(_, &[_]); 4] = [
        ("s.n = 1", &[0]),
        ("s.n IS NULL", &[1, 2]),
        ("s IS NULL", &[1]),
        ("s.n IS DISTINCT FROM 1", &[1, 2]),
    ];
    check(&batch([("s", Arc::new(outer))]), &cases);
}

#[test]
fn columns_of_different_types_compare_by_value() {
    let table = batch([
        ("i", parsed(&["-1", "2", "3"], &DataType::Int64)),
        ("u", parsed(&["18446744073709551615", "2", "null"], &DataType::UInt64)),
        ("d", parsed(&["-1.00", "2.01", "2.99"], &DataType::Decimal128(5, 2))),
        ("f", parsed(&["NaN", "2", "2.5"], &DataType::Float32)),
        ("day", parsed(&["9999-01-01", "2020-01-01", "null"], &DataType::Date32)),
        ("at", parsed(&["2020-01-01"; 3], &DataType::Timestamp(TimeUnit::Nanosecond, None))),
    ]);
    let cases: [(_, &[_]); 6] = [
        ("i < u", &[0]),
        ("NOT i < u", &[1]),
        ("i >= d", &[0, 2]),
        ("f > i", &[0]),
        ("f = f", &[0, 1, 2]),
        ("day > at", &[0]),
    ];
    check(&table, &cases);
}

#[test]
fn a_fragment_may_be_narrower_and_lack_columns() {
    let fields = [
        ("n", DataType::Float64),
        ("f", DataType::Float64),
        ("lang", DataType::Utf8),
        ("gone", DataType::Int64),
    ];
    let united = Schema::new(fields.map(|(name, kind)| Field::new(name, kind, true)).to_vec());
    let stored = batch([
        ("f", parsed(&["0.1", "0.5"], &DataType::Float32)),
        ("n", parsed(&["1", "2"], &DataType::Int32)),
    ]);
    let specialised = |text: &str| {
        let bound = Predicate::bind(&text.parse().unwrap(), &united, &Limits::default()).unwrap();
        let partition = |name: &str| (name == "lang").then(|| parsed(&["en"], &DataType::Utf8));
        bound.with_constants(partition).unwrap().for_schema(stored.schema_ref()).unwrap()
    };
    let rows =
        |text| specialised(text).evaluate(&stored).unwrap().set_indices().collect::<Vec<_>>();
    assert_eq!(rows("n > 1.5 AND lang = 'en'"), [1]);
    assert_eq!(rows("f IN (0.1, 0.5) OR gone = 1"), [1], "0.1 was rounded to the dataset's type");
    assert_eq!(specialised("lang LIKE '%n' OR n = 1").constant(), Some(true));
    assert_eq!(specialised("n = 1 AND gone <> n").constant(), Some(false));
    assert_eq!(specialised("gone IS NULL AND n = 1").columns(), ["n"]);
}

#[test]
fn a_value_of_an_array_finds_itself() {
    for (text, kind) in [
        ("-12.345", DataType::Decimal128(9, 3)),
        ("0.1", DataType::Float32),
        ("0001-01-01", DataType::Date32),
        ("1969-12-31T23:59:59.000000001", DataType::Timestamp(TimeUnit::Nanosecond, None)),
        ("12:30:00.25", DataType::Time64(TimeUnit::Microsecond)),
        ("it's", DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into())),
        ("true", DataType::Boolean),
        ("bytes", DataType::BinaryView),
    ] {
        let table = column(&["null", text], kind);
        let literal = Literal::from_array(table.column(0), 1).unwrap();
        check(&table, &[(&col("x").eq(literal.clone()).to_string(), &[1])]);
        let stored = literal.to_array(table.schema_ref().field(0)).unwrap();
        assert_eq!(&stored, &table.column(0).slice(1, 1));
    }
    let spans = batch([("x", Arc::new(DurationSecondArray::from(vec![-90_000, 5])))]);
    let literal = Literal::from_array(spans.column(0), 0).unwrap();
    check(&spans, &[(&col("x").eq(literal).to_string(), &[0])]);
}

#[test]
fn literals_are_assigned_exactly_and_computed_values_as_by_a_cast() {
    let table = RecordBatch::try_from_iter_with_nullable([
        ("n", parsed(&["200"], &DataType::UInt8), false),
        ("price", parsed(&["1.25"], &DataType::Decimal128(4, 2)), true),
        ("s", parsed(&["x"], &DataType::LargeUtf8), true),
    ])
    .unwrap();
    let set = |text| {
        let shown = |(position, value): (usize, ArrayRef)| {
            assert_eq!(value.data_type(), table.column(position).data_type());
            format!("{position}: {}", array_value_to_string(&value, 0).unwrap())
        };
        assign(text, &table).map(|values| Vec::from_iter(values.into_iter().map(shown)))
    };
    assert_eq!(
        set("s = 'a, b', PRICE = -1.5, n = 255").unwrap(),
        ["2: a, b", "1: -1.50", "0: 255"]
    );
    assert_eq!(
        set("price = price * 1.1, n = price, s = s || n").unwrap(),
        ["1: 1.38", "0: 1", "2: x200"]
    );
    for text in [
        "n = 256",
        "n = -1",
        "n = 1.5",
        "n = NULL",
        "price = 100",
        "s = 1",
        "n = 1, n = 2",
        "",
        "n = n + 100",
        "price = n",
        "s = n",
    ] {
        assert!(set(text).is_err(), "{text}");
    }
}
