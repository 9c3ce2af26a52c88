//! What a keyword search looks for, and whether a document has it.

use foldhash::HashMap;

use super::analyzer::Analyzer;

/// Which of a query's words a row must have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Match {
    /// At least one.
    #[default]
    Any,
    /// Every one.
    All,
    /// Every one, in the query's order and next to each other.
    Phrase,
}

/// The distinct terms of a query.
pub(super) struct Query {
    pub terms: Vec<QueryTerm>,
    pub numbers: HashMap<String, u32>,
    pub mode: Match,
}

pub(super) struct QueryTerm {
    pub text: String,
    /// How many times the query has it, and so how many times it counts in a score.
    pub repeats: u32,
    /// Where the query has it. An identifier that is found by its parts has no position.
    positions: Vec<u32>,
}

impl Query {
    pub fn new(text: &str, mode: Match, analyzer: &Analyzer) -> Self {
        let mut terms = Vec::new();
        let mut numbers = HashMap::default();
        analyzer.clone().split(text, |word, normalizer| {
            let Some(text) = normalizer.with_term(word.text, str::to_owned) else { return };
            let number = *numbers.entry(text).or_insert_with_key(|text| {
                terms.push(QueryTerm { text: text.clone(), repeats: 0, positions: Vec::new() });
                terms.len() as u32 - 1
            });
            let term = &mut terms[number as usize];
            term.repeats += 1;
            term.positions.extend((!word.is_compound).then_some(word.position));
        });
        Self { terms, numbers, mode }
    }

    /// Whether a row must have that term.
    pub fn requires(&self, term: usize) -> bool {
        self.mode != Match::Any && !self.terms[term].positions.is_empty()
    }

    /// Whether a row that has all required terms may still fail.
    pub fn needs_positions(&self) -> bool {
        let mut positions = self.terms.iter().flat_map(|term| &term.positions);
        self.mode == Match::Phrase && positions.nth(1).is_some()
    }

    /// Whether a document has the terms as far apart as the query does. `positions_of` gives
    /// those of a required term in the document, ascending.
    pub fn is_phrase_in<'a>(&self, positions_of: impl Fn(usize) -> &'a [u32]) -> bool {
        let required = || (0..self.terms.len()).filter(|&term| self.requires(term));
        let Some(rarest) = required().min_by_key(|&term| positions_of(term).len()) else {
            return true;
        };
        positions_of(rarest).iter().any(|&found| {
            let shift = i64::from(found) - i64::from(self.terms[rarest].positions[0]);
            required().all(|term| {
                self.terms[term].positions.iter().all(|&position| {
                    let wanted = u32::try_from(i64::from(position) + shift);
                    wanted.is_ok_and(|wanted| positions_of(term).binary_search(&wanted).is_ok())
                })
            })
        })
    }
}
