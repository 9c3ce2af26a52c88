//! The terms of many documents, as numbers.

use foldhash::HashMap;

use super::analyzer::Analyzer;

/// What a word costs in a hash map beside its bytes.
pub(super) const MAP_ENTRY_BYTES: usize = 64;
/// A reader forgets its words when they take more than this.
const MAX_KNOWN_BYTES: usize = 16 << 20;

/// A piece of a text, before it is stemmed or left out.
pub(super) struct Word<'a> {
    pub text: &'a str,
    /// Words that are left out count too.
    pub position: u32,
    /// Whether it is an identifier whose parts follow it.
    pub is_compound: bool,
    pub is_ngram: bool,
}

/// An analyzer that remembers the term of each word, since stemming is most of its work.
pub(super) struct TermReader {
    analyzer: Analyzer,
    known: HashMap<Box<str>, Option<u32>>,
    known_bytes: usize,
}

impl TermReader {
    pub fn new(analyzer: &Analyzer) -> Self {
        Self { analyzer: analyzer.clone(), known: HashMap::default(), known_bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.known_bytes
    }

    /// Calls `take` with the number and the position of each term of `text`, and gives the text's
    /// length. `number` must always give a term the same number.
    pub fn read(
        &mut self,
        text: &str,
        mut number: impl FnMut(&str) -> u32,
        mut take: impl FnMut(u32, u32),
    ) -> u32 {
        let Self { analyzer, known, known_bytes } = self;
        let mut length = 0u32;
        let mut last_position = None;
        analyzer.split(text, |word, normalizer| {
            let term = known.get(word.text).copied().unwrap_or_else(|| {
                if *known_bytes > MAX_KNOWN_BYTES {
                    known.clear();
                    *known_bytes = 0;
                }
                let term = normalizer.with_term(word.text, &mut number);
                known.insert(word.text.into(), term);
                *known_bytes += word.text.len() + MAP_ENTRY_BYTES;
                term
            });
            if let Some(term) = term {
                // As in Lance, an identifier and its first part count as one.
                let is_overlap = last_position.replace(word.position) == Some(word.position);
                length = length.saturating_add(u32::from(word.is_ngram || !is_overlap));
                take(term, word.position);
            }
        });
        length
    }
}
