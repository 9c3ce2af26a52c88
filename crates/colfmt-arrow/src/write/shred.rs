//! Takes one leaf out of nested arrays, as levels and values.
//!
//! It works one field at a time, on all rows at once. Each row starts as one level of 0. A level
//! is *live* while it equals the deepest definition so far, and then stands for one element of the
//! array at hand. A nullable field raises the live levels that are valid; a list repeats each live
//! level for its items.
//!
//! ```text
//! [[1, null], null, []]   repetition   definition
//! rows                    0   0 0      0   0 0
//! the list is nullable    0   0 0      1   0 1
//! its items               0 1 0 0      2 2 0 1
//! an item is nullable     0 1 0 0      3 2 0 1     values: 1
//! ```

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::take::take;
use colfmt_common::lists::{Lists, Offsets};
use colfmt_common::{Error, Result};
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels::{extract_bits, raise_levels};
use colfmt_scan::selection::bits_of;

use super::column::Column;
use super::gather::gather;
use super::indirect::targets;
use super::live::Live;
use super::pending::RowBlock;
use super::schema::PathStep;
use super::values::Values;

/// The levels and values of some rows of one leaf.
#[derive(Default)]
pub struct Shredded {
    /// Empty unless the leaf is in a list.
    pub repetitions: Vec<u8>,
    pub definitions: Vec<u8>,
    pub values: Values,
    /// Where the levels of the batch at hand start.
    start: usize,
    /// The item counts of the live lists.
    lengths: Vec<usize>,
    parents: [Vec<u8>; 2],
}

/// The levels that the fields above have added.
#[derive(Clone, Copy, Default)]
struct Depth {
    definition: u8,
    repetition: u8,
}

impl Shredded {
    /// Replaces what it holds by `rows` of `column`.
    pub fn fill(&mut self, column: &Column, block: &RowBlock, rows: Range<usize>) -> Result<()> {
        self.repetitions.clear();
        self.definitions.clear();
        self.values.reset(column.leaf.physical_type);
        let steps = &column.leaf_path.steps;
        for (batch, rows) in block.batch_ranges(rows) {
            self.start = self.definitions.len();
            self.definitions.resize(self.start + rows.len(), 0);
            if column.leaf.max_repetition > 0 {
                self.repetitions.resize(self.definitions.len(), 0);
            }
            self.field(batch.column(steps[0].index), Live::all(rows), steps, Depth::default())?;
        }
        Ok(())
    }

    fn field(
        &mut self,
        array: &dyn Array,
        live: Live,
        steps: &[PathStep],
        depth: Depth,
    ) -> Result<()> {
        if let Some((values, indices)) = targets(array, live.range.clone())? {
            let live = Live { range: 0..indices.len(), mask: live.mask };
            return self.field(&take(values, &indices, None)?, live, steps, depth);
        }
        let live = self.drop_nulls(array, live, steps[0].nullable, depth.definition)?;
        let depth = Depth { definition: depth.definition + u8::from(steps[0].nullable), ..depth };
        let below = &steps[1..];
        if let Some(rows) = array.as_struct_opt() {
            return self.field(rows.column(below[0].index), live, below, depth);
        }
        let taken;
        let (items, live): (&dyn Array, _) = match Lists::of(array) {
            Some(Lists::Adjacent(items, offsets)) => (items, self.measure(&live, offsets)),
            Some(views) => {
                taken = self.take_items(views, &live)?;
                (&taken, Live::all(0..taken.len()))
            }
            None => return gather(array, &live, &mut self.values),
        };
        let depth = self.repeat(live.range.len(), depth);
        self.field(items, live, below, depth)
    }

    fn drop_nulls(
        &mut self,
        array: &dyn Array,
        live: Live,
        nullable: bool,
        level: u8,
    ) -> Result<Live> {
        let levels = &mut self.definitions[self.start..];
        let valid = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => nulls.inner().slice(live.range.start, live.range.len()),
            None if array.data_type().is_null() => BooleanBuffer::new_unset(live.range.len()),
            None => {
                if nullable {
                    levels.iter_mut().for_each(|own| *own += u8::from(*own == level));
                }
                return Ok(live);
            }
        };
        let mut extracted = Bitmap::default();
        let of_live = live.mask.as_ref().map_or(bits_of(&valid), |mask| {
            extract_bits(bits_of(&valid), bits_of(mask), &mut extracted);
            extracted.bits()
        });
        if nullable {
            raise_levels(levels, level, of_live);
        } else if colfmt_core::kernels::count_ones(of_live) < of_live.len() {
            return Err(Error::invalid("it holds a null, but the writer's schema says it cannot"));
        }
        let mask = live.mask.map_or_else(|| valid.clone(), |mask| &mask & &valid);
        Ok(Live { range: live.range, mask: Some(mask) })
    }

    /// Notes the lengths of the live lists, and returns their items.
    fn measure(&mut self, live: &Live, offsets: Offsets) -> Live {
        self.lengths.clear();
        let range = offsets.span(live.range.clone());
        let length = move |at: usize| offsets.span(at..at + 1).len();
        let Some(mask) = &live.mask else {
            self.lengths.extend(live.range.clone().map(length));
            return Live::all(range);
        };
        live.for_each(|at| self.lengths.push(length(at)));
        if self.lengths.iter().sum::<usize>() == range.len() {
            return Live::all(range);
        }
        let mut kept = BooleanBufferBuilder::new(range.len());
        live.range.clone().zip(mask).for_each(|(at, live)| kept.append_n(length(at), live));
        Live { range, mask: Some(kept.finish()) }
    }

    /// Notes the lengths of the live lists, and lines their items up.
    fn take_items(&mut self, lists: Lists, live: &Live) -> Result<ArrayRef> {
        self.lengths.clear();
        let mut indices = Vec::new();
        live.for_each(|at| {
            self.lengths.push(lists.span_of(at).len());
            indices.extend(lists.span_of(at).map(|item| item as u64));
        });
        Ok(take(lists.items(), &UInt64Array::from(indices), None)?)
    }

    /// Repeats each live level for the items of its list, of which there are at most `items`.
    fn repeat(&mut self, items: usize, above: Depth) -> Depth {
        let depth = Depth { definition: above.definition + 1, repetition: above.repetition + 1 };
        // Every level but the first of each list is the same, so only the first ones are written.
        let prefill = |levels: &mut Vec<u8>, parents: &mut Vec<u8>, level| {
            parents.clear();
            parents.extend_from_slice(&levels[self.start..]);
            levels.truncate(self.start);
            levels.resize(self.start + parents.len() + items, level);
        };
        let [parent_repetitions, parent_definitions] = &mut self.parents;
        prefill(&mut self.repetitions, parent_repetitions, depth.repetition);
        prefill(&mut self.definitions, parent_definitions, depth.definition);
        // Dead levels after the last list look at a length too, and ignore it.
        self.lengths.push(0);
        let (repetitions, definitions) = (&mut self.repetitions[..], &mut self.definitions[..]);
        let lengths = &self.lengths[..];
        let mut list = 0;
        let mut end = self.start;
        for (&repetition, &definition) in parent_repetitions.iter().zip(&*parent_definitions) {
            let live = usize::from(definition == above.definition);
            let length = lengths[list] * live;
            repetitions[end] = repetition;
            definitions[end] = definition + u8::from(length > 0);
            list += live;
            end += length.max(1);
        }
        self.repetitions.truncate(end);
        self.definitions.truncate(end);
        depth
    }
}
