//! Whole indexes in memory, against a search by sorting.

use std::convert::Infallible;
use std::sync::Arc;

use colfmt_common::random::Random;

use crate::Metric;
use crate::partition::Allowed;
use crate::*;

/// Values between -1 and 1.
pub fn uniform(random: &mut Random, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.below(1 << 20) as f32 / (1 << 19) as f32 - 1.0).collect()
}

struct Index {
    vectors: Vec<f32>,
    model: Model,
    partitions: Vec<Arc<Partition>>,
    held_out: Vec<u64>,
    params: SearchParams,
}

impl Index {
    fn new(metric: Metric, vectors: &[f32], dimension: usize, count: usize, graphs: bool) -> Self {
        let codes = if graphs { Codes::Scalar } else { Codes::Product };
        Self::trained(
            TrainingParams { metric, dimension, partitions: count, codes, for_graphs: graphs },
            vectors,
        )
    }

    fn trained(model: TrainingParams, vectors: &[f32]) -> Self {
        let TrainingParams { metric, dimension, partitions: count, for_graphs: graphs, .. } = model;
        let mut vectors = vectors.to_vec();
        vectors.chunks_mut(dimension).for_each(|vector| assert!(prepare(metric, vector)));
        let sample = &vectors[..vectors.len().min(300 * dimension)];
        let model = model.run(sample, 2, |_, _| true);
        let (owners, codes) = model.encoder().encode(&vectors, 2);
        let partition = |number: u32| {
            let rows: Vec<_> = (0..).zip(&owners).filter(|row| *row.1 == number).collect();
            let code = |row: &(u64, _)| codes.chunks(model.code_bytes()).nth(row.0 as usize);
            let codes: Vec<u8> = rows.iter().flat_map(code).flatten().copied().collect();
            let graph = graphs
                .then(|| GraphBuilder::new(&model.scalar_codes(&codes).0, dimension).finish().0);
            let rows = rows.iter().map(|row| row.0).collect();
            Arc::new(Partition::new(&model, number as usize, rows, codes, graph).unwrap())
        };
        Self {
            partitions: (0..count as u32).map(partition).collect(),
            vectors,
            model,
            held_out: vec![],
            params: THOROUGH,
        }
    }

    fn vector(&self, row: u64) -> &[f32] {
        &self.vectors[row as usize * self.model.dimension..][..self.model.dimension]
    }

    fn search(
        &self,
        query: &[f32],
        k: usize,
        params: SearchParams,
        allowed: Allowed,
    ) -> Vec<Neighbor> {
        let load = |_, numbers: &[usize]| {
            Ok::<_, Infallible>(numbers.iter().map(|&at| self.partitions[at].clone()).collect())
        };
        let measure = |all: &mut [Candidates]| {
            for Candidates { rows, exact, .. } in all {
                rows.iter().for_each(|&row| exact.offer(self.vector(row), &[row], 1));
            }
            Ok(())
        };
        let models = &[&self.model];
        let search = IndexSearch { models, load: &load, measure: &measure, allowed, k, params };
        search.run(query, &self.held_out).unwrap().concat()
    }

    fn recall(&self, queries: &[f32], allowed: Allowed) -> f64 {
        let (dimension, metric) = (self.model.dimension, self.model.metric);
        let hits = queries.chunks(dimension).map(|query| {
            let mut query = query.to_vec();
            prepare(metric, &mut query);
            let rows = 0..(self.vectors.len() / dimension) as u64;
            let rows = rows.filter(|&row| allowed.is_none_or(|allowed| allowed(row)));
            let distance = |row| metric.distance(&query, self.vector(row));
            let mut all: Vec<_> =
                rows.map(|row| Neighbor { distance: distance(row), row }).collect();
            all.sort_unstable();
            let found = self.search(&query, 10, self.params, allowed);
            found.iter().filter(|neighbor| all[..10].contains(neighbor)).count()
        });
        hits.sum::<usize>() as f64 / (10 * queries.len() / dimension) as f64
    }
}

const THOROUGH: SearchParams =
    SearchParams { probes: None, refine: None, ef: None, search_margin: 4.0 };

#[test]
fn each_kind_finds_the_nearest_rows_by_each_metric() {
    let random = &mut Random::new(1);
    let cases = [(Metric::L2, 9), (Metric::L2, 16), (Metric::Cosine, 10), (Metric::Dot, 8)];
    for (metric, dimension) in cases {
        let (vectors, queries) =
            (uniform(random, 900 * dimension), uniform(random, 20 * dimension));
        for (partitions, graphs) in [(30, false), (2, true)] {
            let index = Index::new(metric, &vectors, dimension, partitions, graphs);
            for allowed in
                [None, Some(&|row| row % 2 == 0), Some(&|row| row % 30 == 0)] as [Allowed; 3]
            {
                let recall = index.recall(&queries, allowed);
                assert!(recall >= 0.95, "{recall} by {metric} in {dimension}, graphs: {graphs}");
            }
        }
    }
}

