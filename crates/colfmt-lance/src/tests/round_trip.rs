use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field as ArrowField, Schema as ArrowSchema};
use colfmt_common::ErrorKind;
use colfmt_common::error::is_overflow;
use rand::prelude::*;

use super::*;

fn with_field(field: ArrowField, array: ArrayRef) -> RecordBatch {
    RecordBatch::try_new(Arc::new(ArrowSchema::new(vec![field])), vec![array]).unwrap()
}

fn assert_round_trip(rows: &RecordBatch, version: FileVersion) {
    let (file, count) =
        (open(try_write(rows, version, 8 << 20).unwrap()).unwrap(), rows.num_rows());
    assert_holds(&file, rows, &Selection::all(count), count);
    assert_holds(&file, rows, &Selection::from_rows(count, [0, count / 2, count - 1]), 2);
}

#[test]
fn random_tables_come_back_under_any_selection() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let version = if seed % 3 == 0 { FileVersion::V2_1 } else { FileVersion::V2_2 };
        let count = *[1, 70, 300, 1100, 2300].choose(rng).unwrap();
        let rows = random::batch(rng, count, version == FileVersion::V2_2);
        let page_bytes = *[2000, 60_000, 8 << 20].choose(rng).unwrap();
        let file = open(try_write(&rows, version, page_bytes).unwrap()).unwrap();
        assert_eq!(file.schema().to_arrow(), *rows.schema());
        for share in [1.0, 0.5, 0.005] {
            let selection =
                Selection::from_mask((0..count).map(|_| rng.random_bool(share)).collect());
            assert_holds(&file, &rows, &selection, *[37, 1024, 5000].choose(rng).unwrap());
        }
    }
}

#[test]
fn a_file_without_rows_keeps_its_schema_and_its_global_buffers() {
    let schema =
        Schema::from_arrow(&batch([("x", new_empty_array(&DataType::Int8))]).schema()).unwrap();
    let mut writer = FileWriter::new(Vec::new(), schema.clone(), FileVersion::V2_2).unwrap();
    assert_eq!(writer.add_global_buffer(b"centroids").unwrap(), 1);
    writer.set_metadata("key", "value");
    let file = open(Bytes::from(writer.finish().unwrap().0)).unwrap();
    assert_eq!((file.rows(), &file.schema().fields), (0, &schema.fields));
    assert_eq!(file.schema().metadata["key"], b"value");
    assert_eq!(*file.global_buffer(1, &IoCounter::default()).unwrap(), *b"centroids");
    assert!(file.global_buffer(2, &IoCounter::default()).is_err());
}

#[test]
fn more_empty_lists_than_a_chunk_can_count_are_stored() {
    let lengths = (0..150_000).map(|row| usize::from(row % 70_000 == 5));
    let item = |data_type: &DataType| Arc::new(ArrowField::new_list_field(data_type.clone(), true));
    let values = Arc::new(Int32Array::from(vec![7, 8, 9]));
    let sparse =
        ListArray::new(item(&DataType::Int32), OffsetBuffer::from_lengths(lengths), values, None);
    let whole = OffsetBuffer::from_lengths([sparse.len()]);
    let one_row = ListArray::new(item(sparse.data_type()), whole, Arc::new(sparse.clone()), None);
    for lists in [sparse, one_row] {
        assert_round_trip(&batch([("lists", Arc::new(lists) as _)]), FileVersion::V2_1);
    }
}

#[test]
fn batches_whose_dictionaries_outgrow_the_keys_together_get_pages_of_their_own() {
    let part = |first: i32| {
        let words: Vec<_> = (first..first + 100).map(|number| number.to_string()).collect();
        let keyed: DictionaryArray<Int8Type> = words.iter().map(String::as_str).collect();
        batch([("word", Arc::new(keyed) as _)])
    };
    let schema = Schema::from_arrow(&part(0).schema()).unwrap();
    let mut writer = FileWriter::new(Vec::new(), schema, FileVersion::V2_2).unwrap();
    [0, 100].into_iter().for_each(|first| writer.write(&part(first)).unwrap());
    let file = open(Bytes::from(writer.finish().unwrap().0)).unwrap();
    let arrays = read(&file, &Selection::all(200), 100).unwrap().remove(0);
    assert_eq!(arrays, [part(0).column(0).clone(), part(100).column(0).clone()]);
    assert!(is_overflow(&read(&file, &Selection::all(200), 200).unwrap_err()));
}

#[test]
fn packed_structs_and_fixed_lists_of_structs_come_back() {
    let rng = &mut StdRng::seed_from_u64(1);
    let required = |name, data_type| ArrowField::new(name, data_type, false);
    let pair = |second| vec![required("a", DataType::Int16), required("b", second)];
    let packed = |second| {
        ArrowField::new_struct("s", pair(second), true).with_metadata([("packed", "true")])
    };
    let points = ArrowField::new_fixed_size_list(
        "points",
        ArrowField::new_struct("item", pair(DataType::Utf8), true),
        3,
        true,
    );
    let outer =
        ArrowField::new_struct("outer", vec![points.clone(), required("n", DataType::Int8)], true);
    let fields = [
        packed(DataType::Float64),
        packed(DataType::FixedSizeBinary(400)),
        packed(DataType::Utf8),
        points,
        outer,
    ];
    for field in fields.iter().cycle().take(25) {
        assert_round_trip(
            &with_field(field.clone(), random::array(rng, field, 700)),
            FileVersion::V2_2,
        );
    }
}

