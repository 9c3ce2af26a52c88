//! Random schemas, written by the parquet crate in random layouts.

use arrow_array::{BooleanArray, Float32Array, Float64Array, Int64Array, StringArray};
use arrow_schema::{DataType, Field};
use colfmt_io::Source;
use colfmt_testing::cells::assert_same_rows;
use colfmt_testing::{Remote, random};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::prelude::*;

use super::*;

pub fn random_layout(rng: &mut StdRng, schema: &Schema) -> WriterPropertiesBuilder {
    use {Compression::*, Encoding::*};
    let codecs =
        [UNCOMPRESSED, SNAPPY, LZ4, LZ4_RAW, ZSTD(Default::default()), GZIP(Default::default())];
    let indexed = rng.random();
    let mut properties = WriterProperties::builder()
        .set_writer_version(
            *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(rng).unwrap(),
        )
        .set_compression(*codecs.choose(rng).unwrap())
        .set_dictionary_enabled(rng.random())
        .set_dictionary_page_size_limit(*[100, 1 << 20].choose(rng).unwrap())
        .set_write_batch_size(rng.random_range(5..200))
        .set_data_page_row_count_limit(*[20, 150, 9999].choose(rng).unwrap())
        .set_max_row_group_row_count(Some(*[70, 9999].choose(rng).unwrap()))
        .set_statistics_enabled(if indexed {
            EnabledStatistics::Page
        } else {
            EnabledStatistics::None
        })
        .set_offset_index_disabled(!indexed);
    for leaf in ArrowSchemaConverter::new().convert(schema).unwrap().columns() {
        let encodings: &[Encoding] = match leaf.physical_type() {
            Type::BOOLEAN => &[PLAIN, RLE],
            Type::INT32 | Type::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
            Type::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
            Type::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
            _ => &[PLAIN, BYTE_STREAM_SPLIT, ALP],
        };
        properties =
            properties.set_column_encoding(leaf.path().clone(), *encodings.choose(rng).unwrap());
    }
    properties
}

pub fn random_batch(rng: &mut StdRng, rows: usize) -> RecordBatch {
    let fields = (0..4).map(|depth| random::field(rng, &format!("c{depth}"), depth)).collect();
    random::batch(rng, fields, rows)
}

fn random_rows(rng: &mut StdRng, rows: usize) -> BooleanArray {
    let (share, stretch) = (*[0.01, 0.3, 0.95].choose(rng).unwrap(), *[1, 40].choose(rng).unwrap());
    let stretches: Vec<bool> = (0..=rows).map(|_| rng.random_bool(share)).collect();
    (0..rows).map(|row| Some(stretches[row / stretch])).collect()
}

#[test]
fn random_schemas_read_as_the_parquet_crate_reads_them_under_any_selection() {
    for seed in 0..50 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows = *[1, 65, 65, 200, 400, 1100].choose(rng).unwrap();
        let written = random_batch(rng, rows);
        let bytes = write(&written, random_layout(rng, &written.schema()));
        let theirs = ParquetRecordBatchReader::try_new(bytes.clone(), rows)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        let source: Arc<dyn Source> =
            if rng.random() { Arc::new(bytes) } else { Arc::new(Remote(bytes)) };
        let file = ParquetFile::open(
            source,
            &ReadOptions::default(),
            Arc::default(),
            &IoCounter::default(),
        );
        let file = Arc::new(file.unwrap());
        let fields = file.schema().fields();
        assert_eq!(fields, theirs.schema().fields(), "seed {seed}");

        // One open file, so that later rounds use the page tables and dictionaries of earlier ones.
        for round in 0..4 {
            let wanted = if round == 0 { vec![true; rows].into() } else { random_rows(rng, rows) };
            let selection = Selection::from_mask(wanted.values().clone());
            let (batch_rows, threads) =
                (*[13, 200, 5000].choose(rng).unwrap(), rng.random_range(1..4));
            let case = format!("seed {seed}, round {round}");
            let ours = scan(&file, fields, selection, batch_rows, ScanContext::new(Some(threads)))
                .expect(&case);
            assert_same_rows(
                &arrow_select::filter::filter_record_batch(&theirs, &wanted).unwrap(),
                &ours,
                &case,
            );
        }
    }
}

