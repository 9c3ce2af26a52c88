//! `colfmt search` and `colfmt index`.

use arrow_array::FixedSizeListArray;
use arrow_array::types::Float32Type;

use super::*;

/// With `t.parquet`, in which the row `id` has the point (-id, 1).
fn with_points() -> Folder {
    let points = (0..300).map(|id| Some([Some(-id as f32), Some(1.0)]));
    let points = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(points, 2);
    let columns = [("id", sample(300)["id"].clone()), ("point", Arc::new(points))];
    let folder = Folder::new();
    folder.save_parquet("t.parquet", &RecordBatch::try_from_iter(columns).unwrap());
    folder
}

fn search<'a>(path: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["search", path, "--column", "point", "-c", "id", "-f", "csv", "-k", "2"], more].concat()
}

#[test]
fn a_query_may_be_written_in_several_ways() {
    let folder = with_points();
    for query in ["-7.25,1", "[-7.25, 1.0]", "-7.25 1e0"] {
        let found = folder.run(&search("t.parquet", &["--vector", query]));
        assert_eq!(found, "id,_distance\n7,0.0625\n8,0.5625\n");
    }
    std::fs::write(folder.path().join("queries"), "[0, 3]\n\n-400,1\n").unwrap();
    let expected = "id,_distance,query_index\n0,4.0,0\n1,5.0,0\n200,40000.0,1\n199,40401.0,1\n";
    for queries in [&["--queries", "queries"][..], &["--vector", "0,3", "--vector", "-400,1"]] {
        let arguments = search("t.parquet", &[queries, &["--where", "id <= 200"]].concat());
        assert_eq!(folder.run(&arguments), expected);
    }
}

#[test]
fn a_wrong_query_is_explained() {
    let folder = with_points();
    let fail = |status, query| folder.fail(status, &search("t.parquet", &["--vector", query]));
    assert!(fail(2, "1,,2").contains("\"\" is not a number"));
    assert!(fail(1, "1,2,3").contains("the query has 3 values, but the vectors have 2"));
    assert!(fail(1, "1,nan").contains("the query has NaN at position 1"));
}

#[test]
fn an_index_is_made_extended_listed_and_dropped() {
    let folder = with_points();
    folder.run(&["table", "create", "t.lance", "t.parquet"]);
    let create = ["index", "create", "t.lance", "--column", "point", "--type", "hnsw"];
    let said = folder.fail(0, &[&create[..], &["--memory-limit", "10MiB"]].concat());
    let expected = "version 2: point_idx on point: hnsw, l2, 300 rows, measured recall@10 ";
    assert!(said.strip_prefix(expected).unwrap().trim().parse::<f64>().unwrap() >= 0.95, "{said}");

    folder.run(&["table", "append", "t.lance", "t.parquet"]);
    let list = ["index", "list", "t.lance"];
    assert_eq!(folder.run(&list), "point_idx on point: hnsw, l2, 300 rows, 300 not covered\n");
    let query = search("t.lance", &["--vector", "-7,1", "--explain"]);
    assert!(folder.fail(0, &query).contains("300 rows through the index point_idx, and 300 rows"));
    folder.run(&["index", "extend", "t.lance"]);
    assert!(folder.run(&[&list[..], &["--json"]].concat()).contains("\"rows_indexed\":600"));
    assert_eq!(folder.run(&query), "id,_distance\n7,0.0\n7,0.0\n");

    folder.run(&["index", "drop", "t.lance", "point_idx"]);
    assert_eq!(folder.run(&list), "");
}

#[test]
fn words_are_searched_alone_or_with_a_vector() {
    let folder = Folder::new();
    let rows = r#"{"id": 0, "body": "moss", "title": "Owls", "point": [0.5]}
{"id": 1, "body": "an owl on a fern", "title": "天気は晴れ", "point": [1.5]}
{"id": 2, "body": "fern, owl", "title": null, "point": [2.5]}"#;
    std::fs::write(folder.path().join("t.jsonl"), rows).unwrap();
    folder.run(&["table", "create", "t.lance", "t.jsonl"]);
    let create = ["index", "create", "t.lance", "--column", "body", "--type", "full-text"];
    let said = folder.fail(0, &[&create[..], &["--positions"]].concat());
    assert_eq!(said, "version 2: body_idx on body: full-text, 3 rows\n");
    let command = |more: &'static str| {
        ["search", "t.lance", "-c", "id", "-f", "csv"]
            .into_iter()
            .chain(more.split(' '))
            .collect::<Vec<_>>()
    };
    let ids = |more| {
        let printed = folder.run(&command(more));
        printed.lines().skip(1).map(|line| &line[..1]).collect::<String>()
    };
    assert_eq!(ids("--column body --text -owls"), "12");
    assert_eq!(ids("--column body --text fern,owl --match phrase"), "2");
    assert_eq!(ids("--text-column body --text-column title --text owl"), "012");
    assert_eq!(ids("--column title --text 天気 --tokenizer icu"), "1");
    assert_eq!(ids("--column point --vector 0 --text-column body --text owl"), "120");
    assert_eq!(ids("--column point --vector 0 --text-column body --text owl --weight 1"), "012");

    let fail = |status, more| folder.fail(status, &command(more));
    let explained = fail(0, "--column body --text owls --explain");
    assert!(explained.contains(r#"["owl"] in body: 3 rows through the index body_idx"#));
    assert!(fail(1, "--column point --vector 0 --text owl").contains("--text-column"));
    assert!(fail(2, "--column body --text owl --match or").contains("any, all or phrase"));
    assert!(fail(2, "--column body").contains("--text"));
}
