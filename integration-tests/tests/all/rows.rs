//! Rows by number, by selection and by split, across files.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, BinaryArray, DictionaryArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use colfmt::{Dataset, ErrorKind, Scan, col};
use rand::prelude::*;

use crate::shards::*;

/// Files that end at these rows, in which `id` is the row's number.
fn dataset(ends: &[i64], group_rows: usize) -> Dataset {
    let starts = std::iter::once(&0).chain(ends);
    Dataset::open(
        starts.zip(ends).map(|(&start, &end)| numbered(start..end, group_rows)).collect::<Vec<_>>(),
    )
    .unwrap()
}

#[test]
fn selections_filters_and_limits_combine_in_scans_takes_and_splits() {
    let (dataset, mut rng) = (dataset(&[700, 700, 701, 2000], 450), StdRng::seed_from_u64(1));
    for _ in 0..60 {
        let mut scan = dataset.scan().threads(rng.random_range(1..4));
        let mut kept = vec![true; 2000];
        if rng.random() {
            let ranges: Vec<_> =
                (0..4).map(|_| rng.random_range(0..2000)..rng.random_range(0..=2000)).collect();
            (0..)
                .zip(&mut kept)
                .for_each(|(row, kept)| *kept &= ranges.iter().any(|range| range.contains(&row)));
            scan = scan.row_ranges(ranges);
        }
        if rng.random() {
            let mask: BooleanBuffer = (0..2000).map(|_| rng.random_bool(0.7)).collect();
            mask.iter().zip(&mut kept).for_each(|(bit, kept)| *kept &= bit);
            scan = scan.row_mask(mask);
        }
        if rng.random() {
            let from = rng.random_range(0..2000);
            kept[..from].fill(false);
            scan = scan.filter(col("id").ge(from as i64));
        }
        let limit = if rng.random() { rng.random_range(0..900) } else { usize::MAX };
        scan = if limit < usize::MAX { scan.limit(limit) } else { scan };
        let expected = |rows: &[u64]| -> Vec<i64> {
            rows.iter()
                .filter(|&&row| kept[row as usize])
                .take(limit)
                .map(|&row| row as i64)
                .collect()
        };
        let all = expected(&Vec::from_iter(0..2000));
        assert_eq!((ids(&scan), scan.count().unwrap()), (all.clone(), all.len() as u64));
        assert_eq!(
            scan.split(rng.random_range(1..9)).unwrap().iter().flat_map(ids).collect::<Vec<_>>(),
            all
        );
        let rows: Vec<u64> =
            (0..rng.random_range(0..300)).map(|_| rng.random_range(0..2000)).collect();
        assert_eq!(ids_of(scan.take(&rows).unwrap()), expected(&rows));
    }
}

#[test]
fn a_row_out_of_range_is_an_error_that_gives_the_count() {
    let dataset = dataset(&[10, 25], 10);
    assert_eq!(dataset.take(&[]).unwrap().num_rows(), 0);
    for error in [
        dataset.take(&[0, 25]).unwrap_err(),
        failure(&dataset.scan().row_ranges([0..1, 20..u64::MAX])),
    ] {
        assert_eq!(error.kind(), ErrorKind::OutOfRange);
        assert_mentions(&error, &["25 rows"]);
    }
    assert_mentions(&failure(&dataset.scan().row_mask(BooleanBuffer::new_set(3))), &["25 rows"]);
}

#[test]
fn rows_that_overflow_their_keys_get_wider_ones_or_come_in_several_batches() {
    let file = |first: u64| {
        let names: Vec<String> = (first..first + 100).map(|row| row.to_string()).collect();
        let names: DictionaryArray<Int8Type> = names.iter().map(String::as_str).collect();
        parquet(&RecordBatch::try_from_iter([("n", Arc::new(names) as ArrayRef)]).unwrap(), 100)
    };
    let (dataset, rows) =
        (Dataset::open([file(0), file(100)]).unwrap(), Vec::from_iter((0..200).rev()));
    let whole = dataset.take(&rows).unwrap();
    assert_eq!(whole["n"].data_type().to_string(), "Dictionary(Int32, Utf8)");
    assert_eq!(whole.num_rows(), 200);
    let expected: Vec<_> = rows.iter().map(|row| format!(r#"{{"n":"{row}"}}"#)).collect();
    assert_eq!(json(dataset.scan().take(&rows).unwrap()), expected.join(" "));
}

#[test]
fn splits_are_balanced_and_prefer_whole_row_groups() {
    let counts = |scan: Scan, n| -> Vec<u64> {
        scan.split(n).unwrap().iter().map(|share| share.count().unwrap()).collect()
    };
    for (ends, group_rows) in [(&[6000][..], 6000), (&[100, 150, 6000], 700)] {
        let shares = counts(dataset(ends, group_rows).scan(), 4);
        assert!(shares.iter().all(|rows| (1150..1850).contains(rows)), "{shares:?}");
    }
    assert_eq!(counts(dataset(&[1020, 2000], 2000).scan(), 2), [1020, 980]);

    let folder = tempfile::tempdir().unwrap();
    (0..4).for_each(|k| save(folder.path(), &format!("k={k}/f"), numbered(0..100, 100)));
    assert_eq!(
        counts(Dataset::open(folder.path()).unwrap().scan().filter(col("k").ge(2)), 2),
        [100, 100]
    );
}

#[test]
fn one_dataset_serves_many_threads() {
    let dataset = dataset(&[1000, 3000], 700);
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (dataset, mut rng) = (&dataset, StdRng::seed_from_u64(seed));
            scope.spawn(move || {
                for _ in 0..10 {
                    let rows: Vec<u64> = (0..20).map(|_| rng.random_range(0..3000)).collect();
                    let taken = ids_of(dataset.scan().take(&rows).unwrap());
                    assert!(taken.into_iter().eq(rows.into_iter().map(|row| row as i64)));
                }
            });
        }
    });
}

#[test]
fn threads_share_the_rows_of_one_large_column_and_keep_their_order() {
    const ROWS: usize = 10_000;
    let values = (0..ROWS).map(|row| (row as u64).to_le_bytes().repeat(900));
    let column: ArrayRef = Arc::new(BinaryArray::from_iter_values(values));
    let whole = RecordBatch::try_from_iter([("blob", column)]).unwrap();
    let dataset = Dataset::open(parquet(&whole, ROWS)).unwrap();
    let batches = dataset.scan().threads(2).batch_size(300).batches().unwrap();
    let expected = (0..ROWS).step_by(300).map(|start| whole.slice(start, 300.min(ROWS - start)));
    assert!(batches.map(Result::unwrap).eq(expected));
}
