//! Values as SQL spells them. They get a type only when they meet a column.

/// A value in an [`Expr`](crate::Expr). Numbers, strings, bytes, booleans and options of them
/// convert to it. Text that is not what it is said to be is an error when it is used.
///
/// ```
/// # use colfmt_expr::{Literal, col};
/// let filter = col("day").ge(Literal::date("2024-03-01"));
/// assert_eq!(filter.to_string(), "day >= DATE '2024-03-01'");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Literal(pub(crate) Value);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// Its digits, which no number type would keep exactly.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    Typed(LiteralType, String),
}

/// The word before a typed literal's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LiteralType {
    Date,
    Time,
    Timestamp,
    Interval,
    Decimal,
    Double,
    Uuid,
    /// Text that is a number or a boolean where it meets one.
    Unknown,
}

impl LiteralType {
    /// Each kind's own word comes before its synonyms.
    pub const WORDS: [(&str, Self); 13] = [
        ("DATE", Self::Date),
        ("TIME", Self::Time),
        ("TIMESTAMP", Self::Timestamp),
        ("TIMESTAMPTZ", Self::Timestamp),
        ("DATETIME", Self::Timestamp),
        ("INTERVAL", Self::Interval),
        ("DECIMAL", Self::Decimal),
        ("NUMERIC", Self::Decimal),
        ("DOUBLE", Self::Double),
        ("FLOAT", Self::Double),
        ("REAL", Self::Double),
        ("UUID", Self::Uuid),
        ("UNKNOWN", Self::Unknown),
    ];
}

impl Literal {
    /// SQL's `NULL`, with which every comparison is unknown.
    pub const NULL: Self = Self(Value::Null);

    /// A day, such as `2024-03-01`. Against timestamps it is its midnight, in the column's zone.
    pub fn date(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Date, text.into()))
    }

    /// A time of day, such as `12:30:00.5`.
    pub fn time(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Time, text.into()))
    }

    /// An instant, such as `2024-03-01 12:30:00`: in its column's zone, unless it ends in an offset.
    pub fn timestamp(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Timestamp, text.into()))
    }

    /// A length of time, such as `90 minutes` or `1 month 2 days`.
    pub fn interval(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Interval, text.into()))
    }

    /// An exact number of any length, such as `19.99`.
    pub fn decimal(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Decimal, text.into()))
    }

    /// Text that takes the type of what it meets, as a value from a command line does: `007` is a
    /// string beside a string, and a number beside a number.
    pub fn untyped(text: impl Into<String>) -> Self {
        Self(Value::Typed(LiteralType::Unknown, text.into()))
    }

    pub(crate) fn as_untyped(&self) -> Option<&str> {
        match &self.0 {
            Value::Typed(LiteralType::Unknown, text) => Some(text),
            _ => None,
        }
    }

    /// Its text, if it can be a string.
    pub(crate) fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Value::Text(text) => Some(text),
            _ => self.as_untyped(),
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(
            self.0,
            Value::Number(_) | Value::Typed(LiteralType::Decimal | LiteralType::Double, _)
        )
    }
}

macro_rules! literal_from {
    ($($source:ty),+ => |$value:ident| $convert:expr) => {$(
        impl From<$source> for Literal {
            fn from($value: $source) -> Self {
                Self($convert)
            }
        }
    )+};
}

literal_from!(bool => |value| Value::Bool(value));
literal_from!(i8, i16, i32, i64, i128, isize => |value| Value::Number(value.to_string()));
literal_from!(u8, u16, u32, u64, u128, usize => |value| Value::Number(value.to_string()));
literal_from!(&str, &String => |value| Value::Text(value.into()));
literal_from!(String => |value| Value::Text(value));
literal_from!(&[u8] => |value| Value::Bytes(value.into()));
literal_from!(Vec<u8> => |value| Value::Bytes(value));
literal_from!(f32 => |value| Self::from(f64::from(value)).0);
literal_from!(f64 => |value| match value {
    _ if !value.is_finite() => Value::Typed(LiteralType::Double, value.to_string()),
    // The shortest digits of a large float are those of another integer.
    _ if value.fract() == 0.0 => Value::Number(format!("{value:.1}")),
    _ => Value::Number(format!("{value:?}")),
});

impl<T: Into<Self>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}
