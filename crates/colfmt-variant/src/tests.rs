use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, StringViewArray, StructArray};
use arrow_schema::{DataType, Fields};
use colfmt_common::{ErrorKind, Result};
use rand::prelude::*;
use serde_json::{Value, json};

use super::*;

fn variants<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Result<StructArray> {
    json::from_json(&StringViewArray::from_iter_values(texts))
}

fn encoded(metadata: &[u8], value: &[u8]) -> StructArray {
    let columns = [metadata, value].map(|it| Arc::new(BinaryArray::from(vec![it])) as ArrayRef);
    StructArray::new(storage(), columns.to_vec(), None)
}

fn printed(array: &StructArray, steps: &[Step]) -> Result<Vec<Option<String>>> {
    let texts = Found::new(&(Arc::new(array.clone()) as _), steps)?.to_json()?;
    Ok(texts.iter().map(|text| text.map(str::to_owned)).collect())
}

fn only_text(array: &StructArray) -> Result<String> {
    Ok(printed(array, &[])?.remove(0).unwrap())
}

#[test]
fn an_object_has_the_bytes_of_the_specification() {
    let array = variants([r#"{"b": "x", "a": [true, null]}"#]).unwrap();
    let [metadata, value] = [0, 1].map(|part| array.column(part).as_binary::<i32>().value(0));
    assert_eq!(metadata, b"\x01\x02\x00\x01\x02ba");
    // The ids and offsets are in the order of the names, and the values as they came.
    assert_eq!(value, b"\x02\x02\x01\x00\x02\x00\x09\x05x\x03\x02\x00\x01\x02\x04\x00");
}

#[test]
fn every_primitive_prints() {
    let cases: [(&[u8], &str); 10] = [
        (b"\x0c\xff", "-1"),
        (b"\x10\x00\x01", "256"),
        (b"\x20\x03\xfb\xff\xff\xff", "-0.005"),
        (b"\x2c\x01\0\0\0", "\"1970-01-02\""),
        (b"\x30\x01\0\0\0\0\0\0\0", "\"1970-01-01T00:00:00.000001Z\""),
        (b"\x4c\x01\0\0\0\0\0\0\0", "\"1970-01-01T00:00:00.000000001\""),
        (b"\x38\0\0\xc0\x3f", "1.5"),
        (b"\x3c\x02\0\0\0\x00\xff", "\"00ff\""),
        (b"\x44\x40\x42\x0f\0\0\0\0\0", "\"00:00:01\""),
        (b"\x50\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xff", "\"01000000-0000-0000-0000-0000000000ff\""),
    ];
    for (value, expected) in cases {
        let array = encoded(b"\x01\0\0", value);
        assert_eq!(only_text(&array).unwrap(), expected);
        let shredded =
            shred(&array, &choose_layout(std::slice::from_ref(&array)).unwrap()).unwrap();
        assert_eq!(shredded.column_by_name(VALUE).unwrap().null_count(), 1, "{expected}");
        assert_eq!(unshred(&shredded, usize::MAX).unwrap(), array, "{expected}");
    }
}

#[test]
fn numbers_keep_their_digits_or_are_refused() {
    let exact = "0 -7 1.0 0.1 -0.0 5e-324 9007199254740993 -9223372036854775809 \
                 100000000000000000000 0.10000000000000000001 0.30000000000000004";
    for text in exact.split(' ') {
        assert_eq!(only_text(&variants([text]).unwrap()).unwrap(), text);
    }
    for text in ["1e400", "1e-400", &"1".repeat(39), "01", "1.", "-", "+1"] {
        assert!(json::number(text).is_err(), "{text}");
    }
}

#[test]
fn what_is_not_json_is_refused() {
    for text in ["", "[1,]", "[,1]", "[1 2]", "{\"a\" 1}", "{1:2}", "1 2", "\"\\ud800\"", "{"] {
        assert!(variants([text]).is_err(), "{text}");
    }
    let twice = variants([r#"{"a": 1, "\u0061": 2}"#]).unwrap_err();
    assert!(twice.to_string().contains("\"a\" comes twice"), "{twice}");
}

#[test]
fn deep_nesting_is_refused() {
    let text = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(only_text(&variants([text(MAX_DEPTH)]).unwrap()).unwrap(), text(MAX_DEPTH));
    assert_eq!(variants([text(100_000)]).unwrap_err().kind(), ErrorKind::Limit);
    let wrap =
        |inner: Vec<u8>| [&[7, 1, 0, 0], &(inner.len() as u16).to_le_bytes()[..], &inner].concat();
    let value = (0..1000).fold(vec![0], |inner, _| wrap(inner));
    assert_eq!(only_text(&encoded(b"\x01\0\0", &value)).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn values_that_share_their_bytes_are_refused() {
    // Each array has two items, which are both the next array: 2^40 nulls in 201 bytes.
    let wrap = |inner: Vec<u8>| [&[3, 2, 0, 0, inner.len() as u8], &inner[..]].concat();
    let value = (0..40).fold(vec![0], |inner, _| wrap(inner));
    let error = only_text(&encoded(b"\x01\0\0", &value)).unwrap_err();
    assert!(error.to_string().contains("overlap"), "{error}");
}

fn shredded_keys(layout: &Fields) -> Vec<String> {
    let DataType::Struct(keys) = layout[2].data_type() else { panic!("{layout:?}") };
    keys.iter().map(|key| key.name().clone()).collect()
}

#[test]
fn only_common_keys_are_shredded() {
    let row = |row: usize| json!({"id": row, "a": 1, "A": 2, "": 3, format!("k{row}"): 4});
    let layout = choose_layout(&[variants((0..100).map(|it| row(it).to_string())).unwrap()]);
    assert_eq!(shredded_keys(&layout.unwrap()), ["id"]);

    let wide = Value::from_iter((0..400).map(|key| (format!("k{key}"), 1))).to_string();
    let layout = choose_layout(&[variants([&wide, r#"{"k99": 1}"#]).unwrap()]).unwrap();
    assert_eq!(shredded_keys(&layout).len(), 256);
    assert!(shredded_keys(&layout).contains(&"k99".to_owned()));
}

fn random_value(depth: usize, rng: &mut StdRng) -> Value {
    match rng.random_range(if depth == 0 { 0..5 } else { 0..12 }) {
        0 => Value::Null,
        1 => rng.random::<bool>().into(),
        2 => rng.random_range(-300..300).into(),
        3 => (f64::from(rng.random_range(-9..9)) / 2.0).into(),
        4 => "é\"".repeat(rng.random_range(0..40)).into(),
        5..8 => (0..rng.random_range(0..4)).map(|_| random_value(depth - 1, rng)).collect(),
        _ => (0..rng.random_range(0..4))
            .map(|_| (*["a", "b", "a.b"].choose(rng).unwrap(), random_value(depth - 1, rng)))
            .collect(),
    }
}

fn at<'a>(value: &'a Value, steps: &[Step]) -> Option<&'a Value> {
    steps.iter().try_fold(value, |value, step| match *step {
        Step::Key(ref key) => value.get(key),
        Step::Index(-1) => value.as_array()?.last(),
        Step::Index(index) => value.get(index as usize),
    })
}

#[test]
fn any_layout_gives_the_same_values_at_every_path() {
    let rng = &mut StdRng::seed_from_u64(0);
    let all_steps =
        [Step::Key("a".into()), Step::Key("a.b".into()), Step::Index(1), Step::Index(-1)];
    let parsed = |text: Option<&str>| text.map(|it| serde_json::from_str::<Value>(it).unwrap());
    for _ in 0..150 {
        let values: Vec<Value> = (0..30).map(|_| random_value(3, rng)).collect();
        let texts = StringViewArray::from_iter_values(values.iter().map(Value::to_string));
        let whole = json::from_json(&texts).unwrap();
        let layout = choose_layout(&[whole.slice(0, rng.random_range(1..6))]).unwrap();
        let shredded = if layout == storage() { whole } else { shred(&whole, &layout).unwrap() };
        for array in [unshred(&shredded, usize::MAX).unwrap(), shredded] {
            let steps = (0..rng.random_range(0..3)).map(|_| all_steps.choose(rng).unwrap().clone());
            let steps: Vec<Step> = steps.collect();
            let expected: Vec<_> = values.iter().map(|it| at(it, &steps).cloned()).collect();
            let array: ArrayRef = Arc::new(array);
            let found = Found::new(&array, &steps).unwrap();
            let copied: ArrayRef = Arc::new(found.to_variants().unwrap());
            let copied = Found::new(&copied, &[]).unwrap().to_json();
            for json in [found.to_json(), copied, json::extract(&texts, &steps)] {
                assert_eq!(Vec::from_iter(json.unwrap().iter().map(parsed)), expected);
            }
            let of_texts = json::by_type(&texts, &steps, Nested::Opaque);
            for arrays in [found.by_type(Nested::Opaque), found.by_type(Nested::Json), of_texts] {
                let arrays = arrays.unwrap();
                for (row, value) in expected.iter().enumerate() {
                    let holders = arrays.iter().filter(|array| array.is_valid(row)).count();
                    assert_eq!(holders, value.iter().filter(|it| !it.is_null()).count());
                }
            }
        }
    }
}
