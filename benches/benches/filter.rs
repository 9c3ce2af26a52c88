//! Filtered scans beside the parquet crate, with its row filter and its page index on. Each opens
//! the file and streams the matching rows on one thread.

use std::fs::File;
use std::path::Path;

use arrow_array::{Array, BooleanArray, Datum, RecordBatch, Scalar, StringArray};
use arrow_ord::cmp;
use arrow_schema::{ArrowError, DataType};
use colfmt::{Dataset, Filter};
use colfmt_benches::{Races, workloads};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowPredicate, ArrowPredicateFn, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
    RowFilter,
};
use parquet::file::metadata::PageIndexPolicy;

struct Query {
    name: &'static str,
    file: &'static str,
    /// All of them if there are none.
    columns: &'static [&'static str],
    /// Comparisons joined by AND. The parquet crate keeps their order, so it is the best one.
    filter: &'static str,
}

const fn all_columns(name: &'static str, file: &'static str, filter: &'static str) -> Query {
    Query { name, file, columns: &[], filter }
}

/// No filter is on a sorted column, where statistics would leave little to do.
const QUERIES: [Query; 9] = [
    all_columns("events_0.01%", "events_snappy", "user_id < 5"),
    all_columns("events_1%", "events_snappy", "user_id < 500"),
    all_columns("events_50%", "events_snappy", "user_id < 25000"),
    all_columns("lineitem_0.01%", "lineitem_snappy", "l_suppkey = 1"),
    all_columns("lineitem_1%", "lineitem_snappy", "l_suppkey < 101"),
    all_columns("lineitem_50%", "lineitem_snappy", "l_suppkey < 5001"),
    all_columns("needle", "events_snappy", "user_id = 777 AND country = 'KR'"),
    all_columns("strings", "lineitem_snappy", "l_shipmode = 'AIR' AND l_returnflag = 'R'"),
    Query {
        name: "q6",
        file: "lineitem_snappy",
        columns: &["l_extendedprice", "l_discount"],
        filter: "l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01' \
                 AND l_discount >= 0.05 AND l_discount < 0.08 AND l_quantity < 24",
    },
];

fn ours(path: &Path, query: &Query) -> usize {
    let filter = Filter::parse(query.filter).unwrap();
    let mut scan = Dataset::open(path).unwrap().scan().filter(filter).threads(1);
    if !query.columns.is_empty() {
        scan = scan.columns(query.columns.iter().copied());
    }
    scan.batches().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

/// The comparisons of one column as one predicate, so that the column is decoded once.
fn predicate(
    comparisons: &[Vec<&str>],
    data_type: &DataType,
    column: ProjectionMask,
) -> Box<dyn ArrowPredicate> {
    type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;
    let prepare = |words: &Vec<&str>| {
        let kernel: Kernel = match words[1] {
            "=" => cmp::eq,
            "<" => cmp::lt,
            _ => cmp::gt_eq,
        };
        let text = StringArray::from(vec![words[2].trim_matches('\'')]);
        (kernel, Scalar::new(arrow_cast::cast(&text, data_type).unwrap()))
    };
    let tests: Vec<_> = comparisons.iter().map(prepare).collect();
    Box::new(ArrowPredicateFn::new(column, move |batch: RecordBatch| {
        let outcomes =
            tests.iter().map(|(kernel, literal)| kernel(batch.column(0), literal).unwrap());
        let both = |a: BooleanArray, b: BooleanArray| {
            BooleanArray::new(a.values() & b.values(), a.nulls().cloned())
        };
        Ok(outcomes.reduce(both).unwrap())
    }))
}

fn theirs(path: &Path, query: &Query) -> usize {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let file = File::open(path).unwrap();
    let mut builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
    let comparisons: Vec<Vec<&str>> =
        query.filter.split(" AND ").map(|text| text.split(' ').collect()).collect();
    let predicates = comparisons.chunk_by(|a, b| a[0] == b[0]).map(|comparisons| {
        let name = comparisons[0][0];
        let data_type = builder.schema().field_with_name(name).unwrap().data_type();
        predicate(comparisons, data_type, ProjectionMask::columns(builder.parquet_schema(), [name]))
    });
    let filter = RowFilter::new(predicates.collect());
    if !query.columns.is_empty() {
        let mask = ProjectionMask::columns(builder.parquet_schema(), query.columns.iter().copied());
        builder = builder.with_projection(mask);
    }
    let batches = builder.with_row_filter(filter).with_batch_size(8192).build().unwrap();
    batches.map(|batch| batch.unwrap().num_rows()).sum()
}

fn main() {
    let mut races = Races::from_args();
    for workload in workloads() {
        for query in QUERIES.iter().filter(|query| query.file == workload.name) {
            races.run(
                "filter",
                query.name,
                &mut [
                    ("colfmt", &mut || ours(&workload.path, query)),
                    ("parquet", &mut || theirs(&workload.path, query)),
                ],
            );
        }
    }
    races.finish();
}
