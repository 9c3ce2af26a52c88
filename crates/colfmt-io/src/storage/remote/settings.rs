//! A store's settings, checked before `object_store` gets them: it panics on a value that cannot
//! be part of a request, and its errors do not say which setting is at fault.

use std::str::FromStr;

use colfmt_common::{Error, Result};
use object_store::RetryConfig;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use reqwest::Url;

use super::translate;
use crate::storage::StorageOptions;

// The options that are ours rather than `object_store`'s. Its `token` and `endpoint` are S3's.
const MAX_RETRIES_OPTION: &str = "max_retries";
pub(super) const HUB_ENDPOINT_OPTION: &str = "hf_endpoint";
pub(super) const HUB_TOKEN_OPTION: &str = "hf_token";

/// Takes the count of retries out of `options`, and checks that the others are known.
pub(super) fn take_retries(options: &mut StorageOptions) -> Result<RetryConfig> {
    let mut retry = RetryConfig::default();
    if let Some(count) = options.remove(MAX_RETRIES_OPTION) {
        retry.max_retries =
            count.parse().map_err(|_| Error::invalid("`max_retries` must be a count"))?;
    }
    match options.keys().find(|key| !is_known(key)) {
        Some(unknown) => Err(Error::invalid(format_args!("no store has an option {unknown:?}"))),
        None => Ok(retry),
    }
}

/// One set of options may serve several kinds of store, so a key need only be known to one.
fn is_known(key: &str) -> bool {
    key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
        || [HUB_ENDPOINT_OPTION, HUB_TOKEN_OPTION].contains(&key)
}

pub(super) struct Setting<Key> {
    pub key: Key,
    /// As the user wrote it: an option, or a variable of the environment.
    name: String,
    pub value: String,
}

/// The environment's variables with that `prefix`, and the `options`, which go before them.
pub(super) fn gather<Key: FromStr + PartialEq>(
    prefix: Option<&str>,
    options: &StorageOptions,
) -> Vec<Setting<Key>> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        (name.starts_with(prefix?) && !value.is_empty()).then_some((name, value))
    });
    let mut settings: Vec<Setting<Key>> = Vec::new();
    for (name, value) in variables.chain(options.clone()) {
        let Ok(key) = name.to_lowercase().parse() else { continue };
        settings.retain(|earlier| earlier.key != key);
        settings.push(Setting { key, name, value });
    }
    settings
}

impl<Key> Setting<Key> {
    /// The error never shows the value, which may be a secret.
    fn check(&self) -> Result<()> {
        let name = self.name.to_lowercase();
        let value = self.value.as_str();
        let ends_in = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
        let is_address = name.contains("endpoint") && !name.ends_with("use_fabric_endpoint")
            || ends_in(&["base_url", "full_uri", "authority_host", "service_url"]);
        let fault = if ends_in(&["service_account_key", "ca_certificate"]) {
            return Ok(());
        } else if value.contains(char::is_control) || value.trim() != value {
            "has a line break, another control character, or a space at one end"
        } else if !value.is_ascii() && !ends_in(&["_path", "_file", "account", "credentials"]) {
            "has a character that is not ASCII"
        } else if ends_in(&["proxy_url"]) && reqwest::Proxy::all(value).is_err() {
            "must be an address such as http://proxy:8080"
        } else if is_address && !is_web_address(value) {
            "must be an address such as https://host:9000"
        } else if ends_in(&["region", "account_name"]) && !is_name(value) {
            "must be a name of letters, digits and hyphens"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format_args!("the store's setting {} {fault}", self.name)))
    }
}

/// Checks the `settings`, and then builds a client with them.
pub(super) fn checked<Key, Client>(
    settings: &[Setting<Key>],
    build: impl FnOnce() -> object_store::Result<Client>,
) -> Result<Client> {
    settings.iter().try_for_each(Setting::check)?;
    build().map_err(translate).map_err(|error| {
        // An error about a boolean, a duration or a number quotes the value.
        let message = error.to_string();
        match settings.iter().find(|setting| message.contains(&format!("\"{}\"", setting.value))) {
            Some(setting) => {
                Error::invalid(format_args!("the store's setting {}: {message}", setting.name))
            }
            None => error,
        }
    })
}

pub(super) fn is_web_address(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_graphic() && !"\"<>\\^`{|}?#".contains(c);
    let start = text.to_ascii_lowercase();
    text.chars().all(is_allowed)
        && (start.starts_with("http://") || start.starts_with("https://"))
        && Url::parse(text).is_ok()
}

/// Whether it can be part of a host's name.
pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
