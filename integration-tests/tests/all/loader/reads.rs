use std::time::{Duration, Instant};

use arrow_array::types::{Float32Type, Int32Type};
use colfmt::{Error, ErrorKind};
use colfmt_integration_tests::WebServer;

use super::*;

const ROWS: i64 = 20_000;

fn text() -> RecordBatch {
    with_ids(0..ROWS, StringArray::from_iter_values((0..ROWS).map(|id| format!("{id:0200}"))))
}

/// The bytes that the loader reads from here to the epoch's end, over those of `file`.
fn times_read(loader: &mut Loader, file: &Bytes) -> f64 {
    steps(loader);
    loader.metrics().bytes_read() as f64 / file.len() as f64
}

#[test]
fn one_row_group_without_an_index_is_read_about_once() {
    let items = |id| Some((0..50).map(move |at| Some(id as i32 + at)));
    let floats = (0..ROWS).map(|id| items(id).map(|all| all.map(|at| at.map(|at| at as f32))));
    let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(floats, 50);
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>((0..ROWS).map(items));
    // Rows are found by the pages' headers, or for lists by the pages. Then the dataset knows.
    let cases = [(text(), 1.7), (with_ids(0..ROWS, vectors), 1.7), (with_ids(0..ROWS, lists), 2.7)];
    for (batch, at_first) in cases {
        let file = bare_row_group(&batch, false);
        let settings = Dataset::open(file.clone())
            .unwrap()
            .loader()
            .shuffle(Shuffle::Windows)
            .memory_limit(3 << 20);
        let mut loader = settings.threads(4).build().unwrap();
        for (epoch, most) in [(0, at_first), (1, 1.3)] {
            loader.set_epoch(epoch);
            let times = times_read(&mut loader, &file);
            assert!((0.99..most).contains(&times), "{times} of {}", batch.schema());
        }
    }
}

#[test]
fn ranks_together_read_the_files_about_once() {
    let file = parquet(&text(), 500);
    let rank = |rank| {
        let settings =
            Dataset::open(file.clone()).unwrap().loader().shuffle(Shuffle::Windows).rank(rank, 4);
        times_read(&mut settings.build().unwrap(), &file)
    };
    let times: f64 = (0..4).map(rank).sum();
    assert!(times < 1.2, "{times}");
}

#[test]
fn resuming_late_reads_only_the_last_window() {
    let file = bare_row_group(&text(), false);
    let settings = || {
        Dataset::open(file.clone())
            .unwrap()
            .loader()
            .shuffle(Shuffle::Windows)
            .memory_limit(1 << 20)
    };
    let (mut first, mut resumed) = (settings().build().unwrap(), settings().build().unwrap());
    first.batches().unwrap().nth(first.len() - 4).unwrap().unwrap();
    resumed.load_state(&first.state().unwrap()).unwrap();
    let times = times_read(&mut resumed, &file);
    // A twelfth of the rows, and the headers of the pages before them.
    assert!(times < 0.25, "{times}");
}

#[test]
fn rows_larger_than_the_metadata_says_are_read_in_passes_in_the_same_order() {
    let is_large = |id: i64| id > 1500;
    let value = |id| if is_large(id) { "long".repeat(2500) } else { "short".to_owned() };
    let batch = with_ids(0..2000, StringArray::from_iter_values((0..2000).map(value)));
    let file = bare_row_group(&batch, true);
    let settings =
        Dataset::open(file.clone()).unwrap().loader().shuffle(Shuffle::Windows).batch_size(10);
    let mut tight = settings.clone().memory_limit(1 << 20).build().unwrap();
    // By the metadata the rows fit either limit, so both loaders have one window.
    assert_eq!(steps(&mut tight), epoch(&settings, 0));
    assert!(tight.metrics().bytes_read() > 5 * file.len() as u64, "5 MB cannot be held at once");
}

#[test]
fn it_reads_ahead_of_the_consumer_but_not_far() {
    const LIMIT: u64 = 1 << 20;
    const PAGE: u64 = 100 * 204;
    let file = bare_row_group(&text(), false);
    let settings = Dataset::open(file)
        .unwrap()
        .loader()
        .shuffle(Shuffle::Windows)
        .memory_limit(LIMIT as usize)
        .threads(1);
    let mut loader = settings.build().unwrap();
    // Until the dataset knows where the pages are, finding a slice reads the headers before it,
    // and up to 128 KiB after it. That is not reading ahead.
    steps(&mut loader);
    let (batches, start) = (loader.batches().unwrap(), Instant::now());
    // Of the file's 4 MB, a window of a third of the limit, and the next up to half the limit.
    while batches.metrics().column_bytes("value") < 420_000 {
        assert!(start.elapsed() < Duration::from_secs(120), "{}", batches.metrics());
        std::thread::sleep(Duration::from_millis(5));
    }
    std::thread::sleep(Duration::from_millis(200));
    // One more chunk of rows, and a page at each end of the two windows' four slices.
    let most = LIMIT / 2 + LIMIT / 16 + 2 * 2 * 4 * PAGE;
    assert!(batches.metrics().column_bytes("value") < most, "{}", batches.metrics());
    assert!(loader.state().unwrap().contains(r#""step":0,"#));
}

#[test]
fn a_remote_file_has_the_order_of_a_local_one() {
    let (server, file) = (WebServer::start(), numbered(0..20_000, 1000));
    let order = |dataset: Dataset| {
        epoch(&dataset.loader().shuffle(Shuffle::Windows).memory_limit(300_000), 0)
    };
    let remote = Dataset::open(server.put("t.parquet", file.clone())).unwrap();
    assert_eq!(order(remote), order(Dataset::open(file).unwrap()));
}

#[test]
fn a_damaged_page_ends_the_epoch_with_its_place() {
    let mut file = bare_row_group(&text(), false).to_vec();
    let middle = file.len() / 2;
    file[middle..middle + 50_000].fill(0xff);
    let settings = Dataset::open(Bytes::from(file))
        .unwrap()
        .loader()
        .shuffle(Shuffle::Windows)
        .memory_limit(1 << 20);
    let mut batches = settings.build().unwrap().batches().unwrap();
    let error = Error::from(batches.find_map(Result::err).unwrap());
    assert_eq!((error.kind(), error.column()), (ErrorKind::Corrupt, Some("value")));
    assert!(batches.next().is_none());
}
