//! `colfmt table`, and reading its tables.

use arrow_array::Int64Array;

use super::*;

/// With the ids 0 to 4 in `t.lance`.
fn with_table() -> Folder {
    let folder = Folder::with_sample(5);
    folder.run(&["table", "create", "t.lance", "t.parquet"]);
    folder
}

fn csv(folder: &Folder, columns: &str, more: &[&str]) -> String {
    let text = folder.run(&[&["cat", "t.lance", "-f", "csv", "-c", columns], more].concat());
    text.lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn save_numbers(folder: &Folder, columns: &[(&str, &[i64])]) {
    let column = |&(name, values): &(&str, &[i64])| {
        (name.to_owned(), Arc::new(Int64Array::from(values.to_vec())) as ArrayRef)
    };
    folder.save_ipc("new.arrow", &RecordBatch::try_from_iter(columns.iter().map(column)).unwrap());
}

#[test]
fn rows_change_and_old_versions_stay() {
    let folder = with_table();
    folder.save_ipc("more.arrow", &sample(8).slice(4, 4));
    folder.run(&["table", "upsert", "t.lance", "more.arrow", "--on", "id"]);
    folder.run(&["table", "delete", "t.lance", "--where", "meta.rank < -6 OR id = 0"]);
    folder.run(&[
        "table",
        "update",
        "t.lance",
        "--set",
        "text = 'x'",
        "--set",
        "id = 9",
        "-w",
        "id = 2",
    ]);
    assert_eq!(csv(&folder, "id,text", &[]), "1,row 1 3,row 3 4,row 4 5,row 5 6,row 6 9,x");
    assert_eq!(csv(&folder, "id", &["--rows", "5,0,5"]), "9 1 9");
    assert_eq!(csv(&folder, "id", &["--version", "1"]), "0 1 2 3 4");
    folder.run(&["table", "overwrite", "t.lance", "more.arrow"]);
    folder.run(&["table", "append", "t.lance", "t.lance", "--version", "1"]);
    assert_eq!(csv(&folder, "id", &[]), "4 5 6 7 0 1 2 3 4");
}

#[test]
fn a_dry_run_counts_and_makes_no_version() {
    let folder = with_table();
    assert_eq!(
        folder.run(&["table", "delete", "t.lance", "--where", "id > 1", "--dry-run"]),
        "3\n"
    );
    assert!(folder.fail(1, &["cat", "t.lance", "--version", "2"]).contains("the latest is 1"));
}

#[test]
fn columns_are_added_renamed_and_dropped() {
    let folder = with_table();
    save_numbers(&folder, &[("id", &[3, 1]), ("keyed", &[30, 10])]);
    folder.run(&["table", "add-columns", "t.lance", "new.arrow", "--on", "id"]);
    save_numbers(&folder, &[("placed", &[5, 6, 7, 8, 9])]);
    folder.run(&["table", "add-columns", "t.lance", "new.arrow"]);
    folder.run(&["table", "rename-column", "t.lance", "keyed", "tens"]);
    folder.run(&["table", "drop-columns", "t.lance", "text,meta"]);
    let text = folder.run(&["cat", "t.lance", "--format", "csv", "--where", "id < 2"]);
    assert_eq!(text.lines().collect::<Vec<_>>(), ["id,tens,placed", "0,,5", "1,10,6"]);
}

#[test]
fn the_log_shows_restores_and_tags_and_what_cleanup_left() {
    let folder = with_table();
    folder.run(&["table", "tag", "t.lance", "first"]);
    folder.run(&["table", "delete", "t.lance", "--where", "id < 2"]);
    folder.run(&["table", "compact", "t.lance"]);
    folder.run(&["table", "restore", "t.lance", "first"]);
    let log = || {
        let text = folder.run(&["table", "log", "t.lance"]);
        let without_time = |line: &str| {
            line.split_whitespace()
                .filter(|word| !word.ends_with('Z'))
                .collect::<Vec<_>>()
                .join(" ")
        };
        text.lines().skip(1).map(without_time).collect::<Vec<_>>()
    };
    let expected = ["1 create 5 +5 first", "2 delete 3 -2", "3 compact 3 0", "4 restore 5 +2"];
    folder.run(&["table", "cleanup", "t.lance", "--older-than", "1h"]);
    assert_eq!(log(), expected);
    folder.run(&["table", "cleanup", "t.lance", "--older-than", "0s"]);
    assert_eq!(log(), ["1 create 5 +5 first", "4 restore 5"]);
    let json = folder.run(&["table", "log", "t.lance", "--json"]);
    let first: serde_json::Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    assert_eq!((&first["row_change"], &first["tags"][0]), (&5.into(), &"first".into()));
    assert_eq!(csv(&folder, "id", &["--version", "first", "-n", "2"]), "0 1");
}

#[test]
fn only_tables_are_listed_and_dropped() {
    let folder = with_table();
    folder.run(&["table", "create", "u.lance", "t.arrow"]);
    std::fs::create_dir_all(folder.path().join("other.lance/keep")).unwrap();
    assert_eq!(folder.run(&["table", "list", "."]), "t\nu\n");
    assert!(folder.fail(1, &["table", "drop", ".", "other"]).contains("no table \"other\""));
    folder.run(&["table", "drop", ".", "t"]);
    folder.run(&["table", "drop", "u.lance"]);
    assert_eq!(folder.run(&["table", "list"]), "");
    assert!(!folder.path().join("t.lance").exists() && folder.path().join("other.lance").exists());
}

#[test]
fn convert_goes_both_ways_and_overwrites_only_when_asked() {
    let folder = Folder::with_sample(2500);
    folder.run(&["convert", "t.parquet", "t.lance"]);
    assert!(folder.fail(1, &["convert", "t.parquet", "t.lance"]).contains("--overwrite"));
    folder.run(&["convert", "t.lance", "t.lance", "--where", "id < 2", "--overwrite"]);
    assert_eq!(csv(&folder, "id", &[]), "0 1");
    folder.run(&["convert", "t.lance", "back.parquet", "--version", "1"]);
    let [before, after] =
        ["t.parquet", "back.parquet"].map(|name| folder.run(&["cat", name, "-f", "jsonl"]));
    assert_eq!(after, before);
}

#[test]
fn mistakes_say_what_is_wrong() {
    let folder = with_table();
    let cases: [(i32, &[&str], &str); 9] = [
        (1, &["table", "create", "t.lance", "t.arrow"], "already exists"),
        (1, &["table", "append", "none.lance", "t.arrow"], "no Lance table"),
        (1, &["table", "delete", "t.lance", "--where", "txet = 'a'"], "did you mean \"text\""),
        (1, &["table", "drop-columns", "t.lance", "txet"], "did you mean \"text\""),
        (1, &["cat", "t.parquet", "--version", "1"], "only one table"),
        (1, &["cat", "t.arrow", "--version", "1"], "only a table"),
        (1, &["cat", "t.lance/data"], "its own folder"),
        (2, &["table", "delete", "t.lance"], "--where"),
        (2, &["table", "cleanup", "t.lance", "--older-than", "7"], "unit needed"),
    ];
    for (status, arguments, words) in cases {
        let message = folder.fail(status, arguments);
        assert!(message.contains(words), "{message}");
    }
}

fn save_texts(folder: &Folder, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

#[test]
fn codes_do_not_become_numbers_unless_a_type_is_stated() {
    let folder = Folder::new();
    let rows = "id,n,zip,phone\n1,1,01067,+49\n";
    save_texts(&folder, &[("t.csv", rows), ("new/n=01067/a.csv", "id\n2\n")]);
    folder.run(&["table", "create", "t.lance", "t.csv"]);
    for column in ["zip", "phone"] {
        let message = folder.fail(1, &["table", "cast-column", "t.lance", column, "int64"]);
        assert!(message.contains("cannot hold"), "{message}");
    }
    folder.fail(1, &["table", "append", "t.lance", "new"]);
    folder.run(&["table", "append", "t.lance", "new", "--type", "n=int16"]);
    assert_eq!(csv(&folder, "n", &[]), "1 1067");
}

#[test]
fn an_upsert_keeps_a_key_that_a_text_file_lacks() {
    let folder = Folder::new();
    let files = [
        ("t.csv", "id,a,n\n1,x,1\n2,y,2\n"),
        ("new/n=5/a.csv", "id,a\n1,A\n"),
        ("new/b.csv", "id,a\n2,B\n"),
    ];
    save_texts(&folder, &files);
    folder.run(&["table", "create", "t.lance", "t.csv"]);
    folder.run(&["table", "upsert", "t.lance", "new", "--on", "id"]);
    assert_eq!(csv(&folder, "id,a,n", &[]), "2,B,2 1,A,5");
}

#[test]
fn a_table_of_any_name_takes_rows() {
    let folder = Folder::with_sample(2);
    folder.run(&["table", "create", "plain", "t.parquet"]);
    let ids = || folder.run(&["cat", "plain", "-f", "csv", "-c", "id"]);
    folder.run(&["convert", "t.parquet", "plain", "--mode", "append"]);
    assert_eq!(ids(), "id\n0\n1\n0\n1\n");
    folder.run(&["convert", "t.parquet", "plain", "--overwrite"]);
    assert_eq!(ids(), "id\n0\n1\n");
}

#[test]
fn the_log_spells_out_what_would_command_a_terminal() {
    let folder = with_table();
    folder.run(&["table", "cast-column", "t.lance", "id", "int32"]);
    let manifest = folder.path().join("t.lance/_versions/18446744073709551613.manifest");
    let mut bytes = std::fs::read(&manifest).unwrap();
    while let Some(label) = bytes.windows(11).position(|it| it == b"cast column") {
        bytes[label..][..4].copy_from_slice("\u{9b}2J".as_bytes());
    }
    std::fs::write(manifest, bytes).unwrap();
    assert!(folder.run(&["table", "log", "t.lance"]).contains(r"\u{9b}2J column"));
    assert!(folder.run(&["table", "log", "t.lance", "--json"]).contains(r"\u009b2J column"));
}

#[test]
fn fill_column_computes_only_the_nulls() {
    let folder = with_table();
    folder.run(&["table", "add-columns", "t.lance", "--select", "nullif(id % 2, 0) AS odd"]);
    folder.run(&["table", "fill-column", "t.lance", "odd", "-id - $k", "--param", "k=10"]);
    assert_eq!(csv(&folder, "odd", &[]), "-10 1 -12 1 -14");
}

#[test]
fn a_linked_table_says_what_a_refresh_does_or_would_lose() {
    let folder = Folder::new();
    let said = |arguments: &[&str]| {
        let output = folder.attempt(&[&["table"], arguments].concat());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    folder.save_parquet("a.parquet", &sample(3));
    assert!(said(&["link", "t.lance", "*.parquet"]).contains("linked 1 file with 3 rows"));
    said(&["delete", "t.lance", "--where", "id = 1"]);
    folder.save_parquet("b.parquet", &sample(5).slice(3, 2));
    assert!(said(&["refresh", "t.lance"]).contains("version 3: 1 file and 2 rows came in"));
    assert_eq!(csv(&folder, "id", &[]), "0 2 3 4");
    assert!(said(&["compact", "t.lance"]).contains("left 2 linked files alone"));

    folder.save_parquet("a.parquet", &sample(2));
    let refusal =
        String::from_utf8(folder.attempt(&["table", "refresh", "t.lance"]).stderr).unwrap();
    assert!(
        refusal.contains("a.parquet was rewritten") && refusal.contains("--force"),
        "{refusal}"
    );
    said(&["refresh", "t.lance", "--force"]);
    assert!(said(&["materialize", "t.lance"]).contains("copied 4 rows of 2 files"));
    assert_eq!(csv(&folder, "id", &[]), "3 4 0 1");
    assert!(folder.run(&["table", "log", "t.lance"]).contains("materialize"));
}

#[test]
fn a_branch_is_made_changed_read_listed_and_deleted() {
    let folder = with_table();
    folder.run(&["table", "branch", "t.lance", "trial"]);
    folder.run(&["table", "delete", "t.lance", "--branch", "trial", "--where", "id > 0"]);
    folder.run(&["table", "branch", "t.lance", "child", "--branch", "trial"]);
    let append = ["table", "append", "t.lance", "t.lance"];
    folder.run(&[&append[..], &["--branch", "child", "--source-branch", "trial"]].concat());
    let ids = ["main", "trial", "child"].map(|name| csv(&folder, "id", &["--branch", name]));
    assert_eq!(ids, ["0 1 2 3 4", "0", "0 0"]);
    let listed = folder.run(&["table", "branch", "t.lance", "--json"]);
    assert!(listed.lines().next().unwrap().contains(r#""parent":"trial""#), "{listed}");
    folder.run(&["table", "branch", "t.lance", "child", "--delete"]);
    assert!(folder.fail(1, &["cat", "t.lance", "--branch", "child"]).contains("no branch"));
}
