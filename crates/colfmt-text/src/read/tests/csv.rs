//! CSV as people save it.

use arrow_schema::DataType::*;
use arrow_schema::TimeUnit::Microsecond;

use super::*;

/// The sample with other delimiters. Its only comma in quotes comes before a space.
fn delimited(delimiter: &str) -> String {
    ORDERS.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ")
}

fn with_line_3(line: &str) -> String {
    ORDERS.replace("\n2,", &format!("\n{line}\n2,"))
}

#[test]
fn the_sample_is_read_as_it_is_written() {
    let found = read(ORDERS);
    let types = [
        Int64,
        Utf8,
        Utf8,
        Utf8,
        Date32,
        Timestamp(Microsecond, None),
        Int64,
        Float64,
        Boolean,
        Utf8,
    ];
    assert_eq!((found.types(), &found.notes[..]), (types.to_vec(), ""));
    assert_eq!(written(&found.schema, &found.batches, TextFormat::Csv(CsvStyle::PLAIN)), ORDERS);
}

#[test]
fn other_ways_to_save_it_give_the_same_rows_without_a_word() {
    let all_quoted = delimited("\"|\"").replace('\n', "\"\n\"").replace("\"\"R", "\"R");
    let all_quoted = format!(
        "\"{}",
        all_quoted.replace("wait\"\"", "wait\"").replace("small\"\"\"\"", "small\"\"\"")
    );
    for variant in [
        ORDERS.replace('\n', "\r\n"),
        ORDERS.replace('\n', "\r"),
        ORDERS.replace('\n', "\r\r\n"),
        ORDERS.replacen('\n', "\r\n", 2),
        ORDERS.trim_end().to_owned(),
        format!("\n\n{ORDERS}\n\n"),
        with_line_3("   "),
        delimited(";"),
        delimited("\t"),
        delimited(", "),
        delimited(" ; "),
        format!("sep=~\r\n{}", delimited("~")),
        all_quoted[..all_quoted.len() - 1].to_owned(),
        ORDERS.replace('\n', ",\n"),
        ORDERS.replace("NA\n", "NA,,\n"),
        ORDERS.replacen(',', " ,", 9),
    ] {
        let found = read(&variant);
        assert_same(&found, &read(ORDERS), &variant);
        assert_eq!(found.notes, "", "{variant}");
    }
}

#[test]
fn titles_empty_rows_and_short_rows_give_the_same_rows_with_a_note() {
    for (variant, note) in [
        (format!("Orders\n{ORDERS}"), "a, line 1: \"Orders\" is skipped as a title, and line 2 is"),
        (format!("Orders,,,,,,,,,\n,,,,,,,,,\n{ORDERS}"), "line 3 is the header"),
        (format!("Orders, March\n\n{}", delimited(";")), "line 3 is the header"),
        (format!("Exported,2024-12-02\nBy,Ana\n\n{ORDERS}"), "line 4 is the header"),
        (format!("# orders, all\n# v2\n{ORDERS}"), "line 3 is the header"),
        (with_line_3(",,,,,,,,,"), "a, line 3: the empty row is skipped"),
        (format!("{ORDERS},,,\n,,,\n"), "a, line 6 and 1 more: the empty row"),
        (ORDERS.replace("false,\n", "false\n"), "a, line 3: the row has too few fields"),
    ] {
        let found = read(&variant);
        assert_same(&found, &read(ORDERS), &variant);
        found.assert_noted(note);
    }
}

#[test]
fn rows_that_are_not_data_are_kept_and_named_until_they_are_ignored() {
    let header = ORDERS.lines().next().unwrap();
    for (variant, line, note) in [
        (format!("{ORDERS}Total,,,,,,1213,,,\n"), 6, "a, line 6: the last row looks like a total"),
        (with_line_3(",,,,,,pcs,EUR,,"), 3, "<ignore_lines 3>"),
        (with_line_3(header), 3, "a, line 3: the row repeats the header"),
    ] {
        let found = read(&variant);
        assert_eq!(found.rows().len(), 5);
        found.assert_noted(note);
        let ignored = attempt(&variant, |options| options.ignore_lines = vec![line]).unwrap();
        assert_same(&ignored, &read(ORDERS), &variant);
    }
    let grouped = format!("Who,,,,When,,What,,,\n{ORDERS}");
    read(&grouped).assert_noted("line 1: field 2 has no name");
    assert_same(&attempt(&grouped, |o| o.skip_lines = Some(1)).unwrap(), &read(ORDERS), "groups");
}

