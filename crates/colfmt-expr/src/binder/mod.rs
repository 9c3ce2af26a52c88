//! Resolves an expression's names against a schema, and gives each of its parts a type.

pub(crate) mod dynamic;
mod geometry;
pub(crate) mod path;
pub(crate) mod value_test;

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{DataType, Fields, Metadata, Schema};
use colfmt_common::{Error, Result};
use colfmt_variant::WantedPath;
use foldhash::HashMap;

use self::value_test::{Test, describe};
use crate::functions::args::{Args, is_text_literal};
use crate::functions::from_text::typed_literal;
use crate::functions::table::find_function;
use crate::functions::{cast, compare, list, text};
use crate::order::domain::Domain;
use crate::order::local_time::zone_of;
use crate::order::range::KeyRange;
use crate::syntax::column::Column;
use crate::syntax::expr::{Comparison, Expr, IN_FUNCTION, Junction, LikeOptions, Op, Position};
use crate::syntax::literal::Literal;
use crate::syntax::params::Params;
use crate::typed::names::Scope;
use crate::typed::node::{Node, TypedExpr};
use crate::typed::operand::Operand;
use crate::typed::types::{input_type, output_type};

/// The type in which a partition key of text is compared with a number.
pub const NUMERIC_TEXT: DataType = DataType::Decimal256(76, 38);

