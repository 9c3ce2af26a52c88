use arrow_array::*;
use parquet::basic::BoundaryOrder;
use parquet::file::statistics::Statistics;

use super::*;

fn statistics(array: impl Array + 'static) -> Statistics {
    let file = write(&column(array), &ParquetOptions::default());
    metadata(&file).row_group(0).column(0).statistics().unwrap().clone()
}

#[track_caller]
fn assert_bounds(array: impl Array + 'static, min: &[u8], max: &[u8], exact: [bool; 2]) {
    let statistics = statistics(array);
    assert_eq!((statistics.min_bytes_opt(), statistics.max_bytes_opt()), (Some(min), Some(max)));
    assert_eq!([statistics.min_is_exact(), statistics.max_is_exact()], exact);
}

const EXACT: [bool; 2] = [true; 2];

#[test]
fn unsigned_numbers_and_decimals_have_their_own_order() {
    assert_bounds(UInt32Array::from(vec![7, u32::MAX, 3]), &[3, 0, 0, 0], &[255; 4], EXACT);
    assert_bounds(UInt64Array::from(vec![u64::MAX, 0]), &[0; 8], &[255; 8], EXACT);
    let decimals = Decimal128Array::from(vec![1, -2, 300, -1]).with_precision_and_scale(38, 0);
    assert_bounds(decimals.unwrap(), &(-2_i128).to_be_bytes(), &300_i128.to_be_bytes(), EXACT);
}

#[test]
fn float_bounds_pass_over_nan_and_cover_both_zeros() {
    let bytes = f64::to_le_bytes;
    let floats = |values: &[f64]| Float64Array::from(values.to_vec());
    assert_bounds(floats(&[f64::NAN, -1.5, -f64::NAN, -7.0]), &bytes(-7.0), &bytes(-1.5), EXACT);
    assert_bounds(floats(&[0.0]), &bytes(-0.0), &bytes(0.0), EXACT);
    assert_bounds(floats(&[-0.0]), &bytes(-0.0), &bytes(0.0), EXACT);
    let halves = Float16Array::from_iter_values([-2.0, f32::NAN, 1.0].map(half::f16::from_f32));
    assert_bounds(halves, &[0, 0xc0], &[0, 0x3c], EXACT);
}

#[test]
fn a_page_of_nan_has_no_bounds_and_its_chunk_no_column_index() {
    let file = write(&column(Float32Array::from(vec![Some(f32::NAN), None])), &options(|_| ()));
    let metadata = metadata(&file);
    let chunk = metadata.row_group(0).column(0);
    let statistics = chunk.statistics().unwrap();
    assert_eq!((statistics.null_count_opt(), statistics.nan_count_opt()), (Some(1), Some(1)));
    assert_eq!((statistics.max_bytes_opt(), chunk.column_index_offset()), (None, None));
}

#[test]
fn long_strings_get_short_bounds_that_still_enclose_them() {
    let text = |value: String| StringArray::from(vec![value]);
    let (lower, upper) = ("列".repeat(21), "列".repeat(20) + "刘");
    assert_bounds(text("列".repeat(30)), lower.as_bytes(), upper.as_bytes(), [false; 2]);
    let last = format!("\u{d7ff}{}", "\u{10ffff}".repeat(30));
    assert_bounds(text(last.clone()), &last.as_bytes()[..63], "\u{e000}".as_bytes(), [false; 2]);
    assert_bounds(BinaryArray::from_vec(vec![&[255; 70]]), &[255; 64], &[255; 70], [false, true]);
}

#[test]
fn every_page_has_the_bounds_of_its_own_values() {
    let words = (0..20_000).map(|row| (row / 3000 != 2).then(|| format!("{:02}", 50 - row / 700)));
    let words: StringArray = words.collect();
    let metadata =
        metadata(&write(&column(words.clone()), &options(|o| o.profile = Profile::RandomAccess)));
    let page_index = metadata.page_index().unwrap();
    let parquet::file::page_index::column_index::ColumnIndexMetaData::BYTE_ARRAY(index) =
        page_index.column_index(0, 0).unwrap()
    else {
        panic!("not an index of strings");
    };
    let starts = page_index
        .offset_index(0, 0)
        .unwrap()
        .page_locations()
        .iter()
        .map(|page| page.first_row_index as usize);
    let starts: Vec<usize> = starts.chain([words.len()]).collect();
    assert!(starts.len() > 8);
    for (page, ends) in starts.windows(2).enumerate() {
        let rows = words.slice(ends[0], ends[1] - ends[0]);
        assert_eq!(index.min_value(page), rows.iter().flatten().min().map(str::as_bytes));
        assert_eq!(index.max_value(page), rows.iter().flatten().max().map(str::as_bytes));
        assert_eq!(index.null_count(page), Some(rows.null_count() as i64));
    }
    assert_eq!(
        page_index.column_index(0, 0).unwrap().get_boundary_order(),
        Some(BoundaryOrder::DESCENDING)
    );
}

#[test]
fn a_bloom_filter_holds_every_value_and_few_others() {
    for (distinct, max_bytes) in [(10, 64), (5000, 10_000)] {
        let values = Int64Array::from_iter_values((0..5000).map(|row| row % distinct * 2));
        let file =
            write(&column(values), &options(|options| options.bloom_filters.push("c".into())));
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let filter = reader.get_row_group_column_bloom_filter(0, 0).unwrap().unwrap();
        assert!((0..distinct).all(|value| filter.check(&(value * 2))));
        assert!((0..1000_i64).filter(|value| filter.check(&(value * 2 + 1))).count() < 20);
        assert!(
            reader.metadata().row_group(0).column(0).bloom_filter_length().unwrap() < max_bytes
        );
    }
}
