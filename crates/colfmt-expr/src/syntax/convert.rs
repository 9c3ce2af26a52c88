//! sqlparser's tree as an [`Expr`]. Most of SQL's special forms become calls or comparisons here.

use arrow_schema::DataType;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_core::limits::{MAX_FILTER_DEPTH, check_filter_depth};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Subscript, UnaryOperator};
use sqlparser::tokenizer::Span;

use super::column::{Column, Name, col};
use super::dialect::{IN_LIST, NOT_IN_LIST, is_reserved};
use super::expr::{Comparison, Expr, IN_FUNCTION, Junction, LikeOptions, Op, Position};
use super::literal::{Literal, LiteralType, Value};
use super::type_names::data_type_named;

pub(super) struct Converter {
    /// How many more nodes may be copied. `BETWEEN` and others use an operand twice, which would
    /// grow exponentially when they are nested.
    copies_left: usize,
    depth: usize,
}

pub(super) fn position_of(span: Span) -> Option<Position> {
    (span.start.line > 0)
        .then_some(Position { line: span.start.line, character: span.start.column })
}

fn at(span: Span, expr: impl Into<Expr>) -> Expr {
    Expr { position: position_of(span), ..expr.into() }
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("expressions have no {what}"))
}

impl Converter {
    pub fn new(tokens: usize) -> Self {
        Self { copies_left: 100_000 + 16 * tokens, depth: 0 }
    }

    pub fn convert(&mut self, mut sql: &ast::Expr) -> Result<Expr> {
        while let ast::Expr::Nested(inner) = sql {
            sql = inner;
        }
        // Columns and literals, and what is made of only those, do not count.
        check_filter_depth(self.depth.saturating_sub(1), MAX_FILTER_DEPTH)?;
        self.depth += 1;
        let expr = self.convert_node(sql);
        self.depth -= 1;
        expr
    }

