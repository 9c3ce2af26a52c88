//! The Hub's routes for datasets: a revision's commit, a folder's entries and a file's bytes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use colfmt_common::{Error, ErrorKind, Result};
use object_store::client::HttpClient;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::account::Account;
use super::address::is_commit;
use super::service::{HubService, NextPage};
use crate::DiskCache;
use crate::storage::StorageOptions;
use crate::storage::remote::bucket::{STALL_TIMEOUT, choose_tls_provider, file_store};
use crate::storage::remote::runtime::{PerProcess, run_interruptibly};
use crate::storage::remote::settings::take_retries;
use crate::storage::remote::transport::with_lengths;
use crate::storage::remote::{if_present, read};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The client of the Hub, and its settings.
pub(in crate::storage) struct Hub {
    options: StorageOptions,
    retry: RetryConfig,
    pub(super) disk_cache: Option<DiskCache>,
    connection: PerProcess<Connection>,
}

struct Connection {
    account: Arc<Account>,
    client: HttpClient,
}

/// A file or folder of a listing.
#[derive(Deserialize)]
pub(super) struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    /// From the repository's root.
    pub path: String,
    #[serde(default)]
    pub size: u64,
}

impl TreeEntry {
    pub fn is_folder(&self) -> bool {
        self.kind != "file"
    }
}

impl Hub {
    pub fn new(options: &StorageOptions, disk_cache: Option<DiskCache>) -> Result<Self> {
        let mut options = options.clone();
        let retry = take_retries(&mut options)?;
        Ok(Self { options, retry, disk_cache, connection: PerProcess::new() })
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.get(|| {
            let account = Arc::new(Account::find(&self.options)?);
            choose_tls_provider();
            let mut builder = reqwest::Client::builder()
                .user_agent(concat!("colfmt/", env!("CARGO_PKG_VERSION")))
                .redirect(Policy::none())
                .https_only(account.endpoint.scheme() == "https")
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(STALL_TIMEOUT)
                // Large reads are quicker on connections of their own.
                .http1_only();
            if let Some(proxy) = self.options.get("proxy_url") {
                let malformed = "proxy_url must be an address such as http://proxy:8080";
                let proxy = reqwest::Proxy::all(proxy).map_err(|_| Error::invalid(malformed))?;
                builder = builder.proxy(proxy);
            }
            let client = builder.build().map_err(|cause| Error::new(ErrorKind::Io, cause))?;
            let service = HubService {
                client: HttpClient::new(client),
                account: account.clone(),
                max_retries: self.retry.max_retries,
            };
            Ok(Connection { account, client: with_lengths(HttpClient::new(service)) })
        })
    }

    pub(super) fn endpoint(&self) -> Result<&Url> {
        Ok(&self.connection()?.account.endpoint)
    }

    /// The address with the parts of `route`, and then `parts`, in which a slash is escaped too.
    fn url<'a>(&self, route: &'a str, parts: impl IntoIterator<Item = &'a str>) -> Result<Url> {
        let parts: Vec<&str> = route.split('/').chain(parts).filter(|it| !it.is_empty()).collect();
        // Such a path would lead to another commit, or to another repository.
        if parts.iter().flat_map(|part| part.split('/')).any(|part| matches!(part, "." | "..")) {
            return Err(Error::invalid("a path on the Hub cannot have the parts . and .."));
        }
        let mut url = self.endpoint()?.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(parts);
        }
        Ok(url)
    }

    fn store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        file_store(url.as_str(), &self.connection()?.client, &self.retry)
    }

    /// A store whose root is the file at `path`.
    pub(super) fn file(&self, id: &str, commit: &str, path: &str) -> Result<Arc<dyn ObjectStore>> {
        self.store(&self.url(&format!("datasets/{id}/resolve/{commit}/{path}"), [])?)
    }

    /// The commit that a branch or a tag is at now.
    pub(super) fn commit(&self, id: &str, revision: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
        }
        let mut url = self.url(&format!("api/datasets/{id}/revision"), [revision])?;
        // Otherwise the answer also names every file.
        url.set_query(Some("expand=sha"));
        match self.json::<Info>(&url)? {
            Some((Info { sha }, _)) if is_commit(&sha) => Ok(sha),
            Some(_) => Err(not_understood("it names no commit")),
            None => Err(Error::new(ErrorKind::NotFound, "the Hub has no such dataset or revision")),
        }
    }

    /// Where the listing of the folder at `path` starts.
    pub(super) fn tree(&self, id: &str, commit: &str, path: &str, recursive: bool) -> Result<Url> {
        let mut url = self.url(&format!("api/datasets/{id}/tree/{commit}"), [path])?;
        url.set_query(Some(&format!("recursive={recursive}&expand=false")));
        Ok(url)
    }

    /// The entries on the first page of a listing, and whether that is the only one.
    pub(super) fn first_page(&self, tree: &Url) -> Result<(Vec<TreeEntry>, bool)> {
        let (entries, next) = self.json(tree)?.unwrap_or_default();
        Ok((entries, next.is_none()))
    }

    /// The entries on all pages. A missing folder has none.
    pub(super) fn all_pages(&self, tree: &Url) -> Result<Vec<TreeEntry>> {
        let (mut entries, mut next) = self.json::<Vec<_>>(tree)?.unwrap_or_default();
        let mut seen = HashSet::from([tree.clone()]);
        while let Some(url) = next {
            if !seen.insert(url.clone()) {
                return Err(not_understood("the pages of a listing do not end"));
            }
            let page: Vec<TreeEntry>;
            (page, next) =
                self.json(&url)?.ok_or_else(|| not_understood("a page of a listing is missing"))?;
            entries.extend(page);
        }
        Ok(entries)
    }

    /// The answer and the address of its next page, unless there is nothing at `url`.
    fn json<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<(T, Option<Url>)>> {
        let store = self.store(url)?;
        let answer = run_interruptibly(async move {
            let Some(mut answer) = if_present(store.get(&Path::default()).await)? else {
                return Ok(None);
            };
            let next = answer.extensions.remove().map(|NextPage(url)| url);
            Ok(Some((read::body(answer).await?.concat(), next)))
        })?;
        let Some((body, next)) = answer else { return Ok(None) };
        Ok(Some((serde_json::from_slice(&body).map_err(not_understood)?, next)))
    }
}

fn not_understood(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause).context("the Hub's answer is not understood")
}
