//! Encodes values, one row after the other.

use std::sync::Arc;

use arrow_array::StructArray;
use arrow_array::builder::BinaryBuilder;
use arrow_buffer::NullBufferBuilder;
use colfmt_common::decoded::check_decoded;
use colfmt_common::names::shortened;
use colfmt_common::{Error, Result};
use foldhash::HashMap;

use crate::decode::{
    ARRAY, Metadata, OBJECT, PRIMITIVE, SHORT_STRING, VERSION, Value, check_depth, check_size,
    trimmed,
};
use crate::field::storage;
use crate::scalar::{BINARY_ID, FALSE_ID, Kind, NULL_ID, STRING_ID, Scalar, TRUE_ID};

/// Going through so many names is quicker than indexing them.
const FEW_NAMES: usize = 32;
const MAX_SHORT_STRING: usize = 63;

/// The dictionary of the row that is being encoded.
#[derive(Default)]
struct Names {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Of the first `indexed` names.
    index: HashMap<Box<[u8]>, usize>,
    indexed: usize,
    /// The metadata that the first `adopted` names come from, if any.
    source: Vec<u8>,
    adopted: usize,
}

impl Names {
    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.source.clear();
        self.index = HashMap::default();
        self.indexed = 0;
    }

    fn is_as_adopted(&self) -> bool {
        !self.source.is_empty() && self.adopted == self.ends.len()
    }

    fn adopt(&mut self, source: &[u8]) -> Result<()> {
        if self.is_as_adopted() && self.source == source {
            return Ok(());
        }
        self.clear();
        let metadata = Metadata::parse(source)?;
        for id in 0..metadata.len {
            self.push(metadata.name_bytes(id)?);
        }
        self.source.extend_from_slice(source);
        self.adopted = metadata.len;
        Ok(())
    }

    fn get(&self, id: usize) -> &[u8] {
        &self.bytes[id.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[id]]
    }

    fn push(&mut self, name: &[u8]) -> usize {
        self.bytes.extend_from_slice(name);
        self.ends.push(self.bytes.len());
        self.ends.len() - 1
    }

    fn id(&mut self, name: &[u8]) -> usize {
        let known = if self.ends.len() <= FEW_NAMES {
            (0..self.ends.len()).find(|&id| self.get(id) == name)
        } else {
            for id in std::mem::replace(&mut self.indexed, self.ends.len())..self.ends.len() {
                self.index.insert(self.get(id).into(), id);
            }
            self.index.get(name).copied()
        };
        known.unwrap_or_else(|| self.push(name))
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        // An empty dictionary may have come without its offset, which some readers need.
        if self.is_as_adopted() && self.adopted > 0 {
            return out.extend_from_slice(&self.source);
        }
        let width = width_of(self.bytes.len().max(self.ends.len()));
        out.push(VERSION | (width - 1) << 6);
        for &number in [self.ends.len(), 0].iter().chain(&self.ends) {
            push_number(number, width, out);
        }
        out.extend_from_slice(&self.bytes);
    }
}

fn width_of(number: usize) -> u8 {
    (number.max(1).ilog2() / 8 + 1).min(4) as u8
}

fn push_number(number: usize, width: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes()[..width.into()]);
}

/// A value within an object or an array that is still open.
struct Entry {
    id: usize,
    start: usize,
}

/// Makes a column of Variants that are not shredded. After an error it is of no further use.
pub struct Builder {
    names: Names,
    value: Vec<u8>,
    entries: Vec<Entry>,
    depth: usize,
    scratch: Vec<u8>,
    columns: [BinaryBuilder; 2],
    nulls: NullBufferBuilder,
    max_bytes: usize,
}

impl Default for Builder {
    fn default() -> Self {
        Self::with_limit(usize::MAX)
    }
}

impl Builder {
    /// One whose rows together may take so many bytes.
    pub(crate) fn with_limit(max_bytes: usize) -> Self {
        Self {
            names: Names::default(),
            value: Vec::new(),
            entries: Vec::new(),
            depth: 0,
            scratch: Vec::new(),
            columns: [(); 2].map(|()| BinaryBuilder::new()),
            nulls: NullBufferBuilder::new(0),
            max_bytes: max_bytes.min(i32::MAX as usize),
        }
    }

    /// Adds a row, whose one value `write` gives.
    pub fn row(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.encode(None, write)?;
        self.keep()
    }

    /// Adds a row that is SQL's null.
    pub fn null(&mut self) {
        self.columns.iter_mut().for_each(|column| column.append_value([]));
        self.nulls.append_null();
    }

    /// The rows.
    pub fn finish(mut self) -> StructArray {
        let columns = self.columns.iter_mut().map(|column| Arc::new(column.finish()) as _);
        StructArray::new(storage(), columns.collect(), self.nulls.finish())
    }

