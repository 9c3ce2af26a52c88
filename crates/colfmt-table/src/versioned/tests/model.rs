//! Random operations on a table and on a map, which must agree at every version.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::*;

#[derive(Clone, Default)]
struct State {
    /// Other than `id`.
    columns: Vec<String>,
    rows: Content,
}

struct Model {
    rng: StdRng,
    store: TableStore,
    state: State,
    history: BTreeMap<u64, State>,
    tagged: BTreeSet<u64>,
    counter: i64,
}

impl Model {
    fn next(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    fn fresh_ids(&mut self) -> Vec<i64> {
        (0..self.rng.random_range(0..25)).map(|_| self.next()).collect()
    }

    fn some_ids(&mut self) -> Vec<i64> {
        let share = *[0.0, 0.1, 0.5, 1.0].choose(&mut self.rng).unwrap();
        let mut ids: Vec<i64> = self.state.rows.keys().copied().collect();
        ids.retain(|_| self.rng.random_bool(share));
        ids.shuffle(&mut self.rng);
        ids
    }

    fn some_columns(&mut self) -> Vec<String> {
        let mut columns = self.state.columns.clone();
        columns.retain(|_| self.rng.random_bool(0.8));
        columns.shuffle(&mut self.rng);
        columns
    }

    /// Random values for these rows and columns, which the map takes at once.
    fn assign(&mut self, ids: &[i64], columns: &[String]) -> RecordBatch {
        let blank = self.state.columns.iter().map(|name| (name.clone(), None));
        for &id in ids {
            let row = || blank.clone().chain([("id".to_owned(), Some(id))]).collect();
            self.state.rows.entry(id).or_insert_with(row);
        }
        let mut arrays = vec![("id", integers(ids.iter().copied()))];
        for name in columns {
            let values = ids.iter().map(|id| {
                let value = self.rng.random_bool(0.9).then(|| self.rng.random_range(0..100));
                self.state.rows.get_mut(id).unwrap().insert(name.clone(), value);
                value
            });
            arrays.push((name, Arc::new(values.collect::<Int64Array>())));
        }
        batch(arrays)
    }

    fn new_column(&mut self) -> String {
        let name = format!("c{}", self.next());
        self.state.columns.push(name.clone());
        self.state.rows.values_mut().for_each(|row| _ = row.insert(name.clone(), None));
        name
    }

    fn change_rows(&mut self) -> Result<()> {
        let (ids, columns, store) = (self.some_ids(), self.some_columns(), self.store.clone());
        let listed: String = ids.iter().map(|id| format!(", {id}")).collect();
        let (chosen, count) = (filter(&format!("id IN (-1{listed})")), ids.len() as u64);
        let fresh = self.fresh_ids();
        match (self.rng.random_range(0..5), columns.first()) {
            (0, _) => {
                ids.iter().for_each(|id| _ = self.state.rows.remove(id));
                assert_eq!(store.delete_rows(&chosen)?.rows_deleted, count);
            }
            (1, Some(name)) => {
                for id in &ids {
                    self.state.rows.get_mut(id).unwrap().insert(name.clone(), Some(-7));
                }
                assert_eq!(
                    store.update_rows(&set(&format!("{name} = -7")), &chosen)?.rows_updated,
                    count
                );
            }
            (2, _) => {
                let rows = self.assign(&[&fresh[..], &ids].concat(), &columns);
                let change = store.upsert(stream(rows), &["id"])?;
                assert_eq!((change.rows_added, change.rows_updated), (fresh.len() as u64, count));
            }
            _ => _ = write(&store, self.assign(&fresh, &columns), WriteMode::Append)?,
        }
        Ok(())
    }

    fn change_columns(&mut self) -> Result<u64> {
        let store = self.store.clone();
        match (self.rng.random_range(0..6), self.some_columns().pop()) {
            (0 | 1, Some(name)) => {
                self.state.columns.retain(|column| *column != name);
                self.state.rows.values_mut().for_each(|row| _ = row.remove(&name));
                store.drop_columns(&[&name])
            }
            (2, Some(old)) => {
                let new = self.new_column();
                self.state.columns.retain(|column| *column != old);
                for row in self.state.rows.values_mut() {
                    let value = row.remove(&old).unwrap();
                    row.insert(new.clone(), value);
                }
                store.rename_column(&old, &new)
            }
            (3, _) => {
                let ids: Vec<i64> = column(&latest(&store), "id").into_iter().flatten().collect();
                let name = self.new_column();
                store.add_columns_by_position(
                    stream(self.assign(&ids, &[name]).project(&[1])?),
                    &Version::Latest,
                )
            }
            (4, _) => {
                let name = self.new_column();
                self.state
                    .rows
                    .iter_mut()
                    .for_each(|(id, row)| _ = row.insert(name.clone(), Some(-id)));
                store.add_computed_columns(&["id"], &<_>::default(), |rows| {
                    let ids = rows["id"].as_primitive::<Int64Type>().values();
                    Ok(batch([(name.as_str(), integers(ids.iter().map(|id| -id)))]))
                })
            }
            _ => {
                let (ids, name) = (self.some_ids(), self.new_column());
                store.add_columns_by_key(stream(self.assign(&ids, &[name])), &["id"])
            }
        }
    }

    fn overwrite(&mut self) -> Result<CommitSummary> {
        self.state = State::default();
        let (ids, columns) = (self.fresh_ids(), [self.new_column(), self.new_column()]);
        let rows = self.assign(&ids, &columns);
        write(&self.store, rows, WriteMode::Overwrite)
    }

    fn step(&mut self) -> Result<()> {
        let any_version = *self.history.keys().choose(&mut self.rng).unwrap();
        match self.rng.random_range(0..30) {
            0 => _ = self.overwrite()?,
            1 | 2 => {
                self.state = self.history[&any_version].clone();
                self.store.restore(&any_version.into())?;
            }
            3 if self.tagged.insert(any_version) => {
                self.store.tag(&format!("v{any_version}"), &any_version.into())?;
            }
            4 => {
                let newest = latest(&self.store).version();
                self.history
                    .retain(|version, _| *version == newest || self.tagged.contains(version));
                self.store.cleanup(Duration::ZERO, Duration::ZERO)?;
            }
            5..8 => _ = self.store.compact(&CompactOptions::new())?,
            8..14 => _ = self.change_columns()?,
            _ => self.change_rows()?,
        }
        Ok(())
    }
}

#[test]
fn random_operations_leave_every_version_as_a_map_would() {
    for seed in 0..12 {
        let ((_temporary, store), rng) = (scratch(), StdRng::seed_from_u64(seed));
        let (state, history, tagged, counter) = Default::default();
        let mut model = Model { rng, store, state, history, tagged, counter };
        model.overwrite().unwrap();
        for step in 0..50 {
            let version = latest(&model.store);
            assert_eq!(content(&version), model.state.rows, "seed {seed}, step {step}");
            model.history.insert(version.version(), model.state.clone());
            model.step().unwrap_or_else(|error| panic!("seed {seed}, step {step}: {error}"));
        }
        model.history.insert(latest(&model.store).version(), model.state.clone());
        let logged =
            model.store.log().unwrap().into_iter().map(|entry| (entry.version, entry.rows));
        let expected =
            model.history.iter().map(|(&number, state)| (number, state.rows.len() as u64));
        assert!(logged.eq(expected), "seed {seed}");
        for (&number, state) in &model.history {
            let version = model.store.snapshot(&number.into()).unwrap();
            assert_eq!(content(&version), state.rows, "seed {seed}, version {number}");
        }
    }
}
