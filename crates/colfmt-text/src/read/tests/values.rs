//! Which type a column gets, and that its values are kept.

use arrow_schema::DataType::*;
use arrow_schema::TimeUnit::*;

use super::*;
use crate::read::pass::BATCH_ROWS;

/// A file with the one column `x`, of values that `|` separates.
fn column(values: &str) -> String {
    values.split('|').fold("x\n".to_owned(), |file, value| format!("{file}\"{value}\"\n"))
}

#[track_caller]
fn assert_kept_as_text(values: &str) -> Read {
    let found = read(column(values));
    assert_eq!(found.values(), format!("'{}'", values.replace('|', "' '")));
    assert_eq!(found.types(), [Utf8], "{values}");
    found
}

#[test]
fn numbers_get_the_first_type_that_holds_them_all() {
    for (values, data_type, expected) in [
        (
            "1|-9223372036854775808|9223372036854775807",
            Int64,
            "1 -9223372036854775808 9223372036854775807",
        ),
        ("1|18446744073709551615", UInt64, "1 18446744073709551615"),
        ("-1|9223372036854775808", Decimal128(38, 0), "-1 9223372036854775808"),
        ("18446744073709551616", Decimal128(38, 0), "18446744073709551616"),
        ("9007199254740992|0.5", Float64, "9007199254740992.0 0.5"),
        ("9007199254740993|0.5", Decimal128(38, 1), "9007199254740993.0 0.5"),
        ("18446744073709551617|-2.5e-1", Decimal128(38, 2), "18446744073709551617.00 -0.25"),
        (
            "0.1234567890123456789|2",
            Decimal128(38, 19),
            "0.1234567890123456789 2.0000000000000000000",
        ),
        ("0.30000000000000004|5e-324|.5|1E3", Float64, "0.30000000000000004 5e-324 0.5 1000.0"),
        ("1.000000000000000056e-01", Float64, "0.1"),
        ("10e3|0.5", Float64, "10000.0 0.5"),
        ("1|-0", Float64, "1.0 -0.0"),
        ("12.0| 7 ", Float64, "12.0 7.0"),
        ("1|NaN|-inf", Float64, "1.0 'NaN' '-Infinity'"),
        ("TRUE|false|True", Boolean, "true false true"),
    ] {
        let found = read(column(values));
        assert_eq!((found.types(), found.values()), (vec![data_type], expected.to_owned()));
        assert_eq!(found.notes, "");
    }
}

#[test]
fn numbers_that_no_type_holds_stay_text() {
    let long = "1".repeat(40);
    for values in [&long, "1e400", "1e-400", "9007199254740993|NaN", "0.12345678901234567891|1e30"]
    {
        assert_kept_as_text(values).assert_noted("no type holds");
    }
}

#[test]
fn codes_and_words_stay_text() {
    for values in [
        "00031|12",
        "+4915112|7",
        "-007",
        "NA",
        "Nan|nan",
        "1.|2.",
        "0x1f",
        "1_000",
        "12:30",
        "12 kg|7 kg",
        "41E0207|41E0208",
        "2310009E13|17",
        "1e05",
        "2025.3.1|1.2.25",
    ] {
        assert_eq!(assert_kept_as_text(values).notes, "");
    }
}

#[test]
fn a_value_that_keeps_a_column_text_is_named() {
    for odd in ["NA", "null", "#DIV/0!", "ca. 5", "-", "(-1)", "-1-", "1-2"] {
        let found = assert_kept_as_text(&format!("1|2|{odd}"));
        found.assert_noted(&format!(
            "a, line 4, column x: kept as text, because of \"{odd}\"; if that means no value, pass <null ?>"
        ));
    }
    assert_kept_as_text("$1,200.50|7 €").assert_noted("a number has no currency sign");
    let found = attempt(column("1|NA|2"), |options| options.nulls.push("NA".into())).unwrap();
    assert_eq!(found.values(), "1 null 2");
}

#[test]
fn a_late_value_widens_the_whole_column() {
    let early = "1\n".repeat(2 * BATCH_ROWS);
    let found = read(format!("x\n{early}0.5\n"));
    assert_eq!((found.types(), found.batches.len()), (vec![Float64], 3));
    assert!(found.values().ends_with("1.0 0.5"));
}

