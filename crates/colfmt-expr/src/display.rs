//! A filter as SQL that parses back to it.

use std::fmt::{self, Display, Formatter};

use super::column::Name;
use super::literal::{LiteralType, Value};
use super::{Column, Comparison, Expr, Filter, Junction, Like, Literal, Side};

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.expr {
            Expr::Constant(value) => Literal::from(*value).fmt(f),
            Expr::Compare(column, comparison, term) => match &term.0 {
                Side::Column(other) => write!(f, "{column} {comparison} {other}"),
                Side::Literal(literal) => write!(f, "{column} {comparison} {literal}"),
            },
            Expr::In(column, values) => {
                write!(f, "{column} IN (")?;
                separated(f, values, ", ", Display::fmt)?;
                f.write_str(")")
            }
            Expr::IsNull(column) => write!(f, "{column} IS NULL"),
            Expr::Like(column, like) => write!(f, "{column} {like}"),
            Expr::Not(inner) => match &inner.expr {
                Expr::IsNull(column) => write!(f, "{column} IS NOT NULL"),
                _ => write!(f, "NOT ({inner})"),
            },
            Expr::Chain(junction, links) => {
                let word = if *junction == Junction::And { " AND " } else { " OR " };
                separated(f, links, word, |link, f| match link.expr {
                    Expr::Chain(..) => write!(f, "({link})"),
                    _ => link.fmt(f),
                })
            }
            Expr::TooDeep => f.write_str("<nested too deeply>"),
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Filter({self})")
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

impl Display for Column {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        separated(f, &self.path, ".", |Name { text, exact }, f| match exact {
            true => write!(f, "\"{}\"", text.replace('"', "\"\"")),
            false => f.write_str(text),
        })
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::Null => f.write_str("NULL"),
            Value::Bool(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Value::Number(digits) => f.write_str(digits),
            Value::Text(text) => f.write_str(&quoted(text)),
            Value::Bytes(bytes) => {
                f.write_str("X'")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str("'")
            }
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

impl Display for Like {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let word = if self.ignore_case { "ILIKE" } else { "LIKE" };
        write!(f, "{word} {}", quoted(&self.pattern))?;
        self.escape.map_or(Ok(()), |escape| write!(f, " ESCAPE {}", quoted(&escape.to_string())))
    }
}
