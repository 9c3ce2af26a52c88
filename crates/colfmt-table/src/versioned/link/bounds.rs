//! The values that a manifest has of a linked file: bounds of its fields, and its partition.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, StringArray, make_array};
use arrow_buffer::MutableBuffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use colfmt_arrow::read::ParquetFile;
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};
use colfmt_lance::Schema;
use prost::Message;

use crate::data_file::{ColumnStats, DataFileReader, FileStats, MappedField};
use crate::directory::keys;
use crate::versioned::link_messages::{FieldBounds, FileBounds};

/// Bounds of text and bytes keep this much after the start that they share…
const DISTINCT_BYTES: usize = 16;
/// …and this much in all.
const MAX_BYTES: usize = 96;

/// The [`FileBounds`] of `file`, which `reader` reads as the fields of `schema`.
pub(super) fn encode(reader: &DataFileReader, schema: &Schema, file: &ParquetFile) -> Bytes {
    let mut fields = Vec::new();
    reader.footer_stats(file, |positions, ColumnStats { min, max, nulls, nans }| {
        let Some(field) = field_at(&schema.fields, positions.iter().copied()) else { return };
        let (min, max) = min.zip(max).and_then(|(min, max)| encode_pair(&min, &max)).unzip();
        fields.push(FieldBounds { field: field.id, min, max: max.flatten(), nulls, nans });
    });
    fields.sort_by_key(|bounds| bounds.field);
    FileBounds { fields }.encode_to_vec().into()
}

fn field_at(
    mut fields: &[colfmt_lance::Field],
    positions: impl Iterator<Item = usize>,
) -> Option<&colfmt_lance::Field> {
    let mut found = None;
    for position in positions {
        fields = &found.insert(fields.get(position)?).children;
    }
    found
}

fn encode_pair(min: &ArrayRef, max: &ArrayRef) -> Option<(Bytes, Option<Bytes>)> {
    if let Some(width) = min.data_type().primitive_width() {
        let bytes = |value: &ArrayRef| {
            let data = value.to_data();
            Bytes::copy_from_slice(&data.buffers()[0][data.offset() * width..][..width])
        };
        return Some((bytes(min), Some(bytes(max))));
    }
    if let Some((min, max)) = min.as_boolean_opt().zip(max.as_boolean_opt()) {
        let byte = |value: &BooleanArray| Bytes::from(vec![u8::from(value.value(0))]);
        return Some((byte(min), Some(byte(max))));
    }
    let (min, max) = (min.as_binary_opt::<i32>()?.value(0), max.as_binary_opt::<i32>()?.value(0));
    let shared = min.iter().zip(max).take_while(|(a, b)| a == b).count();
    let length = MAX_BYTES.min(shared + DISTINCT_BYTES);
    Some((Bytes::copy_from_slice(&min[..length.min(min.len())]), raised(max, length)))
}

/// At most `length` bytes that sort no lower than `value`, if there are any.
fn raised(value: &[u8], length: usize) -> Option<Bytes> {
    if value.len() <= length {
        return Some(Bytes::copy_from_slice(value));
    }
    let last = value[..length].iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&value[..last], &[value[last] + 1]].concat().into())
}

/// A bound as an array. Text may have been cut within a character, and then stays bytes.
fn decode_value(bytes: &[u8], data_type: &DataType) -> Option<ArrayRef> {
    match data_type.primitive_width() {
        Some(width) if width == bytes.len() => {
            let mut buffer = MutableBuffer::new(width);
            buffer.extend_from_slice(bytes);
            let data = ArrayData::builder(data_type.clone()).len(1).add_buffer(buffer.into());
            data.build().ok().map(make_array)
        }
        Some(_) => None,
        None if *data_type == DataType::Boolean => {
            Some(Arc::new(BooleanArray::from(vec![bytes != [0]])))
        }
        None => Some(match str::from_utf8(bytes) {
            Ok(text) if data_type.is_string() => Arc::new(StringArray::from(vec![text])),
            _ => Arc::new(BinaryArray::from(vec![bytes])),
        }),
    }
}

