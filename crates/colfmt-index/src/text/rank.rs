//! The k best rows of some posting lists, without a look at blocks that cannot reach them.
//!
//! Each term adds an `f32` to a score. The sums are `f64`, in which they are exact, so neither a
//! score nor a bound depends on the order of the terms.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;
use std::ops::Range;

use super::postings::{BLOCK, Postings};
use crate::search::Hit;

/// The rows whose scores are summed at a time.
const WINDOW: usize = 2048;

/// A term of a query, and how far its postings have been read.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    postings: &'a Postings,
    idf: f32,
    is_required: bool,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(postings: &'a Postings, idf: f32, is_required: bool) -> Self {
        Self { postings, idf, is_required, at: 0 }
    }

    /// The term's positions in the row that it has reached.
    pub fn positions(&self) -> &'a [u32] {
        self.postings.positions.of(self.at)
    }

    fn row(&self) -> Option<u64> {
        self.postings.rows.get(self.at).copied()
    }

    fn score(&self, weight: f32) -> f64 {
        f64::from(self.idf * weight)
    }

    /// Moves on to `row`, and gives what the term adds to its score if the row has it.
    fn advance(&mut self, row: u64) -> Option<f64> {
        self.at = self.postings.seek(self.at, row);
        (self.row() == Some(row)).then(|| self.score(self.postings.weights[self.at]))
    }

    /// Its next postings that are before `row`.
    fn until(&self, row: u64) -> Range<usize> {
        self.at..self.postings.seek(self.at, row)
    }

    fn bound(&self, postings: Range<usize>) -> f64 {
        self.score(self.postings.bound(postings))
    }
}

/// The best rows so far. They are offered in ascending order, so a later one must score higher.
struct Best {
    k: usize,
    /// The bits of a score, and its row. The worst is on top.
    heap: BinaryHeap<(Reverse<u32>, u64)>,
    threshold: f32,
}

impl Best {
    fn admits(&self, score: f64) -> bool {
        score as f32 > self.threshold
    }

    fn push(&mut self, row: u64, score: f64) {
        if self.heap.len() == self.k {
            self.heap.pop();
        }
        self.heap.push((Reverse((score as f32).to_bits()), row));
        if let Some(&(Reverse(worst), _)) = self.heap.peek().filter(|_| self.heap.len() == self.k) {
            self.threshold = f32::from_bits(worst);
        }
    }
}

/// The `k` best rows that have any term and all required ones, and that `accept` takes, best
/// first. Where there are required terms, the cursors that `accept` sees have reached the row.
pub(super) fn rank(
    mut cursors: Vec<Cursor>,
    k: usize,
    accept: impl Fn(u64, &[Cursor]) -> bool,
) -> Vec<Hit> {
    let mut best = Best { k, heap: BinaryHeap::new(), threshold: -1.0 };
    let required = cursors.iter().filter(|cursor| cursor.is_required);
    match required.map(|cursor| cursor.postings).min_by_key(|postings| postings.rows.len()) {
        Some(rarest) => intersect(rarest, &mut cursors, &mut best, accept),
        None => unite(&mut cursors, &mut best, accept),
    }
    let hit = |(Reverse(bits), row)| Hit { row, score: f32::from_bits(bits) };
    best.heap.into_sorted_vec().into_iter().map(hit).collect()
}

/// Goes through the blocks of the `rarest` required term.
fn intersect(
    rarest: &Postings,
    cursors: &mut [Cursor],
    best: &mut Best,
    accept: impl Fn(u64, &[Cursor]) -> bool,
) {
    let Some(lead) = cursors.iter().position(|it| std::ptr::eq(it.postings, rarest)) else {
        return;
    };
    for (block, rows) in rarest.rows.chunks(BLOCK).enumerate() {
        let mut others = 0.0;
        for (_, cursor) in cursors.iter_mut().enumerate().filter(|&(term, _)| term != lead) {
            cursor.advance(rows[0]);
            others += cursor.bound(cursor.until(rows[rows.len() - 1] + 1));
        }
        if !best.admits(others + cursors[lead].score(rarest.bounds[block])) {
            continue;
        }
        for (at, &row) in (block * BLOCK..).zip(rows) {
            if !best.admits(others + cursors[lead].score(rarest.weights[at])) {
                continue;
            }
            cursors[lead].at = at;
            let add = |it: &mut Cursor| it.advance(row).or((!it.is_required).then_some(0.0));
            if let Some(score) = cursors.iter_mut().map(add).sum::<Option<f64>>()
                && best.admits(score)
                && accept(row, cursors)
            {
                best.push(row, score);
            }
        }
    }
}

