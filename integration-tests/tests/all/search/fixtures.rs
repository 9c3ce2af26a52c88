//! The indexed table of each release, as for [`crate::fixtures`].

use super::*;
use crate::fixtures::{releases, root};

const INDEXES: [(&str, IndexType, Metric); 2] =
    [("codes", IndexType::IvfPq, Metric::L2), ("graph", IndexType::Hnsw, Metric::Cosine)];

#[test]
#[ignore = "run once for each release"]
fn write_the_fixtures() {
    let path = root().join(env!("CARGO_PKG_VERSION")).join("indexed.lance");
    let table = Table::create(path, stream(rows(0..400))).unwrap();
    for (name, kind, metric) in INDEXES {
        let options = IndexOptions::new().name(name).index_type(kind).metric(metric);
        table.create_index("vector", options).unwrap();
    }
    table.append(stream(rows(400..450))).unwrap();
    table.extend_index("codes", IndexOptions::new()).unwrap();
    table.delete(col("id").lt(20)).unwrap();
}

#[test]
fn the_indexes_of_every_release_are_searched() {
    for release in releases() {
        let dataset = Dataset::open(release.join("indexed.lance")).unwrap();
        for ((name, _, metric), rows) in INDEXES.into_iter().zip([430, 380]) {
            let plan = dataset.search("vector", &vector(0)).metric(metric).explain().unwrap();
            assert!(plan.contains(&format!("{rows} rows through the index {name}")), "{plan}");
            assert_finds(&dataset, |search| search.metric(metric).ef(30), metric, 20..450);
        }
    }
}

/// It was made with a cosine index and then overwritten with the same two rows.
#[test]
fn a_table_of_0_2_0_keeps_its_metric_categories_and_digits() {
    let dataset = Dataset::open(root().join("0.2.0/described.lance")).unwrap();
    assert_eq!(
        dataset.search("vector", &[1.0, 0.0]).explain().unwrap(),
        "by cosine: 2 rows exactly"
    );
    assert_eq!(
        dataset.schema().unwrap().field_with_name("level").unwrap().dict_is_ordered(),
        Some(true)
    );
    let rows = dataset.take(&[0, 1]).unwrap();
    let categories = rows["level"].as_any_dictionary().values().as_string::<i32>();
    assert_eq!(categories, &StringArray::from(vec!["low", "mid", "high"]));
    assert_eq!(rows["json"].as_string::<i32>().value(0), "0.12345678901234567890123");
    assert_eq!(Table::open(root().join("0.2.0/described.lance")).unwrap().indexes().unwrap(), []);
}
