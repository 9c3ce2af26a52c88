//! Sessions, cancel tokens and spans.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use colfmt::{CancelToken, Dataset, Error, ErrorKind, OpenOptions, Session, Table, col};
use tracing::span::{Attributes, Id, Record};

use crate::shards::*;

#[test]
fn a_token_stops_a_scan_that_was_started_under_it_and_no_other() {
    let dataset = Dataset::open(numbered(0..10_000, 1000)).unwrap();
    let scan = dataset.scan().batch_size(10);
    let token = CancelToken::new();
    let mut covered = token.run(|| scan.batches()).unwrap();
    let other = scan.batches().unwrap();
    covered.next().unwrap().unwrap();
    token.cancel();
    let error = covered.find_map(Result::err).unwrap();
    assert_eq!(Error::from(error).kind(), ErrorKind::Cancelled);
    assert_eq!(ids_of(other).len(), 10_000);
}

#[test]
fn a_cancelled_write_commits_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let rows = Dataset::open(numbered(0..100, 100)).unwrap().scan();
    let table = Table::create(folder.path().join("t.lance"), rows.batches().unwrap()).unwrap();
    let token = CancelToken::new();
    let batches = rows.batches().unwrap();
    token.cancel();
    assert_eq!(token.run(|| table.append(batches)).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(table.dataset().unwrap().version(), Some(1));
}

#[test]
fn a_session_of_one_thread_reads_on_the_callers() {
    struct Watched(bytes::Bytes, Mutex<Vec<std::thread::ThreadId>>);
    impl colfmt::Source for Watched {
        fn name(&self) -> &str {
            "watched"
        }
        fn size(&self) -> std::io::Result<u64> {
            self.0.size()
        }
        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
            self.1.lock().unwrap().push(std::thread::current().id());
            self.0.read_at(offset, buffer)
        }
    }
    let source = Arc::new(Watched(numbered(0..200_000, 10_000), Mutex::default()));
    let options = OpenOptions::new().session(&Session::new().threads(1));
    assert_eq!(ids(&options.open(source.clone()).unwrap().scan()).len(), 200_000);
    let readers = source.1.lock().unwrap();
    assert!(readers.len() > 20 && readers.iter().all(|&id| id == std::thread::current().id()));
}

/// Notes the names of spans.
#[derive(Default)]
struct SpanNames(Mutex<Vec<&'static str>>, AtomicU64);

impl tracing::Subscriber for SpanNames {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        metadata.target().starts_with("colfmt")
    }
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(span.metadata().name());
        Id::from_u64(self.1.fetch_add(1, Relaxed) + 1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn operations_emit_spans() {
    let names = Arc::new(SpanNames::default());
    // A second subscriber makes `tracing` ask each thread's own, whichever test came first.
    let _other = tracing::Dispatch::new(SpanNames::default());
    let folder = tempfile::tempdir().unwrap();
    tracing::subscriber::with_default(names.clone(), || {
        let dataset = Dataset::open(numbered(0..10, 10)).unwrap();
        let rows = dataset.scan().batches().unwrap();
        Table::create(folder.path().join("t"), rows).unwrap().delete(col("id").eq(1)).unwrap();
        dataset.loader().batch_size(2).build().unwrap().batches().unwrap();
    });
    assert_eq!(*names.0.lock().unwrap(), ["open", "scan", "table", "table", "loader", "epoch"]);
}
