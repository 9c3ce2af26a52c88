//! The error of every colfmt operation: a kind, a place and a cause.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use arrow_schema::ArrowError;
pub use colfmt_core::ErrorKind;

use crate::hint::{self, Hint};

/// The result of a colfmt operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with as much of its place as is known. It displays as one line:
///
/// ```text
/// t.parquet, row group 2, column name.language.code, page at byte 81920: the checksum does not match
/// ```
///
/// It converts to and from [`ArrowError`] and [`io::Error`], and keeps its kind and place on the way.
///
/// ```
/// # use colfmt_common::{Error, ErrorKind};
/// let error = Error::invalid("a price is negative").with_column("price").with_file("t.parquet");
/// assert_eq!(error.to_string(), "t.parquet, column price: a price is negative");
///
/// let error = Error::from(std::io::Error::from(error));
/// assert_eq!((error.kind(), error.column()), (ErrorKind::InvalidInput, Some("price")));
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    hints: Vec<Hint>,
    file: Option<String>,
    row_group: Option<usize>,
    column: Option<String>,
    page_offset: Option<u64>,
    io: Option<Arc<io::Error>>,
    fewer_rows_may_fit: bool,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file in which it happened.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The row group of a Parquet file in which it happened, counted from 0.
    pub fn row_group(&self) -> Option<usize> {
        self.0.row_group
    }

    /// The column in which it happened, as a dotted path.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// Where in the file the page starts in which it happened.
    pub fn page_offset(&self) -> Option<u64> {
        self.0.page_offset
    }

    /// The cause, without its place and its hints.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The options that would settle it.
    pub fn hints(&self) -> &[Hint] {
        &self.0.hints
    }

    /// The line that it displays as, with each hint's option as `spell` gives it.
    pub fn describe(&self, spell: fn(&Hint) -> String) -> String {
        let details = &self.0;
        let place = [
            details.file.clone(),
            details.row_group.map(|index| format!("row group {index}")),
            details.column.as_ref().map(|path| format!("column {path}")),
            details.page_offset.map(|offset| format!("page at byte {offset}")),
        ];
        let place: Vec<String> = place.into_iter().flatten().collect();
        let colon = if place.is_empty() { "" } else { ": " };
        let hints = hint::describe(&details.hints, spell);
        format!("{}{colon}{}{hints}", place.join(", "), details.message)
    }

    /// The operating system's or the source's own error, if one was the cause.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_deref()
    }

    /// Whether a file has changed since it was opened, so that opening it again may help.
    pub fn is_stale(&self) -> bool {
        self.io_error().and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<Changed>())
    }
}

/// Making errors, as a callback may need to. Of each part of a place, the first one given is kept.
impl Error {
    /// An error of this kind, with no place yet.
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            hints: Vec::new(),
            file: None,
            row_group: None,
            column: None,
            page_offset: None,
            io: None,
            fewer_rows_may_fit: false,
        }))
    }

    /// An error of the kind [`ErrorKind::Corrupt`].
    #[cold]
    pub fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An error of the kind [`ErrorKind::Unsupported`].
    #[cold]
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of the kind [`ErrorKind::InvalidInput`].
    #[cold]
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// Sets [`Self::file`].
    pub fn with_file(mut self, file: impl Display) -> Self {
        self.0.file.get_or_insert_with(|| crate::url::without_secrets(&file.to_string()));
        self
    }

    /// Sets [`Self::row_group`].
    pub fn with_row_group(mut self, row_group: usize) -> Self {
        self.0.row_group.get_or_insert(row_group);
        self
    }

    /// Sets [`Self::column`].
    pub fn with_column(mut self, column: impl Display) -> Self {
        self.0.column.get_or_insert_with(|| column.to_string());
        self
    }

    /// Sets [`Self::page_offset`].
    pub fn with_page_offset(mut self, offset: u64) -> Self {
        self.0.page_offset.get_or_insert(offset);
        self
    }

    /// Adds one of [`Self::hints`].
    pub fn with_hint(mut self, hint: Hint) -> Self {
        self.0.hints.push(hint);
        self
    }

    /// Puts what was being done or read before the cause.
    pub fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

/// The rows asked of a column reader do not fit one array. The pipeline tries fewer.
#[cold]
pub fn overflow(message: impl Display) -> Error {
    let mut error = Error::new(ErrorKind::Limit, message);
    error.0.fewer_rows_may_fit = true;
    error
}

/// Whether the error is an [`overflow`].
pub fn is_overflow(error: &Error) -> bool {
    error.0.fewer_rows_may_fit
}

/// The error of a read that would mix two contents of one file.
pub fn changed() -> io::Error {
    io::Error::other(Changed)
}

#[derive(Debug)]
struct Changed;

impl Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the file has changed since it was opened; open it again")
    }
}

impl std::error::Error for Changed {}

/// Returns a [`ErrorKind::Corrupt`] error unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::corrupt(format_args!($($message)+)));
        }
    };
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(Hint::to_string))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.io_error()?)
    }
}

impl From<colfmt_core::Error> for Error {
    #[cold]
    fn from(error: colfmt_core::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(error: io::Error) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            _ => ErrorKind::Io,
        };
        let mut ours = Self::new(kind, &error);
        ours.0.io = Some(Arc::new(error));
        ours
    }
}

/// Gives back the colfmt error inside, such as a `RecordBatchReader` of this project yields.
impl From<ArrowError> for Error {
    #[cold]
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::invalid(other),
            },
            ArrowError::IoError(_, inner) => inner.into(),
            ArrowError::OffsetOverflowError(_) | ArrowError::DictionaryKeyOverflowError => {
                overflow(error)
            }
            ArrowError::NotYetImplemented(message) => Self::unsupported(message),
            other => Self::invalid(other),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_error().map_or(io::ErrorKind::Other, io::Error::kind), error)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn the_source_is_the_io_error() {
        let error = Error::from(io::Error::from(io::ErrorKind::TimedOut)).with_file("a.parquet");
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::TimedOut);
        assert!(Error::corrupt("no footer").source().is_none());
    }
}
