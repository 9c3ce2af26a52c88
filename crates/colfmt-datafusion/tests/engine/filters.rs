//! Filters keep the rows that DataFusion keeps when it tests the same values in memory.

use std::sync::Arc;

use colfmt::Dataset;
use colfmt_datafusion::DatasetTable;
use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::TableProviderFilterPushDown::{self, Exact, Inexact, Unsupported};
use datafusion::physical_plan::collect;
use datafusion::prelude::{Expr, SessionContext, col, lit};

use crate::{answer, parquet, register, rows, session};

const ROWS: u32 = 96;

const CASES: &[(&str, TableProviderFilterPushDown)] = &[
    ("i = 3", Exact),
    ("3 < i", Exact),
    ("i BETWEEN -1 AND 3", Exact),
    ("i IN (0, 3, 5, 7, 9)", Exact),
    ("i IN (0, 3, 5, 7, NULL)", Exact),
    ("i IS NULL", Exact),
    ("i IS DISTINCT FROM 3", Exact),
    ("i < j", Exact),
    ("i = 3 OR s = 'a'", Exact),
    ("i < 1.5", Inexact),
    ("i < id", Exact),
    ("i + 1 = j", Inexact),
    ("i - j > 0", Inexact),
    ("i * j = 0", Inexact),
    ("i % 2 = -1", Exact),
    ("i / 2 = 0", Exact),
    ("character_length(s) = 3", Exact),
    ("date_part('hour', zoned) = 5", Exact),
    ("CAST(i AS VARCHAR) < '3'", Unsupported),
    ("(i = 3 AND j & 1 = 1) OR s = 'a'", Inexact),
    ("u > 9223372036854775807", Exact),
    ("flag", Exact),
    ("flag IS NOT TRUE", Exact),
    ("price >= CAST('0.03' AS DECIMAL(12, 2))", Exact),
    ("price > CAST('0.025' AS DECIMAL(12, 3))", Unsupported),
    ("f = 0", Exact),
    ("f <> -0.0", Exact),
    ("f IN (-0.0, 0.1, 7, 8)", Exact),
    ("f > 0", Inexact),
    ("f >= -0.0", Inexact),
    ("f < 0.1", Inexact),
    ("f <= CAST('-inf' AS DOUBLE)", Inexact),
    ("f = CAST('NaN' AS DOUBLE)", Unsupported),
    ("f < CAST('NaN' AS DOUBLE)", Unsupported),
    ("f < g", Unsupported),
    ("narrow = CAST(0.1 AS FLOAT)", Exact),
    ("narrow > CAST(0.1 AS FLOAT)", Inexact),
    ("s > 'a'", Exact),
    ("s LIKE 'a%'", Exact),
    ("s LIKE 'a_b'", Exact),
    ("s LIKE '%é_'", Exact),
    (r"s LIKE 'a\_%'", Exact),
    (r"s LIKE 'a\%b'", Exact),
    (r"s LIKE 'a\\b'", Exact),
    (r"s LIKE 'a\'", Exact),
    (r"s LIKE 'a\_%b'", Inexact),
    (r"s LIKE '%\_b'", Unsupported),
    ("s ILIKE 'σ%'", Unsupported),
    ("kind = 'a'", Exact),
    ("kind IS NULL", Exact),
    ("bytes >= X'61'", Exact),
    ("day < DATE '1970-01-03'", Exact),
    ("clock > '00:00:00.000002'", Exact),
    ("zoned = TIMESTAMP '1970-01-01T05:30:03'", Exact),
    ("zoned <= '1970-01-01T00:00:00Z'", Exact),
    ("CAST(zoned AS DATE) = DATE '1970-01-01'", Exact),
    ("point.x > 0", Exact),
    ("point.x IS NULL", Exact),
    ("point IS NULL", Exact),
    (r#""point.x" = 3"#, Exact),
    (r#""I" = 3"#, Exact),
];

/// Runs of each of `values`, so that some pages and row groups hold only one.
fn spread(values: impl Array, run: u32) -> ArrayRef {
    let positions = (0..ROWS).map(|row| row / run % values.len() as u32);
    take(&values, &UInt32Array::from_iter_values(positions), None).unwrap()
}

fn awkward_values() -> RecordBatch {
    let ints = Int32Array::from(vec![Some(i32::MIN), Some(-1), None, Some(0), Some(3), Some(9)]);
    let floats = [f64::NAN, -1.0, -f64::NAN, -0.0, 0.0, 0.1, f64::INFINITY, f64::NEG_INFINITY];
    let floats: Float64Array = floats.into_iter().map(Some).chain([None]).collect();
    let texts = ["", "a", "a_b", "a%b", "a\\b", "a\\", "axb", "a\nb", "a_xb", "céé", "Σς", "ς"];
    let texts: StringViewArray = texts.into_iter().map(Some).chain([None]).collect();
    let kinds: DictionaryArray<Int32Type> = [Some("a"), None, Some("b")].into_iter().collect();
    let typed = |array: ArrayRef, data_type| cast(&array, &data_type).unwrap();
    let counts = |values: &[i64]| spread(Int64Array::from(values.to_vec()), 5);
    let prices = Decimal128Array::from(vec![Some(-3), Some(2), None, Some(3)]);
    let zoned = DataType::Timestamp(TimeUnit::Second, Some("+05:30".into()));
    let point = StructArray::new(
        vec![Field::new("x", DataType::Int64, false)].into(),
        vec![counts(&[-1, 0, 1])],
        Some((0..ROWS).map(|row| row % 7 != 0).collect()),
    );
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS.into())) as ArrayRef),
        ("i", spread(ints.clone(), 16)),
        ("j", spread(ints.clone(), 1)),
        ("I", spread(ints.clone(), 2)),
        ("point.x", spread(ints, 3)),
        ("u", spread(UInt64Array::from(vec![0, 1 << 63, u64::MAX]), 4)),
        ("flag", spread(BooleanArray::from(vec![Some(true), None, Some(false)]), 9)),
        ("price", spread(prices.with_precision_and_scale(12, 2).unwrap(), 6)),
        ("f", spread(floats.clone(), 6)),
        ("g", spread(floats.clone(), 1)),
        ("narrow", typed(spread(floats, 3), DataType::Float32)),
        ("s", spread(texts.clone(), 2)),
        ("bytes", typed(spread(texts, 3), DataType::BinaryView)),
        ("kind", spread(kinds, 7)),
        ("day", spread(Date32Array::from(vec![-1, 1, 2, 3]), 8)),
        ("clock", typed(counts(&[0, 2, 3]), DataType::Time64(TimeUnit::Microsecond))),
        ("zoned", typed(counts(&[-19_801, -19_800, 0, 3, 19_803]), zoned)),
        ("point", Arc::new(point)),
    ])
    .unwrap()
}

