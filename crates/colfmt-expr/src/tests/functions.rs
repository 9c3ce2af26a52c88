//! Operators and functions. The expected values are those that DuckDB gives.

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::TimeUnit;

use super::*;
use crate::functions::table::function_names;

fn table() -> RecordBatch {
    use DataType::*;
    let berlin = Timestamp(TimeUnit::Microsecond, Some("Europe/Berlin".into()));
    batch([
        ("i", parsed(&["-7", "0", "null"], &Int32)),
        ("x", parsed(&["2.5", "NaN", "null"], &Float64)),
        ("m", parsed(&["1.25", "-2.50", "null"], &Decimal128(5, 2))),
        ("s", parsed(&["naïve ß", "12", "null"], &Dictionary(Int8.into(), Utf8.into()))),
        ("d", parsed(&["2024-01-31", "1969-12-31", "null"], &Date32)),
        ("t", parsed(&["2026-10-25T00:30:00Z", "2026-03-28T23:30:00Z", "null"], &berlin)),
    ])
}

fn shown(text: &str) -> Result<String> {
    let values = try_values(text, &table())?;
    let formatter = ArrayFormatter::try_new(&values, &FormatOptions::new().with_null("null"))?;
    Ok(Vec::from_iter((0..values.len()).map(|row| formatter.value(row).to_string())).join(" | "))
}

#[test]
fn functions_give_what_duckdb_does() {
    let cases = r"
        i // 2 => -3 | 0 | null
        i % 4 => -3 | 0 | null
        i / 2 => -3.5 | 0.0 | null
        -2 ^ 2 + i => -3.0 | 4.0 | null
        m * m + 1 => 2.5625 | 7.2500 | null
        round(m, 1) => 1.3 | -2.5 | null
        round(x * 0.14, 1) + round(0.35e0, 1) => 0.7 | NaN | null
        epoch_ms(d + INTERVAL '1500 microseconds') % 10 => 2 | -9 | null
        (t - TIMESTAMP '2026-03-01')::VARCHAR => 238 days 02:30:00 | 28 days 00:30:00 | null
        d < current_date AND (d ISNULL) <> (i NOTNULL) => true | true | null
        i NOT IN [0, NULL] => null | false | null
        '2024-01-05 23:00:00-05'::TIMESTAMP::DATE - d => -26 | 19728 | null
        year(strptime('69', '%y')) + i => 1962 | 1969 | null
        octet_length(('\x41' || s)::BLOB) => 10 | 3 | null
        array_to_string([i], '-') => -7 | 0 | null
        right((t - INTERVAL 200 YEAR)::VARCHAR, 9) => +00:53:28 | +00:53:28 | null
        floor(m) => 1 | -3 | null
        round(i, -1) => -10 | 0 | null
        TRY_CAST(x AS INTEGER) => 2 | null | null
        m::INTEGER => 1 | -3 | null
        TRY_CAST(s AS DECIMAL(3, 1)) => null | 12.0 | null
        (x * 1e20)::VARCHAR => 2.5e+20 | nan | null
        least(x, 3) => 2.5 | 3.0 | 3.0
        greatest(x, i) => 2.5 | NaN | null
        coalesce(nullif(i, 0), m, 9) => -7.00 | -2.50 | 9.00
        CASE WHEN i <> 0 THEN 14 // i ELSE 5 END => -2 | 5 | 5
        i = 0 OR 14 // i < 0 => true | true | null
        i IN (0, NULL) => null | true | null
        i IN (m, i) => true | true | null
        i IS NOT DISTINCT FROM nullif(i, 0) => true | false | true
        upper(s) => NAÏVE ẞ | 12 | null
        coalesce(s, 'none') => naïve ß | 12 | none
        substring(s, -5, 3) || s[1] => ïven | 1 | null
        concat_ws('-', i, NULL, s) => -7-naïve ß | 0-12 | 
        split_part(s, ' ', -1) => ß | 12 | null
        regexp_replace(s, '(\w)\w', '<\1>', 'g') => <n>ï<v> ß | <1> | null
        lpad(s, 4, 'ab') => naïv | ab12 | null
        d + INTERVAL 1 MONTH => 2024-02-29T00:00:00 | 1970-01-31T00:00:00 | null
        d - DATE '2024-01-01' => 30 | -19724 | null
        date_trunc('week', d)::DATE => 2024-01-29 | 1969-12-29 | null
        hour(t) * 100 + day(t) => 225 | 29 | null
        date_trunc('hour', t) => 2026-10-25T02:00:00+02:00 | 2026-03-29T00:00:00+01:00 | null
        (t + INTERVAL 1 DAY)::VARCHAR => 2026-10-26 02:30:00+01 | 2026-03-30 00:30:00+02 | null
        strftime(t AT TIME ZONE 'Asia/Seoul', '%d %H:%M') => 25 09:30 | 29 08:30 | null
        [i, 1, NULL][-3] => -7 | 0 | null
        string_split(s, ' ')[2:] => [ß] | [] | null
        list_contains([i, NULL], 0) => false | true | false
        array_has_all([i, 1], [1, 0]) => false | true | false
        list_sum([m, 1]) => 2.25 | -1.50 | 1.00";
    for (text, expected) in cases.trim().lines().filter_map(|line| line.split_once(" => ")) {
        assert_eq!(shown(text).unwrap().trim_end(), expected.trim_end(), "{text}");
    }
}

