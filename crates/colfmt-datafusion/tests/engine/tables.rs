//! Queries over the formats whose files are opened only when they are read.

use colfmt::format::Format;
use colfmt::{Dataset, Table, WriteOptions, Writer, col};

use crate::plans::events;
use crate::{answer, register, session};

#[tokio::test]
async fn a_delta_table_and_a_link_to_it_can_be_queried() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events");
    let batch = events();
    let options = WriteOptions::new().format(Format::Delta);
    let mut writer = Writer::create(&path, batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
    let table = Table::link(folder.path().join("events.lance"), path.as_path()).unwrap();
    table.delete(col("id").eq(3)).unwrap();

    let context = session();
    register(&context, "events", Dataset::open(path.as_path()).unwrap());
    register(&context, "linked", table.dataset().unwrap());
    for (name, sums) in [("events", "5, 10"), ("linked", "4, 7")] {
        let found =
            answer(&context, &format!("SELECT count(text), sum(id) FROM {name} WHERE id < 5"))
                .await;
        assert_eq!(found, answer(&context, &format!("SELECT {sums}")).await);
    }
}