    fn all<'a>(&mut self, sql: impl IntoIterator<Item = &'a ast::Expr>) -> Result<Vec<Expr>> {
        sql.into_iter().map(|sql| self.convert(sql)).collect()
    }

    fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.copies_left = self.copies_left.checked_sub(expr.nodes().count()).ok_or_else(|| {
            Error::new(ErrorKind::Limit, "the expression repeats too many of its operands")
        })?;
        Ok(expr.clone())
    }

    fn convert_node(&mut self, sql: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        let is = |value: bool, expr| Expr::new(Op::NotDistinct, [expr, value.into()]);
        Ok(match sql {
            Sql::Identifier(name) => column([name])?,
            Sql::CompoundIdentifier(names) => column(names)?,
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Sql::Value(value) => at(value.span, plain_value(&value.value)?),
            Sql::TypedString(typed) => {
                let text = at(typed.value.span, plain_value(&typed.value.value)?);
                cast(text, &typed.data_type, None)?
            }
            Sql::Interval(interval) => self.interval(interval)?,
            Sql::Cast { kind, expr, data_type, format: None } => {
                cast(self.convert(expr)?, data_type, Some(kind))?
            }
            Sql::UnaryOp { op, expr } => unary(op, self.convert(expr)?)?,
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Sql::IsNull(expr) | Sql::IsUnknown(expr) => self.convert(expr)?.is_null(),
            Sql::IsNotNull(expr) | Sql::IsNotUnknown(expr) => self.convert(expr)?.is_not_null(),
            Sql::IsTrue(expr) => is(true, self.convert(expr)?),
            Sql::IsNotTrue(expr) => !is(true, self.convert(expr)?),
            Sql::IsFalse(expr) => is(false, self.convert(expr)?),
            Sql::IsNotFalse(expr) => !is(false, self.convert(expr)?),
            Sql::IsDistinctFrom(a, b) => self.convert(a)?.is_distinct_from(self.convert(b)?),
            Sql::IsNotDistinctFrom(a, b) => !self.convert(a)?.is_distinct_from(self.convert(b)?),
            Sql::InList { expr, list, negated } => self.in_list(expr, list)?.negated_if(*negated),
            Sql::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                Expr::call(IN_FUNCTION, self.all([&**left, right])?)
            }
            Sql::Between { expr, negated, low, high } => {
                let expr = self.convert(expr)?;
                let above = self.copy(&expr)?.ge(self.convert(low)?);
                above.and(expr.le(self.convert(high)?)).negated_if(*negated)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map(escape).transpose()?;
                let options = LikeOptions { escape, ignore_case: matches!(sql, Sql::ILike { .. }) };
                Expr::new(Op::Like(options), self.all([&**expr, pattern])?).negated_if(*negated)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char: None } => {
                Expr::call("regexp_full_match", self.all([&**expr, pattern])?).negated_if(*negated)
            }
            Sql::Case { case_token, operand, conditions, else_result, .. } => {
                let case = self.case(operand.as_deref(), conditions, else_result.as_deref())?;
                at(case_token.0.span, case)
            }
            Sql::Function(function) => self.function(function)?,
            Sql::Array(array) => Expr::list(self.all(&array.elem)?),
            Sql::AtTimeZone { timestamp, time_zone } => {
                Expr::call("timezone", self.all([&**time_zone, timestamp])?)
            }
            Sql::Extract { field, expr, .. } => {
                let part = field.to_string().trim_matches('\'').to_lowercase();
                Expr::call("date_part", [part.into(), self.convert(expr)?])
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let mut args = vec![self.convert(expr)?];
                args.push(substring_from.as_ref().map_or(Ok(1.into()), |at| self.convert(at))?);
                args.extend(self.all(substring_for.as_deref())?);
                Expr::call("substring", args)
            }
            Sql::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                Expr::call(name, self.all([&**expr].into_iter().chain(characters))?)
            }
            Sql::Tuple(_) => return Err(unsupported("`(a, b)`, except around =, <> and IN")),
            _ => return Err(unsupported("such syntax; see the manual's page on filters")),
        })
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        use BinaryOperator::*;
        match (left, op, right) {
            (_, And | Or, _) => return self.chain(left, op, right),
            (ast::Expr::Tuple(left), Eq | NotEq, _) => {
                let left = self.all(left)?;
                return Ok(self.rows_equal(&left, right)?.negated_if(*op == NotEq));
            }
            _ => {}
        }
        let left = self.convert(left)?;
        let right = self.convert(right)?;
        Ok(match op {
            Eq => left.compare(Comparison::Eq, right),
            NotEq => left.compare(Comparison::Ne, right),
            Lt => left.compare(Comparison::Lt, right),
            LtEq => left.compare(Comparison::Le, right),
            Gt => left.compare(Comparison::Gt, right),
            GtEq => left.compare(Comparison::Ge, right),
            Plus | Minus | Multiply | Divide | DuckIntegerDivide | Modulo | StringConcat
            | BitwiseAnd | BitwiseOr | PGBitwiseShiftLeft | PGBitwiseShiftRight => {
                Expr::call(&op.to_string(), [left, right])
            }
            BitwiseXor => Expr::call("power", [left, right]),
            PGRegexMatch => Expr::call("regexp_matches", [left, right]),
            PGRegexNotMatch => !Expr::call("regexp_matches", [left, right]),
            AtArrow => Expr::call("list_has_all", [left, right]),
            ArrowAt => Expr::call("list_has_all", [right, left]),
            Custom(word) => Expr::call(IN_FUNCTION, [left, right]).negated_if(word == NOT_IN_LIST),
            _ => {
                return Err(Position::locate(
                    left.position,
                    unsupported(format_args!("operator {op}")),
                ));
            }
        })
    }

    /// A chain leans to the left, as deep as it is long.
    fn chain(
        &mut self,
        mut left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let junction = if *op == BinaryOperator::And { Junction::And } else { Junction::Or };
        let mut chain = self.convert(right)?;
        while let ast::Expr::BinaryOp { left: rest, op: its, right: link } = left
            && its == op
        {
            chain = self.convert(link)?.join(junction, chain);
            left = rest;
        }
        Ok(self.convert(left)?.join(junction, chain))
    }

    fn in_list(&mut self, expr: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        let ast::Expr::Tuple(fields) = expr else {
            return Ok(self.convert(expr)?.is_in(self.all(list)?));
        };
        let fields = self.all(fields)?;
        list.iter()
            .try_fold(false.into(), |any: Expr, row| Ok(any.or(self.rows_equal(&fields, row)?)))
    }

    /// Rows are compared as DuckDB compares structs: a null equals a null.
    fn rows_equal(&mut self, left: &[Expr], right: &ast::Expr) -> Result<Expr> {
        let right = match right {
            ast::Expr::Tuple(right) if right.len() == left.len() => self.all(right)?,
            _ => {
                return Err(Error::invalid(format_args!(
                    "expected a row of {} values",
                    left.len()
                )));
            }
        };
        left.iter().zip(right).try_fold(true.into(), |all: Expr, (left, right)| {
            Ok(all.and(!self.copy(left)?.is_distinct_from(right)))
        })
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.convert(operand)).transpose()?;
        let mut args = Vec::new();
        for branch in branches {
            let condition = self.convert(&branch.condition)?;
            args.push(match &operand {
                Some(operand) => self.copy(operand)?.eq(condition),
                None => condition,
            });
            args.push(self.convert(&branch.result)?);
        }
        args.push(otherwise.map_or(Ok(Literal::NULL.into()), |result| self.convert(result))?);
        Ok(Expr::new(Op::Case, args))
    }

    fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        use ast::{FunctionArg, FunctionArgExpr, FunctionArguments};
        let name = match &function.name.0[..] {
            [ast::ObjectNamePart::Identifier(name)] if name.quote_style.is_none() => name,
            _ => return Err(unsupported(format_args!("function {}", function.name))),
        };
        let refusal = |what| Position::locate(position_of(name.span), unsupported(what));
        let is_plain = function.filter.is_none()
            && function.over.is_none()
            && function.null_treatment.is_none()
            && function.within_group.is_empty()
            && function.parameters == FunctionArguments::None;
        let args = match &function.args {
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list)
                if is_plain && list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
            {
                &list.args
            }
            _ => return Err(refusal("aggregates or windows")),
        };
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
            _ => Err(refusal("named arguments or `*`")),
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let call = match (name.value.to_lowercase().as_str(), &args[..]) {
            (
                "position",
                [ast::Expr::BinaryOp { left, op: BinaryOperator::Custom(word), right }],
            ) if word == IN_LIST => Expr::call("strpos", self.all([&**right, left])?),
            ("current_date", []) => Expr::call("today", self.all(args)?),
            ("current_timestamp", []) => Expr::call("now", self.all(args)?),
            ("current_date" | "current_timestamp", [ast::Expr::TypedString(_)]) => {
                let time =
                    self.convert(args[0])?.as_literal().cloned().ok_or_else(|| misplaced(name))?;
                Expr::new(Op::ColumnOrClock(col(&name.value), time), [])
            }
            _ if is_reserved(&name.value) => return Err(misplaced(name)),
            (name, _) => Expr::call(name, self.all(args)?),
        };
        Ok(at(name.span, call))
    }

    fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Expr> {
        let mut expr = self.convert(root)?;
        for access in chain {
            expr = match access {
                AccessExpr::Dot(ast::Expr::Identifier(field)) => match &mut expr.op {
                    Op::Column(column) => {
                        column.path.push(name(field)?);
                        expr
                    }
                    _ => Expr::call("struct_extract", [expr, (&field.value).into()]),
                },
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    Expr::call("list_extract", [expr, self.convert(index)?])
                }
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => {
                    let first = lower_bound.as_ref().map_or(Ok(1.into()), |at| self.convert(at))?;
                    let last =
                        upper_bound.as_ref().map_or(Ok((-1).into()), |at| self.convert(at))?;
                    Expr::call("list_slice", [expr, first, last])
                }
                _ => return Err(Position::locate(expr.position, unsupported("such subscripts"))),
            };
        }
        Ok(expr)
    }

    fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        if interval.last_field.is_some() {
            return Err(unsupported("INTERVAL … TO …; write INTERVAL '1 day 2 hours'"));
        }
        let amount = self.convert(&interval.value)?;
        let literal = match (amount.as_literal(), &interval.leading_field) {
            (_, Some(ast::DateTimeField::Quarter)) => {
                return Ok(amount * Literal::interval("3 months"));
            }
            (Some(Literal(Value::Text(text))), None) => Literal::interval(text),
            (Some(Literal(Value::Text(text) | Value::Number(text))), Some(unit)) => {
                Literal::interval(format!("{text} {unit}"))
            }
            (_, Some(unit)) => return Ok(amount * Literal::interval(format!("1 {unit}"))),
            (_, None) => {
                return Err(Position::locate(
                    amount.position,
                    unsupported("INTERVAL without a unit"),
                ));
            }
        };
        Ok(Expr { position: amount.position, ..literal.into() })
    }
}

