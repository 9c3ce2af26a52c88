//! The pipeline over a format whose every column holds the row numbers.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, UInt64Array};
use arrow_schema::{DataType, Field, Schema};
use colfmt_common::error::overflow;
use rand::prelude::*;

use super::*;
use crate::fragment::{ColumnReader, ColumnRequest, Fragment, Part, Purpose, SizedArray};
use crate::selection::Selection;

#[derive(Clone)]
struct Numbers {
    schema: SchemaRef,
    rows: Range<usize>,
    part_rows: usize,
    remote: bool,
    damaged_row: Option<usize>,
    /// From this row on, a reader that starts there is off by one; one that passes it notices.
    misindexed_row: Option<usize>,
    /// Column 0 overflows when it is asked for more.
    max_rows: usize,
    /// What a value claims to take.
    value_bytes: u64,
    /// What a value of the first column is measured to take, and then half as much and so on.
    measured_bytes: usize,
    planned: Arc<AtomicUsize>,
    decoded: Arc<AtomicUsize>,
}

impl Numbers {
    fn new(rows: usize, part_rows: usize, columns: usize) -> Self {
        let field = |index| Field::new(format!("c{index}"), DataType::UInt64, false);
        let schema = Arc::new(Schema::new((0..columns).map(field).collect::<Vec<_>>()));
        let (remote, damaged_row, planned, decoded) = Default::default();
        let (rows, max_rows) = (0..rows, usize::MAX);
        Self {
            schema,
            rows,
            part_rows,
            remote,
            damaged_row,
            misindexed_row: None,
            max_rows,
            value_bytes: 8,
            measured_bytes: 0,
            planned,
            decoded,
        }
    }

    /// The values decoded, once they are at least `least` and have had time to grow further.
    fn settled(&self, least: usize) -> usize {
        let start = Instant::now();
        while self.decoded.load(SeqCst) < least {
            assert!(start.elapsed() < Duration::from_secs(60), "the decoders have stalled");
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(100));
        self.decoded.load(SeqCst)
    }

    fn scan(
        &self,
        rows: Selection,
        threads: usize,
        batch_rows: usize,
        limit: Option<usize>,
    ) -> Pipeline {
        let request = |(index, field): (usize, &Arc<Field>)| ColumnRequest {
            index,
            field: field.clone(),
            purpose: Purpose::Output,
        };
        let columns = self.schema.fields().iter().enumerate().map(request).collect();
        let task = Task::new(Arc::new(self.clone()), rows, columns);
        let output = Output { schema: self.schema.clone(), batch_rows, limit };
        Pipeline::new([Ok(task)].into_iter(), output, ScanContext::new(Some(threads)))
    }
}

impl Fragment for Numbers {
    fn name(&self) -> &str {
        "numbers"
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.remote
    }

    fn stored_rows(&self) -> usize {
        self.rows.end
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        let starts = self.rows.clone().step_by(self.part_rows);
        starts.map(|start| start..self.rows.end.min(start + self.part_rows)).collect()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, _: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(Self { rows, ..(*self).clone() })
    }
}

impl Part for Numbers {
    fn decoded_bytes(&self, _: &ColumnRequest) -> u64 {
        self.rows.len() as u64 * self.value_bytes
    }

    fn starting_points(&self, _: &ColumnRequest) -> u64 {
        self.rows.len() as u64 / 10
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        self.misindexed_row.map(|_| Arc::new(Self { misindexed_row: None, ..self.clone() }) as _)
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        rows: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        self.planned.fetch_add(1, SeqCst);
        let is_off = self.misindexed_row.is_some_and(|row| rows.next_from(0) > Some(row));
        let first = self.rows.start + usize::from(is_off);
        let rows: Vec<usize> = rows.ranges().flatten().map(|row| first + row).collect();
        let reader = |column: &ColumnRequest| {
            Box::new((self.clone(), column.index, rows.clone().into_iter())) as _
        };
        Ok(columns.iter().map(reader).collect())
    }
}

impl ColumnReader for (Numbers, usize, std::vec::IntoIter<usize>) {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let (numbers, column, rest) = self;
        let rows: Vec<usize> = rest.take(rows).collect();
        if *column == 0 && rows.len() > numbers.max_rows {
            return Err(overflow("too many"));
        }
        let bad_row = numbers.damaged_row.or(numbers.misindexed_row);
        if *column == 0 && bad_row.is_some_and(|row| rows.contains(&row)) {
            return Err(Error::corrupt("damaged"));
        }
        numbers.decoded.fetch_add(rows.len(), SeqCst);
        Ok(Arc::new(UInt64Array::from_iter_values(rows.into_iter().map(|row| row as u64))))
    }

    fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
        let each = self.0.measured_bytes / (self.1 + 1);
        let array = self.read(rows.min(bytes / each.max(1)).max(1))?;
        Ok(SizedArray { bytes: each * array.len(), array })
    }
}

fn rows_of(batch: &RecordBatch) -> Vec<usize> {
    assert!(batch.columns().iter().all(|column| column == batch.column(0)));
    batch.column(0).as_primitive::<UInt64Type>().values().iter().map(|&row| row as usize).collect()
}

