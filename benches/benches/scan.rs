//! Full scans beside the parquet crate: open the file, then stream batches of 8,192 rows.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema};
use colfmt::Dataset;
use colfmt::scan::Strings;
use colfmt_benches::{Races, workloads};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::{FileReader, SerializedFileReader};

const BATCH_ROWS: usize = 8192;

/// All columns, or five of a table so wide that nobody reads it whole.
fn wanted(columns: usize) -> Vec<usize> {
    if columns < 1000 {
        (0..columns).collect()
    } else {
        (0..5).map(|n| n * (columns - 1) / 4).collect()
    }
}

fn ours(path: &Path, strings: Strings, threads: usize) -> usize {
    let dataset = Dataset::open(path).unwrap();
    let schema = dataset.schema().unwrap();
    let names =
        wanted(schema.fields().len()).into_iter().map(|index| schema.field(index).name().clone());
    let scan =
        dataset.scan().columns(names).strings(strings).batch_size(BATCH_ROWS).threads(threads);
    scan.batches().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::List(element) => DataType::List(with_views(element)),
        DataType::LargeList(element) => DataType::LargeList(with_views(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn theirs(path: &Path, strings: Strings) -> usize {
    let file = File::open(path).unwrap();
    let mut metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).unwrap();
    let fields = metadata.schema().fields().clone();
    if strings == Strings::View && fields.iter().any(|field| with_views(field) != *field) {
        let schema = Schema::new(fields.iter().map(with_views).collect::<Vec<_>>());
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).unwrap();
    }
    let mask = ProjectionMask::roots(metadata.parquet_schema(), wanted(fields.len()));
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let batches = builder.with_projection(mask).with_batch_size(BATCH_ROWS).build().unwrap();
    batches.map(|batch| batch.unwrap().num_rows()).sum()
}

/// The parquet crate only reading and decompressing the pages: roughly what no reader avoids.
fn pages(path: &Path) -> usize {
    let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index).unwrap();
        for leaf in wanted(group.num_columns()) {
            group.get_column_page_reader(leaf).unwrap().for_each(|page| drop(page.unwrap()));
        }
    }
    reader.metadata().file_metadata().num_rows() as usize
}

fn main() {
    let mut races = Races::from_args();
    for workload in workloads() {
        let (name, path) = (&workload.name, &workload.path);
        for (group, strings) in [("offsets", Strings::Offsets), ("views", Strings::View)] {
            races.run(
                group,
                name,
                &mut [
                    ("colfmt", &mut || ours(path, strings, 1)),
                    ("parquet", &mut || theirs(path, strings)),
                    ("pages", &mut || pages(path)),
                ],
            );
        }
        races.run(
            "threads",
            name,
            &mut [
                ("two", &mut || ours(path, Strings::Offsets, 2)),
                ("one", &mut || ours(path, Strings::Offsets, 1)),
            ],
        );
    }
    races.finish();
}
