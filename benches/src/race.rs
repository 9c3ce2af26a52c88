//! Times contestants with criterion, and ends with a table of their ratios.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

/// A contestant's name, and its work, which returns the rows that it handled.
pub type Contestant<'a> = (&'a str, &'a mut dyn FnMut() -> usize);

/// A series of races. Setting `COLFMT_BENCH_ROUNDS=N` leaves criterion out and lets the contestants
/// take N turns each, which is quicker, and fairer on a noisy machine.
pub struct Races {
    criterion: Criterion,
    rounds: Option<usize>,
    /// By group: each race's ratio of the second contestant's best time to the first's.
    ratios: Vec<(String, f64)>,
    lines: Vec<String>,
}

impl Races {
    /// Takes criterion's options from the command line.
    pub fn from_args() -> Self {
        let criterion =
            Criterion::default().warm_up_time(Duration::from_millis(300)).sample_size(10);
        let rounds = std::env::var("COLFMT_BENCH_ROUNDS")
            .ok()
            .map(|n| n.parse().expect("a number of rounds"));
        let criterion = criterion.measurement_time(Duration::from_secs(2)).configure_from_args();
        Self { criterion, rounds, ratios: Vec::new(), lines: Vec::new() }
    }

    /// Runs one race of a `group`. The first contestant is ours and the second its rival; any
    /// others are only shown. All must handle the same number of rows.
    pub fn run(&mut self, group: &str, name: &str, contestants: &mut [Contestant]) {
        let title = format!("{group}/{name}");
        let (mut best, mut rows) = (vec![Duration::MAX; contestants.len()], None);
        let mut time = |index: usize, work: &mut dyn FnMut() -> usize| {
            let started = Instant::now();
            let handled = work();
            let elapsed = started.elapsed();
            assert_eq!(*rows.get_or_insert(handled), handled, "{title}: the contestants disagree");
            best[index] = best[index].min(elapsed);
            elapsed
        };
        if let Some(rounds) = self.rounds {
            let mut filters = std::env::args().skip(1).filter(|arg| !arg.starts_with('-'));
            let wanted = filters.all(|filter| title.contains(&filter));
            for index in (0..contestants.len()).cycle().take(if wanted {
                rounds * contestants.len()
            } else {
                0
            }) {
                time(index, contestants[index].1);
            }
        } else {
            let mut group = self.criterion.benchmark_group(&title);
            for (index, (name, work)) in contestants.iter_mut().enumerate() {
                group.sampling_mode(SamplingMode::Flat).bench_function(*name, |bencher| {
                    bencher.iter_custom(|runs| (0..runs).map(|_| time(index, *work)).sum());
                });
            }
        }
        if !best.contains(&Duration::MAX) {
            let ratio = best[1].as_secs_f64() / best[0].as_secs_f64();
            let cell = |((name, _), best): (&Contestant, &Duration)| {
                format!("{name} {:8.2}", best.as_secs_f64() * 1e3)
            };
            let cells: Vec<String> = contestants.iter().zip(&best).map(cell).collect();
            self.lines.push(format!("{title:32} {}  => {ratio:.2}", cells.join("  ")));
            self.ratios.push((group.to_owned(), ratio));
        }
    }

    /// Prints every race's best times, and each group's geometric mean and worst ratio.
    pub fn finish(mut self) {
        self.lines.sort();
        println!(
            "\nBest times in milliseconds, and the second over the first:\n{}",
            self.lines.join("\n")
        );
        self.ratios.sort_by(|a, b| a.0.cmp(&b.0));
        for races in self.ratios.chunk_by(|a, b| a.0 == b.0) {
            let ratios = || races.iter().map(|(_, ratio)| *ratio);
            let mean = (ratios().map(f64::ln).sum::<f64>() / races.len() as f64).exp();
            println!(
                "{}: geometric mean {mean:.2}, worst {:.2}",
                races[0].0,
                ratios().fold(f64::MAX, f64::min)
            );
        }
    }
}
