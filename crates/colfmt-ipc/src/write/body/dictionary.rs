//! Which entries of each dictionary are sent, and when.
//!
//! Declared categories are sent whole. Of any other dictionary only the entries that rows use are,
//! since the rest may be those of rows that a filter or a delete has removed. Keys are translated
//! where that moves an entry.
//!
//! A stream replaces its dictionary when a batch needs an entry that it lacks. A file has one
//! dictionary a field, which is collected, and written after the last batch.

use std::slice;

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, PrimitiveArray, UInt64Array, downcast_integer_array,
    make_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Schema};
use colfmt_common::categories::Categoricals;
use colfmt_common::keys::key_capacity;
use colfmt_common::nesting::children;
use colfmt_common::{Error, ErrorKind, Result};
use foldhash::HashMap;

use super::blank::is_visible;
use super::{Body, BodyBuilder, Visible};
use crate::Format;
use crate::types::count_dictionaries;

const UNSENT: usize = usize::MAX;
/// A stream keeps so many entries for later batches, or as many as a batch has rows.
const MIN_KEPT_ENTRIES: usize = 1024;

/// A dictionary message.
pub struct DictionaryMessage {
    pub id: usize,
    pub rows: usize,
    pub body: Body,
}

pub struct Dictionaries {
    format: Format,
    by_id: Vec<Dictionary>,
    updates: Vec<DictionaryMessage>,
}

#[derive(Default)]
struct Dictionary {
    is_declared: bool,
    source: Option<SourceDictionary>,
    /// Whether a key under a null parent, which is sent as 0, has to point to something.
    needs_entry: bool,
    /// A file's entries so far.
    pieces: Vec<ArrayRef>,
    len: usize,
    /// Made when a file's source first changes.
    value_index: Option<DictionaryIndex>,
}

/// The last batch's dictionary. Holding it keeps its addresses from being used again.
struct SourceDictionary {
    values: ArrayRef,
    /// For each entry, its key in the output.
    positions: Vec<usize>,
    /// The entries that have one, in the order in which they got it.
    sent: Vec<usize>,
    is_moved: bool,
}

impl Dictionaries {
    pub fn new(schema: &Schema, format: Format) -> Self {
        fn visit(
            field: &Field,
            is_top_level: bool,
            declared: &Categoricals,
            all: &mut Vec<Dictionary>,
        ) {
            children(field.data_type()).into_iter().for_each(|f| visit(f, false, declared, all));
            if let DataType::Dictionary(..) = field.data_type() {
                let is_declared = declared.includes(field, is_top_level);
                all.push(Dictionary { is_declared, ..Dictionary::default() });
            }
        }
        let declared = Categoricals::of(schema);
        let mut by_id = Vec::new();
        schema.fields().iter().for_each(|field| visit(field, true, &declared, &mut by_id));
        Self { format, by_id, updates: Vec::new() }
    }

    /// The messages that must go before a stream's batch.
    pub fn take_updates(&mut self) -> Vec<DictionaryMessage> {
        std::mem::take(&mut self.updates)
    }

    /// The messages that end a file.
    pub fn finish(&mut self) -> Result<Vec<DictionaryMessage>> {
        // Sending a dictionary adds to those inside it, whose ids are lower.
        for id in (0..self.by_id.len()).rev() {
            let Dictionary { source: Some(source), pieces, .. } = &self.by_id[id] else { continue };
            let values = match &pieces[..] {
                [] => source.values.slice(0, 0),
                _ => concat(pieces)?,
            };
            self.send(id, values)?;
        }
        Ok(self.take_updates().into_iter().rev().collect())
    }

    /// Notes what must be sent of the array's dictionary, and returns the keys to send.
    pub fn keys(
        &mut self,
        id: usize,
        array: &dyn AnyDictionaryArray,
        visible: Visible,
    ) -> Result<ArrayRef> {
        let keys = array.keys();
        downcast_integer_array! {
            keys => self.typed_keys(id, keys, array.values(), visible),
            other => Err(Error::invalid(format_args!("{other} is no type for keys"))),
        }
    }

    fn typed_keys<K: ArrowDictionaryKeyType>(
        &mut self,
        id: usize,
        keys: &PrimitiveArray<K>,
        values: &ArrayRef,
        visible: Visible,
    ) -> Result<ArrayRef> {
        let dictionary = &mut self.by_id[id];
        let is_first = dictionary.source.is_none();
        let is_same = |known: &SourceDictionary| known.values.to_data().ptr_eq(&values.to_data());
        let known = dictionary.source.take().filter(is_same);
        let is_new = known.is_none();
        let mut source = known.unwrap_or_else(|| SourceDictionary::new(values));
        let mut added = source.mark_used(keys, visible, dictionary.is_declared);
        let needs_entry = source.sent.is_empty() && keys.null_count() < keys.len();
        let mut update = None;
        if self.format == Format::File {
            dictionary.needs_entry |= needs_entry;
            dictionary.collect(&mut source, added, is_new && !is_first)?;
            check_keys_reach(keys.data_type(), dictionary.len)?;
        } else if is_new || added > 0 || needs_entry {
            // Sending ever more entries with every batch would take quadratic time.
            if added < source.sent.len() && source.sent.len() > keys.len().max(MIN_KEPT_ENTRIES) {
                source.clear_sent();
                added = source.mark_used(keys, visible, false);
            }
            dictionary.needs_entry = needs_entry;
            source.assign_keys(added, source.sent.len() - added..);
            update = Some(select(values, &source.sent)?);
        }
        let keys = match source.is_moved {
            true => translate(keys, &source.positions),
            false => make_array(keys.to_data()),
        };
        dictionary.source = Some(source);
        update.map_or(Ok(()), |values| self.send(id, values))?;
        Ok(keys)
    }

