//! TPC-H's tables and queries, for the test and the benchmark.

use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use colfmt::Dataset;
use colfmt_datafusion::DatasetTable;
use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TABLES: [&str; 8] =
    ["nation", "region", "part", "supplier", "partsupp", "customer", "orders", "lineitem"];

/// For each query, the parameters of the specification's validation run and any limit on its rows.
const QUERIES: [(&[&str], Option<usize>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY", "0.0001"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

/// Writes each table to `folder` as one Snappy file. Comments are cut from `text`.
pub fn generate(
    folder: &Path,
    scale: f64,
    group_rows: usize,
    text: &'static TextPool,
) -> Result<()> {
    let words = Distributions::static_default();
    macro_rules! table {
        ($batches:ident, $rows:ident $(, $argument:expr)*) => {
            Box::new($batches::new($rows::new_with_distributions_and_text_pool(
                $($argument,)* words, text,
            )))
        };
    }
    let tables: [Box<dyn RecordBatchReader>; 8] = [
        table!(NationArrow, NationGenerator),
        table!(RegionArrow, RegionGenerator),
        table!(PartArrow, PartGenerator, scale, 1, 1),
        table!(SupplierArrow, SupplierGenerator, scale, 1, 1),
        Box::new(PartSuppArrow::new(PartSuppGenerator::new_with_text_pool(scale, 1, 1, text))),
        table!(CustomerArrow, CustomerGenerator, scale, 1, 1),
        table!(OrderArrow, OrderGenerator, scale, 1, 1),
        table!(LineItemArrow, LineItemGenerator, scale, 1, 1),
    ];
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(group_rows))
        .build();
    for (name, batches) in TABLES.into_iter().zip(tables) {
        let file = File::create(folder.join(format!("{name}.parquet")))?;
        let mut writer = ArrowWriter::try_new(file, batches.schema(), Some(properties.clone()))?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        writer.close()?;
    }
    Ok(())
}

pub fn register_colfmt(context: &SessionContext, folder: &Path) -> Result<()> {
    for name in TABLES {
        let dataset = Dataset::open(folder.join(format!("{name}.parquet")))?;
        context.register_table(name, Arc::new(DatasetTable::new(dataset)?))?;
    }
    Ok(())
}

pub async fn register_parquet(context: &SessionContext, folder: &Path) -> Result<()> {
    for name in TABLES {
        let path = folder.join(format!("{name}.parquet"));
        context.register_parquet(name, path.to_string_lossy(), ParquetReadOptions::new()).await?;
    }
    Ok(())
}

/// The text of query 1 to 22.
pub fn query(number: usize) -> Result<String> {
    let template = tpchgen::q_and_a::queries::query(number as i32).ok_or("no such query")?;
    let (parameters, limit) = QUERIES[number - 1];
    // DataFusion's intervals take no precision.
    let mut text = template.replace("day (3)", "day").replace(":s", "0");
    for (index, value) in parameters.iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    Ok(match limit {
        Some(rows) => text.replace(';', &format!(" limit {rows};")),
        None => text,
    })
}

/// Runs each statement, and gives all their rows.
pub async fn run(context: &SessionContext, query: &str) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for statement in query.split(';').filter(|statement| !statement.trim().is_empty()) {
        batches.extend(context.sql(statement).await?.collect().await?);
    }
    Ok(batches)
}

/// Each row as text, with `|` between its values.
pub fn rows(batches: &[RecordBatch]) -> Result<Vec<String>> {
    let row = |batch: &RecordBatch, row| {
        let values = batch.columns().iter().map(|column| Ok(array_value_to_string(column, row)?));
        Ok(values.collect::<Result<Vec<_>>>()?.join("|"))
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))).collect()
}
