//! gRPC's failures as colfmt's errors.

use std::error::Error as StdError;
use std::io;

use colfmt_common::{Error, ErrorKind, Hint};
use tonic::{Code, Status};

use crate::Token;

/// The error of a call that was made with this `token`.
pub fn error_of(status: &Status, token: Option<&Token>) -> Error {
    let hide = |text: &str| token.map_or_else(|| text.to_owned(), |token| token.hide_in(text));
    // Only a status that was made on this side has a source.
    if let Some(cause) = status.source().map(root_cause) {
        let kind = cause.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
        let message = format!("the connection to the server failed: {}", hide(&cause.to_string()));
        return io::Error::new(kind, message).into();
    }
    let message = match status.message() {
        "" => status.code().description().to_owned(),
        message => hide(message),
    };
    let denied = || Error::from(io::Error::new(io::ErrorKind::PermissionDenied, &*message));
    let kind = match status.code() {
        Code::Unauthenticated if token.is_none() => {
            return denied().with_hint(Hint::new("pass", "token"));
        }
        Code::Unauthenticated | Code::PermissionDenied => return denied(),
        Code::InvalidArgument => ErrorKind::InvalidInput,
        Code::NotFound => ErrorKind::NotFound,
        Code::OutOfRange => ErrorKind::OutOfRange,
        Code::Unimplemented => ErrorKind::Unsupported,
        Code::ResourceExhausted => ErrorKind::Limit,
        Code::DataLoss => ErrorKind::Corrupt,
        Code::Aborted => ErrorKind::Conflict,
        _ => ErrorKind::Io,
    };
    Error::new(kind, message)
}

/// tonic's own errors say no more than "transport error".
pub fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    error.source().map_or(error, root_cause)
}
