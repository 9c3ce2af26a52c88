//! What each change writes, and what it refuses.

use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    FixedSizeListArray, Float64Array, Int32Array, LargeStringArray, ListArray, StringArray,
    StructArray,
};
use arrow_schema::Field;

use super::*;

fn structure(fields: &[(&str, ArrayRef)]) -> ArrayRef {
    let field = |(name, values): &(&str, ArrayRef)| {
        (Arc::new(Field::new(*name, values.data_type().clone(), true)), values.clone())
    };
    Arc::new(StructArray::from(fields.iter().map(field).collect::<Vec<_>>()))
}

#[test]
fn a_delete_writes_only_deletion_files_and_none_for_an_emptied_fragment() {
    let (_temporary, store) = two_fragments();
    let data = files(&store, "data");
    assert_eq!(store.delete_rows(&filter("id < 12")).unwrap().rows_deleted, 12);
    assert_eq!((files(&store, "data"), files(&store, "_deletions").len()), (data, 1));
    assert_eq!(latest(&store).fragments().len(), 1);
}

#[test]
fn a_change_of_no_rows_makes_no_version_and_no_file() {
    let (_temporary, store) = two_fragments();
    let (before, nothing) =
        (files(&store, ""), CommitSummary { version: 2, ..CommitSummary::default() });
    assert_eq!(store.delete_rows(&filter("id < 0")).unwrap(), nothing);
    assert_eq!(store.update_rows(&set("score = 1"), &filter("id < 0")).unwrap(), nothing);
    assert_eq!(store.upsert(stream(scored(0..0)), &["id"]).unwrap(), nothing);
    assert_eq!(write(&store, scored(0..0), WriteMode::Append).unwrap(), nothing);
    assert_eq!(files(&store, ""), before);
}

#[test]
fn an_update_writes_only_the_rows_concerned() {
    let (_temporary, store) = two_fragments();
    store.update_rows(&set("score = NULL"), &filter("id IN (1, 11)")).unwrap();
    let version = latest(&store);
    let stored: Vec<u64> = version.manifest().fragments.iter().map(|f| f.stored_rows).collect();
    assert_eq!(stored, [10, 10, 2]);
}

#[test]
fn changes_to_columns_leave_the_data_files_alone() {
    let (_temporary, store) = two_fragments();
    let data = files(&store, "data");
    store.rename_column("score", "points").unwrap();
    store.drop_columns(&["points"]).unwrap();
    assert_eq!(files(&store, "data"), data);
    let source = batch([("id", integers([99, 3])), ("score", integers([1, 2]))]);
    store.add_columns_by_key(stream(source), &["id"]).unwrap();
    assert_eq!(files(&store, "data").difference(&data).count(), 2);
    let expected: Vec<_> = (0..20).map(|id| (id == 3).then_some(2)).collect();
    assert_eq!(column(&latest(&store), "score"), expected);
}

#[test]
fn appended_columns_are_matched_by_name_and_converted_exactly() {
    let (_temporary, store) = scratch();
    let rows = |id, vector: f32| {
        let vectors = [Some([Some(vector), Some(1.0)])];
        let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2);
        let text = Arc::new(StringArray::from(vec!["text"]));
        let meta = structure(&[("a", integers([id])), ("b", text)]);
        batch([("id", integers([id])), ("meta", meta), ("vector", Arc::new(vectors))])
    };
    write(&store, rows(1, 0.25), WriteMode::Create).unwrap();
    let list = |values: &[f64]| -> ArrayRef {
        let lists = [Some(values.iter().copied().map(Some))];
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
    };
    let two: ArrayRef = Arc::new(Int32Array::from(vec![2]));
    let meta =
        structure(&[("b", Arc::new(LargeStringArray::from(vec!["text"]))), ("a", two.clone())]);
    let append = |rows| write(&store, rows, WriteMode::Append);
    append(batch([("vector", list(&[0.5, 1.0])), ("meta", meta), ("id", two)])).unwrap();
    assert_eq!(batches(&latest(&store)).unwrap(), [rows(1, 0.25), rows(2, 0.5)]);

    let refused: [(&str, ArrayRef, &str); 6] = [
        ("id", Arc::new(Float64Array::from(vec![0.5])), "does not fit Int64"),
        ("id", Arc::new(StringArray::from(vec!["3"])), "the table has Int64, the new rows Utf8"),
        ("vector", list(&[1e39, 1.0]), "beyond the range of Float32"),
        ("vector", list(&[1.0]), "column vector"),
        ("meta", structure(&[("c", integers([1]))]), "no column \"c\""),
        ("typo", integers([1]), "no column \"typo\""),
    ];
    for (name, values, words) in refused {
        assert_fails(append(batch([(name, values)])), ErrorKind::InvalidInput, words);
    }
    assert_eq!((latest(&store).version(), files(&store, "data").len()), (2, 2));
}

