//! The full shuffle, and file order.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use colfmt::write::Profile;
use colfmt::{Table, WriteOptions, Writer};
use colfmt_testing::cells::cells;
use colfmt_testing::random;
use parquet::data_type::FixedLenByteArrayType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rand::prelude::*;

use super::*;

/// Too little for the rows of these tests, which are then staged.
const SMALL: usize = 20_000;

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

fn stored(batch: &RecordBatch, options: WriteOptions) -> Bytes {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.finish().unwrap();
    file.into()
}

/// The batches of all ranks, step by step.
fn across_ranks(settings: &LoaderBuilder, ranks: usize, state: Option<&str>) -> Vec<Vec<Vec<i64>>> {
    (0..ranks).map(|rank| in_turns(&settings.clone().rank(rank, ranks), 2, state)).collect()
}

#[test]
fn the_order_depends_only_on_the_seed_the_epoch_and_the_count() {
    let folder = tempfile::tempdir().unwrap();
    let rows = shards(&[3000], 3000);
    let table =
        Table::create(folder.path().join("t.lance"), rows.scan().batches().unwrap()).unwrap();
    let all = rows.take(&Vec::from_iter(0..3000)).unwrap();
    let tuned = Dataset::open(stored(&all, WriteOptions::new().profile(Profile::RandomAccess)));
    let expected = epoch(&rows.loader().seed(5), 3);
    assert_ne!(expected, epoch(&rows.loader().seed(5), 4));
    assert_ne!(expected, epoch(&rows.loader().seed(6), 3));
    for dataset in [shards(&[1000, 1, 1999], 170), table.dataset().unwrap(), tuned.unwrap()] {
        for (limit, threads) in [(1, 1), (SMALL, 3), (1 << 30, 2)] {
            let settings = dataset.loader().seed(5).memory_limit(limit).threads(threads);
            assert_eq!(
                epoch(&settings.scratch(folder.path()), 3),
                expected,
                "{dataset:?}, {limit}"
            );
        }
    }
    let settings = rows.loader().seed(5).memory_limit(SMALL).scratch(folder.path());
    assert_eq!(in_turns(&settings, 3, None), epoch(&settings, 0));
}

