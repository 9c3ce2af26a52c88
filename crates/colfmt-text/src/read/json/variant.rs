//! JSON values of any shape as Variants.

use std::sync::Arc;

use arrow_array::ArrayRef;
use colfmt_common::Result;
use colfmt_variant::{Builder, Scalar, json};

use super::tape::{Element, Tape};
use crate::read::column::BadValue;

/// The values at `positions`. One that is JSON's null as a whole becomes SQL's, as in other types.
pub fn from_tape(tape: &Tape, positions: &[u32]) -> Result<ArrayRef, BadValue> {
    let values = positions.iter().map(|&at| (tape.get(at) != Element::Null).then_some(at));
    build(values, |at, builder| builder.row(|builder| write(tape, at, builder)))
}

/// CSV fields that hold JSON.
pub fn from_cells(cells: &[Option<&str>]) -> Result<ArrayRef, BadValue> {
    build(cells.iter().copied(), json::parse)
}

fn build<T>(
    values: impl Iterator<Item = Option<T>>,
    add: impl Fn(T, &mut Builder) -> Result<()>,
) -> Result<ArrayRef, BadValue> {
    let mut builder = Builder::default();
    for (row, value) in values.enumerate() {
        match value {
            Some(value) => add(value, &mut builder).map_err(|error| (row, error.to_string()))?,
            None => builder.null(),
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn write(tape: &Tape, at: u32, builder: &mut Builder) -> Result<()> {
    let scalar = match tape.get(at) {
        Element::Null => Scalar::Null,
        Element::True => Scalar::Boolean(true),
        Element::False => Scalar::Boolean(false),
        Element::Number(text) => json::number(tape.string(text))?,
        Element::String(text) => Scalar::String(tape.string(text)),
        Element::List(_) => {
            return builder.array(|builder| {
                tape.inside(at).try_for_each(|item| {
                    builder.item();
                    write(tape, item, builder)
                })
            });
        }
        Element::Object(_) => {
            return builder.object(|builder| {
                tape.members(at).try_for_each(|(key, value)| {
                    builder.key(key);
                    write(tape, value, builder)
                })
            });
        }
    };
    builder.scalar(scalar);
    Ok(())
}
