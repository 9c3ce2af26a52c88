//! A column's name.

use super::dialect::is_plain_name;

/// A column, or a field of a struct column, in an [`Expr`](crate::Expr).
///
/// ```
/// # use colfmt_expr::{Column, col};
/// assert_eq!(col("geo.lat").lt(0).to_string(), "geo.lat < 0");
/// assert_eq!(Column::named("geo.lat").lt(0).to_string(), r#""geo.lat" < 0"#);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub(crate) path: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Name {
    pub text: String,
    /// Whether it is in quotes, so that its case must match.
    pub exact: bool,
}

/// The column at `path`, in which dots lead into structs. A name whose case matches no column
/// stands for the one column that differs from it only in case.
pub fn col(path: &str) -> Column {
    let name = |text: &str| Name { text: text.to_owned(), exact: !is_plain_name(text) };
    Column { path: path.split('.').map(name).collect() }
}

impl Column {
    /// The top-level column of exactly this name, dots and all.
    pub fn named(name: impl Into<String>) -> Self {
        Self { path: Vec::new() }.field(name)
    }

    /// This struct's field of exactly this name.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.path.push(Name { text: name.into(), exact: true });
        self
    }

    /// Its names with dots between them, and no quotes.
    pub fn dotted(&self) -> String {
        dotted(&self.path)
    }
}

pub(crate) fn dotted(path: &[Name]) -> String {
    path.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".")
}
