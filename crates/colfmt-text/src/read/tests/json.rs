use arrow_schema::DataType::*;

use super::*;
use crate::read::pass::{BATCH_CELLS, BATCH_ROWS};

/// Records with the one key `x`, of values that `|` separates and in which `'` stands for `"`.
fn column(values: &str) -> String {
    values.split('|').map(|value| format!("{{\"x\":{}}}\n", value.replace('\'', "\""))).collect()
}

#[test]
fn the_sample_is_read_with_its_late_key() {
    let found = read(EVENTS);
    assert_eq!(found.names(), ["id", "at", "user", "score", "tags", "embedding", "paid"]);
    assert_eq!(
        found.types()[1],
        Timestamp(arrow_schema::TimeUnit::Microsecond, Some("UTC".into()))
    );
    let first = "{'id':1,'at':'2024-03-01T09:30:00Z','user':{'name':'Zoë','zip':'01310'},'score':1.0,\
                 'tags':['new','eu'],'embedding':[0.25,-1.5,3.0],'paid':null}";
    assert_eq!((&found.rows()[0][..], &found.notes[..]), (first, ""));
    let late = read(column("1").repeat(BATCH_ROWS + 1) + "{\"y\":true,\"x\":0.5}");
    assert_eq!(
        (late.types(), late.rows().pop().unwrap()),
        (vec![Float64, Boolean], "{'x':0.5,'y':true}".into())
    );
}

#[test]
fn other_ways_to_save_it_give_the_same_rows() {
    for variant in [
        EVENTS.replace('\n', "\r\n"),
        EVENTS.replace('\n', "\r"),
        EVENTS.replace('\n', "\n  \n\u{feff}"),
        EVENTS.trim_end().to_owned(),
        EVENTS.replace(",\"", ",\n  \""),
        EVENTS.replace("}\n", ",},\n"),
        EVENTS.replace('ë', "\\u00eb"),
        EVENTS.replace("T09:30:00Z", " 15:00:00+05:30"),
        format!("[\n{}]\n", EVENTS.replacen('\n', ",\n", 2)),
    ] {
        assert_same(&read(&variant), &read(EVENTS), &variant);
    }
}

#[test]
fn values_keep_their_digits_and_their_json_type() {
    for (values, data_type, expected) in [
        ("9007199254740993|null", Int64, "9007199254740993 null"),
        ("9007199254740993|0.5", Decimal128(38, 1), "9007199254740993.0 0.5"),
        ("1e400", Utf8, "'1e400'"),
        ("'12'|'true'|''", Utf8, "'12' 'true' ''"),
        ("'2024-03-01'|''", Utf8, "'2024-03-01' ''"),
        ("1|NaN|'-Infinity'", Float64, "1.0 'NaN' '-Infinity'"),
        ("NaN|Infinity", Float64, "'NaN' 'Infinity'"),
        ("null", Utf8, "null"),
        ("{}|null", Utf8, "{} null"),
    ] {
        let found = read(column(values));
        assert_eq!((found.types(), found.values()), (vec![data_type], expected.to_owned()));
    }
}

#[test]
fn escaped_surrogate_pairs_of_every_plane_are_their_characters() {
    for character in (1..=16).filter_map(|plane| char::from_u32(plane << 16 | 0xbb7)) {
        let escapes: String = character
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04X}"))
            .collect();
        assert_eq!(
            read(column(&format!("'\\\\{escapes}'"))).values(),
            format!("'\\\\{character}'")
        );
    }
    assert_refused(attempt(column(r"'\\ud842\udfb7'"), |_| {}), &["a, line 1"]);
}

#[test]
fn mixed_types_are_kept_as_json() {
    for values in [
        "1|'1'",
        "true|1",
        "'a'|false",
        "[1]|{'a':[1.10,'\\n'],'a':2}",
        "{'a':1}|12345678901234567890123",
    ] {
        let found = read(column(values));
        assert_eq!(found.schema.field(0).extension_type_name(), Some("arrow.json"));
        assert_eq!(found.values(), values.replace('|', " "));
        found.assert_noted("a, line 2, column x: kept as JSON");
    }
    let found = read(column("{'n':1,'m':[1,'a']}"));
    assert_eq!(found.values(), "{'n':1,'m':[1,'a']}");
    found.assert_noted("column x.m: kept as JSON");
}

