//! Two tables go through the same random changes, and only one of them has indexes.

use colfmt::filter::Expr;
use colfmt::table::RefreshOptions;

use super::*;

const TESTS: &[&str] = &[
    "n = 3",
    "n IN (1, 7, NULL)",
    "n BETWEEN 4 AND 9",
    "n IS NULL",
    "n % 2 = 0",
    "n IS DISTINCT FROM 5",
    "n < point.x",
    "f = 0",
    "f = 'NaN'",
    "f > 1",
    "f <= -0.0",
    "isnan(f)",
    "word = 'ko'",
    "word = ''",
    "word >= 'ab'",
    "word LIKE '%b'",
    "lower(word) = 'b'",
    "coalesce(word, 'a') = 'a'",
    "point.x = 2",
    "point.x IS NULL",
    "point IS NULL",
    "list_contains(tags, 'a')",
    "list_contains(tags, NULL)",
    "array_has_any(tags, ['ko', NULL, 'x'])",
    "array_has_any(['B'], tags)",
    "array_has_all(tags, ['a', 'B', 'a'])",
    "array_has_all(tags, [])",
    "array_has_all(['a', 'B'], tags)",
    "array_has_any(tags, ['é']) IS NULL",
    "array_has_any(tags[1:1], ['a'])",
    "tags IS NULL",
    "id < 90",
];

fn random_filter(rng: &mut StdRng, depth: usize) -> String {
    match rng.random_range(0..if depth == 0 { 1 } else { 5 }) {
        0 | 1 => TESTS.choose(rng).unwrap().to_string(),
        2 => format!("NOT ({})", random_filter(rng, depth - 1)),
        kind => {
            let [left, right] = [(); 2].map(|()| random_filter(rng, depth - 1));
            format!("({left}) {} ({right})", if kind == 3 { "AND" } else { "OR" })
        }
    }
}

struct Twins {
    folder: TempDir,
    /// The one with indexes first.
    tables: [Table; 2],
    next_id: i64,
    /// Versions of the two that have the same rows.
    versions: Vec<[u64; 2]>,
}

impl Twins {
    fn new(is_linked: bool) -> Self {
        let folder = tempdir().unwrap();
        let shards = folder.path().join("shards");
        std::fs::create_dir(&shards).unwrap();
        write_shard(&shards.join("0.parquet"), 0..60);
        let tables = ["indexed.lance", "plain.lance"].map(|name| match is_linked {
            true => Table::link(folder.path().join(name), &shards).unwrap(),
            false => Table::create(folder.path().join(name), stream(rows(0..60))).unwrap(),
        });
        Self { folder, tables, next_id: 60, versions: Vec::new() }
    }

    fn new_ids(&mut self) -> Range<i64> {
        self.next_id += 30;
        self.next_id - 30..self.next_id
    }

    /// Both give the same outcome.
    fn change<T: PartialEq + std::fmt::Debug>(&self, change: impl Fn(&Table) -> colfmt::Result<T>) {
        let [indexed, plain] = self.tables.each_ref().map(|it| change(it).map_err(|e| e.kind()));
        assert_eq!(indexed, plain);
    }

    fn create_index(&self, column: &str, rng: &mut StdRng) {
        let kind = if column == "tags" { LabelList } else { *[BTree, Bitmap].choose(rng).unwrap() };
        // A column may have several indexes, also from before it was renamed.
        let options = IndexOptions::new().index_type(kind).name(rng.random::<u32>().to_string());
        self.tables[0].create_index(column, options).unwrap();
    }

    fn step(&mut self, rng: &mut StdRng) {
        let some = filter(&format!("({}) AND id % 3 = 0", random_filter(rng, 1)));
        match rng.random_range(0..13) {
            0 => {
                let ids = self.new_ids();
                self.change(|it| it.append(stream(rows(ids.clone()))).map(drop));
            }
            1 => self.change(|it| Ok(it.delete(some.clone())?.rows_deleted)),
            2 => {
                let values = "n = 3, f = -0.0, word = NULL, tags = ['ko']";
                self.change(|it| Ok(it.update(values, some.clone())?.rows_updated));
            }
            3 => {
                let first = rng.random_range(0..self.next_id - 10);
                let new = || stream(rows(first..first + 10));
                self.change(|it| Ok(it.upsert(new(), ["id"])?.rows_updated));
            }
            4 => {
                let options = CompactOptions::new().purge(rng.random());
                self.change(|it| it.compact_with(options.clone()).map(drop));
            }
            5 => {
                for index in self.tables[0].indexes().unwrap() {
                    let extended = self.tables[0].extend_index(&index.name, IndexOptions::new());
                    assert_eq!(extended.unwrap().rows_unindexed, 0);
                }
            }
            6 => self.create_index(COLUMNS.choose(rng).unwrap(), rng),
            7 => {
                let value: Expr = "7".parse().unwrap();
                self.change(|it| {
                    Ok(it
                        .backfill(<_>::default())
                        .fill_column_by_expression("n", &value)?
                        .rows_updated)
                });
            }
            8 => {
                let to = [DataType::Int64, DataType::Int32].choose(rng).unwrap().clone();
                self.change(|it| it.cast_column("n", &to).map(drop));
            }
            9 => {
                for [old, new] in [["point.x", "z"], ["point.y", "x"], ["point.z", "y"]] {
                    self.change(|it| it.rename_column(old, new).map(drop));
                }
            }
            10 => {
                let versions = self.versions.choose(rng).unwrap();
                for (table, &old) in self.tables.iter().zip(versions) {
                    table.restore(old).unwrap();
                }
            }
            11 => {
                let ids = self.new_ids();
                write_shard(&self.folder.path().join(format!("shards/{}.parquet", ids.start)), ids);
                self.change(|it| {
                    Ok(it.refresh_with(RefreshOptions::new().force(true))?.rows_added)
                });
            }
            _ => self.change(|it| Ok(it.materialize()?.rows_copied)),
        }
    }

