//! Reads the columns of one conjunct, and tests their values.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_expr::bound::{DictionaryCache, FilterNode, Operand, Origin};
use foldhash::HashMap;

use crate::batches::ColumnBatches;
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Part, Purpose};
use crate::selection::Selection;

/// The values of one step stay in the second-level cache, unless they are long.
const STEP_ROWS: u64 = 8192;
const MAX_STEP_BYTES: u64 = 64 << 20;
/// Row groups of the usual sizes keep a thread each busy. A larger one is shared out in such pieces.
const MIN_SHARED_ROWS: usize = 1 << 20;

/// A conjunct, and what has to be read of a part for it.
pub(super) struct ConjunctReader<'a> {
    node: &'a FilterNode,
    part: &'a Arc<dyn Part>,
    operands: Vec<&'a Operand>,
    requests: Vec<ColumnRequest>,
}

impl<'a> ConjunctReader<'a> {
    /// `again` tells whether an operand will be read once more.
    pub fn new(
        node: &'a FilterNode,
        part: &'a Arc<dyn Part>,
        again: impl Fn(&Operand) -> bool,
    ) -> Self {
        let requests = node.operands().into_iter().filter_map(|operand| {
            let Origin::Stored { positions, pruned, .. } = operand.origin() else { return None };
            let purpose = Purpose::Test { again: again(operand) };
            Some((
                &**operand,
                ColumnRequest { index: positions[0], field: pruned.clone(), purpose },
            ))
        });
        let (operands, requests) = requests.unzip();
        Self { node, part, operands, requests }
    }

    pub fn cost(&self) -> f64 {
        self.requests.iter().map(|request| self.part.test_cost(request) as f64).sum()
    }

    /// As [`Self::run`] without a limit, on as many of the scan's threads as the rows deserve.
    pub fn run_shared(&self, rows: &Selection, context: &ScanContext) -> Result<Selection> {
        let pieces = (rows.count() / MIN_SHARED_ROWS).min(context.threads());
        let can_start_inside = |request| self.part.starting_points(request) >= pieces as u64;
        if pieces < 2 || !self.requests.iter().all(can_start_inside) {
            return self.run(rows, None, context);
        }
        let length = rows.count().div_ceil(pieces);
        let run = |piece: usize| {
            self.run(&rows.window(piece * length..(piece + 1) * length), None, context)
        };
        Ok(Selection::concat(&map_parallel((0..pieces).collect(), pieces, run)?))
    }

    /// Which of the selected `rows` pass, out of those that were tested before `limit` was met.
    pub fn run(
        &self,
        rows: &Selection,
        mut limit: Option<usize>,
        context: &ScanContext,
    ) -> Result<Selection> {
        let bytes = self.requests.iter().map(|request| self.part.decoded_bytes(request));
        let row_bytes = bytes.fold(0, u64::saturating_add) / rows.total() as u64;
        let step = (MAX_STEP_BYTES / row_bytes.max(1)).clamp(1, STEP_ROWS) as usize;
        // A test of only constants is here if it fails, which it must if a row comes to it.
        let columns = match self.requests[..] {
            [] => Vec::new(),
            _ => ColumnBatches::plan(self.part, &self.requests, rows)?,
        };
        let mut columns =
            AlignedColumns(columns.into_iter().map(|column| (column, None)).collect());
        let _turn = context.turn();
        // The number of rows is only a claim until they have been read.
        let mut passed = BooleanBufferBuilder::new(rows.count().min(1 << 23));
        let mut cache = DictionaryCache::default();
        let addresses = self.operands.iter().map(|&operand| std::ptr::from_ref(operand));
        let positions: HashMap<_, usize> = addresses.zip(0..).collect();
        while passed.len() < rows.count() && limit != Some(0) {
            let (arrays, length) = columns.read(step.min(rows.count() - passed.len()))?;
            let values_of = |operand: &Operand| {
                // For each condition, since a filter may have thousands.
                check_interrupt()?;
                let position = positions.get(&std::ptr::from_ref(operand));
                let array = position.and_then(|&position| arrays.get(position));
                Ok(operand.values_in(array.ok_or_else(|| Error::invalid("a column was not read"))?))
            };
            let bits = self.node.test(&BooleanBuffer::new_set(length), &values_of, &mut cache)?;
            limit = limit.map(|wanted| wanted.saturating_sub(bits.count_set_bits()));
            passed.append_buffer(&bits);
        }
        Ok(Selection::from_mask(passed.finish()))
    }
}

/// Columns that are read side by side, each with what it has read beyond the others.
struct AlignedColumns(Vec<(ColumnBatches, Option<ArrayRef>)>);

impl AlignedColumns {
    /// At most `max_rows` rows of each column, and how many that is.
    fn read(&mut self, max_rows: usize) -> Result<(Vec<ArrayRef>, usize)> {
        let next = |(column, ahead): &mut (ColumnBatches, Option<ArrayRef>)| {
            ahead.take().map_or_else(|| column.read(max_rows), Ok)
        };
        let mut arrays = self.0.iter_mut().map(next).collect::<Result<Vec<_>>>()?;
        let rows = arrays.iter().map(|array| array.len()).fold(max_rows, usize::min);
        for (array, (_, ahead)) in arrays.iter_mut().zip(&mut self.0) {
            if array.len() > rows {
                *ahead = Some(array.slice(rows, array.len() - rows));
                *array = array.slice(0, rows);
            }
        }
        Ok((arrays, rows))
    }
}
