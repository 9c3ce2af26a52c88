//! Random histories of a linked table and of its source, against a model of both.

use rand::prelude::*;

use super::linked::{force, link, refresh, remove, save};
use super::*;

/// A file of the source is known by its number, which gives its partition and its ids.
type File = i64;

const ROWS: i64 = 6;
/// The ids of appended rows start here.
const APPENDED: i64 = 10_000;

fn part(file: File) -> i64 {
    file % 3
}

fn name(file: File) -> String {
    format!("part={}/{file:03}.parquet", part(file))
}

fn ids(file: File) -> Range<i64> {
    file * ROWS..(file + 1) * ROWS
}

#[derive(Clone, Default)]
struct Model {
    rows: Content,
    /// The files that the source had at the last refresh.
    listed: BTreeSet<File>,
    /// The files that went with excluded rows, and for which no refresh was forced yet.
    missed: BTreeSet<File>,
    /// The ids that the table has deleted, updated or copied, and so must not come in again.
    excluded: BTreeSet<i64>,
    /// Whether it has the column `extra`, and the files that have values of it.
    with_extra: Option<BTreeSet<File>>,
}

impl Model {
    fn add_row(&mut self, id: i64, part: Option<i64>) {
        let cells = [("id", Some(id)), ("score", Some(id * 10)), ("part", part)];
        let extra = self.with_extra.iter().map(|_| ("extra", None));
        self.rows.insert(id, cells.into_iter().chain(extra).map(|(k, v)| (k.into(), v)).collect());
    }

    fn linked_ids(&self, file: File) -> Vec<i64> {
        ids(file).filter(|id| !self.excluded.contains(id)).collect()
    }

    fn present(&self, ids: Range<i64>) -> Vec<i64> {
        self.rows.range(ids).map(|(id, _)| *id).collect()
    }

    /// Follows the `source`, and returns whether that needs force.
    fn refresh(&mut self, source: &BTreeSet<File>) -> bool {
        let (gone, new) = (&self.listed - source, source - &self.listed);
        let is_edited = |file: File| {
            self.linked_ids(file).len() < ROWS as usize
                || self.with_extra.iter().any(|files| files.contains(&file))
        };
        let appears_in = |file: File| {
            new.iter().any(|&it| part(it) == part(file) && !self.linked_ids(it).is_empty())
        };
        let stays = |it: File| self.listed.contains(&it) || self.linked_ids(it).is_empty();
        let is_emptied = |file: File| !source.iter().any(|&it| part(it) == part(file) && stays(it));
        let (restored, mut missed): (BTreeSet<File>, _) = (self.missed.difference(source))
            .partition(|&&file| appears_in(file) && is_emptied(file));
        let needs_force =
            !restored.is_empty() || gone.iter().any(|&file| is_edited(file) && appears_in(file));
        let has_excluded = |file: File| self.linked_ids(file).len() < ROWS as usize;
        missed.extend(gone.iter().filter(|&&file| has_excluded(file) && !appears_in(file)));
        self.missed = missed;
        for file in gone {
            self.linked_ids(file).iter().for_each(|id| _ = self.rows.remove(id));
            self.with_extra.iter_mut().for_each(|files| _ = files.remove(&file));
        }
        for file in new {
            self.linked_ids(file).into_iter().for_each(|id| self.add_row(id, Some(part(file))));
        }
        self.listed.clone_from(source);
        needs_force
    }

    /// Makes a random change to the table and to itself.
    fn edit(&mut self, store: &TableStore, step: i64, rng: &mut StdRng) {
        let first = rng.random_range(0..12 * ROWS);
        let range = first..first + rng.random_range(1..2 * ROWS);
        let between = filter(&format!("id >= {} AND id < {}", range.start, range.end));
        match rng.random_range(0..12) {
            0..3 => {
                store.delete_rows(&between).unwrap();
                self.excluded.extend(self.present(range.clone()));
                self.rows.retain(|id, _| !range.contains(id));
            }
            3..5 => {
                store.update_rows(&set("score = score + 1"), &between).unwrap();
                self.excluded.extend(self.present(range.clone()));
                for (_, row) in self.rows.range_mut(range) {
                    *row.get_mut("score").unwrap() = row["score"].map(|score| score + 1);
                }
            }
            5 => {
                let id = APPENDED + step;
                write(store, scored(id..id + 1), WriteMode::Append).unwrap();
                self.add_row(id, None);
            }
            6..8 if self.with_extra.take().is_some() => {
                store.drop_columns(&["extra"]).unwrap();
                self.rows.values_mut().for_each(|row| _ = row.remove("extra"));
            }
            6..8 => {
                let columns = colfmt_expr::parse_select("score + part AS extra").unwrap();
                store.add_expression_columns(&columns, &<_>::default()).unwrap();
                self.with_extra = Some(self.listed.clone());
                for row in self.rows.values_mut() {
                    row.insert("extra".into(), row["score"].zip(row["part"]).map(|(a, b)| a + b));
                }
            }
            8 => {
                store.materialize().unwrap();
                self.excluded.extend(self.present(0..APPENDED));
            }
            _ => drop(store.compact(&CompactOptions::new()).unwrap()),
        }
    }
}

#[test]
fn a_linked_table_follows_its_model() {
    let mut forced = 0;
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (_temporary, store) = scratch();
        let mut source = BTreeSet::from([0, 1, 2, 3]);
        source.iter().for_each(|&file| save(&store, &name(file), &scored(ids(file))));
        link(&store);
        let mut model = Model::default();
        model.refresh(&source);
        let mut tagged = vec![(store.tag("t0", &Version::Latest).unwrap(), model.clone())];
        for step in 1..40 {
            let choice = rng.random_range(0..10);
            match choice {
                0..5 => model.edit(&store, step, rng),
                5..8 => {
                    // The first file stays, so that the source is never empty.
                    for file in (0..3).map(|_| rng.random_range(1..12)) {
                        match source.insert(file) {
                            true => save(&store, &name(file), &scored(ids(file))),
                            false => _ = (source.remove(&file), remove(&store, &name(file))),
                        }
                    }
                }
                8 => {
                    let (version, then) = tagged.choose(rng).unwrap();
                    store.restore(&(*version).into()).unwrap();
                    model = then.clone();
                }
                _ => drop(store.cleanup(Duration::ZERO, Duration::ZERO).unwrap()),
            }
            if model.refresh(&source) {
                assert_fails(refresh(&store), ErrorKind::InvalidInput, "was rewritten");
                force(&store);
                forced += 1;
            } else {
                refresh(&store).unwrap_or_else(|error| panic!("seed {seed}, step {step}: {error}"));
            }
            assert_eq!(content(&latest(&store)), model.rows, "seed {seed}, step {step}: {choice}");
            if rng.random_ratio(1, 4) {
                tagged.push((
                    store.tag(&format!("t{step}"), &Version::Latest).unwrap(),
                    model.clone(),
                ));
            }
        }
    }
    assert!(forced > 10, "only {forced} refreshes met a rewritten file");
}