#[test]
fn iso_dates_and_times_keep_their_instant_and_precision() {
    let utc = |unit| Timestamp(unit, Some("UTC".into()));
    let half_past = ["'2024-03-01T09:30:00Z'"; 4].join(" ");
    for (values, data_type, expected) in [
        (
            "2024-02-29|0001-01-01|+5881580-07-11",
            Date32,
            "'2024-02-29' '0001-01-01' '+5881580-07-11'",
        ),
        (
            "2024-03-01|1969-12-31 23:59",
            Timestamp(Microsecond, None),
            "'2024-03-01T00:00:00' '1969-12-31T23:59:00'",
        ),
        (
            "2024-03-01T00:00:00.123456789",
            Timestamp(Nanosecond, None),
            "'2024-03-01T00:00:00.123456789'",
        ),
        (
            "2024-03-01T09:30:00Z|2024-03-01 15:00:00+05:30|2024-03-01T04:30:00-0500|2024-03-01 10:30:00+01",
            utc(Microsecond),
            &half_past,
        ),
        ("09:30:00|23:59:59.5", Time64(Microsecond), "'09:30:00' '23:59:59.500'"),
    ] {
        let found = read(column(values));
        assert_eq!((found.types(), found.values()), (vec![data_type], expected.to_owned()));
    }
}

#[test]
fn moments_that_no_type_holds_stay_text() {
    for values in [
        "2024-03-01T09:30:00Z|2024-03-01T09:30:00",
        "9999-12-31T00:00:00|2024-03-01T00:00:00.000000001",
        "2024-03-01|2023-02-29",
        "2016-12-31T23:59:59Z|2016-12-31T23:59:60Z",
        "2024-03-01T00:00:00|2024-03-01T00:00:00.0123456789",
    ] {
        assert_kept_as_text(values).assert_noted("kept as text");
    }
}

#[test]
fn dates_with_one_reading_are_dates_in_csv_and_json() {
    let days = "'2025-04-02' '2025-03-14'";
    for (values, expected) in [
        ("02/04/2025|14/03/2025", days),
        ("4/2/2025|3/14/2025", days),
        ("2.4.2025|14.03.2025", days),
        ("02-04-2025|14-03-2025", days),
        ("2025/04/02|2025/3/14", days),
        ("2 Apr 2025|14-MAR-2025", days),
        ("April 2, 2025|2025-03-14", days),
        ("01/01/2025", "'2025-01-01'"),
        ("4/2/2025 12:05 AM|3/14/2025 9:30:15 PM", "'2025-04-02T00:05:00' '2025-03-14T21:30:15'"),
        ("14/03/2025 09:30 +01:00", "'2025-03-14T08:30:00Z'"),
    ] {
        let records = values.split('|').map(|value| format!("{{\"x\":\"{value}\"}}\n"));
        for found in [read(column(values)), read(records.collect::<String>())] {
            assert_eq!((found.values(), found.notes), (expected.to_owned(), String::new()));
        }
    }
}

#[test]
fn each_column_has_its_own_reading_whichever_batch_shows_it() {
    let early = "01/02/2025;01/02/2025;1,234\n".repeat(BATCH_ROWS + 1);
    let found = read(format!("a;b;c\n{early}13/02/2025;02/13/2025;0,5\n"));
    assert_eq!(found.rows()[0], "{'a':'2025-02-01','b':'2025-01-02','c':1.234}");
    let nested = r#"{"a":{"d":"01/02/2025"},"b":{"d":["01/02/2025","02/13/2025"]}}
        {"a":{"d":"13/02/2025"}}"#;
    assert_eq!(
        read(nested).rows()[0],
        "{'a':{'d':'2025-02-01'},'b':{'d':['2025-01-02','2025-02-13']}}"
    );
}

#[test]
fn other_dates_stay_text_and_each_suggested_format_reads_them() {
    for (value, expected) in [
        ("01/02/2024", &["'2024-02-01'", "'2024-01-02'"][..]),
        ("1.2.2024 17:05", &["'2024-02-01T17:05:00'", "'2024-01-02T17:05:00'"]),
        ("1/13/24 5:30:01.5PM", &["'2024-01-13T17:30:01.500'"]),
        ("13/01/24, 05:30 +01", &["'2024-01-13T04:30:00Z'"]),
        ("14-Mar-25", &["'2025-03-14'"]),
    ] {
        let notes = assert_kept_as_text(value).notes;
        let formats = notes.split("<date_format ").skip(1);
        let readings = formats.map(|format| {
            let format = format.trim_end_matches(" or ").trim_end_matches('>');
            attempt(column(value), |options| options.date_formats.push(format.into()))
                .unwrap()
                .values()
        });
        assert_eq!(readings.collect::<Vec<_>>(), expected, "{notes}");
    }
    for mixed in ["13/01/2024|01/13/2024", "1/13/2024|01.02.2024"] {
        assert_kept_as_text(mixed).assert_noted("not all written alike");
    }
    let day_first = |options: &mut TextOptions| options.date_formats.push("%d/%m/%Y".into());
    for values in ["01/02/2024|01/13/2024", "01/02/24"] {
        assert_eq!(attempt(column(values), day_first).unwrap().types(), [Utf8]);
    }
}

