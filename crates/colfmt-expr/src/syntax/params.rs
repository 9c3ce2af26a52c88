//! The values that an expression is given from outside: its parameters, and the time.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_schema::Fields;
use chrono::DateTime;
use colfmt_common::names::nearest_name;
use colfmt_common::{Error, Result};

use super::column::Name;
use super::expr::{Expr, Op, Position};
use super::literal::Literal;

/// The values of the `$name`s in SQL text. They never become SQL.
///
/// ```
/// # use colfmt_expr::{Expr, Params};
/// let params = Params::new().with("city", "O'Fallon").with("ids", Expr::list([1, 2]));
/// let filter = Expr::parse("city = $city AND id IN ($ids)")?.with_params(&params)?;
/// assert_eq!(filter.to_string(), "city = 'O''Fallon' AND id IN (1, 2)");
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Params(BTreeMap<String, Expr>);

impl Params {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `$name` a value.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    pub(crate) fn missing(&self, name: &str, position: Option<Position>) -> Error {
        let advice = nearest_name(name, self.0.keys().map(String::as_str));
        let advice =
            advice.map(|nearest| format!("; did you mean ${nearest}?")).unwrap_or_default();
        let error = Error::invalid(format_args!("the parameter ${name} has no value{advice}"));
        Position::locate(position, error)
    }
}

impl Expr {
    /// Replaces each `$name` with its value. It is an error if one has none.
    pub fn with_params(self, params: &Params) -> Result<Self> {
        self.rewrite(&mut |mut expr| match &expr.op {
            Op::Parameter(name) => match params.0.get(name) {
                Some(value) => Ok(Self { position: expr.position, ..value.clone() }),
                None => Err(params.missing(name, expr.position)),
            },
            // `id IN ($ids)`
            Op::In if expr.args.len() == 2 && expr.args[1].is_list() && !expr.args[0].is_list() => {
                let items = expr.args.pop_back().map(|list| list.args).unwrap_or_default();
                Ok(Self::new(Op::In, expr.args.into_iter().chain(items)))
            }
            _ => Ok(expr),
        })
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(&self.op, Op::Call(name) if name == "list_value")
    }

    /// Fixes `now()` and `current_date` at their values at `now`, in UTC.
    #[must_use]
    pub fn at_time(self, now: SystemTime) -> Self {
        if !self.nodes().any(|node| node.clock_function().is_some()) {
            return self;
        }
        let micros = now.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64);
        let now = DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc();
        let fixed = self.clone().rewrite(&mut |expr| {
            let time = match expr.clock_function() {
                Some("now") => Literal::timestamp(format!("{now}+00:00")),
                Some(_) => Literal::date(now.date().to_string()),
                None => return Ok(expr),
            };
            let op = match expr.op {
                Op::Column(column) => Op::ColumnOrClock(column, time),
                _ => Op::Literal(time),
            };
            Ok(Self { op, ..expr })
        });
        fixed.unwrap_or(self)
    }

    /// The expression with no clock left in it, for a schema that has these `fields`.
    pub(crate) fn with_clock_for(&self, fields: &Fields) -> Result<Self> {
        self.clone().at_time(SystemTime::now()).rewrite(&mut |expr| {
            let Op::ColumnOrClock(column, time) = expr.op else { return Ok(expr) };
            let is_column =
                fields.iter().any(|field| field.name().eq_ignore_ascii_case(&column.path[0].text));
            Ok(Self { op: if is_column { Op::Column(column) } else { Op::Literal(time) }, ..expr })
        })
    }

    fn clock_function(&self) -> Option<&str> {
        match &self.op {
            Op::Call(name) if self.args.is_empty() && (name == "now" || name == "today") => {
                Some(name)
            }
            Op::Column(column) => match &column.path[..] {
                [Name { text, exact: false }] if text.eq_ignore_ascii_case("current_date") => {
                    Some("today")
                }
                [Name { text, exact: false }] if text.eq_ignore_ascii_case("current_timestamp") => {
                    Some("now")
                }
                _ => None,
            },
            _ => None,
        }
    }
}
