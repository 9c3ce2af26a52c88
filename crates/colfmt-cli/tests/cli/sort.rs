use std::fs::{self, File};

use parquet::file::metadata::ParquetMetaDataReader;

use crate::*;

/// Each leaf's number, and whether it is descending.
fn recorded_order(folder: &Folder, name: &str) -> Vec<(i32, bool)> {
    let file = File::open(folder.path().join(name)).unwrap();
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let keys = metadata.row_group(0).sorting_columns().into_iter().flatten();
    keys.map(|key| (key.column_idx, key.descending)).collect()
}

#[test]
fn rows_are_sorted_and_the_footer_says_so() {
    let folder = Folder::with_sample(12_000);
    folder.run(&[
        "convert",
        "t.parquet",
        "o.parquet",
        "--sort",
        "text:DESC,id:asc",
        "--memory-limit",
        "1MiB",
    ]);
    let mut texts: Vec<_> = (0..12_000).map(|row| format!("row {row}")).collect();
    texts.sort_by(|a, b| b.cmp(a));
    assert!(folder.run(&["cat", "o.parquet", "-c", "text", "-f", "csv"]).lines().skip(1).eq(texts));
    assert_eq!(recorded_order(&folder, "o.parquet"), [(1, true), (0, false)]);
    assert_eq!(
        folder.run(&["schema", "o.parquet", "--json"]),
        folder.run(&["schema", "t.parquet", "--json"])
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn a_limit_counts_sorted_rows_and_a_nested_key_is_not_recorded() {
    let folder = Folder::with_sample(100);
    folder.run(&["convert", "t.arrow", "o.parquet", "--sort", "meta.rank,id", "--limit", "2"]);
    assert_eq!(folder.run(&["cat", "o.parquet", "-c", "id", "-f", "csv"]), "id\n99\n98\n");
    assert_eq!(recorded_order(&folder, "o.parquet"), []);
}

#[test]
fn each_partition_is_sorted() {
    let folder = Folder::new();
    fs::write(folder.path().join("t.csv"), "k,n\nb,2\na,3\nb,1\na,0\n").unwrap();
    folder.run(&["convert", "t.csv", "out", "--sort", "k,n", "--partition-by", "k"]);
    assert_eq!(folder.run(&["cat", "out", "-f", "csv"]), "n,k\n0,a\n3,a\n1,b\n2,b\n");
    assert_eq!(recorded_order(&folder, "out/k=b/part-000000.parquet"), [(0, false)]);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::with_sample(12_000);
    for (status, flags, named) in [
        (1, "--sort txet", "\"text\""),
        (1, "--sort id --memory-limit 1MiB --spill-to missing", "missing: spilling"),
        (2, "--memory-limit 1GB", "--sort"),
    ] {
        let arguments = ["convert", "t.arrow", "o.parquet"].into_iter().chain(flags.split(' '));
        let message = folder.fail(status, &arguments.collect::<Vec<_>>());
        assert!(message.contains(named), "{message}");
    }
}

/// The most memory that the command had resident, less its code, which is large in a debug build.
#[cfg(target_os = "linux")]
fn peak_bytes(folder: &Folder, arguments: &[&str]) -> usize {
    let (mut child, mut peak) =
        (folder.command(arguments).stderr(Stdio::null()).spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let bytes = |name: &str| {
            let kilobytes = status.split_once(name)?.1.split_whitespace().next()?;
            Some(kilobytes.parse::<usize>().unwrap() << 10)
        };
        if let Some((most, code)) = bytes("VmHWM:").zip(bytes("RssFile:")) {
            peak = peak.max(most - code);
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success() && peak > 0);
    peak
}

#[cfg(target_os = "linux")]
#[test]
fn four_times_the_memory_limit_is_sorted_within_it() {
    const LIMIT: usize = 64 << 20;
    let (folder, text, rows) = (Folder::new(), "-".repeat(16 << 10), (4 * LIMIT as i64) >> 14);
    let batch = |first: i64| {
        let keys = Int64Array::from_iter_values((first..first + 64).map(|row| row * 7919 % rows));
        let texts = StringArray::from_iter_values([&text; 64]);
        RecordBatch::try_from_iter([("key", Arc::new(keys) as ArrayRef), ("text", Arc::new(texts))])
            .unwrap()
    };
    let options = colfmt_ipc::WriteOptions::default().compression(colfmt_ipc::Compression::Zstd);
    let file = File::create(folder.path().join("t.arrows")).unwrap();
    let mut writer = colfmt_ipc::Writer::new(file, batch(0).schema(), options).unwrap();
    (0..rows).step_by(64).for_each(|first| writer.write(&batch(first)).unwrap());
    writer.finish().unwrap();

    let flags = ["--sort", "key", "--memory-limit", "64MiB"];
    let peak = peak_bytes(&folder, &[&["convert", "t.arrows", "o.arrows"][..], &flags].concat());
    assert!(peak < LIMIT, "{peak} bytes");
    let keys = folder.run(&["cat", "o.arrows", "-c", "key", "-f", "csv"]);
    assert!(keys.lines().skip(1).eq((0..rows).map(|key| key.to_string())));
}

#[cfg(target_os = "linux")]
#[test]
fn the_limit_covers_a_scan_of_large_rows_and_a_table_of_many_columns() {
    let (folder, text) = (Folder::new(), "-".repeat(16 << 10));
    let texts = Arc::new(StringArray::from_iter_values([&text; 32])) as ArrayRef;
    let columns = (0..8).map(|column| (format!("c{column}"), texts.clone()));
    let keys = ("key".to_owned(), sample(32)["id"].clone());
    let batch = RecordBatch::try_from_iter(columns.chain([keys])).unwrap();
    let plain = |options: colfmt::WriteOptions, column| {
        options.column_encoding(format!("c{column}"), colfmt::write::Encoding::Plain)
    };
    let (path, options) = (folder.path().join("t.parquet"), (0..8).fold(Default::default(), plain));
    let mut writer = colfmt::Writer::create(path, batch.schema(), options).unwrap();
    (0..24).for_each(|_| writer.write(&batch).unwrap());
    writer.finish().unwrap();

    let arguments = ["convert", "t.parquet", "o.lance", "--sort", "key", "--memory-limit", "64MiB"];
    let peak = peak_bytes(&folder, &arguments);
    assert!(peak < 56 << 20, "{peak} bytes");
    let keys = folder.run(&["cat", "o.lance", "-c", "key", "-f", "csv"]);
    assert!(keys.lines().skip(1).eq((0..24 * 32).map(|row| (row / 24).to_string())));
}

#[test]
fn a_limit_that_cannot_be_kept_gets_a_note() {
    let folder = Folder::with_sample(1);
    let sort = |limit| {
        folder.fail(0, &["convert", "t.parquet", "o.csv", "--overwrite", "--sort=id", limit])
    };
    assert!(sort("--memory-limit=40MiB").contains("under 41MiB may be exceeded"));
    assert!(!sort("--memory-limit=41MiB").contains("note"));
}

#[test]
fn a_shuffle_has_one_order_for_any_limit_and_output() {
    let folder = Folder::with_sample(12_000);
    let ids = |name: &str, flags: &[&str]| {
        folder.run(&[&["convert", "t.parquet", name, "-c", "id", "--shuffle"], flags].concat());
        let printed = folder.run(&["cat", name, "-f", "csv"]);
        printed.lines().skip(1).map(|id| id.parse().unwrap()).collect::<Vec<i64>>()
    };
    let mut order = ids("a.parquet", &["--seed", "1"]);
    assert_eq!(recorded_order(&folder, "a.parquet"), []);
    assert_eq!(ids("b.lance", &["--seed=1", "--memory-limit=1MiB", "--batch-size=77"]), order);
    assert_eq!(ids("c.csv", &["--seed=1", "--limit=9", "--threads=1"]), order[..9]);
    assert_ne!(ids("d.arrow", &[]), order);
    order.sort_unstable();
    assert!(order.into_iter().eq(0..12_000));
}