/// The bounds of one file, as they are stored.
pub(super) struct StoredBounds {
    encoded: Bytes,
    decoded: OnceLock<FileBounds>,
    /// The table's field ids, by the names that lead to the fields.
    ids: Arc<FieldIds>,
}

pub(super) type FieldIds = foldhash::HashMap<Vec<String>, i32>;

/// Adds the `fields`, which are at `path`, and the members of those that are structs.
pub(super) fn add_ids(ids: &mut FieldIds, fields: &[colfmt_lance::Field], path: &[String]) {
    for field in fields {
        let path = [path, std::slice::from_ref(&field.name)].concat();
        if field.logical_type == "struct" {
            add_ids(ids, &field.children, &path);
        }
        ids.insert(path, field.id);
    }
}

impl StoredBounds {
    pub fn new(encoded: Bytes, ids: Arc<FieldIds>) -> Self {
        Self { encoded, decoded: OnceLock::new(), ids }
    }

    fn find(&self, path: &[&MappedField]) -> Option<ColumnStats> {
        let names: Vec<_> = path.iter().map(|mapped| mapped.field.name().clone()).collect();
        let id = self.ids.get(&names)?;
        // Bounds only save work, so damaged ones are done without.
        let decode = || FileBounds::decode(self.encoded.clone()).unwrap_or_default();
        let all = &self.decoded.get_or_init(decode).fields;
        let bounds = &all[all.binary_search_by_key(id, |bounds| bounds.field).ok()?];
        let data_type = value_type(path.last()?.field.data_type());
        let value = |bound: &Option<Bytes>| decode_value(bound.as_ref()?, data_type);
        let FieldBounds { min, max, nulls, nans, .. } = bounds;
        Some(ColumnStats { min: value(min), max: value(max), nulls: *nulls, nans: *nans })
    }
}

impl FileStats for StoredBounds {
    fn column(&self, path: &[&MappedField]) -> ColumnStats {
        self.find(path).unwrap_or_default()
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    value_type(data_type).is_binary()
}

/// A partition's `value` as it is stored: bytes as they are, and all else as in a folder's name.
pub(super) fn partition_text(value: &ArrayRef) -> Result<Option<Bytes>> {
    if !is_bytes(value.data_type()) {
        return Ok(keys::text(value)?.map(Bytes::from));
    }
    let value = cast_exact(value, &DataType::Binary)?;
    Ok(value.as_binary::<i32>().iter().next().flatten().map(Bytes::copy_from_slice))
}

/// The value that [`partition_text`] stored, in the type of `field`.
pub(super) fn partition_value(text: Option<&Bytes>, field: &Field) -> Result<ArrayRef> {
    if is_bytes(field.data_type()) {
        let bytes = BinaryArray::from(vec![text.map(|text| &text[..])]);
        return cast_exact(&bytes, field.data_type());
    }
    let text = text.map(|text| String::from_utf8(text.to_vec())).transpose();
    keys::value(&vec![(field.name().clone(), text.map_err(Error::corrupt)?)], field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_bounds_are_cut_so_that_they_still_hold() {
        let cut = |min: &[u8], max: &[u8]| {
            let [min, max] = [min, max].map(|it| Arc::new(BinaryArray::from(vec![it])) as ArrayRef);
            encode_pair(&min, &max).unwrap()
        };
        assert_eq!(cut(b"ab", b"ac"), ("ab".into(), Some("ac".into())));
        let (min, max) = cut(&[b'a'; 40], &[b'c'; 40]);
        assert_eq!((min, max), ("a".repeat(16).into(), Some(("c".repeat(15) + "d").into())));
        assert_eq!(cut(b"", &[&[7][..], &[0xff; 40]].concat()).1, Some(vec![8].into()));
        assert_eq!(cut(b"", &[0xff; 40]).1, None);
        assert_eq!(cut(&[1; 500], &[1; 500]).0.len(), MAX_BYTES);
    }
}
