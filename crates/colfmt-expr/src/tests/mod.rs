mod bounds;
mod functions;
mod meaning;
mod random;
mod text;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::DataType;
use colfmt_common::{Limits, Result};

use super::*;
use crate::syntax::expr::Comparison;

fn bind(filter: &Filter, batch: &RecordBatch) -> Result<Predicate> {
    Predicate::bind(filter, batch.schema_ref(), &Limits::default())
}

fn try_matches(text: &str, batch: &RecordBatch) -> Result<Vec<usize>> {
    let filter = Filter::parse(text)?;
    assert_eq!(Filter::parse(&filter.to_string()).unwrap(), filter);
    Ok(bind(&filter, batch)?.evaluate(batch)?.set_indices().collect())
}

fn try_values(text: &str, batch: &RecordBatch) -> Result<ArrayRef> {
    let expr = Expr::parse(text)?;
    assert_eq!(Expr::parse(&expr.to_string()).unwrap(), expr);
    BoundExpr::bind(&expr, batch.schema_ref(), &Limits::default())?.evaluate(batch)
}

/// Each assigned column's position, and its new values.
fn assign(text: &str, batch: &RecordBatch) -> Result<Vec<(usize, ArrayRef)>> {
    let bound = BoundExpr::bind_assignments(
        &parse_assignments(text)?,
        batch.schema_ref(),
        &Limits::default(),
    )?;
    bound.into_iter().map(|(position, value)| Ok((position, value.evaluate(batch)?))).collect()
}

/// A column of these values, in which "null" is one.
fn parsed(texts: &[&str], data_type: &DataType) -> ArrayRef {
    let texts: StringArray = texts.iter().map(|&text| (text != "null").then_some(text)).collect();
    arrow_cast::cast(&texts, data_type).unwrap()
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

#[track_caller]
fn check(batch: &RecordBatch, cases: &[(&str, &[usize])]) {
    for (text, rows) in cases {
        assert_eq!(try_matches(text, batch).unwrap(), *rows, "{text} on {}", batch.schema());
    }
}

#[track_caller]
fn refused(text: &str, batch: &RecordBatch, naming: &str) {
    let message = try_matches(text, batch).unwrap_err().to_string();
    assert!(message.contains(naming), "{text}: {message}");
}
