//! The files that the benchmarks read.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use crate::tables;

/// A Parquet file.
pub struct Workload {
    /// Its name without the extension.
    pub name: String,
    pub path: PathBuf,
}

/// The Parquet files in the folder `COLFMT_BENCH_FILES`, or else nine that are generated once.
pub fn workloads() -> Vec<Workload> {
    let folder = std::env::var_os("COLFMT_BENCH_FILES").map_or_else(generated, PathBuf::from);
    let paths = fs::read_dir(folder).expect("a folder of files").map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> =
        paths.filter(|path| path.extension().is_some_and(|e| e == "parquet")).collect();
    paths.sort();
    let workload =
        |path: PathBuf| Workload { name: path.file_stem().unwrap().display().to_string(), path };
    paths.into_iter().map(workload).collect()
}

fn generated() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/bench-files");
    fs::create_dir_all(&folder).unwrap();
    let with = |codec| WriterProperties::builder().set_compression(codec);
    let groups_of = |rows, codec| with(codec).set_max_row_group_row_count(Some(rows));
    let (snappy, zstd) = (Compression::SNAPPY, Compression::ZSTD(ZstdLevel::default()));
    let deltas = with(Compression::LZ4_RAW)
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_dictionary_enabled(false)
        .set_column_encoding("country".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
        .set_column_encoding("price".into(), Encoding::BYTE_STREAM_SPLIT);
    let file = |name: &str, table, properties| {
        write(&folder.join(format!("{name}.parquet")), table, properties)
    };
    file("lineitem_snappy", tables::lineitem, with(snappy));
    file("lineitem_zstd", tables::lineitem, with(zstd));
    file("lineitem_none", tables::lineitem, with(Compression::UNCOMPRESSED));
    file("events_snappy", tables::events, with(snappy));
    file("events_delta", tables::events, deltas);
    file("nested_snappy", tables::nested, groups_of(250_000, snappy));
    file("text_zstd", tables::text, groups_of(50_000, zstd));
    file("embeddings_snappy", tables::embeddings, groups_of(50_000, snappy));
    file("wide_snappy", tables::wide, groups_of(1000, snappy));
    folder
}

fn write(path: &Path, table: fn() -> RecordBatch, properties: WriterPropertiesBuilder) {
    if !path.exists() {
        eprintln!("generating {}", path.display());
        let (batch, partial) = (table(), path.with_extension("partial"));
        let file = File::create(&partial).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        fs::rename(partial, path).unwrap();
    }
}