#[test]
fn a_column_that_cannot_be_null_cannot_be_left_out() {
    let (_temporary, store) = scratch();
    let required = RecordBatch::try_from_iter([("id", integers([1])), ("score", integers([10]))]);
    write(&store, required.unwrap(), WriteMode::Create).unwrap();
    let only_id = |id| batch([("id", integers([id]))]);
    let (invalid, words) = (ErrorKind::InvalidInput, "column score");
    assert_fails(write(&store, only_id(2), WriteMode::Append), invalid, words);
    assert_fails(store.upsert(stream(only_id(2)), &["id"]), invalid, words);
    store.upsert(stream(only_id(1)), &["id"]).unwrap();
    assert_eq!(content(&latest(&store)), content_of(&[scored(1..2)]));
}

#[test]
fn keys_may_span_columns_must_be_unique_and_never_match_by_null() {
    let (_temporary, store) = scratch();
    let rows = |ids: [i64; 2], scores: [Option<i64>; 2]| {
        batch([("id", integers(ids)), ("score", Arc::new(Int64Array::from(scores.to_vec())))])
    };
    write(&store, rows([1, 2], [Some(5), None]), WriteMode::Create).unwrap();
    let change = store.upsert(stream(rows([1, 2], [Some(5), None])), &["id", "score"]).unwrap();
    assert_eq!((change.rows_updated, change.rows_added), (1, 1));
    let twice = store.upsert(stream(rows([7, 7], [None; 2])), &["id"]);
    assert_fails(twice, ErrorKind::InvalidInput, "the key \"7\" twice");
}

#[test]
fn columns_by_position_must_have_the_tables_rows() {
    let (_temporary, store) = two_fragments();
    let add = |rows| {
        store.add_columns_by_position(
            stream(batch([("extra", integers(0..rows))])),
            &Version::Latest,
        )
    };
    assert_fails(add(19), ErrorKind::InvalidInput, "fewer than its 20 rows");
    assert_fails(add(21), ErrorKind::InvalidInput, "more than its 20 rows");
    assert_eq!(files(&store, "data").len(), 2);
}

#[test]
fn fields_of_structs_are_renamed_and_dropped_by_path() {
    let (_temporary, store) = scratch();
    let meta = structure(&[("a", integers([1])), ("b", integers([2]))]);
    write(&store, batch([("meta", meta)]), WriteMode::Create).unwrap();
    store.rename_column("meta.b", "c").unwrap();
    assert_fails(store.rename_column("meta.a", "c"), ErrorKind::InvalidInput, "taken");
    store.drop_columns(&["meta.a"]).unwrap();
    assert_fails(store.drop_columns(&["meta.c"]), ErrorKind::InvalidInput, "last column");
    let expected = batch([("meta", structure(&[("c", integers([2]))]))]);
    assert_eq!(batches(&latest(&store)).unwrap(), [expected]);
}

#[test]
fn a_fragment_ends_at_its_most_rows() {
    let (_temporary, store) = scratch();
    let rows = batch([("flag", Arc::new(arrow_array::NullArray::new((1 << 20) + 5)) as _)]);
    let mut writer = store.writer(&rows.schema(), WriteMode::Create).unwrap();
    writer.write(&rows).unwrap();
    writer.commit().unwrap();
    let version = latest(&store);
    let stored: Vec<u64> = version.manifest().fragments.iter().map(|f| f.stored_rows).collect();
    assert_eq!(stored, [1 << 20, 5]);
}

#[test]
fn computed_columns_that_change_places_are_refused() {
    let (_temporary, store) = two_fragments();
    let mut names = ["low", "high"];
    let outcome = store.add_computed_columns(&["id"], &<_>::default(), |rows| {
        names.reverse();
        Ok(batch(names.map(|name| (name, rows["id"].clone()))))
    });
    assert!(outcome.unwrap_err().to_string().contains("differ from one batch to the next"));
    assert_eq!(latest(&store).version(), 2);
}
