//! An index follows its table, and no result depends on it.

use std::sync::Mutex;

use super::*;

fn live_ids(dataset: &Dataset) -> Vec<i64> {
    let batches = dataset.scan().columns(["id"]).batches().unwrap().map(Result::unwrap);
    batches.flat_map(|batch| batch["id"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

fn assert_searches(dataset: &Dataset, rng: &mut StdRng) {
    let live = live_ids(dataset);
    for mode in MODES {
        let words: Vec<_> =
            (0..rng.random_range(1..4)).map(|_| *WORDS.choose(rng).unwrap()).collect();
        let query = words.join(" ");
        let k = *[1, 10, 5000].choose(rng).unwrap();
        let lowest = rng.random_bool(0.5).then(|| *live.choose(rng).unwrap());
        let mut search = dataset.search_text("text", &query).matching(mode).k(k);
        if let Some(lowest) = lowest {
            search = search.filter(col("id").gt(lowest));
        }
        let mut expected = model(&live, &query, mode);
        expected.retain(|&(id, _)| Some(id) > lowest);
        let through_index = found(search.clone());
        assert_best(&through_index, expected, k);
        assert_eq!(through_index, found(search.exact(true)), "{mode} of {query:?}");
    }
}

#[test]
fn results_are_the_same_with_and_without_an_index_whatever_happens() {
    for seed in 0..4 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (folder, table) = table(rows(0..900));
        table.create_index("text", full_text().positions(seed % 2 == 0)).unwrap();
        let mut next = 900;
        for _ in 0..9 {
            let start = rng.random_range(0..next);
            match rng.random_range(0..6) {
                0 => {
                    table.delete(col("id").gt(start).and(col("id").lt(start + 150))).unwrap();
                }
                1 => drop(table.extend_index("text_idx", IndexOptions::new()).unwrap()),
                2 => drop(table.compact().unwrap()),
                _ => {
                    let end = next + rng.random_range(1..120);
                    table.append(stream(rows(next..end))).unwrap();
                    next = end;
                }
            }
            assert_searches(&table.dataset().unwrap(), rng);
        }
        assert_eq!(problems(folder.path()), [""; 0]);
    }
}

#[test]
fn a_low_memory_limit_makes_more_partitions_and_the_same_results() {
    let (folder, table) = table(rows(0..9000));
    let stages = Arc::new(Mutex::new(Vec::new()));
    let told = stages.clone();
    let options = full_text().positions(true).memory_limit(1).threads(3);
    let options = options.progress(move |stage, done, total| {
        told.lock().unwrap().extend((done == total).then(|| stage.to_owned()));
        Ok(())
    });
    assert_eq!(table.create_index("text", options).unwrap().rows_indexed, 9000);
    assert_eq!(stages.lock().unwrap()[0], "reading");
    assert!(index_files(folder.path()).len() > 7);
    let dataset = table.dataset().unwrap();
    assert_searches(&dataset, &mut StdRng::seed_from_u64(0));
    assert_eq!(ids(dataset.search_text("text", "w3 w8994 w8995")).len(), 2);
    assert_eq!(problems(folder.path()), [""; 0]);
}

#[test]
fn a_build_that_is_stopped_leaves_nothing() {
    let (folder, table) = table(rows(0..100));
    let stop = |stage: &str, _, _| match stage {
        "writing" => Err(colfmt::interrupt::interrupted()),
        _ => Ok(()),
    };
    assert_refused(
        table.create_index("text", full_text().progress(stop)),
        ErrorKind::Cancelled,
        "",
    );
    assert!(table.indexes().unwrap().is_empty());
    assert!(!folder.path().join("_indices").exists() || index_files(folder.path()).is_empty());
}

#[test]
fn an_open_dataset_reads_a_posting_list_once() {
    let (folder, table) = table(rows(0..500));
    table.create_index("text", full_text()).unwrap();
    let dataset = table.dataset().unwrap();
    let first = found(dataset.search_text("text", "owl fern"));
    index_files(folder.path()).iter().for_each(|path| std::fs::write(path, "").unwrap());
    assert_eq!(found(dataset.search_text("text", "fern owl")), first);
    assert!(dataset.search_text("text", "yak").run().is_err());
}
