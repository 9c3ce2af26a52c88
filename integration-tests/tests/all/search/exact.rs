//! Search without an index, and what a search refuses.

use arrow_array::types::UInt32Type;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use colfmt::{WriteOptions, Writer};

use super::*;

fn parquet(files: &[RecordBatch]) -> (TempDir, Dataset) {
    let folder = tempdir().unwrap();
    for (number, batch) in files.iter().enumerate() {
        let (path, options) =
            (folder.path().join(format!("{number}.parquet")), WriteOptions::new());
        let mut writer = Writer::create(path, batch.schema(), options.row_group_rows(70)).unwrap();
        writer.write(batch).unwrap();
        writer.finish().unwrap();
    }
    let dataset = Dataset::open(folder.path()).unwrap();
    (folder, dataset)
}

fn with_vectors(vectors: ArrayRef) -> RecordBatch {
    let ids = Arc::new(Int64Array::from_iter_values(0..vectors.len() as i64));
    RecordBatch::try_from_iter([("id", ids as ArrayRef), ("vector", vectors)]).unwrap()
}

#[test]
fn parquet_files_are_searched_by_each_metric_and_under_a_filter() {
    let (_folder, dataset) = parquet(&[rows(0..200), rows(200..201), rows(201..400)]);
    for metric in METRICS {
        let search = dataset.search("vector", &vector(-1)).metric(metric).k(25);
        assert_eq!(ids(search.clone()), nearest(metric, &vector(-1), 0..400, 25));
        let few = search.filter(col("id").gt(190)).filter(col("id").lt(205));
        assert_eq!(ids(few), nearest(metric, &vector(-1), 191..205, 25));
        assert_finds(&dataset, |search| search.metric(metric), metric, 0..400);
    }
}

#[test]
fn floats_of_each_width_are_searched_in_lists_of_each_layout() {
    for item in [DataType::Float16, DataType::Float32, DataType::Float64] {
        let item = Arc::new(Field::new_list_field(item, true));
        let fixed = DataType::FixedSizeList(item.clone(), 6);
        for layout in [fixed, DataType::List(item.clone()), DataType::LargeList(item)] {
            let vectors = cast(&rows(0..100)["vector"], &layout).unwrap();
            assert_finds(&parquet(&[with_vectors(vectors)]).1, |it| it, Metric::L2, 0..100);
        }
    }
}

#[test]
fn vectors_that_are_missing_in_any_way_are_passed_over() {
    let (one, nan) = (Some(1.0), Some(f32::NAN));
    let lists =
        [Some(vec![one, None]), None, Some(vec![]), Some(vec![nan, one]), Some(vec![one; 2])];
    let lists = ListArray::from_iter_primitive::<Float32Type, _, _>(lists);
    let (_folder, dataset) = parquet(&[with_vectors(Arc::new(lists))]);
    assert_eq!(ids(dataset.search("vector", &[1.0, 0.0])), [4]);
    let cause = "row 3 has 2 values, but the query has 3";
    assert_refused(dataset.search("vector", &[1.0; 3]).run(), ErrorKind::InvalidInput, cause);
}

#[test]
fn a_field_of_a_struct_is_searched_and_indexed() {
    let nested = StructArray::from(rows(0..150));
    let (_folder, table) = table(with_vectors(Arc::new(nested)));
    assert_eq!(table.create_index("vector.vector", IndexOptions::new()).unwrap().rows_indexed, 150);
    let search = table.dataset().unwrap().search("vector.vector", &vector(7)).k(3);
    assert!(search.explain().unwrap().contains("150 rows through the index vector.vector_idx"));
    assert_eq!(ids(search), nearest(Metric::L2, &vector(7), 0..150, 3));
}

#[test]
fn a_batch_numbers_its_queries_and_ties_keep_their_order() {
    let (_folder, dataset) = parquet(&[rows(0..5), rows(0..5)]);
    let search = dataset.search_batch("vector", [vector(3), vector(1)]).k(2);
    let found = search.columns(["id", "_distance"]).run().unwrap();
    let names: Vec<_> = found.schema_ref().fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["id", "_distance", "query_index"]);
    assert_eq!(found["id"].as_primitive::<Int64Type>().values(), &[3, 3, 1, 1]);
    assert_eq!(found["query_index"].as_primitive::<UInt32Type>().values(), &[0, 0, 1, 1]);
    assert_eq!(dataset.search_batch("vector", [[0.0; 6]; 0]).run().unwrap().num_rows(), 0);
    assert_eq!(ids(dataset.search("vector", &vector(0)).k(usize::MAX)).len(), 10);
}

#[test]
fn mistakes_are_named() {
    let (_folder, dataset) = parquet(&[rows(0..5)]);
    let search = |query: &[f32]| dataset.search("vector", query);
    let cases = [
        (search(&[1.0; 5]), "the query has 5 values, but the vectors have 6"),
        (search(&[]), "the query is empty"),
        (search(&[0.0, 0.0, f32::NAN, 0.0, 0.0, 0.0]), "the query has NaN at position 2"),
        (search(&[f32::INFINITY; 6]), "the query has inf at position 0"),
        (search(&[1e30; 6]), "too long"),
        (search(&[0.0; 6]).metric(Metric::Cosine), "no cosine"),
        (search(&[0.0; 6]).k(0), "at least 1"),
        (dataset.search_batch("vector", [vec![0.0; 6], vec![0.0]]), "query 1 has 1 values"),
        (dataset.search("id", &[1.0]), "column id: vectors are lists of floats, but it is Int64"),
    ];
    for (search, cause) in cases {
        assert_refused(search.run(), ErrorKind::InvalidInput, cause);
    }
    let (_folder, saved) = parquet(&[search(&[0.0; 6]).run().unwrap()]);
    let again = saved.search("vector", &[0.0; 6]);
    assert_refused(again.run(), ErrorKind::InvalidInput, "adds the column _distance");
    assert_eq!(ids(again.columns(["id"])).len(), 5);
}