#[test]
fn json_comes_back_with_sorted_keys_and_no_spaces() {
    let field = ArrowField::new("j", DataType::Utf8, true)
        .with_metadata([("ARROW:extension:name", "arrow.json")]);
    let column = |texts: &[Option<&str>]| {
        with_field(field.clone(), Arc::new(StringArray::from(texts.to_vec())))
    };
    let given = [
        Some(r#"{"b": [0, -129, 70000, 0.1, null, 18446744073709551616], "a": {"é\n": true}}"#),
        None,
        Some("\"x\""),
    ];
    let expected = [
        Some(r#"{"a":{"é\n":true},"b":[0,-129,70000,0.1,null,18446744073709551616]}"#),
        None,
        Some("\"x\""),
    ];
    assert_holds(&open(write(&column(&given))).unwrap(), &column(&expected), &Selection::all(3), 3);
    let error = try_write(&column(&[Some("{")]), FileVersion::V2_2, 1 << 20).unwrap_err();
    assert_eq!((error.kind(), error.column()), (ErrorKind::InvalidInput, Some("j")));
}

#[test]
fn strings_come_in_any_layout_across_pages_with_and_without_dictionaries() {
    let text = |row: usize| {
        format!("a string that no view holds, {}", if row % 3000 < 2000 { row / 500 } else { row })
    };
    let strings: StringArray = (0..6000).map(|row| (row % 7 > 0).then(|| text(row))).collect();
    let rows = batch([("s", Arc::new(strings) as _)]);
    let file = open(try_write(&rows, FileVersion::V2_2, 20_000).unwrap()).unwrap();
    let keyed = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    for (layout, step) in
        [DataType::Utf8View, DataType::LargeUtf8, keyed].iter().flat_map(|t| [(t, 100), (t, 2500)])
    {
        let field =
            (&file.schema().fields[0], &Arc::new(ArrowField::new("s", layout.clone(), true)));
        let arrays =
            read_field(&Columns::of_file(file.clone()), field, &Selection::all(6000), step)
                .unwrap();
        assert_eq!(&arrow_cast::cast(&concat(&arrays), &DataType::Utf8).unwrap(), rows.column(0));
    }
}

#[test]
fn the_fields_of_a_struct_may_lie_in_different_files_or_in_none() {
    let numbers = |name| ArrowField::new(name, DataType::Int32, true);
    let structs = |names: &[&'static str]| {
        let item = ArrowField::new_struct(
            "item",
            names.iter().map(|name| numbers(*name)).collect::<Vec<_>>(),
            true,
        );
        Arc::new(ArrowField::new_list("rows", item, true))
    };
    let part = |name, values: [i32; 3]| {
        let items = StructArray::from(vec![(
            Arc::new(numbers(name)),
            Arc::new(Int32Array::from(values.to_vec())) as ArrayRef,
        )]);
        let item = ArrowField::new_list_field(items.data_type().clone(), true);
        let lists = ListArray::new(
            item.into(),
            OffsetBuffer::from_lengths([2, 0, 1]),
            Arc::new(items),
            None,
        );
        open(write(&batch([("rows", Arc::new(lists) as _)]))).unwrap()
    };
    let stored = Field::from_arrow(&structs(&["a", "b", "c"]), &mut 0).unwrap();
    let mut columns = Columns::default();
    columns.add_file(part("a", [1, 2, 3]), &[2], &[0]).unwrap();
    columns.add_file(part("c", [4, 5, 6]), &[4], &[0]).unwrap();
    let read = |names| {
        read_field(&columns, (&stored, &structs(names)), &Selection::all(3), 3).unwrap().remove(0)
    };
    let items = |lists: ArrayRef| {
        assert_eq!(lists.as_list::<i32>().value_offsets(), [0, 2, 2, 3]);
        let fields = lists.as_list::<i32>().values().as_struct().columns().iter();
        fields
            .map(|field| field.as_primitive::<Int32Type>().iter().flatten().collect())
            .collect::<Vec<Vec<_>>>()
    };
    assert_eq!(items(read(&["a", "b", "c"])), [vec![1, 2, 3], vec![], vec![4, 5, 6]]);
    assert_eq!(items(read(&["b"])), [[0; 0]]);
}

#[test]
fn what_cannot_be_stored_is_refused_and_the_writer_stays_failed() {
    let schema =
        Schema::from_arrow(&ArrowSchema::new(vec![ArrowField::new("x", DataType::Int32, false)]))
            .unwrap();
    let fine = batch([("x", Arc::new(Int32Array::from(vec![1])) as _)]);
    for (array, cause) in [
        (new_null_array(&DataType::Int32, 1), "nullable"),
        (Arc::new(Float32Array::from(vec![1.5])), "Float32"),
    ] {
        let mut writer = FileWriter::new(Vec::new(), schema.clone(), FileVersion::V2_2).unwrap();
        let message = writer.write(&batch([("x", array)])).unwrap_err().to_string();
        assert!(message.starts_with("column x") && message.contains(cause), "{message}");
        assert!(writer.write(&fine).is_err() && writer.finish().is_err());
    }
    assert!(FileWriter::new(Vec::new(), schema, FileVersion::V2_0).is_err());
}

#[test]
fn a_large_batch_is_written_out_page_by_page() {
    let rows = batch([(
        "x",
        Arc::new(Int64Array::from_iter_values(
            (0..100_000).map(|n: i64| n.wrapping_mul(-7_777_777)),
        )) as _,
    )]);
    let (schema, mut sink) = (Schema::from_arrow(&rows.schema()).unwrap(), Vec::new());
    let mut writer =
        FileWriter::new(&mut sink, schema, FileVersion::V2_2).unwrap().with_page_bytes(50_000);
    writer.write(&rows).unwrap();
    drop(writer);
    assert!(sink.len() > 800_000 - 60_000, "{} bytes", sink.len());
}
