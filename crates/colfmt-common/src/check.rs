//! Whether a batch fits a writer's schema.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};

use crate::nesting::children;
use crate::{Error, Result};

/// Refuses a batch whose columns are not those of `schema`, by name and type.
pub fn check_columns(schema: &Schema, batch: &RecordBatch) -> Result<()> {
    let (expected, given) = (schema.fields(), batch.schema_ref().fields());
    if expected.len() != given.len() {
        let (given, expected) = (given.len(), expected.len());
        return Err(Error::invalid(format!("a batch has {given} columns, the schema {expected}")));
    }
    for (expected, given) in expected.iter().zip(given) {
        let name = given.name();
        let wanted = expected.data_type();
        let got = given.data_type();
        if name != expected.name() || !is_same_type(wanted, got, true) {
            let message = format!("it is {wanted}, but a batch has {name:?} of {got} in its place");
            return Err(Error::invalid(message).with_column(expected.name()));
        }
    }
    Ok(())
}

/// Equal but for metadata, nullability, and the names of lists' items and maps' entries.
fn is_same_type(a: &DataType, b: &DataType, are_members_named: bool) -> bool {
    use DataType::{Dictionary, FixedSizeList, LargeList, List, Map, Struct, Union};
    let is_same_layout = match (a, b) {
        (Dictionary(m, a), Dictionary(n, b)) => return m == n && is_same_type(a, b, true),
        (Struct(a), Struct(b)) => a.len() == b.len(),
        (List(_), List(_)) | (LargeList(_), LargeList(_)) => true,
        (FixedSizeList(_, m), FixedSizeList(_, n)) => m == n,
        (Map(_, m), Map(_, n)) => m == n,
        _ => a.equals_datatype(b),
    };
    let names_count = are_members_named && matches!(a, Struct(_) | Union(..));
    // Writers name a map's key and value as they like.
    let below = !matches!(a, Map(..));
    is_same_layout
        && children(a).into_iter().zip(children(b)).all(|(a, b)| {
            (!names_count || a.name() == b.name())
                && is_same_type(a.data_type(), b.data_type(), below)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_members_count_but_not_those_of_items() {
        let is_same =
            |a: &str, b: &str| is_same_type(&a.parse().unwrap(), &b.parse().unwrap(), true);
        assert!(is_same("List(Int8)", "List(non-null Int8, field: 'element')"));
        assert!(!is_same("List(Int8)", "LargeList(Int8)"));
        for outer in ["T", "List(T)", "ListView(T)", "Dictionary(Int8, T)"] {
            let [a, b] =
                [r#"Struct("a": Int8)"#, r#"Struct("b": Int8)"#].map(|it| outer.replace('T', it));
            assert!(is_same(&a, &a) && !is_same(&a, &b), "{outer}");
        }
    }
}
