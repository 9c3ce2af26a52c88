//! Cuts text into words, and makes terms of them, with the crate that Lance uses for that.
//!
//! Lance runs one chain of a tokenizer and filters. Each filter looks at one word only, so the
//! chain is in two halves here, and the slow half runs once for each distinct word.

use colfmt_common::{Error, Result};
use lance_tokenizer::{
    AsciiFoldingFilter, CodeLexTokenizer, IcuTokenizer, Language, LowerCaser, NgramTokenizer,
    RawTokenizer, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
    TokenStream, WhitespaceTokenizer, WordDelimiterFilter,
};

use super::terms::Word;
use super::tokenizer::{BASE_TOKENIZERS, Tokenizer};

#[derive(Clone)]
pub(super) struct Analyzer {
    splitter: TextAnalyzer,
    filters: TextAnalyzer,
    is_ngram: bool,
}

impl Analyzer {
    pub fn new(settings: &Tokenizer) -> Result<Self> {
        let splitter = splitter(settings)?;
        Ok(Self { splitter, filters: filters(settings)?, is_ngram: settings.is_ngram() })
    }

    /// Calls `take` with each word of `text`, and with what makes a term of a word.
    pub fn split(&mut self, text: &str, mut take: impl FnMut(Word, &mut Normalizer)) {
        let mut normalizer = Normalizer(&mut self.filters);
        let mut words = self.splitter.token_stream(text);
        let mut start = 0;
        let mut characters = 0;
        while let Some(word) = words.next() {
            // The library gives every n-gram the position 0, which no phrase could be found by.
            characters += u32::from(std::mem::replace(&mut start, word.offset_from) != start);
            let position = if self.is_ngram { characters } else { word.position as u32 };
            let is_compound = word.position_length > 1;
            take(
                Word { text: &word.text, position, is_compound, is_ngram: self.is_ngram },
                &mut normalizer,
            );
        }
    }
}

/// The filters of an [`Analyzer`].
pub(super) struct Normalizer<'a>(&'a mut TextAnalyzer);

impl Normalizer<'_> {
    /// Calls `take` with the term that `word` stands for, unless it is left out.
    pub fn with_term<T>(&mut self, word: &str, take: impl FnOnce(&str) -> T) -> Option<T> {
        self.0.token_stream(word).next().map(|term| take(&term.text))
    }
}

fn splitter(settings: &Tokenizer) -> Result<TextAnalyzer> {
    let Tokenizer { split_identifiers, split_on_numerics, preserve_original, .. } = *settings;
    let is_for_code =
        split_identifiers || split_on_numerics || preserve_original || settings.index_operators;
    if is_for_code && !settings.is_code() {
        return Err(Error::invalid(
            "split_identifiers, split_on_numerics, preserve_original and index_operators need \
             the base_tokenizer code",
        ));
    }
    let code = CodeLexTokenizer::new(settings.index_operators);
    Ok(match settings.base_tokenizer.as_str() {
        "simple" => SimpleTokenizer::default().into(),
        "whitespace" => WhitespaceTokenizer::default().into(),
        "raw" => RawTokenizer::default().into(),
        "icu" => IcuTokenizer::default().into(),
        "icu/split" => IcuTokenizer::default().with_simple_split().into(),
        "code" if split_identifiers => {
            let parts = WordDelimiterFilter::new(preserve_original, split_on_numerics);
            TextAnalyzer::builder(code).filter(parts).build()
        }
        "code" => code.into(),
        "ngram" => {
            let shortest = settings.min_ngram_length as usize;
            let longest = settings.max_ngram_length as usize;
            let wrong = |_| Error::invalid("min_ngram_length must be from 1 to max_ngram_length");
            NgramTokenizer::new(shortest, longest, settings.prefix_only).map_err(wrong)?.into()
        }
        other => {
            let known = BASE_TOKENIZERS.join(", ");
            let cause = format!("colfmt does not have the tokenizer {other:?}, only {known}");
            return Err(Error::unsupported(cause));
        }
    })
}

fn filters(settings: &Tokenizer) -> Result<TextAnalyzer> {
    let language: Language = serde_json::from_value(settings.language.as_str().into())
        .map_err(|cause| Error::invalid(format_args!("the tokenizer's language: {cause}")))?;
    let mut chain = TextAnalyzer::builder(RawTokenizer::default()).dynamic();
    if let Some(bytes) = settings.max_token_length {
        chain = chain.filter_dynamic(RemoveLongFilter::limit(bytes as usize));
    }
    if settings.lower_case {
        chain = chain.filter_dynamic(LowerCaser);
    }
    if settings.stem {
        chain = chain.filter_dynamic(Stemmer::new(language));
    }
    if settings.remove_stop_words {
        let missing = || Error::unsupported(format_args!("{language:?} has no stop words"));
        chain = chain.filter_dynamic(match &settings.custom_stop_words {
            Some(words) => StopWordFilter::remove(words.clone()),
            None if settings.base_tokenizer.starts_with("icu") => StopWordFilter::all(),
            None => StopWordFilter::new(language).ok_or_else(missing)?,
        });
    }
    if settings.ascii_folding {
        chain = chain.filter_dynamic(AsciiFoldingFilter);
    }
    Ok(chain.build())
}