#[test]
fn text_is_kept_to_the_character() {
    let text = "\u{feff}a, b ,\"c\r\nd\",5\" disk,e\u{301}\0\u{1b}\\";
    let expected = "{'a':'\u{feff}a','b':' b ','c':'c\\r\\nd','d':'5\\' disk','e':'e\u{301}\\u0000\\u001b\\\\'}";
    assert_eq!(read(format!("a,b,c,d,e\n{text}\n")).rows(), [expected]);
}

#[test]
fn quotes_tell_empty_text_from_null() {
    let rows = read("s,n\n\"\",\"\"\n,1\nx,2\n").rows();
    assert_eq!(rows, ["{'s':'','n':null}", "{'s':null,'n':1}", "{'s':'x','n':2}"]);
}

#[test]
fn empty_rows_can_be_kept() {
    let keep = |options: &mut TextOptions| options.keep_empty_rows = true;
    read("x\n1\n\n2\n").assert_noted("a, line 3: the empty row is skipped");
    assert_eq!(read("x\n1\n2\n\n").notes, "");
    assert_eq!(attempt("x\n1\n\n2\n", keep).unwrap().values(), "1 null 2");
    assert_eq!(attempt("a,b\n,\n\n", keep).unwrap().rows(), ["{'a':null,'b':null}"]);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let found = read(",a,a,a_2,A,,\n1,2,3,4,5,6,\n");
    assert_eq!(found.rows(), ["{'column_1':1,'a':2,'a_3':3,'a_2':4,'A':5,'column_6':6}"]);
    found.assert_noted("field 3 repeats a name, so it is a_3");
}

#[test]
fn a_header_that_looks_like_data_is_pointed_out() {
    read("1,Ana\n2,Zoë\n").assert_noted("<header false>");
    read("Made by,Ana\n\nname,city\nZoë,Köln\n")
        .assert_noted("if it is a title, pass <skip_lines ?>");
    let found = attempt("1,Ana\n2,Zoë\n", |options| options.no_header = true).unwrap();
    assert_eq!(
        found.rows(),
        ["{'column_1':1,'column_2':'Ana'}", "{'column_1':2,'column_2':'Zoë'}"]
    );
    assert_eq!(read("a;b\n").names(), ["a", "b"]);
}

#[test]
fn other_delimiters_inside_values_do_not_mislead() {
    assert_eq!(read("a;b\n1,5;2,5\n3,5;4,5\n").names(), ["a", "b"]);
    assert_eq!(read("a,b\nx;y;z,1\nu;v;w,2\n").names(), ["a", "b"]);
    assert_eq!(read("x\n1;2\n3;4\n").values(), "'1;2' '3;4'");
    assert_eq!(read("x\na|b\nc|d\ne|f\n").values(), "'a|b' 'c|d' 'e|f'");
    read("years\n2019;2020\n1;2\n").assert_noted("a, line 1: it is read as one column");
    assert_eq!(read("Sales, March\nid;sum\n1;2,5\n2;3,5\n").names(), ["id", "sum"]);
    let both = "name;price, EUR\ntea;1,5\n";
    assert_refused(attempt(both, |_| {}), &["both ',' and ';'", "<delimiter ?>"]);
    assert_eq!(
        attempt(both, |o| o.delimiter = Some(b';')).unwrap().names(),
        ["name", "price, EUR"]
    );
}

