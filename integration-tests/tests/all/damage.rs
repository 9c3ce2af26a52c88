//! Changed bytes in the metadata that only filters and `take` consult.

use std::sync::Arc;

use arrow_array::*;
use colfmt::{Bytes, Dataset, Error, Filter, Result};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::prelude::*;

const FILTERS: [&str; 4] =
    ["id = 77", "id > 30 AND word = 'w3'", "score < 2 OR word IS NULL", "word IN ('w1', 'zz')"];

/// Two row groups of several pages, with dictionaries, statistics, page indexes and Bloom filters.
fn indexed_file() -> Vec<u8> {
    let words = (0..100).map(|row| (row % 9 > 0).then(|| format!("w{}", row % 5)));
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..100))),
        ("word", Arc::new(StringArray::from_iter(words))),
        ("score", Arc::new(Float32Array::from_iter_values((0..100).map(|row| (row / 9) as f32)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(50))
        .set_write_batch_size(20)
        .set_data_page_row_count_limit(20)
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_max_ndv(20);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn read(file: Vec<u8>, filter: &str) -> Result<()> {
    let scan = Dataset::open(Bytes::from(file))?.scan().threads(1);
    let filtered = scan.clone().filter(Filter::parse(filter)?).limit(60).batches()?;
    for batch in filtered.chain(scan.take(&[70, 3, 70])?) {
        let batch = batch.map_err(Error::from)?;
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    Ok(())
}

#[test]
fn damaged_indexes_and_statistics_give_an_error_or_valid_arrays() {
    let (sound, rng) = (indexed_file(), &mut StdRng::seed_from_u64(0));
    FILTERS.iter().for_each(|filter| read(sound.clone(), filter).unwrap());
    let refused = (0..800).filter(|round| {
        let mut file = sound.clone();
        for _ in 0..rng.random_range(1..4) {
            file[rng.random_range(sound.len() / 3..sound.len())] ^= 1 << rng.random_range(0..8);
        }
        read(file, FILTERS[round % FILTERS.len()]).is_err()
    });
    assert!((100..700).contains(&refused.count()));
}
