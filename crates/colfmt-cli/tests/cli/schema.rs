use serde_json::{Value, json};

use crate::*;

#[test]
fn the_tree_has_a_line_for_each_field() {
    let expected = [
        "id        int64 not null",
        "text      string not null",
        "meta      struct not null",
        "  source  string not null",
        "  rank    int64 not null",
    ];
    let folder = Folder::with_sample(1);
    for source in ["t.parquet", "t.arrow"] {
        assert_eq!(folder.run(&["schema", source]).lines().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn json_has_the_children_and_the_metadata() {
    let (folder, mut batch) = (Folder::new(), sample(1));
    batch.schema_metadata_mut().insert("origin".to_owned(), "crawl".to_owned());
    folder.save_ipc("t.arrow", &batch);
    let schema: Value =
        serde_json::from_str(&folder.run(&["schema", "t.arrow", "--json"])).unwrap();
    assert_eq!(schema["metadata"], json!({"origin": "crawl"}));
    assert_eq!(schema["fields"][2]["type"], "struct<source: string, rank: int64>");
    let rank = json!({"name": "rank", "type": "int64", "arrow_type": "Int64", "nullable": false});
    assert_eq!(schema["fields"][2]["children"][1], rank);
}

#[test]
fn json_spells_out_what_would_command_a_terminal() {
    let (folder, mut batch) = (Folder::new(), sample(1));
    batch.schema_metadata_mut().insert("origin".to_owned(), "\u{9b}2J\u{202e}".to_owned());
    folder.save_ipc("t.arrow", &batch);
    let json = folder.run(&["schema", "t.arrow", "--json"]);
    assert!(json.contains(r#""origin": "\u009b2J\u202e""#), "{json}");
}