    fn send(&mut self, id: usize, mut values: ArrayRef) -> Result<()> {
        let mut visible = None;
        if let Dictionary { source: Some(source), needs_entry: true, .. } = &self.by_id[id]
            && values.is_empty()
            && !source.values.is_empty()
        {
            (values, visible) = (source.values.slice(0, 1), Some(NullBuffer::new_null(1)));
        }
        let mut builder = BodyBuilder::new(self, id - count_dictionaries(values.data_type()));
        builder.array(&values, visible.as_ref())?;
        let body = builder.finish();
        self.updates.push(DictionaryMessage { id, rows: values.len(), body });
        Ok(())
    }
}

impl Dictionary {
    /// Adds to a file's dictionary those that it lacks of the source's last `added` entries.
    fn collect(
        &mut self,
        source: &mut SourceDictionary,
        added: usize,
        has_changed: bool,
    ) -> Result<()> {
        if has_changed && self.value_index.is_none() && !self.pieces.is_empty() {
            self.value_index = Some(DictionaryIndex::new(&concat(&self.pieces)?)?);
        }
        if added == 0 {
            return Ok(());
        }
        let mut piece = select(&source.values, &source.sent[source.sent.len() - added..])?;
        if let Some(value_index) = &mut self.value_index {
            let (positions, new) = value_index.add(&piece)?;
            source.assign_keys(added, positions);
            piece = arrow_select::take::take(&piece, &new, None)?;
        } else {
            source.assign_keys(added, self.len..);
        }
        self.len += piece.len();
        self.pieces.extend((!piece.is_empty()).then_some(piece));
        Ok(())
    }
}

impl SourceDictionary {
    fn new(values: &ArrayRef) -> Self {
        let positions = vec![UNSENT; values.len()];
        Self { values: values.clone(), positions, sent: Vec::new(), is_moved: false }
    }

    /// Appends to `sent` the entries that `keys` are the first to use, or `all`, and counts them.
    fn mark_used<K: ArrowDictionaryKeyType>(
        &mut self,
        keys: &PrimitiveArray<K>,
        visible: Visible,
        all: bool,
    ) -> usize {
        let before = self.sent.len();
        if all || before == self.positions.len() {
            self.sent.extend(before..self.positions.len());
            return self.sent.len() - before;
        }
        for (slot, key) in keys.values().iter().enumerate() {
            if let Some(position @ &mut UNSENT) = self.positions.get_mut(key.as_usize())
                && is_visible(visible, slot)
            {
                *position = 0;
                self.sent.push(key.as_usize());
            }
        }
        self.sent[before..].sort_unstable();
        self.sent.len() - before
    }

    /// Gives the last `added` entries their keys.
    fn assign_keys(&mut self, added: usize, positions: impl IntoIterator<Item = usize>) {
        for (&entry, position) in self.sent[self.sent.len() - added..].iter().zip(positions) {
            self.positions[entry] = position;
            self.is_moved |= entry != position;
        }
    }

    fn clear_sent(&mut self) {
        self.sent.drain(..).for_each(|entry| self.positions[entry] = UNSENT);
        self.is_moved = false;
    }
}

/// Those `entries`, without a copy if they are neighbours.
fn select(values: &ArrayRef, entries: &[usize]) -> Result<ArrayRef> {
    if entries.array_windows().all(|[a, b]| a + 1 == *b) {
        return Ok(values.slice(entries.first().copied().unwrap_or(0), entries.len()));
    }
    let entries = UInt64Array::from_iter_values(entries.iter().map(|&entry| entry as u64));
    Ok(arrow_select::take::take(values, &entries, None)?)
}

fn concat(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
    arrow_select::concat::concat(&pieces).map_err(|error| {
        let advice = "an IPC file has one dictionary a column, so use a stream";
        let message = format_args!("the dictionaries do not fit one ({error}); {advice}");
        Error::new(ErrorKind::Limit, message)
    })
}

/// The values of a file's dictionary so far, found by their bytes in Arrow's row format.
struct DictionaryIndex {
    converter: RowConverter,
    positions: HashMap<Box<[u8]>, usize>,
    len: usize,
}

impl DictionaryIndex {
    fn new(first: &ArrayRef) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(first.data_type().clone())])?;
        let mut positions = HashMap::default();
        for (position, row) in converter.convert_columns(slice::from_ref(first))?.iter().enumerate()
        {
            positions.entry(row.data().into()).or_insert(position);
        }
        Ok(Self { converter, positions, len: first.len() })
    }

    /// Returns the position of each of `values`, and which of them were new.
    fn add(&mut self, values: &ArrayRef) -> Result<(Vec<usize>, UInt64Array)> {
        let rows = self.converter.convert_columns(slice::from_ref(values))?;
        let mut added = Vec::new();
        let positions = rows.iter().zip(0..).map(|(row, index)| {
            self.positions.get(row.data()).copied().unwrap_or_else(|| {
                self.positions.insert(row.data().into(), self.len);
                added.push(index);
                self.len += 1;
                self.len - 1
            })
        });
        Ok((positions.collect(), added.into()))
    }
}

fn check_keys_reach(keys: &DataType, values: usize) -> Result<()> {
    if values > key_capacity(keys) {
        let message = format_args!(
            "the batches' dictionaries hold {values} values together, more than {keys} keys can \
             tell apart; an IPC file has one dictionary a column, so use wider keys or a stream"
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

fn translate<K: ArrowDictionaryKeyType>(keys: &PrimitiveArray<K>, positions: &[usize]) -> ArrayRef {
    // The key of a null may be anything.
    let position = |key: K::Native| positions.get(key.as_usize()).copied().unwrap_or(0);
    std::sync::Arc::new(keys.unary::<_, K>(|key| K::Native::usize_as(position(key))))
}
