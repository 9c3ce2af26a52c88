//! DataFusion's values as colfmt's expressions, where both compute the same and neither can fail.

use std::cell::RefCell;

use colfmt::filter::{Column, Expr, Filter, Literal};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{self as physical, BinaryExpr, CastExpr};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

const DATE_PARTS: [&str; 6] = ["year", "quarter", "month", "day", "hour", "minute"];

pub(crate) struct Values<'a> {
    schema: &'a Schema,
    /// The rows in which DataFusion's integers wrap around. The values are null in those.
    pub overflows: RefCell<Vec<Filter>>,
}

impl<'a> Values<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, overflows: RefCell::default() }
    }

    /// The expression, and the type that DataFusion gives it.
    pub fn value(&self, expr: &PhysicalExprRef) -> Option<(Expr, DataType)> {
        if let Some((column, data_type)) = self.column(expr) {
            return Some((column.into(), data_type.clone()));
        }
        let data_type = expr.data_type(self.schema).ok()?;
        let value = if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            self.cast(cast.expr(), plain(&data_type))?
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.arithmetic(binary, &data_type)?
        } else {
            self.function(expr.downcast_ref()?)?
        };
        Some((value, data_type))
    }

    /// A value or a constant.
    fn operand(&self, expr: &PhysicalExprRef) -> Option<Expr> {
        match constant(expr) {
            Some(value) => Some(literal(value, &value.data_type())?.into()),
            None => Some(self.value(expr)?.0),
        }
    }

    fn cast(&self, inner: &PhysicalExprRef, to: &DataType) -> Option<Expr> {
        let (value, from) = self.value(inner)?;
        match (plain(&from), to) {
            (from, _) if from.is_string() && to.is_string() => Some(value),
            (DataType::Timestamp(..), DataType::Date32) => value.cast("DATE").ok(),
            (from, DataType::Float64) if from.is_integer() => value.cast("DOUBLE").ok(),
            (from, _) => {
                let ((_, own), (_, wider)) = integer_type(from).zip(integer_type(to))?;
                (wider[0] <= own[0] && own[1] <= wider[1]).then_some(value)
            }
        }
    }

    fn arithmetic(&self, binary: &BinaryExpr, data_type: &DataType) -> Option<Expr> {
        let (name, [min, max]) = integer_type(data_type)?;
        let left = self.operand(binary.left())?;
        let right = self.operand(binary.right())?;
        let divisor =
            constant(binary.right()).and_then(|value| value.cast_to(&DataType::Int64).ok());
        let wide = left.clone().cast("DECIMAL(19, 0)").ok()?;
        let exact = match (binary.op(), divisor) {
            (Operator::Plus, _) => wide + right,
            (Operator::Minus, _) => wide - right,
            (Operator::Multiply, _) => wide * right,
            (Operator::Modulo, Some(ScalarValue::Int64(Some(1..)))) => return Some(left % right),
            (Operator::Divide, Some(ScalarValue::Int64(Some(1..)))) => {
                return Some(Expr::call("//", [left, right]));
            }
            _ => return None,
        };
        self.overflows.borrow_mut().push(!exact.clone().between(min, max));
        exact.try_cast(name).ok()
    }

    /// `lower` and `upper` are left out, because the two change some letters differently.
    fn function(&self, call: &ScalarFunctionExpr) -> Option<Expr> {
        let is_text = |arg: &PhysicalExprRef| {
            arg.data_type(self.schema).is_ok_and(|its| plain(&its).is_string())
        };
        let name = match (call.name(), call.args()) {
            (name @ ("starts_with" | "ends_with" | "contains"), args)
                if args.iter().all(is_text) =>
            {
                name
            }
            ("character_length", _) => "length",
            (name @ ("date_part" | "date_trunc"), [part, time]) => {
                let part = constant(part)?.try_as_str()??.to_lowercase();
                let fits = match time.data_type(self.schema).ok()? {
                    DataType::Timestamp(_, None) => true,
                    DataType::Timestamp(..) | DataType::Date32 => name == "date_part",
                    _ => false,
                };
                (fits && DATE_PARTS.contains(&part.as_str())).then_some(name)?
            }
            _ => return None,
        };
        let args = call.args().iter().map(|arg| self.operand(arg));
        Some(Expr::call(name, args.collect::<Option<Vec<_>>>()?))
    }

    /// A column, or a field of a struct column.
    fn column(&self, expr: &PhysicalExprRef) -> Option<(Column, &'a DataType)> {
        if let Some(column) = expr.downcast_ref::<physical::Column>() {
            let field = self.schema.fields().get(column.index())?;
            return Some((Column::named(field.name()), field.data_type()));
        }
        let call = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr.as_ref())?;
        let (parent, names) = call.args().split_first()?;
        names.iter().try_fold(self.column(parent)?, |(parent, data_type), name| {
            let DataType::Struct(fields) = data_type else { return None };
            // To colfmt, `payload.value` is a key of a Variant, and not its encoded bytes.
            if fields.find("metadata").is_some_and(|(_, field)| field.data_type().is_binary()) {
                return None;
            }
            let (_, field) = fields.find(constant(name)?.try_as_str()??)?;
            Some((parent.field(field.name()), field.data_type()))
        })
    }
}

/// The name in SQL, and the least and the greatest value. The product of any two has 38 digits at most.
fn integer_type(data_type: &DataType) -> Option<(&'static str, [i64; 2])> {
    Some(match data_type {
        DataType::Int8 => ("TINYINT", [i8::MIN.into(), i8::MAX.into()]),
        DataType::Int16 => ("SMALLINT", [i16::MIN.into(), i16::MAX.into()]),
        DataType::Int32 => ("INTEGER", [i32::MIN.into(), i32::MAX.into()]),
        DataType::Int64 => ("BIGINT", [i64::MIN, i64::MAX]),
        DataType::UInt8 => ("UTINYINT", [0, u8::MAX.into()]),
        DataType::UInt16 => ("USMALLINT", [0, u16::MAX.into()]),
        DataType::UInt32 => ("UINTEGER", [0, u32::MAX.into()]),
        _ => return None,
    })
}

pub(crate) fn constant(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref::<physical::Literal>().map(physical::Literal::value)
}

/// `value`, if it has the column's very type, down to its unit, zone and scale: then neither side
/// converts anything. NaN is left out, because DataFusion tells NaNs apart by their bits.
pub(crate) fn literal(value: &ScalarValue, column: &DataType) -> Option<Literal> {
    let is_nan = |value: &ScalarValue| {
        let wide = value.cast_to(&DataType::Float64);
        matches!(wide, Ok(ScalarValue::Float64(Some(wide))) if wide.is_nan())
    };
    if plain(&value.data_type()) != plain(column) || plain(column).is_floating() && is_nan(value) {
        return None;
    }
    Literal::from_array(&value.to_array().ok()?, 0).ok()
}

/// The type of a dictionary's values, or any other type itself.
pub(crate) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}
