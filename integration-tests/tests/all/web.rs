//! Reading over HTTP, from a server that counts and fails.

use bytes::Bytes;
use colfmt::{Dataset, ErrorKind, OpenOptions};
use colfmt_integration_tests::{Fault, WebServer};

use crate::shards::*;

/// Enough that the file is much longer than the tail that opening it brings.
const ROWS: i64 = 60_000;

fn served() -> (WebServer, String, usize) {
    let (server, file) = (WebServer::start(), numbered(0..ROWS, 10_000));
    let url = server.put("a%2Fb/t.parquet?signature=secret", file.clone());
    (server, url, file.len())
}

#[test]
fn one_request_opens_a_file_and_the_metrics_agree_with_the_server() {
    let (server, url, size) = served();
    let dataset = Dataset::open(url).unwrap();
    let mut bodies = server.take_bodies();
    assert_eq!(bodies.len(), 1);
    let scan = dataset.scan();
    assert!(ids(&scan).into_iter().eq(0..ROWS));
    bodies.extend(server.take_bodies());
    assert!(bodies.len() <= 7 && bodies.iter().sum::<usize>() <= size, "{bodies:?} of {size}");
    assert_eq!(scan.metrics().bytes_read(), bodies.iter().sum::<usize>() as u64);
    assert_eq!(scan.metrics().requests(), bodies.len() as u64);
}

#[test]
fn a_limit_stops_the_reading() {
    let (server, url, size) = served();
    let dataset = Dataset::open(url).unwrap();
    server.take_bodies();
    assert_eq!(ids(&dataset.scan().limit(1)), [0]);
    assert!(server.take_bodies().iter().sum::<usize>() < size / 5);
}

#[test]
fn failures_are_retried() {
    let (server, url, _) = served();
    server.fail([Fault::Status(503), Fault::CutShort]);
    let dataset = Dataset::open(url).unwrap();
    server.fail([Fault::HangUp, Fault::Status(500), Fault::CutShort, Fault::Status(429)]);
    assert!(ids(&dataset.scan()).into_iter().eq(0..ROWS));
}

#[test]
fn a_lasting_failure_names_the_file_but_not_its_signature() {
    let (server, url, _) = served();
    let options = OpenOptions::new().storage_options([("max_retries", "1")]);
    for faults in [vec![Fault::Status(503); 2], vec![Fault::Status(403)], vec![Fault::HangUp; 2]] {
        server.fail(faults);
        let error = options.open(&url).unwrap_err();
        assert_eq!(
            (error.kind(), error.file()),
            (ErrorKind::Io, Some(&*server.url("a%2Fb/t.parquet")))
        );
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    assert_eq!(Dataset::open(server.url("missing")).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(
        Dataset::open(server.put("empty", Bytes::new())).unwrap_err().kind(),
        ErrorKind::Corrupt
    );
    assert_mentions(
        &OpenOptions::new().storage_options([("endpiont", "")]).open(url).unwrap_err(),
        &["endpiont"],
    );
}

#[test]
fn an_object_that_is_replaced_is_an_error_and_not_a_mix() {
    let (server, file) = (WebServer::start(), numbered(0..ROWS, 10_000));
    for replacement in [file.clone(), numbered(0..10, 10)] {
        let dataset = Dataset::open(server.put("t", file.clone())).unwrap();
        assert_eq!(ids(&dataset.scan().limit(1)), [0]);
        server.put("t", replacement);
        assert_mentions(&failure(&dataset.scan()), &["/t", "has changed"]);
    }
}

#[test]
fn a_server_without_ranges_is_read_whole() {
    let (server, url, _) = served();
    server.ignore_ranges();
    let dataset = Dataset::open(url).unwrap();
    server.take_bodies();
    assert!(ids(&dataset.scan()).into_iter().eq(0..ROWS));
    assert!(server.take_bodies().is_empty());
}

#[test]
fn answers_in_chunks_are_read_with_and_without_ranges() {
    let (server, url, _) = served();
    let text = server.put("t.csv", format!("id\n{}", "7\n".repeat(20_000)).into());
    let empty = server.put("empty", Bytes::new());
    server.send_chunks();
    let check = || {
        assert!(ids(&Dataset::open(&url).unwrap().scan()).into_iter().eq(0..ROWS));
        assert_eq!(ids(&Dataset::open(&text).unwrap().scan()), [7; 20_000]);
        assert_eq!(Dataset::open(&empty).unwrap_err().kind(), ErrorKind::Corrupt);
    };
    server.fail([Fault::CutShort]);
    check();
    server.ignore_ranges();
    check();
}

#[test]
fn an_answer_without_its_last_chunk_is_an_error() {
    let server = WebServer::start();
    let session = colfmt::Session::new().storage_options([("max_retries", "0")]);
    let file = session.locate(server.put("t", "all of it".into())).unwrap();
    server.send_chunks();
    assert_eq!(file.read().unwrap(), "all of it");
    server.fail([Fault::CutShort]);
    assert_eq!(file.read().unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn blocking_and_async_calls_both_work_inside_a_runtime() {
    let (_server, url, _) = served();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move {
        assert!(ids(&Dataset::open(&url).unwrap().scan()).into_iter().eq(0..ROWS));
        let dataset = Dataset::open_async(url).await.unwrap();
        let (mut stream, mut rows) = (dataset.scan().stream().unwrap(), 0);
        while let Some(batch) = stream.next_batch().await.unwrap() {
            rows += batch.num_rows() as i64;
        }
        assert_eq!(rows, ROWS);
        assert_eq!(dataset.take_async(&[9, 2]).await.unwrap(), dataset.take(&[9, 2]).unwrap());
    });
    runtime.block_on(task).unwrap();
}

#[test]
fn google_and_azure_urls_are_read_from_their_endpoints() {
    let server = WebServer::start();
    server.put("box/t", numbered(0..ROWS, 10_000));
    server.send_chunks();
    let endpoint = server.url("");
    let endpoint = endpoint.trim_end_matches('/');
    let key = r#"{"disable_oauth":true,"client_email":"","private_key":"","private_key_id":""}"#;
    let google = vec![("base_url", endpoint), ("service_account_key", key)];
    let azure = vec![
        ("endpoint", endpoint),
        ("account_name", "test"),
        ("account_key", "dGVzdA=="),
        ("credential_type", "access_key"),
    ];
    for (url, options) in [("gs://box/t", google), ("az://box/t", azure)] {
        let dataset = OpenOptions::new().storage_options(options).open(url).unwrap();
        assert!(ids(&dataset.scan()).into_iter().eq(0..ROWS), "{url}");
    }
}
