//! A Lance data file, or the files of a table one after the other.
//!
//! ```text
//! table   <FILE> path, a line feed, content <FILE> path, a line feed, content …
//! ```

#![no_main]

use std::fs;
use std::path::Path;

use colfmt_fuzz::{choice, options, read};

const SEPARATOR: &[u8] = b"<FILE>";
const FOLDERS: [&str; 4] = ["_versions", "_deletions", "_refs/tags", "data"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = std::env::temp_dir().join(format!("colfmt-fuzz-{}", std::process::id()));
    let root = scratch.join("t.lance");
    fs::create_dir_all(&scratch).unwrap();
    if input.starts_with(SEPARATOR) {
        unpack(input, &root);
        drop(options().open_table(&root).and_then(|table| table.log()));
    } else {
        fs::write(&root, input).unwrap();
    }
    read(&root, choice(input));
    fs::remove_dir_all(scratch).unwrap();
});

fn unpack(mut rest: &[u8], root: &Path) {
    fs::create_dir(root).unwrap();
    while let Some(tail) = rest.strip_prefix(SEPARATOR) {
        let end = tail.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let file;
        (file, rest) = tail.split_at(end.unwrap_or(tail.len()));
        let mut parts = file.splitn(2, |&byte| byte == b'\n');
        if let (Some((folder, name)), Some(content)) = (parts.next().and_then(place), parts.next())
        {
            fs::create_dir_all(root.join(folder)).unwrap();
            fs::write(root.join(folder).join(name), content).unwrap();
        }
    }
}

/// Only a plain name in one of a table's folders is written.
fn place(path: &[u8]) -> Option<(&str, &str)> {
    let (folder, name) = str::from_utf8(path).ok()?.rsplit_once('/')?;
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_graphic());
    (FOLDERS.contains(&folder) && is_plain && name.len() < 100).then_some((folder, name))
}
