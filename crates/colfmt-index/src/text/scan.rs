//! A search of rows that no index covers, which reads their text.

use colfmt_common::Result;
use colfmt_scan::selection::Selection;

use super::analyzer::Analyzer;
use super::bm25::{Corpus, Weigher};
use super::documents::{Share, read_documents};
use super::postings::Postings;
use super::query::Query;
use super::terms::TermReader;
use crate::column::IndexedColumn;
use crate::search::threads_for;

/// The number of every term that the query does not have.
const OTHER_TERM: u32 = u32::MAX;

/// What some rows have of a query.
pub(super) struct Scanned {
    /// Of all the rows.
    pub corpus: Corpus,
    /// For each term, how many of all the rows have it.
    pub counts: Vec<u64>,
    /// For each term, its occurrences in the rows that match.
    occurrences: Vec<Vec<Occurrence>>,
}

#[derive(Clone)]
struct Occurrence {
    row: u64,
    frequency: u32,
    length: u32,
}

impl Scanned {
    fn new(query: &Query) -> Self {
        let terms = query.terms.len();
        let occurrences = vec![Vec::new(); terms];
        Self { corpus: Corpus::default(), counts: vec![0; terms], occurrences }
    }

    pub fn read(
        column: &IndexedColumn,
        rows: &Selection,
        analyzer: &Analyzer,
        query: &Query,
        threads: usize,
    ) -> Result<Self> {
        let mut all = Self::new(query);
        if !rows.is_none() {
            let readers =
                (0..threads_for(rows.count(), threads)).map(|_| TermReader::new(analyzer));
            let work = |reader: &mut _, share| Ok(Self::of_share(reader, &share, query));
            read_documents(column, rows, readers.collect(), work, |next| all.append(next))?;
        }
        Ok(all)
    }

    fn of_share(reader: &mut TermReader, share: &Share, query: &Query) -> Self {
        let mut scanned = Self::new(query);
        let required = (0..query.terms.len()).filter(|&term| query.requires(term)).count();
        let needs_positions = query.needs_positions();
        let mut positions = vec![Vec::new(); query.terms.len()];
        let mut present = Vec::new();
        for (row, text) in share.documents() {
            let number = |term: &str| query.numbers.get(term).copied().unwrap_or(OTHER_TERM);
            let length = reader.read(text, number, |term, position| {
                if let Some(earlier) = positions.get_mut(term as usize) {
                    present.extend(earlier.is_empty().then_some(term as usize));
                    earlier.push(position);
                }
            });
            scanned.corpus = scanned.corpus.with(Corpus::of([length]));
            let is_match = present.iter().filter(|&&term| query.requires(term)).count() == required
                && (!needs_positions || query.is_phrase_in(|term| &positions[term]));
            for term in present.drain(..) {
                scanned.counts[term] += 1;
                let frequency = positions[term].len() as u32;
                scanned.occurrences[term].extend(is_match.then_some(Occurrence {
                    row,
                    frequency,
                    length,
                }));
                positions[term].clear();
            }
        }
        scanned
    }

    fn append(&mut self, next: Self) {
        self.corpus = self.corpus.with(next.corpus);
        self.counts.iter_mut().zip(next.counts).for_each(|(count, more)| *count += more);
        self.occurrences.iter_mut().zip(next.occurrences).for_each(|(all, more)| all.extend(more));
    }

    /// The rows that match, each once for every term that it has.
    pub fn matching_rows(&self) -> impl Iterator<Item = u64> {
        self.occurrences.iter().flatten().map(|occurrence| occurrence.row)
    }

    /// For each term, the rows that have it and match.
    pub fn postings(&self, weigher: Weigher) -> Vec<Postings> {
        let postings = |found: &Vec<Occurrence>| {
            let weights = found.iter().map(|it| weigher.weight(it.frequency, it.length));
            Postings::new(found.iter().map(|it| it.row).collect(), weights.collect())
        };
        self.occurrences.iter().map(postings).collect()
    }
}
