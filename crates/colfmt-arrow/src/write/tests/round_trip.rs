use std::collections::HashMap;

use arrow_array::{Float32Array, Float64Array};
use arrow_schema::{DataType, Field, Schema};
use parquet::basic::LogicalType;
use rand::prelude::*;

use super::cells::assert_same_rows;
use super::*;

fn assert_reads_back(batch: &RecordBatch, file: &Bytes, case: &str) {
    assert_same_rows(batch, &read(file), case);
    let ours = crate::Reader::open(file.clone(), Default::default()).unwrap();
    let batches: Vec<_> = ours.batches().map(Result::unwrap).collect();
    assert_same_rows(batch, &batches, &format!("{case}, our reader"));
}

fn random_options(rng: &mut StdRng) -> ParquetOptions {
    let codecs = ["none", "snappy", "lz4", "zstd", "zstd:-3", "gzip:1", "brotli:0"];
    options(|options| {
        options.profile =
            *[Profile::Scan, Profile::RandomAccess, Profile::Compatible].choose(rng).unwrap();
        options.compression =
            codecs.choose(rng).unwrap().parse().ok().filter(|_| rng.random_bool(0.8));
        options.page_version =
            *[None, Some(PageVersion::V1), Some(PageVersion::V2)].choose(rng).unwrap();
        options.row_group_rows = *[100, 1 << 20].choose(rng).unwrap();
        options.row_group_bytes = *[Some(20_000), None].choose(rng).unwrap();
        options.bloom_filters.extend(rng.random_bool(0.3).then(|| "c0".into()));
    })
}

fn random_case(seed: u64) -> (RecordBatch, ParquetOptions, StdRng) {
    let mut rng = StdRng::seed_from_u64(seed);
    let fields = (0..4).map(|depth| random::field(&mut rng, &format!("c{depth}"), depth)).collect();
    let rows = *[0, 1, 65, 300, 300, 1500].choose(&mut rng).unwrap();
    (random::batch(&mut rng, fields, rows), random_options(&mut rng), rng)
}

#[test]
fn random_schemas_and_options_read_back() {
    for seed in 0..120 {
        let (batch, options, mut rng) = random_case(seed);
        let file = try_write(&batch, rng.random_range(1..400), &options).unwrap();
        assert_reads_back(&batch, &file, &format!("seed {seed}"));
    }
}

#[test]
fn every_flat_type_reads_back_in_every_encoding_that_takes_it() {
    use Encoding::*;
    let mut rng = StdRng::seed_from_u64(0);
    let encodings = [
        Plain,
        Dictionary,
        Rle,
        DeltaBinaryPacked,
        DeltaLengthByteArray,
        DeltaByteArray,
        ByteStreamSplit,
        Alp,
    ];
    let mut taken = [0; 8];
    for data_type in random::flat_types() {
        for (encoding, taken) in encodings.into_iter().zip(&mut taken) {
            let field = Field::new("c", data_type.clone(), data_type.is_null() || rng.random());
            let batch = random::batch(&mut rng, vec![field.into()], 600);
            match try_write(
                &batch,
                250,
                &options(|o| o.column_encodings.push(("c".into(), encoding))),
            ) {
                Ok(file) => {
                    assert_reads_back(&batch, &file, &encoding.to_string());
                    *taken += 1;
                }
                Err(error) => assert!(error.to_string().contains("cannot encode"), "{error}"),
            }
        }
    }
    assert_eq!(taken, [42, 41, 1, 24, 8, 15, 33, 2]);
}

#[test]
fn alp_shrinks_decimals_and_keeps_every_exception() {
    let odd = [f64::NAN, -0.0, f64::INFINITY, 1e300, -9.3e18, 3e19, 1.0 / 3.0];
    let values = (0..3000).map(|n| if n % 100 == 0 { odd[n / 100 % 7] } else { n as f64 / 100.0 });
    let narrow = Float32Array::from_iter_values(values.clone().map(|value| value as f32));
    for batch in [column(Float64Array::from_iter_values(values)), column(narrow)] {
        let file = write(
            &batch,
            &options(|options| {
                options.column_encodings.push(("c".into(), Encoding::Alp));
                options.compression = Some(Compression::None);
            }),
        );
        assert_reads_back(&batch, &file, "ALP");
        assert!(file.len() < 3000 * 3, "{} bytes", file.len());
    }
}

#[test]
fn the_bytes_depend_neither_on_threads_nor_on_batches() {
    let mut rng = StdRng::seed_from_u64(5);
    let types = [DataType::Utf8, DataType::Float64, DataType::new_list(DataType::Int32, true)];
    let fields =
        types.into_iter().zip(["a", "b", "c"]).map(|(t, name)| Field::new(name, t, false).into());
    let batch = random::batch(&mut rng, fields.collect(), 40_000);
    for profile in [Profile::Scan, Profile::RandomAccess] {
        let file = |threads, step| {
            let options = options(|o| {
                (o.threads, o.profile, o.row_group_bytes) = (Some(threads), profile, Some(3 << 20))
            });
            try_write(&batch, step, &options).unwrap()
        };
        let alone = file(1, usize::MAX);
        assert!(alone == file(4, 7001) && alone == file(2, 13));
        assert_reads_back(&batch, &alone, "many pages");
    }
}

#[test]
fn metadata_field_ids_and_extension_types_are_kept() {
    let metadata = |pairs: &[(&str, &str)]| -> HashMap<String, String> {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    };
    let id = Field::new("id", DataType::FixedSizeBinary(16), false).with_metadata(metadata(&[
        ("ARROW:extension:name", "arrow.uuid"),
        ("PARQUET:field_id", "7"),
    ]));
    let schema = Arc::new(Schema::new(vec![id]).with_metadata(metadata(&[("origin", "test")])));
    let file = write(&RecordBatch::new_empty(schema.clone()), &ParquetOptions::default());
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    assert_eq!(reader.schema(), &schema);
    let leaf = reader.parquet_schema().column(0);
    assert_eq!(leaf.self_type().get_basic_info().id(), 7);
    assert_eq!(leaf.logical_type_ref(), Some(&LogicalType::Uuid));
}