/// MaxScore over windows of rows. The weakest terms, which together cannot bring a row among the
/// best, are only looked up in the rows that the others lead to.
fn unite(cursors: &mut [Cursor], best: &mut Best, accept: impl Fn(u64, &[Cursor]) -> bool) {
    let mut window = Window { first_row: 0, sums: Vec::new(), summed: [0; WINDOW / 64] };
    let mut present = Vec::new();
    while let Some(first_row) = cursors.iter().filter_map(Cursor::row).min() {
        present.clear();
        present.extend(cursors.iter().enumerate().filter_map(|(term, cursor)| {
            let postings = cursor.until(first_row + WINDOW as u64);
            (!postings.is_empty()).then(|| (term, postings.end, cursor.bound(postings)))
        }));
        let total: f64 = present.iter().map(|(_, _, bound)| bound).sum();
        if best.admits(total) {
            present.sort_unstable_by(|a, b| a.2.total_cmp(&b.2));
            let mut weak_bound = 0.0;
            let mut weak = 0;
            while weak + 1 < present.len() && !best.admits(weak_bound + present[weak].2) {
                weak_bound += present[weak].2;
                weak += 1;
            }
            window.first_row = first_row;
            for &(term, end, bound) in &present[weak..] {
                window.add(&cursors[term], end, |own| best.admits(total - bound + own));
            }
            window.drain(|row, mut score| {
                if best.admits(score + weak_bound) && accept(row, cursors) {
                    let weak = present[..weak].iter();
                    score += weak.filter_map(|it| cursors[it.0].advance(row)).sum::<f64>();
                    if best.admits(score) {
                        best.push(row, score);
                    }
                }
            });
        }
        present.iter().for_each(|&(term, end, _)| cursors[term].at = end);
    }
}

/// The scores of some consecutive rows, as far as they have been summed.
struct Window {
    first_row: u64,
    sums: Vec<f64>,
    /// A bit for each row that has a sum.
    summed: [u64; WINDOW / 64],
}

impl Window {
    /// Adds a term's postings up to `end`, of those blocks whose bound `may_count`. The rows of
    /// the others are left with too low a sum, but the right one would not count either.
    fn add(&mut self, cursor: &Cursor, end: usize, may_count: impl Fn(f64) -> bool) {
        self.sums.resize(WINDOW, 0.0);
        let Postings { rows, weights, bounds, .. } = cursor.postings;
        let blocks = cursor.at / BLOCK..end.div_ceil(BLOCK);
        for block in blocks.filter(|&block| may_count(cursor.score(bounds[block]))) {
            let postings = cursor.at.max(block * BLOCK)..end.min((block + 1) * BLOCK);
            for (row, &weight) in rows[postings.clone()].iter().zip(&weights[postings]) {
                let slot = (row - self.first_row) as usize;
                self.sums[slot] += cursor.score(weight);
                self.summed[slot / 64] |= 1 << (slot % 64);
            }
        }
    }

    /// Calls `visit` with each row that has a sum, in order, and forgets them.
    fn drain(&mut self, mut visit: impl FnMut(u64, f64)) {
        for (word, bits) in self.summed.iter_mut().enumerate() {
            let mut bits = take(bits);
            while bits != 0 {
                let slot = word * 64 + bits.trailing_zeros() as usize;
                visit(self.first_row + slot as u64, take(&mut self.sums[slot]));
                bits &= bits - 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    fn random_postings(rng: &mut StdRng) -> Postings {
        let share = [0.0, 0.002, 0.05, 0.9][rng.random_range(0..4)];
        let rows: Vec<u64> = (0..7000).filter(|_| rng.random_bool(share)).collect();
        // Few distinct weights make many ties.
        let steps = [1, 3, 1000][rng.random_range(0..3)];
        let weights = rows.iter().map(|_| 2.0 / rng.random_range(1..=steps) as f32).collect();
        Postings::new(rows, weights)
    }

    #[test]
    fn the_best_rows_are_those_of_scoring_every_row() {
        let rng = &mut StdRng::seed_from_u64(1);
        for _ in 0..150 {
            let lists: Vec<_> = (0..rng.random_range(1..5)).map(|_| random_postings(rng)).collect();
            let required = [0.0, 0.7][rng.random_range(0..2)];
            let cursor =
                |list| Cursor::new(list, rng.random_range(0.1..9.0), rng.random_bool(required));
            let cursors: Vec<_> = lists.iter().map(cursor).collect();
            let k = [1, 10, 500, usize::MAX][rng.random_range(0..4)];
            let step = rng.random_range(1..4);

            let mut scores = BTreeMap::<u64, f64>::new();
            for Cursor { postings, idf, .. } in &cursors {
                for (&row, weight) in postings.rows.iter().zip(&postings.weights) {
                    *scores.entry(row).or_default() += f64::from(idf * weight);
                }
            }
            let has =
                |it: &Cursor, row| !it.is_required || it.postings.rows.binary_search(row).is_ok();
            let rows = scores.iter().filter(|(row, _)| *row % step == 0);
            let rows = rows.filter(|(row, _)| cursors.iter().all(|cursor| has(cursor, row)));
            let mut expected: Vec<_> =
                rows.map(|(&row, &it)| Hit { row, score: it as f32 }).collect();
            expected.sort_by(|a, b| b.score.total_cmp(&a.score));
            expected.truncate(k);
            assert_eq!(rank(cursors, k, |row, _| row % step == 0), expected);
        }
    }

    #[test]
    fn a_block_whose_bound_is_too_low_is_not_read() {
        let weights = (0..3 * WINDOW).map(|row| if row % WINDOW == 0 { 2.0 } else { 1.0 });
        let mut postings = Postings::new((0..3 * WINDOW as u64).collect(), weights.collect());
        // The bounds know of the first of these only, so a look at the other would show.
        postings.weights[WINDOW] = 3.0;
        postings.bounds[WINDOW / BLOCK] = 3.0;
        postings.weights[WINDOW + 5 * BLOCK] = 9.0;
        for is_required in [false, true] {
            let found = rank(vec![Cursor::new(&postings, 1.0, is_required)], 1, |_, _| true);
            assert_eq!(found, [Hit { row: WINDOW as u64, score: 3.0 }]);
        }
    }
}
