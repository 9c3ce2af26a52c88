//! A keyword search, checked against the dataset: which rows go through an index, and which not.

use std::fmt;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use colfmt_common::Result;
use colfmt_scan::selection::Selection;
use colfmt_table::open::LazySnapshot;
use foldhash::HashSet;

use super::analyzer::Analyzer;
use super::choose::Choice;
use super::documents::check_is_text;
use super::index::OpenIndex;
use super::postings::Postings;
use super::query::Query;
use super::rank::{Cursor, rank};
use super::scan::Scanned;
use crate::column::IndexedColumn;
use crate::search::{Hit, IndexCache, SearchOptions};

/// Where candidates must be read, each round takes so many times as many as the last.
const CANDIDATE_GROWTH: usize = 8;

/// The words of a search, and where it looks for them.
#[derive(Clone, Debug)]
pub struct TextQuery {
    /// The column of text.
    pub column: String,
    /// Plain words, in which no character has a special meaning.
    pub text: String,
}

/// It displays as its terms, and how many rows go through which index.
pub(crate) struct TextPlan(Vec<ColumnPlan>);

struct ColumnPlan {
    column: IndexedColumn,
    analyzer: Arc<Analyzer>,
    query: Query,
    index: Option<Arc<OpenIndex>>,
    /// The rows that the index does not cover.
    rest: Selection,
}

impl TextPlan {
    pub fn new(
        search: &SearchOptions,
        words: &TextQuery,
        dataset: &LazySnapshot,
        cache: &IndexCache,
    ) -> Result<Self> {
        let snapshot = dataset.snapshot()?;
        let plan = |name: &String| {
            let column = IndexedColumn::find(snapshot, name)?;
            check_is_text(&column)?;
            let asked = search.tokenizer.as_ref();
            let Choice { analyzer, index } =
                cache.text.choose(&column, (dataset, &cache.contents), asked, !search.is_exact)?;
            let mode = search.matching.unwrap_or_default();
            let query = Query::new(&words.text, mode, &analyzer);
            let rest = index.as_ref().map(|index| index.rows.complement());
            let rest = rest.unwrap_or_else(|| Selection::all(snapshot.rows));
            Ok(ColumnPlan { column, analyzer, query, index, rest })
        };
        let columns = [&words.column].into_iter().chain(&search.more_text_columns);
        columns.map(plan).collect::<Result<_>>().map(Self)
    }

    /// The `k` best of `rows`, best first.
    pub fn best(&self, rows: &Selection, k: usize, threads: usize) -> Result<Vec<Hit>> {
        let Some(last) = rows.last() else { return Ok(Vec::new()) };
        // A source of unknown length has too many rows for a bit each.
        let mask = (!rows.is_all()).then(|| rows.slice(0..last + 1).to_mask());
        let has = |mask: &BooleanBuffer, row| row < mask.len() && mask.value(row);
        let is_wanted = |row: u64| mask.as_ref().is_none_or(|mask| has(mask, row as usize));
        let mut hits = Vec::new();
        for plan in self.0.iter().filter(|plan| !plan.query.terms.is_empty()) {
            hits.extend(plan.best(is_wanted, k, threads)?);
        }
        hits.sort_by(Hit::by_rank);
        if self.0.len() > 1 {
            let mut seen = HashSet::default();
            hits.retain(|hit| seen.insert(hit.row));
        }
        hits.truncate(k);
        Ok(hits)
    }
}

impl ColumnPlan {
    /// The `k` best rows of the index, and the `k` best of the others.
    fn best(&self, is_wanted: impl Fn(u64) -> bool, k: usize, threads: usize) -> Result<Vec<Hit>> {
        let query = &self.query;
        // Rows that the filter rejects are read too, since a score depends on the whole column.
        let scanned = self.scan(&self.rest, threads)?;
        let corpus = self.index.iter().fold(scanned.corpus, |all, index| all.with(index.corpus));
        let with_positions =
            query.needs_positions() && self.index.as_ref().is_some_and(|it| it.has_positions());
        let terms = query.terms.iter().map(|term| term.text.as_str()).collect();
        let indexed = match &self.index {
            Some(index) => index.postings(terms, with_positions, corpus.weigher())?,
            None => Vec::new(),
        };
        let cursor = |(term, postings): (usize, _)| {
            let covered = indexed.get(term).map_or(0, |postings| postings.rows.len() as u64);
            let idf = corpus.idf(covered + scanned.counts[term]) * query.terms[term].repeats as f32;
            Cursor::new(postings, idf, query.requires(term))
        };
        let found: Vec<Postings> = scanned.postings(corpus.weigher());
        let cursors = found.iter().enumerate().map(cursor).collect();
        let mut hits = rank(cursors, k, |row, _| is_wanted(row));

        let Some(index) = &self.index else { return Ok(hits) };
        let candidates = |count| {
            let cursors = indexed.iter().map(Arc::as_ref).enumerate().map(cursor).collect();
            rank(cursors, count, |row, cursors| {
                is_wanted(row)
                    && (!with_positions || query.is_phrase_in(|term| cursors[term].positions()))
            })
        };
        // Without a checksum, nothing shows that a position is damaged.
        let is_decided = !query.needs_positions() || with_positions && index.has_checksums();
        let is_certain = |row| is_decided && !index.is_unproven(row);
        hits.extend(self.confirm(candidates, is_certain, k, threads)?);
        Ok(hits)
    }

    /// At least the `k` best `candidates` that match. It reads the text of those that might not.
    fn confirm(
        &self,
        candidates: impl Fn(usize) -> Vec<Hit>,
        is_certain: impl Fn(u64) -> bool,
        k: usize,
        threads: usize,
    ) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        let mut tested = 0;
        let mut count = k;
        loop {
            let best = candidates(count);
            let new = &best[tested..];
            let mut doubted: Vec<_> =
                new.iter().map(|it| it.row).filter(|&row| !is_certain(row)).collect();
            doubted.sort_unstable();
            let doubted = doubted.into_iter().map(|row| row as usize);
            let read = self.scan(&Selection::from_rows(self.rest.total(), doubted), threads)?;
            let matching: HashSet<u64> = read.matching_rows().collect();
            hits.extend(new.iter().filter(|it| is_certain(it.row) || matching.contains(&it.row)));
            if hits.len() >= k || best.len() < count {
                return Ok(hits);
            }
            tested = count;
            count = count.saturating_mul(CANDIDATE_GROWTH);
        }
    }

    fn scan(&self, rows: &Selection, threads: usize) -> Result<Scanned> {
        Scanned::read(&self.column, rows, &self.analyzer, &self.query, threads)
    }
}

impl fmt::Display for TextPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, ColumnPlan { column, query, index, rest, .. }) in self.0.iter().enumerate() {
            let terms: Vec<_> = query.terms.iter().map(|term| &term.text).collect();
            let separator = if number == 0 { "" } else { "; " };
            write!(f, "{separator}by BM25 of {terms:?} in {}: ", column.name)?;
            if let Some(index) = index {
                write!(f, "{} rows through the index {}, and ", index.rows.count(), index.name)?;
            }
            match column.snapshot.num_rows() {
                Some(_) => write!(f, "{} rows by scanning", rest.count())?,
                None => write!(f, "all rows by scanning")?,
            }
        }
        Ok(())
    }
}
