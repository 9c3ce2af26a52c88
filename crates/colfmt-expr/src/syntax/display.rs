//! An expression as SQL that parses back to it.

use std::fmt::{self, Display, Formatter};

use super::column::{Column, Name};
use super::dialect::is_plain_name;
use super::expr::{Comparison, Expr, Junction, Op};
use super::literal::{Literal, LiteralType, Value};
use super::type_names::sql_name;

const OPERATORS: [&str; 11] = ["+", "-", "*", "/", "//", "%", "||", "&", "|", "<<", ">>"];

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let operand = |index: usize| Operand(&self.args[index]);
        match &self.op {
            Op::Literal(literal) => literal.fmt(f),
            Op::Column(column) => column.fmt(f),
            Op::ColumnOrClock(column, time) => write!(f, "{column}({time})"),
            Op::Parameter(name) => write!(f, "${name}"),
            Op::Compare(comparison) => write!(f, "{} {comparison} {}", operand(0), operand(1)),
            Op::In => {
                write!(f, "{} IN (", operand(0))?;
                separated(f, self.args.iter().skip(1), ", ", Display::fmt)?;
                f.write_str(")")
            }
            Op::IsNull => write!(f, "{} IS NULL", operand(0)),
            Op::NotDistinct => write!(f, "{} IS NOT DISTINCT FROM {}", operand(0), operand(1)),
            Op::Like(options) => {
                let word = if options.ignore_case { "ILIKE" } else { "LIKE" };
                write!(f, "{} {word} {}", operand(0), operand(1))?;
                match options.escape {
                    Some(escape) => write!(f, " ESCAPE {}", quoted(&escape.to_string())),
                    None => Ok(()),
                }
            }
            Op::Not => match &self.args[0] {
                Self { op: Op::IsNull, args, .. } => write!(f, "{} IS NOT NULL", Operand(&args[0])),
                inner => write!(f, "NOT ({inner})"),
            },
            Op::Chain(junction) => {
                let word = if *junction == Junction::And { " AND " } else { " OR " };
                separated(f, &self.args, word, |link, f| match link.op {
                    Op::Chain(_) => write!(f, "({link})"),
                    _ => link.fmt(f),
                })
            }
            Op::Case => {
                f.write_str("CASE")?;
                let last = self.args.len() - 1;
                for index in (0..last).step_by(2) {
                    write!(f, " WHEN {} THEN {}", self.args[index], self.args[index + 1])?;
                }
                write!(f, " ELSE {} END", self.args[last])
            }
            Op::Cast { to, is_try } => {
                let word = if *is_try { "TRY_CAST" } else { "CAST" };
                write!(f, "{word}({} AS {})", self.args[0], sql_name(to))
            }
            Op::Call(symbol) if self.is_operator() => match self.args.len() {
                1 => write!(f, "-({})", self.args[0]),
                _ => write!(f, "{} {symbol} {}", operand(0), operand(1)),
            },
            Op::Call(name) => {
                Name { text: name.clone(), exact: !is_plain_name(name) }.fmt(f)?;
                f.write_str("(")?;
                separated(f, &self.args, ", ", Display::fmt)?;
                f.write_str(")")
            }
            Op::TooDeep => f.write_str("<nested too deeply>"),
        }
    }
}

impl Expr {
    fn is_operator(&self) -> bool {
        let Op::Call(name) = &self.op else { return false };
        match self.args.len() {
            1 => name == "-",
            2 => OPERATORS.contains(&name.as_str()),
            _ => false,
        }
    }
}

/// An operand, in brackets if it has an operator of its own.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_closed = match &self.0.op {
            Op::Literal(_)
            | Op::ColumnOrClock(..)
            | Op::Parameter(_)
            | Op::Case
            | Op::Cast { .. } => true,
            // `case - 1` would start a CASE.
            Op::Column(column) => !column.path[0].text.eq_ignore_ascii_case("case"),
            Op::Call(_) => !self.0.is_operator(),
            _ => false,
        };
        if is_closed { self.0.fmt(f) } else { write!(f, "({})", self.0) }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({self})")
    }
}

fn separated<'a, T: 'a>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = &'a T>,
    separator: &str,
    write: impl Fn(&T, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index == 0 { "" } else { separator })?;
        write(item, f)
    })
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.exact {
            true => write!(f, "\"{}\"", self.text.replace('"', "\"\"")),
            false => f.write_str(&self.text),
        }
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        separated(f, &self.path, ".", Display::fmt)
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::Null => f.write_str("NULL"),
            Value::Bool(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Value::Number(digits) => f.write_str(digits),
            Value::Text(text) => f.write_str(&quoted(text)),
            Value::Bytes(bytes) => write!(f, "X'{}'", hex::encode(bytes)),
            Value::Typed(LiteralType::Unknown, text) => write!(f, "{}::UNKNOWN", quoted(text)),
            Value::Typed(kind, text) => {
                let word = LiteralType::WORDS.iter().find(|(_, its)| its == kind);
                write!(f, "{} {}", word.map_or("", |(word, _)| word), quoted(text))
            }
        }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        })
    }
}
