use std::collections::BTreeSet;

use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, SchemaRef};
use colfmt::{Table, WriteOptions, Writer};
use colfmt_testing::cells::{assert_same_rows, cells};
use colfmt_testing::random;
use rand::prelude::*;

use super::*;

#[test]
fn ranks_and_workers_take_equal_steps_and_no_row_twice() {
    for seed in 0..30 {
        let mut rng = StdRng::seed_from_u64(seed);
        let size = |rng: &mut StdRng| *[0, 1, 3, 70, 200].choose(rng).unwrap();
        let sizes: Vec<i64> = (0..rng.random_range(1..9)).map(|_| size(&mut rng)).collect();
        let dataset = shards(&sizes, *[7, 100, 5000].choose(&mut rng).unwrap());
        let every = *[1, 1, 2, 47].choose(&mut rng).unwrap();
        let wanted: Vec<i64> = (0..sizes.iter().sum()).step_by(every).collect();
        let (batch, ranks) = (rng.random_range(1..12), *[1, 2, 3, 13].choose(&mut rng).unwrap());
        let settings =
            (dataset.loader().shuffle(Shuffle::Windows).seed(seed).batch_size(batch).threads(2))
                .filter(col("id").is_in(wanted.iter().copied().chain([-1])))
                .memory_limit(*[1, 3000, 10_000, usize::MAX].choose(&mut rng).unwrap());

        let (workers, loader) = (rng.random_range(1..4), settings.clone().rank(0, ranks).build());
        let (loader, mut all) = (loader.unwrap(), Vec::new());
        assert_eq!(loader.len(), wanted.len() / (batch * ranks), "seed {seed}");
        for rank in 0..ranks {
            let steps = in_turns(&settings.clone().rank(rank, ranks), workers, None);
            assert_eq!(steps.len(), loader.len(), "seed {seed}");
            assert!(steps.iter().all(|step| step.len() == batch), "seed {seed}");
            all.extend(steps);
        }
        let seen = sorted(&all);
        assert!(seen.is_sorted_by(|a, b| a < b), "seed {seed}");
        assert!(seen.iter().all(|id| wanted.binary_search(id).is_ok()), "seed {seed}");
        assert_eq!(loader.dropped_rows() as usize, wanted.len() - seen.len(), "seed {seed}");
    }
}

#[test]
fn a_table_gives_its_live_rows_that_match() {
    let folder = tempfile::tempdir().unwrap();
    let rows = |ids: Range<i64>| Dataset::open(numbered(ids, 1000)).unwrap().scan().batches();
    let table = Table::create(folder.path().join("t.lance"), rows(0..3000).unwrap()).unwrap();
    table.append(rows(3000..4000).unwrap()).unwrap();
    table.delete(col("text").like("%3")).unwrap();
    let settings = table
        .dataset()
        .unwrap()
        .loader()
        .shuffle(Shuffle::Windows)
        .filter(col("id").gt(999))
        .batch_size(10);
    let rank = |rank| epoch(&settings.clone().memory_limit(30_000).rank(rank, 2), 0);
    let expected: Vec<i64> = (1000..4000).filter(|id| id % 10 != 3).collect();
    assert_eq!(sorted(&[rank(0), rank(1)].concat()), expected);
}

#[test]
fn rows_of_every_type_keep_their_values() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let field = random::field(&mut rng, "value", 2);
        let batch = with_ids(0..300, random::batch(&mut rng, vec![field], 300).column(0).clone());
        let path = folder.path().join(format!("{seed}.parquet"));
        let options = WriteOptions::new().row_group_rows(70);
        let mut writer = Writer::create(&path, batch.schema(), options).unwrap();
        writer.write(&batch).unwrap();
        writer.finish().unwrap();

        let dataset = Dataset::open(path).unwrap();
        let mut loader = dataset
            .loader()
            .shuffle(Shuffle::Windows)
            .batch_size(30)
            .memory_limit(20_000)
            .build()
            .unwrap();
        for got in loader.batches().unwrap().map(Result::unwrap) {
            let narrow = |schema: SchemaRef| schema.to_string().replace("y(Int32", "y(Int16");
            assert_eq!(
                narrow(got.schema()),
                narrow(dataset.schema().unwrap()),
                "but for wider keys"
            );
            got["value"].to_data().validate_full().unwrap();
            let rows: Vec<u64> = ids_in(&got).into_iter().map(|id| id as u64).collect();
            assert_same_rows(&dataset.take(&rows).unwrap(), &[got], &format!("seed {seed}"));
        }
    }
}

