//! Top-k selection.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// A row, and how far it is from a query. Of two that are equally far, the earlier is nearer.
#[derive(Clone, Copy, Debug)]
pub struct Neighbor {
    /// Never NaN.
    pub distance: f32,
    /// The caller's number for the row.
    pub row: u64,
}

impl Neighbor {
    /// A number that sorts as it does, and compares without a branch.
    #[inline]
    fn key(&self) -> i128 {
        i128::from(flip(self.distance.to_bits().cast_signed())) << 64 | i128::from(self.row)
    }
}

/// Reverses the order of negative floats' bits. It is its own inverse.
#[inline]
pub fn flip(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

impl Ord for Neighbor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Neighbor {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Neighbor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Neighbor {}

/// The least `count` of the items that it is offered.
#[derive(Clone)]
pub struct TopK<T> {
    count: usize,
    kept: BinaryHeap<T>,
}

impl<T: Ord + Copy> TopK<T> {
    pub fn new(count: usize) -> Self {
        Self { count, kept: BinaryHeap::with_capacity(count.min(256)) }
    }

    /// The item to beat, once there are enough.
    #[inline]
    pub fn last(&self) -> Option<T> {
        self.kept.peek().copied().filter(|_| self.kept.len() >= self.count)
    }

    /// Whether `item` is kept, for now.
    #[inline]
    pub fn offer(&mut self, item: T) -> bool {
        if self.kept.len() < self.count {
            self.kept.push(item);
            return true;
        }
        self.kept.peek_mut().filter(|last| item < **last).map(|mut last| *last = item).is_some()
    }

    pub fn sorted(&self) -> Vec<T> {
        let mut items = self.kept.as_slice().to_vec();
        items.sort_unstable();
        items
    }
}

/// The rows that seem nearest by their codes.
pub struct Shortlist {
    /// In no order. The worse half is dropped whenever there are twice as many as there is room for,
    /// which takes less time than a heap.
    candidates: Vec<Neighbor>,
    room: usize,
    /// The first few of them, each with the rank of the probe that found it.
    top_k: TopK<(Neighbor, usize)>,
    probe: usize,
    /// A row to be treated as if it were not in the index.
    pub held_out: Option<u64>,
    /// No greater estimate can be kept.
    pub bound: f32,
}

impl Shortlist {
    pub fn new(top_k: usize, room: usize, held_out: Option<u64>) -> Self {
        let candidates = Vec::with_capacity(room.min(256) * 2);
        Self { candidates, room, top_k: TopK::new(top_k), probe: 0, held_out, bound: f32::MAX }
    }

    /// The best `count` candidates, as far as it has room for them, nearest first.
    pub fn best(&mut self, count: usize) -> &[Neighbor] {
        let count = self.first(count).len();
        if count < self.candidates.len() {
            self.candidates.select_nth_unstable_by_key(count, Neighbor::key);
        }
        self.candidates[..count].sort_unstable_by_key(Neighbor::key);
        &self.candidates[..count]
    }

    /// What [`Self::best`] gave for this `count`, if nothing was offered since.
    pub fn first(&self, count: usize) -> &[Neighbor] {
        &self.candidates[..count.min(self.room).min(self.candidates.len())]
    }

    /// Whether it may have left out one of the best `count` rows.
    pub fn lacks_room_for(&self, count: usize) -> bool {
        count > self.room && self.candidates.len() >= self.room
    }

    fn drop_worse_half(&mut self) {
        let (_, last, _) = self.candidates.select_nth_unstable_by_key(self.room - 1, Neighbor::key);
        self.bound = last.distance;
        self.candidates.truncate(self.room);
    }

    pub fn for_probe(&mut self, rank: usize) -> &mut Self {
        self.probe = rank;
        self
    }

    /// Whether the row is among the leaders now.
    #[inline]
    pub fn offer(&mut self, distance: f32, row: u64) -> bool {
        let neighbor = Neighbor { distance, row };
        if !(distance <= self.bound && self.held_out != Some(row)) {
            return false;
        }
        self.candidates.push(neighbor);
        if self.candidates.len() / 2 >= self.room {
            self.drop_worse_half();
        }
        self.top_k.offer((neighbor, self.probe))
    }

    pub fn top_k_len(&self) -> usize {
        self.top_k.count
    }

    /// The estimate that a row must beat to lead, once there are enough leaders.
    pub fn kth_distance(&self) -> Option<f32> {
        self.top_k.last().map(|(last, _)| last.distance)
    }

    pub fn deepest_probe(&self) -> Option<usize> {
        self.top_k.kept.iter().map(|&(_, probe)| probe).max()
    }
}
