//! Encodings, compression, several files, and input that is large or damaged.

use std::io::Write;

use colfmt_io::storage::Location;
use rand::prelude::*;

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn marks_and_compression_make_no_difference() {
    for sample in [ORDERS, EVENTS] {
        let (marked, (start, end)) = (format!("\u{feff}{sample}"), sample.as_bytes().split_at(100));
        let variants = [
            marked.clone().into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            gzip(&utf16(&marked, u16::to_be_bytes)),
            [gzip(start), gzip(end)].concat(),
            [zstd(start), zstd(end)].concat(),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_same(&read(variant), &read(sample), &index.to_string());
        }
    }
}

#[test]
fn an_encoding_without_a_mark_is_refused_until_it_is_named() {
    let legacy = encoding_rs::WINDOWS_1252.encode(ORDERS).0.into_owned();
    for (bytes, name, line) in [
        (legacy, "latin1", "a, line 2: "),
        (utf16(ORDERS, u16::to_le_bytes), "utf-16le", "a, line 1: "),
    ] {
        assert_refused(attempt(&bytes, |_| {}), &[line, "<encoding "]);
        let named = attempt(&bytes, |options| options.encoding = parse_encoding(name).ok());
        assert_same(&named.unwrap(), &read(ORDERS), name);
    }
}

#[test]
fn a_compressed_file_that_is_cut_short_is_refused() {
    for whole in [gzip(ORDERS.as_bytes()), zstd(ORDERS.as_bytes())] {
        assert_refused(attempt(&whole[..whole.len() - 1], |_| {}), &["a: "]);
    }
}

#[test]
fn files_are_united_by_column_name() {
    let expected = ["{'a':1.0,'b':'7','c':null}", "{'a':0.5,'b':'007','c':true}"];
    let csv: [&[u8]; 3] = [b"a,b\n1,7\n", b"", b"c;b;a\ntrue;007;0.5\n"];
    let json: [&[u8]; 2] = [br#"{"a":1,"b":"7"}"#, br#"{"c":true,"b":"007","a":0.5}"#];
    for files in [&csv[..], &json] {
        assert_eq!(read_all(files, TextOptions::default()).unwrap().rows(), expected);
    }
    assert_refused(read_all(&[csv[0], json[0]], TextOptions::default()), &["b: ", "mixed"]);
}

#[test]
fn records_and_lines_are_the_same_wherever_a_read_ends() {
    let tails = [
        ("x\r\n\"", "\"\r\n\"é\"\"\r\n\"\r\n"),
        ("{\"x\":\"", "\"}\r\n{\"x\":\r\n\"é\\\"\\r\\n\"}\r\n"),
    ];
    for ((start, tail), line) in tails.into_iter().zip(["line 5", "line 4"]) {
        for before_the_end in 0..tail.len() {
            let filler = "-".repeat(window::STEP_BYTES - start.len() - before_the_end);
            let text = [start, &filler, tail].concat();
            let found = read(&text).batches.pop().unwrap();
            assert_eq!(
                found.slice(1, 1)["x"].as_ref(),
                &arrow_array::StringArray::from(vec!["é\"\r\n"]) as &dyn arrow_array::Array
            );
            assert_refused(attempt([text.as_bytes(), b"\xff"].concat(), |_| {}), &[line]);
        }
    }
}

#[test]
fn an_open_quote_does_not_take_the_file_into_memory() {
    let text = format!("a,b\n1,2\n3,\"{}", "4,5\n".repeat(200_000));
    assert_refused(
        attempt(text, |o| o.max_record_size = Some(1000)),
        &["a, line 3: ", "<max_record_size ?>"],
    );
}

#[test]
fn a_file_that_changes_between_the_passes_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x\n1\n").unwrap();
    let stored = TextFile::new(Location::local(file.path()).open().unwrap(), crate::Format::Csv);
    let import = Import::open(vec![stored], TextOptions::default()).unwrap();
    std::fs::write(&file, "y\n2\n3\n").unwrap();
    let mut batches = import.batches(0);
    assert!(batches.next().unwrap().unwrap_err().to_string().contains("changed"));
    assert!(batches.next().is_none());
}

#[test]
fn damaged_text_is_read_whole_or_refused_with_a_place() {
    let rng = &mut StdRng::seed_from_u64(0);
    for sample in [ORDERS, EVENTS].repeat(300) {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..6) {
            let at = rng.random_range(0..bytes.len());
            let new = b"\",;\t\r\n \\{}[]:0.-eu".choose(rng).filter(|_| rng.random());
            bytes.splice(at..at + rng.random_range(0..2), new.copied());
        }
        if let Err(error) = attempt(&bytes, |_| {}) {
            assert!(error.to_string().starts_with("a, line "), "{error}");
        }
    }
}

#[test]
fn a_workbook_or_parquet_is_not_taken_for_text_in_another_encoding() {
    for (start, what) in [
        (&b"PK\x03\x04\x14\0"[..], "a ZIP archive"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "a workbook"),
        (b"PAR1\x15\x04\x15\x90", "Parquet"),
    ] {
        assert_refused(attempt(start, |_| {}), &["a: it is not text", what]);
    }
}

#[test]
fn a_head_gives_the_start_of_a_large_input_and_says_so() {
    let rows = 3 * pass::BATCH_ROWS;
    let csv = format!("x\n{}late\n", "1\n".repeat(rows));
    let json = "{\"x\":1}\n".repeat(rows) + "{\"x\":\"late\"}";
    for text in [csv, json] {
        let start = attempt(&text, |options| options.head = Some(5)).unwrap();
        assert_eq!((start.types(), start.rows().len()), (vec![DataType::Int64], pass::BATCH_ROWS));
        start.assert_noted("a: the types come from the start of the file");
        let whole = attempt(&text, |options| options.head = Some(rows as u64 + 1)).unwrap();
        assert_eq!((whole.types(), whole.rows().len()), (vec![DataType::Utf8], rows + 1));
    }
    let small = read_all(&[b"x\n1\n", b"x\na\n"], TextOptions::new().head(1)).unwrap();
    assert_eq!(small.values(), "'1' 'a'");
}