#[test]
fn partition_keys_and_missing_columns_are_filled_in() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "k=1/a.parquet", numbered(0..1, 9));
    save(folder.path(), "k=2/a.parquet", from_json(&[("id", "Int32")], r#"{"id": 1}"#));
    let settings =
        Dataset::open(folder.path()).unwrap().loader().shuffle(Shuffle::Windows).batch_size(2);
    let rows = json(settings.build().unwrap().batches().unwrap());
    assert!(rows.contains(r#"{"id":0,"text":"the text of row 0","k":1}"#), "{rows}");
    assert!(rows.contains(r#"{"id":1,"k":2}"#), "{rows}");
}

#[test]
fn a_dictionary_that_all_rows_share_keeps_its_codes() {
    let names: ArrayRef = Arc::new(StringArray::from(vec!["low", "middle", "high"]));
    let keys = Int8Array::from_iter_values((0..900).map(|id| (id % 3) as i8));
    let file = parquet(&with_ids(0..900, DictionaryArray::new(keys, names.clone())), 300);
    let mut loader =
        Dataset::open(file).unwrap().loader().shuffle(Shuffle::Windows).build().unwrap();
    for batch in loader.batches().unwrap().map(Result::unwrap) {
        let levels = batch["value"].as_any_dictionary();
        let codes: Vec<usize> = ids_in(&batch).iter().map(|id| *id as usize % 3).collect();
        assert_eq!((levels.values(), levels.normalized_keys()), (&names, codes));
        assert_eq!(levels.keys().data_type(), &DataType::Int8);
    }
}

#[test]
fn categories_may_together_outgrow_their_keys() {
    let words = |ids: Range<i64>| {
        let names = StringArray::from_iter_values(ids.map(|id| id.to_string()));
        DictionaryArray::new(Int8Array::from_iter_values(0..100), Arc::new(names))
    };
    let flat = |ids: Range<i64>| with_ids(ids.clone(), words(ids));
    let in_lists = |ids: Range<i64>| {
        let words = words(ids.clone());
        let item = Field::new_list_field(words.data_type().clone(), false).into();
        let lists =
            ListArray::new(item, OffsetBuffer::from_lengths([4; 25]), Arc::new(words), None);
        with_ids(ids.start / 4..ids.end / 4, lists)
    };
    let one_group = |batches: &[RecordBatch]| {
        let mut writer = ArrowWriter::try_new(Vec::new(), batches[0].schema(), None).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        Bytes::from(writer.into_inner().unwrap())
    };
    for rows_of in [&flat as &dyn Fn(_) -> _, &in_lists] {
        let batches: Vec<_> = (0..8).map(|at| rows_of(at * 100..at * 100 + 100)).collect();
        let expected: Vec<_> = batches.iter().flat_map(|batch| cells(&batch["value"])).collect();
        for (in_a_file, batch_size) in [(1, 50), (1, 200), (8, 50), (8, 200)] {
            let files: Vec<_> = batches.chunks(in_a_file).map(one_group).collect();
            let settings = Dataset::open(files)
                .unwrap()
                .loader()
                .shuffle(Shuffle::Windows)
                .batch_size(batch_size);
            let mut found = vec![String::new(); expected.len()];
            for batch in settings.build().unwrap().batches().unwrap().map(Result::unwrap) {
                let rows = ids_in(&batch).into_iter().zip(cells(&batch["value"]));
                rows.for_each(|(id, cell)| found[id as usize] = cell);
            }
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn seeds_and_epochs_change_the_order_and_threads_do_not() {
    let settings = shards(&[900, 50, 2000], 300)
        .loader()
        .shuffle(Shuffle::Windows)
        .batch_size(20)
        .memory_limit(40_000);
    let first = epoch(&settings, 0);
    for threads in [1, 2, 7] {
        assert_eq!(epoch(&settings.clone().threads(threads), 0), first);
    }
    let others = [epoch(&settings, 1), epoch(&settings.clone().seed(1), 0), first];
    let sets = others.iter().flatten().map(|step| BTreeSet::from_iter(step.clone()));
    assert_eq!(sets.collect::<BTreeSet<_>>().len(), 3 * 147);
}

#[test]
fn every_row_is_dropped_and_comes_first_about_equally_often() {
    let mut loader = shards(&[7, 3], 4)
        .loader()
        .shuffle(Shuffle::Windows)
        .batch_size(4)
        .threads(1)
        .build()
        .unwrap();
    let (mut kept, mut first) = ([0; 10], [0; 10]);
    for epoch in 0..1000 {
        loader.set_epoch(epoch);
        let ids = steps(&mut loader).concat();
        ids.iter().for_each(|&id| kept[id as usize] += 1);
        first[ids[0] as usize] += 1;
    }
    assert!(kept.iter().all(|times| (750..850).contains(times)), "{kept:?}");
    assert!(first.iter().all(|times| (65..135).contains(times)), "{first:?}");
}

#[test]
fn batches_mix_files_that_exceed_the_limit_on_every_rank() {
    let settings =
        shards(&[4000; 8], 4000).loader().shuffle(Shuffle::Windows).memory_limit(100_000);
    for (rank, ranks) in [(0, 1), (3, 4), (11, 16)] {
        let steps = epoch(&settings.clone().rank(rank, ranks), 0);
        let files = |step: &Vec<i64>| BTreeSet::from_iter(step.iter().map(|id| id / 4000)).len();
        let mean = steps.iter().map(files).sum::<usize>() as f64 / steps.len() as f64;
        assert!(mean > 2.5, "{mean} files in a batch of rank {rank}");
    }
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let settings = || shards(&[10], 10).loader().shuffle(Shuffle::Windows);
    let cases = [
        (settings().batch_size(0), "batch size"),
        (settings().rank(2, 2), "rank 2"),
        (settings().rank(0, 0), "world size"),
        (settings().memory_limit(0), "memory limit"),
        (settings().threads(0), "threads"),
        (settings().columns(["txet"]), "did you mean"),
    ];
    cases.iter().for_each(|(case, word)| assert_mentions(&case.build().unwrap_err(), &[word]));
    assert_mentions(&settings().build().unwrap().set_worker(1, 1).unwrap_err(), &["worker 1"]);
}
