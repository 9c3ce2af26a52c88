//! Each finding, and that a shell which runs its command fixes it.

use arrow_array::{BinaryArray, Float64Array, Int32Array, NullArray};
use parquet::file::metadata::KeyValue;

use super::*;

fn kinds(found: &Value) -> Vec<&str> {
    texts(found["findings"].as_array().unwrap(), "kind")
}

impl Folder {
    /// Runs the first finding's command, whose `result` must have the same rows and no findings.
    fn assert_fixed(&self, source: &[&str], expected: &[&str], result: &str) -> Value {
        let before = self.inspect(source);
        assert_eq!(kinds(&before), expected);
        let command = before["findings"][0]["command"].as_str().unwrap();
        let text = self.run(&[&["inspect"], source].concat());
        assert!(text.contains(&format!("$ {command}\n")), "{text}");
        let rows = |source: &[&str]| match before["rows"].as_u64() < Some(1_000_000) {
            true => self.run(&[&["cat", "--format", "jsonl"], source].concat()),
            false => String::new(),
        };
        let rows_before = rows(source);
        self.shell(command);
        let after = self.inspect(&["--", result]);
        assert_eq!((kinds(&after), &after["rows"]), (Vec::new(), &before["rows"]), "{command}");
        assert!(rows(&["--", result]) == rows_before);
        after
    }
}

fn in_groups(rows: usize) -> impl FnOnce(WriterPropertiesBuilder) -> WriterPropertiesBuilder {
    move |options| options.set_max_row_group_row_count(Some(rows))
}

#[test]
fn tiny_row_groups_are_merged_and_bloom_filters_kept() {
    let folder = Folder::new();
    folder.save_with("t.parquet", &sample(1000), |options| {
        in_groups(100)(options.set_column_bloom_filter_enabled("text".into(), true))
    });
    fs::write(folder.path().join("t-fixed.parquet"), "taken").unwrap();
    let after = folder.assert_fixed(&["t.parquet"], &["tiny-row-groups"], "t-fixed-2.parquet");
    assert_eq!([&after["row_group_count"], &after["columns"][1]["bloom_filters"]], [1, 1]);
}

#[test]
fn tiny_files_are_merged_within_their_partitions() {
    let folder = Folder::new();
    for lang in ["de", "en", "es", "fr"] {
        folder.save(&format!("all/lang={lang}/0.parquet"), &sample(10));
    }
    assert_eq!(kinds(&folder.inspect(&["all"])), [] as [&str; 0]);
    (1..15).for_each(|file| folder.save(&format!("all/lang=fr/{file}.parquet"), &sample(10)));
    let after = folder.assert_fixed(&["all/"], &["tiny-row-groups"], "all-fixed");
    assert_eq!((&after["files"], &after["partition_keys"]), (&json!(4), &json!(["lang"])));
    folder.assert_fixed(&["all/lang=fr/*.parquet"], &["tiny-row-groups"], "fixed");
}

#[test]
fn a_huge_row_group_is_split() {
    let (folder, rows) = (Folder::new(), 10_000_001);
    let options = colfmt::WriteOptions::new().row_group_rows(rows);
    let nulls = batch([("a", Arc::new(NullArray::new(rows)) as ArrayRef)]);
    let mut writer =
        colfmt::Writer::create(folder.path().join("t.parquet"), nulls.schema(), options).unwrap();
    writer.write(&nulls).unwrap();
    writer.finish().unwrap();
    folder.assert_fixed(&["t.parquet"], &["huge-row-groups"], "t-fixed.parquet");
}

#[test]
fn a_row_group_can_be_huge_by_its_bytes_alone() {
    let (folder, mut file) = (Folder::new(), forge::Forgery::new());
    file.chunk(forge::TEXT).compressed_bytes = 600 << 20;
    fs::write(folder.path().join("t.parquet"), file.bytes()).unwrap();
    assert_eq!(kinds(&folder.inspect(&["t.parquet"]))[0], "huge-row-groups");
}

#[test]
fn an_oversized_footer_shrinks() {
    let folder = Folder::new();
    let wide = batch((0..100).map(|column| (format!("c{column}"), integers(0..50))));
    folder.save_with("groups.parquet", &wide, in_groups(1));
    let expected = ["tiny-row-groups", "oversized-footer"];
    folder.assert_fixed(&["groups.parquet"], &expected, "groups-fixed.parquet");
    let long = Arc::new(StringArray::from(vec!["x".repeat(200_000)])) as ArrayRef;
    folder.save_with("bounds.parquet", &batch([("a", long)]), |options| {
        options.set_statistics_truncate_length(None)
    });
    folder.assert_fixed(&["bounds.parquet"], &["oversized-footer"], "bounds-fixed.parquet");
}

#[test]
fn a_large_footer_entry_is_dropped_and_the_others_are_kept() {
    let folder = Folder::new();
    let entries = [("-my notes", "x".repeat(300_000)), ("origin", "here".into())];
    let entries = entries.map(|(key, value)| KeyValue::new(key.into(), value)).into();
    folder.save_with("t.parquet", &sample(1), |o| o.set_key_value_metadata(Some(entries)));
    // This one has each entry in its Arrow schema too.
    folder.run(&["convert", "t.parquet", "u.parquet"]);
    for stem in ["t", "u"] {
        let (source, result) = (format!("{stem}.parquet"), format!("{stem}-fixed.parquet"));
        assert!(folder.run(&["inspect", &source]).contains("\"-my notes\" takes 300.00 kB"));
        folder.assert_fixed(&[&source], &["large-footer-entry"], &result);
        let schema = colfmt::Dataset::open(folder.path().join(result)).unwrap().schema().unwrap();
        assert!(schema.metadata().keys().eq(["origin"]));
    }
}