    /// Encodes one value, and returns its bytes. With `metadata`, names keep the ids that they have
    /// in that, so values that go with it can be added as they are.
    pub(crate) fn encode(
        &mut self,
        metadata: Option<&[u8]>,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<&[u8]> {
        match metadata {
            Some(metadata) => self.names.adopt(metadata)?,
            None => self.names.clear(),
        }
        self.value.clear();
        write(self)?;
        check_size(self.value.len().max(self.names.bytes.len()))?;
        Ok(&self.value)
    }

    /// The metadata and the value that were last encoded.
    pub(crate) fn last(&mut self) -> [&[u8]; 2] {
        self.names.encode(&mut self.scratch);
        [&self.scratch, &self.value]
    }

    /// Makes a row of what was last encoded.
    pub(crate) fn keep(&mut self) -> Result<()> {
        self.names.encode(&mut self.scratch);
        for (column, bytes) in self.columns.iter_mut().zip([&self.scratch, &self.value]) {
            check_decoded(column.values_slice().len() + bytes.len(), self.max_bytes)?;
            column.append_value(bytes);
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Writes a value.
    pub fn scalar(&mut self, scalar: Scalar) {
        let out = &mut self.value;
        let header = |id: u8| id << 2 | PRIMITIVE;
        let (id, bytes) = match scalar {
            Scalar::Null => return out.push(header(NULL_ID)),
            Scalar::Boolean(value) => {
                return out.push(header(if value { TRUE_ID } else { FALSE_ID }));
            }
            Scalar::Fixed(kind, bits) => {
                out.push(header(kind.id()));
                if let Kind::Decimal { scale, .. } = kind {
                    out.push(scale);
                }
                return out.extend_from_slice(&bits.to_le_bytes()[..kind.width()]);
            }
            Scalar::String(text) if text.len() <= MAX_SHORT_STRING => {
                out.push((text.len() as u8) << 2 | SHORT_STRING);
                return out.extend_from_slice(text.as_bytes());
            }
            Scalar::String(text) => (STRING_ID, text.as_bytes()),
            Scalar::Binary(bytes) => (BINARY_ID, bytes),
        };
        out.push(header(id));
        push_number(bytes.len(), 4, out);
        out.extend_from_slice(bytes);
    }

    /// Writes an object. `members` calls [`Self::key`] before each value.
    pub fn object(&mut self, members: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.container(OBJECT, members)
    }

    /// Writes an array. `items` calls [`Self::item`] before each value.
    pub fn array(&mut self, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.container(ARRAY, items)
    }

    /// Names the next value of an object.
    pub fn key(&mut self, name: &str) {
        let id = self.names.id(name.as_bytes());
        self.entries.push(Entry { id, start: self.value.len() });
    }

    /// Announces the next value of an array.
    pub fn item(&mut self) {
        self.entries.push(Entry { id: 0, start: self.value.len() });
    }

    fn has_adopted(&self) -> bool {
        !self.names.source.is_empty()
    }

    /// [`Self::key`], for a name of `metadata`.
    pub(crate) fn key_of(&mut self, id: usize, metadata: &Metadata) -> Result<()> {
        if self.has_adopted() && id < self.names.adopted {
            self.entries.push(Entry { id, start: self.value.len() });
        } else {
            self.key(metadata.name(id)?);
        }
        Ok(())
    }

    /// Writes an encoded value that goes with `metadata`.
    pub(crate) fn copy(&mut self, bytes: &[u8], metadata: &Metadata) -> Result<()> {
        if self.has_adopted() {
            self.value.extend_from_slice(trimmed(bytes)?);
            return Ok(());
        }
        match Value::parse(bytes)? {
            Value::Scalar(scalar) => {
                self.scalar(scalar);
                Ok(())
            }
            Value::Object(object) => self.object(|builder| {
                for member in object.members() {
                    let (id, value) = member?;
                    builder.key_of(id, metadata)?;
                    builder.copy(value, metadata)?;
                }
                Ok(())
            }),
            Value::Array(array) => self.array(|builder| {
                for item in array.items() {
                    builder.item();
                    builder.copy(item?, metadata)?;
                }
                Ok(())
            }),
        }
    }

    fn container(&mut self, basic: u8, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        check_depth(self.depth)?;
        let start = self.value.len();
        let first = self.entries.len();
        self.depth += 1;
        fill(self)?;
        self.depth -= 1;
        self.close(basic, start, first)
    }

    /// Puts a header before the values from `start` on, which have the entries from `first` on.
    fn close(&mut self, basic: u8, start: usize, first: usize) -> Result<()> {
        let Self { names, value, entries, scratch: header, .. } = self;
        let own = &mut entries[first..];
        check_size(value.len().max(names.bytes.len()))?;
        let size = value.len() - start;
        let offset_width = width_of(size);
        let is_large = own.len() > u8::MAX.into();
        header.clear();
        header.push(basic | (offset_width - 1) << 2);
        push_number(own.len(), if is_large { 4 } else { 1 }, header);
        if basic == OBJECT {
            own.sort_unstable_by_key(|entry| names.get(entry.id));
            let is_twice = |[a, b]: &&[Entry; 2]| names.get(a.id) == names.get(b.id);
            if let Some([entry, _]) = own.array_windows().find(is_twice) {
                return Err(key_twice(&String::from_utf8_lossy(names.get(entry.id))));
            }
            let id_width = width_of(own.iter().map(|entry| entry.id).max().unwrap_or(0));
            header[0] |= (id_width - 1) << 4 | u8::from(is_large) << 6;
            own.iter().for_each(|entry| push_number(entry.id, id_width, header));
        } else {
            header[0] |= u8::from(is_large) << 4;
        }
        for offset in own.iter().map(|entry| entry.start - start).chain([size]) {
            push_number(offset, offset_width, header);
        }
        value.splice(start..start, header.iter().copied());
        entries.truncate(first);
        Ok(())
    }
}

#[cold]
pub(crate) fn key_twice(name: &str) -> Error {
    Error::invalid(format_args!(
        "the key {:?} comes twice in one object, which a Variant cannot hold",
        shortened(name, 80)
    ))
}
