//! The text of an expression or of assignments, against columns of every kind that a filter compares.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::*;
use colfmt::{Filter, Limits};
use colfmt_expr::{BoundExpr, Predicate, parse_assignments};

static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| {
    let numbers = Int64Array::from(vec![Some(0), Some(1), None, Some(-7), Some(i64::MAX)]);
    let texts = StringArray::from(vec![Some(""), Some("aé%_"), None, Some("abab"), Some("İ列")]);
    let number = |to: DataType| arrow_cast::cast(&numbers, &to).unwrap();
    let text = |to: DataType| arrow_cast::cast(&texts, &to).unwrap();
    let nested = StructArray::try_from(vec![("i", number(Int64)), ("s", text(Utf8))]).unwrap();
    let columns: [(&str, ArrayRef); 17] = [
        ("b", number(Boolean)),
        ("i", number(Int64)),
        ("j", number(Int8)),
        ("u", number(UInt64)),
        ("f", number(Float64)),
        ("h", number(Float16)),
        ("m", number(Decimal128(20, 2))),
        ("w", number(Decimal256(76, -3))),
        ("d", number(Date32)),
        ("t", number(Timestamp(Nanosecond, Some("+02:00".into())))),
        ("c", number(Time64(Microsecond))),
        ("p", number(Duration(Second))),
        ("s", text(Utf8View)),
        ("x", text(Binary)),
        ("k", text(Dictionary(Int8.into(), Utf8.into()))),
        ("l", text(DataType::new_list(Utf8, true))),
        ("n", Arc::new(nested)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
});

/// Whether the text is an expression or assignments.
pub fn run(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let schema = ROWS.schema_ref();
    let limits = &Limits::default();
    let evaluate = |expr: &BoundExpr| {
        let values = expr.evaluate(&ROWS).ok()?;
        values.to_data().validate_full().unwrap();
        assert_eq!((values.len(), values.data_type()), (ROWS.num_rows(), expr.data_type()));
        Some(values)
    };
    let assignments =
        parse_assignments(text).and_then(|all| BoundExpr::bind_assignments(&all, schema, limits));
    assignments.iter().flatten().for_each(|(_, value)| drop(evaluate(value)));
    let Ok(filter) = Filter::parse(text) else { return assignments.is_ok() };
    assert_eq!(Filter::parse(&filter.to_string()).unwrap(), filter);
    let filter = filter.at_time(std::time::UNIX_EPOCH);
    let Some(values) = BoundExpr::bind(&filter, schema, limits).ok().as_ref().and_then(evaluate)
    else {
        return true;
    };
    for (filter, wanted) in [(filter.clone(), true), (!filter, false)] {
        let kept = Predicate::bind(&filter, schema, limits).and_then(|bound| bound.evaluate(&ROWS));
        if let (Ok(kept), Some(values)) = (kept, values.as_boolean_opt()) {
            assert!(
                kept.iter().eq(values.iter().map(|value| value == Some(wanted))),
                "a filter differs from its value"
            );
        }
    }
    true
}
