//! From the terms of each document to the documents of each term, in memory.
//!
//! Each thread has a vocabulary of its own, and inverts its shares into runs. The vocabularies
//! and the runs are united only when a partition is written, so threads share nothing.

use colfmt_common::{Error, Result};
use foldhash::HashMap;

use super::analyzer::Analyzer;
use super::documents::Share;
use super::format::PostingList;
use super::terms::{MAP_ENTRY_BYTES, TermReader};

/// One thread's part of a build.
pub(super) struct Inverter {
    reader: TermReader,
    with_positions: bool,
    vocabulary: HashMap<Box<str>, u32>,
    vocabulary_bytes: usize,
    /// For each term of the vocabulary. All are zero between two shares.
    tallies: Vec<Tally>,
}

/// First the counts of a term in a share, and then where its next posting and position go.
#[derive(Clone, Copy, Default)]
struct Tally {
    /// The last that had the term, counted from 1.
    document: u32,
    postings: u32,
    positions: u32,
}

/// The postings of one share, term after term.
#[derive(Default)]
pub(super) struct Run {
    /// The row id and the length of each document that has terms.
    ids: Vec<u64>,
    lengths: Vec<u32>,
    terms: Vec<RunTerm>,
    /// A document of the run, and a frequency.
    postings: Vec<(u32, u32)>,
    positions: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct RunTerm {
    number: u32,
    postings_end: u32,
    positions_end: u32,
}

impl Inverter {
    pub fn new(analyzer: &Analyzer, with_positions: bool) -> Self {
        Self {
            reader: TermReader::new(analyzer),
            with_positions,
            vocabulary: HashMap::default(),
            vocabulary_bytes: 0,
            tallies: Vec::new(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.reader.bytes() + self.vocabulary_bytes
    }

    /// A counting sort of the share's terms.
    pub fn invert(&mut self, share: &Share) -> Result<Run> {
        let mut run = Run::default();
        let occurrences = self.read(share, &mut run);
        if occurrences.all.len() >= u32::MAX as usize {
            return Err(Error::invalid("a text has more terms than an index can count"));
        }
        let tallies = &mut self.tallies;
        tallies.resize(self.vocabulary.len(), Tally::default());
        occurrences.for_each(|document, number, _| {
            let tally = &mut tallies[number as usize];
            if tally.document == 0 {
                run.terms.push(RunTerm { number, ..RunTerm::default() });
            }
            tally.postings += u32::from(tally.document != document + 1);
            tally.positions += u32::from(self.with_positions);
            tally.document = document + 1;
        });
        let mut next = Tally::default();
        for term in &mut run.terms {
            let counts = std::mem::replace(&mut tallies[term.number as usize], next);
            next.postings += counts.postings;
            next.positions += counts.positions;
            term.postings_end = next.postings;
            term.positions_end = next.positions;
        }
        run.postings = vec![(0, 0); next.postings as usize];
        run.positions = vec![0; next.positions as usize];
        occurrences.for_each(|document, number, position| {
            let tally = &mut tallies[number as usize];
            tally.postings += u32::from(tally.document != document + 1);
            tally.document = document + 1;
            let posting = &mut run.postings[tally.postings as usize - 1];
            *posting = (document, posting.1 + 1);
            if self.with_positions {
                run.positions[tally.positions as usize] = position;
                tally.positions += 1;
            }
        });
        run.terms.iter().for_each(|term| tallies[term.number as usize] = Tally::default());
        Ok(run)
    }

    /// Gives `run` the documents, and returns their terms.
    fn read(&mut self, share: &Share, run: &mut Run) -> Occurrences {
        let Self { reader, vocabulary, vocabulary_bytes, .. } = self;
        let mut number = |term: &str| {
            let next = vocabulary.len() as u32;
            *vocabulary.entry(term.into()).or_insert_with(|| {
                // As much again is taken when the vocabularies are united.
                *vocabulary_bytes += term.len() + 2 * MAP_ENTRY_BYTES;
                next
            })
        };
        let mut all = Vec::new();
        let mut ends = Vec::new();
        for (id, text) in share.documents() {
            let length = reader.read(text, &mut number, |term, at| all.push((term, at)));
            if length > 0 {
                run.ids.push(id);
                run.lengths.push(length);
                ends.push(all.len());
            }
        }
        Occurrences { all, ends }
    }
}

/// The terms of a share, in the order of its text.
struct Occurrences {
    /// The number of a term, and its position.
    all: Vec<(u32, u32)>,
    /// Where each document ends.
    ends: Vec<usize>,
}

impl Occurrences {
    /// Calls `visit` with the document, the term and the position of each.
    fn for_each(&self, mut visit: impl FnMut(u32, u32, u32)) {
        let mut start = 0;
        for (document, &end) in (0..).zip(&self.ends) {
            self.all[start..end].iter().for_each(|&(term, at)| visit(document, term, at));
            start = end;
        }
    }
}

impl Run {
    pub fn documents(&self) -> usize {
        self.ids.len()
    }

    /// With what it takes to unite it with others.
    pub fn bytes(&self) -> usize {
        let words = self.postings.len() * 2 + self.positions.len();
        (words + self.ids.len() * 8 + self.terms.capacity() * 5) * 4
    }

    /// The postings and the positions of its term at that index.
    fn slices(&self, index: usize) -> (&[(u32, u32)], &[u32]) {
        let start = index.checked_sub(1).map_or_else(RunTerm::default, |before| self.terms[before]);
        let end = self.terms[index];
        (
            &self.postings[start.postings_end as usize..end.postings_end as usize],
            &self.positions[start.positions_end as usize..end.positions_end as usize],
        )
    }
}

/// All runs of a partition, by term.
pub(super) struct Inverted<'a> {
    /// Ascending.
    pub terms: Vec<&'a str>,
    /// How many postings and positions each has.
    pub sizes: Vec<usize>,
    pub ids: Vec<u64>,
    pub lengths: Vec<u32>,
    /// Each with the number of its first document.
    runs: Vec<(&'a Run, u32)>,
    /// Term after term: a run that has it, and its index there.
    places: Vec<(u32, u32)>,
    /// Where each term's places end.
    ends: Vec<usize>,
}

impl<'a> Inverted<'a> {
    /// `runs` are in the order of their documents, each with the position of its inverter.
    pub fn new(inverters: &'a [Inverter], runs: &'a [(usize, Run)]) -> Self {
        let (terms, ranks) = unite_vocabularies(inverters);
        let entries = || {
            runs.iter().zip(0..).flat_map(|((inverter, run), number)| {
                let ranks = &ranks[*inverter];
                (run.terms.iter().zip(0..))
                    .map(move |(term, index)| (ranks[term.number as usize], run, (number, index)))
            })
        };
        let mut ends = vec![0; terms.len()];
        entries().for_each(|(rank, ..)| ends[rank] += 1);
        // Each becomes a start, and is an end again once its places are filled in.
        let total = ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut places = vec![(0, 0); total];
        let mut sizes = vec![0; terms.len()];
        entries().for_each(|(rank, run, place)| {
            let (postings, positions) = run.slices(place.1 as usize);
            sizes[rank] += postings.len() + positions.len();
            places[ends[rank]] = place;
            ends[rank] += 1;
        });
        let mut ids = Vec::new();
        let mut lengths = Vec::new();
        let mut numbered = Vec::new();
        for (_, run) in runs {
            numbered.push((run, ids.len() as u32));
            ids.extend_from_slice(&run.ids);
            lengths.extend_from_slice(&run.lengths);
        }
        Self { terms, sizes, ids, lengths, runs: numbered, places, ends }
    }

    /// Makes `list` that of the term at `rank`.
    pub fn gather(&self, rank: usize, list: &mut PostingList) {
        list.documents.clear();
        list.frequencies.clear();
        list.positions.clear();
        let start = rank.checked_sub(1).map_or(0, |before| self.ends[before]);
        for &(run, index) in &self.places[start..self.ends[rank]] {
            let (run, first) = self.runs[run as usize];
            let (postings, positions) = run.slices(index as usize);
            list.documents.extend(postings.iter().map(|(document, _)| first + document));
            list.frequencies.extend(postings.iter().map(|(_, frequency)| frequency));
            list.positions.extend_from_slice(positions);
        }
    }
}

/// All terms, ascending, and for each inverter the rank of each of its own among them.
fn unite_vocabularies(inverters: &[Inverter]) -> (Vec<&str>, Vec<Vec<usize>>) {
    let mut all = Vec::new();
    for (at, inverter) in inverters.iter().enumerate() {
        all.extend(inverter.vocabulary.iter().map(|(term, &number)| (&**term, at, number)));
    }
    all.sort_unstable_by_key(|&(term, ..)| term);
    let mut ranks: Vec<_> = inverters.iter().map(|it| vec![0; it.vocabulary.len()]).collect();
    let mut terms = Vec::new();
    for same in all.chunk_by(|a, b| a.0 == b.0) {
        same.iter().for_each(|&(_, at, number)| ranks[at][number as usize] = terms.len());
        terms.push(same[0].0);
    }
    (terms, ranks)
}
