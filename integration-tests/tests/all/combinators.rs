//! A Parquet file behind the fragment combinators, as a table would put it there.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use arrow_schema::Field;
use bytes::Bytes;
use colfmt::scan::{Metrics, PruningStage};
use colfmt_scan::compose::{WithDeletions, Zipped, with_constants};
use colfmt_scan::fragment::Fragment;
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use colfmt_table::open::{OpenSettings, Opener};

use crate::shards::*;

const ROWS: usize = 6000;

fn open(file: Bytes) -> Arc<dyn Fragment> {
    Opener::new(OpenSettings::default()).in_memory(file).unwrap().fragment
}

/// `id` and `text`, `twice` from a second file, the constant `lang`, and the odd rows deleted.
fn scan(filter: &str) -> (Vec<i64>, Metrics) {
    let twice: ArrayRef = Arc::new(Int64Array::from_iter_values((0..ROWS as i64).map(|id| 2 * id)));
    let twice = arrow_array::RecordBatch::try_from_iter([("twice", twice)]).unwrap();
    let zipped =
        Zipped::new(open(numbered(0..ROWS as i64, 2000)), vec![open(parquet(&twice, 2000))]);
    let lang: ArrayRef = Arc::new(StringArray::from(vec!["en"]));
    let constants = vec![(Arc::new(Field::new("lang", lang.data_type().clone(), true)), lang)];
    let fragment = Arc::new(WithDeletions {
        stored: with_constants(Arc::new(zipped), &constants),
        live_rows: ROWS / 2,
        read_live: || Ok(Selection::from_rows(ROWS, (0..ROWS).step_by(2))),
    });
    let schema = fragment.schema().clone();
    let entry = FragmentEntry { constants, ..FragmentEntry::new(fragment, Origin::Other) };
    let snapshot = Snapshot::new("zipped".into(), schema, vec![entry], Default::default()).unwrap();
    let options = ScanOptions { filter: Some(filter.parse().unwrap()), ..ScanOptions::default() };
    let plan = Plan::new(&Arc::new(snapshot), &options).unwrap();
    let context = plan.context();
    (ids_of(plan.batches(&context).unwrap()), context.metrics())
}

#[test]
fn statistics_and_page_indexes_prune_through_every_combinator() {
    for filter in ["id BETWEEN 2100 AND 2104 AND lang = 'en'", "twice BETWEEN 4200 AND 4208"] {
        let (ids, metrics) = scan(filter);
        assert_eq!(ids, [2100, 2102, 2104]);
        // Of the live rows: two row groups of three, and then three pages of four.
        assert_eq!(metrics.rows_pruned(PruningStage::Statistics), 2000, "{filter}");
        assert_eq!(metrics.rows_pruned(PruningStage::PageIndex), 750, "{filter}");
    }
}

#[test]
fn a_constant_rules_out_the_whole_fragment() {
    let (ids, metrics) = scan("lang = 'fr'");
    assert_eq!((ids.len(), metrics.files_pruned(), metrics.bytes_read()), (0, 1, 0));
}
