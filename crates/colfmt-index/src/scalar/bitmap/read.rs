//! Finds rows in a bitmap or a label list index. Keys and bitmaps are kept in the session's cache.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Result, ensure};
use colfmt_expr::bound::{FilterNode, ItemTest};
use colfmt_lance::required;
use colfmt_scan::context::ScanContext;
use colfmt_scan::row_index::Answer;
use colfmt_scan::selection::Selection;

use super::id_set::IdSet;
use super::*;
use crate::file::IndexFile;
use crate::scalar::checksum::{Checksum, Checksums, parse_number};
use crate::scalar::cost::{Budget, TOO_MANY_ROWS, value_cost};
use crate::scalar::values::RawValues;
use crate::scalar::{Coverage, Files, Visitor};

/// Fetching and decoding a bitmap, beside its rows.
const BITMAP_COST: u64 = 200;
/// Before any bitmap is read, a key is taken to have at least one part in so many of an even share.
const SKEW: u64 = 8;
/// Bitmaps are read about so many bytes at a time.
const BATCH_BYTES: usize = 8 << 20;

pub(in crate::scalar) struct Bitmaps {
    pub file: IndexFile,
    checksums: Checksums,
    key_type: DataType,
    has_lists: bool,
}

struct Keys(ArrayRef);

impl Bitmaps {
    pub fn open(files: &Files, has_lists: bool) -> Result<Self> {
        let file = files.open(FILE, &[KEYS])?;
        file.check_type(BITMAPS, &DataType::Binary)?;
        let count = file.distinct_rows()? + 1 + usize::from(has_lists);
        let checksums = Checksums::read(&file, files, count)?;
        Ok(Self { file, checksums, key_type: files.key_type.clone(), has_lists })
    }

    pub fn is_trusted(&self) -> bool {
        self.checksums.exist()
    }

    /// Whether it tells null lists from empty ones, which the first version of the format does not.
    pub fn knows_null_lists(&self) -> bool {
        self.is_trusted() || self.file.metadata(NULL_LISTS_KEY).is_some()
    }

    pub fn look_up(
        &self,
        test: &FilterNode,
        budget: &Budget,
        coverage: &Coverage,
        context: &Arc<ScanContext>,
    ) -> Result<Answer> {
        let item_test = if let FilterNode::Computed(it) = test { it.item_test() } else { None };
        if self.has_lists && item_test.is_none() {
            return Ok(Answer::PassedOver("it serves only tests for items that are constants"));
        }
        if !budget.allows(self.file.reader.rows() as u64 * value_cost(&self.key_type), 0) {
            return Ok(Answer::PassedOver("testing all its keys takes longer than the column"));
        }
        let search = Search { bitmaps: self, budget, coverage, context };
        let found = self.file.placed(|| {
            let keys = &self.keys(context)?.0;
            match &item_test {
                Some(test) => search.lists(test, keys),
                None if keys.is_empty() => search.rows(&[], 1),
                None => {
                    let passed = test.test_values(keys)?;
                    search.rows(&Vec::from_iter(passed.set_indices().map(|key| (key, 0))), 1)
                }
            }
        })?;
        Ok(found.map_or(TOO_MANY_ROWS, |rows| budget.answer(rows)))
    }

    /// For a label list, the null key stands for null lists, and null items are left out.
    pub fn visit(&self, visitor: &mut Visitor, context: &Arc<ScanContext>) -> Result<()> {
        self.file.placed(|| {
            let keys = RawValues::of(&with_canonical_floats(self.keys(context)?.0.clone()))?;
            self.for_each(0..self.file.reader.rows(), context, |key, ids| match keys.get(key) {
                None if self.has_lists => Ok(()),
                value => visitor(value, &mut ids.iter()),
            })?;
            let nulls = self.null_lists(context)?.filter(|nulls| nulls.count() > 0);
            nulls.map_or(Ok(()), |nulls| visitor(None, &mut nulls.iter()))
        })
    }

    fn keys(&self, context: &Arc<ScanContext>) -> Result<Arc<Keys>> {
        let input = self.file.reader.input();
        if let Some(known) = input.get_cached(0) {
            return Ok(known);
        }
        let columns = self.file.read_whole(&[KEYS], context)?;
        self.checksums.check(self.file.reader.rows(), || Checksum::of(&columns))?;
        let keys = Arc::new(Keys(columns[0].clone()));
        input.put_cached(0, keys.clone(), keys.0.get_array_memory_size());
        Ok(keys)
    }

