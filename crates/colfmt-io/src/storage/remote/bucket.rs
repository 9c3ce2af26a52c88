//! The clients of one bucket or web server, and their settings.

use std::sync::Arc;
use std::time::Duration;

use colfmt_common::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore, RetryConfig};

use super::runtime::PerProcess;
use super::settings::{Setting, checked, gather, is_name, take_retries};
use super::translate;
use super::transport::{Connected, Connector};
use crate::DiskCache;
use crate::storage::StorageOptions;

/// A request may take as long as its bytes need, but not stall for longer than this.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) trait Store: ObjectStore + MultipartStore + PaginatedListStore {}
impl<T: ObjectStore + MultipartStore + PaginatedListStore> Store for T {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
    Web,
}

pub(in crate::storage) struct Bucket {
    /// Such as `s3://name` or `https://host:port`.
    pub(super) url: String,
    pub(super) service: Service,
    pub(super) disk_cache: Option<DiskCache>,
    options: StorageOptions,
    retry: RetryConfig,
    store: PerProcess<Arc<dyn Store>>,
    creating_store: PerProcess<Arc<dyn Store>>,
    web: PerProcess<HttpClient>,
}

impl Bucket {
    pub fn new(
        scheme: &str,
        name: &str,
        options: &StorageOptions,
        disk_cache: Option<DiskCache>,
    ) -> Result<Self> {
        let service = match scheme {
            "s3" | "s3a" => Service::S3,
            "gs" => Service::Google,
            "az" | "abfs" | "abfss" => Service::Azure,
            "http" | "https" => Service::Web,
            "grpc" | "grpc+tls" => {
                return Err(Error::unsupported(
                    "a table on a server can only be opened as a dataset: scan it, take rows or \
                     search it",
                ));
            }
            _ => {
                return Err(Error::unsupported(
                    "a URL starts with s3://, gs://, az://, hf://, http://, https:// or file://",
                ));
            }
        };
        let is_named = match name.split_once('@') {
            Some((container, account)) if service == Service::Azure => {
                is_name(container) && is_name(account)
            }
            _ => service == Service::Web || is_name(name),
        };
        if !is_named {
            return Err(Error::invalid(
                "a bucket's name has only letters, digits, dots, hyphens and underscores; \
                 keys go in the environment or the storage options, not in the URL",
            ));
        }
        let mut options = options.clone();
        let retry = take_retries(&mut options)?;
        Ok(Self {
            url: format!("{scheme}://{name}"),
            service,
            disk_cache,
            options,
            retry,
            store: PerProcess::new(),
            creating_store: PerProcess::new(),
            web: PerProcess::new(),
        })
    }

    pub(super) fn store(&self) -> Result<Arc<dyn Store>> {
        self.store.get(|| self.connect(HeaderMap::new())).cloned()
    }

    /// A client of S3 that completes an upload only if its name is free. `object_store` has no
    /// option for that, but sends its default headers along.
    pub(super) fn creating_store(&self) -> Result<Arc<dyn Store>> {
        let mut headers = HeaderMap::new();
        headers.insert("if-none-match", HeaderValue::from_static("*"));
        self.creating_store.get(|| self.connect(headers)).cloned()
    }

    pub(super) fn web_file(&self, url: &str) -> Result<Arc<dyn ObjectStore>> {
        // `object_store`'s own error would repeat the address, with any password.
        reqwest::Url::parse(url).map_err(|cause| Error::invalid(cause).context("the address"))?;
        let client = self.web.get(|| {
            let settings = gather(None, &self.options);
            checked(&settings, || {
                let mut options = client_options(self.url.starts_with("http:"));
                for setting in &settings {
                    options = options.with_config(setting.key, &setting.value);
                }
                Connector.connect(&options)
            })
        })?;
        file_store(url, client, &self.retry)
    }

