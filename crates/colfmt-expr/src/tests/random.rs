//! Random filters on every layout, held to SQL's three-valued logic worked row by row.

use std::sync::Arc;

use arrow_array::{Int64Array, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use rand::prelude::*;

use super::*;

type Row = (Option<i64>, Option<i64>, Option<String>);
type Truth = Box<dyn Fn(&Row) -> Option<bool>>;

fn word(rng: &mut StdRng, letters: &[&str]) -> String {
    (0..rng.random_range(0..4)).map(|_| *letters.choose(rng).unwrap()).collect()
}

const LETTERS: [&str; 4] = ["a", "é", "\0", "longer than a view"];

fn like(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['%', rest @ ..], _) => (0..=text.len()).any(|skip| like(rest, &text[skip..])),
        ([wanted, rest @ ..], [found, more @ ..]) => {
            (wanted == found || *wanted == '_') && like(rest, more)
        }
        _ => false,
    }
}

fn random_leaf(rng: &mut StdRng) -> (Filter, Truth) {
    use Comparison::*;
    let comparison = *[Eq, Ne, Lt, Le, Gt, Ge].choose(rng).unwrap();
    let holds = move |order| comparison.holds(order);
    let (number, text) = (rng.random_range(-140..140_i64), word(rng, &LETTERS));
    let numbers: Vec<i64> =
        (0..rng.random_range(1..30)).map(|_| rng.random_range(-50..50)).collect();
    let texts: Vec<String> = (0..3).map(|_| word(rng, &LETTERS)).collect();
    let pattern: Vec<char> =
        (word(rng, &["a", "é", "%", "_"]) + &word(rng, &["%", "a"])).chars().collect();
    match rng.random_range(0..8) {
        0 => (
            col("a").compare(comparison, number),
            Box::new(move |r| Some(holds(r.0?.cmp(&number)))),
        ),
        1 => (col("a").is_in(numbers.clone()), Box::new(move |r| Some(numbers.contains(&r.0?)))),
        2 => (
            col("a").compare(comparison, col("b")),
            Box::new(move |r| Some(holds(r.0?.cmp(&r.1?)))),
        ),
        3 => (col("a").is_null(), Box::new(|r| Some(r.0.is_none()))),
        4 => (col("s").is_null(), Box::new(|r| Some(r.2.is_none()))),
        5 => (col("s").is_in(&texts), Box::new(move |r| Some(texts.contains(r.2.as_ref()?)))),
        6 => (
            col("s").compare(comparison, &text),
            Box::new(move |r| Some(holds(r.2.as_ref()?.cmp(&text)))),
        ),
        _ => (
            col("s").like(String::from_iter(&pattern)),
            Box::new(move |r| Some(like(&pattern, &r.2.as_ref()?.chars().collect::<Vec<_>>()))),
        ),
    }
}

fn random_filter(rng: &mut StdRng, depth: usize) -> (Filter, Truth) {
    if depth == 0 || rng.random_bool(0.2) {
        return random_leaf(rng);
    }
    let ((left, first), (right, second)) =
        (random_filter(rng, depth - 1), random_filter(rng, depth - 1));
    let (any, negated) = (rng.random::<bool>(), rng.random::<bool>());
    let truth = move |row: &Row| match (first(row), second(row)) {
        (a, b) if a == Some(any) || b == Some(any) => Some(any ^ negated),
        (a, b) => a.and(b).map(|value| value ^ negated),
    };
    let filter = if any { left.or(right) } else { left.and(right) };
    (if negated { !filter } else { filter }, Box::new(truth))
}

fn random_table(rng: &mut StdRng, count: usize) -> (Vec<Row>, RecordBatch) {
    use DataType::*;
    let number = |rng: &mut StdRng| rng.random_bool(0.9).then(|| rng.random_range(-50..50));
    let row = |_| (number(rng), number(rng), rng.random_bool(0.9).then(|| word(rng, &LETTERS)));
    let mut rows: Vec<Row> = (0..count + 3).map(row).collect();
    let mut laid_out = |array: ArrayRef, kinds: &[DataType]| {
        let plain = cast(&array, kinds.choose(rng).unwrap()).unwrap();
        let keyed = Dictionary(
            [Int8, UInt16, UInt32, Int64].choose(rng).unwrap().clone().into(),
            plain.data_type().clone().into(),
        );
        if rng.random_bool(0.4) { cast(&plain, &keyed).unwrap() } else { plain }
    };
    let numbers =
        [Int8, Int16, Int32, Int64, Float32, Float64, Decimal128(22, 2), Decimal256(40, 1)];
    let strings = [Utf8, LargeUtf8, Utf8View, Binary, BinaryView];
    let table = batch([
        ("a", laid_out(Arc::new(Int64Array::from_iter(rows.iter().map(|r| r.0))), &numbers)),
        ("b", laid_out(Arc::new(Int64Array::from_iter(rows.iter().map(|r| r.1))), &numbers)),
        (
            "s",
            laid_out(Arc::new(StringArray::from_iter(rows.iter().map(|r| r.2.clone()))), &strings),
        ),
    ]);
    (rows.split_off(3), table.slice(3, count))
}

#[test]
fn any_filter_on_any_layout_keeps_the_rows_for_which_it_is_true() {
    let mut rng = StdRng::seed_from_u64(3);
    for _ in 0..150 {
        let (rows, table) = random_table(&mut rng, 150);
        for _ in 0..10 {
            let (filter, truth) = random_filter(&mut rng, 3);
            let expected: Vec<_> =
                (0..rows.len()).filter(|&i| truth(&rows[i]) == Some(true)).collect();
            check(&table, &[(&filter.to_string(), &expected)]);
        }
    }
}

#[test]
fn bounds_never_contradict_the_values() {
    let mut rng = StdRng::seed_from_u64(4);
    let mut decided = 0;
    for _ in 0..1000 {
        let (_, table) = random_table(&mut rng, 3);
        let predicate = bind(&random_filter(&mut rng, 1).0, &table).unwrap();
        let [bound::Conjunct { node: bound::FilterNode::Condition(condition), .. }] =
            &predicate.conjuncts[..]
        else {
            continue;
        };
        let keys = condition.keys(table.column(condition.operand().positions()[0]));
        let (min, max) =
            (keys.iter().flatten().min().cloned(), keys.iter().flatten().max().cloned());
        let (no_nulls, no_values) = (!keys.contains(&None), min.is_none());
        let matches = predicate.evaluate(&table).unwrap().count_set_bits();
        match condition.judge(&ValueStats {
            min,
            max,
            no_nulls,
            no_values,
            no_nans: true,
            extent: None,
        }) {
            Match::Some => continue,
            verdict => assert_eq!(matches, if verdict == Match::All { 3 } else { 0 }),
        }
        decided += 1;
    }
    assert!(decided > 150, "{decided}");
}