fn dataset() -> Dataset {
    Dataset::open(parquet(&awkward_values(), 16)).unwrap()
}

fn both_tables() -> SessionContext {
    let context = session();
    register(&context, "ours", dataset());
    context.register_batch("theirs", awkward_values()).unwrap();
    context
}

async fn assert_same_rows(context: &SessionContext, filter: &str) {
    let query = |table| format!("SELECT id FROM {table} WHERE {filter} ORDER BY id");
    let expected = answer(context, &query("theirs")).await;
    assert_eq!(answer(context, &query("ours")).await, expected, "{filter}");
}

#[tokio::test]
async fn a_filter_and_its_negation_keep_the_same_rows() {
    let context = both_tables();
    for (filter, _) in CASES {
        assert_same_rows(&context, filter).await;
        assert_same_rows(&context, &format!("NOT ({filter})")).await;
    }
}

#[tokio::test]
async fn a_filter_is_exact_only_where_the_semantics_agree() {
    let (context, mut wrong) = (both_tables(), Vec::new());
    for (filter, expected) in CASES {
        let frame = context.sql(&format!("SELECT id FROM ours WHERE {filter}")).await.unwrap();
        let plan = frame.into_optimized_plan().unwrap().to_string();
        let declared = match (plan.contains("Filter:"), plan.contains("_filters=")) {
            (false, true) => Exact,
            (true, true) => Inexact,
            (_, false) => Unsupported,
        };
        if declared != *expected {
            wrong.push(format!("{filter} is {declared:?}:\n{plan}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The optimiser removes most negations, so these go to the table directly.
#[tokio::test]
async fn negated_mixtures_of_exact_and_inexact_filters_lose_no_rows() {
    let (context, table) = (both_tables(), DatasetTable::new(dataset()).unwrap());
    let parts = [
        col("j").gt(lit(0)),
        col("g").lt(lit(0.0)),
        col("s").like(lit(datafusion::scalar::ScalarValue::Utf8View(Some(r"a\_%b".into())))),
        (col("id") & lit(1_i64)).eq(lit(0_i64)),
    ];
    let pairs = parts.iter().flat_map(|left| parts.iter().map(move |right| (left, right)));
    for (left, right) in pairs {
        for join in [Expr::and, Expr::or] {
            let filter = Expr::Not(Box::new(join(left.clone(), Expr::Not(right.clone().into()))));
            let theirs = context.table("theirs").await.unwrap().filter(filter.clone()).unwrap();
            let theirs = theirs.select_columns(&["id"]).unwrap().collect().await.unwrap();
            let filters = [filter];
            let plan = table.scan(&context.state(), Some(&[0]), &filters, None).await.unwrap();
            let ours = collect(plan, context.task_ctx()).await.unwrap();
            let [mut ours, mut theirs] = [ours, theirs].map(|batches| rows(&batches).unwrap());
            ours.sort();
            theirs.sort();
            assert_eq!(ours, theirs, "{}", filters[0]);
        }
    }
}

#[test]
fn what_colfmt_would_refuse_is_left_to_the_engine() {
    let wrap = |inner: Expr, level| match level % 2 {
        0 => inner.and(col("i").gt(lit(level))),
        _ => inner.or(col("j").gt(lit(level))),
    };
    let year_100_000 = datafusion::scalar::ScalarValue::Date32(Some(36_000_000));
    let filters = [(0..4).fold(col("flag"), wrap), col("day").lt(lit(year_100_000))];
    let mut limits = colfmt::Limits::default();
    limits.filter_depth = 3;
    let strict = colfmt::OpenOptions::new().limits(limits).open(parquet(&awkward_values(), 16));
    let table = DatasetTable::new(strict.unwrap()).unwrap();
    let support = table.supports_filters_pushdown(&filters.each_ref()).unwrap();
    assert_eq!(support, [Unsupported, Unsupported]);
}
