//! What `inspect` shows, and what it reads for that.

use colfmt_integration_tests::WebServer;
use parquet::file::metadata::ParquetMetaDataReader;

use super::*;

#[test]
fn the_figures_are_those_of_the_footer_and_the_rows() {
    let folder = Folder::with_sample(2500);
    let file = File::open(folder.path().join("t.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let stored =
        |leaf| footer.row_groups().iter().map(|g| g.column(leaf).compressed_size()).sum::<i64>();
    let found = folder.inspect(&["t.parquet", "t.parquet", "--pages", "--columns", "meta,id"]);
    assert_eq!([&found["rows"], &found["row_group_count"], &found["files"]], [5000, 6, 2]);
    assert_eq!(found["bytes"], 2 * file.metadata().unwrap().len());
    assert_eq!(found["writers"], json!({footer.file_metadata().created_by().unwrap(): 2}));
    let columns = found["columns"].as_array().unwrap();
    assert_eq!(texts(columns, "path"), ["id", "meta", "meta.source", "meta.rank"]);
    assert_eq!(columns[1]["bytes"], 2 * (stored(2) + stored(3)));
    let rank = &columns[3];
    assert_eq!(
        [&rank["min"], &rank["max"], &rank["nulls"], &rank["page_indexes"]],
        [-2499, 0, 0, 6]
    );
    assert_eq!((&columns[2]["min"], &rank["encodings"]), (&json!("web"), &json!(["dictionary"])));
    let (last, chunk) = (&found["row_groups"][2]["columns"][0], footer.row_group(2).column(0));
    assert_eq!([&last["min"], &last["max"], &last["pages"][1]["values"]], [2000, 2499, 500]);
    assert_eq!(texts(last["pages"].as_array().unwrap(), "kind"), ["dictionary", "data"]);
    assert_eq!(last["pages"][1]["offset"], chunk.data_page_offset());
    assert!(
        folder.fail(1, &["inspect", "t.parquet", "-c", "txet"]).contains("did you mean \"text\"")
    );
}

#[test]
fn the_columns_are_a_tree_with_bars() {
    let folder = Folder::new();
    folder.save("t.parquet", &sample(1000));
    let text = folder.run(&["inspect", "t.parquet", "--row-groups", "--pages"]);
    let words = |start: &str| {
        let line = text.lines().find(|line| line.starts_with(start)).expect(&text);
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(words("rows"), "rows 1,000 in 1 row group");
    assert_eq!(words("  rank"), "rank int64 8.02 kB ██▍ 1.0× plain 0 -999 0 page");
    assert_eq!(words("        0  id"), "0 id 4 data plain 1,000 8.02 kB 1.0×");
    assert!(words("meta").starts_with("meta struct 15.0") && text.ends_with("\nNo findings.\n"));
}

#[test]
fn a_table_shows_its_version_and_its_deleted_rows() {
    let folder = Folder::with_sample(100);
    folder.run(&["table", "create", "t.lance", "t.parquet"]);
    folder.run(&["table", "delete", "t.lance", "--where", "id < 5"]);
    let [first, latest] =
        ["1", "2"].map(|n| folder.inspect(&["t.lance", "--row-groups", "--version", n]));
    assert_eq!([&first["rows"], &latest["rows"], &latest["deleted_rows"]], [100, 95, 5]);
    assert_eq!([&latest["tables"][0]["version"], &latest["row_groups"][0]["deleted_rows"]], [2, 5]);
    let file = &folder.files_in("t.lance/data")[0];
    assert_eq!(latest["bytes"], file.metadata().unwrap().len());
    assert_eq!(folder.inspect(&[file.to_str().unwrap()])["columns"], latest["columns"]);
    let paths = texts(latest["columns"].as_array().unwrap(), "path");
    assert_eq!(paths, ["id", "text", "meta", "meta.source", "meta.rank"]);
}

#[test]
#[cfg(target_os = "linux")]
fn only_metadata_is_read() {
    let folder = Folder::new();
    folder.save_with("t.parquet", &bulky(400), |options| options.set_write_batch_size(100));
    folder.run(&["convert", "t.parquet", "t.lance"]);
    // The kernel adds a child's reads to its parent's.
    let bytes_read = |arguments: &str| {
        let counts =
            folder.shell(&format!("colfmt {arguments} > /dev/null; grep rchar /proc/$$/io; :"));
        counts.trim_start_matches("rchar:").trim().parse::<u64>().unwrap()
    };
    let start = bytes_read("--version");
    for source in ["t.parquet", "t.lance"] {
        let size = folder.inspect(&[source])["bytes"].as_u64().unwrap();
        let read = bytes_read(&format!("inspect {source} --row-groups --pages")) - start;
        assert!(read < 32 << 10 && size > 10 * read, "{source}: {read} of {size}");
        assert!(bytes_read(&format!("verify {source}")) - start > size * 9 / 10);
    }
}

#[test]
fn a_url_is_inspected_with_one_request_and_its_signature_is_not_shown() {
    let (folder, server) = (Folder::new(), WebServer::start());
    folder.save_with("t.parquet", &bulky(200), |options| {
        options.set_max_row_group_row_count(Some(20))
    });
    let bytes = fs::read(folder.path().join("t.parquet")).unwrap();
    let url = server.put("t.parquet?signature=secret", bytes.into());
    let text = folder.run(&["inspect", &url, "--row-groups"]);
    assert_eq!(server.take_bodies(), [256 << 10]);
    assert!(text.contains("200 in 10 row groups") && !text.contains("secret"), "{text}");
    assert!(text.contains(&format!("convert {} fixed.parquet", server.url("t.parquet"))));
    assert!(folder.problems(&[&url]).is_empty());
}

#[test]
fn thousands_of_columns_fit_on_a_screen() {
    let folder = Folder::new();
    let narrow = (0..2000).map(|column| (format!("c{column}"), integers([1])));
    let large = Arc::new(StringArray::from(vec!["x".repeat(5000)])) as ArrayRef;
    folder.save("t.parquet", &batch(narrow.chain([("large".to_owned(), large)])));
    let output = folder.command(&["inspect", "t.parquet"]).env("COLUMNS", "100").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.lines().count() < 40 && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    assert!(
        text.lines().nth(6).unwrap().starts_with("large") && text.contains("1,981 smaller columns")
    );
    assert!(folder.run(&["inspect", "t.parquet", "--all"]).contains("\nc1999 "));
}

#[test]
fn thousands_of_files_fit_on_a_screen_and_in_few_handles() {
    let folder = Folder::new();
    folder.save("0", &batch([("a", integers([1]))]));
    for file in 1..2000 {
        fs::hard_link(folder.path().join("0"), folder.path().join(file.to_string())).unwrap();
    }
    for paths in [".", "*"] {
        let text = folder.shell(&format!("ulimit -n 100; colfmt inspect {paths}"));
        assert!(text.len() < 1000 && text.contains("in 2,000 files"), "{text}");
    }
}

#[test]
fn control_characters_never_reach_the_terminal() {
    const NASTY: &str = "a\u{1b}[2J\u{9b}\u{202e}\r";
    let (folder, name) = (Folder::new(), format!("{NASTY}.parquet"));
    let rows = batch([(NASTY, Arc::new(StringArray::from([NASTY, "A"].repeat(4))) as ArrayRef)]);
    let key = parquet::file::metadata::SortingColumn {
        column_idx: 0,
        descending: false,
        nulls_first: false,
    };
    folder.save_with(&name, &rows, |options| {
        let options = options.set_created_by(NASTY.into()).set_sorting_columns(Some(vec![key]));
        options.set_max_row_group_row_count(Some(2)).set_bloom_filter_enabled(true)
    });
    for command in [&["inspect", &name, "--row-groups", "--pages"][..], &["verify", &name]] {
        for format in [&[][..], &["--json"]] {
            let output = folder.attempt(&[command, format].concat());
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            let is_safe = |c: char| c == '\n' || !c.is_control() && c != '\u{202e}';
            assert!(text.contains("[2J") && text.chars().all(is_safe), "{text:?}");
        }
    }
    assert_eq!(folder.inspect(&[&name])["columns"][0]["max"], NASTY);
}