#[test]
fn a_failure_shows_the_value() {
    for (text, naming) in [
        ("i * 2147483647", "-7 * 2147483647 overflows Int32"),
        ("s IN '12,13'", "IN needs a list"),
        ("14 % i", "division by zero in 14 % 0"),
        ("s::INTEGER", "cannot cast 'naïve ß' to INTEGER"),
        ("x::BIGINT", "cannot cast NaN to BIGINT"),
        ("(m * 1000)::DECIMAL(5, 2)", "1250.00"),
        ("make_date(2024, 2, 30 + i)", "2024-2-30"),
    ] {
        let message = shown(text).unwrap_err().to_string();
        assert!(message.contains(naming), "{text}: {message}");
    }
}

#[test]
fn what_can_fail_runs_last_and_in_written_order() {
    let cases: [(_, &[_]); 6] = [
        ("i <> 0 AND 14 // i < 0", &[0]),
        ("14 // i < 0 AND i <> 0", &[0]),
        ("i = 0 OR 14 // i > 0", &[1]),
        ("NOT (i <> 0 AND 14 // i < 0)", &[1]),
        ("i + 7 = 7 AND s::INTEGER = 12 AND 14 // (i + 7) = 2", &[1]),
        ("i > 5 AND 1 // 0 = 1", &[]),
    ];
    check(&table(), &cases);
    refused("s::INTEGER = 12 AND i + 7 = 7", &table(), "naïve");
}

#[test]
fn an_entry_that_no_row_uses_cannot_fail() {
    check(&table().slice(1, 2), &[("s::INTEGER + 1 = 13", &[0])]);
}

#[test]
fn a_hash_depends_on_the_value_alone() {
    // XXH64 of "abc", from the algorithm's reference.
    assert!(shown("hash('abc')").unwrap().starts_with(&0x44bc_2cf5_ad77_0999_u64.to_string()));
    for text in [
        "hash(i) = hash(i::DECIMAL(20, 3))",
        "hash(d) = hash(d::TIMESTAMP_MS)",
        "hash(i, 1) <> hash(1, i)",
    ] {
        assert_eq!(shown(text).unwrap(), "true | true | true", "{text}");
    }
}

#[test]
fn the_manual_lists_exactly_the_functions() {
    let manual = include_str!("../../../../docs/filters.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Functions")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let spans = cells.flat_map(|cell| cell.split('`').step_by(2));
    let mut listed: Vec<&str> =
        spans.filter_map(|span| span.split('(').next()).filter(|name| !name.is_empty()).collect();
    let mut known: Vec<&str> = function_names().collect();
    listed.sort_unstable();
    known.sort_unstable();
    assert_eq!(listed, known);
}

#[test]
fn an_untyped_value_takes_the_type_of_what_it_meets() {
    let params = Params::new()
        .with("n", Literal::untyped("012"))
        .with("day", Literal::untyped("2024-01-31"));
    let with_params = |text| Expr::parse(text).unwrap().with_params(&params).unwrap().to_string();
    assert_eq!(
        shown(&with_params("concat(i + $n, '/', $n, '/', left($n, 1))")).unwrap(),
        "5/012/0 | 12/012/0 | /012/0"
    );
    for (text, rows) in
        [("s = $n", &[][..]), ("'0' || s = $n", &[1]), ("i + 12 = $n", &[1]), ("d = $day", &[0])]
    {
        check(&table(), &[(&with_params(text), rows)]);
    }
}
