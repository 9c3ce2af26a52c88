//! One request to the Hub: its token, its redirects, its rate limit and its refusals.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use colfmt_common::{Error, ErrorKind};
use object_store::HeaderMap;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use reqwest::header::{
    AUTHORIZATION, CONTENT_LENGTH, ETAG, LAST_MODIFIED, LINK, LOCATION, RETRY_AFTER,
};
use reqwest::{Method, StatusCode, Url};

use super::account::Account;
use crate::storage::remote::transport::fatal;

const MAX_REDIRECTS: usize = 10;
/// For all waits of one request. The Hub counts requests over five minutes.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

/// The address of a listing's next page, among the extensions of an answer.
#[derive(Clone)]
pub(super) struct NextPage(pub Url);

#[derive(Debug)]
pub(super) struct HubService {
    /// It follows no redirect. `reqwest` would drop the token for the first request to another
    /// host, but send it again if that host redirects to itself.
    pub client: HttpClient,
    pub account: Arc<Account>,
    pub max_retries: usize,
}

#[async_trait]
impl HttpService for HubService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut url = Url::parse(&request.uri().to_string()).map_err(bad_address)?;
        let mut is_at_hub = true;
        let mut linked_tag = None;
        for _ in 0..=MAX_REDIRECTS {
            is_at_hub &= url.origin() == self.account.endpoint.origin();
            let mut step = request.clone();
            *step.uri_mut() = url.as_str().parse().map_err(bad_address)?;
            let token = self.account.authorization.clone().filter(|_| is_at_hub);
            step.headers_mut().extend(token.map(|token| (AUTHORIZATION, token)));
            let mut answer = self.send(step).await?;
            linked_tag = linked_tag.or_else(|| answer.headers().get("x-linked-etag").cloned());
            // That spares a request to the server that has a large file.
            if request.method() == Method::HEAD
                && answer.status().is_redirection()
                && let Some(size) = answer.headers().get("x-linked-size").cloned()
            {
                *answer.status_mut() = StatusCode::OK;
                answer.headers_mut().insert(CONTENT_LENGTH, size);
            }
            if answer.status().is_redirection()
                && let Some(target) = text(answer.headers(), LOCATION.as_str())
            {
                url = url.join(target).map_err(bad_address)?;
                continue;
            }
            if let Some(refusal) = self.refusal(&answer).filter(|_| is_at_hub) {
                return Err(fatal(refusal));
            }
            // The hash of the content is the same from every server that may deliver it.
            if let Some(tag) = linked_tag {
                answer.headers_mut().insert(ETAG, tag);
            }
            // Listings have no times, and a file must agree with its listing.
            answer.headers_mut().remove(LAST_MODIFIED);
            if let Some(next) = next_link(answer.headers()) {
                let next = url.join(next).map_err(bad_address)?;
                answer.extensions_mut().insert(NextPage(next));
            }
            return Ok(answer);
        }
        Err(fatal(Error::new(ErrorKind::Io, "the Hub's redirects do not end")))
    }
}

impl HubService {
    /// After a 429, it waits for as long as it is told to, and asks again.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut waited = Duration::ZERO;
        let mut retries = 0;
        loop {
            let answer = self.client.execute(request.clone()).await?;
            if answer.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(answer);
            }
            // The Hub rounds its seconds down.
            let stated = stated_wait(answer.headers()).map(|seconds| seconds.saturating_add(1));
            let wait = Duration::from_secs(stated.unwrap_or(1 << retries.min(3)));
            drop(answer);
            waited = waited.saturating_add(wait);
            if retries == self.max_retries || waited > MAX_WAIT {
                let cause = format!(
                    "the Hub's limit on requests is reached (429); try again in {} s",
                    wait.as_secs()
                );
                return Err(fatal(Error::new(ErrorKind::Io, cause)));
            }
            tracing::info!(?wait, "the Hub's limit on requests is reached");
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    /// Why the Hub gives nothing of the repository, if so. A missing file is an ordinary 404.
    fn refusal(&self, answer: &HttpResponse) -> Option<Error> {
        let advice = match self.account.authorization {
            Some(_) => "check that your token is valid, and may read it",
            None => "set HF_TOKEN or the storage option hf_token, or run `hf auth login`",
        };
        let denied = |cause: &str| {
            io::Error::new(io::ErrorKind::PermissionDenied, format!("{cause}; {advice}")).into()
        };
        let missing = "the Hub has no such dataset, or it is private";
        Some(match (text(answer.headers(), "x-error-code"), answer.status()) {
            (Some("RevisionNotFound"), _) => {
                Error::new(ErrorKind::NotFound, "the dataset has no such branch, tag or commit")
            }
            (Some("GatedRepo"), _) => denied("the dataset is gated: ask for access on its page"),
            (Some("RepoNotFound"), StatusCode::NOT_FOUND) => {
                Error::new(ErrorKind::NotFound, format_args!("{missing}; {advice}"))
            }
            (_, StatusCode::UNAUTHORIZED) => denied(missing),
            (_, StatusCode::FORBIDDEN) => {
                denied(text(answer.headers(), "x-error-message").unwrap_or("the Hub refuses it"))
            }
            _ => return None,
        })
    }
}

fn bad_address(cause: impl std::fmt::Display) -> HttpError {
    fatal(Error::new(ErrorKind::Io, cause).context("an address that the Hub gave"))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

/// In seconds, from `RateLimit: "api";r=0;t=55` if no request remains, or else from `Retry-After`.
fn stated_wait(headers: &HeaderMap) -> Option<u64> {
    let parameter = |wanted: &str| {
        let mut pairs =
            text(headers, "ratelimit")?.split([';', ',']).flat_map(|it| it.split_once('='));
        pairs.find(|(name, _)| name.trim() == wanted)?.1.trim().parse().ok()
    };
    let until_reset = parameter("t").filter(|_| parameter("r") == Some(0));
    until_reset.or_else(|| text(headers, RETRY_AFTER.as_str())?.trim().parse().ok())
}

/// From `Link: <address>; rel="next"`, which may name other addresses too.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    let is_next = |parameter: &str| {
        let pair = parameter.split_once('=');
        pair.is_some_and(|(name, value)| {
            name.trim() == "rel" && value.trim_matches(['"', ' ']) == "next"
        })
    };
    (headers.get_all(LINK).iter().flat_map(|header| header.to_str()))
        .flat_map(|header| header.split('<').flat_map(|link| link.split_once('>')))
        .find(|(_, parameters)| parameters.split([';', ',']).any(is_next))
        .map(|(address, _)| address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn the_reset_counts_only_when_no_request_remains() {
        let wait = |limit| stated_wait(&headers(&[("ratelimit", limit), ("retry-after", "7")]));
        assert_eq!([r#""api";r=0;t=55"#, r#""api"; r=3; t=55"#].map(wait), [Some(55), Some(7)]);
        assert_eq!(stated_wait(&headers(&[("retry-after", "soon")])), None);
    }

    #[test]
    fn the_next_page_is_found_among_other_links() {
        let links = r#"</auth>; rel="xet-auth", </tree?cursor=a,b;c>; rel="next", </>; rel=first"#;
        assert_eq!(next_link(&headers(&[("link", links)])), Some("/tree?cursor=a,b;c"));
        assert_eq!(next_link(&headers(&[("link", r#"</auth>; rel="xet-auth""#)])), None);
    }
}
