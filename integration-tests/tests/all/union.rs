//! Files whose schemas differ.

use colfmt::scan::Strings;
use colfmt::{Dataset, Filter};

use crate::shards::*;

#[test]
fn columns_unite_by_name_and_numbers_widen() {
    let old =
        from_json(&[("id", "Int32"), ("x", "Float32"), ("later", "Null")], r#"{"id":0,"x":0.5}"#);
    let columns = [("later", "Utf8"), ("x", "UInt32"), ("id", "Int64"), ("new", "Boolean")];
    let new = from_json(&columns, r#"{"later":"a","x":4294967295,"id":1,"new":true}"#);
    let scan = Dataset::open([old, new]).unwrap().scan();
    assert_eq!(types(&scan), ["Int64", "Float64", "Utf8", "Boolean"]);
    let expected = r#"{"id":0,"x":0.5} {"id":1,"x":4294967295.0,"later":"a","new":true}"#;
    assert_eq!(json(scan.batches().unwrap()), expected);
    for (sql, expected) in [("x > 1", [1]), ("new IS NULL", [0]), ("later = 'a'", [1])] {
        assert_eq!(ids(&scan.clone().filter(Filter::parse(sql).unwrap())), expected, "{sql}");
    }
}

#[test]
fn nested_fields_unite_through_lists_and_maps() {
    let file = |fields: &str, list: &str, rows| {
        let map = format!(
            r#"Map("entries": non-null Struct("k": non-null Utf8, "v": Struct({fields})), unsorted)"#
        );
        from_json(
            &[
                ("s", &format!("Struct({fields})")),
                ("l", &format!("{list}(Struct({fields}))")),
                ("m", &map),
            ],
            rows,
        )
    };
    let old = r#"{"s":{"a":1},"l":[{"a":2},null],"m":{"x":{"a":3}}} {}"#;
    let new = r#"{"s":{"a":4000000000,"b":"t"},"l":[{"b":"u"}],"m":{"y":{"b":"v"}}}"#;
    let files =
        [file(r#""a": Int16"#, "List", old), file(r#""b": Utf8, "a": Int64"#, "LargeList", new)];
    let scan = Dataset::open(files).unwrap().scan();
    assert_eq!(json(scan.batches().unwrap()), format!("{old} {new}"));

    // A struct that has none of the wanted fields is still null only where it was.
    let only_new = scan.columns(["s.b", "l.b", "m.b"]).strings(Strings::View);
    let (old, new) = (
        r#"{"s":{},"l":[{},null],"m":{"x":{}}}"#,
        r#"{"s":{"b":"t"},"l":[{"b":"u"}],"m":{"y":{"b":"v"}}}"#,
    );
    assert_eq!(json(only_new.batches().unwrap()), format!("{old} {{}} {new}"));
    assert_eq!(json(only_new.take(&[2, 1, 0]).unwrap()), format!("{new} {{}} {old}"));
}

#[test]
fn a_clash_names_the_file_and_the_field() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "a.parquet", from_json(&[("s", r#"Struct("n": Int64)"#)], "{}"));
    save(folder.path(), "b.parquet", from_json(&[("s", r#"Struct("n": Float64)"#)], "{}"));
    assert_mentions(
        &Dataset::open(folder.path()).unwrap_err(),
        &["b.parquet", "s.n", "Int64", "Float64"],
    );
}

#[test]
fn a_time_that_the_finer_unit_cannot_hold_is_an_error() {
    let coarse = from_json(&[("t", "Timestamp(ms)")], r#"{"t":"9999-01-01T00:00:00"}"#);
    let fine = from_json(&[("t", "Timestamp(ns)")], "{}");
    assert_eq!(failure(&Dataset::open([coarse, fine]).unwrap().scan()).column(), Some("t"));
}