#[test]
fn numbers_with_one_reading_are_numbers() {
    for (values, expected) in [
        ("12,5|3", "12.5 3.0"),
        ("1.234,5|-1\u{a0}000|2.000", "1234.5 -1000.0 2000.0"),
        ("1,234|0,123", "1.234 0.123"),
        ("1,234|1,234,567", "1234 1234567"),
        ("1,234|0.5", "1234.0 0.5"),
        ("1 234|0.5", "1234.0 0.5"),
        ("1'234", "1234"),
        ("−1|１２", "-1 12"),
        ("(1,234.50)|2-|3", "-1234.5 -2.0 3.0"),
        ("1,5E-3", "0.0015"),
    ] {
        let found = read(column(values));
        assert_eq!((found.values(), found.notes), (expected.to_owned(), String::new()));
    }
}

#[test]
fn other_numbers_stay_text_until_the_decimal_mark_is_given() {
    for (values, mark, expected) in [
        ("1,234", DecimalMark::Comma, "1.234"),
        ("1,234|5", DecimalMark::Point, "1234 5"),
        ("1,234|1.234", DecimalMark::Point, "1234.0 1.234"),
        ("612 345 678", DecimalMark::Point, "612345678"),
        ("(1)|2-|3", DecimalMark::Point, "-1 -2 3"),
        ("192.168.100.200", DecimalMark::Comma, "192168100200"),
        ("1,5|1.5", DecimalMark::Comma, "'1,5' '1.5'"),
    ] {
        assert_kept_as_text(values).assert_noted("<decimal_mark ");
        let found = attempt(column(values), |options| options.decimal_mark = Some(mark));
        assert_eq!(found.unwrap().values(), expected);
    }
}

#[test]
fn a_decimal_mark_leaves_the_numbers_of_json_alone() {
    for value in ["1.234", "0.5"] {
        let record = format!("{{\"x\": {value}}}");
        let found = attempt(record, |options| options.decimal_mark = Some(DecimalMark::Comma));
        assert_eq!(found.unwrap().values(), value);
    }
}

#[test]
fn a_word_for_null_can_be_that_of_one_column() {
    let with = |nulls: &[&str]| {
        let text = "land,n,a=b\nNA,NA,x=y\nDE,-1,=\n";
        attempt(text, |options| options.nulls = nulls.iter().map(|&null| null.into()).collect())
    };
    assert_eq!(
        with(&["n=NA", "a=b==", "*=x=y"]).unwrap().rows(),
        ["{'land':'NA','n':null,'a=b':null}", "{'land':'DE','n':-1,'a=b':null}"]
    );
    assert_refused(with(&["lnad=NA"]), &["a word for null", "did you mean \"land\""]);
}

#[test]
fn a_tables_column_of_numbers_takes_no_code_and_rounds_no_integer() {
    let of_table = |name: &'static str| {
        move |options: &mut TextOptions| {
            let column = parse_type(name).unwrap().with_name("x");
            *options = TextOptions::new().expect_types(&vec![column].into());
        }
    };
    for (name, text, cause) in [
        ("i64", "x\n01067\n", "\"01067\" looks like a code"),
        ("i64", "x\n+4915112\n", "code"),
        ("i64", "x\n4.00638E+12\n", "code"),
        ("f64", "x\n41E0207\n", "code"),
        ("decimal(9, 2)", "x\n007\n", "code"),
        ("f64", "x\n9007199254740993\n", "rounded"),
        ("i64", "x;y\n1.000;a\n", "<decimal_mark "),
        ("date", "x\n01/02/2025\n", "<date_format %d/%m/%Y> or"),
        ("i32", "\n{\"x\":\"01067\"}", "code"),
        ("f32[2]", "\n{\"x\":[0.1,16777217]}", "rounded"),
        ("struct<zip: i32>", "\n{\"x\":{\"zip\":\"01067\"}}", "code"),
    ] {
        assert_refused(attempt(text, of_table(name)), &["a, line 2, column x", cause]);
    }
    for (name, text, expected) in [
        ("i64", "x\n0\n12.0\n", "0 12"),
        ("f32", "x;y\n0,1;\n", "0.1,'y':null"),
        ("f64", "x\n+1.5\n1e3\n0\n", "1.5 1000.0 0.0"),
        ("date", "{\"x\":\"14/03/2025\"}", "'2025-03-14'"),
    ] {
        assert_eq!(attempt(text, of_table(name)).unwrap().values(), expected);
    }
}