#[test]
fn a_filter_that_leaves_only_distant_clusters_keeps_its_recall() {
    const DIMENSION: usize = 48;
    const CLUSTERS: usize = 40;
    let random = &mut Random::new(9);
    let centres = uniform(random, CLUSTERS * DIMENSION);
    let mut near = |rows: usize| -> Vec<f32> {
        let noise = uniform(random, rows * DIMENSION).into_iter();
        noise.zip(centres.iter().cycle()).map(|(noise, centre)| centre + noise / 4.0).collect()
    };
    let (vectors, queries) = (near(3000), near(CLUSTERS));
    for (partitions, graphs) in [(50, false), (1, true)] {
        let mut index = Index::new(Metric::L2, &vectors, DIMENSION, partitions, graphs);
        index.params.search_margin = 2.0;
        for kept in [4, 10, 16, 20] {
            let recall = index.recall(&queries, Some(&|row| row as usize % CLUSTERS < kept));
            assert!(recall >= 0.95, "{recall} in {kept} clusters, graphs: {graphs}");
        }
    }
}

#[test]
fn tight_clusters_far_from_the_origin_are_told_apart() {
    let random = &mut Random::new(2);
    let centres = uniform(random, 6 * 8);
    let place = |(noise, centre): (f32, &f32)| 5000.0 + 100.0 * centre + noise;
    let mut near = |rows: usize| -> Vec<f32> {
        uniform(random, rows * 8).into_iter().zip(centres.iter().cycle()).map(place).collect()
    };
    let (vectors, queries) = (near(900), near(20));
    for graphs in [false, true] {
        let recall = Index::new(Metric::L2, &vectors, 8, 12, graphs).recall(&queries, None);
        assert!(recall >= 0.95, "{recall}, graphs: {graphs}");
    }
}

#[test]
fn every_copy_of_a_vector_can_be_found() {
    let mut vectors = uniform(&mut Random::new(3), 1200 * 4);
    vectors.chunks_mut(4).step_by(12).for_each(|vector| vector.fill(0.5));
    let found = Index::new(Metric::L2, &vectors, 4, 1, true).search(&[0.5; 4], 100, THOROUGH, None);
    assert_eq!(found.iter().filter(|neighbor| neighbor.distance == 0.0).count(), 100);
}

#[test]
fn too_few_probes_are_made_up_to_k_rows() {
    let vectors = uniform(&mut Random::new(4), 200 * 4);
    let params = SearchParams { probes: Some(1), refine: Some(1), ef: Some(1), search_margin: 2.0 };
    for graphs in [false, true] {
        let index = Index::new(Metric::L2, &vectors, 4, 20, graphs);
        assert_eq!(index.search(&[0.0; 4], 50, params, None).len(), 50);
        assert_eq!(index.search(&[0.0; 4], usize::MAX, THOROUGH, None).len(), 200);
    }
}

#[test]
fn a_row_that_is_held_out_is_not_found() {
    let vectors = uniform(&mut Random::new(8), 400 * 2);
    let params = SearchParams { ef: Some(10), ..THOROUGH };
    for graphs in [false, true] {
        let mut index = Index::new(Metric::L2, &vectors, 2, 1, graphs);
        let with = index.search(&vectors[14..16], 4, params, None);
        index.held_out = vec![7];
        assert_eq!(
            (with[0].row, &with[1..]),
            (7, &index.search(&vectors[14..16], 3, params, None)[..])
        );
    }
}

#[test]
fn one_vector_makes_an_index() {
    for graphs in [false, true] {
        let index = Index::new(Metric::L2, &[1.0, 1.0], 2, 3, graphs);
        assert_eq!(
            index.search(&[1.0, 3.0], 5, THOROUGH, None),
            [Neighbor { distance: 4.0, row: 0 }]
        );
    }
}

#[test]
fn exact_search_passes_over_vectors_without_a_distance() {
    let vectors = [0.0, 0.0, f32::NAN, 1.0, 3.0, 4.0, f32::INFINITY, 0.0, 0.0, -2.0];
    let expected = [
        (Metric::L2, vec![(0, 1.0), (4, 9.0), (2, 18.0)]),
        (Metric::Cosine, vec![(2, 1.0 - 0.8), (4, 2.0)]),
        (Metric::Dot, vec![(2, -3.0), (0, 1.0), (4, 3.0)]),
    ];
    for (metric, expected) in expected {
        let mut exact = ExactSearch::new(metric, 2, &[0.0, 1.0], 5);
        exact.offer(&vectors, &[0, 1, 2, 3, 4], 1);
        let found: Vec<_> = exact.nearest(0).iter().map(|it| (it.row, it.distance)).collect();
        assert_eq!(found, expected, "{metric}");
    }
}

