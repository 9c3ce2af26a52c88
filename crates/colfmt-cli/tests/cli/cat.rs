use arrow_schema::DataType;

use crate::*;

const SOURCES: [&str; 2] = ["t.parquet", "t.arrow"];

#[test]
fn flags_choose_the_same_rows_from_parquet_and_from_ipc() {
    let folder = Folder::with_sample(2500);
    let cases: [(&[&str], &str); 6] = [
        (&["--columns", "text,id", "--limit", "2"], "text,id\nrow 0,0\nrow 1,1\n"),
        (&["--columns", "meta.rank", "--rows", "7"], "meta\n\"{\"\"rank\"\":-7}\"\n"),
        (&["--columns", "id", "--rows", "2499,3,2499"], "id\n2499\n3\n2499\n"),
        (
            &["--columns", "id", "--where", "meta.rank < -998", "--limit", "3"],
            "id\n999\n1000\n1001\n",
        ),
        (&["--columns", "id", "--rows", "9,1,8,7", "--where", "id > 1", "-n", "2"], "id\n9\n8\n"),
        (&["--limit", "0"], "id,text,meta\n"),
    ];
    for source in SOURCES {
        for (flags, expected) in cases {
            let arguments = [&["cat", source, "--format", "csv"], flags].concat();
            assert_eq!(folder.run(&arguments), expected, "{arguments:?}");
        }
    }
}

#[test]
fn ipc_output_has_the_layout_and_the_batch_size_that_were_asked_for() {
    let folder = Folder::with_sample(2500);
    for source in SOURCES {
        let flags = ["--strings", "view", "--batch-size", "300", "--threads", "1"];
        let output = folder.attempt(&[&["cat", source, "--format", "ipc"], &flags[..]].concat());
        let reader = colfmt_ipc::Reader::from_bytes(output.stdout).unwrap();
        assert_eq!(reader.schema().field(1).data_type(), &DataType::Utf8View);
        let sizes: Vec<usize> = reader.map(|batch| batch.unwrap().num_rows()).collect();
        assert_eq!((sizes.iter().sum(), sizes.iter().max()), (2500, Some(&300)));
    }
}

#[test]
fn a_table_that_goes_to_a_pipe_has_every_row_and_obeys_the_columns_variable() {
    let folder = Folder::with_sample(100);
    let table = folder.run(&["cat", "t.parquet"]);
    assert!(
        table.ends_with("99  row 99  {source: \"web\", rank: -99}\n\n100 rows, 3 columns\n"),
        "{table}"
    );
    assert!(
        folder.run(&["cat", "t.parquet", "--limit", "5"]).contains("\n5 of 100 rows, 3 columns\n")
    );
    let narrow =
        folder.command(&["cat", "t.parquet"]).env("COLUMNS", "27").output().unwrap().stdout;
    assert!(String::from_utf8(narrow).unwrap().contains("\n100 rows, 2 of 3 columns\n"));
}

#[test]
fn a_comma_in_quotes_is_part_of_a_name() {
    let (folder, ids) = (Folder::new(), sample(1).column(0).clone());
    folder.save_ipc(
        "t.arrow",
        &RecordBatch::try_from_iter([("a", ids.clone()), ("a,b", ids)]).unwrap(),
    );
    let rows = folder.run(&["cat", "t.arrow", "--columns", "\"a,b\",a", "--format", "jsonl"]);
    assert_eq!(rows, "{\"a,b\":0,\"a\":0}\n");
}

#[test]
fn explain_goes_to_standard_error() {
    let arguments = ["cat", "t.parquet", "-c", "text", "-w", "id = 7", "-f", "csv", "--explain"];
    let output = Folder::with_sample(2500).attempt(&arguments);
    assert_eq!(output.stdout, b"text\nrow 7\n");
    let explanation = String::from_utf8(output.stderr).unwrap();
    assert!(explanation.contains("text") && explanation.contains("statistics"), "{explanation}");
}

#[test]
fn a_failure_exits_with_one_and_says_where_and_why() {
    let folder = Folder::with_sample(10);
    folder.save_ipc("other.arrow", &arrow_array::record_batch!(("id", Boolean, [true])).unwrap());
    std::fs::write(folder.path().join("notes.txt"), "not a table at all").unwrap();
    for source in SOURCES {
        let message = folder.fail(1, &["cat", source, "--columns", "txet"]);
        assert!(message.starts_with("error: ") && message.contains("\"text\""), "{message}");
        assert!(folder.fail(1, &["cat", source, "--rows", "10"]).contains("has 10 rows"));
        assert!(folder.fail(1, &["cat", source, "--where", "id > 'high'"]).contains("id"));
    }
    assert!(folder.fail(1, &["cat", "notes.txt"]).contains("notes.txt"));
    assert!(folder.fail(1, &["cat", "t.arrow", "other.arrow"]).contains("other.arrow"));
    assert!(folder.fail(1, &["cat", "t.arrow", "t.parquet"]).contains("t.parquet"));
}

#[test]
fn wrong_usage_exits_with_two_and_help_has_examples() {
    let folder = Folder::new();
    for flags in
        [&["--format", "xml"][..], &["--threads", "0"], &["--rows", "a"], &["--spreadsheet-safe"]]
    {
        folder.fail(2, &[&["cat", "t.parquet"], flags].concat());
    }
    folder.fail(2, &["cat"]);
    for arguments in [&["--help"][..], &["cat", "--help"], &["schema", "--help"]] {
        assert!(folder.run(arguments).contains("Examples:\n  colfmt "));
    }
}

#[test]
fn messages_do_not_command_the_terminal() {
    let folder = Folder::new();
    assert!(
        folder.fail(1, &["cat", "\x1b]0;x\x07\n.parquet"]).contains(r"\u{1b}]0;x\u{7}\n.parquet")
    );
    assert!(!folder.fail(2, &["cat", "--\u{9b}2J\r"]).contains(['\u{9b}', '\r']));
}

#[test]
fn a_stored_column_can_be_read_and_filtered_as_text() {
    let folder = Folder::with_sample(12);
    let cat =
        |flags: &[&'static str]| [&["cat", "t.parquet", "-f", "csv", "-c", "id"], flags].concat();
    let found = folder.run(&cat(&["--type", "id=string", "--where", "id LIKE '1%'"]));
    assert_eq!(found, "id\n1\n10\n11\n");
    assert!(folder.fail(1, &cat(&["--type", "id=date"])).contains("cannot become"));
    assert!(folder.fail(1, &cat(&["--type", "meta.rnak=string"])).contains("\"meta.rank\""));
}
