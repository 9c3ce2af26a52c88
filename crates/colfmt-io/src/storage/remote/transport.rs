//! What lies between `object_store` and the network.
//!
//! `object_store` wants a `Content-Length` in the answer to every read. A server that sends its
//! answers in chunks gives none, so it is worked out here.

use async_trait::async_trait;
use colfmt_common::{Error, ErrorKind};
use futures_util::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, HeaderValue};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE, TRANSFER_ENCODING};
use reqwest::{Method, StatusCode, Version};

use super::read::{MAX_WHOLE_FILE_BYTES, too_large};
use super::root_cause;

/// Makes `object_store`'s own clients, but for chunked answers too.
#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        ReqwestConnector::default().connect(options).map(with_lengths)
    }
}

/// Lets the files of one server share its connections.
#[derive(Debug)]
pub(super) struct Connected(pub HttpClient);

impl HttpConnector for Connected {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// A client whose answers all say how long they are.
pub(super) fn with_lengths(client: HttpClient) -> HttpClient {
    HttpClient::new(WithLengths(client))
}

/// A failure that is not retried, and that reaches the caller as it is.
pub(super) fn fatal(error: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[derive(Debug)]
struct WithLengths(HttpClient);

#[async_trait]
impl HttpService for WithLengths {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let head = (request.method() == Method::HEAD).then(|| request.clone());
        let wants_all = request.method() == Method::GET && !request.headers().contains_key(RANGE);
        let mut answer = self.0.execute(request).await.map_err(explain_certificate)?;
        if answer.headers().contains_key(CONTENT_LENGTH) {
            return Ok(answer);
        }
        let length = match (answer.status(), head) {
            (StatusCode::OK, Some(head)) => self.size(head).await?,
            (StatusCode::OK, None) if wants_all && marks_its_end(&answer) => {
                let (parts, body) = answer.into_parts();
                let content = collect(body).await?;
                let length = content.len() as u64;
                answer = HttpResponse::from_parts(parts, content.into());
                Some(length)
            }
            (StatusCode::PARTIAL_CONTENT, _) => content_range(&answer).map(|range| range.length),
            _ => None,
        };
        answer.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        Ok(answer)
    }
}

impl WithLengths {
    /// The size of a file of which the answer to `head` did not say it.
    async fn size(&self, mut head: HttpRequest) -> Result<Option<u64>, HttpError> {
        *head.method_mut() = Method::GET;
        head.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
        let answer = self.0.execute(head).await?;
        Ok(match answer.status() {
            StatusCode::PARTIAL_CONTENT => content_range(&answer).map(|range| range.file_size),
            StatusCode::RANGE_NOT_SATISFIABLE => Some(0),
            StatusCode::OK if marks_its_end(&answer) => {
                Some(collect(answer.into_body()).await?.len() as u64)
            }
            _ => None,
        })
    }
}

/// Otherwise it ends when the connection does, and a file that was cut short would pass for whole.
fn marks_its_end(answer: &HttpResponse) -> bool {
    answer.version() >= Version::HTTP_2
        || [TRANSFER_ENCODING, CONTENT_LENGTH].iter().any(|it| answer.headers().contains_key(it))
}

async fn collect(body: object_store::client::HttpResponseBody) -> Result<Vec<u8>, HttpError> {
    let mut chunks = body.bytes_stream();
    let mut content = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if (content.len() + chunk.len()) as u64 > MAX_WHOLE_FILE_BYTES {
            return Err(fatal(too_large()));
        }
        content.extend_from_slice(&chunk);
    }
    Ok(content)
}

struct ContentRange {
    length: u64,
    file_size: u64,
}

/// Reads a header such as `bytes 0-99/1000`.
fn content_range(answer: &HttpResponse) -> Option<ContentRange> {
    let text = answer.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    let (range, file_size) = text.trim().strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let length = last.parse::<u64>().ok()?.checked_add(1)?.checked_sub(first.parse().ok()?)?;
    Some(ContentRange { length, file_size: file_size.parse().ok()? })
}

/// `object_store` would try again for a minute, as after any failure to connect.
fn explain_certificate(error: HttpError) -> HttpError {
    let cause = root_cause(&error);
    if !cause.contains("invalid peer certificate") {
        return error;
    }
    let advice = "to trust an authority of your own, name its certificate in SSL_CERT_FILE";
    fatal(Error::new(ErrorKind::Io, format_args!("{cause}; {advice}")))
}
