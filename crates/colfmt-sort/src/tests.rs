use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::take::take_record_batch;
use colfmt_testing::cells::{assert_same_rows, cells};
use colfmt_testing::random;
use rand::prelude::*;

use super::*;

fn sorter(schema: SchemaRef, keys: &[&str], memory: usize) -> Result<Sorter> {
    let key = |key: &&str| {
        (key.trim_start_matches('-').to_owned(), SortOptions::new(key.starts_with('-'), false))
    };
    Sorter::new(schema, &keys.iter().map(key).collect::<Vec<_>>(), memory, std::env::temp_dir())
}

/// A key that starts with `-` is descending.
fn sorted(batches: &[RecordBatch], keys: &[&str], memory: usize) -> Vec<RecordBatch> {
    let mut sorter = sorter(batches[0].schema(), keys, memory).unwrap();
    batches.iter().for_each(|batch| sorter.push(batch).unwrap());
    sorter.finish().unwrap().map(Result::unwrap).collect()
}

fn with_row_numbers(key: ArrayRef) -> RecordBatch {
    let rows = Arc::new(Int64Array::from_iter_values(0..key.len() as i64));
    RecordBatch::try_from_iter([("key", key), ("row", rows)]).unwrap()
}

fn row_numbers(batches: &[RecordBatch]) -> Vec<i64> {
    batches.iter().flat_map(|b| b["row"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

#[test]
fn columns_of_any_type_come_back_as_a_stable_sort_orders_them() {
    for seed in 0..40 {
        let (rng, rows) = (&mut StdRng::seed_from_u64(seed), 120);
        let fields = ["x", "y", "z"].map(|name| random::field(rng, name, 2)).to_vec();
        let payload = random::batch(rng, fields, rows);
        let a: Vec<_> =
            (0..rows).map(|_| rng.random_bool(0.8).then(|| rng.random_range(-3..3))).collect();
        let b: Vec<_> = (0..rows).map(|_| *["", "a", "ab", "é"].choose(rng).unwrap()).collect();
        let mut order: Vec<_> = (0..rows).collect();
        order.sort_by_key(|&row| (a[row].is_none(), a[row], std::cmp::Reverse(b[row])));

        let keys = [Field::new("a", DataType::Int32, true), Field::new("b", DataType::Utf8, false)];
        let fields = [&payload.schema().fields()[..], &keys.map(Arc::new)].concat();
        let metadata = std::collections::HashMap::from([("origin".to_owned(), "test".to_owned())]);
        let schema = Arc::new(Schema::new(fields).with_metadata(metadata));
        let keys: [ArrayRef; 2] = [Arc::new(Int32Array::from(a)), Arc::new(StringArray::from(b))];
        let all =
            RecordBatch::try_new(schema.clone(), [payload.columns(), &keys].concat()).unwrap();
        let order = UInt64Array::from_iter_values(order.into_iter().map(|row| row as u64));
        let expected = take_record_batch(&all, &order).unwrap();
        for memory in [60_000, 1 << 30] {
            let found = sorted(
                &[all.slice(0, 50), all.slice(50, 0), all.slice(50, 70)],
                &["a", "-b"],
                memory,
            );
            assert!(found.iter().all(|batch| batch.schema() == schema), "seed {seed}");
            assert_same_rows(&expected, &found, &format!("seed {seed}, {memory} bytes"));
        }
    }
}

#[test]
fn more_runs_than_one_merge_takes_stay_stable_and_keep_few_files_open() {
    // Each row is a run: two levels of 31 wait at the end, with one more above them.
    let rows = (FAN_IN * FAN_IN * 2 - 1) as i64;
    let batch =
        with_row_numbers(Arc::new(Int64Array::from_iter_values((0..rows).map(|row| row % 7))));
    let mut sorter = sorter(batch.schema(), &["key"], 1).unwrap();
    sorter.push(&batch).unwrap();
    assert_eq!(sorter.spilled.len(), 2 * (FAN_IN - 1) + 1);
    let expected: Vec<_> = (0..7).flat_map(|key| (key..rows).step_by(7)).collect();
    assert_eq!(
        row_numbers(&sorter.finish().unwrap().map(Result::unwrap).collect::<Vec<_>>()),
        expected
    );
}

#[test]
fn floats_are_ordered_as_filters_compare_them() {
    let key = [
        None,
        Some(f32::NAN),
        Some(0.0),
        Some(-f32::NAN),
        Some(-0.0),
        Some(f32::INFINITY),
        Some(-1.0),
    ];
    let batch = [with_row_numbers(Arc::new(Float32Array::from(key.to_vec())))];
    assert_eq!(row_numbers(&sorted(&batch, &["key"], 1 << 20)), [6, 2, 4, 5, 1, 3, 0]);
    assert_eq!(row_numbers(&sorted(&batch, &["-key"], 1 << 20)), [1, 3, 5, 2, 4, 6, 0]);
}

#[test]
fn a_field_of_a_null_struct_is_null() {
    let (fields, values) =
        (vec![Field::new("n", DataType::Int64, false)], Int64Array::from(vec![3, 1, 2]));
    let nulls = Some(vec![true, false, true].into());
    let batch =
        with_row_numbers(Arc::new(StructArray::new(fields.into(), vec![Arc::new(values)], nulls)));
    for (key, cause) in [("key", "whole struct"), ("kye", "did you mean \"key\"")] {
        assert!(sorter(batch.schema(), &[key], 1).err().unwrap().to_string().contains(cause));
    }
    assert_eq!(row_numbers(&sorted(&[batch], &["key.n"], 1 << 20)), [2, 0, 1]);
}

#[test]
fn dictionaries_may_together_outgrow_their_keys() {
    let names: Vec<_> = (0..500).map(|n| format!("{:03}", n * 7 % 500)).collect();
    let batch = |names: &[String]| {
        with_row_numbers(Arc::new(
            names.iter().map(String::as_str).collect::<DictionaryArray<Int8Type>>(),
        ))
    };
    let batches: Vec<_> = names.chunks(100).map(batch).collect();
    let found = sorted(&batches, &["key"], 1 << 30);
    let expected = StringArray::from_iter_values((0..500).map(|n| format!("{n:03}")));
    assert_eq!(found.iter().flat_map(|b| cells(&b["key"])).collect::<Vec<_>>(), cells(&expected));
}

#[test]
fn an_ordered_dictionary_keeps_its_categories() {
    let levels = ["low", "unused", "high"].to_vec();
    let all: [ArrayRef; 3] = [
        Arc::new(StringArray::from(levels.clone())),
        Arc::new(StringViewArray::from(levels)),
        Arc::new(Float64Array::from(vec![2.5, 9.0, -1.0])),
    ];
    for categories in all {
        let key = DictionaryArray::new(Int8Array::from(vec![0, 2, 0]), categories.clone());
        let field = Field::new("key", key.data_type().clone(), true).with_dict_is_ordered(true);
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![Arc::new(key)]).unwrap();
        let found = sorted(&[batch], &["key"], 1 << 20);
        let key = found[0]["key"].as_dictionary::<Int8Type>();
        assert_eq!((key.values(), &key.keys().values()[..]), (&categories, &[2, 0, 0][..]));
    }
}

#[test]
fn large_rows_that_sort_together_come_in_small_batches() {
    let text = |row| if row % 20 == 0 { "z".repeat(10_000) } else { "a".to_owned() };
    let batch = with_row_numbers(Arc::new(StringArray::from_iter_values((0..2000).map(text))));
    let found = sorted(&[batch], &["key"], 4 * FAN_IN * 32_000);
    assert!(found.iter().all(|batch| batch["key"].as_string::<i32>().values().len() <= 32_000));
    assert_eq!(row_numbers(&found).len(), 2000);
}