    fn null_lists(&self, context: &ScanContext) -> Result<Option<IdSet>> {
        if !self.has_lists || !self.knows_null_lists() {
            return Ok(None);
        }
        let number = self.file.metadata(NULL_LISTS_KEY).and_then(parse_number);
        let number = required(number, "the number of the null lists' buffer")?;
        let bytes = self.file.reader.global_buffer(number, &context.traffic.metadata)?;
        self.decode(self.file.reader.rows() + 1, &bytes).map(Some)
    }

    fn decode(&self, number: usize, bytes: &[u8]) -> Result<IdSet> {
        self.checksums.check(number, || Ok(crc32fast::hash(bytes)))?;
        IdSet::decode(bytes)
    }

    /// Those bitmaps of the ascending `keys` that are not cached are read together.
    fn for_each(
        &self,
        keys: impl Iterator<Item = usize>,
        context: &Arc<ScanContext>,
        mut take: impl FnMut(usize, Arc<IdSet>) -> Result<()>,
    ) -> Result<()> {
        let input = self.file.reader.input();
        let mut missing = Vec::new();
        for key in keys {
            match input.get_cached(key as u64) {
                Some(ids) => take(key, ids)?,
                None => missing.push(key),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let rows = Selection::from_rows(self.file.reader.rows(), missing.iter().copied());
        let mut reader = self.file.readers(&[BITMAPS], 0, &rows, context)?.remove(0);
        let mut missing = missing.into_iter();
        while missing.len() > 0 {
            check_interrupt()?;
            let stored = reader.read_within(missing.len(), BATCH_BYTES)?.array;
            ensure!(stored.null_count() == 0, "a key has no bitmap");
            for (bytes, key) in stored.as_binary::<i32>().iter().flatten().zip(&mut missing) {
                let ids = Arc::new(self.decode(key, bytes)?);
                // Small parts take more room in memory than in the file.
                input.put_cached(key as u64, ids.clone(), 2 * bytes.len());
                take(key, ids)?;
            }
        }
        Ok(())
    }
}

/// One look-up. Its steps give `None` if they would cost too much.
struct Search<'a> {
    bitmaps: &'a Bitmaps,
    budget: &'a Budget,
    coverage: &'a Coverage,
    context: &'a Arc<ScanContext>,
}

impl Search<'_> {
    /// The rows that have a key of each of so many `groups`. `keys` ascend, each with its group.
    fn rows(&self, keys: &[(usize, usize)], groups: usize) -> Result<Option<Selection>> {
        let Self { bitmaps, budget, coverage, context } = *self;
        let share = (coverage.rows.count() / bitmaps.file.reader.rows().max(1)) as u64;
        if !budget.allows(keys.len() as u64 * BITMAP_COST, keys.len() as u64 * share / SKEW) {
            return Ok(None);
        }
        let mut sets = vec![Vec::new(); groups];
        bitmaps.for_each(keys.iter().map(|key| key.0), context, |key, ids| {
            sets[keys[keys.partition_point(|other| other.0 < key)].1].push(ids);
            Ok(())
        })?;
        let count = |sets: &[Arc<IdSet>]| sets.iter().map(|ids| ids.count()).sum::<u64>();
        if !budget.allows(0, sets.iter().map(|group| count(group)).sum()) {
            return Ok(None);
        }
        let mut rows = coverage.rows.clone();
        for group in &sets {
            let ids = group.iter().flat_map(|ids| ids.groups());
            rows = rows.intersect(&coverage.ids.selection(count(group) as usize, ids)?);
        }
        Ok(Some(rows))
    }

    fn lists(&self, test: &ItemTest, keys: &ArrayRef) -> Result<Option<Selection>> {
        let Coverage { rows: covered, ids } = self.coverage;
        let Some(passing) = self.rows(&test.find(keys)?, test.groups())? else { return Ok(None) };
        // Only a test for no items at all is passed by a list that has none.
        if !test.matches_failing && !test.matches_null && test.groups() > 0 {
            return Ok(Some(passing).filter(|_| test.matches_passing));
        }
        let Some(nulls) = self.bitmaps.null_lists(self.context)? else { return Ok(None) };
        if !self.budget.allows(0, nulls.count()) {
            return Ok(None);
        }
        let nulls = ids.selection(nulls.count() as usize, nulls.groups())?;
        let lists = covered.intersect(&nulls.complement());
        let kinds = [
            (test.matches_passing, lists.intersect(&passing)),
            (test.matches_failing, lists.intersect(&passing.complement())),
            (test.matches_null, nulls),
        ];
        let matching = kinds.into_iter().filter(|kind| kind.0).map(|kind| kind.1);
        Ok(matching.reduce(|all, more| all.union(&more)))
    }
}
