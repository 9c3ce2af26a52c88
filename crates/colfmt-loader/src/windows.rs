//! Which rows come when in windows. It is arithmetic on the row groups and the options, and never changes.
//!
//! ```text
//! pieces   | a | b | c | d | e | f |    row groups, the large ones cut
//! ring     d| a | f | c | b | e |d      shuffled, and turned by a random number of rows
//! shares   |  rank 0  |  rank 1  |x|    whole batches for each rank and worker; x is dropped
//! lanes    ====|====|====|====          a share's pieces, dealt out, each lane turned too
//!          ==|==|==|==
//! window   the next slice of every lane, cut to whole batches and shuffled row by row
//! ```
//!
//! Slices follow one another through a row group, so pages are found without an index, and only
//! those at a slice's ends are read twice.

use std::collections::VecDeque;
use std::ops::Range;

use colfmt_common::random::Random;
use colfmt_scan::layout_stats::Seek;

use super::LoaderOptions;
use super::row_groups::RowGroup;

/// A slice is to be worth this many times what its cut costs.
const SLICE_PER_CUT: u128 = 6;
const LANES: std::ops::RangeInclusive<u128> = 4..=32;
/// Where any page can be found at once, a lane stays in one place for about this many windows.
const SLICES_PER_PIECE: u128 = 4;
/// However many rows a file claims, cutting makes no more pieces than this.
const MAX_PIECES: u128 = 1 << 20;
/// Data this small, in fewer row groups than this for each of several shares, is cut at any cost.
const SMALL: (u128, u128) = (16 << 20, 8);

impl LoaderOptions {
    /// How many batches each rank gets of so many rows.
    fn steps(&self, rows: usize) -> usize {
        rows / self.world_size / self.batch_size
    }
}

/// One of the processes that divide an epoch. Worker `w` makes its rank's steps `w`,
/// `w + workers`, and so on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerId {
    pub rank: usize,
    pub worker: usize,
    pub workers: usize,
}

impl WorkerId {
    /// How many of its rank's `steps` it makes.
    pub fn steps(&self, steps: usize) -> usize {
        steps.saturating_sub(self.worker).div_ceil(self.workers)
    }

    /// The steps of the workers before it.
    fn steps_before(&self, steps: usize) -> usize {
        let each = steps / self.workers;
        let left = steps % self.workers;
        self.rank * steps + self.worker * each + self.worker.min(left)
    }
}

/// Neighbouring rows of one group, counted among its wanted rows.
#[derive(Clone, Debug)]
pub(crate) struct RowSlice {
    pub group: usize,
    pub rows: Range<usize>,
    row_weight: u64,
}

impl RowSlice {
    pub fn weight(&self) -> u128 {
        self.rows.len() as u128 * u128::from(self.row_weight)
    }

    /// About `parts` even pieces.
    fn cut(self, parts: u128) -> impl Iterator<Item = Self> {
        let Range { start, end } = self.rows;
        let length = self.rows.len().div_ceil(parts.clamp(1, self.rows.len() as u128) as usize);
        let piece = move |at: usize| Self { rows: at..at + length.min(end - at), ..self.clone() };
        (start..end).step_by(length).map(piece)
    }
}

/// Pieces, none of them empty, end to end.
#[derive(Default)]
struct SliceQueue(VecDeque<RowSlice>);

impl SliceQueue {
    fn rows(&self) -> usize {
        self.0.iter().map(|piece| piece.rows.len()).sum()
    }

    fn weight(&self) -> u128 {
        self.0.iter().map(RowSlice::weight).sum()
    }

    /// Takes rows from the front until they add up to at least `amount`.
    fn take(&mut self, mut amount: u128, of_row: impl Fn(&RowSlice) -> u128) -> Self {
        let mut taken = Self::default();
        while amount > 0
            && let Some(mut piece) = self.0.pop_front()
        {
            let rows = amount.div_ceil(of_row(&piece)).min(piece.rows.len() as u128);
            amount = amount.saturating_sub(rows * of_row(&piece));
            let cut = piece.rows.start + rows as usize;
            if cut < piece.rows.end {
                self.0.push_front(RowSlice { rows: cut..piece.rows.end, ..piece.clone() });
            }
            piece.rows.end = cut;
            taken.0.push_back(piece);
        }
        taken
    }

