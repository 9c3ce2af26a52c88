//! Expressions built in code, where no value or name can become SQL.

use colfmt_common::Result;

use super::column::Column;
use super::expr::{Comparison, Expr, Junction, LikeOptions, Op};
use super::literal::Literal;

impl Expr {
    /// The function of this name, such as `lower` or `date_trunc`.
    pub fn call(name: &str, args: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::new(Op::Call(name.to_lowercase()), args.into_iter().map(Into::into))
    }

    /// A list of values: `[a, b, …]`.
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::call("list_value", items)
    }

    /// The rows that match both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        self.join(Junction::And, other)
    }

    /// The rows that match either.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        self.join(Junction::Or, other)
    }
}

/// SQL's `NOT`: a row for which the filter is unknown matches neither it nor its negation.
impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        self.negated_if(true)
    }
}

/// Gives a column and an expression the same methods.
macro_rules! builder {
    ($subject:ty) => {
        impl $subject {
            pub(crate) fn compare(self, comparison: Comparison, other: impl Into<Expr>) -> Expr {
                Expr::new(Op::Compare(comparison), [self.into(), other.into()])
            }

            /// `self = other`
            pub fn eq(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Eq, other)
            }

            /// `self <> other`
            pub fn ne(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Ne, other)
            }

            /// `self < other`
            pub fn lt(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Lt, other)
            }

            /// `self <= other`
            pub fn le(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Le, other)
            }

            /// `self > other`
            pub fn gt(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Gt, other)
            }

            /// `self >= other`
            pub fn ge(self, other: impl Into<Expr>) -> Expr {
                self.compare(Comparison::Ge, other)
            }

            /// `self BETWEEN low AND high`, which includes both.
            pub fn between(self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
                self.clone().ge(low).and(self.le(high))
            }

            /// `self IN (values…)`
            pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
                Expr::new(Op::In, [self.into()].into_iter().chain(values.into_iter().map(Into::into)))
            }

            /// `self IS NULL`. A field of a null struct is null.
            pub fn is_null(self) -> Expr {
                Expr::new(Op::IsNull, [self.into()])
            }

            /// `self IS NOT NULL`
            pub fn is_not_null(self) -> Expr {
                !self.is_null()
            }

            /// `self IS DISTINCT FROM other`, in which a null equals a null.
            pub fn is_distinct_from(self, other: impl Into<Expr>) -> Expr {
                !Expr::new(Op::NotDistinct, [self.into(), other.into()])
            }

            /// `self LIKE pattern`, where `%` stands for any text and `_` for one character.
            pub fn like(self, pattern: impl Into<String>) -> Expr {
                let pattern = Literal::from(pattern.into());
                Expr::new(Op::Like(LikeOptions::default()), [self.into(), pattern.into()])
            }

            /// The strings that start with `prefix`, in which no character is special.
            pub fn starts_with(self, prefix: &str) -> Expr {
                Expr::call("starts_with", [Expr::from(self), prefix.into()])
            }

            /// `CAST(self AS sql_type)`, for a type such as `DATE` or `DECIMAL(9, 2)`.
            pub fn cast(self, sql_type: &str) -> Result<Expr> {
                Expr::from(self).cast_to(sql_type, false)
            }

            /// `TRY_CAST(self AS sql_type)`, which is null where `CAST` would fail.
            pub fn try_cast(self, sql_type: &str) -> Result<Expr> {
                Expr::from(self).cast_to(sql_type, true)
            }
        }

        builder!($subject: Add add "+", Sub sub "-", Mul mul "*", Div div "/", Rem rem "%");
    };
    ($subject:ty: $($operator:ident $method:ident $symbol:literal),+) => {$(
        impl<T: Into<Expr>> std::ops::$operator<T> for $subject {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::call($symbol, [Expr::from(self), other.into()])
            }
        }
    )+};
}

builder!(Column);
builder!(Expr);
