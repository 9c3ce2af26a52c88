use std::io::Cursor;
use std::sync::Arc;

use arrow_array::{Int32Array, Int64Array, NullArray, StringArray, new_null_array};
use arrow_schema::DataType;
use colfmt_ipc::{Compression, ErrorKind, Limits, ReadOptions};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::*;

fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    for (at, _) in bytes.windows(old.len()).enumerate().filter(|(_, window)| *window == old) {
        changed[at..at + new.len()].copy_from_slice(new);
    }
    assert_ne!(changed, bytes);
    changed
}

#[test]
fn every_truncation_is_an_error() {
    let batch = batch_of(StringArray::from(vec!["a", "b"]));
    for format in FORMATS {
        let bytes = write(&[batch.clone(), batch.clone()], format);
        for len in 4..bytes.len() {
            let cut = bytes[..len].to_vec();
            for reader in [Reader::from_bytes(cut.clone()), Reader::new(Cursor::new(cut))] {
                let error = read_all(reader).unwrap_err();
                assert!(error.to_string().contains("cut short"), "at {len}: {error}");
            }
        }
    }
}

/// `COLFMT_MUTATION_SEEDS` makes the run longer.
#[test]
fn mutations_give_an_error_or_valid_arrays() {
    let seeds = std::env::var("COLFMT_MUTATION_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let compressions = [Compression::None, Compression::None, Compression::Lz4, Compression::Zstd];
    let extremes = [0, 1, -1, 3, 1 << 31, (1 << 31) - 1, 1 << 32, 1 << 61, i64::MAX, i64::MIN];
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..seeds {
        let rng = &mut StdRng::seed_from_u64(seed);
        let format = FORMATS[rng.random_range(0..2)];
        let options = WriteOptions::default().compression(compressions[rng.random_range(0..4)]);
        let batches = arrays::batches(rng, format == Format::Stream);
        let whole = write_with(&batches[..2], options.format(format)).unwrap();
        for _ in 0..100 {
            let mut bytes = whole.clone();
            for _ in 0..rng.random_range(1..3) {
                let at = rng.random_range(0..bytes.len() - 8);
                let extreme: i64 = extremes[rng.random_range(0..extremes.len())];
                match rng.random_range(0..4) {
                    0 => bytes[at] ^= 1 << rng.random_range(0..8),
                    1 => bytes[at] = rng.random(),
                    2 => bytes[at & !3..][..4].copy_from_slice(&(extreme as i32).to_le_bytes()),
                    _ => bytes[at & !7..][..8].copy_from_slice(&extreme.to_le_bytes()),
                }
            }
            let Ok(batches) = read(&bytes) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            for column in batches.iter().flat_map(RecordBatch::columns) {
                column.to_data().validate_full().unwrap();
            }
            if !batches.is_empty() {
                write(&batches, Format::Stream);
            }
        }
    }
    assert!(refused > seeds * 10 && accepted > seeds * 10, "{refused} and {accepted}");
}

#[test]
fn other_kinds_of_input_are_named() {
    let inputs: [(&[u8], _); 4] = [
        (b"", "empty"),
        (b"PAR1....PAR1", "Parquet"),
        (b"FEA1....", "Feather version 1"),
        (b"id,name\n1,a\n", "not an Arrow IPC"),
    ];
    for (bytes, naming) in inputs {
        let error = read(bytes).unwrap_err();
        assert!(error.to_string().contains(naming), "{error}");
    }
}

#[test]
fn an_error_names_the_input_the_column_and_the_message() {
    let numbers = Arc::new(Int32Array::from(vec![1])) as _;
    let text = Arc::new(StringArray::from(vec!["needle"])) as _;
    let batch = RecordBatch::try_from_iter([("id", numbers), ("text", text)]).unwrap();
    let bytes = replace(&write(&[batch], Format::Stream), b"needle", b"\xFF");
    let error = read_all(ReadOptions::default().name("t.arrows").open_bytes(bytes)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(
        error.to_string().starts_with("t.arrows, column text: the message at byte "),
        "{error}"
    );
}

#[test]
fn a_body_that_is_only_claimed_is_not_allocated() {
    let bytes = write(&[batch_of(Int64Array::from(vec![1; 1001]))], Format::Stream);
    let padded = 8008_u64.next_multiple_of(64);
    let bytes = replace(&bytes, &padded.to_le_bytes(), &(1_i64 << 60).to_le_bytes());
    let error = read_all(Reader::new(Cursor::new(bytes))).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}

#[test]
fn a_length_that_no_bytes_vouch_for_is_bounded() {
    let bytes = write(&[batch_of(NullArray::new(12_345))], Format::Stream);
    let bytes = replace(&bytes, &12_345_i64.to_le_bytes(), &(1_i64 << 50).to_le_bytes());
    assert!(read(&bytes).unwrap_err().to_string().contains("claims 1125899906842624 values"));
}

#[test]
fn data_after_the_end_of_a_stream_is_an_error_but_zeros_are_not() {
    let bytes = write(&[batch_of(Int32Array::from(vec![1]))], Format::Stream);
    assert!(read(&bytes.repeat(2)).unwrap_err().to_string().contains("more data follows"));
    assert_eq!(read(&[bytes, vec![0; 4096]].concat()).unwrap().len(), 1);
}

#[test]
fn a_limit_is_named_when_it_refuses() {
    // Unoptimised, Arrow's `make_array` needs more than a test thread's stack at this depth.
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    thread.spawn(check_limits).unwrap().join().unwrap();
}

fn check_limits() {
    let nest = |depth| (1..depth).fold(DataType::Int8, |item, _| DataType::new_list(item, true));
    let deep = |depth| write(&[batch_of(new_null_array(&nest(depth), 1))], Format::File);
    assert!(read(&deep(128)).is_ok());

    let zeros = [batch_of(Int64Array::from(vec![0; 1000]))];
    let zeros = write_with(&zeros, WriteOptions::default().compression(Compression::Zstd)).unwrap();
    let (mut small_header, mut small_buffer) = (Limits::default(), Limits::default());
    small_header.footer_bytes = 16;
    small_buffer.page_bytes = 7_999;
    for (bytes, limits, name) in [
        (deep(129), Limits::default(), "nesting_depth"),
        (deep(140), Limits::default(), "nesting_depth"),
        (deep(1), small_header, "footer_bytes"),
        (zeros.clone(), small_header, "footer_bytes"),
        (zeros, small_buffer, "page_bytes"),
    ] {
        let error = read_all(ReadOptions::default().limits(limits).open_bytes(bytes)).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(name), "{error}");
    }
}
