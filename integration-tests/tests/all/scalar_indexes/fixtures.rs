//! A table with each type of scalar index, as 0.2.0 wrote it.

use super::*;
use crate::fixtures::root;

const PATH: &str = "0.2.0/scalar-indexes.lance";

#[test]
#[ignore = "run once for each change of the format"]
fn write_the_fixture() {
    let table = Table::create(root().join(PATH), stream(rows(0..60))).unwrap();
    [("f", BTree), ("word", Bitmap), ("tags", LabelList)]
        .iter()
        .for_each(|it| index(&table, it.0, it.1));
    table.delete(filter("id < 5")).unwrap();
    table.cleanup(std::time::Duration::ZERO).unwrap();
}

#[test]
fn the_scalar_indexes_of_0_2_0_answer_exactly() {
    let stored = Dataset::open(root().join(PATH)).unwrap();
    let (_folder, plain) = table(rows(5..60));
    for sql in ["f = 0", "word = 'ko'", "NOT array_has_any(tags, ['a', 'é'])"] {
        assert_finds(&stored, &plain.dataset().unwrap(), sql);
        assert_eq!(Vec::from_iter(find(&stored, sql).1.columns()), ["id"]);
    }
    assert!(problems(&root().join(PATH)).is_empty());
}
