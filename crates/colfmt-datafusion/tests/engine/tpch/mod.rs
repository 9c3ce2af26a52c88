//! All of TPC-H, at a small scale.

pub mod workload;

use std::sync::LazyLock;

use tpchgen::distribution::Distributions;
use tpchgen::text::TextPool;
use workload::{Result, generate, query, register_colfmt, register_parquet, rows, run};

use crate::session;

/// The usual pool has 300 MB, which takes too long to make.
static TEXT: LazyLock<TextPool> =
    LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));

#[tokio::test(flavor = "multi_thread")]
async fn all_queries_have_the_answers_of_datafusions_own_reader() -> Result<()> {
    let (folder, ours, theirs) = (tempfile::tempdir()?, session(), session());
    generate(folder.path(), 0.01, 8192, &TEXT)?;
    register_colfmt(&ours, folder.path())?;
    register_parquet(&theirs, folder.path()).await?;
    for number in 1..=22 {
        // So few parts include none of this brand in that container.
        let query = query(number)?.replace("p_container = 'MED BOX'", "p_container like 'MED %'");
        let mut expected = rows(&run(&theirs, &query).await?)?;
        assert!(!expected.concat().is_empty(), "query {number} finds nothing");
        let mut found = rows(&run(&ours, &query).await?)?;
        // Rows that tie in the query's order may come either way round.
        expected.sort();
        found.sort();
        assert_eq!(found, expected, "query {number}");
    }
    Ok(())
}
