//! Choosing columns and their form.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use colfmt::scan::Strings;
use colfmt::{Dataset, ErrorKind, col};

use crate::shards::*;

fn nested() -> Dataset {
    let columns = [
        ("a", r#"Struct("b": Int64, "c": Utf8, "d.e": Int64)"#),
        ("a.b", "Int64"),
        ("\"q\"", "Int64"),
    ];
    Dataset::open(from_json(&columns, r#"{"a":{"b":1,"c":"x","d.e":2},"a.b":3,"\"q\"":4}"#))
        .unwrap()
}

#[test]
fn names_reach_nested_and_awkward_columns_in_the_order_asked_for() {
    let cases: [(&[&str], _); 6] = [
        (&["a.b"], r#"{"a.b":3}"#),
        (&["\"a\".b"], r#"{"a":{"b":1}}"#),
        (&["\"q\"", "a.d.e", "a.c"], r#"{"\"q\"":4,"a":{"d.e":2,"c":"x"}}"#),
        (&["a.\"d.e\""], r#"{"a":{"d.e":2}}"#),
        (&["a.c", "a", "a"], r#"{"a":{"b":1,"c":"x","d.e":2}}"#),
        (&[], "{}"),
    ];
    for (names, expected) in cases {
        assert_eq!(json(nested().scan().columns(names.to_vec()).batches().unwrap()), expected);
    }
}

#[test]
fn mistakes_are_named() {
    assert_mentions(
        &failure(&nested().scan().columns(["a.cc"])),
        &["\"a.cc\"", "did you mean \"a.c\""],
    );
    assert_mentions(&failure(&nested().scan().dictionaries(["nope"])), &["nope"]);
    assert_mentions(&failure(&nested().scan().column_indices([3])), &["column 3"]);
    assert_eq!(failure(&nested().scan().batch_size(0)).kind(), ErrorKind::InvalidInput);
}

#[test]
fn columns_that_share_a_name_stay_apart() {
    let file = |columns: &[(&str, i64)]| {
        let column =
            |&(name, value): &(_, i64)| (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef);
        parquet(&RecordBatch::try_from_iter(columns.iter().map(column)).unwrap(), 10)
    };
    let scan =
        Dataset::open([file(&[("x", 1), ("y", 2), ("x", 3)]), file(&[("x", 4)])]).unwrap().scan();
    assert_eq!(json(scan.clone().columns(["x"]).batches().unwrap()), r#"{"x":1,"x":3} {"x":4}"#);
    assert_eq!(json(scan.column_indices([2, 1]).batches().unwrap()), r#"{"x":3,"y":2} {}"#);
}

#[test]
fn views_and_dictionaries_hold_the_same_values() {
    let scan = Dataset::open([numbered(0..700, 300), numbered(700..900, 300)]).unwrap().scan();
    let views = scan.clone().strings(Strings::View);
    let dictionaries = views.clone().dictionaries(["id", "text"]);
    assert_eq!(types(&views), ["Int64", "Utf8View"]);
    assert_eq!(types(&dictionaries), ["Dictionary(Int32, Int64)", "Dictionary(Int32, Utf8)"]);
    for other in [views, dictionaries] {
        assert_eq!(json(other.batches().unwrap()), json(scan.batches().unwrap()));
        assert_eq!(
            json(other.take(&[899, 0, 301]).unwrap()),
            json(scan.take(&[899, 0, 301]).unwrap())
        );
    }
}

#[test]
fn only_the_wanted_columns_are_read_and_counting_reads_none() {
    let scan = Dataset::open(numbered(0..5000, 1000)).unwrap().scan();
    assert_eq!((scan.count().unwrap(), scan.metrics().columns().count()), (5000, 0));
    assert!(scan.metrics().bytes_read() > 0, "the first run counts the footer");
    let filtered = scan.clone().filter(col("id").lt(1500));
    assert_eq!((filtered.count().unwrap(), filtered.metrics().column_bytes("text")), (1500, 0));
    let projected = scan.columns(["id"]).batch_size(64);
    assert!(projected.batches().unwrap().all(|batch| batch.unwrap().num_rows() <= 64));
    assert_eq!(projected.metrics().columns().collect::<Vec<_>>(), ["id"]);
}

#[test]
fn any_flat_type_can_come_as_a_dictionary() {
    let columns = [
        ("a", "UInt8"),
        ("b", "Float16"),
        ("c", "Decimal128(20, 2)"),
        ("d", "Date32"),
        ("e", "Timestamp(ms)"),
        ("f", "Boolean"),
        ("g", "List(Utf8)"),
        ("h", "FixedSizeBinary(1)"),
    ];
    let row = r#"{"a":1,"b":0.5,"c":1.25,"d":"2024-01-31","e":"2024-01-31T00:00:01","f":true,"g":["x"],"h":"ff"}"#;
    let files =
        [from_json(&columns, &format!("{row} {{}}")), from_json(&[("a", "Int8")], r#"{"a":-1}"#)];
    let scan = Dataset::open(files).unwrap().scan().dictionaries(columns.map(|(name, _)| name));
    assert_eq!(types(&scan).iter().filter(|kind| kind.contains("Dictionary")).count(), 7);
    assert_eq!(json(scan.take(&[2, 0, 1]).unwrap()), format!(r#"{{"a":-1}} {row} {{}}"#));
}

#[test]
fn many_fields_of_a_struct_are_named_as_a_few_are() {
    let field = |at| (format!("f{at}"), Arc::new(Int64Array::from(vec![at])) as ArrayRef);
    let fields = RecordBatch::try_from_iter((0..200).map(field)).unwrap();
    let column = Arc::new(arrow_array::StructArray::from(fields)) as ArrayRef;
    let (batch, mut file) = (RecordBatch::try_from_iter([("s", column)]).unwrap(), Vec::new());
    let mut writer = colfmt::Writer::new(&mut file, batch.schema(), Default::default()).unwrap();
    writer.write(&batch).and_then(|()| writer.finish()).unwrap();
    let every = |step| (0..200).step_by(step).rev().map(|at| format!("s.f{at}"));
    let scan = Dataset::open(colfmt::Bytes::from(file)).unwrap().scan();
    let schema = scan.columns(every(2)).dictionaries(every(3)).schema().unwrap();
    let arrow_schema::DataType::Struct(found) = schema.field(0).data_type() else { panic!() };
    let found = found.iter().map(|field| (field.name().clone(), field.data_type().is_primitive()));
    assert!(found.eq((0..200).step_by(2).rev().map(|at| (format!("f{at}"), at % 3 > 0))));
}