#[test]
fn any_leaf_can_be_asked_for_as_a_dictionary_and_strings_in_any_layout() {
    use DataType::*;
    let rng = &mut StdRng::seed_from_u64(1);
    for stored in random::flat_types()
        .into_iter()
        .filter(|t| !matches!(t, Null | Dictionary(..) | RunEndEncoded(..)))
    {
        let written = random::batch(rng, vec![Field::new("c", stored.clone(), true).into()], 500);
        let file = open(&write(&written, random_layout(rng, &written.schema()))).unwrap();
        let mut layouts = vec![
            Dictionary(Int8.into(), stored.clone().into()),
            Dictionary(UInt32.into(), stored.clone().into()),
        ];
        if matches!(stored, Utf8 | LargeUtf8 | Utf8View) {
            layouts.extend([Utf8, LargeUtf8, Utf8View, BinaryView]);
        }
        for layout in layouts {
            let wanted = random_rows(rng, 500);
            let (field, rows) =
                (Field::new("c", layout, true), Selection::from_mask(wanted.values().clone()));
            let ours =
                scan(&file, &[field.clone().into()], rows, 300, ScanContext::new(Some(1))).unwrap();
            let expected = arrow_select::filter::filter_record_batch(&written, &wanted).unwrap();
            assert_same_rows(&expected, &ours, &field.to_string());
        }
    }
}

#[test]
fn alp_gives_the_bits_that_the_parquet_crate_wrote() {
    let rng = &mut StdRng::seed_from_u64(2);
    let odd = [f64::NAN, -0.0, f64::INFINITY, 1.0 / 3.0, 1e300, -9e15];
    let price = |rng: &mut StdRng| match rng.random_range(0..40) {
        rare @ ..6 => odd[rare],
        _ => f64::from(rng.random_range(-99_999..99_999)) / 100.0,
    };
    let doubles: Float64Array = (0..5000).map(|row| (row % 11 > 0).then(|| price(rng))).collect();
    let floats: Float32Array =
        doubles.iter().map(|value| value.map(|value| value as f32)).collect();
    let written =
        RecordBatch::try_from_iter([("d", Arc::new(doubles) as _), ("f", Arc::new(floats) as _)])
            .unwrap();
    let properties =
        WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::ALP);
    let file = open(&write(&written, properties)).unwrap();
    assert!(
        file.footer()
            .chunk(0, 1)
            .unwrap()
            .encodings
            .contains(&colfmt_core::metadata::Encoding::Alp)
    );
    let ours = read_rows(&file, Selection::from_ranges(5000, [0..3, 1000..4321])).unwrap();
    assert_same_rows(&ours, &[written.slice(0, 3), written.slice(1000, 3321)], "ALP");
}

#[test]
fn a_few_rows_cost_a_few_pages_with_an_index_and_from_the_second_time_without() {
    let ids = Int64Array::from_iter_values(0..400_000);
    let written = RecordBatch::try_from_iter([("id", Arc::new(ids) as _)]).unwrap();
    for indexed in [true, false] {
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_data_page_row_count_limit(1024)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(!indexed);
        let file = open(&write(&written, properties)).unwrap();
        for round in 0..2 {
            let (context, rows) =
                (ScanContext::new(Some(1)), Selection::from_rows(400_000, [7, 250_000, 399_999]));
            let ours = scan(&file, file.schema().fields(), rows, 10, context.clone()).unwrap();
            assert_eq!(printed(&ours[0], 0), ["7", "250000", "399999"]);
            let bytes = context.traffic.column("id").bytes();
            assert!(bytes <= 3 * 8300 || !indexed && round == 0, "{bytes}");
        }
    }
}

#[test]
fn a_batch_is_cut_short_where_its_strings_would_overflow_their_offsets() {
    // One value of 1 MiB, 2,100 times: small as a dictionary, and over 2 GiB spelt out.
    let keys = arrow_array::Int32Array::from(vec![0; 2100]);
    let values = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    let column = Arc::new(arrow_array::DictionaryArray::new(keys, values));
    let written = RecordBatch::try_from_iter([("text", column as _)]).unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_page_size_limit(2 << 20)
        .set_statistics_enabled(EnabledStatistics::None);
    let file = open(&write(&written, properties)).unwrap();
    let field = Arc::new(Field::new("text", DataType::Binary, false));
    let request = ColumnRequest { index: 0, field, purpose: Purpose::Output };
    let part = file.part(0..2100, ScanContext::new(Some(1)));
    let mut column =
        ColumnBatches::plan(&part, &[request], &Selection::all(2100)).unwrap().remove(0);
    assert_eq!(column.read(2100).unwrap().len(), 1050);
}
