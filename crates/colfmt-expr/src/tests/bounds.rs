//! The bounds of an expression hold every value that it has.

use std::sync::Arc;

use arrow_array::{Float64Array, Int64Array, TimestampSecondArray};
use rand::prelude::*;

use super::*;
use crate::bound::FilterNode;

const ROWS: usize = 6;

/// Each line has expressions of one kind. A letter in braces is replaced by one of that kind.
const GRAMMAR: [(char, &str); 4] = [
    (
        'i',
        "a; b; 3; -2; {i} + {i}; {i} - {i}; {i} * {i}; {i} // {i}; {i} % 7; {i} % {i}; -({i}); abs({i}); \
        least({i}, {i}); coalesce({i}, {i}); sign({f}); TRY_CAST({f} AS BIGINT); TRY_CAST({i} AS TINYINT); \
        round({i}, -1); hour({t}); minute({t}); day({t}); month({t}); week({t}); dayofweek({t}); year({t}); \
        date_diff('day', {t}, {t}); CASE WHEN {i} > 0 THEN {i} ELSE {i} END; ({i} = {i})::INT; ({f} < {f})::INT; \
        ({i} IS NULL)::INT; ({i} IN (1, NULL))::INT; ({t} > {t})::INT; length({s}); (NOT {s} < 'b')::INT",
    ),
    (
        'f',
        "x; 0.5e0; {i} / {i}; {f} * {f}; {f} + {i}; {f} / {f}; abs({f}); floor({f}); round({f}, 1); \
        sqrt({f}); ln({f}); exp({f}); greatest({f}, {f}); coalesce({f}, {f}); ({i} * 1.5)::DOUBLE; {f}::FLOAT",
    ),
    (
        't',
        "t; t; date_trunc('hour', {t}); date_trunc('day', {t}); date_trunc('month', {t}); {t}::DATE; \
        {t}::TIMESTAMP; {t} + INTERVAL 1 MONTH; {t} - INTERVAL 1 DAY; {t} + INTERVAL '90 minutes'; \
        time_bucket(INTERVAL '45 minutes', {t}); timezone('Australia/Lord_Howe', {t})",
    ),
    ('s', "s; left({s}, 1); left({s}, -1); substring({s}, 1, 2); substring({s}, 2); upper({s})"),
];

fn random_expr(rng: &mut StdRng, kind: char, depth: usize) -> String {
    let (_, forms) = GRAMMAR.iter().find(|(its, _)| *its == kind).unwrap();
    let forms = forms.split("; ").filter(|form| form.contains('{') == (depth > 0));
    let mut text = forms.choose(rng).unwrap().to_owned();
    while let Some(at) = text.find('{') {
        let depth = rng.random_range(0..depth);
        let inner = random_expr(rng, text.as_bytes()[at + 1].into(), depth);
        text.replace_range(at..at + 3, &format!("({inner})"));
    }
    text
}

/// A few rows that lie close together, around zero, the end of a month or a change of the clocks.
fn random_rows(rng: &mut StdRng) -> RecordBatch {
    let mut near = |centres: &[i64], spreads: &[i64]| -> Vec<Option<i64>> {
        let centre = *centres.choose(rng).unwrap();
        let spread = *spreads.choose(rng).unwrap();
        let present = *[1.0, 1.0, 1.0, 0.7, 0.0].choose(rng).unwrap();
        (0..ROWS)
            .map(|_| rng.random_bool(present).then(|| centre + rng.random_range(-spread..=spread)))
            .collect()
    };
    let [a, b, x, s] = [(); 4].map(|()| near(&[0, 5, -9, 126], &[0, 1, 4]));
    let times =
        near(&[1_792_890_000, 1_774_746_000, 1_769_817_600, 1_798_758_000], &[600, 7200, 200_000]);
    let float = |n: i64| match n {
        4 => f64::NAN,
        -1 => -0.0,
        127 => f64::INFINITY,
        _ => n as f64 / 4.0,
    };
    let word = |n: i64| ["", "a", "aZ", "ab", "abc", "b", "é"][n.rem_euclid(7) as usize];
    batch([
        ("a", Arc::new(Int64Array::from(a))),
        ("b", Arc::new(Int64Array::from(b))),
        ("x", Arc::new(Float64Array::from_iter(x.into_iter().map(|n| n.map(float))))),
        ("s", Arc::new(StringArray::from_iter(s.into_iter().map(|n| n.map(word))))),
        ("t", Arc::new(TimestampSecondArray::from(times).with_timezone("Europe/Berlin"))),
    ])
}

#[test]
fn the_bounds_of_an_expression_never_contradict_its_values() {
    let mut rng = StdRng::seed_from_u64(
        std::env::var("COLFMT_TEST_SEED").map_or(0, |seed| seed.parse().unwrap()),
    );
    let mut decided = 0;
    for _ in 0..1500 {
        let table = random_rows(&mut rng);
        let kind = *['i', 'i', 'f', 't', 's'].choose(&mut rng).unwrap();
        let depth = rng.random_range(1..4);
        let text = random_expr(&mut rng, kind, depth);
        let Ok(values) = try_values(&text, &table) else { continue };
        for row in 0..ROWS {
            let value = Literal::from_array(&values, row).unwrap();
            // The row is among those that are not distinct from it, and not among the others.
            let differs = Expr::parse(&text).unwrap().is_distinct_from(value);
            for (filter, wrong) in [(!differs.clone(), Match::None), (differs, Match::All)] {
                let predicate = bind(&filter, &table).unwrap();
                let Some(FilterNode::Computed(computed)) =
                    predicate.conjuncts().first().map(|it| &it.node)
                else {
                    continue;
                };
                let stats: Vec<_> = computed
                    .probes()
                    .map(|probe| ValueStats::of(table.column(probe.operand().positions()[0])))
                    .collect();
                let verdict = computed.judge(&Vec::from_iter(&stats));
                assert_ne!(verdict, wrong, "{filter} on {table:?}");
                if verdict != Match::Some {
                    let matches = predicate.evaluate(&table).unwrap().count_set_bits();
                    assert_eq!(
                        matches,
                        if verdict == Match::All { ROWS } else { 0 },
                        "{filter} on {table:?}"
                    );
                    decided += 1;
                }
            }
        }
    }
    assert!(decided > 1200, "{decided}");
}
