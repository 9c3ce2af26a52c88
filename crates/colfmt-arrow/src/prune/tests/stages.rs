//! Each stage spares what it should, and says so.

use arrow_array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use arrow_buffer::BooleanBuffer;
use colfmt_scan::PruningStage;
use parquet::file::properties::EnabledStatistics;

use super::*;

const ROWS: i64 = 80_000;

/// `id` is sorted, `even` is not, and `country` has four values.
fn events(layout: WriterPropertiesBuilder) -> Bytes {
    let countries = (0..ROWS as usize).map(|row| ["BR", "JP", "KR", "US"][row % 4]);
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        (
            "even",
            Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| row * 7919 % ROWS * 2))),
        ),
        ("country", Arc::new(StringArray::from_iter_values(countries))),
    ];
    write(
        &RecordBatch::try_from_iter(columns).unwrap(),
        layout.set_dictionary_page_size_limit(1000),
    )
}

fn scan(file: &Arc<ParquetFile>, filter: &str, columns: &[usize]) -> (usize, Metrics) {
    let (rows, metrics) = run(task(file, &filter.parse().unwrap(), columns), None, 1);
    (rows.num_rows(), metrics)
}

#[test]
fn bounds_rule_out_row_groups_and_pages_and_prove_others() {
    let file = open(events(layout(20_000, 1000)));
    let (rows, metrics) = scan(&file, "id BETWEEN 30500 AND 30599", &[1]);
    let stages = [PruningStage::Statistics, PruningStage::PageIndex, PruningStage::Values];
    assert_eq!(
        (rows, stages.map(|stage| metrics.rows_pruned(stage))),
        (100, [60_000, 19_000, 900])
    );
    assert!(metrics.column_bytes("even") < 2 * 8000 + 8192, "{metrics}");
    assert!(metrics.to_string().contains("statistics        60,000 rows, ending 3 row groups"));

    let (rows, metrics) = scan(&file, "id >= 21000 AND country IS NOT NULL", &[1]);
    assert_eq!((rows, metrics.column_bytes("country")), (59_000, 0));
    assert!(metrics.column_bytes("id") < 2 * 8000, "only the boundary is in doubt: {metrics}");
}

#[test]
fn bounds_and_dictionaries_pass_through_expressions() {
    let file = open(events(layout(20_000, 1000)));
    let stages = [PruningStage::Statistics, PruningStage::PageIndex, PruningStage::Values];
    let (rows, metrics) = scan(&file, "(id - 30500) // 100 * 2 = 2", &[1]);
    assert_eq!(
        (rows, stages.map(|stage| metrics.rows_pruned(stage))),
        (100, [60_000, 19_000, 900])
    );
    let pruned = |filter| stages.map(|stage| scan(&file, filter, &[1]).1.rows_pruned(stage));
    assert_eq!(pruned("id + even // 1000 < 500")[..2], pruned("id < 500")[..2]);

    let (rows, metrics) = scan(&file, "lower(country) = 'kp'", &[0]);
    assert_eq!((rows, metrics.rows_pruned(PruningStage::Dictionary)), (0, 80_000));
    let (_, metrics) = scan(&file, "hash(id) % 2 = 0", &[0]);
    assert!(
        metrics.to_string().contains("Had to test hash(id) % 2: statistics say nothing"),
        "{metrics}"
    );
}

#[test]
fn a_dictionary_rules_out_only_while_it_is_complete() {
    let file = open(events(layout(20_000, 1000)));
    let (rows, metrics) = scan(&file, "country = 'KP' OR country LIKE '%X'", &[0]);
    assert_eq!((rows, metrics.rows_pruned(PruningStage::Dictionary)), (0, 80_000));
    let (rows, metrics) = scan(&file, "even = 77778", &[0]);
    assert_eq!((rows, metrics.rows_pruned(PruningStage::Dictionary)), (1, 0));
}

#[test]
fn a_bloom_filter_is_read_only_where_it_is_probed() {
    let bytes = events(layout(20_000, 1000).set_bloom_filter_fpp(0.0001));
    for file in [open(bytes.clone()), open(Remote(bytes))] {
        let (rows, metrics) = scan(&file, "even IN (77777, 88889)", &[0]);
        assert_eq!((rows, metrics.rows_pruned(PruningStage::BloomFilter)), (0, 80_000));
        assert!(file.is_remote() || metrics.bytes_read() < 1000, "{metrics}");
        let (rows, metrics) = scan(&file, "even = 77778", &[0]);
        assert_eq!((rows, metrics.rows_pruned(PruningStage::BloomFilter)), (1, 60_000));
    }
}

#[test]
fn damaged_indexes_and_filters_are_done_without() {
    let whole = events(layout(20_000, 1000).set_bloom_filter_enabled(true));
    let (footer, mut bytes) = (open(whole.clone()).footer().clone(), whole.to_vec());
    for (group, leaf) in (0..4).flat_map(|group| [(group, 0), (group, 1)]) {
        let chunk = footer.chunk(group, leaf).unwrap();
        for start in [chunk.column_index.unwrap().start, chunk.bloom_filter_offset.unwrap()] {
            bytes[start as usize..][..8].fill(0xff);
        }
    }
    assert_eq!(scan(&open(Bytes::from(bytes)), "id = 5 OR even = 77778", &[2]).0, 2);
}

#[test]
fn a_limit_stops_the_testing() {
    let file = open(events(layout(40_000, 1000)));
    let (rows, metrics) = run(task(&file, &"even > 80000".parse().unwrap(), &[0]), Some(10), 1);
    assert_eq!(rows.num_rows(), 10);
    assert!(metrics.rows_pruned(PruningStage::Values) < 5000, "{metrics}");
}

#[test]
fn a_column_that_rejects_nothing_comes_to_be_tested_last() {
    let file = open(events(layout(20_000, 1000)));
    let task = task(&file, &"country <> 'CC' AND even = 77778".parse().unwrap(), &[0]);
    let (rows, metrics) = run(task, None, 1);
    assert_eq!(rows.num_rows(), 1);
    // It is the cheaper one, so it is tried first in the first row group, and then only for the match.
    let chunk_bytes = file.footer().chunk(0, 2).unwrap().compressed_bytes;
    assert!(
        (chunk_bytes..=2 * chunk_bytes).contains(&metrics.column_bytes("country")),
        "{metrics}"
    );
}

#[test]
fn explain_says_why_rows_had_to_be_tested() {
    let without_index = layout(20_000, 1000).set_statistics_enabled(EnabledStatistics::Chunk);
    let (_, metrics) = scan(&open(events(without_index)), "country > 'K'", &[0]);
    let expected = ("country", "not sorted by country; no page index".to_owned());
    assert_eq!(metrics.pruning_misses().collect::<Vec<_>>(), [expected]);
}

#[test]
fn threads_share_one_large_row_group() {
    let rows = 2_100_000;
    let flags = BooleanArray::from(BooleanBuffer::collect_bool(rows, |row| row % 1000 == 999));
    let table = RecordBatch::try_from_iter([("flag", Arc::new(flags) as ArrayRef)]).unwrap();
    let file = open(write(&table, layout(rows, 100_000)));
    let found =
        task(&file, &"flag".parse().unwrap(), &[]).matching_rows(&ScanContext::new(Some(2)));
    assert!(found.unwrap().ranges().flatten().eq((999..rows).step_by(1000)));
}
