use std::io::{self, IoSlice, Write};

use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, ListArray, StringArray, StringViewArray, UInt32Array};
use arrow_select::take::take;
use colfmt_ipc::Compression;

use crate::*;

fn texts() -> impl Iterator<Item = String> {
    (0..10_000).map(|i| format!("a string that is too long to inline, number {i:05}"))
}

#[test]
fn a_slice_sends_only_its_own_values() {
    let lists = (0..10_000).map(|i| Some([Some(i), None, Some(-i)]));
    let wholes = [
        batch_of(Int64Array::from_iter_values(0..10_000)),
        batch_of(StringArray::from_iter_values(texts())),
        batch_of(StringViewArray::from_iter_values(texts())),
        batch_of(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
    ];
    for whole in wholes {
        for start in [0, 5_003, 9_990] {
            let slice = [whole.slice(start, 10)];
            let bytes = write(&slice, Format::Stream);
            assert!(bytes.len() < 1_500, "{} bytes for {}", bytes.len(), whole.schema());
            assert_eq!(read(&bytes).unwrap(), slice);
        }
    }
}

#[test]
fn scattered_views_are_gathered_and_repeated_views_are_not() {
    let strings = StringViewArray::from_iter_values(texts());
    let scattered = UInt32Array::from_iter_values((0..10_000).step_by(100));
    let repeated = UInt32Array::from_iter_values((0..10_000).map(|row| 5_000 + row % 3));
    for (rows, value_bytes) in [(scattered, 100 * 50), (repeated, 3 * 50)] {
        let batches = [batch_of(take(&strings, &rows, None).unwrap())];
        let bytes = write(&batches, Format::Stream);
        assert!(bytes.len() < 16 * rows.len() + value_bytes + 600, "{} bytes", bytes.len());
        assert_eq!(read(&bytes).unwrap(), batches);
    }
}

#[test]
fn the_sink_is_handed_the_arrays_own_memory_in_one_write() {
    #[derive(Default)]
    struct Addresses(Vec<Vec<*const u8>>);
    impl Write for Addresses {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.write_vectored(&[IoSlice::new(bytes)])
        }
        fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
            self.0.push(slices.iter().map(|slice| slice.as_ptr()).collect());
            Ok(slices.iter().map(|slice| slice.len()).sum())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let strings = StringArray::from_iter_values(texts());
    let own = [strings.offsets().as_ptr().cast(), strings.values().as_ptr()];
    let batch = batch_of(strings);
    let mut writer = Writer::stream(Addresses::default(), batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    let writes = writer.finish().unwrap().0;
    assert!(writes.iter().any(|write| own.iter().all(|address| write.contains(address))));
}

#[test]
fn compression_shrinks_what_can_shrink() {
    let batches = [batch_of(StringArray::from_iter_values(texts()))];
    for compression in [Compression::Lz4, Compression::Zstd] {
        let bytes = write_with(&batches, WriteOptions::default().compression(compression)).unwrap();
        assert!(bytes.len() < write(&batches, Format::Stream).len() / 4);
        assert_eq!(read(&bytes).unwrap(), batches);
    }
}
