//! The ordinary scan, over rows that come only once and in order.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow_schema::SchemaRef;
use colfmt::dataset::{BatchIterator, BatchSource};
use colfmt::scan::Strings;
use colfmt::{Dataset, Error, ErrorKind, OpenOptions, Scan, col};

use crate::shards::*;

struct Once(SchemaRef, Mutex<Option<BatchIterator>>);

impl BatchSource for Once {
    fn name(&self) -> &str {
        "the pipe"
    }

    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    fn batches(&self) -> colfmt::Result<BatchIterator> {
        self.1.lock().unwrap().take().ok_or_else(|| Error::invalid("it was read before"))
    }
}

/// The ids 0 to 99 in batches of ten, and how many of those have been asked for.
fn pipe() -> (Scan, Arc<AtomicUsize>) {
    let batches =
        Dataset::open(numbered(0..100, 10)).unwrap().scan().batch_size(10).batches().unwrap();
    let schema = batches.schema();
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let batches = batches.map(move |batch| {
        counter.fetch_add(1, Relaxed);
        Ok(batch?)
    });
    let source = Once(schema, Mutex::new(Some(Box::new(batches))));
    (OpenOptions::new().open_batches(Arc::new(source)).unwrap().scan(), count)
}

#[test]
fn a_scan_filters_and_reshapes_and_reads_no_further_than_it_needs() {
    let (scan, batches_read) = pipe();
    let scan =
        scan.filter(col("id").gt(17)).columns(["text", "id"]).strings(Strings::View).limit(4);
    assert_eq!(types(&scan), ["Utf8View", "Int64"]);
    assert_eq!(ids(&scan), [18, 19, 20, 21]);
    assert_eq!(batches_read.load(Relaxed), 3);
    assert_eq!(pipe().0.dataset().num_rows().unwrap(), 100);
    assert_eq!(ids(&pipe().0.row_ranges([8..12, 50..51])), [8, 9, 10, 11, 50]);
}

#[test]
fn a_take_with_a_filter_needs_one_pass() {
    let (scan, batches_read) = pipe();
    let taken = scan.filter(col("id").ne(3)).take(&[42, 3, 7, 42]).unwrap();
    assert_eq!(ids_of(taken), [42, 7, 42]);
    assert_eq!(batches_read.load(Relaxed), 5);
    let error = pipe().0.take(&[5, 100]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfRange);
    assert_mentions(&error, &["row 100", "the pipe has 100 rows"]);
}

#[test]
fn what_needs_random_access_says_so() {
    let (scan, _) = pipe();
    assert_mentions(&scan.dataset().loader().build().unwrap_err(), &["the pipe", "only in order"]);
    assert_eq!(scan.serialize().unwrap_err().kind(), ErrorKind::Unsupported);
    let shares = scan.split(2).unwrap();
    assert_eq!(ids(&shares[0]).len(), 100);
    assert_eq!(shares[1].count().unwrap(), 0);
}