    fn take_rows(&mut self, rows: usize) -> Self {
        self.take(rows as u128, |_| 1)
    }

    /// Makes it start at a random row, as if its ends were joined.
    fn turn(&mut self, random: &mut Random) {
        let front = self.take_rows(random.below(self.rows()));
        self.0.extend(front.0);
    }
}

#[derive(Default)]
struct Lane {
    queue: SliceQueue,
    weight: u128,
    taken: u128,
}

/// Rows that are shuffled together: a whole number of batches.
pub(crate) struct Window {
    /// In the dataset's order. They number the window's rows.
    pub pieces: Vec<RowSlice>,
    pub rows: usize,
    random: Random,
}

impl Window {
    /// Fills `order` with the numbers of its rows as they come out.
    pub fn shuffle(&self, order: &mut [u32]) {
        order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
        self.random.clone().shuffle(order);
    }
}

/// The windows of one worker in one epoch.
pub(crate) struct Windows {
    lanes: Vec<Lane>,
    /// Rows that did not fill a batch of the last window.
    pending: SliceQueue,
    batch_size: usize,
    made: u128,
    count: u128,
    random: Random,
}

impl Windows {
    pub fn new(
        groups: &[RowGroup],
        options: &LoaderOptions,
        epoch: u64,
        worker_id: WorkerId,
    ) -> Self {
        let random = Random::new(options.seed).branch(epoch);
        let sizes = WindowSizes::new(groups, options);
        let shares = options.world_size as u128 * worker_id.workers as u128;
        let mut ring = sizes.ring(groups, shares, random.branch(0));

        let steps = options.steps(ring.rows());
        ring.take_rows(worker_id.steps_before(steps) * options.batch_size);
        let share = ring.take_rows(worker_id.steps(steps) * options.batch_size);
        // Two windows are in memory at once, unless one is enough.
        let windows = share.weight().div_ceil(sizes.window);
        let count = if windows <= 2 { 1 } else { windows.min(worker_id.steps(steps) as u128) };

        let random = random.branch(1).branch(worker_id.rank as u64).branch(worker_id.worker as u64);
        let lanes = deal(share, if count == 1 { 1 } else { sizes.lanes }, random.branch(0));
        let pending = SliceQueue::default();
        let batch_size = options.batch_size;
        Self { lanes, pending, batch_size, made: 0, count, random: random.branch(1) }
    }
}

impl Iterator for Windows {
    type Item = Window;

    fn next(&mut self) -> Option<Window> {
        while self.made < self.count {
            self.made += 1;
            for lane in &mut self.lanes {
                let due = (lane.weight.div_ceil(self.count) * self.made).saturating_sub(lane.taken);
                let slice = lane.queue.take(due, |piece| piece.row_weight.into());
                lane.taken += slice.weight();
                self.pending.0.extend(slice.0);
            }
            let rows = self.pending.rows() / self.batch_size * self.batch_size;
            if rows > 0 {
                let mut pieces = Vec::from(self.pending.take_rows(rows).0);
                pieces.sort_unstable_by_key(|piece| (piece.group, piece.rows.start));
                return Some(Window { pieces, rows, random: self.random.branch(self.made as u64) });
            }
        }
        None
    }
}

