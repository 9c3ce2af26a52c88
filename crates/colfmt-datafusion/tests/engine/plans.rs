//! What a query reads, how it is divided, and what it reports.

use std::sync::Arc;

use colfmt::scan::Strings;
use colfmt::{Dataset, ErrorKind};
use colfmt_datafusion::DatasetTable;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::common::stats::Precision::Inexact;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, collect, collect_partitioned};
use datafusion::prelude::{SessionContext, col, lit};

use crate::{answer, parquet, register, rows, session};

const ROWS: i64 = 12_000;
const GROUP_ROWS: usize = 1000;

pub fn events() -> RecordBatch {
    let texts = (0..ROWS).map(|id| format!("the text of event number {id}"));
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS)) as ArrayRef),
        ("text", Arc::new(StringArray::from_iter_values(texts))),
    ])
    .unwrap()
}

/// One whose opening has been counted already, so that a query's metrics are its own.
fn dataset() -> Dataset {
    let dataset = Dataset::open(parquet(&events(), GROUP_ROWS)).unwrap();
    dataset.scan().count().unwrap();
    dataset
}

fn context() -> SessionContext {
    let context = session();
    register(&context, "events", dataset());
    context
}

fn total(plan: &Arc<dyn ExecutionPlan>, metric: &str) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.sum_by_name(metric));
    let below: usize = plan.children().into_iter().map(|child| total(child, metric)).sum();
    own.map_or(0, |value| value.as_usize()) + below
}

/// The rows that colfmt's scans have given.
fn scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.name() {
        "ColfmtExec" => plan.metrics().unwrap().output_rows().unwrap(),
        _ => plan.children().into_iter().map(scanned).sum(),
    }
}

/// The answer to `sql`, and the total of one of the scans' metrics.
async fn measure(context: &SessionContext, sql: &str, metric: &str) -> (Vec<String>, usize) {
    let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let batches = collect(plan.clone(), context.task_ctx()).await.unwrap();
    (rows(&batches).unwrap(), total(&plan, metric))
}

async fn bytes(sql: &str) -> usize {
    measure(&context(), sql, "bytes_scanned").await.1
}

#[tokio::test]
async fn counting_rows_needs_no_scan() {
    let (context, sql) = (context(), "SELECT count(*) FROM events");
    assert_eq!(answer(&context, sql).await, ["12000"]);
    let plan = answer(&context, &format!("EXPLAIN {sql}")).await.concat();
    assert!(plan.contains("PlaceholderRowExec") && !plan.contains("ColfmtExec"), "{plan}");
}

#[tokio::test]
async fn counts_under_filters_and_limits_are_not_estimates() {
    for (rows, expected) in [
        ("events WHERE id >= 11990", "10"),
        ("events WHERE text LIKE '%999'", "12"),
        ("(SELECT * FROM events LIMIT 7)", "7"),
        ("(SELECT * FROM events LIMIT 50 OFFSET 11990)", "10"),
        ("(SELECT * FROM events WHERE id % 1000 = 0 LIMIT 7)", "7"),
        ("(SELECT * FROM events WHERE text LIKE '%999' LIMIT 20)", "12"),
    ] {
        assert_eq!(answer(&context(), &format!("SELECT count(*) FROM {rows}")).await, [expected]);
    }
}

#[tokio::test]
async fn columns_filters_and_limits_spare_reading() {
    let all = bytes("SELECT * FROM events").await;
    assert!(bytes("SELECT id FROM events").await < all / 3);
    assert!(bytes("SELECT * FROM events WHERE id = 7000").await < all / 6);
    assert!(bytes("SELECT * FROM events LIMIT 5").await < all / 6);
}

#[tokio::test]
async fn a_limit_above_an_exact_filter_leaves_later_files_unread() {
    let (context, file) = (session(), parquet(&events(), GROUP_ROWS));
    register(&context, "events", Dataset::open(vec![file; 4]).unwrap());
    let matching = "SELECT * FROM events WHERE text LIKE '%7'";
    let (_, every) = measure(&context, matching, "bytes_scanned").await;
    let (rows, some) = measure(&context, &format!("{matching} LIMIT 5"), "bytes_scanned").await;
    assert!(rows.len() == 5 && some < every / 3, "{some} of {every}");
}

