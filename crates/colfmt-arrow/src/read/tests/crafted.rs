//! Files made page by page, for what no current writer emits.

use arrow_schema::{DataType, Field};
use colfmt_core::varint;

use super::*;

/// A Thrift struct in the compact protocol.
#[derive(Clone, Default)]
pub struct Thrift(Vec<u8>);

impl Thrift {
    fn field(mut self, id: i64, kind: u8) -> Self {
        self.0.push(kind);
        varint::write_signed(id, &mut self.0);
        self
    }

    pub fn int(mut self, id: i64, value: usize) -> Self {
        self = self.field(id, 6);
        varint::write_signed(value as i64, &mut self.0);
        self
    }

    pub fn text(mut self, id: i64, text: &str) -> Self {
        self = self.field(id, 8);
        varint::write(text.len() as u64, &mut self.0);
        self.0.extend(text.bytes());
        self
    }

    pub fn nested(mut self, id: i64, inner: Self) -> Self {
        self = self.field(id, 12);
        self.0.extend(inner.end());
        self
    }

    pub fn list(mut self, id: i64, elements: Vec<Self>) -> Self {
        self = self.field(id, 9);
        self.0.push(0xfc);
        varint::write(elements.len() as u64, &mut self.0);
        self.0.extend(elements.into_iter().flat_map(Self::end));
        self
    }

    pub fn end(mut self) -> Vec<u8> {
        self.0.push(0);
        self.0
    }
}

pub fn thrift() -> Thrift {
    Thrift::default()
}

pub const REQUIRED: usize = 0;
pub const OPTIONAL: usize = 1;
pub const REPEATED: usize = 2;

pub fn int32_leaf(repetition: usize) -> Thrift {
    thrift().int(1, 1).int(3, repetition).text(4, "x")
}