#[test]
fn broken_rows_are_refused_with_their_line_and_field() {
    for (text, parts) in [
        ("a,b\n\"x\ny\",1\n2,3,4\n", ["a, line 4: field 3 has no column", "quote values"]),
        ("a,b\nr1,1,2\nr2,3,4\n", ["a, line 2: field 3", "line 1 has only 2"]),
        ("x\n1,5\n2,5\n", ["a, line 2: field 2", "<delimiter ?>"]),
        ("a;b\r\n1;2\r\n3;\"four\r\n5;6\r\n", ["a, line 3: field 2", "never closed"]),
        ("a,b\r1,\"two\" and\r", ["a, line 2: field 2", "<quotes none>"]),
        ("\"a,b\n1,2\n", ["a, line 1: field 1", "never closed"]),
        ("```csv\na,b\n```\n", ["a, line 1", "code fence"]),
        (" \n\n", ["a: ", "empty"]),
    ] {
        assert_refused(attempt(text, |_| {}), &parts);
    }
}

#[test]
fn other_quoting_is_read_when_it_is_named() {
    let with =
        |text, quotes| attempt(text, |options| options.quotes = Some(quotes)).unwrap().rows();
    assert_eq!(with("a,b\n\"x\\\",\\\\\",1\n", Quotes::Backslash), ["{'a':'x\\',\\\\','b':1}"]);
    let stray = "a\tb\n1\t\"x\n2\ty\"\n";
    read(stray).assert_noted("a, line 2: a quoted field seems to hold whole rows");
    assert_eq!(with(stray, Quotes::None), ["{'a':1,'b':'\\'x'}", "{'a':2,'b':'y\\''}"]);
}

#[test]
fn text_after_a_closing_quote_is_told_from_an_escaped_quote() {
    for (field, quotes, expected) in [
        (r#""a"""  "#, Quotes::Double, Some(r"'a\''")),
        (r#""""""#, Quotes::Double, Some(r"'\''")),
        (r#""a\\\"\"""#, Quotes::Backslash, Some(r"'a\\\'\''")),
        (r#""a"b""#, Quotes::Double, None),
        (r#""a" "b""#, Quotes::Double, None),
        (r#""a"b\"""#, Quotes::Backslash, None),
    ] {
        for end in ["", "\n", "\r\n"] {
            let found = attempt(format!("x\n{field}{end}"), |o| o.quotes = Some(quotes));
            match expected {
                Some(value) => assert_eq!(found.unwrap().values(), value),
                None => assert_refused(found, &["line 2: field 1 has text after its closing"]),
            }
        }
    }
}

/// So many rows fill several blocks, whose findings must add up to those of one.
#[test]
fn what_is_found_in_any_block_counts() {
    let filler = "1,2024-01-31,\"a\nb\",5\" nail\n".repeat(20_000);
    let text =
        format!("n,day,note,size\n{filler},,,\n0.5,2024-02-01 10:00\n{filler},,,\nTotal,,,\n");
    let found = attempt(&text, |options| options.ignore_lines.push(80_005)).unwrap();
    assert!(matches!(found.types()[..], [DataType::Float64, DataType::Timestamp(..), _, _]));
    assert_eq!(found.batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 40_001);
    assert!(found.batches.len() > 2);
    found.assert_noted("line 40002 and 1 more: the empty row is skipped");
    found.assert_noted("line 40003: the row has too few fields");
    read(&text).assert_noted("line 80005: the last row looks like a total");
}

#[test]
fn the_first_of_several_faults_is_reported() {
    let filler = "1,a\n".repeat(20_000);
    let text = format!("x,y\n{filler}1,a,b\n{filler}1,\"a\" b\n{filler}");
    let with_bad_byte = [text.as_bytes(), b"\xff\n"].concat();
    assert_refused(attempt(&with_bad_byte, |_| {}), &["line 20002", "field 3 has no column"]);
    let ignoring = attempt(&with_bad_byte, |options| options.ignore_lines.push(20_002));
    assert_refused(ignoring, &["line 40003", "text after its closing quote"]);
}

#[test]
fn a_stretch_of_words_before_many_numbers_is_noted() {
    let found = read(format!("x\n{}{}", "NA\n".repeat(9000), "12\n".repeat(10_000)));
    assert_eq!(found.types(), [DataType::Utf8]);
    found.assert_noted("line 2, column x: kept as text");
}
