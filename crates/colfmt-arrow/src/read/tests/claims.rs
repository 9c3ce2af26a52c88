//! Files whose few bytes stand for a great deal.

use colfmt_common::ErrorKind;
use colfmt_core::varint;

use super::crafted::*;
use super::*;

/// `count` times `value`, in the hybrid encoding at a width of up to eight bits.
fn run(count: usize, value: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    varint::write(count as u64 * 2, &mut bytes);
    bytes.push(value);
    bytes
}

fn sized(runs: Vec<u8>) -> Vec<u8> {
    [(runs.len() as u32).to_le_bytes().into(), runs].concat()
}

#[test]
fn a_row_that_goes_on_through_many_pages_is_held_to_the_page_limit() {
    const EACH: usize = 100_000;
    let page = |first_level| {
        let repetition = sized([run(1, first_level), run(EACH - 1, 1)].concat());
        data_page(EACH, 8, &[repetition, sized(run(EACH, 1)), vec![1], run(EACH, 0)].concat())
    };
    let pages = [dictionary_page(&[7]), page(0), page(1), page(1)];
    let bytes = File::new(int32_leaf(REPEATED), 1, 3 * EACH, &pages).bytes();
    let read_within = |page_bytes| {
        let mut limits = crate::Limits::default();
        limits.page_bytes = page_bytes;
        let (source, options) = (Arc::new(bytes.clone()), ReadOptions::default().limits(limits));
        let file = ParquetFile::open(source, &options, Arc::default(), &IoCounter::default())?;
        read_rows(&Arc::new(file), Selection::all(1))
    };
    assert_eq!(read_within(12 * EACH).unwrap().num_rows(), 1);
    let error = read_within(12 * EACH - 1).unwrap_err();
    assert!(error.to_string().contains("a row is 1200000, over the `page_bytes`"), "{error}");
}

#[test]
fn a_long_name_above_many_leaves_counts_for_each() {
    let group = thrift().int(3, REQUIRED).text(4, &"x".repeat(1 << 20)).int(5, 2000);
    let mut schema = vec![thrift().text(4, "root").int(5, 1), group];
    schema.extend(vec![int32_leaf(REQUIRED); 2000]);
    let footer = thrift().list(2, schema).list(4, Vec::new()).end();
    let length = (footer.len() as u32).to_le_bytes();
    let error = open(&[b"PAR1", &footer[..], &length, b"PAR1"].concat().into()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.to_string().contains("the size of the columns' paths"), "{error}");
}
