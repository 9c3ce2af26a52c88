//! One column: takes a leaf's arrays in any layout, and writes a page whenever it is told to.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use colfmt_common::{Error, Result};
use prost::Message;

use super::categories::DeclaredCategories;
use super::choose::PageOptions;
use super::output::{AnyOutput, EncodedPage};
use super::page::{self, Pending};
use super::plain::{large_binary, normalize, without_dictionary, wrong_type};
use super::raw_levels::{RawLevels, null_at};
use super::slots::Slots;
use crate::blob::{self, BlobKind};
use crate::codec::Codec;
use crate::codec::general::Scheme;
use crate::layers::Layer;
use crate::proto::container::{ColumnMetadata, Encoding, Page};
use crate::proto::layouts::PageLayout;
use crate::{Field, FileVersion, json};

/// A field on the way from the top to a leaf.
pub struct PathStep<'a> {
    pub field: &'a Field,
    pub is_list: bool,
    /// Whether it is a fixed-size list of structs.
    pub is_sized: bool,
}

/// What is done to a leaf's values before they are held.
enum InputKind {
    Plain(DataType),
    Packed(Fields),
    Json,
    Blobs,
    BlobStructs,
}

pub struct ColumnWriter {
    name: String,
    input: InputKind,
    options: PageOptions,
    pending: Pending,
    pages: Vec<Page>,
    rows: u64,
}

impl ColumnWriter {
    /// `path` ends with `field`.
    pub fn new(
        name: String,
        field: &Field,
        path: &[PathStep],
        version: FileVersion,
        has_categories: bool,
    ) -> Result<Self> {
        let (input, stored) = match field.known_type()? {
            _ if field.is_json() => (InputKind::Json, DataType::LargeBinary),
            DataType::Struct(_) if field.is_blob() => {
                (InputKind::BlobStructs, blob::descriptor_type(true))
            }
            _ if field.is_blob() => (InputKind::Blobs, blob::descriptor_type(false)),
            DataType::Struct(fields) => {
                (InputKind::Packed(fields.clone()), DataType::Struct(fields))
            }
            other => (InputKind::Plain(other.clone()), other),
        };
        let layout = Codec::plain(&stored)?;
        if matches!(layout, Codec::VariablePacked { .. }) && version < FileVersion::V2_2 {
            return Err(Error::unsupported(
                "blob structs, and packed strings or lists, need Lance file version 2.2",
            ));
        }
        if path.iter().any(|step| step.is_list)
            && let (InputKind::Blobs, _) | (InputKind::Packed(_), Codec::AllNull) =
                (&input, &layout)
        {
            return Err(Error::unsupported("Lance cannot store a list of such values"));
        }
        let mut upwards = path.iter().rev().map(|step| &step.field.metadata);
        let requested = upwards.find_map(|metadata| metadata.get("lance-encoding:compression"));
        let options = PageOptions {
            version,
            layers: declared_layers(path),
            compression: requested.and_then(|name| Scheme::from_name(name)),
            is_float: stored.is_floating(),
            key_type: if let DataType::Dictionary(key, _) = stored { Some(*key) } else { None },
            categories: has_categories.then(|| DeclaredCategories::new(layout.clone())),
            holds_blobs: matches!(input, InputKind::Blobs),
        };
        let pending = Pending::new(layout);
        Ok(Self { name, input, options, pending, pages: Vec::new(), rows: 0 })
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.slots.memory() + self.pending.raw_levels.states.len() * 2
    }

    /// Takes note of the categories of `array`, if the field has such.
    pub fn declare(&mut self, array: &ArrayRef) -> Result<()> {
        match (&mut self.options.categories, &self.input) {
            (Some(categories), InputKind::Plain(stored)) => categories.add(array, stored),
            _ => Ok(()),
        }
    }

    /// Adds a value for each of the `raw_levels` that has a slot.
    pub fn push(
        &mut self,
        array: &ArrayRef,
        mut raw_levels: RawLevels,
        output: &mut AnyOutput,
    ) -> Result<()> {
        let nulls = raw_levels.nulls();
        let slots = &mut self.pending.slots;
        let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        match &self.input {
            InputKind::Plain(data_type) => {
                slots.extend(&normalize(array, data_type)?, nulls.as_ref())?
            }
            InputKind::Json => {
                let texts =
                    arrow_cast::cast(&normalize(array, &DataType::Utf8)?, &DataType::LargeUtf8)?;
                let texts = texts.as_string::<i64>();
                let rows = (0..texts.len()).map(|row| is_valid(row).then(|| texts.value(row)));
                let stored = json::from_text(rows)?;
                slots.extend(&(Arc::new(stored) as ArrayRef), nulls.as_ref())?;
            }
            InputKind::Packed(fields) if fields.is_empty() => {
                if nulls.is_some() {
                    return Err(Error::unsupported(
                        "Lance cannot store a null in a struct without fields",
                    ));
                }
                raw_levels.states.fill(null_at(self.options.layers.len() - 1));
                slots.extend(array, None)?;
            }
            InputKind::Packed(fields) => pack(array, fields, nulls.as_ref(), slots)?,
            InputKind::Blobs => {
                let blobs = large_binary(array)?;
                for (row, blob) in blobs.as_binary::<i64>().iter().enumerate() {
                    let place =
                        store_blob(blob.filter(|_| is_valid(row)).unwrap_or_default(), output)?;
                    slots.push(&[bytemuck::cast_slice(&place)])?;
                }
            }
            InputKind::BlobStructs => {
                let rows = match array.as_struct_opt() {
                    Some(rows) => rows.clone(),
                    None => StructArray::try_from(vec![("data", large_binary(array)?)])?,
                };
                describe_blobs(&rows, is_valid, slots, output)?;
            }
        }
        self.pending.raw_levels.append(raw_levels);
        Ok(())
    }

