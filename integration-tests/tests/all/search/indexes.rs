//! Indexes, and what becomes of them as their table changes.

use std::sync::Mutex;
use std::time::Duration;

use colfmt::{Error, OpenOptions};

use super::*;

fn plan(table: &Table, ask: impl Fn(Search) -> Search) -> String {
    ask(table.dataset().unwrap().search("vector", &vector(0))).explain().unwrap()
}

#[test]
fn each_kind_serves_its_own_metric() {
    let (_folder, table) = table(rows(0..500));
    for (kind, metric) in KINDS.into_iter().flat_map(|kind| METRICS.map(|metric| (kind, metric))) {
        let index =
            table.create_index("vector", IndexOptions::new().index_type(kind).metric(metric));
        let index = index.unwrap();
        assert!(index.recall.unwrap() >= 0.95);
        assert_eq!((index.index_type, index.metric), (Some(kind), Some(metric)));
        let through =
            format!("by {metric}: 500 rows through the index vector_idx, and 0 rows exactly");
        assert_eq!(plan(&table, |search| search), through);
        assert_eq!(plan(&table, |it| it.exact(true)), format!("by {metric}: 500 rows exactly"));
        assert_finds(&table.dataset().unwrap(), |search| search, metric, 0..500);
    }
    assert_eq!(plan(&table, |search| search.metric(Metric::L2)), "by l2: 500 rows exactly");
    assert_eq!(table.indexes().unwrap().len(), 1);
}

#[test]
fn a_columns_metric_outlives_its_index() {
    let (_folder, table) = table(rows(0..100));
    let metric = || plan(&table, |search| search.exact(true));
    let create = |options| table.create_index("vector", options).unwrap().metric;
    create(IndexOptions::new().metric(Metric::Cosine));
    assert_eq!(create(IndexOptions::new().index_type(IndexType::Hnsw)), Some(Metric::Cosine));

    // The column gets another id.
    table.overwrite(stream(rows(0..100).project(&[1, 0]).unwrap())).unwrap();
    assert_eq!(metric(), "by cosine: 100 rows exactly");
    table.rename_column("vector", "old").unwrap();
    assert_eq!(
        table.create_index("old", IndexOptions::new()).unwrap().metric,
        Some(Metric::Cosine)
    );
    table.drop_index("old_idx").unwrap();
    table.rename_column("old", "vector").unwrap();
    assert_eq!(metric(), "by cosine: 100 rows exactly");

    let version = table.drop_columns(["vector"]).unwrap();
    table.add_columns(stream(rows(0..100).project(&[1]).unwrap())).unwrap();
    assert_eq!(metric(), "by l2: 100 rows exactly");
    table.restore(version - 1).unwrap();
    assert_eq!(create(IndexOptions::new().metric(Metric::L2)), Some(Metric::L2));
    table.overwrite(stream(rows(0..100))).unwrap();
    assert_eq!(metric(), "by l2: 100 rows exactly");
}

