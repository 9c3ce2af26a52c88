//! Runs a query over a file, folder or glob, which it knows as the table `t`.
//!
//! ```text
//! cargo run -p colfmt-datafusion --example sql -- crates/colfmt/samples/shards \
//!     "SELECT lang, count(*) FROM t GROUP BY lang"
//! ```

use std::sync::Arc;

use colfmt::Dataset;
use colfmt_datafusion::DatasetTable;
use datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, query] = &arguments[..] else { return Err("usage: sql PATH QUERY".into()) };

    let context = SessionContext::new();
    let dataset = Dataset::open_async(path.as_str()).await?;
    context.register_table("t", Arc::new(DatasetTable::new(dataset)?))?;
    context.sql(query).await?.show().await?;
    Ok(())
}