fn misplaced(word: &ast::Ident) -> Error {
    let error = Error::invalid(format_args!("expected a column or a value, found {word}"));
    Position::locate(position_of(word.span), error)
}

fn name(word: &ast::Ident) -> Result<Name> {
    match word.quote_style {
        None if is_reserved(&word.value) || word.value.starts_with(['$', '?']) => {
            Err(misplaced(word))
        }
        quote => Ok(Name { text: word.value.clone(), exact: quote.is_some() }),
    }
}

fn column<'a>(words: impl IntoIterator<Item = &'a ast::Ident> + Copy) -> Result<Expr> {
    let path = words.into_iter().map(name).collect::<Result<_>>()?;
    Ok(at(words.into_iter().next().map_or(Span::empty(), |word| word.span), Column { path }))
}

fn plain_value(value: &ast::Value) -> Result<Expr> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    Ok(match value {
        ast::Value::Null => Literal::NULL.into(),
        ast::Value::Boolean(value) => (*value).into(),
        ast::Value::Number(digits, false) => Literal(Value::Number(digits.replace('_', ""))).into(),
        ast::Value::SingleQuotedString(text) => text.into(),
        ast::Value::HexStringLiteral(digits) => hex::decode(digits)
            .map_err(|_| Error::invalid(format_args!("{value} needs pairs of hex digits")))?
            .into(),
        ast::Value::Placeholder(text) => {
            match text.strip_prefix('$').filter(|name| is_name(name)) {
                Some(name) => Expr::new(Op::Parameter(name.into()), []),
                None => return Err(unsupported(format_args!("parameter {text}; write $name"))),
            }
        }
        other => return Err(unsupported(format_args!("value {:.40}", other.to_string()))),
    })
}