#[tokio::test]
async fn partitions_hold_equal_shares_of_the_rows_in_order() {
    let (context, table) = (session(), DatasetTable::new(dataset()).unwrap());
    let plan = table.scan(&context.state(), Some(&[0]), &[], None).await.unwrap();
    // A plan can be run more than once.
    for _ in 0..2 {
        let partitions = collect_partitioned(plan.clone(), context.task_ctx()).await.unwrap();
        let shares: Vec<_> = partitions.iter().map(|batches| rows(batches).unwrap()).collect();
        assert_eq!(shares.iter().map(Vec::len).collect::<Vec<_>>(), [4000; 3]);
        assert_eq!(shares.concat(), (0..ROWS).map(|id| id.to_string()).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_planner_learns_bounds_and_what_a_filter_leaves() {
    let (state, table) = (session().state(), DatasetTable::new(dataset()).unwrap());
    let estimate = async |filters: &[_]| {
        let plan = table.scan(&state, Some(&[0]), filters, None).await.unwrap();
        StatisticsContext::new().compute(&*plan, &StatisticsArgs::new()).unwrap()
    };
    let id = &estimate(&[]).await.column_statistics[0];
    assert_eq!(id.min_value, Inexact(ScalarValue::from(0_i64)));
    assert_eq!(id.max_value, Inexact(ScalarValue::from(ROWS - 1)));
    assert_eq!(estimate(&[col("id").lt(lit(3000_i64))]).await.num_rows, Inexact(3000));
}

#[tokio::test]
async fn explain_analyze_shows_what_was_read_and_skipped() {
    let sql = "SELECT text FROM events WHERE id = 7000";
    let (found, skipped) = measure(&context(), sql, "rows_pruned_statistics").await;
    assert_eq!((found, skipped), (vec!["the text of event number 7000".to_owned()], 11_000));
    let report = answer(&context(), &format!("EXPLAIN ANALYZE {sql}")).await.concat();
    for part in [r#"filter="id" = 7000"#, "output_rows=1,", "bytes_scanned=", "page_index=750"] {
        assert!(report.contains(part), "no {part} in {report}");
    }
}

#[tokio::test]
async fn a_join_on_few_keys_skips_the_other_rows() {
    let context = context();
    answer(&context, "CREATE TABLE wanted (id BIGINT) AS VALUES (17), (7000), (NULL)").await;
    let sql = "SELECT events.id FROM events JOIN wanted USING (id) ORDER BY 1";
    let (found, skipped) = measure(&context, sql, "rows_pruned_statistics").await;
    assert_eq!(found, ["17", "7000"]);
    assert!(skipped >= 4000, "{skipped}");
    for (sql, expected) in [
        ("SELECT count(*) FROM events LEFT JOIN wanted USING (id)", "12000"),
        ("SELECT count(*) FROM events LEFT ANTI JOIN wanted USING (id)", "11998"),
        ("SELECT count(*) FROM (SELECT * FROM events LIMIT 20) JOIN wanted USING (id)", "1"),
    ] {
        assert_eq!(answer(&context, sql).await, [expected], "{sql}");
    }
}

#[tokio::test]
async fn a_join_on_too_many_keys_for_a_list_still_drops_rows_in_the_scan() {
    let context = context();
    answer(&context, "CREATE TABLE wanted AS SELECT id FROM events WHERE id % 20 = 0").await;
    let sql = "SELECT count(*) FROM wanted JOIN events USING (id)";
    let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let batches = collect(plan.clone(), context.task_ctx()).await.unwrap();
    assert_eq!(rows(&batches).unwrap(), ["600"]);
    assert!((600..3000).contains(&scanned(&plan)), "{}", scanned(&plan));
}

#[tokio::test]
async fn a_join_on_scattered_keys_skips_the_rows_between_them() {
    for (first, step) in [(-6000, 1), (i64::MIN, 100), (i64::MAX - 12_000, 1)] {
        let context = session();
        let keys = (0..12_000).map(|row| (row != 7).then_some(first + row * step));
        let keys: ArrayRef = Arc::new(Int64Array::from_iter(keys));
        let rows = RecordBatch::try_from_iter([("id", keys)]).unwrap();
        let wanted = concat_batches(&rows.schema(), &[rows.slice(0, 200), rows.slice(11_800, 200)]);
        context.register_batch("wanted", wanted.unwrap()).unwrap();
        register(&context, "events", Dataset::open(parquet(&rows, 1000)).unwrap());
        let sql = "SELECT count(*) FROM wanted JOIN events ON wanted.id = events.id";
        let (found, skipped) = measure(&context, sql, "rows_pruned_statistics").await;
        assert_eq!(found, ["399"]);
        assert!(skipped >= 10_000, "{skipped}");
        let with_null = sql.replace('=', "IS NOT DISTINCT FROM");
        assert_eq!(answer(&context, &with_null).await, ["400"]);
    }
}

#[tokio::test]
async fn a_folder_has_partition_keys_and_skips_files_by_them() {
    let context = session();
    register(&context, "shards", Dataset::open("../colfmt/samples/shards").unwrap());
    let sql = "SELECT DISTINCT lang FROM shards WHERE lang <> 'en'";
    let (found, skipped) = measure(&context, sql, "files_pruned").await;
    assert_eq!((found, skipped), (vec!["fr".to_owned()], 1));
}

#[tokio::test]
async fn a_table_without_rows_gives_none() {
    let context = session();
    register(&context, "empty", Dataset::open(parquet(&events().slice(0, 0), 4)).unwrap());
    assert_eq!(answer(&context, "SELECT count(*), max(id) FROM empty WHERE id > 0").await, ["0|"]);
}

#[test]
fn strings_are_views_unless_asked_otherwise() {
    let text = |table: DatasetTable| table.schema().field(1).data_type().clone();
    assert_eq!(text(DatasetTable::new(dataset()).unwrap()), DataType::Utf8View);
    let offsets = DatasetTable::with_strings(dataset(), Strings::Offsets).unwrap();
    assert_eq!(text(offsets), DataType::Utf8);
}

#[tokio::test]
async fn damage_fails_the_query_with_its_kind_and_place() {
    let mut file = parquet(&events(), GROUP_ROWS).to_vec();
    file[4..40].fill(0xff);
    let context = session();
    register(&context, "events", Dataset::open(colfmt::Bytes::from(file)).unwrap());
    let frame = context.sql("SELECT id FROM events").await.unwrap();
    let error = frame.collect().await.unwrap_err();
    let DataFusionError::External(cause) = error.find_root() else { panic!("{error}") };
    let cause = cause.downcast_ref::<colfmt::Error>().unwrap();
    assert_eq!((cause.kind(), cause.column()), (ErrorKind::Corrupt, Some("id")));
}