pub fn ints(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Levels as on a v1 page, each in a run of its own.
pub fn levels(levels: &[u8]) -> Vec<u8> {
    let runs = levels.iter().flat_map(|&level| [2, level]);
    (levels.len() as u32 * 2).to_le_bytes().into_iter().chain(runs).collect()
}

pub fn page(page_type: usize, field: i64, header: Thrift, body: &[u8]) -> Vec<u8> {
    let sizes = thrift().int(1, page_type).int(2, body.len()).int(3, body.len());
    [&sizes.nested(field, header).end(), body].concat()
}

pub fn data_page(levels: usize, encoding: usize, body: &[u8]) -> Vec<u8> {
    page(0, 5, thrift().int(1, levels).int(2, encoding).int(3, 3).int(4, 3), body)
}

pub fn dictionary_page(values: &[i32]) -> Vec<u8> {
    page(2, 7, thrift().int(1, values.len()).int(2, 0), &ints(values))
}

/// A file of one leaf and one row group. A field that is given again replaces the first.
pub struct File {
    pub leaf: Thrift,
    pub pages: Vec<u8>,
    pub chunk: Thrift,
    pub rows: usize,
    pub footer: Thrift,
}

impl File {
    pub fn new(leaf: Thrift, rows: usize, levels: usize, pages: &[Vec<u8>]) -> Self {
        let pages = pages.concat();
        let chunk = thrift().int(4, 0).int(5, levels).int(7, pages.len()).int(9, 4);
        Self { leaf, pages, chunk, rows, footer: thrift() }
    }

    pub fn bytes(self) -> Bytes {
        let group = thrift().list(1, vec![thrift().nested(3, self.chunk)]).int(3, self.rows);
        let schema = vec![thrift().text(4, "root").int(5, 1), self.leaf];
        let footer = self.footer.list(2, schema).list(4, vec![group]).end();
        let length = (footer.len() as u32).to_le_bytes();
        [b"PAR1", &self.pages[..], &footer, &length, b"PAR1"].concat().into()
    }

    pub fn printed(self) -> Result<Vec<String>> {
        read(&self.bytes()).map(|batch| printed(&batch, 0))
    }

    pub fn error(self) -> String {
        self.printed().unwrap_err().to_string()
    }
}

fn three_numbers() -> File {
    File::new(int32_leaf(REQUIRED), 3, 3, &[data_page(3, 0, &ints(&[1, 2, 3]))])
}

fn three_from_a_dictionary() -> File {
    let pages = [dictionary_page(&[7, 8]), data_page(3, 8, &[1, 3, 0b101])];
    File::new(int32_leaf(REQUIRED), 3, 3, &pages)
}

#[test]
fn rows_that_span_pages_are_joined_under_every_selection() {
    let page = |repetition: &[u8], values: &[i32]| {
        let body = [levels(repetition), levels(&vec![1; values.len()]), ints(values)].concat();
        data_page(values.len(), 0, &body)
    };
    let pages = [
        page(&[0, 0, 1], &[1, 2, 3]),
        page(&[1], &[4]),
        page(&[1, 0], &[5, 6]),
        page(&[0], &[7]),
        page(&[1], &[8]),
    ];
    let file = open(&File::new(int32_leaf(REPEATED), 4, 8, &pages).bytes()).unwrap();
    let all = ["[1]", "[2, 3, 4, 5]", "[6]", "[7, 8]"];
    for subset in 1..16_usize {
        let rows = || (0..4).filter(move |row| subset >> row & 1 == 1);
        let by_mask = Selection::from_mask((0..4).map(|row| subset >> row & 1 == 1).collect());
        for selection in [Selection::from_rows(4, rows()), by_mask] {
            let expected: Vec<&str> = rows().map(|row| all[row]).collect();
            assert_eq!(printed(&read_rows(&file, selection).unwrap(), 0), expected);
        }
    }
}

#[test]
fn pages_of_fixed_size_lists_are_passed_by_their_headers() {
    let page = |repetition: &[u8], values: &[i32]| {
        let body = [levels(repetition), levels(&vec![1; values.len()]), ints(values)].concat();
        data_page(values.len(), 0, &body)
    };
    let unreadable = data_page(4, 0, &[0xff; 9]);
    let pages = [unreadable, page(&[1], &[5]), page(&[1, 0], &[6, 7]), page(&[1, 1], &[8, 9])];
    let pages = [&pages[..], &[page(&[0, 1, 1], &[10, 11, 12])]].concat();
    let file = open(&File::new(int32_leaf(REPEATED), 4, 12, &pages).bytes()).unwrap();
    let DataType::List(item) = file.schema().field(0).data_type() else { panic!("no list") };
    let fields = [Field::new("x", DataType::FixedSizeList(item.clone(), 3), false).into()];
    // The second time round, the places that were learnt are jumped to.
    for (row, expected) in [(3, "[10, 11, 12]"), (2, "[7, 8, 9]")].repeat(2) {
        let read = scan(&file, &fields, Selection::from_rows(4, [row]), 9, ScanContext::new(None));
        assert_eq!(printed(&read.unwrap()[0], 0), [expected]);
    }
    let seeks = [&fields[0], &file.schema().fields()[0]].map(|field| {
        let column = ColumnRequest { index: 0, field: field.clone(), purpose: Purpose::Output };
        file.layout_stats(&[column], &ScanContext::new(None)).unwrap().groups[0].leaves[0].seek
    });
    assert_eq!(seeks, [Seek::Headers, Seek::Pages]);
}

#[test]
fn padding_empty_pages_and_index_pages_are_passed_over() {
    let pages = [
        data_page(0, 0, &[]),
        page(1, 6, thrift(), &[9; 5]),
        data_page(2, 0, &ints(&[1, 2, 0, 0])),
    ];
    assert_eq!(File::new(int32_leaf(REQUIRED), 2, 2, &pages).printed().unwrap(), ["1", "2"]);
}

#[test]
fn legacy_bit_packed_levels_are_read() {
    let header = thrift().int(1, 3).int(2, 0).int(3, 4).int(4, 4);
    let pages = [page(0, 5, header, &[&[0b1010_0000][..], &ints(&[4, 5])].concat())];
    assert_eq!(
        File::new(int32_leaf(OPTIONAL), 3, 3, &pages).printed().unwrap(),
        ["4", "null", "5"]
    );
}

#[test]
fn zero_offsets_and_row_counts_in_old_footers_are_worked_around() {
    let file = three_from_a_dictionary();
    let file = File { chunk: file.chunk.int(11, 0), rows: 0, ..file };
    assert_eq!(file.printed().unwrap(), ["8", "7", "8"]);
}

#[test]
fn early_parquet_java_may_leave_the_dictionary_header_out_of_the_size() {
    let by = |writer| {
        let file = three_from_a_dictionary();
        let size = file.pages.len() - (dictionary_page(&[7, 8]).len() - 8);
        File { chunk: file.chunk.int(7, size), footer: thrift().text(6, writer), ..file }
    };
    assert_eq!(by("parquet-mr version 1.2.8").printed().unwrap(), ["8", "7", "8"]);
    assert!(by("parquet-mr version 1.12.0").printed().is_err());
}

#[test]
fn a_cached_dictionary_is_passed_even_if_the_data_offset_falls_short() {
    let pages = [dictionary_page(&[7, 8]), data_page(100, 8, &[1, 200, 1, 1])];
    let file = File::new(int32_leaf(REQUIRED), 100, 100, &pages);
    let file = open(&File { chunk: file.chunk.int(11, 4).int(9, 4 + 8), ..file }.bytes()).unwrap();
    for row in [0, 99] {
        assert_eq!(printed(&read_rows(&file, Selection::from_rows(100, [row])).unwrap(), 0), ["8"]);
    }
}

#[test]
fn a_field_without_a_repetition_is_required() {
    let file = File { leaf: thrift().int(1, 1).text(4, "x"), ..three_numbers() };
    assert_eq!(file.printed().unwrap(), ["1", "2", "3"]);
}

#[test]
fn unknown_fields_and_logical_types_are_skipped() {
    let future = || thrift().list(1, vec![thrift().text(900, "later")]);
    let file = three_numbers();
    let leaf = file.leaf.nested(10, thrift().nested(2000, future()));
    let file = File {
        leaf,
        chunk: file.chunk.list(15, vec![future()]),
        footer: thrift().nested(77, future()),
        ..file
    };
    assert_eq!(file.printed().unwrap(), ["1", "2", "3"]);
}

#[test]
fn an_error_gives_the_file_the_row_group_the_column_and_the_page() {
    let mut file = three_numbers();
    let header = thrift().int(1, 0).int(2, 12).int(3, 12).int(4, 1234);
    let header = header.nested(5, thrift().int(1, 3).int(2, 0).int(3, 3).int(4, 3));
    file.pages = [header.end(), ints(&[1, 2, 3])].concat();
    file.chunk = file.chunk.int(7, file.pages.len());
    assert_eq!(
        file.error(),
        "<memory>, row group 0, column x, page at byte 4: the checksum does not match"
    );
}

#[test]
fn counts_that_disagree_are_errors() {
    assert!(
        File { rows: 2, footer: thrift().int(3, 2), ..three_numbers() }
            .error()
            .contains("3 values for the row group's 2 rows")
    );
    assert!(File { rows: 2, ..three_numbers() }.error().contains("3 values for its 2 rows"));
    let short = File::new(int32_leaf(REQUIRED), 3, 3, &[data_page(3, 0, &ints(&[1, 2]))]);
    assert!(short.error().contains("fewer values"));
    let list = |rows, repetition: &[u8], definition: &[u8]| {
        let body = [levels(repetition), levels(definition), ints(&[1, 2])].concat();
        File::new(int32_leaf(REPEATED), rows, 2, &[data_page(2, 0, &body)]).error()
    };
    assert!(list(1, &[0, 0], &[1, 1]).contains("more rows"));
    assert!(list(2, &[0, 1], &[1, 1]).contains("fewer rows"));
    assert!(list(1, &[1, 0], &[1, 1]).contains("middle of a row"));
    assert!(list(1, &[0, 1], &[0, 1]).contains("null or empty"));
    assert!(list(1, &[0, 1], &[1, 0]).contains("null or empty"));
}

#[test]
fn lzo_and_a_damaged_encrypted_footer_are_refused_by_name() {
    let file = three_numbers();
    assert!(File { chunk: file.chunk.int(4, 3), ..file }.error().contains("LZO"));
    let encrypted = Bytes::from_static(b"PARE\0\0\0\0\0\0\0\0PARE");
    assert!(read(&encrypted).unwrap_err().to_string().contains("encrypted"));
}

#[test]
fn what_is_not_a_whole_parquet_file_is_named_for_what_it_is() {
    let whole = three_numbers().bytes();
    let cases = [
        (whole.slice(..0), "empty"),
        (whole.slice(..30), "cut short"),
        ("a,b\n1,2\n".into(), "not Parquet"),
    ];
    for (bytes, cause) in cases {
        assert!(read(&bytes).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
