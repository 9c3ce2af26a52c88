//! The settings by which text is cut into terms.

use std::str::FromStr;

use colfmt_common::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The values of `base_tokenizer` that colfmt has.
pub(super) const BASE_TOKENIZERS: [&str; 7] =
    ["simple", "whitespace", "raw", "ngram", "icu", "icu/split", "code"];

/// How text is cut into words, and how each word becomes a term. The settings have pylance's
/// names and defaults.
///
/// It parses from the name of a base tokenizer, such as `icu`, or from a JSON object of the
/// settings that differ from their defaults, such as `{"language": "German"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokenizer {
    /// What a word is: `simple`, `whitespace`, `raw`, `ngram`, `icu`, `icu/split` or `code`.
    pub base_tokenizer: String,
    /// Whose stems and stop words apply; by default `English`.
    pub language: String,
    /// Words of this many bytes or more are left out; by default 40.
    pub max_token_length: Option<u32>,
    /// Whether case is ignored.
    pub lower_case: bool,
    /// Whether a word stands for its stem.
    pub stem: bool,
    /// Whether the commonest words are left out.
    pub remove_stop_words: bool,
    /// The words to leave out, in place of the language's own.
    pub custom_stop_words: Option<Vec<String>>,
    /// Whether accents are ignored.
    pub ascii_folding: bool,
    /// For `ngram`: the fewest characters of a term.
    pub min_ngram_length: u32,
    /// For `ngram`: the most characters of a term.
    pub max_ngram_length: u32,
    /// For `ngram`: whether only the start of the text gives terms.
    pub prefix_only: bool,
    /// For `code`: whether `getName` gives `get` and `name`.
    pub split_identifiers: bool,
    /// For `code`: whether an identifier is also split where digits start or end.
    pub split_on_numerics: bool,
    /// For `code`: whether an identifier that is split is also a term as a whole.
    pub preserve_original: bool,
    /// For `code`: whether operators such as `->` are terms.
    pub index_operators: bool,
}

impl Tokenizer {
    /// The default settings for that base tokenizer.
    pub fn new(base_tokenizer: &str) -> Self {
        let is_code = base_tokenizer == "code";
        let is_prose = !is_code && base_tokenizer != "ngram";
        Self {
            base_tokenizer: base_tokenizer.into(),
            language: "English".into(),
            max_token_length: Some(40),
            lower_case: true,
            stem: is_prose,
            remove_stop_words: is_prose,
            custom_stop_words: None,
            ascii_folding: true,
            min_ngram_length: 3,
            max_ngram_length: 3,
            prefix_only: false,
            split_identifiers: false,
            split_on_numerics: is_code,
            preserve_original: is_code,
            index_operators: false,
        }
    }

    /// The defaults, changed by `settings`. It also gives the names that are no settings.
    pub(super) fn from_settings(settings: &Map<String, Value>) -> Result<(Self, Vec<&str>)> {
        let base = settings.get("base_tokenizer").and_then(Value::as_str);
        let mut tokenizer = Self::new(base.unwrap_or("simple"));
        let mut all = tokenizer.to_settings();
        let mut others = Vec::new();
        for (name, value) in settings {
            let Some(setting) = all.get_mut(name) else {
                others.push(name.as_str());
                continue;
            };
            setting.clone_from(value);
            tokenizer = serde_json::from_value(all.clone().into())
                .map_err(|cause| Error::invalid(format_args!("the tokenizer's {name}: {cause}")))?;
        }
        Ok((tokenizer, others))
    }

    pub(super) fn to_settings(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(settings)) => settings,
            _ => Map::new(),
        }
    }

    pub(super) fn is_ngram(&self) -> bool {
        self.base_tokenizer == "ngram"
    }

    pub(super) fn is_code(&self) -> bool {
        self.base_tokenizer == "code"
    }
}

impl Default for Tokenizer {
    fn default() -> Self {
        Self::new("simple")
    }
}

impl FromStr for Tokenizer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.trim_start().starts_with('{') {
            return Ok(Self::new(text));
        }
        let settings = serde_json::from_str(text)
            .map_err(|cause| Error::invalid(format_args!("the tokenizer is not JSON: {cause}")))?;
        let (tokenizer, others) = Self::from_settings(&settings)?;
        let Some(other) = others.first() else { return Ok(tokenizer) };
        let known: Vec<_> = tokenizer.to_settings().into_iter().map(|(name, _)| name).collect();
        let known = known.join(", ");
        Err(Error::invalid(format_args!("a tokenizer has no setting {other:?}, only {known}")))
    }
}
