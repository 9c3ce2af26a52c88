//! Which positions of an epoch's order make each batch. It never changes.
//!
//! ```text
//! | step 0          | step 1          | rest  |
//! | rank 0 | rank 1 | rank 0 | rank 1 | 0 | 1 |
//! ```
//!
//! So all ranks together have always consumed a prefix of the order, and any others can go on
//! from its end.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub rows: usize,
    pub batch_size: usize,
    pub world_size: usize,
    pub rest: Remainder,
    /// The step that it starts with, and that step's first position.
    pub first_step: usize,
    pub first_position: usize,
}

/// What becomes of the rows that do not fill a batch for every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remainder {
    Dropped,
    /// They are dealt out in a last step.
    Dealt,
    /// The same, with rows of the step before if some rank would otherwise get none.
    DealtToAll,
}

impl Schedule {
    pub fn step_rows(&self) -> usize {
        self.batch_size.saturating_mul(self.world_size)
    }

    /// The steps in which every rank could get a whole batch end here.
    pub fn end_of_whole_steps(&self) -> usize {
        self.first_step + (self.rows - self.first_position) / self.step_rows()
    }

    fn rest_rows(&self) -> usize {
        (self.rows - self.first_position) % self.step_rows()
    }

    pub fn dropped_rows(&self) -> usize {
        if self.rest == Remainder::Dropped { self.rest_rows() } else { 0 }
    }

    /// The number after its last step.
    pub fn end(&self) -> usize {
        self.end_of_whole_steps() + usize::from(self.rest_rows() > self.dropped_rows())
    }

    /// [`Self::end`], less a last step in which `rank` gets nothing.
    pub fn end_for(&self, rank: usize) -> usize {
        let end = self.end();
        end - usize::from(end > self.first_step && self.batch(end - 1, rank).is_empty())
    }

    /// How many rows all ranks have had before `step`.
    pub fn position(&self, step: usize) -> usize {
        let whole = self.end_of_whole_steps();
        let borrows = self.rest == Remainder::DealtToAll
            && (1..self.world_size).contains(&self.rest_rows())
            && whole > self.first_step
            && self.batch_size > 1;
        if step >= self.end() {
            self.rows - self.dropped_rows()
        } else if step == whole && borrows {
            self.rows - self.world_size
        } else {
            self.first_position + (step - self.first_step) * self.step_rows()
        }
    }

    pub fn batch(&self, step: usize, rank: usize) -> Range<usize> {
        let start = self.position(step);
        let end = self.position(step + 1);
        let each = (end - start) / self.world_size;
        let more = (end - start) % self.world_size;
        let start_of = |rank: usize| start + rank * each + rank.min(more);
        start_of(rank)..start_of(rank + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_follow_each_other_and_leave_out_only_the_dropped_rows() {
        let sizes =
            (0..40).flat_map(|rows| (1..5).flat_map(move |b| (1..5).map(move |w| (rows, b, w))));
        for (rows, batch_size, world_size) in sizes {
            for rest in [Remainder::Dropped, Remainder::Dealt, Remainder::DealtToAll] {
                let schedule = Schedule {
                    rows,
                    batch_size,
                    world_size,
                    rest,
                    first_step: 0,
                    first_position: 0,
                };
                let of_step =
                    |s: Schedule, step| (0..world_size).map(move |rank| s.batch(step, rank));
                let from = |s: Schedule, step| {
                    Vec::from_iter((step..s.end()).flat_map(|step| of_step(s, step)))
                };
                let all = from(schedule, 0);
                assert!(all.iter().cloned().flatten().eq(0..rows - schedule.dropped_rows()));
                assert!(all.iter().all(|batch| batch.len() <= batch_size), "{schedule:?}");
                if rest == Remainder::DealtToAll && batch_size > 1 && rows >= world_size {
                    assert!(all.iter().all(|batch| !batch.is_empty()), "{schedule:?}");
                }
                for step in 0..=schedule.end() {
                    let resumed = Schedule {
                        first_step: step,
                        first_position: schedule.position(step),
                        ..schedule
                    };
                    assert_eq!(from(resumed, step), from(schedule, step), "{resumed:?}");
                }
            }
        }
    }
}
