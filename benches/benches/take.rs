//! 1,000 random rows from a file that is already open, on one thread, beside the parquet crate with
//! its page index on: from the file as it is, and from a copy in the random-access profile.

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use colfmt::write::Profile;
use colfmt::{Dataset, WriteOptions, Writer};
use colfmt_benches::{Races, workloads};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::PageIndexPolicy;
use rand::prelude::*;

const ROWS: usize = 1000;

/// New distinct rows at every call, and the same series for each contestant.
fn draws() -> impl FnMut(usize) -> Vec<usize> {
    let mut rng = StdRng::seed_from_u64(0);
    move |total| (0..ROWS).map(|n| n * (total / ROWS) + rng.random_range(0..total / ROWS)).collect()
}

fn ours(dataset: &Dataset, rows: Vec<usize>) -> usize {
    let rows: Vec<u64> = rows.into_iter().map(|row| row as u64).collect();
    dataset.scan().threads(1).take(&rows).unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

fn theirs(path: &Path, metadata: &ArrowReaderMetadata, rows: Vec<usize>, total: usize) -> usize {
    let rows = RowSelection::from_consecutive_ranges(rows.iter().map(|&row| row..row + 1), total);
    let file = File::open(path).unwrap();
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
    builder.with_row_selection(rows).build().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

fn for_random_access(from: &Path, to: &Path) {
    let batches = Dataset::open(from).unwrap().scan().batches().unwrap();
    let options = WriteOptions::new().profile(Profile::RandomAccess);
    let mut writer = Writer::new(File::create(to).unwrap(), batches.schema(), options).unwrap();
    batches.for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.finish().unwrap();
}

fn main() {
    let mut races = Races::from_args();
    let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random-access.parquet");
    for workload in workloads().iter().filter(|workload| !workload.name.starts_with("wide")) {
        for (group, path) in [("take-plain", &workload.path), ("take-tuned", &copy)] {
            // Only if the race is wanted, during its first run, which is never the best.
            let open = LazyLock::new(|| {
                if path == &copy {
                    for_random_access(&workload.path, path);
                }
                let options =
                    ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
                let metadata = ArrowReaderMetadata::load(&File::open(path).unwrap(), options);
                let metadata = metadata.unwrap();
                let total = metadata.metadata().file_metadata().num_rows() as usize;
                (Dataset::open(path).unwrap(), metadata, total)
            });
            let (mut our_rows, mut their_rows) = (draws(), draws());
            races.run(
                group,
                &workload.name,
                &mut [
                    ("colfmt", &mut || ours(&open.0, our_rows(open.2))),
                    ("parquet", &mut || theirs(path, &open.1, their_rows(open.2), open.2)),
                ],
            );
        }
    }
    races.finish();
}