/// The rows that no share gets, counted among all wanted rows.
pub(crate) fn leftover_rows(
    groups: &[RowGroup],
    options: &LoaderOptions,
    epoch: u64,
    workers: usize,
) -> Vec<usize> {
    let random = Random::new(options.seed).branch(epoch);
    let shares = options.world_size as u128 * workers as u128;
    let mut ring = WindowSizes::new(groups, options).ring(groups, shares, random.branch(0));
    ring.take_rows(options.steps(ring.rows()) * options.world_size * options.batch_size);
    let start = |end: &mut usize, group: &RowGroup| {
        Some(std::mem::replace(end, *end + group.wanted.count()))
    };
    let starts: Vec<usize> = groups.iter().scan(0, start).collect();
    let rows = |piece: RowSlice| {
        starts[piece.group] + piece.rows.start..starts[piece.group] + piece.rows.end
    };
    ring.0.into_iter().flat_map(rows).collect()
}

/// Deals `share` into so many lanes, cutting only pieces that would fill two.
fn deal(share: SliceQueue, lanes: u128, mut random: Random) -> Vec<Lane> {
    let even = share.weight().div_ceil(lanes);
    let mut lanes: Vec<Lane> = (0..lanes).map(|_| Lane::default()).collect();
    for whole in share.0 {
        let parts = whole.weight() / even;
        for piece in whole.cut(parts) {
            let Some(lightest) = lanes.iter_mut().min_by_key(|lane| lane.weight) else { continue };
            lightest.weight += piece.weight();
            lightest.queue.0.push_back(piece);
        }
    }
    // Or a row would come at the same time of every epoch.
    lanes.iter_mut().for_each(|lane| lane.queue.turn(&mut random));
    lanes
}

/// The weights that every worker agrees on.
struct WindowSizes {
    /// A piece for each group.
    whole: SliceQueue,
    window: u128,
    lanes: u128,
}

impl WindowSizes {
    fn new(groups: &[RowGroup], options: &LoaderOptions) -> Self {
        // This keeps a window's rows few enough to be numbered in 32 bits.
        let lightest = (options.memory_limit >> 30) as u64;
        let whole = groups.iter().enumerate().map(|(index, group)| RowSlice {
            group: index,
            rows: 0..group.wanted.count(),
            row_weight: group.row_weight.max(lightest),
        });
        let whole = SliceQueue(whole.collect());
        let window = (options.memory_limit as u128 / 3).max(1);
        // What a cut at a random row costs.
        let cuts = whole.0.iter().map(|piece| cut_weight(groups, piece));
        let cuts = cuts.zip(&whole.0).map(|(cut, all)| cut.saturating_mul(all.rows.len() as u128));
        let cut = cuts.fold(0, u128::saturating_add) / whole.rows().max(1) as u128;
        let lanes = (window / SLICE_PER_CUT / cut.max(1)).clamp(*LANES.start(), *LANES.end());
        Self { whole, window, lanes }
    }

    /// All rows, in pieces that are small enough for each of the `shares` to get some from all over.
    fn ring(&self, groups: &[RowGroup], shares: u128, mut random: Random) -> SliceQueue {
        let total = self.whole.weight();
        let groups_each = self.whole.0.len() as u128 / shares;
        let is_small = shares > 1 && total <= SMALL.0 && groups_each < SMALL.1;
        let lane = total / shares / if is_small { *LANES.end() } else { self.lanes };
        let cut = |whole: &RowSlice| {
            let worthwhile = SLICE_PER_CUT * cut_weight(groups, whole);
            let weight = match groups[whole.group].seek {
                _ if is_small => lane,
                Seek::Pages => whole.weight(),
                Seek::Headers => lane.max(worthwhile),
                Seek::Index | Seek::Row => {
                    lane.min(self.window / self.lanes * SLICES_PER_PIECE).max(worthwhile)
                }
            };
            whole.clone().cut(whole.weight() / weight.max(total / MAX_PIECES).max(1))
        };
        let mut pieces: Vec<RowSlice> = self.whole.0.iter().flat_map(cut).collect();
        random.shuffle(&mut pieces);
        let mut ring = SliceQueue(pieces.into());
        // Or the dropped rows would always be the last of a piece.
        ring.turn(&mut random);
        ring
    }
}

fn cut_weight(groups: &[RowGroup], piece: &RowSlice) -> u128 {
    groups[piece.group].rows_per_cut as u128 * u128::from(piece.row_weight)
}