#[test]
fn a_batch_finds_what_its_queries_find_alone() {
    let (random, rows) = (&mut Random::new(7), (0..100).collect::<Vec<_>>());
    for metric in [Metric::L2, Metric::Cosine, Metric::Dot] {
        // Far from the origin, a product of matrices loses all precision.
        for offset in [0.0, 30.0, 3000.0] {
            let mut values: Vec<f32> =
                uniform(random, 122 * 7).iter().map(|v| v + offset).collect();
            let (queries, vectors) = values.split_at_mut(22 * 7);
            queries.chunks_mut(7).for_each(|query| assert!(prepare(metric, query)));
            (vectors[3], vectors[500]) = (f32::NAN, f32::INFINITY);
            let search = |queries| {
                let mut exact = ExactSearch::new(metric, 7, queries, 5);
                exact.offer(vectors, &rows, 2);
                exact
            };
            let batch = search(queries);
            for (number, query) in queries.chunks(7).enumerate() {
                assert_eq!(batch.nearest(number), search(query).nearest(0), "{metric}, {offset}");
            }
        }
    }
}

#[test]
fn a_damaged_graph_is_refused_or_walked_to_an_end() {
    let random = &mut Random::new(5);
    let mut index = Index::new(Metric::L2, &uniform(random, 200 * 4), 4, 1, true);
    let codes = index.model.encoder().encode(&index.vectors, 1).1;
    let (sound, mut refused) = (GraphBuilder::new(&codes, 4).finish().0, 0);
    for _ in 0..400 {
        let (mut graph, value) = (sound.clone(), random.below(400));
        let (lists, levels) = (graph.owners.len(), graph.level_offsets.len());
        match random.below(6) {
            0 => graph.entry = value as u32,
            1 => graph.level_offsets[random.below(levels)] = value,
            2 => graph.owners[random.below(lists)] = value as u32,
            3 => graph.offsets[random.below(lists + 1)] = value as u32 * 20,
            4 => graph.links.fill(value as u32),
            _ => graph.level_offsets.truncate(value % levels),
        }
        match Partition::new(&index.model, 0, (0..200).collect(), codes.clone(), Some(graph)) {
            Ok(partition) => index.partitions = vec![Arc::new(partition)],
            Err(_) => refused += 1,
        }
        assert!(!index.search(&[0.0; 4], 10, THOROUGH, None).is_empty());
    }
    assert!((100..400).contains(&refused), "{refused} were refused");
}

#[test]
fn threads_do_not_change_a_graph() {
    let random = &mut Random::new(6);
    let codes: Vec<u8> = (0..1500 * 2).map(|_| random.below(256) as u8).collect();
    let mut builder = GraphBuilder::new(&codes, 2);
    while builder.add_wave(3) > 0 {}
    assert_eq!(builder.finish().0.links, GraphBuilder::new(&codes, 2).finish().0.links);
}

#[test]
fn a_filter_that_rejects_a_querys_neighbours_does_not_rely_on_links() {
    // A chain of nodes at 0, 1, 2 and so on. Only the far end leads to the last, which is near.
    const ROWS: usize = 2000;
    let mut vectors: Vec<f32> = (0..ROWS).map(|row| row as f32).collect();
    vectors[ROWS - 1] = 50.0;
    let mut index = Index::new(Metric::L2, &vectors, 1, 1, false);
    let training = TrainingParams {
        metric: Metric::L2,
        dimension: 1,
        partitions: 1,
        codes: Codes::Scalar,
        for_graphs: true,
    };
    index.model = training.run(&vectors, 1, |_, _| true);
    let nodes = 0..ROWS as u32;
    let chain = Graph {
        entry: 0,
        level_offsets: vec![0, ROWS],
        owners: nodes.clone().collect(),
        offsets: (0..=ROWS as _).collect(),
        links: nodes.map(|node| (node + 1) % ROWS as u32).collect(),
    };
    let (_, codes) = index.model.encoder().encode(&vectors, 1);
    let partition = Partition::new(&index.model, 0, (0..ROWS as u64).collect(), codes, Some(chain));
    index.partitions = vec![Arc::new(partition.unwrap())];
    let found = index.search(&[0.0], 10, THOROUGH, Some(&|row| row >= 100));
    assert_eq!(found[0].row, ROWS as u64 - 1);
}

#[test]
fn every_kind_of_code_is_searched_with_and_without_a_graph() {
    let mut random = Random::new(3);
    // An odd dimension gets product codes of 8 bits, and an even one of 4.
    for (dimension, metric) in [(3, Metric::L2), (4, Metric::Cosine), (4, Metric::Dot)] {
        let mut values = uniform(&mut random, 1510 * dimension);
        values.chunks_mut(dimension).for_each(|vector| assert!(prepare(metric, vector)));
        let (queries, vectors) = values.split_at(10 * dimension);
        for (codes, for_graphs) in [
            (Codes::Flat, false),
            (Codes::Scalar, false),
            (Codes::Flat, true),
            (Codes::Product, true),
        ] {
            let partitions = if for_graphs { 1 } else { 12 };
            let training = TrainingParams { metric, dimension, partitions, codes, for_graphs };
            let index = Index::trained(training, vectors);
            for allowed in [None, Some(&(|row: u64| row % 3 != 1) as _)] {
                let recall = index.recall(queries, allowed);
                assert!(recall >= 0.9, "{metric} {codes:?} {for_graphs}: {recall}");
            }
        }
    }
}
