use arrow_array::*;
use arrow_schema::SortOptions;
use parquet::basic::{Encoding as Stored, PageType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use rand::prelude::*;

use super::*;

/// The encodings of the first chunk's data pages, without repeats.
fn encodings(array: impl Array + 'static, profile: Profile) -> Vec<Stored> {
    let batch = column(array);
    let file = write(&batch, &options(|options| options.profile = profile));
    cells::assert_same_rows(&batch, &read(&file), "chosen encodings");
    let reader = SerializedFileReader::new(file).unwrap();
    let pages = reader.get_row_group(0).unwrap().get_column_page_reader(0).unwrap();
    let pages = pages.map(Result::unwrap).filter(|page| page.is_data_page());
    let mut encodings: Vec<_> = pages
        .inspect(|page| {
            assert_eq!(page.page_type() == PageType::DATA_PAGE, profile == Profile::Compatible)
        })
        .map(|page| page.encoding())
        .collect();
    encodings.dedup();
    encodings
}

fn noise(rng: &mut StdRng, rows: usize, bytes: usize) -> BinaryArray {
    let value = |_| {
        let mut value = vec![0; bytes];
        rng.fill_bytes(&mut value);
        value
    };
    BinaryArray::from_iter_values((0..rows).map(value))
}

#[test]
fn the_data_decides_the_encoding() {
    let mut rng = StdRng::seed_from_u64(0);
    let times = (0..9000).map(|row| row * 1000 + rng.random_range(0..999));
    let times = TimestampMicrosecondArray::from_iter_values(times);
    assert_eq!(encodings(times.clone(), Profile::Scan), [Stored::DELTA_BINARY_PACKED]);
    assert_eq!(encodings(times, Profile::Compatible), [Stored::PLAIN]);
    let floats = Float32Array::from_iter_values((0..9000).map(|_| rng.random()));
    assert_eq!(encodings(floats, Profile::RandomAccess), [Stored::PLAIN]);
    let codes = StringArray::from_iter_values(
        (0..9000).map(|_| ["KR", "JP", "US"].choose(&mut rng).unwrap()),
    );
    assert_eq!(encodings(codes, Profile::Scan), [Stored::RLE_DICTIONARY]);
    assert_eq!(
        encodings(noise(&mut rng, 900, 20), Profile::Scan),
        [Stored::DELTA_LENGTH_BYTE_ARRAY]
    );
}

#[test]
fn a_dictionary_keeps_its_entries_when_longer_strings_arrive() {
    let word = |row: usize| "\0".repeat(row % (1 + row / 200)) + ["", "a"][row % 2];
    let words = StringArray::from_iter_values((0..6000).map(word));
    let distinct: std::collections::HashSet<_> = words.iter().collect();
    let batch = column(words.clone());
    let file =
        write(&batch, &options(|o| o.column_encodings.push(("c".into(), Encoding::Dictionary))));
    assert_eq!(read(&file)[5], batch.slice(5120, 880));
    let reader = SerializedFileReader::new(file).unwrap();
    let mut pages = reader.get_row_group(0).unwrap().get_column_page_reader(0).unwrap();
    assert_eq!(pages.next().unwrap().unwrap().num_values() as usize, distinct.len());
}

#[test]
fn a_dictionary_that_starts_to_lose_is_dropped_long_before_it_is_full() {
    let mut rng = StdRng::seed_from_u64(1);
    let value = |row| if row < 16_384 { rng.random_range(0..3) << 40 } else { rng.random() };
    let values = Int64Array::from_iter_values((0..40_000).map(value));
    assert_eq!(encodings(values, Profile::Scan), [Stored::RLE_DICTIONARY, Stored::PLAIN]);
}

#[test]
fn random_access_pages_are_small_and_hold_equal_numbers_of_rows() {
    let batch = column(noise(&mut StdRng::seed_from_u64(2), 1000, 900));
    let metadata = metadata(&write(&batch, &options(|o| o.profile = Profile::RandomAccess)));
    let pages = metadata.page_index().unwrap().offset_index(0, 0).unwrap().page_locations();
    assert!(pages.iter().all(|page| page.compressed_page_size < 4096));
    assert!(pages.iter().map(|page| page.first_row_index).eq((0..1000).step_by(4)));
}

#[test]
fn large_values_keep_row_groups_and_memory_within_the_byte_limit() {
    const LIMIT: usize = 1 << 20;
    let batch = column(noise(&mut StdRng::seed_from_u64(3), 1, 100_000));
    let options = options(|options| {
        (options.row_group_bytes, options.compression) = (Some(LIMIT), Some(Compression::None));
        options.column_encodings.push(("c".into(), Encoding::Plain));
    });
    let mut writer = ParquetWriter::new(Vec::new(), batch.schema(), &options).unwrap();
    for _ in 0..50 {
        writer.write(&batch).unwrap();
        assert!(writer.buffered_bytes() <= LIMIT + LIMIT / 4);
    }
    let metadata = metadata(&writer.finish().unwrap().into());
    assert_eq!(metadata.num_row_groups(), 5);
    assert!(metadata.row_groups().iter().all(|group| group.compressed_size() <= LIMIT as i64));
}

#[test]
fn row_groups_end_at_the_row_limit() {
    let batch = column(Int32Array::from_iter_values(0..2500));
    let metadata =
        metadata(&try_write(&batch, 333, &options(|o| o.row_group_rows = 1000)).unwrap());
    assert!(metadata.row_groups().iter().map(|group| group.num_rows()).eq([1000, 1000, 500]));
}

#[test]
fn a_declared_order_is_stored_and_checked() {
    let order = SortOptions { descending: true, nulls_first: false };
    let options = options(|options| options.sorted_by.push(("c".into(), order)));
    let file = write(&column(Int32Array::from(vec![Some(3), Some(1), None])), &options);
    let declared = metadata(&file).row_group(0).sorting_columns().unwrap()[0].clone();
    assert_eq!((declared.column_idx, declared.descending, declared.nulls_first), (0, true, false));
    for step in [2, 9] {
        let error =
            try_write(&column(Int32Array::from(vec![3, 1, 2])), step, &options).unwrap_err();
        assert_eq!(error.to_string(), "column c: row 2 is out of the declared order");
    }
}

#[test]
fn a_declared_order_of_floats_is_checked_but_for_zeros_and_nan() {
    let options = options(|options| options.sorted_by.push(("c".into(), SortOptions::default())));
    let outcome =
        |values: Vec<f32>| try_write(&column(arrow_array::Float32Array::from(values)), 9, &options);
    assert!(outcome(vec![f32::NAN, 0.0, -0.0, 1.0]).is_ok());
    assert!(outcome(vec![3.0, 1.0]).unwrap_err().to_string().contains("row 1 is out of"));
}