    /// Says how many of the filters went through an index.
    fn compare(&mut self, rng: &mut StdRng) -> usize {
        let [indexed, plain] = self.tables.each_ref().map(|it| it.dataset().unwrap());
        self.versions
            .push(self.tables.each_ref().map(|it| it.log().unwrap().pop().unwrap().version));
        let mut used = 0;
        for _ in 0..FILTERS {
            let sql = random_filter(rng, 2);
            let (found, metrics) = find(&indexed, &sql);
            assert_eq!(found, find(&plain, &sql).0, "{sql}\n{metrics}");
            assert_eq!(indexed.scan().filter(filter(&sql)).count().unwrap(), found.len() as u64);
            used += usize::from(uses_index(&metrics));
        }
        used
    }
}

const COLUMNS: [&str; 6] = ["id", "n", "f", "word", "tags", "point.x"];
const FILTERS: usize = 6;
const STEPS: usize = 14;

fn write_shard(path: &Path, ids: Range<i64>) {
    let batch = rows(ids);
    let file = std::fs::File::create(path).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

#[test]
fn results_do_not_depend_on_indexes_whatever_happens_to_the_table() {
    for seed in 0..4 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut twins = Twins::new(seed % 2 == 1);
        COLUMNS.iter().for_each(|column| twins.create_index(column, rng));
        let mut used = twins.compare(rng);
        for _ in 0..STEPS {
            twins.step(rng);
            used += twins.compare(rng);
        }
        assert!(used > STEPS * FILTERS / 4, "seed {seed}: {used} filters used an index");
        let found = problems(&twins.folder.path().join("indexed.lance"));
        assert!(found.is_empty(), "seed {seed}: {found:?}");
    }
}

#[test]
fn every_test_and_its_negation_give_the_same_rows_through_each_type() {
    let plain = table(rows(0..200));
    let plain = plain.1.dataset().unwrap();
    for kind in [BTree, Bitmap] {
        let (_folder, table) = table(rows(0..200));
        COLUMNS
            .iter()
            .for_each(|&it| index(&table, it, if it == "tags" { LabelList } else { kind }));
        let indexed = table.dataset().unwrap();
        for sql in TESTS.iter().flat_map(|test| [test.to_string(), format!("NOT ({test})")]) {
            assert_eq!(find(&indexed, &sql).0, find(&plain, &sql).0, "{sql}");
        }
    }
}

#[test]
fn values_of_every_type_are_found() {
    let rng = &mut StdRng::seed_from_u64(0);
    let mut indexed = 0;
    for data_type in colfmt_testing::random::flat_types() {
        let field = Field::new("v", data_type.clone(), true);
        let values = colfmt_testing::random::array(rng, &field, 40);
        let batch = RecordBatch::try_from_iter([("id", rows(0..40)["id"].clone()), ("v", values)]);
        let folder = tempdir().unwrap();
        let Ok(table) = Table::create(folder.path(), stream(batch.unwrap())) else { continue };
        let plain = table.dataset().unwrap();
        let stored = plain.take(&[0, 1, 2]).unwrap();
        for kind in [BTree, Bitmap] {
            if let Err(error) = table.create_index("v", IndexOptions::new().index_type(kind)) {
                assert!(matches!(data_type, DataType::Null | DataType::Interval(_)), "{error}");
                continue;
            }
            indexed += 1;
            let dataset = table.dataset().unwrap();
            // Random times may be out of range.
            let problems = problems(folder.path());
            assert!(problems.iter().all(|it| it.fault.to_string() == "value"), "{problems:?}");
            let values =
                (0..3).flat_map(|row| colfmt::filter::Literal::from_array(&stored["v"], row));
            for test in
                values.flat_map(|it| [colfmt::col("v").eq(it.clone()), colfmt::col("v").gt(it)])
            {
                let [found, expected] =
                    [&dataset, &plain].map(|it| try_ids(&it.scan().filter(test.clone())).ok());
                assert_eq!(found, expected, "{kind} of {data_type}: {test}");
            }
        }
    }
    assert!(indexed > 40, "{indexed}");
}
