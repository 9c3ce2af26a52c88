use std::io::{Read, Seek, SeekFrom};

use arrow_array::*;
use arrow_schema::{DataType, Field as ArrowField, Schema as ArrowSchema};

use super::reads::Watched;
use super::*;

fn contents() -> LargeBinaryArray {
    let video: Vec<u8> = (0..1_000_000).map(|byte: u32| (byte % 251) as u8).collect();
    [Some(&b"small"[..]), None, Some(&video), Some(b""), None].into_iter().collect()
}

fn first_design() -> RecordBatch {
    let field = ArrowField::new("b", DataType::LargeBinary, true)
        .with_metadata([("lance-encoding:blob", "true")]);
    RecordBatch::try_new(Arc::new(ArrowSchema::new(vec![field])), vec![Arc::new(contents())])
        .unwrap()
}

fn v2_columns() -> RecordBatch {
    let uris = StringArray::from(vec![None, None, None, None, Some("s3://elsewhere/film.mp4")]);
    let (fields, columns, _) = StructArray::from(batch([
        ("data", Arc::new(contents()) as _),
        ("uri", Arc::new(uris) as _),
    ]))
    .into_parts();
    let field = ArrowField::new_struct("b", fields.clone(), true)
        .with_metadata([("ARROW:extension:name", "lance.blob.v2")]);
    let blobs = StructArray::new(fields, columns, Some(vec![true, false, true, true, true].into()));
    RecordBatch::try_new(Arc::new(ArrowSchema::new(vec![field])), vec![Arc::new(blobs)]).unwrap()
}

fn lazily(file: &Arc<FileReader>) -> Vec<Option<Blob>> {
    let (field, context) = (&file.schema().fields[0], ScanContext::new(Some(1)));
    Columns::of_file(file.clone()).blobs(field, &Selection::all(5), &context).unwrap()
}

#[test]
fn a_scan_gives_the_blobs_themselves() {
    for (rows, version) in [(first_design(), FileVersion::V2_1), (v2_columns(), FileVersion::V2_2)]
    {
        let file = open(try_write(&rows, version, 1 << 20).unwrap()).unwrap();
        assert_holds(&file, &rows, &Selection::all(5), 2);
    }
}

#[test]
fn a_lazy_blob_reads_only_what_is_asked_for() {
    for rows in [first_design(), v2_columns()] {
        let source = Watched::new(write(&rows));
        let mut blobs = lazily(&open(source.clone()).unwrap());
        assert!(source.reads().iter().sum::<usize>() < 20_000);
        let sizes: Vec<_> = blobs[..4].iter().map(|blob| blob.as_ref().map(Blob::size)).collect();
        assert_eq!(sizes, [Some(5), None, Some(1_000_000), Some(0)]);

        let (video, mut end) = (blobs[2].as_mut().unwrap(), Vec::new());
        assert_eq!(*video.read_range(251..254).unwrap(), [0, 1, 2]);
        assert!(video.read_range(0..1_000_001).is_err());
        video.seek(SeekFrom::End(-10)).unwrap();
        video.read_to_end(&mut end).unwrap();
        assert_eq!((&end[..], source.reads()), (&contents().value(2)[999_990..], vec![3, 10]));
    }
}

#[test]
fn a_reference_to_the_outside_is_given_but_not_followed() {
    let blob = lazily(&open(write(&v2_columns())).unwrap()).remove(4).unwrap();
    assert_eq!(blob.uri(), Some("s3://elsewhere/film.mp4"));
    assert!(blob.read_range(0..0).is_err());
}