#[test]
fn results_stay_right_as_the_table_changes() {
    for kind in KINDS {
        let (_folder, table) = table(rows(0..300));
        let check = |live: &dyn Fn(&i64) -> bool, indexed: u64, unindexed: u64| {
            assert_finds(&table.dataset().unwrap(), |it| it, Metric::L2, (0..700).filter(live));
            let index = &table.indexes().unwrap()[0];
            assert_eq!((index.rows_indexed, index.rows_unindexed), (indexed, unindexed));
        };
        table.append(stream(rows(300..600))).unwrap();
        table.delete(col("id").lt(10)).unwrap();
        let first =
            table.create_index("vector", IndexOptions::new().index_type(kind)).unwrap().version;
        table.delete(col("id").lt(100)).unwrap();
        table.append(stream(rows(600..640))).unwrap();
        check(&|id| (100..640).contains(id), 500, 40);

        assert_eq!(table.extend_index("vector_idx", IndexOptions::new()).unwrap().recall, None);
        table.upsert(stream(rows(630..660)), ["id"]).unwrap();
        check(&|id| (100..660).contains(id), 530, 30);
        let extended = table.extend_index("vector_idx", IndexOptions::new()).unwrap();
        assert_eq!(table.extend_index("vector_idx", IndexOptions::new()).unwrap(), extended);
        table.delete(col("id").lt(300)).unwrap();
        check(&|id| (300..660).contains(id), 360, 0);

        let compaction = table.compact().unwrap();
        assert!(compaction.outdated_indexes.is_empty());
        assert_eq!(Some(compaction.version), table.dataset().unwrap().version());
        check(&|id| (300..660).contains(id), 360, 0);

        table.restore(first).unwrap();
        table.append(stream(rows(690..700))).unwrap();
        table.cleanup(Duration::ZERO).unwrap();
        check(&|id| (10..600).contains(id) || *id >= 690, 590, 10);
        table.drop_index("vector_idx").unwrap();
        assert_eq!(plan(&table, |search| search), "by l2: 600 rows exactly");
    }
}

#[test]
fn a_filter_applies_before_the_search() {
    let (_folder, table) = table(rows(0..2200));
    for kind in KINDS {
        table.create_index("vector", IndexOptions::new().index_type(kind)).unwrap();
        let dataset = table.dataset().unwrap();
        let wide = |search: Search| search.filter(col("id").lt(1100));
        assert!(plan(&table, wide).contains("1100 rows through the index"));
        assert_finds(&dataset, wide, Metric::L2, 0..1100);

        let narrow = |search: Search| search.filter(col("id").lt(50));
        assert_eq!(plan(&table, narrow), "by l2: 50 rows exactly");
        let search = dataset.search("vector", &vector(-1)).probes(1).refine(1).ef(1);
        assert_eq!(ids(narrow(search.clone())), nearest(Metric::L2, &vector(-1), 0..50, 10));
        assert_eq!(ids(wide(search.clone()).k(900)).len(), 900);
        assert_eq!(ids(wide(search).k(1050)).len(), (0..1100).filter(|&id| has_vector(id)).count());
    }
}

#[test]
fn settings_trade_recall_for_work() {
    let (folder, table) = table(rows(0..600));
    table.create_index("vector", IndexOptions::new().partitions(30)).unwrap();
    let dataset = OpenOptions::new().index_cache_bytes(0).open(folder.path()).unwrap();
    let search = dataset.search_batch("vector", (-20..0).map(vector));
    let exact = ids(search.clone().exact(true));
    assert_ne!(ids(search.clone().probes(1)), exact);
    assert_eq!(ids(search.clone().probes(30).refine(10)), exact);
    assert_eq!(ids(search.clone().probes(usize::MAX).refine(usize::MAX).ef(usize::MAX)), exact);
    let alone = (-20..0).flat_map(|id| ids(dataset.search("vector", &vector(id)).probes(2)));
    assert_eq!(ids(search.probes(2)), alone.collect::<Vec<_>>());
}

#[test]
fn an_open_dataset_keeps_what_it_has_loaded() {
    let (folder, table) = table(rows(0..300));
    table.create_index("vector", IndexOptions::new()).unwrap();
    let search = Dataset::open(folder.path()).unwrap().search("vector", &vector(1));
    let before = ids(search.clone());
    std::fs::write(index_file(folder.path(), "auxiliary.idx"), "").unwrap();
    assert_eq!(ids(search), before);
    assert!(Dataset::open(folder.path()).unwrap().search("vector", &vector(1)).run().is_err());
}

#[test]
fn a_build_in_little_memory_or_on_more_threads_gives_the_same_files() {
    for kind in KINDS {
        let build = |options: IndexOptions| {
            let (folder, table) = table(rows(0..120));
            table.append(stream(rows(120..250))).unwrap();
            table.create_index("vector", options.index_type(kind).partitions(3)).unwrap();
            let read = |name| std::fs::read(index_file(folder.path(), name)).unwrap();
            ["index.idx", "auxiliary.idx"].map(read)
        };
        let spilled = build(IndexOptions::new().memory_limit(1000).threads(3));
        assert!(spilled == build(IndexOptions::new().threads(1)));
    }
}

