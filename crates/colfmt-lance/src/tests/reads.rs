//! What a random row costs.

use std::io;
use std::sync::Mutex;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::*;
use rand::prelude::*;

use super::*;

const ROWS: usize = 5000;

/// Notes the size of every read.
#[derive(Clone)]
pub struct Watched {
    bytes: Bytes,
    is_remote: bool,
    reads: Arc<Mutex<Vec<usize>>>,
}

impl Watched {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, is_remote: false, reads: Arc::default() }
    }

    /// The reads since the last call.
    pub fn reads(&self) -> Vec<usize> {
        std::mem::take(&mut self.reads.lock().unwrap())
    }
}

impl Source for Watched {
    fn name(&self) -> &str {
        "watched.lance"
    }

    fn size(&self) -> io::Result<u64> {
        self.bytes.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.reads.lock().unwrap().push(out.len());
        self.bytes.read_at(offset, out)
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

/// The reads for the first row that is taken from a fresh file, and for another one.
fn cost(column: impl Array + 'static) -> [Vec<usize>; 2] {
    let rows = batch([("c", Arc::new(column) as _)]);
    let source = Watched::new(write(&rows));
    let file = open(source.clone()).unwrap();
    source.reads();
    [rows.num_rows() / 2 + 1, rows.num_rows() / 2 + 3].map(|row| {
        assert_holds(&file, &rows, &Selection::from_rows(rows.num_rows(), [row]), 1);
        source.reads()
    })
}

fn noise(length: usize, seed: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed as u64).fill_bytes(&mut bytes);
    bytes
}

fn vectors(has_nulls: bool) -> FixedSizeListArray {
    let vector =
        |row: usize| (!has_nulls || !row.is_multiple_of(10)).then(|| vec![Some(row as f32); 96]);
    FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>((0..ROWS).map(vector), 96)
}

#[test]
fn a_wide_row_of_a_fixed_width_is_one_read_of_just_its_bytes() {
    assert_eq!(cost(vectors(false)), [[384], [384]]);
    assert_eq!(cost(vectors(true)), [[385], [385]]);
}

#[test]
fn a_wide_row_of_a_variable_width_is_two_reads_and_then_one() {
    for (rows, length) in [(ROWS, 500), (10, 300_000)] {
        let [first, later] =
            cost(BinaryArray::from_iter_values((0..rows).map(|row| noise(length, row))));
        assert!(
            matches!(first[..], [index, row] if index <= 4100 && row == length + 4),
            "{first:?}"
        );
        assert_eq!(later, [length + 4]);
    }
}

#[test]
fn a_narrow_row_is_one_chunk_once_the_page_is_known() {
    let number = |row: usize| (row * 7919 % 100_003) as i32;
    let list = |row| Some(vec![Some(number(row)); row % 3]);
    let costs = [
        cost((0..ROWS).map(|row| (row % 10 > 0).then(|| number(row))).collect::<Int32Array>()),
        cost(StringArray::from_iter_values((0..ROWS).map(|row| format!("name {}", number(row))))),
        cost(StringArray::from_iter_values(
            (0..ROWS).map(|row| format!("kind {}", number(row) % 9)),
        )),
        cost(ListArray::from_iter_primitive::<Int32Type, _, _>((0..ROWS).map(list))),
    ];
    for [first, later] in costs {
        assert!(first.len() <= 3, "{first:?}");
        assert!(matches!(later[..], [chunk] if chunk <= 5000), "{later:?}");
    }
}

#[test]
fn a_remote_file_gives_the_same_rows_in_merged_requests() {
    let rng = &mut StdRng::seed_from_u64(1);
    let images = BinaryArray::from_iter_values((0..ROWS).map(|row| noise(row % 700, row)));
    let numbers = Int64Array::from_iter_values((0..ROWS).map(|_| rng.random()));
    let rows = batch([
        ("n", Arc::new(numbers) as _),
        ("v", Arc::new(vectors(false)) as _),
        ("i", Arc::new(images) as _),
    ]);
    let source = Watched {
        is_remote: true,
        ..Watched::new(try_write(&rows, FileVersion::V2_2, 100_000).unwrap())
    };
    let file = open(source.clone()).unwrap();
    assert_eq!(source.reads().len(), 1);
    assert_holds(&file, &rows, &Selection::from_rows(ROWS, (1000..1200).step_by(2)), 64);
    assert!(source.reads().len() <= 8);
    assert_holds(&file, &rows, &Selection::all(ROWS), 999);
}
