use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{
    ArrayRef, BinaryArray, FixedSizeListArray, Int64Array, RecordBatch, StringArray,
};

use super::*;

fn table(columns: Vec<(&str, ArrayRef)>, width: Option<usize>, rest: Rest) -> String {
    let (batch, mut out) = (RecordBatch::try_from_iter(columns).unwrap(), Vec::new());
    let mut writer = TableWriter::new(&mut out, &batch.schema(), width);
    writer.write(&batch).unwrap();
    writer.finish(rest).unwrap();
    String::from_utf8(out).unwrap()
}

fn texts(texts: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(texts.to_vec()))
}

#[test]
fn text_formats_keep_their_own_line_breaks_and_tabs_on_a_screen() {
    use std::io::Write;

    use colfmt::format::Format;

    for (format, lines, expected) in [
        (Format::Csv, "\x1b[2J\t\"a\"\"\n\r\"\n", "\\u{1b}[2J\t\"a\"\"\\n\\r\"\n"),
        (Format::JsonLines, "{\"s\":\"\u{9b}\u{202e}é\"}\n", "{\"s\":\"\\u009b\\u202eé\"}\n"),
    ] {
        let mut screen = Screen { sink: Vec::new(), format };
        screen.write_all(lines.as_bytes()).unwrap();
        assert_eq!(String::from_utf8(screen.sink).unwrap(), expected);
    }
}

#[test]
fn columns_line_up_around_wide_characters() {
    let ids = Arc::new(Int64Array::from(vec![Some(1), None, Some(-200)]));
    let columns = vec![("text", texts(&["日本語です", "null", "é"])), ("id", ids)];
    let expected = [
        "text           id",
        "string      int64",
        "──────────  ─────",
        "日本語です      1",
        "\"null\"       null",
        "é            -200",
        "",
        "3 rows, 2 columns",
    ];
    assert_eq!(table(columns, None, Rest::Nothing).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn no_line_is_wider_than_the_screen() {
    let long = ["語".repeat(70), "👨‍👩‍👧❤️".repeat(30), "\u{301}".repeat(9000)];
    let column = texts(&long.each_ref().map(String::as_str));
    let numbers = Arc::new(Int64Array::from(vec![i64::MIN; 3])) as ArrayRef;
    for width in 1..120 {
        let columns =
            vec![("n", numbers.clone()), ("a", column.clone()), ("長い名前", column.clone())];
        let table = table(columns, Some(width), Rest::Some);
        assert!(table.lines().all(|line| line.width() <= width), "at {width}:\n{table}");
        assert!(width < 20 || table.contains("-9223372036854775808"), "at {width}:\n{table}");
    }
}

#[test]
fn what_is_left_out_is_said() {
    let column = texts(&[&"x".repeat(100)]);
    let columns = ["a", "b", "c", "d"].map(|name| (name, column.clone()));
    let table = table(columns.to_vec(), Some(44), Rest::UpTo(1_234_567));
    let notes = [
        "1 of 1,234,567 rows, 2 of 4 columns",
        "--limit N shows more rows",
        "--columns picks others: c, d",
        "--format jsonl shows what … leaves out",
    ];
    assert_eq!(table.lines().skip(5).collect::<Vec<_>>(), notes);
}

#[test]
fn vectors_and_bytes_are_abbreviated() {
    let vector = [Some((0..1536).map(|i| Some(i as f32)))];
    let vector = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vector, 1536);
    let image = BinaryArray::from_iter_values([vec![0xab; 1 << 20]]);
    let table = table(vec![("v", Arc::new(vector)), ("b", Arc::new(image))], None, Rest::Nothing);
    assert!(table.contains("float32[1536]"), "{table}");
    assert!(table.contains("[0.0, 1.0, 2.0, … 1,533 more]  0xabababababababab… (1,048,576 bytes)"));
}

#[test]
fn control_characters_are_escaped_in_names_and_values() {
    let columns = vec![("\x1b[2J", texts(&["a\r\nb\u{9b}\u{202e}"]))];
    let table = table(columns, None, Rest::Nothing);
    assert!(table.starts_with(r"\u{1b}[2J") && table.contains(r"a\r\nb\u{9b}\u{202e}"), "{table}");
}

#[test]
fn long_output_is_set_in_pages_that_each_fit_their_values() {
    let numbers = Int64Array::from_iter_values((0..2500).map(|row| row * row * row));
    let table = table(vec![("n", Arc::new(numbers.clone()))], Some(80), Rest::Nothing);
    let printed = table.lines().filter_map(|line| line.trim().parse::<i64>().ok());
    assert!(printed.eq(numbers.values().iter().copied()));
    assert_eq!(table.matches("int64").count(), 3);
}

#[test]
fn a_grid_shortens_only_its_text_and_leaves_out_empty_columns() {
    let headings = [
        ("name", Align::Text),
        ("none", Align::Text),
        ("rows", Align::Number),
        ("codec", Align::Whole),
    ];
    let rows =
        [["a long name\nof a column", "", "1,234,567", "zstd, snappy"], ["id", "", "8", "lz4"]];
    let at = |screen| grid(&headings, rows.iter().map(|row| row.map(String::from).into()), screen);
    let expected = [
        "name               rows  codec",
        "a long name…  1,234,567  zstd, snappy",
        "id                    8  lz4",
    ];
    assert_eq!(at(Some(37)).lines().collect::<Vec<_>>(), expected);
    assert!(at(None).contains(r"a long name\nof a column  1,234,567"));
    assert!(at(Some(10)).contains("a long …  1,234,567  zstd, snappy"), "{}", at(Some(10)));
}