pub(crate) struct Binder<'a> {
    fields: &'a Fields,
    metadata: &'a Metadata,
    scope: Scope<'a>,
    numeric_keys: &'a [String],
    /// The columns that have been met, by their numbers as inputs.
    pub inputs: Vec<Arc<Operand>>,
    /// The number for each path and use.
    numbers: HashMap<(Vec<&'a str>, ColumnUse), usize>,
    /// The same for each Variant, by its positions, and a path in it.
    paths: HashMap<(Vec<usize>, WantedPath), usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ColumnUse {
    Values,
    /// Text that is compared with numbers.
    Numbers,
    /// Only where a struct is null.
    Nulls,
}

/// An expression of any type, or a test, which need not be spelled out as kernels.
enum Bound<'e> {
    Value(TypedExpr),
    Test(Test<'e>),
}

impl<'a> Binder<'a> {
    /// The text of the `numeric_keys` compares with a number by its value.
    pub fn new(schema: &'a Schema, numeric_keys: &'a [String]) -> Self {
        let Schema { fields, metadata } = schema;
        let scope = Scope::new(fields);
        Self {
            fields,
            metadata,
            scope,
            numeric_keys,
            inputs: Vec::new(),
            numbers: HashMap::default(),
            paths: HashMap::default(),
        }
    }

    pub fn value(&mut self, expr: &Expr) -> Result<TypedExpr> {
        Ok(match self.bind(expr)? {
            Bound::Value(value) => value,
            Bound::Test(test) => test.into_value(),
        })
    }

    /// `expr`, which must be true or false, as a test.
    pub fn test<'e>(&mut self, expr: &'e Expr) -> Result<Test<'e>> {
        match self.bind(expr)? {
            Bound::Test(test) => Ok(test),
            Bound::Value(value)
                if matches!(value.data_type, DataType::Boolean | DataType::Null) =>
            {
                Test::compared(expr, value, Comparison::Eq, &[&true.into()])
            }
            Bound::Value(value) => {
                let cause = format_args!(
                    "{} is {} and not a condition; compare it with a value",
                    describe(expr),
                    output_type(&value.data_type)
                );
                Err(Position::locate(expr.position, Error::invalid(cause)))
            }
        }
    }

    fn bind<'e>(&mut self, expr: &'e Expr) -> Result<Bound<'e>> {
        const LEVEL_BYTES: usize = 256 << 10;
        stacker::maybe_grow(LEVEL_BYTES, 8 * LEVEL_BYTES, || self.bind_op(expr))
    }

    fn bind_op<'e>(&mut self, expr: &'e Expr) -> Result<Bound<'e>> {
        let here = |error| Position::locate(expr.position, error);
        if let Some(value) = self.bind_path(expr)? {
            return Ok(Bound::Value(value));
        }
        let call = |binder: &mut Self, name, bind: &dyn Fn(&Args) -> Result<TypedExpr>| {
            let values = expr.args.iter().map(|arg| binder.value(arg)).collect::<Result<_>>()?;
            bind(&Args { name, values }).map_err(here)
        };
        Ok(Bound::Value(match &expr.op {
            Op::Literal(literal) | Op::ColumnOrClock(_, literal) => {
                typed_literal(literal).map_err(here)?
            }
            Op::Column(column) => self.input(column, ColumnUse::Values)?,
            Op::Parameter(name) => return Err(Params::new().missing(name, expr.position)),
            Op::TooDeep => return Err(Error::invalid("the expression is nested too deeply")),
            Op::Compare(comparison) => return self.comparison(expr, Some(*comparison)),
            Op::NotDistinct => return self.comparison(expr, None),
            Op::In => return self.membership(&expr.args[0], expr.args.iter().skip(1).collect()),
            Op::IsNull => {
                let written = &expr.args[0];
                let subject = match written.as_column() {
                    Some(column) => self.input(column, ColumnUse::Nulls)?,
                    None => self.value(written)?,
                };
                return Ok(Bound::Test(Test {
                    on_null: Some(true),
                    ..Test::new(written, subject)
                }));
            }
            Op::Like(options) => match text_literal(&expr.args[1]) {
                Some(pattern) => {
                    let subject = self.value(&expr.args[0])?;
                    return Test::like(&expr.args[0], subject, pattern, *options)
                        .map(Bound::Test)
                        .map_err(here);
                }
                None => call(self, "LIKE", &|args| text::like(args, *options))?,
            },
            Op::Not => call(self, "NOT", &compare::not)?,
            Op::Chain(Junction::And) => {
                call(self, "AND", &|args| compare::chain(Junction::And, args))?
            }
            Op::Chain(Junction::Or) => {
                call(self, "OR", &|args| compare::chain(Junction::Or, args))?
            }
            Op::Case => call(self, "CASE", &compare::case)?,
            Op::Cast { to, is_try } => {
                call(self, "CAST", &|args| explicit_cast(&args.values[0], to, *is_try))?
            }
            Op::Call(name) if name == IN_FUNCTION && expr.args.len() == 2 => match &expr.args[1] {
                list if list.is_list() => {
                    return self.membership(&expr.args[0], list.args.iter().collect());
                }
                _ => call(self, "IN", &list::is_in)?,
            },
            Op::Call(name) => {
                let function = find_function(name, expr.args.len()).map_err(here)?;
                if name.starts_with("st_") {
                    return self.geometry_call(expr, name, function).map(Bound::Value);
                }
                return self.function(expr, name, function);
            }
        }))
    }

    /// Searches for a literal become tests, so that they prune.
    fn function<'e>(
        &mut self,
        expr: &'e Expr,
        name: &str,
        bind: fn(&Args) -> Result<TypedExpr>,
    ) -> Result<Bound<'e>> {
        let here = |error| Position::locate(expr.position, error);
        if matches!(name, "contains" | "list_contains")
            && expr.args[0].is_list()
            && let Some(literals) =
                expr.args[0].args.iter().map(Expr::as_literal).collect::<Option<Vec<_>>>()
        {
            let subject = self.subject(&expr.args[1], &literals)?;
            let test =
                Test::compared(&expr.args[1], subject, Comparison::Eq, &literals).map_err(here)?;
            // Unlike IN, these pass over a null in the list.
            let on_null = literals.is_empty().then_some(false);
            return Ok(Bound::Test(Test { is_else_unknown: false, on_null, ..test }));
        }
        let mut values = expr.args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
        let wildcards = match name {
            "starts_with" => Some(["", "%"]),
            "ends_with" => Some(["%", ""]),
            "contains" => Some(["%", "%"]),
            _ => None,
        };
        if let Some([before, after]) = wildcards
            && let Some(text) = text_literal(&expr.args[1])
            && matches!(Domain::of(&values[0].data_type), Domain::Text | Domain::Binary)
        {
            let plain = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            let options = LikeOptions { escape: Some('!'), ignore_case: false };
            return Test::like(
                &expr.args[0],
                values.swap_remove(0),
                &[before, &plain, after].concat(),
                options,
            )
            .map(Bound::Test);
        }
        bind(&Args { name, values }).map(Bound::Value).map_err(here)
    }

    /// `None` is `IS NOT DISTINCT FROM`.
    fn comparison<'e>(
        &mut self,
        expr: &'e Expr,
        mut comparison: Option<Comparison>,
    ) -> Result<Bound<'e>> {
        let here = |error| Position::locate(expr.position, error);
        let mut sides = [&expr.args[0], &expr.args[1]];
        // A string takes its meaning from the other side, and any literal from a column.
        let firmness = |side: &Expr| (side.as_literal().is_none(), text_literal(side).is_none());
        if firmness(sides[0]) < firmness(sides[1]) {
            sides.reverse();
            comparison = comparison.map(Comparison::mirrored);
        }
        let mut subject = self.subject(sides[0], sides[1].as_literal().as_slice())?;
        let literal = match sides[1].as_literal() {
            Some(literal) if !matches!(subject.data_type, DataType::Interval(_)) => literal.clone(),
            _ => {
                let mut other = self.value(sides[1])?;
                if subject.as_constant().is_some() && !is_text_literal(&other) {
                    std::mem::swap(&mut subject, &mut other);
                    sides.reverse();
                    comparison = comparison.map(Comparison::mirrored);
                }
                match (as_literal_for(&other, &subject.data_type), comparison) {
                    (Some(literal), _) => literal,
                    (None, Some(comparison)) => {
                        return compare::compare(comparison, &subject, &other)
                            .map(Bound::Value)
                            .map_err(here);
                    }
                    (None, None) => {
                        return compare::not_distinct(&subject, &other)
                            .map(Bound::Value)
                            .map_err(here);
                    }
                }
            }
        };
        let test =
            Test::compared(sides[0], subject, comparison.unwrap_or(Comparison::Eq), &[&literal])
                .map_err(here)?;
        Ok(Bound::Test(match comparison {
            Some(_) => test,
            None => {
                Test { on_null: Some(literal == Literal::NULL), is_else_unknown: false, ..test }
            }
        }))
    }

    fn membership<'e>(&mut self, written: &'e Expr, list: Vec<&Expr>) -> Result<Bound<'e>> {
        let here = |error| Position::locate(written.position, error);
        let literals: Option<Vec<&Literal>> = list.iter().map(|item| item.as_literal()).collect();
        let subject = self.subject(written, literals.as_deref().unwrap_or_default())?;
        let test = match literals.filter(|_| !matches!(subject.data_type, DataType::Interval(_))) {
            // Not even a null is in an empty list.
            _ if list.is_empty() => {
                Ok(Test { on_null: Some(false), ..Test::new(written, subject) })
            }
            Some(literals) => Test::compared(written, subject, Comparison::Eq, &literals),
            None => {
                let mut values =
                    list.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?;
                let constants =
                    values.iter().map(|value| as_literal_for(value, &subject.data_type));
                let Some(constants) = constants.collect::<Option<Vec<_>>>() else {
                    values.insert(0, subject);
                    return compare::is_in(&Args { name: "IN", values })
                        .map(Bound::Value)
                        .map_err(here);
                };
                Test::compared(written, subject, Comparison::Eq, &Vec::from_iter(&constants))
            }
        };
        test.map(Bound::Test).map_err(here)
    }

    /// What is compared with `literals`.
    fn subject(&mut self, expr: &Expr, literals: &[&Literal]) -> Result<TypedExpr> {
        let is_number = |literal: &&Literal| literal.is_number() || **literal == Literal::NULL;
        match expr.as_column() {
            Some(column) if !literals.is_empty() && literals.iter().all(is_number) => {
                self.input(column, ColumnUse::Numbers)
            }
            _ => self.value(expr),
        }
    }

    fn input(&mut self, column: &Column, wanted: ColumnUse) -> Result<TypedExpr> {
        let (positions, fields): (Vec<_>, Vec<_>) = self.scope.resolve(column)?.into_iter().unzip();
        let path: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let own = fields[fields.len() - 1].data_type();
        let used = match wanted {
            ColumnUse::Numbers if self.numeric_keys.iter().any(|key| path == [key]) => wanted,
            ColumnUse::Nulls if matches!(own, DataType::Struct(_)) => wanted,
            _ => ColumnUse::Values,
        };
        let data_type = if used == ColumnUse::Numbers { &NUMERIC_TEXT } else { own };
        let number = *self.numbers.entry((path, used)).or_insert_with_key(|(path, _)| {
            let path = path.iter().map(|&name| name.to_owned()).collect();
            let is_whole = used != ColumnUse::Nulls;
            self.inputs.push(Arc::new(Operand::new(
                path,
                data_type.clone(),
                is_whole,
                self.fields,
                &positions,
            )));
            self.inputs.len() - 1
        });
        Ok(TypedExpr::new(input_type(data_type), Node::Input(number)))
    }
}

