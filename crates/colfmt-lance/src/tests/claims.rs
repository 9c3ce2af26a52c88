//! Files made message by message, whose few bytes claim a great deal.

use colfmt_common::ErrorKind;
use prost::Message;

use super::*;
use crate::codec::Codec;
use crate::container::{Footer, write_table};
use crate::proto::container::*;
use crate::proto::layouts::*;

const PRESENT: i32 = 1;
const NULLABLE: i32 = 3;

/// A file whose `data` is followed by one column, which may be listed several times.
#[derive(Clone)]
struct Crafted {
    fields: Vec<FieldMessage>,
    data: Vec<u8>,
    pages: Vec<Page>,
    columns: u32,
}

fn field(id: i32, parent_id: i32, logical_type: &str) -> FieldMessage {
    let (name, logical_type) = (format!("f{id}"), logical_type.to_owned());
    FieldMessage { name, id, parent_id, logical_type, nullable: true, ..Default::default() }
}

impl Crafted {
    /// One row in one page.
    fn new(logical_type: &str, layout: LayoutKind, buffers: &[&[u8]]) -> Self {
        let buffer_sizes: Vec<u64> = buffers.iter().map(|buffer| buffer.len() as u64).collect();
        let buffer_offsets = (0..buffers.len()).map(|n| buffer_sizes[..n].iter().sum()).collect();
        let encoding = Some(Encoding::new("", PageLayout { layout: Some(layout) }.encode_to_vec()));
        let page = Page { buffer_offsets, buffer_sizes, rows: 1, encoding, first_row: 0 };
        let fields = vec![field(0, -1, logical_type)];
        Self { fields, data: buffers.concat(), pages: vec![page], columns: 1 }
    }

    fn one_null(logical_type: &str) -> Self {
        let layout = ConstantLayout { layers: vec![NULLABLE], ..Default::default() };
        Self::new(logical_type, LayoutKind::Constant(layout), &[])
    }

    fn bytes(self) -> Bytes {
        let (mut bytes, rows) = (self.data, self.pages.iter().map(|page| page.rows).sum());
        let mut append = |part: Vec<u8>| {
            bytes.extend(&part);
            (bytes.len() - part.len()) as u64..bytes.len() as u64
        };
        let schema = Some(SchemaMessage { fields: self.fields, metadata: Metadata::new() });
        let schema = append(FileDescriptor { schema, rows }.encode_to_vec());
        let column = append(ColumnMetadata { encoding: None, pages: self.pages }.encode_to_vec());
        let (metadata_start, column_table, columns) = (column.start, column.end, self.columns);
        write_table(&vec![column; columns as usize], &mut bytes);
        let (buffer_table, version) = (bytes.len() as u64, FileVersion::V2_2);
        write_table(&[schema], &mut bytes);
        Footer { metadata_start, column_table, buffer_table, buffers: 1, columns, version }
            .write(&mut bytes);
        bytes.into()
    }

    fn read(self) -> Result<Vec<Vec<ArrayRef>>> {
        let file = open(self.bytes())?;
        read(&file, &Selection::all(file.rows()), 100)
    }

    #[track_caller]
    fn assert_refused(self, kind: ErrorKind, words: &str) {
        let error = self.read().unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
}

#[test]
fn a_null_is_held_to_the_page_limit() {
    assert_eq!(Crafted::one_null("fixed_size_list:double:9").read().unwrap()[0][0].null_count(), 1);
    for item in ["double", "string", "fixed_size_list:bool:2000000000"] {
        Crafted::one_null(&format!("fixed_size_list:{item}:2000000000"))
            .assert_refused(ErrorKind::Limit, "page_bytes");
    }
}

#[test]
fn a_dictionary_that_takes_no_bytes_is_held_to_the_page_limit() {
    let no_bits = Codec::Bitpacked { word_bytes: 8, width: Some(0) };
    for codec in [no_bits, Codec::AllNull] {
        let layout = MiniBlockLayout {
            dictionary: codec.to_message(),
            dictionary_entries: 2_000_000_000,
            layers: vec![PRESENT],
            ..Default::default()
        };
        Crafted::new("int64", LayoutKind::MiniBlock(layout), &[&[], &[], &[]])
            .assert_refused(ErrorKind::Limit, "a dictionary's size is 16000000000");
    }
}

#[test]
fn levels_are_held_to_the_page_limit() {
    let layout = ConstantLayout {
        layers: vec![NULLABLE],
        definition: Codec::Flat { bits: 16 }.to_message(),
        definition_levels: u64::MAX,
        ..Default::default()
    };
    Crafted::new("int8", LayoutKind::Constant(layout), &[&[], &[1, 0]])
        .assert_refused(ErrorKind::Limit, "the size of the levels");
}

#[test]
fn bytes_that_are_claimed_many_times_over_are_refused() {
    let mut pages = Crafted::new("int8", LayoutKind::Constant(Default::default()), &[&[0; 1000]]);
    pages.pages = vec![pages.pages[0].clone(); 9];
    pages.clone().assert_refused(ErrorKind::Corrupt, "the column's pages overlap");
    Crafted { columns: 99, ..pages }.assert_refused(ErrorKind::Corrupt, "metadata overlap");
}

#[test]
fn a_long_name_above_many_fields_counts_for_each() {
    let mut file = Crafted::one_null("struct");
    file.fields[0].name = "x".repeat(1 << 20);
    file.fields.extend((1..2000).map(|id| field(id, 0, "int8")));
    file.assert_refused(ErrorKind::Limit, "the size of the columns' paths");
}

#[test]
fn only_descriptors_of_blobs_are_taken_for_them() {
    let rows = FullZipLayout {
        value_bits: Some(16),
        values: Codec::Packed { field_bytes: vec![1, 1] }.to_message(),
        layers: vec![PRESENT],
        ..Default::default()
    };
    let descriptors = Some(Box::new(PageLayout { layout: Some(LayoutKind::FullZip(rows)) }));
    let layout = LayoutKind::Blob(BlobLayout { descriptors, layers: vec![NULLABLE] });
    let mut file = Crafted::new("struct", layout, &[&[1, 2]]);
    file.fields[0].metadata.insert("packed".into(), "true".into());
    file.fields.extend([1, 2].map(|id| field(id, 0, "int8")));
    file.assert_refused(ErrorKind::Corrupt, "does not fit the column's type");
}
