//! The Hub's address and the user's token, from where `huggingface_hub` takes them.

use std::{fs, io};

use colfmt_common::{Error, Result};
use object_store::HeaderValue;
use reqwest::Url;

use crate::storage::StorageOptions;
use crate::storage::remote::settings::{HUB_ENDPOINT_OPTION, HUB_TOKEN_OPTION, is_web_address};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

#[derive(Debug)]
pub(super) struct Account {
    pub endpoint: Url,
    /// It is marked as sensitive, so it is never printed.
    pub authorization: Option<HeaderValue>,
}

impl Account {
    pub fn find(options: &StorageOptions) -> Result<Self> {
        if is_on(variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"))) {
            let cause = "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids requests to the Hub";
            return Err(Error::invalid(cause));
        }
        let endpoint =
            options.get(HUB_ENDPOINT_OPTION).cloned().or_else(|| variable("HF_ENDPOINT"));
        let endpoint = Some(endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT))
            .filter(|text| is_web_address(text) && !text.contains('@'))
            .and_then(|text| Url::parse(text.trim_end_matches('/')).ok());
        let malformed = "HF_ENDPOINT or hf_endpoint must be an address such as https://host:9000";
        let token = match options.get(HUB_TOKEN_OPTION) {
            Some(token) => cleaned(token),
            None if is_on(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) => None,
            None => stored_token()?,
        };
        Ok(Self {
            endpoint: endpoint.ok_or_else(|| Error::invalid(malformed))?,
            authorization: token.map(bearer).transpose()?,
        })
    }
}

fn stored_token() -> Result<Option<String>> {
    let set = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
    if let Some(token) = set.as_deref().and_then(cleaned) {
        return Ok(Some(token));
    }
    let caches = variable("XDG_CACHE_HOME").unwrap_or_else(|| "~/.cache".to_owned());
    let home = variable("HF_HOME").unwrap_or_else(|| format!("{caches}/huggingface"));
    let path = variable("HF_TOKEN_PATH").unwrap_or_else(|| format!("{home}/token"));
    let user_home = || std::env::home_dir()?.into_os_string().into_string().ok();
    let path = shellexpand::full_with_context_no_errors(&path, user_home, variable);
    match fs::read_to_string(&*path) {
        Ok(text) => Ok(cleaned(&text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::from(error).context(format_args!("the token in {path}"))),
    }
}

fn cleaned(token: &str) -> Option<String> {
    let token = token.replace(['\r', '\n', '\u{feff}'], "");
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn bearer(token: String) -> Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::invalid("the Hugging Face token has a control character"))?;
    header.set_sensitive(true);
    Ok(header)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(switch: Option<String>) -> bool {
    switch.is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
}
