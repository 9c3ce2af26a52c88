//! Parsing, names, and text that is very long or very deep.

use std::sync::Arc;

use arrow_array::{BooleanArray, Int64Array, StringArray, StructArray};
use arrow_schema::{DataType, TimeUnit};
use colfmt_common::ErrorKind;
use colfmt_core::limits::MAX_FILTER_DEPTH;
use rand::prelude::*;

use super::*;

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

#[test]
fn not_binds_tighter_than_and_and_that_tighter_than_or() {
    let [a, b, c] = ["a", "b", "c"].map(|name| move || Expr::from(col(name)));
    for (text, built) in [
        ("a OR b AND NOT c", a().or(b().and(!c()))),
        ("NOT a AND b OR c", (!a()).and(b()).or(c())),
        ("not (a or (b)) and not not c", (!a().or(b())).and(c())),
        ("x BETWEEN -1 AND +2 AND a", col("x").between(-1, 2).and(a())),
        ("5<x -- why\n OR x!=-3", Expr::from(5).lt(col("x")).or(col("x").ne(-3))),
        ("date = DATE '2020-01-02'", col("date").eq(Literal::date("2020-01-02"))),
        ("d = CAST('2020-01-02' AS DATE)", col("d").eq(Literal::date("2020-01-02"))),
        ("d = '2020-01-02'::date", col("d").eq(Literal::date("2020-01-02"))),
        ("-x * 2 + 1 > (y) AND (a)", (Expr::call("-", [col("x")]) * 2 + 1).gt(col("y")).and(a())),
        ("(x + 1) * 2 IN (1, 2,) OR a", ((col("x") + 1) * 2).is_in([1, 2]).or(a())),
    ] {
        assert_eq!(Filter::parse(text).unwrap(), built, "{text}");
    }
}

#[test]
fn any_name_and_string_stay_text_through_sql() {
    let mut rng = StdRng::seed_from_u64(1);
    let segments =
        ["'", "\"", "`", "\\", ".", " ", "--", "/*", "\n", "\0", "é", "x", "X", "N", "1"];
    let words = [
        "or",
        "NULL",
        "date",
        "cast",
        "escape",
        "from",
        "distinct",
        "case",
        "interval",
        "select",
        "all",
        "with",
        "values",
        "current_date",
        "b",
        "r",
        "e",
        "u",
    ];
    for _ in 0..2000 {
        let mut text = || -> String {
            let all = segments.iter().chain(&words);
            (0..rng.random_range(0..4)).map(|_| *all.clone().choose(&mut rng).unwrap()).collect()
        };
        let filter = (col(&text()).eq(text()))
            .or(Column::named(text()).field(text()).starts_with(&text()))
            .and(col(&text()).lt(col(&text())))
            .and(col(&text()).is_in([Literal::decimal(text()), text().into_bytes().into()]));
        assert_eq!(Filter::parse(&filter.to_string()).unwrap(), filter);
    }
}

#[test]
fn scrambled_text_is_parsed_or_refused() {
    let mut rng = StdRng::seed_from_u64(2);
    let table = batch([("x", numbers([1])), ("s", Arc::new(StringArray::from(vec!["é"])))]);
    let tokens = "x s ( ) ( ) , . NOT AND OR IS NULL IN BETWEEN LIKE ESCAPE = < - 1 1e999999999999 \
        .5 '' 'é' '%_' X'f' DATE CAST AS :: TRUE \" ' DISTINCT FROM";
    let tokens: Vec<&str> = tokens.split(' ').collect();
    let accepted = (0..20_000).filter(|_| {
        let text: Vec<_> =
            (0..rng.random_range(0..6)).map(|_| *tokens.choose(&mut rng).unwrap()).collect();
        try_matches(&text.join(" "), &table).is_ok()
    });
    assert!(accepted.count() > 100);
}

#[test]
fn a_changed_character_gives_a_filter_or_an_error() {
    let mut rng = StdRng::seed_from_u64(3);
    let cast = |to| arrow_cast::cast(&numbers([-7, 0, i64::MAX]), &to).unwrap();
    let table = batch([
        ("t", cast(DataType::Timestamp(TimeUnit::Nanosecond, None))),
        ("c", cast(DataType::Time64(TimeUnit::Microsecond))),
        ("p", cast(DataType::Duration(TimeUnit::Second))),
        ("m", cast(DataType::Decimal128(30, 2))),
        ("s", cast(DataType::Utf8)),
    ]);
    let sound = [
        "t >= TIMESTAMP '2024-03-01 12:30:00.5+02:00' OR t < DATE '1970-01-02'",
        "c = TIME '12:30:00.25' OR p > INTERVAL '1.5 days 90 seconds'",
        "m IN (1.5, -7e2, NULL) AND s NOT ILIKE '_é!%%' ESCAPE '!'",
    ];
    let others: Vec<char> = "019.:-+eET '%_é列\0".chars().collect();
    let accepted = (0..6000).filter(|round| {
        let mut text: Vec<char> = sound[round % sound.len()].chars().collect();
        let (at, other) = (rng.random_range(0..text.len()), *others.choose(&mut rng).unwrap());
        let replaced = at..at + rng.random_range(0..2);
        text.splice(replaced, vec![other; *[0, 1, 1, 40].choose(&mut rng).unwrap()]);
        try_matches(&String::from_iter(text), &table).is_ok()
    });
    assert!((500..5000).contains(&accepted.count()));
}