fn text_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.as_text()
}

/// A constant as the literal that compares with values of `data_type` as it does.
fn as_literal_for(constant: &TypedExpr, data_type: &DataType) -> Option<Literal> {
    let value = constant.as_constant().filter(|_| Domain::of(data_type) != Domain::Unordered)?;
    match constant.as_literal() {
        Some(literal) => Some(literal.clone()),
        // A literal would be rounded to the narrower float.
        None if data_type.is_floating()
            && value.data_type().is_floating()
            && data_type.primitive_width() < value.data_type().primitive_width() =>
        {
            None
        }
        None => Literal::from_array(value, 0).ok().filter(|literal| {
            *literal == Literal::NULL || KeyRange::of(literal, data_type).is_some()
        }),
    }
}

/// A timestamp that has a zone keeps it.
fn explicit_cast(value: &TypedExpr, to: &DataType, is_try: bool) -> Result<TypedExpr> {
    if value.data_type == DataType::Utf8View && *to == DataType::BinaryView {
        return Ok(cast::unescape(value, is_try));
    }
    let to = match (to, zone_of(&value.data_type)) {
        (DataType::Timestamp(unit, Some(_)), Some(own)) => {
            DataType::Timestamp(*unit, Some(own.into()))
        }
        _ => to.clone(),
    };
    let converted = if is_try { cast::cast(value, &to, true) } else { cast::convert(value, &to) }?;
    // It is no literal any more, which would take the type of what it meets.
    Ok(converted.as_constant().cloned().map_or(converted, TypedExpr::constant))
}
