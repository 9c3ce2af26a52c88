//! Files that are damaged, cut short or gone.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::forge::{Forgery, rows};
use super::*;

/// With [`rows`] as `source.parquet`, and as colfmt writes them, with checksums, as `t.parquet`.
fn with_checksums() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    folder.save("source.parquet", &rows());
    folder.run(&["convert", "source.parquet", "t.parquet", "--row-group-rows", "100"]);
    let bytes = fs::read(folder.path().join("t.parquet")).unwrap();
    fs::create_dir(folder.path().join("all")).unwrap();
    (folder, bytes)
}

/// A table of three fragments with 100, 1,000 and 2,000 rows, of which the last two lack 1 and 2.
fn table() -> Folder {
    let folder = Folder::new();
    for (verb, ids) in [("create", 0..100), ("append", 1000..2000), ("append", 2000..4000)] {
        let text = StringArray::from_iter_values(ids.clone().map(|id| format!("row {id}")));
        folder.save("rows.parquet", &batch([("id", integers(ids)), ("text", Arc::new(text))]));
        folder.run(&["table", verb, "t.lance", "rows.parquet"]);
    }
    folder.run(&["table", "delete", "t.lance", "--where", "id IN (1000, 2000, 2002)"]);
    assert!(folder.problems(&["t.lance"]).is_empty());
    folder
}

#[test]
fn all_problems_of_all_files_come_in_one_pass() {
    let (folder, sound) = with_checksums();
    let pages = folder.inspect(&["t.parquet", "--pages", "-c", "id"])["row_groups"].clone();
    let page =
        |group: usize, key: &str| pages[group]["columns"][0]["pages"][0][key].as_u64().unwrap();
    let mut flipped = sound.clone();
    for group in [0, 2] {
        flipped[(page(group, "offset") + page(group, "bytes") - 1) as usize] ^= 1;
    }
    for (name, bytes) in
        [("a", &sound[..sound.len() / 2]), ("b", &flipped), ("c", &sound), ("d", &[])]
    {
        fs::write(folder.path().join(format!("all/{name}.parquet")), bytes).unwrap();
    }
    let output = folder.attempt(&["verify", "all", "gone.parquet"]);
    let checksum = |group| {
        let place = format!("row group {group}, column id, page at byte {}", page(group, "offset"));
        format!("all/b.parquet, {place}: the checksum does not match [checksum]")
    };
    let text = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    assert!(lines[0].starts_with("all/a.parquet: ") && lines[0].ends_with("cut short [file]"));
    assert_eq!(
        lines[1..4],
        [&checksum(0), &checksum(2), "all/d.parquet: the file is empty [file]"]
    );
    assert!(lines[4].starts_with("gone.parquet: ") && lines[4].ends_with("[missing]"), "{text}");
    assert_eq!((lines.len(), output.status.code()), (5, Some(1)));
    assert_eq!(output.stderr, b"error: found 5 problems; checked 5 files, with 600 rows\n");
    assert_eq!(folder.problems(&["all/*.parquet"]).len(), 4);
}

#[test]
fn inspect_shows_the_sound_files_and_names_the_others() {
    let (folder, sound) = with_checksums();
    fs::write(folder.path().join("all/a.parquet"), &sound[..100]).unwrap();
    assert!(folder.fail(1, &["inspect", "all"]).contains("cut short"));
    fs::write(folder.path().join("all/b.parquet"), &sound).unwrap();
    let output = folder.attempt(&["inspect", "all", "--json"]);
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &found["rows"]), (Some(1), &json!(300)));
    assert_eq!(found["unreadable"][0]["file"], "all/a.parquet");
}

#[test]
fn what_a_limit_keeps_unread_does_not_pass() {
    let (folder, _) = with_checksums();
    for limit in ["footer_bytes=100", "page_bytes=10"] {
        let problems = folder.problems(&["t.parquet", "--limits", limit]);
        assert!(!problems.is_empty() && texts(&problems, "kind").iter().all(|&k| k == "unchecked"));
    }
}

#[test]
fn a_flood_of_one_kind_is_counted() {
    let folder = Folder::new();
    let rows = batch([("a", integers(0..30))]);
    folder.save_with("t.parquet", &rows, |options| {
        options.set_data_page_row_count_limit(1).set_write_batch_size(1)
    });
    let pages = &folder.inspect(&["t.parquet", "--pages"])["row_groups"][0]["columns"][0]["pages"];
    let mut bytes = fs::read(folder.path().join("t.parquet")).unwrap();
    for page in pages.as_array().unwrap() {
        bytes[page["offset"].as_u64().unwrap() as usize] = 0;
    }
    fs::write(folder.path().join("t.parquet"), bytes).unwrap();
    let problems = folder.problems(&["t.parquet"]);
    assert_eq!(texts(&problems[20..21], "message"), ["10 more of this kind are not listed"]);
}