fn unary(op: &UnaryOperator, mut operand: Expr) -> Result<Expr> {
    Ok(match (op, &mut operand.op) {
        (UnaryOperator::Not, _) => !operand,
        (UnaryOperator::Plus, _) => operand,
        (UnaryOperator::Minus, Op::Literal(Literal(Value::Number(digits)))) => {
            *digits = digits.strip_prefix('-').map_or_else(|| format!("-{digits}"), str::to_owned);
            operand
        }
        (UnaryOperator::Minus, _) => Expr::call("-", [operand]),
        _ => {
            return Err(Position::locate(
                operand.position,
                unsupported(format_args!("operator {op}")),
            ));
        }
    })
}

/// A string with the word of a literal's type is that literal, which has no unit or zone yet.
fn cast(
    mut operand: Expr,
    sql_type: &ast::DataType,
    syntax: Option<&ast::CastKind>,
) -> Result<Expr> {
    let is_try = syntax == Some(&ast::CastKind::TryCast);
    let name = sql_type.to_string().to_uppercase();
    let word = name.strip_suffix(" TIME ZONE").and_then(|name| name.split(' ').next());
    let known = LiteralType::WORDS.iter().find(|(its, _)| *its == word.unwrap_or(&name));
    // A cast to this type drops an offset, where the literal `TIMESTAMP '…'` keeps it.
    let drops_offset =
        syntax.is_some() && matches!(data_type_named(&name), Ok(DataType::Timestamp(_, None)));
    if let (Op::Literal(Literal(value)), Some((_, kind)), false) =
        (&mut operand.op, known, is_try || drops_offset)
        && let Value::Text(text) = value
    {
        *value = Value::Typed(*kind, std::mem::take(text));
        return Ok(operand);
    }
    let position = operand.position;
    operand.cast_to(&name, is_try).map_err(|error| Position::locate(position, error))
}

fn escape(sql: &ast::Expr) -> Result<char> {
    let character = match sql {
        ast::Expr::Value(value) => {
            value.value.clone().into_string().and_then(|text| text.parse().ok())
        }
        _ => None,
    };
    character.ok_or_else(|| Error::invalid("ESCAPE takes one character"))
}
