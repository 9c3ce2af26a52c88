//! TPC-H at scale factor 1, through colfmt and through DataFusion's own Parquet reader.
//!
//! ```text
//! cargo bench -p colfmt-datafusion [-- QUERY…]
//! ```
//!
//! The tables are made on the first run. `TPCH_DATA` names a folder with other `lineitem.parquet`
//! and so on. Times include planning, and are the best of five runs that take turns.

#[path = "../tests/engine/tpch/workload.rs"]
mod workload;

use std::path::{Path, PathBuf};
use std::time::Instant;

use datafusion::prelude::{SessionConfig, SessionContext};
use tpchgen::text::TextPool;
use workload::{Result, generate, query, register_colfmt, register_parquet, rows, run};

/// DataFusion's documentation advises it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 5;

fn tables() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("TPCH_DATA") {
        return Ok(folder.into());
    }
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = scratch.join("tpch");
    if !folder.exists() {
        let partial = tempfile::tempdir_in(scratch)?;
        generate(partial.path(), 1.0, 1 << 20, TextPool::get_or_init_default())?;
        std::fs::rename(partial.keep(), &folder)?;
    }
    Ok(folder)
}

/// colfmt, DataFusion's reader as it comes, and that reader with filters applied while decoding.
async fn contestants(folder: &Path) -> Result<[SessionContext; 3]> {
    // Otherwise query 6 computes its bounds as floats, and misses the specification's answer.
    let plain = SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let filtering = (plain.clone())
        .set_bool("datafusion.execution.parquet.pushdown_filters", true)
        .set_bool("datafusion.execution.parquet.reorder_filters", true);
    let contexts = [plain.clone(), plain, filtering].map(SessionContext::new_with_config);
    register_colfmt(&contexts[0], folder)?;
    register_parquet(&contexts[1], folder).await?;
    register_parquet(&contexts[2], folder).await?;
    Ok(contexts)
}

/// Each contestant's best time in milliseconds, if all give the same answer.
async fn race(contexts: &[SessionContext; 3], number: usize) -> Result<[f64; 3]> {
    let (query, mut best, mut first) = (query(number)?, [f64::INFINITY; 3], None);
    for _ in 0..RUNS {
        for (context, best) in contexts.iter().zip(&mut best) {
            let start = Instant::now();
            let batches = run(context, &query).await?;
            *best = best.min(start.elapsed().as_secs_f64() * 1000.0);
            let mut answer = rows(&batches)?;
            answer.sort();
            if *first.get_or_insert_with(|| answer.clone()) != answer {
                return Err(format!("the answers to query {number} differ").into());
            }
        }
    }
    Ok(best)
}

fn report(name: &str, [ours, plain, filtering]: [f64; 3]) {
    let (over_plain, over_filtering) = (plain / ours, filtering / ours);
    println!(
        "{name:>5} {ours:9.1} {plain:9.1} {over_plain:5.2}x {filtering:9.1} {over_filtering:5.2}x"
    );
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut numbers: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if numbers.is_empty() {
        numbers.extend(1..=22);
    }
    let (contexts, mut totals) = (contestants(&tables()?).await?, [0.0; 3]);
    println!("query colfmt ms  built-in         pushdown");
    for number in numbers {
        let times = race(&contexts, number).await?;
        report(&number.to_string(), times);
        totals.iter_mut().zip(times).for_each(|(total, time)| *total += time);
    }
    report("total", totals);
    Ok(())
}
