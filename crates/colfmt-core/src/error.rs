//! The crate's errors. The crates above add the file, row group and column.

use std::fmt::Display;

/// The result of a function of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of failure that a caller may want to tell apart.
///
/// ```
/// # use colfmt_core::ErrorKind;
/// fn is_worth_retrying(kind: ErrorKind) -> bool {
///     matches!(kind, ErrorKind::Conflict | ErrorKind::Io)
/// }
/// assert!(!is_worth_retrying(ErrorKind::Corrupt));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are damaged, cut short or not of the expected format.
    Corrupt,
    /// The data is valid, but uses a feature that colfmt lacks.
    Unsupported,
    /// A size or a depth is over a limit, or memory ran out.
    Limit,
    /// An option, a column name, a filter or a batch makes no sense.
    InvalidInput,
    /// A row number is past the end.
    OutOfRange,
    /// A file, folder, table or version does not exist.
    NotFound,
    /// An output exists, and replacing it was not asked for.
    AlreadyExists,
    /// Another writer changed the data in a way that this operation cannot get past.
    Conflict,
    /// The operating system or the object store failed.
    Io,
    /// The operation was stopped, by a cancel token or a signal.
    Cancelled,
}

/// A failure and its cause.
///
/// ```
/// use colfmt_core::{ErrorKind, Limits, Metadata};
///
/// let error = Metadata::parse("id,name\n1,Mars\n".into(), &Limits::default()).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Corrupt);
/// ```
// Boxed so that the `Result`s of the hot parsers fit in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    #[cold]
    pub(crate) fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    #[cold]
    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }
}

/// Returns a [`ErrorKind::Corrupt`] error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::corrupt(format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;