#[test]
fn a_closed_pipe_does_not_hide_that_there_are_problems() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    let output = folder.command(&["verify", "gone.parquet"]).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn random_damage_causes_no_panic_and_verify_finds_what_a_scan_trips_over() {
    let ((folder, own), table, mut rng) = (with_checksums(), table(), StdRng::seed_from_u64(0));
    let lance = fs::read(&table.files_in("t.lance/data")[0]).unwrap();
    let kinds = [("parquet", own), ("parquet", Forgery::new().bytes()), ("lance", lance)];
    let mut names = Vec::new();
    for (number, (extension, sound)) in kinds.iter().cycle().take(600).enumerate() {
        let (mut bytes, at) = (sound.clone(), rng.random_range(0..sound.len()));
        match rng.random_range(0..3) {
            0 => bytes[at..].iter_mut().take(5).for_each(|byte| *byte = 0xff),
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
        names.push(format!("all/{number}.{extension}"));
        fs::write(folder.path().join(&names[number]), bytes).unwrap();
    }
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    folder.fail(1, &[&["inspect", "--all", "--pages", "--row-groups"], &names[..]].concat());
    let problems = folder.problems(&names);
    let blamed = texts(&problems, "file");
    let passed: Vec<_> = names.iter().filter(|name| !blamed.contains(name)).collect();
    assert!(passed.len() < 400, "{}", passed.len());
    for name in passed {
        let dataset = colfmt::Dataset::open(folder.path().join(name)).unwrap();
        dataset.scan().batches().unwrap().for_each(|batch| drop(batch.unwrap()));
    }
}

#[test]
fn a_tables_lost_and_cut_files_are_all_reported() {
    let folder = table();
    let (data, deletions) =
        (folder.files_in("t.lance/data"), folder.files_in("t.lance/_deletions"));
    fs::remove_file(&data[0]).unwrap();
    File::options().write(true).open(&data[1]).unwrap().set_len(100).unwrap();
    fs::remove_file(&deletions[1]).unwrap();
    let problems = folder.problems(&["t.lance"]);
    assert_eq!(texts(&problems, "kind"), ["missing", "file", "missing"]);
    for (named, file) in
        texts(&problems, "file").into_iter().zip([&data[0], &data[1], &deletions[1]])
    {
        assert_eq!(Path::new(named).file_name(), file.file_name());
    }
    assert!(texts(&problems, "message")[1].starts_with("it has 100 bytes, but the manifest says"));
    assert_eq!(folder.problems(&["t.lance", "--version", "1"]).len(), 1);
    assert!(folder.fail(1, &["inspect", "t.lance"]).contains("left out 2 files"));
}

#[test]
fn a_tables_counts_must_be_those_of_its_files() {
    let folder = table();
    let (data, deletions) =
        (folder.files_in("t.lance/data"), folder.files_in("t.lance/_deletions"));
    fs::copy(&data[1], &data[0]).unwrap();
    fs::copy(&deletions[0], &deletions[1]).unwrap();
    fs::write(&deletions[0], "damaged").unwrap();
    let problems = folder.problems(&["t.lance"]);
    assert_eq!(texts(&problems, "kind"), ["count", "deletions", "deletions"]);
    let messages = texts(&problems, "message");
    assert_eq!(messages[0], "it has 1000 rows, but the manifest says 100");
    assert_eq!(messages[2], "it deletes 1 rows, but the manifest says 2");
}

#[test]
fn a_damaged_lance_page_is_reported_in_a_table_and_alone() {
    let folder = table();
    let file = folder.files_in("t.lance/data").remove(1);
    let (name, mut bytes) = (file.to_str().unwrap(), fs::read(&file).unwrap());
    let page = &folder.inspect(&[name, "--pages", "-c", "text"])["row_groups"][0]["columns"][0]["pages"]
        [0];
    bytes[page["offset"].as_u64().unwrap() as usize..][..200].fill(0xff);
    fs::write(&file, bytes).unwrap();
    for source in ["t.lance", name] {
        let problems = folder.problems(&[source]);
        assert_eq!([texts(&problems, "kind"), texts(&problems, "column")], [["page"], ["text"]]);
    }
}

#[test]
fn a_cut_manifest_spoils_only_its_version() {
    let folder = table();
    let latest = folder.files_in("t.lance/_versions").into_iter().min().unwrap();
    File::options().write(true).open(latest).unwrap().set_len(50).unwrap();
    assert_eq!(texts(&folder.problems(&["t.lance"]), "kind"), ["file"]);
    assert!(folder.problems(&["t.lance", "--version", "3"]).is_empty());
    assert!(folder.fail(1, &["verify", "rows.parquet", "--version", "3"]).contains("one table"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_chunk_need_not_fit_in_memory() {
    let folder = Folder::new();
    folder.save_with("t.parquet", &bulky(12_000), |options| options.set_write_batch_size(100));
    assert_eq!(folder.inspect(&["t.parquet"])["row_group_count"], 1);
    folder.shell("ulimit -d 60000; colfmt verify t.parquet --threads 2");
}
