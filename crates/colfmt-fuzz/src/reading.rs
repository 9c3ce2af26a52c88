//! What the fuzz targets ask of a reader: an error that names the file, or valid Arrow.

use arrow_array::RecordBatch;
use colfmt::dataset::DatasetInput;
use colfmt::filter::{Column, Literal};
use colfmt::inspect::InspectOptions;
use colfmt::scan::{ScanReader, Strings};
use colfmt::{Dataset, ErrorKind, Limits, OpenOptions, Scan};

/// A small file can hold far more rows than there is time for.
pub const MAX_ROWS: u64 = 2000;

/// Low, so that a run which takes much time or memory has found a way around them.
pub fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.footer_bytes, limits.page_bytes, limits.nesting_depth) = (1 << 20, 1 << 20, 32);
    limits
}

pub fn options() -> OpenOptions {
    // A table may name any URL. With an option that no store has, each is refused unasked.
    OpenOptions::new().limits(limits()).storage_options([("no_store", "")])
}

pub fn validate(batch: &RecordBatch) {
    for (column, field) in batch.columns().iter().zip(batch.schema().fields()) {
        assert_eq!(column.data_type(), field.data_type());
        column.to_data().validate_full().unwrap();
    }
}

/// Scans the dataset, and then reads it in one of several other ways, by `choice`. It says whether
/// the scan succeeded.
pub fn read(input: impl Into<DatasetInput>, choice: usize) -> bool {
    let input = input.into();
    let Ok(dataset) = options().open(input.clone()).inspect_err(assert_placed) else {
        return false;
    };
    if choice.is_multiple_of(5) && dataset.num_rows().unwrap() <= MAX_ROWS {
        examine(input);
    }
    let rows = dataset.num_rows().unwrap().min(MAX_ROWS);
    let scan = dataset.scan().threads(1).row_ranges(Some(0..rows)).batch_size(700);
    let first = drain(scan.batches());
    if rows == 0 {
        return true;
    }
    let names =
        dataset.schema().unwrap().fields().iter().map(|f| f.name().clone()).collect::<Vec<_>>();
    let (last, is_accepted) = (dataset.num_rows().unwrap() - 1, first.is_some());
    drain(match choice % 4 {
        0 => dataset.scan().threads(1).take(&[rows / 2, last, 0, rows / 2]),
        1 => {
            scan.strings(Strings::View).row_ranges((0..rows).step_by(3).map(|r| r..r + 1)).batches()
        }
        2 => scan.dictionaries(names).batches(),
        _ => filtered(&dataset, scan, first, choice / 4).batches(),
    });
    is_accepted
}

/// `inspect` and `verify` parse what no scan looks at.
fn examine(input: DatasetInput) {
    drop(
        options()
            .inspect(input.clone(), InspectOptions::new().pages(true))
            .inspect_err(assert_placed),
    );
    options()
        .verify_with(input, Some(1), |problems, _| {
            problems.iter().for_each(|problem| assert_placed(&problem.error));
            Ok(())
        })
        .unwrap();
}

/// Compares a column with a value of its own, so that statistics and indexes are consulted.
fn filtered(dataset: &Dataset, scan: Scan, sample: Option<RecordBatch>, choice: usize) -> Scan {
    let schema = dataset.schema().unwrap();
    let Some(index) = choice.checked_rem(schema.fields().len()) else { return scan };
    let column = Column::named(schema.field(index).name().as_str());
    if schema.field(index).extension_type_name() == Some("geoarrow.wkb") {
        let sql = format!("st_intersects_extent({column}, st_makeenvelope(170, 0, 5, 5))");
        return scan.filter(colfmt::Expr::parse(&sql).unwrap_or_else(|_| column.is_null()));
    }
    if colfmt_variant::is_variant(schema.field(index)) {
        let sql = format!("{column}.user.id = 7 OR {column}.tags[-1]::VARCHAR = {column}.other");
        return scan.filter(colfmt::Expr::parse(&sql).unwrap_or_else(|_| column.is_null()));
    }
    let value = sample.and_then(|rows| Literal::from_array(rows.column(index), 0).ok());
    scan.filter(match value {
        Some(value) if choice.is_multiple_of(3) => column.gt(value),
        Some(value) => column.eq(value),
        None => column.is_not_null(),
    })
}

/// Validates every batch, and returns the first unless one fails.
fn drain(batches: colfmt::Result<ScanReader>) -> Option<RecordBatch> {
    let mut first = None;
    for batch in batches.inspect_err(assert_refused).ok()? {
        let batch = batch.map_err(colfmt::Error::from).inspect_err(assert_placed).ok()?;
        validate(&batch);
        first.get_or_insert(batch);
    }
    first
}

/// Planning blames a file, or else the request, which may not suit a damaged schema.
fn assert_refused(error: &colfmt::Error) {
    assert!(error.file().is_some() || error.kind() == ErrorKind::InvalidInput, "{error}");
}

pub fn assert_placed(error: &colfmt::Error) {
    assert!(error.file().is_some(), "{error}");
}

/// A number that changes with any change to the input.
pub fn choice(bytes: &[u8]) -> usize {
    bytes.iter().fold(bytes.len(), |sum, &byte| sum + usize::from(byte))
}