#[test]
fn staged_rows_of_any_type_are_the_datasets() {
    let scratch = tempfile::tempdir().unwrap();
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let fields =
            (0..4).map(|depth| random::field(&mut rng, &format!("c{depth}"), depth)).collect();
        let values = random::batch(&mut rng, fields, 600);
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..600));
        let named = values.schema_ref().fields().iter().map(|field| field.name().as_str());
        let columns = named.zip(values.columns().iter().cloned()).chain([("id", ids)]);
        let batch = RecordBatch::try_from_iter_with_nullable(
            columns.map(|(name, array)| (name, array, true)),
        )
        .unwrap();
        let file = stored(&batch, WriteOptions::new().row_group_rows(250));
        let dataset = Dataset::open([file.clone(), file]).unwrap();
        let settings = dataset.loader().batch_size(50).memory_limit(1000).scratch(scratch.path());
        let mut loader = settings.build().unwrap();
        for batch in loader.batches().unwrap().map(Result::unwrap) {
            let rows: Vec<u64> = ids_in(&batch).into_iter().map(|id| id as u64).collect();
            let expected = dataset.take(&rows).unwrap();
            for (found, expected) in batch.columns().iter().zip(expected.columns()) {
                assert_eq!(cells(found), cells(expected), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_staged_dictionary_gives_each_value_one_key() {
    let file = |ids: Range<i64>, names: [&str; 2]| {
        let labels: DictionaryArray<types::Int8Type> =
            ids.clone().map(|id| names[id as usize % 2]).collect();
        bare_row_group(&with_ids(ids, labels), true)
    };
    let dataset =
        Dataset::open([file(0..3000, ["cat", "dog"]), file(3000..6000, ["dog", "eel"])]).unwrap();
    let mut loader = dataset.loader().memory_limit(SMALL).build().unwrap();
    for batch in loader.batches().unwrap().map(Result::unwrap) {
        let keys = batch["value"].as_any_dictionary().normalized_keys();
        let expected = ids_in(&batch).into_iter().map(|id| (id % 2 + id / 3000) as usize);
        assert!(expected.eq(keys));
    }
}

#[test]
fn staging_is_shared_private_and_removed() {
    let folder = tempfile::tempdir().unwrap();
    let scratch = folder.path().join("scratch");
    save(
        folder.path(),
        "t.parquet",
        bare_row_group(&with_ids(0..5000, Int8Array::from(vec![1; 5000])), false),
    );
    let dataset = Dataset::open(folder.path().join("t.parquet")).unwrap();
    let settings = dataset.loader().memory_limit(SMALL).scratch(&scratch);
    let [mut first, mut second] =
        [0, 1].map(|rank| settings.clone().rank(rank, 2).build().unwrap());
    let mut reports = Vec::new();
    first.batches_with_progress(|done, all| reports.push((done, all))).unwrap();
    assert_eq!(reports.last(), Some(&(5000, 5000)));
    second.batches_with_progress(|_, _| panic!("staged twice")).unwrap();
    let staged = fs::read_dir(&scratch).unwrap().next().unwrap().unwrap();
    assert_eq!((entries(&scratch), staged.metadata().unwrap().mode() & 0o777), (1, 0o700));

    // What a loader that was killed leaves behind.
    let abandoned = scratch.join("colfmt-staging-0-0");
    fs::create_dir(&abandoned).unwrap();
    fs::set_permissions(&abandoned, staged.metadata().unwrap().permissions()).unwrap();
    drop((first, settings.build().unwrap()));
    assert_eq!((entries(&scratch), steps(&mut second).len()), (1, 39));
    drop(second);
    assert_eq!(entries(&scratch), 0);
}

#[test]
fn rows_that_the_disk_cannot_hold_are_refused_before_any_is_read() {
    let scratch = tempfile::tempdir().unwrap();
    // A million nulls take next to no room in a file, but each has a width of 1 GiB.
    let column = "message m { optional fixed_len_byte_array(1073741824) v; }";
    let schema = Arc::new(parse_message_type(column).unwrap());
    let properties = WriterProperties::builder()
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<FixedLenByteArrayType>()
        .write_batch(&[], Some(&vec![0; 1 << 20]), None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let dataset = Dataset::open(Bytes::from(file.into_inner().unwrap())).unwrap();
    let refusal = dataset.loader().scratch(scratch.path()).build().unwrap_err();
    assert_mentions(&refusal, &["MB are free", "`scratch`", "`shuffle(\"windows\")`"]);
    assert_eq!(entries(scratch.path()), 0);
}

#[test]
fn a_state_resumes_on_other_ranks_workers_and_batch_sizes() {
    let settings = shards(&[700, 301], 100).loader().seed(2).drop_last(false);
    for shuffle in [Shuffle::Full, Shuffle::None] {
        let settings = settings.clone().shuffle(shuffle);
        let order = epoch(&settings, 0).concat();
        assert_eq!(order.is_sorted(), shuffle == Shuffle::None);
        let mut first = settings.clone().batch_size(7).rank(1, 3).build().unwrap();
        assert_eq!(first.batches().unwrap().take(10).count(), 10);

        let other = settings.clone().batch_size(16).memory_limit(SMALL);
        let mut second = other.clone().rank(0, 2).build().unwrap();
        second.load_state(&first.state().unwrap()).unwrap();
        assert_eq!(second.step(), 210 / 32);
        assert_eq!(ids_in(&second.batches().unwrap().next().unwrap().unwrap()), order[210..226]);

        let ranks = across_ranks(&other, 5, Some(&second.state().unwrap()));
        assert!(ranks.iter().all(|steps| steps.len() == ranks[0].len()));
        assert_eq!(sorted(&ranks.concat()), sorted(&[order[242..].to_vec()]));
    }
}

#[test]
fn without_dropping_every_row_comes_once_in_any_order() {
    for shuffle in [Shuffle::Full, Shuffle::Windows, Shuffle::None] {
        for (rows, ranks) in [(50, 1), (1000, 3), (193, 3)] {
            let settings = shards(&[rows], 100).loader().shuffle(shuffle).drop_last(false);
            let all = across_ranks(&settings.memory_limit(SMALL), ranks, None);
            assert!(sorted(&all.concat()).into_iter().eq(0..rows), "{shuffle}, {rows} rows");
        }
    }
}

#[test]
fn a_finished_pass_moves_on_and_a_state_shortens_one() {
    let settings = shards(&[500], 100).loader();
    let mut loader = settings.build().unwrap();
    assert_eq!(loader.batches().unwrap().take(5).count(), 5);
    assert_eq!(loader.epoch(), 0);
    loader.load_state(&loader.state().unwrap()).unwrap();
    assert_eq!(steps(&mut loader), epoch(&settings, 0)[5..]);
    assert_eq!((loader.epoch(), loader.step()), (1, 0));
    assert_eq!(steps(&mut loader), epoch(&settings, 1));
}

#[test]
fn a_split_divides_the_rows_and_restricts_a_loader() {
    let dataset = shards(&[600, 401], 100);
    let sets = dataset.random_split(&[0.9, 0.0, 0.1], 4).unwrap();
    assert_eq!(Vec::from_iter(sets.iter().map(Vec::len)), [901, 0, 100]);
    let ids = |set: &[u64]| Vec::from_iter(set.iter().map(|&row| row as i64));
    assert!(sorted(&[ids(&sets.concat())]).into_iter().eq(0..1001));
    assert_ne!(sets, dataset.random_split(&[0.9, 0.0, 0.1], 5).unwrap());
    let settings = dataset.loader().drop_last(false).rows(&sets[2]).memory_limit(1000);
    assert_eq!(sorted(&epoch(&settings, 0)), ids(&sets[2]));
    assert_mentions(&dataset.loader().rows(&[3, 1, 3]).build().unwrap_err(), &["row 3", "twice"]);
    assert_mentions(&dataset.loader().rows(&[1001]).build().unwrap_err(), &["out of range"]);
    assert_mentions(&dataset.random_split(&[0.9, 0.2], 0).unwrap_err(), &["add up to 1"]);
}

/// The order is promised for good. Above 65,536 rows it is computed in another way.
#[test]
fn a_stored_state_resumes_with_the_batches_that_followed_it() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/0.2.0");
    for (name, copies) in [("full-shuffle", 1), ("large-full-shuffle", 300)] {
        let file = folder.with_file_name("0.1.0").join("default.parquet");
        let settings = Dataset::open(vec![file; copies]).unwrap().loader().columns(["id"]).seed(11);
        let mut loader = settings.batch_size(4).rank(1, 2).build().unwrap();
        let stored =
            |extension| fs::read_to_string(folder.join(name).with_extension(extension)).unwrap();
        loader.load_state(&stored("json")).unwrap();
        assert_eq!(format!("{:?}\n", &steps(&mut loader)[..5]), stored("txt"));
    }
}
