//! What a manifest says of a full-text index: Lance's `InvertedIndexDetails`.

use colfmt_common::Result;
use colfmt_lance::parse;
use colfmt_table::versioned::IndexMetadata;
use prost::Message;

use super::metadata::Metadata;
use crate::text::tokenizer::{BASE_TOKENIZERS, Tokenizer};

pub(super) const DETAILS_TYPE: &str = "/lance.table.InvertedIndexDetails";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Details {
    /// Early versions of Lance left the whole message empty.
    #[prost(string, optional, tag = "1")]
    base_tokenizer: Option<String>,
    /// As JSON, and so in quotes.
    #[prost(string, tag = "2")]
    language: String,
    #[prost(bool, tag = "3")]
    pub with_position: bool,
    #[prost(uint32, optional, tag = "4")]
    max_token_length: Option<u32>,
    #[prost(bool, tag = "5")]
    lower_case: bool,
    #[prost(bool, tag = "6")]
    stem: bool,
    #[prost(bool, tag = "7")]
    remove_stop_words: bool,
    #[prost(bool, tag = "8")]
    ascii_folding: bool,
    #[prost(uint32, tag = "9")]
    min_ngram_length: u32,
    #[prost(uint32, tag = "10")]
    max_ngram_length: u32,
    #[prost(bool, tag = "11")]
    prefix_only: bool,
    #[prost(uint32, optional, tag = "12")]
    block_size: Option<u32>,
    #[prost(message, optional, tag = "13")]
    code: Option<CodeSettings>,
    /// 0 if a document is a row, and 1 if it is an item of a list.
    #[prost(int32, tag = "14")]
    granularity: i32,
    #[prost(uint32, optional, tag = "15")]
    format_version: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
struct CodeSettings {
    #[prost(bool, tag = "1")]
    split_identifiers: bool,
    #[prost(bool, optional, tag = "2")]
    split_on_numerics: Option<bool>,
    #[prost(bool, optional, tag = "3")]
    preserve_original: Option<bool>,
    #[prost(bool, tag = "4")]
    index_operators: bool,
}

impl Details {
    pub fn is_type(details_type: &str) -> bool {
        details_type.ends_with(".InvertedIndexDetails")
    }

    pub fn of(entry: &IndexMetadata) -> Result<Self> {
        parse(&entry.details[..], "the entry of a full-text index")
    }

    /// Whether colfmt can read and extend the segment, as far as its entry tells.
    pub fn is_supported(entry: &IndexMetadata) -> bool {
        let is_known = |details: Self| {
            details.granularity == 0
                && BASE_TOKENIZERS.contains(&details.tokenizer().base_tokenizer.as_str())
        };
        Self::is_type(&entry.details_type)
            && (1..=3).contains(&entry.format_version)
            && Self::of(entry).is_ok_and(is_known)
    }

    pub(super) fn new(metadata: &Metadata) -> Self {
        let Metadata { tokenizer, layout, .. } = metadata;
        Self {
            base_tokenizer: Some(tokenizer.base_tokenizer.clone()),
            language: format!("\"{}\"", tokenizer.language),
            with_position: layout.has_positions,
            max_token_length: tokenizer.max_token_length,
            lower_case: tokenizer.lower_case,
            stem: tokenizer.stem,
            remove_stop_words: tokenizer.remove_stop_words,
            ascii_folding: tokenizer.ascii_folding,
            min_ngram_length: tokenizer.min_ngram_length,
            max_ngram_length: tokenizer.max_ngram_length,
            prefix_only: tokenizer.prefix_only,
            block_size: Some(layout.block_size as u32),
            code: tokenizer.is_code().then_some(CodeSettings {
                split_identifiers: tokenizer.split_identifiers,
                split_on_numerics: Some(tokenizer.split_on_numerics),
                preserve_original: Some(tokenizer.preserve_original),
                index_operators: tokenizer.index_operators,
            }),
            granularity: 0,
            format_version: Some(layout.version),
        }
    }

    /// Without custom stop words, which the message has no field for.
    pub fn tokenizer(&self) -> Tokenizer {
        let Some(base) = &self.base_tokenizer else { return Tokenizer::default() };
        let defaults = Tokenizer::new(base);
        let code = self.code.clone().unwrap_or_default();
        Tokenizer {
            language: self.language.trim_matches('"').into(),
            max_token_length: self.max_token_length,
            lower_case: self.lower_case,
            stem: self.stem,
            remove_stop_words: self.remove_stop_words,
            ascii_folding: self.ascii_folding,
            min_ngram_length: self.min_ngram_length,
            max_ngram_length: self.max_ngram_length,
            prefix_only: self.prefix_only,
            split_identifiers: code.split_identifiers,
            split_on_numerics: code.split_on_numerics.unwrap_or(defaults.split_on_numerics),
            preserve_original: code.preserve_original.unwrap_or(defaults.preserve_original),
            index_operators: code.index_operators,
            ..defaults
        }
    }

    pub(super) fn agrees_with(&self, tokenizer: &Tokenizer) -> bool {
        self.base_tokenizer.is_none()
            || self.tokenizer() == Tokenizer { custom_stop_words: None, ..tokenizer.clone() }
    }
}
