//! Logical and converted types whose bytes or names need more than a copy.

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_schema::{DataType, TimeUnit};

use super::crafted::{File, REQUIRED, data_page, ints, thrift};
use super::*;

fn column(
    physical_type: usize,
    annotate: impl FnOnce(crafted::Thrift) -> crafted::Thrift,
    values: &[Vec<u8>],
) -> File {
    let leaf = annotate(thrift().int(1, physical_type).int(3, REQUIRED).text(4, "x"));
    File::new(leaf, values.len(), values.len(), &[data_page(values.len(), 0, &values.concat())])
}

fn byte_array(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn int96(julian_day: i32, nanoseconds: i64) -> Vec<u8> {
    [&nanoseconds.to_le_bytes()[..], &julian_day.to_le_bytes()].concat()
}

#[test]
fn int96_is_nanoseconds_and_names_the_option_when_they_do_not_reach() {
    let near = column(3, |leaf| leaf, &[int96(2_440_587, 86_399_999_999_999)]);
    assert_eq!(near.printed().unwrap(), ["1969-12-31T23:59:59.999999999"]);
    assert!(column(3, |leaf| leaf, &[int96(5_373_484, 0)]).error().contains("int96_unit"));
}

#[test]
fn int96_from_spark_is_microseconds_with_its_overflow_undone() {
    const DAY: i64 = 86_400_000_000;
    let instants = [253_402_214_400_000_000, i64::MAX - 5];
    let as_spark_stores = instants.map(|instant| {
        let julian = instant.wrapping_add(2_440_588 * DAY);
        int96((julian / DAY) as i32, julian % DAY * 1000)
    });
    let footer =
        thrift().list(5, vec![thrift().text(1, "org.apache.spark.version").text(2, "3.5")]);
    let batch = read(&File { footer, ..column(3, |leaf| leaf, &as_spark_stores) }.bytes()).unwrap();
    assert_eq!(batch.column(0).as_primitive::<TimestampMicrosecondType>().values(), &instants);
}

#[test]
fn decimals_of_any_stored_length_keep_their_sign() {
    let decimal =
        |precision| move |leaf: crafted::Thrift| leaf.int(6, 5).int(7, 2).int(8, precision);
    let values = [&[0x7f][..], &[0x80], &[0, 0x80], &[0xff; 40]].map(byte_array);
    for precision in [9, 50] {
        assert_eq!(
            column(6, decimal(precision), &values).printed().unwrap(),
            ["1.27", "-1.28", "1.28", "-0.01"]
        );
    }
    assert!(column(6, decimal(9), &[byte_array(&[1; 17])]).error().contains("too large"));
}

#[test]
fn an_interval_keeps_its_months_days_and_milliseconds() {
    let file = column(7, |leaf| leaf.int(2, 12).int(6, 21), &[ints(&[14, 3, 1500])]);
    assert_eq!(file.printed().unwrap(), ["14 mons 3 days 1.500000000 secs"]);
    let long = (600 * 3_600_000_u32).cast_signed();
    let file = column(7, |leaf| leaf.int(2, 12).int(6, 21), &[ints(&[0, 0, long])]);
    assert_eq!(file.printed().unwrap(), ["600 hours"]);
}

#[test]
fn converted_types_alone_give_the_arrow_type() {
    let cases = [
        (1, 11, DataType::UInt8),
        (1, 16, DataType::Int16),
        (1, 6, DataType::Date32),
        (1, 7, DataType::Time32(TimeUnit::Millisecond)),
        (2, 14, DataType::UInt64),
        (2, 10, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        (6, 4, DataType::Utf8),
        (6, 20, DataType::Binary),
        // An annotation that cannot apply.
        (1, 0, DataType::Int32),
    ];
    for (physical, converted, expected) in cases {
        let file =
            open(&column(physical, |leaf| leaf.int(6, converted), &[vec![0; 8]]).bytes()).unwrap();
        assert_eq!(file.schema().field(0).data_type(), &expected);
    }
}

#[test]
fn annotations_become_extension_types() {
    let extension = |physical, member, details| {
        let annotate =
            |leaf: crafted::Thrift| leaf.int(2, 16).nested(10, thrift().nested(member, details));
        let file = open(&column(physical, annotate, &[vec![0; 16]]).bytes()).unwrap();
        let field = file.schema().field(0);
        format!(
            "{} {}",
            field.extension_type_name().unwrap(),
            field.extension_type_metadata().unwrap()
        )
    };
    assert_eq!(extension(7, 14, thrift()), "arrow.uuid ");
    assert_eq!(extension(6, 12, thrift()), "arrow.json ");
    assert_eq!(
        extension(6, 17, thrift().text(1, "srid:5070")),
        r#"geoarrow.wkb {"crs":"srid:5070"}"#
    );
    assert_eq!(
        extension(6, 18, thrift().int(2, 4)),
        r#"geoarrow.wkb {"crs":"OGC:CRS84","edges":"karney"}"#
    );
}

#[test]
fn text_that_is_not_utf8_is_an_error_even_if_its_neighbour_completes_it() {
    let page = [&[8, 1, 2, 2, 0, 0][..], "é".as_bytes()].concat();
    let leaf = thrift().int(1, 6).int(3, REQUIRED).text(4, "x").int(6, 0);
    assert!(File::new(leaf, 2, 2, &[data_page(2, 6, &page)]).error().contains("UTF-8"));
}

#[test]
fn a_damaged_stored_schema_is_done_without() {
    let footer = thrift()
        .list(5, vec![thrift().text(1, "ARROW:schema").text(2, "/////wgAAAAAAQIDBAUGBw==")]);
    assert_eq!(File { footer, ..column(1, |leaf| leaf, &[ints(&[5])]) }.printed().unwrap(), ["5"]);
}
