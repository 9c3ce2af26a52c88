use arrow_array::new_null_array;
use arrow_schema::{DataType, Field};

use super::*;

/// Each format has 1,000 rows of [`sample`], compressed.
fn every_format() -> (Folder, [&'static str; 3]) {
    let (folder, files) = (Folder::with_sample(1000), ["t.parquet", "t.lance", "z.arrow"]);
    folder.run(&["convert", "t.parquet", "t.lance"]);
    folder.run(&["convert", "t.parquet", "z.arrow", "--compression", "zstd"]);
    (folder, files)
}

#[test]
fn every_limit_holds_for_every_format_and_says_how_to_raise_it() {
    let (folder, files) = every_format();
    let filter = "id < 5 OR (id > 7 AND NOT (text = 'a' OR id = 9))";
    for file in files {
        for name in ["footer_bytes", "page_bytes", "nesting_depth", "filter_depth"] {
            let (low, high) = (format!("{name}=1"), format!("{name}=1MB"));
            let message = folder.fail(1, &["cat", file, "--where", filter, "--limits", &low]);
            let advice = format!("`{name}` limit of 1; the `limits` option raises it");
            assert!(message.contains(&advice), "{file}: {message}");
            folder.run(&["cat", file, "--where", filter, "--limits", &high]);
        }
    }
    let message = folder.fail(1, &["table", "log", "t.lance", "--limits", "footer_bytes=9"]);
    assert!(message.contains("`footer_bytes` limit of 9"), "{message}");
}

#[test]
fn a_schema_can_be_as_deep_as_the_highest_limit_and_no_deeper() {
    let run = || {
        let folder = Folder::new();
        for depth in [254, 255] {
            let nest = |inner, _| DataType::Struct(vec![Field::new("a", inner, false)].into());
            let column = new_null_array(&(1..depth).fold(DataType::Int8, nest), 1);
            let batch = RecordBatch::try_from_iter([("a", column)]).unwrap();
            folder.save_ipc(&format!("{depth}.arrow"), &batch);
        }
        folder
    };
    // Unoptimised, Arrow needs more than a test thread's stack to build these.
    let folder =
        std::thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap();
    assert!(folder.fail(1, &["schema", "254.arrow"]).contains("`nesting_depth` limit of 128"));
    let schema = folder.run(&["schema", "254.arrow", "--limits", "nesting_depth=1000"]);
    assert_eq!(schema.lines().count(), 254);
    let message = folder.fail(1, &["schema", "255.arrow", "--limits", "nesting_depth=1000"]);
    assert!(message.contains("limit of 254, which is as high as it goes"), "{message}");
}

#[test]
fn the_depth_and_the_width_of_text_have_the_same_limits() {
    let folder = Folder::new();
    let save = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    save("deep.jsonl", format!("{{}}\n{{\"a\":{}1{}}}", "[".repeat(64), "]".repeat(64)));
    save("wide.jsonl", "{\"a\":1}\n{\"b\":{\"c\":1}}".into());
    save("wide.csv", "\na,b,c\n1,2,3".into());
    for (file, name, enough) in [
        ("deep.jsonl", "nesting_depth", 129),
        ("wide.jsonl", "footer_bytes", 3 * 1024 + "abb.c".len()),
        ("wide.csv", "footer_bytes", 3 * 1024),
    ] {
        let [low, high] = [enough - 1, enough].map(|limit| format!("--limits={name}={limit}"));
        let message = folder.fail(1, &["schema", file, &low]);
        assert!(
            message.contains(&format!("{file}, line 2: ")) && message.contains(name),
            "{message}"
        );
        folder.run(&["convert", file, "t.parquet", "--overwrite", &high]);
        assert_eq!(folder.run(&["cat", "t.parquet", &high]), folder.run(&["cat", file, &high]));
    }
}

#[test]
fn what_raised_limits_admit_can_be_sorted_on_disk() {
    let folder = Folder::new();
    let (open, close, filler) = ("{\"a\":".repeat(130), "}".repeat(130), "-".repeat(300_000));
    let row = |id| format!("{{\"id\":{id},\"text\":\"{filler}\",\"a\":{open}1{close}}}\n");
    std::fs::write(folder.path().join("t.jsonl"), [2, 0, 1].map(row).concat()).unwrap();
    let flags = ["--limits=nesting_depth=131", "--sort=id", "--memory-limit=1MiB"];
    folder.run(&[&["convert", "t.jsonl", "o.jsonl"][..], &flags].concat());
    let sorted = std::fs::read_to_string(folder.path().join("o.jsonl")).unwrap();
    assert!(sorted == [0, 1, 2].map(row).concat());
}

#[test]
fn an_unknown_limit_is_wrong_usage() {
    let folder = Folder::with_sample(1);
    let message = folder.fail(2, &["cat", "t.parquet", "--limits", "pages=1"]);
    assert!(message.contains("there are footer_bytes, page_bytes"), "{message}");
    assert!(folder.fail(2, &["cat", "t.parquet", "--limits", "7"]).contains("page_bytes=4GiB"));
}
