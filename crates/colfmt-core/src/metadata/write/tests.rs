use bytes::Bytes;

use crate::Limits;
use crate::metadata::*;

fn footer_of(fields: Vec<SchemaNode>) -> NewFooter {
    NewFooter {
        schema: Schema::new(fields).unwrap(),
        row_groups: Vec::new(),
        sorting_columns: Vec::new(),
        key_values: vec![("origin".into(), "test".into())],
        created_by: "colfmt".into(),
    }
}

fn read_back(footer: &NewFooter) -> Footer {
    let bytes = Bytes::from(footer.to_bytes().unwrap());
    Footer::parse(bytes.slice(..bytes.len() - TRAILER_BYTES), &Limits::default()).unwrap()
}

#[test]
fn every_annotation_survives_the_footer() {
    use LogicalType::*;
    let mut annotations = vec![String, Enum, Date, Interval, Null, Json, Bson, Uuid, Float16];
    annotations.push(Decimal { precision: 9, scale: 2 });
    annotations.push(Geography { crs: Some("srid:4326".into()), algorithm: Some(2) });
    for unit in [TimeUnit::Millis, TimeUnit::Micros, TimeUnit::Nanos] {
        annotations.extend([Time { utc: false, unit }, Timestamp { utc: true, unit }]);
    }
    annotations.extend([8, 16, 32, 64].map(|bits| Integer { bits, signed: bits < 32 }));
    let leaves = annotations.into_iter().zip(0..).map(|(logical, id)| SchemaNode {
        name: format!("c{id}"),
        repetition: Repetition::Optional,
        logical_type: Some(logical),
        field_id: Some(id),
        kind: NodeKind::Leaf(PhysicalType::FixedLenByteArray(12)),
    });
    let footer = footer_of(leaves.collect());
    let read = read_back(&footer);
    assert_eq!(read.schema, footer.schema);
    assert_eq!(read.value("origin").unwrap(), "test");
}

#[test]
fn a_page_header_reads_back_and_verifies_its_body() {
    let kind = PageKind::DataV2 {
        levels: 9,
        nulls: 2,
        rows: 4,
        encoding: Encoding::Alp,
        repetition_bytes: 1,
        definition_bytes: 3,
        compressed: false,
    };
    let (header, mut bytes) = (PageHeader::for_body(kind, &[b"ab", b"cd"], 7).unwrap(), vec![]);
    header.write(&mut bytes);
    assert_eq!(PageHeader::parse(&bytes).unwrap(), (header, bytes.len()));
    header.verify(b"abcd").unwrap();
    assert!(PageHeader::for_body(kind, &[], 1 << 31).is_err());
}
