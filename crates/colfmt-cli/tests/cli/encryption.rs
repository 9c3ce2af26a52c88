//! `--keys`, `--decrypt`, and the flags that encrypt.

use std::fs;

use super::Folder;

const KEY: &str = "00112233445566778899aabbccddeeff";

/// With the sample as `t.parquet`, and encrypted by these `flags` as `e.parquet`.
fn encrypted(flags: &[&str]) -> Folder {
    let folder = Folder::with_sample(50);
    let keys = format!(r#"{{"main": "{KEY}", "own": "{KEY}{KEY}"}}"#);
    fs::write(folder.path().join("keys.json"), keys).unwrap();
    let convert =
        ["convert", "t.parquet", "e.parquet", "--keys", "keys.json", "--footer-key", "main"];
    folder.run(&[&convert, flags].concat());
    folder
}

#[test]
fn an_encrypted_file_is_read_with_its_keys_and_its_prefix() {
    let folder =
        encrypted(&["--column-key", "id=own", "--out-aad-prefix", "e", "--no-store-aad-prefix"]);
    let keys = ["e.parquet", "--keys", "keys.json", "--aad-prefix", "e"];
    let run = |verb| folder.run(&[&[verb][..], &keys].concat());
    assert_eq!(run("cat"), folder.run(&["cat", "t.parquet"]));
    assert!(run("inspect").contains("AES_GCM_V1, encrypted footer"));
    run("verify");
    assert!(folder.fail(1, &["cat", "e.parquet"]).contains(r#"key "main"; pass it with --keys"#));
    assert!(folder.fail(1, &["cat", "e.parquet", "--keys", "keys.json"]).contains("--aad-prefix"));
}

#[test]
fn a_plain_copy_needs_decrypt() {
    let folder = encrypted(&[]);
    for copy in [
        &["convert", "e.parquet", "a.csv"][..],
        &["table", "create", "a.lance", "e.parquet"],
        &["table", "append", "a.lance", "e.parquet"],
        &["table", "link", "b.lance", "e.parquet"],
    ] {
        let copy = [copy, &["--keys", "keys.json"]].concat();
        assert!(folder.fail(1, &copy).contains("--decrypt"), "{copy:?}");
        folder.run(&[&copy[..], &["--decrypt"]].concat());
    }
}

#[test]
fn a_key_in_the_place_of_its_file_is_not_repeated() {
    let message = Folder::with_sample(1).fail(1, &["cat", "t.parquet", "--keys", KEY]);
    assert!(message.contains("--keys") && !message.contains(KEY), "{message}");
}

#[test]
fn the_command_that_inspect_suggests_keeps_the_keys() {
    for flags in [&[][..], &["--column-key", "id=own", "--plaintext-footer"]] {
        let folder = encrypted(&[flags, &["--row-group-rows", "1"]].concat());
        let report = folder.run(&["inspect", "e.parquet", "--keys", "keys.json"]);
        let command = report.lines().find_map(|it| it.trim().strip_prefix("$ colfmt ")).unwrap();
        assert!(command.replace('\'', "").contains(&flags.join(" ")), "{command}");
        folder.run(&Vec::from_iter(command.split(' ').map(|word| word.trim_matches('\''))));
        let copy = folder.run(&["cat", "e-fixed.parquet", "--keys", "keys.json"]);
        assert_eq!(copy, folder.run(&["cat", "t.parquet"]));
        assert!(folder.fail(1, &["cat", "e-fixed.parquet"]).contains("it is encrypted"));
    }
}
