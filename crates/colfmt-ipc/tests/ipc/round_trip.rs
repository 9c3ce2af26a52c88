use std::io::Cursor;
use std::sync::Arc;

use arrow_array::{Int32Array, RecordBatch, RecordBatchOptions};
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_ipc::{CompressionType, MetadataVersion};
use arrow_schema::Schema;
use colfmt_ipc::{Compression, Format, Reader, WriteOptions};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::*;

#[test]
fn random_slices_of_every_type_reach_arrows_reader_and_ours() {
    let compressions = [Compression::None, Compression::Lz4, Compression::Zstd];
    for seed in 0..600 {
        let format = FORMATS[seed % 2];
        let batches =
            arrays::batches(&mut StdRng::seed_from_u64(seed as u64), format == Format::Stream);
        let options = WriteOptions::default().format(format).compression(compressions[seed % 3]);
        let bytes = write_with(&batches, options).unwrap();
        for found in [read(&bytes).unwrap(), read_by_arrow(&bytes, format).unwrap()] {
            assert_eq!(found[0].schema(), batches[0].schema(), "seed {seed}");
            assert_eq!(cells(&found), cells(&batches), "seed {seed}");
        }
    }
}

#[test]
fn what_arrows_writer_emits_is_read() {
    let compressed = |codec| IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
    let options = [
        IpcWriteOptions::try_new(8, false, MetadataVersion::V5).unwrap(),
        compressed(CompressionType::LZ4_FRAME),
        compressed(CompressionType::ZSTD),
    ];
    for seed in 0..150 {
        let batches = arrays::batches(&mut StdRng::seed_from_u64(seed as u64), true);
        // Arrow's writer mishandles some slices, so it gets arrays that start at zero.
        let batches = read(&write(&batches[..1], Format::Stream)).unwrap();
        let (schema, options) = (batches[0].schema(), &options[seed % 3]);
        let mut stream =
            StreamWriter::try_new_with_options(vec![], &schema, options.clone()).unwrap();
        let mut file = FileWriter::try_new_with_options(vec![], &schema, options.clone()).unwrap();
        stream.write(&batches[0]).unwrap();
        file.write(&batches[0]).unwrap();
        for bytes in [stream.into_inner().unwrap(), file.into_inner().unwrap()] {
            assert_eq!(cells(&read(&bytes).unwrap()), cells(&batches), "seed {seed}");
        }
    }
}

#[test]
fn a_stream_from_before_continuation_markers_is_read() {
    let batch = batch_of(Int32Array::from(vec![Some(1), None]));
    let options = IpcWriteOptions::try_new(8, true, MetadataVersion::V4).unwrap();
    let mut writer = StreamWriter::try_new_with_options(vec![], &batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(read(&writer.into_inner().unwrap()).unwrap(), [batch]);
}

#[test]
fn either_format_is_read_from_a_path_a_source_and_unaligned_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t");
    for seed in 0..40 {
        let batches = arrays::batches(&mut StdRng::seed_from_u64(seed as u64), false);
        let bytes = write(&batches, FORMATS[seed % 2]);
        std::fs::write(&path, &bytes).unwrap();
        let unaligned = bytes::Bytes::from([&[0], &bytes[..]].concat()).slice(1..);
        for reader in
            [Reader::open(&path), Reader::new(Cursor::new(bytes)), Reader::from_bytes(unaligned)]
        {
            assert_eq!(cells(&read_all(reader).unwrap()), cells(&batches), "seed {seed}");
        }
    }
}

#[test]
fn rows_without_columns_are_counted() {
    let options = RecordBatchOptions::new().with_row_count(Some(7));
    let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options);
    let batches = [batch.unwrap()];
    for format in FORMATS {
        assert_eq!(read(&write(&batches, format)).unwrap(), batches);
    }
}
