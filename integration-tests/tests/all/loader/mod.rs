//! The loader: its order, its state, and what it reads.

mod full;
mod order;
mod reads;
mod state;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::*;
use colfmt::loader::{LoaderBuilder, Shuffle};
use colfmt::scan::ScanReader;
use colfmt::{Bytes, Dataset, Loader, col};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::shards::*;

/// Files with these numbers of rows, whose ids count on from 0.
fn shards(sizes: &[i64], group_rows: usize) -> Dataset {
    let file = |end: &mut i64, rows: &i64| {
        *end += rows;
        Some(numbered(*end - rows..*end, group_rows))
    };
    Dataset::open(sizes.iter().scan(0, file).collect::<Vec<_>>()).unwrap()
}

fn with_ids(ids: Range<i64>, values: impl Array + 'static) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", ids), ("value", Arc::new(values))]).unwrap()
}

/// One row group with pages of 100 rows, without a page index or the sizes of strings.
fn bare_row_group(batch: &RecordBatch, dictionary: bool) -> Bytes {
    let properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(dictionary)
        .set_data_page_row_count_limit(100)
        .set_write_batch_size(100);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn ids_in(batch: &RecordBatch) -> Vec<i64> {
    batch["id"].as_primitive::<Int64Type>().values().to_vec()
}

fn steps_of(batches: ScanReader) -> Vec<Vec<i64>> {
    batches.map(|batch| ids_in(&batch.unwrap())).collect()
}

fn steps(loader: &mut Loader) -> Vec<Vec<i64>> {
    steps_of(loader.batches().unwrap())
}

fn epoch(settings: &LoaderBuilder, epoch: u64) -> Vec<Vec<i64>> {
    let mut loader = settings.build().unwrap();
    loader.set_epoch(epoch);
    steps(&mut loader)
}

/// What a consumer gets who asks each of `count` workers in turn, after they restore `state`.
fn in_turns(settings: &LoaderBuilder, count: usize, state: Option<&str>) -> Vec<Vec<i64>> {
    let worker = |index| {
        let mut loader = settings.build().unwrap();
        state.into_iter().for_each(|state| loader.load_state(state).unwrap());
        loader.set_worker(index, count).unwrap();
        steps(&mut loader).into_iter()
    };
    let mut workers: Vec<_> = (0..count).map(worker).collect();
    let all = (0..).map_while(|turn| workers[turn % count].next()).collect();
    assert!(workers.iter().all(|left| left.len() == 0));
    all
}

fn sorted(steps: &[Vec<i64>]) -> Vec<i64> {
    let mut ids = steps.concat();
    ids.sort_unstable();
    ids
}