#[test]
fn objects_with_ever_new_keys_are_kept_as_json() {
    let values: Vec<_> = (0..1001).map(|n| format!("{{'k{n}':{n}}}")).collect();
    let found = read(column(&values.join("|")));
    assert_eq!((found.types(), found.values()), (vec![Utf8], values.join(" ")));
    let as_map = attempt(column(&values.join("|")), typed("x", "map<string, i16>")).unwrap();
    assert_eq!(as_map.values(), values.join(" "));
}

#[test]
fn a_repeated_key_is_refused_unless_it_can_be_kept() {
    assert_refused(
        attempt("{}\n{\"x\":1,\"\\u0078\":2}", |_| {}),
        &["a, line 2, column x: ", "twice"],
    );
    let nested = column("[{'a':1},{'a':2,'b':0,'a':3}]");
    assert_refused(attempt(&nested, |_| {}), &["column x.a: ", "<types x=json>"]);
    assert_refused(attempt(&nested, typed("x", "list<struct<a: i8, b: i8>>")), &["twice"]);
    assert_eq!(
        attempt(&nested, typed("x", "json")).unwrap().values(),
        "[{'a':1},{'a':2,'b':0,'a':3}]"
    );
}

#[test]
fn stated_types_reach_nested_fields_and_lose_nothing() {
    let vectors = attempt(EVENTS, typed("embedding", "f32[3]")).unwrap();
    assert_eq!(vectors.types()[5], DataType::new_fixed_size_list(Float32, 3, true));
    assert!(attempt(EVENTS, typed("user.zip", "i32")).unwrap().rows()[0].contains("'zip':1310"));
    for (path, name, parts) in [
        ("embedding", "f32[4]", ["a, line 1, column embedding: ", "expected 4"]),
        ("score", "i64", ["a, line 2, column score: ", "\"0.5\""]),
        ("user.name", "i64", ["a, line 1, column user.name: ", "Zoë"]),
        ("user", "struct<name: string>", ["a, line 1, column user: ", "zip"]),
        ("id", "list<i64>", ["a, line 1, column id: ", "expected ["]),
    ] {
        assert_refused(attempt(EVENTS, typed(path, name)), &parts);
    }
}

#[test]
fn broken_records_are_refused_with_their_line() {
    let deep = "[".repeat(100_000);
    for value in [
        "[1,,2]",
        "[1 2]",
        "1,5",
        "007",
        "1.2.3",
        "-",
        "tru",
        "None",
        "'a",
        "[1}",
        "[1",
        "'\\x'",
        "'\\ud800'",
        &deep,
    ] {
        assert_refused(attempt(column(&format!("1|{value}|1")), |_| {}), &["a, line 2"]);
    }
    for (text, cause) in [
        ("{\"x\":1}\n{\"x\":", "a, line 2: the record is never closed"),
        ("[{\"x\":1},\n", "a, line 1: the list is never closed"),
        ("{\"x\":1}\n42\n", "a, line 2: a record must be a JSON object"),
        ("{\"x\":1}\n// end\n", "a, line 2: JSON has no comments"),
        ("{'x':1}", "double quotes"),
        ("{}", "no columns"),
    ] {
        assert_refused(attempt(text, |_| {}), &[cause]);
    }
}

#[test]
fn wide_records_share_a_batch_as_far_as_their_cells_fit() {
    let record = (0..4000).map(|key| format!("\"k{key}\":1")).collect::<Vec<_>>().join(",");
    let text = format!("{{{record}}}\n").repeat(3) + &"{}\n".repeat(300);
    let sizes: Vec<_> = read(text).batches.iter().map(RecordBatch::num_rows).collect();
    let fitting = BATCH_CELLS / 4001;
    assert_eq!(sizes, [fitting, 303 - fitting]);
}

#[test]
fn an_ignored_line_may_be_a_record_or_anything_else() {
    for line in
        [r#"{"x":"a"}"#, r#"{"x":[1,"#, r#"{"x":"cut"#, "[INFO] done", "{\"x\":\n0}", "{} x"]
    {
        let text = format!("{{\"x\":1}}\n{line}\n{{\"x\":2}}\n{{\"x\":3}}\n");
        let found = attempt(&text, |options| options.ignore_lines = vec![2]);
        assert_eq!(found.unwrap().values(), "1 2 3", "{line}");
    }
}
