//! colfmt's errors as the exceptions that Python users expect.

use std::io;

use arrow_schema::ArrowError;
use colfmt::{Error, ErrorKind, Hint};
use pyo3::exceptions::{
    PyFileExistsError, PyFileNotFoundError, PyIndexError, PyNotImplementedError, PyOSError,
    PyRuntimeError, PyValueError,
};
use pyo3::{PyErr, create_exception};

create_exception!(
    colfmt,
    CorruptError,
    PyValueError,
    "The bytes are damaged, cut short or not of the expected format.

>>> colfmt.dataset(b'PAR1, and then it was cut short')
Traceback (most recent call last):
colfmt.CorruptError: ..."
);
create_exception!(
    colfmt,
    ConflictError,
    PyRuntimeError,
    "Another writer changed the data in a way that this operation cannot get past.

>>> def slowly():
...     yield posts
...     table.overwrite(posts)  # another writer comes first
>>> table.append(slowly())
Traceback (most recent call last):
colfmt.ConflictError: ..."
);

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.describe(spell);
    // Given a number, `OSError` picks its own subclass.
    if let Some(number) = error.io_error().and_then(io::Error::raw_os_error) {
        let message = message.replace(&format!(" (os error {number})"), "");
        return PyOSError::new_err((number, message));
    }
    match error.kind() {
        ErrorKind::Corrupt => CorruptError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        ErrorKind::OutOfRange => PyIndexError::new_err(message),
        ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
        ErrorKind::AlreadyExists => PyFileExistsError::new_err(message),
        ErrorKind::Conflict => ConflictError::new_err(message),
        ErrorKind::Io | ErrorKind::Cancelled => io::Error::new(io_kind(&error), message).into(),
        _ => PyValueError::new_err(message),
    }
}

/// The error for an Arrow C stream, which carries only an `errno` and a C string.
pub fn for_c_stream(error: &Error) -> ArrowError {
    let message = error.describe(spell).replace('\0', "\\0");
    match error.kind() {
        ErrorKind::Unsupported => ArrowError::NotYetImplemented(message),
        ErrorKind::Io | ErrorKind::NotFound | ErrorKind::Cancelled => {
            ArrowError::IoError(message, io_kind(error).into())
        }
        _ => ArrowError::ExternalError(message.into()),
    }
}

/// The option as a keyword argument.
pub fn spell(hint: &Hint) -> String {
    let option = hint.option;
    match hint.value.as_deref() {
        None => format!("{option}=…"),
        Some("true") => format!("{option}=True"),
        Some("false") => format!("{option}=False"),
        Some(value) if value.parse::<u64>().is_ok() => format!("{option}={value}"),
        Some(value) => match value.rsplit_once('=').filter(|_| option == "types") {
            Some((column, name)) => format!("types={{{column:?}: {name:?}}}"),
            None => format!("{option}={value:?}"),
        },
    }
}

fn io_kind(error: &Error) -> io::ErrorKind {
    error.io_error().map_or(io::ErrorKind::Other, io::Error::kind)
}
