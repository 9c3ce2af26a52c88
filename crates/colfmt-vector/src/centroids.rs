//! k-means, and finding the nearest of many centroids for many vectors.

use colfmt_common::random::Random;
use colfmt_common::threads::for_each_parallel;

use crate::kernels::{LANES, Lanes, argmin_lanes};

/// Later rounds move the centroids too little to change a search.
const KMEANS_ITERATIONS: usize = 10;
/// A thread takes this many vectors at a time.
pub const ROWS_PER_TASK: usize = 192;

/// Centroids, laid out so that one multiplication serves sixteen.
///
/// With `m` their mean and `c` a centroid less `m`, the nearest to `x` has the least
/// `|c|²/2 + m·c - x·c`. Taking `m` out keeps that precise for data far from the origin.
pub struct Panels {
    width: usize,
    lines: Vec<Lanes>,
}

impl Panels {
    pub fn new(centroids: &[f32], width: usize) -> Self {
        let count = centroids.len() / width;
        let mut mean = vec![0.0; width];
        for centroid in centroids.chunks_exact(width) {
            mean.iter_mut().zip(centroid).for_each(|(mean, value)| *mean += value / count as f32);
        }
        let mut lines = vec![[0.0; LANES]; count.div_ceil(LANES) * (width + 1)];
        let panels = lines.chunks_exact_mut(width + 1).zip(centroids.chunks(LANES * width));
        for (panel, centroids) in panels {
            panel[0] = [f32::INFINITY; LANES];
            for (lane, centroid) in centroids.chunks_exact(width).enumerate() {
                let mut bias = 0.0;
                for ((line, value), mean) in panel[1..].iter_mut().zip(centroid).zip(&mean) {
                    line[lane] = mean - value;
                    bias += f64::from(value - mean) * f64::from(value + mean) / 2.0;
                }
                panel[0][lane] = bias as f32;
            }
        }
        Self { width, lines }
    }

    /// The nearest centroid by L2 to each of the vectors, which start `stride` values apart.
    pub fn assign(&self, vectors: &[f32], stride: usize, out: &mut [u32]) {
        argmin_lanes(&self.lines, self.width, vectors, stride, out);
    }
}

/// `count` centroids for `vectors`, of which there is at least one. It stops early unless
/// `proceed`, which is told how many of how many rounds are done, says to go on.
pub fn k_means(
    vectors: &[f32],
    width: usize,
    count: usize,
    threads: usize,
    mut proceed: impl FnMut(usize, usize) -> bool,
) -> Vec<f32> {
    let rows = vectors.len() / width;
    let mut random = Random::default();
    let vector = |row: usize| &vectors[row * width..][..width];
    let mut centroids: Vec<f32> =
        random.spread(count, rows).into_iter().flat_map(vector).copied().collect();
    let mut owners = vec![0; rows];
    for round in (0..KMEANS_ITERATIONS).take_while(|&round| proceed(round, KMEANS_ITERATIONS)) {
        let panels = Panels::new(&centroids, width);
        let tasks = vectors.chunks(ROWS_PER_TASK * width).zip(owners.chunks_mut(ROWS_PER_TASK));
        for_each_parallel(tasks, threads, |(vectors, out)| panels.assign(vectors, width, out));

        let mut sums = vec![0.0; count * width];
        let mut sizes = vec![0_usize; count];
        for (vector, &owner) in vectors.chunks_exact(width).zip(&owners) {
            let sum = sums[owner as usize * width..].iter_mut().zip(vector);
            sum.for_each(|(sum, &value)| *sum += f64::from(value));
            sizes[owner as usize] += 1;
        }
        let means = centroids.chunks_exact_mut(width).zip(sums.chunks_exact(width)).zip(sizes);
        for ((centroid, sum), size) in means {
            // One that serves next to nothing starts again, most likely in a crowded place.
            if size == 0 || (size * count * 16 < rows && round < KMEANS_ITERATIONS / 2) {
                centroid.copy_from_slice(vector(random.below(rows)));
            } else {
                centroid.iter_mut().zip(sum).for_each(|(to, sum)| *to = (sum / size as f64) as f32);
            }
        }
    }
    centroids
}
