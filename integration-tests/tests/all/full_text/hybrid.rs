//! Two rankings, fused.

use super::*;

/// The row `id` has the point (id, 0).
fn dataset_with_points(count: i64) -> (tempfile::TempDir, Dataset) {
    let points = (0..count).map(|id| Some([Some(id as f32), Some(0.0)]));
    let points = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(points, 2);
    let base = rows(0..count);
    let columns =
        [("id", base["id"].clone()), ("text", base["text"].clone()), ("point", Arc::new(points))];
    let (folder, table) = table(RecordBatch::try_from_iter(columns).unwrap());
    (folder, table.dataset().unwrap())
}

#[test]
fn each_ranking_adds_its_share_of_a_reciprocal_rank() {
    let (_folder, dataset) = dataset_with_points(300);
    let filter = || col("id").gt(20);
    let near = ids(dataset.search("point", &[0.0, 0.0]).filter(filter()).k(80));
    let best = ids(dataset.search_text("text", "owl yak").filter(filter()).k(80));
    let search =
        dataset.search_hybrid(("point", &[0.0, 0.0]), ("text", "owl yak")).filter(filter());
    for weight in [0.0, 0.2, 0.5, 1.0] {
        let share = |ranking: &[i64], id| {
            ranking.iter().position(|&it| it == id).map_or(0.0, |place| 2.0 / (61.0 + place as f64))
        };
        let score = |id| (id, weight * share(&near, id) + (1.0 - weight) * share(&best, id));
        let fused = search.clone().weight(weight as f32).run().unwrap();
        assert_best(&scored(&fused, "_relevance_score"), (0..300).map(score).collect(), 10);
    }
    assert_eq!(ids(search.clone().weight(1.0)), near[..10]);
    assert_eq!(ids(search.clone().weight(0.0)), best[..10]);
    assert_refused(search.clone().weight(f32::NAN).run(), ErrorKind::InvalidInput, "from 0 to 1");
    assert_refused(search.candidates(9).run(), ErrorKind::InvalidInput, "at least k");
}

#[test]
fn words_that_no_row_has_leave_the_nearest_rows() {
    let (_folder, dataset) = dataset_with_points(9);
    let search = dataset.search_hybrid(("point", &[4.1, 0.0]), ("text", "absent"));
    assert_eq!(ids(search.k(3)), [4, 5, 3]);
}