#[test]
fn a_point_before_three_digits_is_not_trusted_where_commas_may_be_decimal() {
    for doubtful in ["a;b\n1.200;x\n", "a\tb\n1.200\t0,5\n"] {
        let found = read(doubtful);
        assert_eq!(found.types()[0], Utf8);
        found.assert_noted("column a: kept as text, because a point before three digits");
    }
    for settled in ["a,b\n1.200,x\n", "a;b\n1.200;0.5\n"] {
        assert_eq!(read(settled).types()[0], Float64);
    }
}

#[test]
fn a_stated_type_takes_the_values_that_it_holds() {
    for (name, values, expected) in [
        ("string", "1|2.50", "'1' '2.50'"),
        ("i8", "007|+1|12.0|1e2", "7 1 12 100"),
        ("bool", "1|No|t", "true false true"),
        ("f32", "0.1|16777217", "0.1 16777216.0"),
        ("decimal(4, 2)", "1.5|-99.990", "1.50 -99.99"),
        (
            "timestamp(s, Europe/Berlin)",
            "2024-07-01 12:00|2024-07-01T12:00Z",
            "'2024-07-01T12:00:00+02:00' '2024-07-01T14:00:00+02:00'",
        ),
        ("uuid", "00010203-0405-0607-0809-0A0B0C0D0E0F", "'00010203-0405-0607-0809-0a0b0c0d0e0f'"),
        ("f32[2]", "[1, 0.5]|", "[1.0,0.5] null"),
        ("json", "[1, 2]", "[1, 2]"),
    ] {
        assert_eq!(attempt(column(values), typed("x", name)).unwrap().values(), expected);
    }
    assert_eq!(attempt("a,b\n1,2\n", typed("*", "string")).unwrap().types(), [Utf8, Utf8]);
}

#[test]
fn a_value_that_its_stated_type_would_change_is_refused() {
    for (name, values) in [
        ("i64", "1|0.5"),
        ("u8", "1|256"),
        ("f32", "1|1e39"),
        ("decimal(4, 2)", "1|1.005"),
        ("decimal(4, 2)", "1|100"),
        ("bool", "true|2"),
        ("date", "2024-03-01|2024-03-01T09:30"),
        ("timestamp(s)", "2024-03-01|2024-03-01T09:30:00.5"),
        ("timestamp(s)", "2024-03-01|2024-03-01T09:30:00Z"),
        ("timestamp(s, Europe/Berlin)", "2024-03-01|2024-10-27T02:30:00"),
        ("binary", "00|0"),
        ("json", "1|{"),
        ("f32[2]", "[1,2]|[1,2,3]"),
        ("f32[2]", "[1,2]|[1 2]"),
        ("f32[2]", "[1,2]|[1,2] [3,4]"),
    ] {
        assert_refused(attempt(column(values), typed("x", name)), &["a, line 3, column x: "]);
    }
    assert_refused(
        attempt(ORDERS, typed("prise", "f32")),
        &["a stated type", "did you mean \"price\""],
    );
}

#[test]
fn type_names_that_mean_nothing_or_too_much_are_refused() {
    let deep = "list<".repeat(100) + "i8" + &">".repeat(100);
    for name in [
        "",
        "f32[0]",
        "f32[2000][2000]",
        "list<i8",
        "struct<>",
        "decimal(80, 1)",
        "timestamp(us, Mars)",
        &deep,
    ] {
        assert!(parse_type(name).is_err(), "{name}");
    }
}

#[test]
fn one_value_among_many_of_nearly_its_shape_decides_the_type() {
    let types = |usual: &str, odd: &str| {
        let many = format!("{usual}|").repeat(20);
        read(column(&format!("{many}{odd}|{many}{usual}"))).types()
    };
    assert_eq!(types("12", "34"), [Int64]);
    assert_eq!(types("12", "02"), [Utf8]);
    assert_eq!(types("-1", "-0"), [Float64]);
    assert_eq!(types("123", "1.3"), [Float64]);
    assert_eq!(types("2024-02-28", "2024-02-31"), [Utf8]);
}