#[test]
fn only_dictionaries_that_cost_more_than_they_save_are_dropped() {
    let folder = Folder::new();
    let codes = StringArray::from_iter_values((0..8000).map(|row| format!("{row:x}")));
    let columns =
        [("few", integers((0..8000).map(|row| row % 9))), ("-it's $id", integers(0..8000))];
    let rows = batch(columns.into_iter().chain([("code", Arc::new(codes) as ArrayRef)]));
    folder.save_with("t.parquet", &rows, |options| options.set_dictionary_enabled(true));
    assert_eq!(
        folder.inspect(&["t.parquet"])["findings"][0]["columns"],
        json!(["-it's $id", "code"])
    );
    let after = folder.assert_fixed(&["t.parquet"], &["costly-dictionary"], "t-fixed.parquet");
    assert_eq!(after["columns"][1]["encodings"], json!(["plain"]));
}

#[test]
fn a_page_index_is_added() {
    let folder = Folder::new();
    folder.save_with("t.parquet", &batch([("a", integers(0..20_000))]), |options| {
        options.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true)
    });
    folder.assert_fixed(&["t.parquet"], &["no-page-index"], "t-fixed.parquet");
}

#[test]
fn uncompressed_pages_are_compressed() {
    let folder = Folder::new();
    let text = StringArray::from_iter_values((0..1200).map(|row| format!("{row:1000}")));
    folder.save("t.parquet", &batch([("a", Arc::new(text) as ArrayRef)]));
    let after = folder.assert_fixed(&["t.parquet"], &["uncompressed"], "t-fixed.parquet");
    assert!(after["bytes"].as_u64() < Some(100_000));
}

#[test]
fn drifting_schemas_are_united() {
    let folder = Folder::new();
    let meta = StructArray::try_from(vec![("rank", integers([1]))]).unwrap();
    let narrow = Arc::new(Int32Array::from(vec![7])) as ArrayRef;
    folder.save("all/a.parquet", &batch([("id", narrow), ("meta", Arc::new(meta))]));
    folder.save("all/b.parquet", &sample(2));
    let expected = [
        "id: int32 in all/a.parquet, but int64 in all/b.parquet",
        "meta.source: only in 1 of 2 files, such as all/b.parquet",
        "text: only in 1 of 2 files, such as all/b.parquet",
    ];
    assert_eq!(folder.inspect(&["all"])["findings"][0]["examples"], json!(expected));
    folder.assert_fixed(&["all"], &["schema-drift"], "all-fixed");
}

#[test]
fn types_that_clash_become_text_or_bytes() {
    let folder = Folder::new();
    let meta = |name, values| Arc::new(StructArray::try_from(vec![(name, values)]).unwrap());
    let bytes = Arc::new(BinaryArray::from(vec![&b"\xff"[..]])) as ArrayRef;
    let halves = Arc::new(Float64Array::from(vec![0.5])) as ArrayRef;
    folder.save("all/k=1/a.parquet", &sample(1));
    let columns =
        [("id", meta("n", integers([7])) as _), ("text", bytes), ("meta", meta("rank", halves))];
    folder.save_with("all/k=2/b.parquet", &batch(columns), |o| o.set_bloom_filter_enabled(true));
    let finding = &folder.inspect(&["all"])["findings"][0];
    let expected = "text: string in all/k=1/a.parquet, but binary in all/k=2/b.parquet; \
                    no type holds both";
    assert_eq!(finding["examples"][1], expected);
    folder.shell(finding["command"].as_str().unwrap());
    assert_eq!(kinds(&folder.inspect(&["all-fixed"])), [] as [&str; 0]);
    let expected = [
        r#"{"id":"0","text":"726f772030","meta":{"source":"web","rank":0.0},"k":1}"#,
        r#"{"id":"{\"n\":7}","text":"ff","meta":{"source":null,"rank":0.5},"k":2}"#,
    ];
    assert!(folder.run(&["cat", "all-fixed", "-f", "jsonl"]).lines().eq(expected));
}

#[test]
fn any_name_survives_the_shell() {
    let folder = Folder::new();
    for stem in
        ["a b", "it's", "$(echo x) `echo y` \"z\" !", "-x", "~", "é;&", "line\n\u{1b}[1m\\'"]
    {
        let name = format!("{stem}.parquet");
        folder.save_with(&name, &sample(8), in_groups(1));
        folder.assert_fixed(&["--", &name], &["tiny-row-groups"], &format!("{stem}-fixed.parquet"));
    }
}

#[test]
fn a_table_is_compacted() {
    let folder = Folder::with_sample(100);
    folder.run(&["table", "create", "my t.lance", "t.parquet"]);
    let changes: [(&str, &[&str], usize); 3] = [
        ("small-fragments", &["append", "my t.lance", "t.parquet"], 3),
        ("deleted-rows", &["delete", "my t.lance", "--where", "id < 20"], 1),
        ("dropped-columns", &["drop-columns", "my t.lance", "text"], 1),
    ];
    for (kind, change, times) in changes {
        (0..times).for_each(|_| drop(folder.run(&[&["table"], change].concat())));
        folder.assert_fixed(&["my t.lance"], &[kind], "my t.lance");
    }
    // An old version cannot be compacted, so it is copied.
    folder.assert_fixed(
        &["my t.lance", "--version", "4"],
        &["small-fragments"],
        "my t-fixed.lance",
    );
}
