//! Rows by their ranks among others.

use super::Selection;

/// The inverse of [`Selection::narrow`]: which of the `live` rows are `chosen`.
pub(crate) fn ranks_within(live: &Selection, chosen: &Selection) -> Selection {
    if live.is_all() {
        return chosen.clone();
    }
    let gaps = live.complement();
    let (mut gaps, mut deleted) = (gaps.ranges().peekable(), 0);
    let ranks = chosen.ranges().map(|rows| {
        while let Some(gap) = gaps.next_if(|gap| gap.start < rows.start) {
            deleted += gap.len();
        }
        rows.start - deleted..rows.end - deleted
    });
    Selection::from_ranges(live.count(), ranks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_leave_out_deleted_rows() {
        let live = Selection::from_rows(10, [1, 2, 5, 6, 7, 9]);
        let ranks = ranks_within(&live, &Selection::from_rows(10, [2, 5, 7, 9]));
        assert_eq!((ranks.total(), ranks.ranges().collect()), (6, vec![1..3, 4..6]));
    }
}
