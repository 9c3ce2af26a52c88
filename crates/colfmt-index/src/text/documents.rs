//! The values of a column as documents, shared out among threads.

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::nesting::{list_item, value_type};
use colfmt_common::threads::map_parallel;
use colfmt_scan::selection::Selection;

use crate::column::IndexedColumn;

pub(super) const BATCH_ROWS: usize = 2048;
/// The text that one thread takes at a time.
pub(super) const SHARE_BYTES: usize = 2 << 20;
/// What a row counts for beside its text.
const ROW_BYTES: usize = 24;

/// Refuses a column that is neither of strings nor of lists of strings.
pub(super) fn check_is_text(column: &IndexedColumn) -> Result<()> {
    let found = column.field.data_type();
    match value_type(list_item(found).map_or(found, |item| item.data_type())).is_string() {
        true => Ok(()),
        false => Err(column.refuse(format_args!("text is strings or lists of them, not {found}"))),
    }
}

/// Also refuses JSON, of which Lance indexes the paths and values, and not the words.
pub(super) fn check_can_be_indexed(column: &IndexedColumn) -> Result<()> {
    if column.field.extension_type_name() == Some("arrow.json") {
        return Err(column.refuse("a full-text index is of plain strings, not of JSON"));
    }
    check_is_text(column)
}

/// One thread's documents in a round.
#[derive(Default)]
pub(super) struct Share {
    parts: Vec<(StringViewArray, Vec<u64>)>,
    bytes: usize,
}

impl Share {
    /// The documents that are not null, each with the number that it was added with.
    pub fn documents(&self) -> impl Iterator<Item = (u64, &str)> {
        let all = self.parts.iter().flat_map(|(texts, numbers)| numbers.iter().zip(texts));
        all.filter_map(|(&number, text)| Some((number, text?)))
    }
}

/// Cuts documents into shares of about equal bytes, and gives each worker one in every round.
pub(super) struct Rounds<W> {
    pub workers: Vec<W>,
    shares: Vec<Share>,
    share_bytes: usize,
}

impl<W: Send> Rounds<W> {
    pub fn new(workers: Vec<W>, share_bytes: usize) -> Self {
        Self { workers, shares: Vec::new(), share_bytes }
    }

    pub fn add(&mut self, values: &ArrayRef, numbers: &[u64]) -> Result<()> {
        let texts = to_texts(values)?;
        let mut start = 0;
        while start < texts.len() {
            let mut share =
                self.shares.pop_if(|last| last.bytes < self.share_bytes).unwrap_or_default();
            let mut end = start;
            while end < texts.len() && share.bytes < self.share_bytes {
                share.bytes += ROW_BYTES + texts.views()[end] as u32 as usize;
                end += 1;
            }
            share.parts.push((texts.slice(start, end - start), numbers[start..end].to_vec()));
            self.shares.push(share);
            start = end;
        }
        Ok(())
    }

    /// Whether there is a full share for every worker, or if it `is_last`, anything at all.
    pub fn is_due(&self, is_last: bool) -> bool {
        self.shares.len() > if is_last { 0 } else { self.workers.len() }
    }

    /// Does a round. The outcomes are in the order of the documents, and of the workers.
    pub fn run<T: Send>(
        &mut self,
        work: impl Fn(&mut W, Share) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        check_interrupt()?;
        let threads = self.workers.len().min(self.shares.len());
        let jobs = self.workers.iter_mut().zip(self.shares.drain(..threads)).collect();
        map_parallel(jobs, threads, |(worker, share)| work(worker, share))
    }
}

/// Has `workers` go through the documents in `rows`, which are numbered by their rows, and gives
/// `take` the outcomes in order.
pub(super) fn read_documents<W: Send, T: Send>(
    column: &IndexedColumn,
    rows: &Selection,
    workers: Vec<W>,
    work: impl Fn(&mut W, Share) -> Result<T> + Sync,
    mut take: impl FnMut(T),
) -> Result<()> {
    let mut batches = column.read(rows, BATCH_ROWS, workers.len())?;
    let mut rounds = Rounds::new(workers, SHARE_BYTES);
    let mut numbers = rows.ranges().flatten().map(|row| row as u64);
    loop {
        let values = batches.next().transpose()?;
        if let Some(values) = &values {
            rounds.add(values, &numbers.by_ref().take(values.len()).collect::<Vec<_>>())?;
        }
        while rounds.is_due(values.is_none()) {
            rounds.run(&work)?.into_iter().for_each(&mut take);
        }
        if values.is_none() {
            return Ok(());
        }
    }
}

/// The strings of a list are one document, with spaces between them, as they are in Lance.
fn to_texts(values: &ArrayRef) -> Result<StringViewArray> {
    if list_item(values.data_type()).is_none() {
        return Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone());
    }
    let lists = cast(values, &DataType::new_large_list(DataType::Utf8View, true))?;
    let mut texts = StringViewBuilder::with_capacity(lists.len());
    for list in lists.as_list::<i64>().iter() {
        let strings = list.iter().flat_map(|list| list.as_string_view().iter().flatten());
        let strings: Vec<_> = strings.skip_while(|text| text.is_empty()).collect();
        match list {
            Some(_) => texts.try_append_value(strings.join(" "))?,
            None => texts.append_null(),
        }
    }
    Ok(texts.finish())
}