    /// The settings that say which server has the bucket. There are none if the store decrypts its
    /// objects with a key of the user's, since a cache would then hold them in the clear.
    pub(super) fn server_for_cache(&self) -> Option<Vec<String>> {
        fn pairs<Key: AsRef<str>>(settings: Vec<Setting<Key>>) -> Vec<(String, String)> {
            settings.into_iter().map(|it| (it.key.as_ref().to_owned(), it.value)).collect()
        }
        let mut settings = match self.service {
            Service::S3 => pairs(self.s3_settings()),
            Service::Google => pairs(self.google_settings()),
            Service::Azure => pairs(self.azure_settings()),
            Service::Web => Vec::new(),
        };
        let has_any = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
        if settings.iter().any(|(name, _)| has_any(name, &["customer_key", "encryption_key"])) {
            return None;
        }
        let words = ["endpoint", "base_url", "region", "account_name", "emulator"];
        settings.retain(|(name, _)| has_any(name, &words));
        settings.sort_unstable();
        Some(settings.into_iter().map(|(name, value)| format!("{name}={value}")).collect())
    }

    fn connect(&self, headers: HeaderMap) -> Result<Arc<dyn Store>> {
        macro_rules! build {
            ($builder:ty, $settings:expr) => {{
                let settings = $settings;
                let plain_endpoint =
                    settings.iter().any(|setting| setting.value.starts_with("http://"));
                let options = client_options(plain_endpoint).with_default_headers(headers);
                let builder = <$builder>::new()
                    .with_url(&self.url)
                    .with_retry(self.retry.clone())
                    .with_http_connector(Connector)
                    .with_client_options(options);
                let builder = settings.iter().fold(builder, |builder, setting| {
                    builder.with_config(setting.key, &setting.value)
                });
                Ok(Arc::new(checked(&settings, || builder.build())?))
            }};
        }
        match self.service {
            Service::S3 => build!(AmazonS3Builder, self.s3_settings()),
            Service::Google => build!(GoogleCloudStorageBuilder, self.google_settings()),
            Service::Azure => build!(MicrosoftAzureBuilder, self.azure_settings()),
            Service::Web => {
                Err(Error::unsupported("files on a web server can only be read, each by its name"))
            }
        }
    }

    fn google_settings(&self) -> Vec<Setting<GoogleConfigKey>> {
        gather(Some("GOOGLE_"), &self.options)
    }

    fn azure_settings(&self) -> Vec<Setting<AzureConfigKey>> {
        gather(Some("AZURE_"), &self.options)
    }

    fn s3_settings(&self) -> Vec<Setting<AmazonS3ConfigKey>> {
        use AmazonS3ConfigKey::{AccessKeyId, Endpoint, S3Endpoint, Token};
        let given = |key| self.options.keys().any(|name| name.parse().ok() == Some(key));
        // The environment's token belongs to its own keys, and its S3 endpoint would beat ours.
        let stale = |key| {
            [(Token, AccessKeyId), (S3Endpoint, Endpoint)]
                .into_iter()
                .any(|(theirs, ours)| key == theirs && given(ours) && !given(theirs))
        };
        let mut settings = gather(Some("AWS_"), &self.options);
        settings.retain(|setting| !stale(setting.key));
        settings
    }
}

/// A store whose root is the file at `url`: as a path within one, its escapes would be lost.
pub(super) fn file_store(
    url: &str,
    client: &HttpClient,
    retry: &RetryConfig,
) -> Result<Arc<dyn ObjectStore>> {
    let builder = HttpBuilder::new().with_url(url).with_retry(retry.clone());
    Ok(Arc::new(builder.with_http_connector(Connected(client.clone())).build().map_err(translate)?))
}

pub(super) fn choose_tls_provider() {
    // This fails if the program has chosen its TLS provider, which then serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn client_options(allow_http: bool) -> ClientOptions {
    choose_tls_provider();
    ClientOptions::new()
        .with_allow_http(allow_http)
        .with_timeout_disabled()
        .with_read_timeout(STALL_TIMEOUT)
}
