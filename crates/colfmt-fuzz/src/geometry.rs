//! One geometry in WKB.

use colfmt_core::geometry::{Edges, GeometrySummary, Rect, push_wkt};

/// Whether it was read. Its text, its boxes and its statistics must agree on that, and the statistics
/// must not rule out its own boxes.
pub fn run(input: &[u8]) -> bool {
    let mut text = Vec::new();
    let is_read = push_wkt(input, usize::MAX, &mut text).is_ok();
    let count = |bracket| text.iter().filter(|&&byte| byte == bracket).count();
    assert_eq!(count(b'('), count(b')'));
    assert!(text.len() <= 4 * input.len() && text.is_empty() != is_read);

    let mut summary = GeometrySummary::default();
    summary.add(input);
    for edges in [Edges::Planar, Edges::Spherical] {
        let mut boxes = Vec::new();
        assert_eq!(Rect::push_boxes(input, edges, &mut boxes).is_ok(), is_read);
        let statistics = summary.statistics(edges);
        assert_eq!(statistics.is_some(), is_read);
        if let Some(extent) = statistics.and_then(|it| it.extent(edges)) {
            assert!(boxes.iter().all(|&own| extent.may_intersect(own, edges)));
        }
    }
    is_read
}