fn poll_to_end(mut pipeline: Pipeline) -> Vec<Result<RecordBatch>> {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut batches = Vec::new();
    loop {
        match pipeline.poll_next(&mut Context::from_waker(&waker)) {
            Poll::Ready(Some(batch)) => batches.push(batch),
            Poll::Ready(None) => return batches,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn rows_come_in_order_whatever_the_threads_limits_and_overflows() {
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..150 {
        let mut numbers = Numbers::new(3000, rng.random_range(1..2500), rng.random_range(1..12));
        (numbers.remote, numbers.max_rows) = (rng.random(), rng.random_range(20..400));
        numbers.value_bytes = *[8, 100_000].choose(&mut rng).unwrap();
        numbers.measured_bytes = *[0, 100, 3 << 20].choose(&mut rng).unwrap();
        let share = *[0.0, 0.01, 0.6, 1.0].choose(&mut rng).unwrap();
        let mut expected: Vec<usize> = (0..3000).filter(|_| rng.random_bool(share)).collect();
        let selection = Selection::from_rows(3000, expected.iter().copied());
        let limit = rng.random::<bool>().then(|| rng.random_range(0..2000));
        expected.truncate(limit.unwrap_or(usize::MAX));
        let batch_rows = rng.random_range(1..300);
        let pipeline = numbers.scan(selection, rng.random_range(1..5), batch_rows, limit);
        let batches = if rng.random() { pipeline.collect() } else { poll_to_end(pipeline) };
        let batches: Vec<RecordBatch> = batches.into_iter().map(Result::unwrap).collect();
        assert!(batches.iter().all(|batch| (1..=batch_rows).contains(&batch.num_rows())));
        assert_eq!(batches.iter().flat_map(rows_of).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn an_error_comes_after_the_rows_before_it_and_ends_the_scan() {
    for threads in 1..5 {
        let numbers = Numbers { damaged_row: Some(25_000), ..Numbers::new(40_000, 10_000, 5) };
        let mut batches: Vec<_> =
            numbers.scan(Selection::all(40_000), threads, 100, None).collect();
        assert_eq!(batches.pop().unwrap().unwrap_err().to_string(), "damaged");
        let rows: Vec<usize> = batches.iter().flat_map(|b| rows_of(b.as_ref().unwrap())).collect();
        assert!((24_000..=25_000).contains(&rows.len()) && rows.iter().copied().eq(0..rows.len()));
    }
}

#[test]
fn a_slow_consumer_holds_the_decoders_back() {
    let numbers = Numbers::new(50_000_000, 100_000, 2);
    let mut pipeline = numbers.scan(Selection::all(50_000_000), 3, 1000, None);
    pipeline.next().unwrap().unwrap();
    assert!(numbers.settled(2 * 10_000) <= 2 * 4 * 100_000, "more than the open parts");
    // They go on once the consumer does.
    let rows = pipeline.take(1000).flat_map(|batch| rows_of(&batch.unwrap()));
    assert!(rows.eq(1000..1_001_000));
}

#[test]
fn only_one_part_of_many_columns_is_decoded_ahead() {
    let (part_rows, columns) = (8192, 64);
    let numbers = Numbers::new(10 * part_rows, part_rows, columns);
    let mut pipeline = numbers.scan(Selection::all(10 * part_rows), 3, part_rows, None);
    pipeline.next().unwrap().unwrap();
    assert_eq!(numbers.settled(2 * part_rows * columns), 2 * part_rows * columns);
    assert!(pipeline.flat_map(|batch| rows_of(&batch.unwrap())).eq(part_rows..10 * part_rows));
}

#[test]
fn a_large_part_of_one_column_is_read_in_pieces_that_keep_its_order() {
    let numbers = Numbers { value_bytes: 50_000, ..Numbers::new(4000, 4000, 1) };
    for (threads, pieces) in [(1, 1), (2, 4), (3, 3)] {
        numbers.planned.store(0, SeqCst);
        let batches = numbers.scan(Selection::all(4000), threads, 70, None);
        let batches: Vec<RecordBatch> = batches.map(Result::unwrap).collect();
        assert_eq!(
            (numbers.planned.load(SeqCst), batches.len()),
            (pieces, 4000_usize.div_ceil(70))
        );
        assert!(batches.iter().flat_map(rows_of).eq(0..4000));
    }
}

#[test]
fn rows_that_are_larger_than_estimated_come_in_small_batches_and_are_not_decoded_far_ahead() {
    let lengths = |threads| {
        let numbers = Numbers { measured_bytes: 6 << 20, ..Numbers::new(20_000, 10_000, 3) };
        let mut pipeline = numbers.scan(Selection::all(20_000), threads, 8192, None);
        let first = pipeline.next();
        std::thread::sleep(Duration::from_millis(100));
        assert!(numbers.decoded.load(SeqCst) < 1000);
        let batches = first.into_iter().chain(pipeline);
        batches.map(|batch| batch.unwrap().num_rows()).collect::<Vec<_>>()
    };
    let alone = lengths(1);
    // A row has 6 + 3 + 2 MiB.
    assert!(alone.iter().all(|rows| rows * 11 <= 150), "{alone:?}");
    assert_eq!(alone.iter().sum::<usize>(), 20_000);
    assert_eq!(lengths(3), alone);
}

#[test]
fn pieces_that_started_by_a_wrong_index_are_read_again() {
    for (threads, row) in [(2, 10), (2, 1500), (3, 700), (4, 3990)] {
        let numbers = Numbers::new(4000, 4000, 1);
        let numbers = Numbers { value_bytes: 50_000, misindexed_row: Some(row), ..numbers };
        let scan = || numbers.scan(Selection::all(4000), threads, 70, None);
        for batches in [scan().collect(), poll_to_end(scan())] {
            assert!(batches.into_iter().flat_map(|batch| rows_of(&batch.unwrap())).eq(0..4000));
        }
    }
}

#[test]
fn a_limit_stops_the_decoding() {
    let numbers = Numbers::new(1_000_000, 1000, 1);
    let batches = numbers.scan(Selection::all(1_000_000), 4, 100, Some(1500));
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 1500);
    assert_eq!(numbers.decoded.load(SeqCst), 1500);
}
