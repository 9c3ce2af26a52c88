//! Whether a batch fits a writer's schema.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields, SchemaRef};
use colfmt_common::{Error, Result};

/// Refuses a batch whose columns are not those of `schema`, by name and type.
pub fn check_columns(schema: &SchemaRef, batch: &RecordBatch) -> Result<()> {
    let (expected, given) = (schema.fields(), batch.schema_ref().fields());
    if expected.len() != given.len() {
        let (given, expected) = (given.len(), expected.len());
        return Err(Error::invalid(format!("a batch has {given} columns, the schema {expected}")));
    }
    for (expected, given) in expected.iter().zip(given) {
        let name = given.name();
        let wanted = expected.data_type();
        let got = given.data_type();
        if name != expected.name() || !same_type(wanted, got) {
            let message = format!("it is {wanted}, but a batch has {name:?} of {got} in its place");
            return Err(Error::invalid(message).with_column(expected.name()));
        }
    }
    Ok(())
}

/// Equal but for what Parquet does not store or checks value by value: the names of lists' items
/// and maps' entries, metadata and nullability.
fn same_type(a: &DataType, b: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    let members = |a: &Fields, b: &Fields, named: bool| {
        let same = |(a, b): (&FieldRef, &FieldRef)| {
            (!named || a.name() == b.name()) && same_type(a.data_type(), b.data_type())
        };
        a.len() == b.len() && a.iter().zip(b).all(same)
    };
    match (a, b) {
        (Struct(a), Struct(b)) => members(a, b, true),
        (List(a), List(b)) | (LargeList(a), LargeList(b)) => {
            same_type(a.data_type(), b.data_type())
        }
        (FixedSizeList(a, m), FixedSizeList(b, n)) => {
            m == n && same_type(a.data_type(), b.data_type())
        }
        (Map(a, m), Map(b, n)) => match (a.data_type(), b.data_type()) {
            (Struct(a), Struct(b)) => m == n && members(a, b, false),
            _ => false,
        },
        _ => a == b,
    }
}
