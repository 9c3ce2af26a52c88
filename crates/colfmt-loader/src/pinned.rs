//! The order is promised for good. If a test here fails, the change is wrong, not the test.

use arrow_schema::DataType;
use colfmt_scan::layout_stats::{LeafLayout, RowGroupLayout, Seek};
use colfmt_scan::selection::Selection;

use super::LoaderOptions;
use super::row_groups::{Digest, RowGroup};
use super::windows::{Windows, WorkerId};

/// A group of ids and of `bytes` a row, of which the first `wanted` rows are.
fn group(rows: usize, wanted: usize, bytes: u64, data_type: DataType, seek: Seek) -> RowGroup {
    let count = rows as u64;
    let is_parquet = seek != Seek::Row;
    let leaf = |data_type, bytes: u64| LeafLayout {
        data_type,
        values: Some(count),
        stored_bytes: count * bytes / 2,
        uncompressed_bytes: is_parquet.then_some(count * bytes),
        string_bytes: (seek == Seek::Index).then_some(count * bytes * 3),
        dictionary_bytes: if is_parquet { count / 2 } else { 0 },
        pages: (seek == Seek::Index).then_some((40, 3)),
        seek,
        has_blobs: bytes == 0,
    };
    let leaves = vec![leaf(DataType::Int64, 8), leaf(data_type, bytes)];
    RowGroup::new(
        0,
        RowGroupLayout { rows: 0..rows, leaves },
        Selection::all(rows).window(0..wanted),
    )
}

/// The group and the row of all that comes out of each window.
fn windows(
    groups: &[RowGroup],
    options: &LoaderOptions,
    worker_id: WorkerId,
) -> impl Iterator<Item = Vec<[usize; 2]>> {
    Windows::new(groups, options, 2, worker_id).map(|window| {
        let pieces = window.pieces.iter();
        let rows: Vec<_> = pieces.flat_map(|p| p.rows.clone().map(|row| [p.group, row])).collect();
        let mut order = vec![0; window.rows];
        window.shuffle(&mut order);
        order.into_iter().map(|row| rows[row as usize]).collect()
    })
}

#[test]
fn a_small_dataset_keeps_its_order() {
    let groups = [4, 5].map(|rows| group(rows, rows, 10, DataType::Utf8, Seek::Headers));
    let options = LoaderOptions {
        seed: 7,
        batch_size: 2,
        world_size: 1,
        memory_limit: 512 << 20,
        ..Default::default()
    };
    let order: Vec<_> =
        windows(&groups, &options, WorkerId { rank: 0, worker: 0, workers: 1 }).collect();
    assert_eq!(order, [[[1, 3], [1, 4], [0, 1], [0, 3], [1, 1], [0, 2], [1, 2], [1, 0]]]);
}

#[test]
fn datasets_above_the_limit_keep_their_order() {
    let options = LoaderOptions {
        seed: 7,
        batch_size: 48,
        world_size: 3,
        memory_limit: 64 << 20,
        ..Default::default()
    };
    let layouts = [
        (1, 4_000_000, 1000, DataType::FixedSizeBinary(1000), Seek::Headers),
        (5, 300_000, 2000, DataType::Binary, Seek::Pages),
        (900, 1000, 1500, DataType::Utf8, Seek::Headers),
        (7, 100_000, 900, DataType::Utf8, Seek::Index),
        (3, 1_000_000, 700, DataType::Utf8, Seek::Row),
        (3, 5000, 0, DataType::LargeBinary, Seek::Row),
    ];
    let hashes = layouts.map(|(count, rows, bytes, data_type, seek)| {
        let group = |at: usize| group(rows, rows - rows / (at + 3), bytes, data_type.clone(), seek);
        let groups = (0..count).map(group).collect::<Vec<_>>();
        let mut digest = Digest::default();
        let some =
            windows(&groups, &options, WorkerId { rank: 2, worker: 1, workers: 2 }).step_by(2);
        some.take(2).flatten().flatten().for_each(|number| digest.number(number as u64));
        digest.finish()
    });
    assert_eq!(
        hashes,
        [
            9803631618407229227,
            15442554444620312473,
            15560382060641616429,
            12772662772932345638,
            9284062334870433575,
            7821725637783497055
        ]
    );
}
