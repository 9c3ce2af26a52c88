//! A table with a full-text index, as 0.2.0 wrote it.

use super::*;
use crate::fixtures::root;

const PATH: &str = "0.2.0/full-text.lance";

#[test]
#[ignore = "run once for each change of the format"]
fn write_the_fixture() {
    let table = Table::create(root().join(PATH), stream(rows(0..220))).unwrap();
    table.create_index("text", full_text().positions(true)).unwrap();
    table.delete(col("id").lt(5)).unwrap();
    table.cleanup(std::time::Duration::ZERO).unwrap();
}

#[test]
fn the_full_text_index_of_0_2_0_answers_exactly() {
    let dataset = Dataset::open(root().join(PATH)).unwrap();
    for mode in MODES {
        let search = dataset.search_text("text", "river glacier").matching(mode).k(300);
        assert!(search.explain().unwrap().contains("215 rows through the index"));
        assert_best(&found(search), model(&Vec::from_iter(5..220), "river glacier", mode), 300);
    }
    assert_eq!(problems(&root().join(PATH)), [""; 0]);
}