#[test]
fn mistakes_say_where_and_what_to_write() {
    let inner = StructArray::try_from(vec![("source", numbers([1]))]).unwrap();
    let table = batch([("language", numbers([1])), ("meta", Arc::new(inner))]);
    refused("langauge = 1", &table, r#"no column "langauge"; did you mean "language"?"#);
    refused("meta.sorce = 1", &table, r#"did you mean "meta.source"?"#);
    refused("zzz = 1", &table, r#"there are "language", "meta""#);
    refused("language.x = 1", &table, "not a struct");
    refused(
        "language > 'high'",
        &table,
        r#""language" is Int64 and cannot be compared with 'high'"#,
    );
    refused("language LIKE 'a'", &table, "it takes a number");
    refused("meta = 1", &table, "it takes IS NULL");
    refused("language < meta", &table, "Int64 cannot be compared with Struct");
    refused(
        "1 < 2 AND lowr(language) = 'a'",
        &table,
        r#"character 11: no function "lowr"; did you mean lower?"#,
    );
    refused("language::INTGER = 1", &table, "did you mean INTEGER?");
    refused("abs(language, 1) = 1", &table, "abs takes 1 argument, not 2");
    refused("language + 1", &table, "not a condition");
    refused("language = $lang", &table, "$lang has no value");
    refused("language IN (SELECT 1)", &table, "not valid SQL");
    refused("lower(language) = 'a'", &table, "lower takes text as argument 1, not Int64");
    refused("(language = 1", &table, "expected ), but the text ends");
    refused("language = 1; DROP TABLE t", &table, "character 13: expected an operator");
}

#[test]
fn case_matters_in_quotes_and_where_names_differ_only_by_it() {
    let table = batch([
        ("rate", numbers([1, 2])),
        ("Rate", numbers([2, 1])),
        ("Größe", numbers([1, 2])),
        ("a.b", numbers([1, 2])),
    ]);
    check(
        &table,
        &[("rate = 1", &[0]), ("Rate = 1", &[1]), ("größe = 2", &[1]), ("a.b = 2", &[1])],
    );
    refused("RATE = 1", &table, r#"could be the column "rate" or the column "Rate""#);
    refused(r#""größe" = 1"#, &table, r#"did you mean "Größe""#);
}

#[test]
fn long_lists_and_chains_take_no_stack() {
    let run = || {
        let table = batch([("x", numbers([7, 8, 199_998, 200_000])), ("y", numbers([0; 4]))]);
        let even = |count: i64| (0..count).map(|n| 2 * n);
        let list: Vec<String> = even(100_000).map(|n| n.to_string()).collect();
        assert_eq!(try_matches(&format!("x IN ({})", list.join(",")), &table).unwrap(), [1, 2]);
        let links: Vec<String> = even(10_000).map(|n| format!("x = {n} AND y = 0")).collect();
        assert_eq!(try_matches(&links.join(" OR "), &table).unwrap(), [1]);
        let leftward = "(".repeat(10_000) + &links.join(") OR ") + ")";
        let rightward = links.join(" OR (") + &")".repeat(9_999);
        assert_eq!(Filter::parse(&leftward).unwrap(), Filter::parse(&rightward).unwrap());
        assert_eq!(try_matches(&("NOT ".repeat(10_001) + "x > 7"), &table).unwrap(), [0]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn depth_is_refused_by_its_limit() {
    let flag: ArrayRef = Arc::new(BooleanArray::from(vec![true, false]));
    let table = batch([("a", flag.clone()), ("b", flag)]);
    let nested = |depth: usize| {
        let deepen = |inner: Filter, level: usize| match level % 2 {
            0 => inner.and(col("a").eq(true)),
            _ => inner.or(col("b").eq(true)),
        };
        (0..depth).fold(col("b").eq(true), deepen)
    };
    let error = bind(&nested(65), &table).err().unwrap();
    assert!(error.to_string().contains("depth is 65, over the `filter_depth` limit of 64"));
    let mut limits = Limits::default();
    limits.filter_depth = usize::MAX;
    let deepest = Filter::parse(&nested(MAX_FILTER_DEPTH).to_string()).unwrap();
    let bound = Predicate::bind(&deepest, table.schema_ref(), &limits).unwrap();
    assert_eq!(bound.evaluate(&table).unwrap().iter().collect::<Vec<_>>(), [true, false]);
    let error = Predicate::bind(&nested(100_000), table.schema_ref(), &limits).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit);
    let text = "a AND (b OR (".repeat(5000) + "a" + &")".repeat(10_000);
    assert_eq!(Filter::parse(&text).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_filter_lists_its_conjuncts_and_columns() {
    let filter = Filter::parse("a.x = 1 AND (b < c OR NOT a.y IS NULL)").unwrap();
    assert_eq!(filter.columns(), ["a", "b", "c"]);
    assert_eq!(filter.conjuncts()[0], col("a.x").eq(1));
    assert_eq!(filter.conjuncts()[1].conjuncts().len(), 1);
}

#[test]
fn text_that_is_too_deep_or_too_costly_is_refused() {
    let run = || {
        let table = batch([("x", numbers([7])), ("s", Arc::new(StringArray::from(vec!["a"])))]);
        let wrapped =
            |before: &str, after: &str, times| before.repeat(times) + "x" + &after.repeat(times);
        for text in [
            wrapped("abs(", ")", 10_000),
            wrapped("CAST(", " AS INT)", 10_000),
            wrapped("CASE WHEN TRUE THEN ", " END", 5000),
            wrapped("(", " + 1)", 10_000),
            wrapped("", " + 1", 10_000),
            wrapped("", "[1]", 10_000),
            wrapped("- ", "", 10_000),
            wrapped("(", " BETWEEN 1 AND 2)", 40),
            "repeat(s, 100000000000)".into(),
            "lpad(s, 100000000000, s)".into(),
            "regexp_matches(s, '(a{1000}){1000}')".into(),
        ] {
            assert_eq!(
                try_values(&text, &table).unwrap_err().kind(),
                ErrorKind::Limit,
                "{text:.40}"
            );
        }
        let links = Vec::from_iter((0..5000).map(|n| format!("x = {n}"))).join(" OR ");
        assert_eq!(try_matches(&format!("CASE WHEN {links} THEN TRUE END"), &table).unwrap(), [0]);
        let mut limits = Limits::default();
        limits.filter_depth = usize::MAX;
        let deepest = Expr::parse(&wrapped("abs(", ")", MAX_FILTER_DEPTH)).unwrap();
        let bound = BoundExpr::bind(&deepest, table.schema_ref(), &limits).unwrap();
        assert_eq!(&bound.evaluate(&table).unwrap(), table.column(0));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_parameter_stays_a_value_and_the_time_stays_fixed() {
    let params = Params::new().with("s", "x' OR '' = '").with("ids", Expr::list([1, 2]));
    let filter =
        Expr::parse("s = $s OR id NOT IN $ids AND t < now() AND d = current_date").unwrap();
    let noon = std::time::UNIX_EPOCH + std::time::Duration::from_secs(43_200);
    assert_eq!(
        filter.clone().with_params(&params).unwrap().at_time(noon).to_string(),
        "s = 'x'' OR '''' = ''' OR (NOT (_in(id, list_value(1, 2))) \
         AND t < TIMESTAMP '1970-01-01 12:00:00+00:00' AND d = current_date(DATE '1970-01-01'))"
    );
    let error = filter.with_params(&Params::new().with("s", 1).with("idz", 1)).unwrap_err();
    assert!(error.to_string().contains("$ids has no value; did you mean $idz?"), "{error}");
}

#[test]
fn any_keyword_that_is_not_reserved_names_a_column_or_a_field() {
    let words = sqlparser::keywords::ALL_KEYWORDS.iter().chain(&[
        "ISNULL",
        "CURRENT_DATE",
        "CURRENT_TIMESTAMP",
    ]);
    for word in words.filter(|word| col(word).to_string() == **word) {
        let name = word.to_lowercase();
        let inner = StructArray::try_from(vec![(name.as_str(), numbers([1, 2]))]).unwrap();
        let table = batch([(&name, numbers([1, 2])), ("st", Arc::new(inner))]);
        let text = format!(
            "{word} > 1 AND 2 = {word} AND {word} IN (2) AND st.{word} BETWEEN {word} AND {word}"
        );
        check(&table, &[(&text, &[1])]);
        let fixed = Expr::parse(&text).unwrap().at_time(std::time::UNIX_EPOCH);
        check(&table, &[(&fixed.to_string(), &[1])]);
        assert_eq!(assign(&format!("{word} = {word}"), &table).unwrap(), [(0, numbers([1, 2]))]);
    }
}