    /// Writes what is pending, as one page if the format allows.
    pub fn flush(&mut self, output: &mut AnyOutput) -> Result<()> {
        let fresh = Pending::new(self.pending.slots.layout.clone());
        let pending = std::mem::replace(&mut self.pending, fresh);
        let mut write = |page: EncodedPage| {
            let places = page.buffers.iter().map(|buffer| output.buffer(buffer));
            let places: Vec<_> = places.collect::<Result<_>>()?;
            let layout = PageLayout { layout: Some(page.layout) }.encode_to_vec();
            self.pages.push(Page {
                buffer_offsets: places.iter().map(|place| place.start).collect(),
                buffer_sizes: places.iter().map(|place| place.end - place.start).collect(),
                rows: page.rows as u64,
                encoding: Some(Encoding::new("/lance.encodings21.PageLayout", layout)),
                first_row: self.rows,
            });
            self.rows += page.rows as u64;
            Ok(())
        };
        page::encode(pending, &self.options, &mut write)
            .map_err(|error| error.with_column(&self.name))
    }

    pub fn finish(mut self, output: &mut AnyOutput) -> Result<ColumnMetadata> {
        self.flush(output)?;
        // A message whose first field, "values", is present and empty.
        let encoding = Encoding::new("/lance.encodings.ColumnEncoding", vec![0x0a, 0x00]);
        Ok(ColumnMetadata { encoding: Some(encoding), pages: self.pages })
    }
}

/// The layers with the states that every page declares, whether it has them or not.
fn declared_layers(path: &[PathStep]) -> Vec<Layer> {
    let layer = |(depth, step): (usize, &PathStep)| {
        // pylance miscounts a struct's slots above a list if one page declares nulls and the next not.
        let is_above_list = path[depth..].iter().any(|step| step.is_list || step.is_sized);
        let mut structs = path[..=depth].iter().rev().take_while(|step| !step.is_list);
        let nulls = is_above_list && structs.any(|step| step.field.nullable);
        Layer { is_list: step.is_list, nulls, empties: false }
    };
    path.iter().enumerate().map(layer).collect()
}

/// Adds structs row by row.
fn pack(
    array: &ArrayRef,
    fields: &Fields,
    nulls: Option<&NullBuffer>,
    out: &mut Slots,
) -> Result<()> {
    let rows = array.as_struct_opt().filter(|rows| rows.num_columns() == fields.len());
    let mut columns = Vec::new();
    for (field, column) in fields.iter().zip(rows.ok_or_else(|| wrong_type(array))?.columns()) {
        let column = normalize(&without_dictionary(column)?, field.data_type())?;
        let mut slots = Slots::new(Codec::plain(field.data_type())?);
        slots.extend(&column, nulls)?;
        let is_masked =
            |own: &NullBuffer| own.null_count() == 0 || nulls.is_some_and(|all| all.contains(own));
        if !column.nulls().is_none_or(is_masked) || slots.has_null_items() {
            let cause = format_args!("a packed struct cannot hold the nulls of {:?}", field.name());
            return Err(Error::invalid(cause));
        }
        columns.push(slots);
    }
    let mut bytes = Vec::new();
    for row in 0..array.len() {
        bytes.clear();
        for column in &columns {
            if let Codec::Variable { offset_bytes, .. } = column.layout {
                bytes.extend_from_slice(&column.value(row).len().to_le_bytes()[..offset_bytes]);
            }
            bytes.extend_from_slice(column.value(row));
        }
        out.push(&[&bytes])?;
    }
    Ok(())
}

/// Writes a blob at once, and returns its position and size.
fn store_blob(blob: &[u8], output: &mut AnyOutput) -> Result<[u64; 2]> {
    Ok(if blob.is_empty() { [0, 0] } else { [output.buffer(blob)?.start, blob.len() as u64] })
}

/// Adds the descriptors of structs that have `data`, or a `uri` and perhaps a part of what is there.
fn describe_blobs(
    rows: &StructArray,
    is_valid: impl Fn(usize) -> bool,
    out: &mut Slots,
    output: &mut AnyOutput,
) -> Result<()> {
    let column = |name, data_type| match rows.column_by_name(name) {
        Some(column) => Ok(arrow_cast::cast(&normalize(column, &data_type)?, &data_type)?),
        None => Ok::<_, Error>(arrow_array::new_null_array(&data_type, rows.len())),
    };
    let (data, uris) = (column("data", DataType::LargeBinary)?, column("uri", DataType::Utf8)?);
    let (positions, sizes) =
        (column("position", DataType::UInt64)?, column("size", DataType::UInt64)?);
    let parts =
        positions.as_primitive::<UInt64Type>().iter().zip(sizes.as_primitive::<UInt64Type>());
    let contents = data.as_binary::<i64>().iter().zip(uris.as_string::<i32>());
    for (row, (content, (position, size))) in contents.zip(parts).enumerate() {
        let (kind, place, uri) = match content {
            _ if !is_valid(row) => (BlobKind::Inline, [0, 0], ""),
            (Some(data), None) => (BlobKind::Inline, store_blob(data, output)?, ""),
            (None, Some(uri)) => {
                (BlobKind::External, [position, size].map(|n| n.unwrap_or(0)), uri)
            }
            _ => return Err(Error::invalid("a blob must have either data or a URI")),
        };
        let no_side_file = [0; 4];
        let length = (uri.len() as u32).to_le_bytes();
        let place = bytemuck::cast_slice(&place);
        out.push(&[&[kind as u8], place, &no_side_file, &length, uri.as_bytes()])?;
    }
    Ok(())
}