#[test]
fn progress_is_reported_and_can_stop_a_build_without_a_trace() {
    let (folder, table) = table(rows(0..100));
    for last in ["training", "encoding", "writing", "measuring"] {
        let stages = Arc::new(Mutex::new(Vec::new()));
        let heard = stages.clone();
        let options = IndexOptions::new().progress(move |stage, done, total| {
            assert!(done <= total);
            heard.lock().unwrap().push(stage.to_owned());
            if stage == last { Err(Error::invalid("stop")) } else { Ok(()) }
        });
        assert_refused(table.create_index("vector", options), ErrorKind::InvalidInput, "stop");
        assert_eq!(stages.lock().unwrap().last().unwrap(), last);
        assert_eq!(folder.path().join("_indices").read_dir().map_or(0, Iterator::count), 0);
    }
    assert_eq!(table.dataset().unwrap().version(), Some(1));
}

#[test]
fn what_cannot_be_indexed_is_refused() {
    let ((_folder, table), options) = (table(rows(5..6)), IndexOptions::new);
    let invalid = ErrorKind::InvalidInput;
    assert_refused(table.create_index("vector", options()), invalid, "no vectors to index");
    assert_refused(table.create_index("id", options()), invalid, "lists of floats");
    table.append(stream(rows(6..7))).unwrap();
    for kind in KINDS {
        assert_eq!(
            table.create_index("vector", options().index_type(kind)).unwrap().recall,
            Some(1.0)
        );
        assert_eq!(ids(table.dataset().unwrap().search("vector", &vector(0)).k(1)), [6]);
    }
    assert_refused(table.drop_index("other"), invalid, "the table has [\"vector_idx\"]");
    let copy = RecordBatch::try_from_iter([("copy", rows(5..7)["vector"].clone())]).unwrap();
    table.add_columns(stream(copy)).unwrap();
    let taken = table.create_index("copy", options().name("vector_idx"));
    assert_refused(taken, ErrorKind::AlreadyExists, "another index");
}

#[test]
fn an_index_follows_its_column_through_a_rename_and_the_widest_one_serves() {
    let (_folder, table) = table(rows(0..200));
    table.create_index("vector", IndexOptions::new().name("a")).unwrap();
    table.append(stream(rows(200..300))).unwrap();
    table.rename_column("vector", "was \"here\"").unwrap();
    assert_eq!(table.extend_index("a", IndexOptions::new()).unwrap().rows_indexed, 300);
    table.rename_column("was \"here\"", "vector").unwrap();
    table.append(stream(rows(300..350))).unwrap();
    assert!(plan(&table, |search| search).contains("300 rows through the index a,"));
    table.create_index("vector", IndexOptions::new().name("b")).unwrap();
    assert!(plan(&table, |search| search).contains("350 rows through the index b,"));
    assert_finds(&table.dataset().unwrap(), |search| search, Metric::L2, 0..350);
}

#[test]
fn an_index_in_the_legacy_file_format_is_left_aside() {
    let (folder, table) = table(rows(0..100));
    table.create_index("vector", IndexOptions::new().metric(Metric::Dot)).unwrap();
    let path = index_file(folder.path(), "index.idx");
    let file = std::fs::read(&path).unwrap();
    std::fs::write(path, [&file[..file.len() - 8], b"\0\0\x02\0LANC"].concat()).unwrap();
    assert_eq!(plan(&table, |search| search), "by dot: 100 rows exactly");
    assert_finds(&table.dataset().unwrap(), |search| search, Metric::Dot, 0..100);

    let verified = OpenOptions::new().verify(folder.path()).unwrap();
    assert_eq!((verified.tables, verified.problems.len()), (1, 0));
}
