//! The arguments of a call, converted to the types that its function takes.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use super::cast::{convert, to_canonical};
use crate::syntax::literal::Literal;
use crate::typed::node::TypedExpr;
use crate::typed::types::{TIMESTAMP, canonical, common_type, output_type};

pub(crate) struct Args<'a> {
    /// The function's name as it was written, or the operator's symbol.
    pub name: &'a str,
    pub values: Vec<TypedExpr>,
}

impl Args<'_> {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// The canonical type of an argument.
    pub fn data_type(&self, index: usize) -> DataType {
        canonical(&self.values[index].data_type)
    }

    /// An argument of any type, in the canonical one.
    pub fn any(&self, index: usize) -> Result<TypedExpr> {
        to_canonical(&self.values[index])
    }

    pub fn mismatch(&self, index: usize, wanted: &str) -> Error {
        let found = output_type(&self.values[index].data_type);
        Error::invalid(format_args!(
            "{} takes {wanted} as argument {}, not {found}; convert it with CAST",
            self.name,
            index + 1
        ))
    }

    /// An argument as a `to`, if its type `fits` or it is null.
    fn get(&self, index: usize, fits: bool, to: &DataType, wanted: &str) -> Result<TypedExpr> {
        let is_untyped = self.values[index].as_literal().and_then(Literal::as_untyped).is_some();
        if fits || is_untyped || self.data_type(index) == DataType::Null {
            return convert(&self.values[index], to);
        }
        Err(self.mismatch(index, wanted))
    }

    pub fn text(&self, index: usize) -> Result<TypedExpr> {
        self.get(index, self.data_type(index).is_string(), &DataType::Utf8View, "text")
    }

    pub fn texts(&self) -> Result<Vec<TypedExpr>> {
        (0..self.len()).map(|index| self.text(index)).collect()
    }

    pub fn integer(&self, index: usize) -> Result<TypedExpr> {
        self.get(index, self.data_type(index).is_integer(), &DataType::Int64, "an integer")
    }

    pub fn double(&self, index: usize) -> Result<TypedExpr> {
        self.get(index, self.data_type(index).is_numeric(), &DataType::Float64, "a number")
    }

    pub fn boolean(&self, index: usize) -> Result<TypedExpr> {
        let fits = self.data_type(index) == DataType::Boolean;
        self.get(index, fits, &DataType::Boolean, "a condition")
    }

    /// A number, in its own type.
    pub fn number(&self, index: usize) -> Result<TypedExpr> {
        let own = Some(self.data_type(index)).filter(DataType::is_numeric);
        self.get(index, own.is_some(), &own.unwrap_or(DataType::Int32), "a number")
    }

    /// A timestamp, in its own unit and zone. A date is its midnight.
    pub fn timestamp(&self, index: usize) -> Result<TypedExpr> {
        match self.data_type(index) {
            DataType::Timestamp(..) => self.any(index),
            other => {
                let fits = other == DataType::Date32 || is_text_literal(&self.values[index]);
                self.get(index, fits, &TIMESTAMP, "a date or a timestamp")
            }
        }
    }

    pub fn list(&self, index: usize) -> Result<TypedExpr> {
        match self.data_type(index) {
            DataType::List(_) => self.any(index),
            _ => self.get(index, false, &DataType::new_list(DataType::Null, true), "a list"),
        }
    }

    /// Text that is the same in every row, such as a pattern or a unit.
    pub fn constant_text(&self, index: usize) -> Result<String> {
        let text = self.text(index)?;
        let value = text.as_constant().filter(|value| value.is_valid(0));
        Ok(value.ok_or_else(|| self.not_constant(index))?.as_string_view().value(0).into())
    }

    pub fn constant_integer(&self, index: usize) -> Result<i64> {
        let integer = self.integer(index)?;
        let value = integer.as_constant().filter(|value| value.is_valid(0));
        Ok(value.ok_or_else(|| self.not_constant(index))?.as_primitive::<Int64Type>().value(0))
    }

    fn not_constant(&self, index: usize) -> Error {
        Error::invalid(format_args!(
            "argument {} of {} must be a constant, and not NULL",
            index + 1,
            self.name
        ))
    }

    /// All arguments, in the one type that holds them.
    pub fn unified(&self) -> Result<Vec<TypedExpr>> {
        unify(self.name, &self.values)
    }
}

pub(crate) fn is_text_literal(expr: &TypedExpr) -> bool {
    expr.as_literal().and_then(Literal::as_text).is_some()
}

/// The one type that holds all `values`. A string literal takes the type of the others, and so does
/// an integer literal that fits it.
pub(crate) fn unified_type(name: &str, values: &[TypedExpr]) -> Result<DataType> {
    let is_integer_literal =
        |value: &TypedExpr| value.as_literal().is_some() && value.data_type.is_integer();
    let mut ordered: Vec<&TypedExpr> = values.iter().collect();
    ordered.sort_by_key(|value| (is_text_literal(value), is_integer_literal(value)));
    ordered.into_iter().try_fold(DataType::Null, |so_far, value| {
        let are_numbers = so_far.is_numeric() && value.data_type.is_numeric();
        let adapts = is_text_literal(value) && so_far != DataType::Null && !are_numbers
            || is_integer_literal(value) && so_far.is_integer() && convert(value, &so_far).is_ok();
        if adapts {
            return Ok(so_far);
        }
        common_type(&so_far, &canonical(&value.data_type)).ok_or_else(|| {
            let [first, second] = [&so_far, &value.data_type].map(output_type);
            Error::invalid(format_args!(
                "{name} cannot mix {first} and {second}; convert one with CAST"
            ))
        })
    })
}

pub(crate) fn unify(name: &str, values: &[TypedExpr]) -> Result<Vec<TypedExpr>> {
    let data_type = unified_type(name, values)?;
    values.iter().map(|value| convert(value, &data_type)).collect()
}
