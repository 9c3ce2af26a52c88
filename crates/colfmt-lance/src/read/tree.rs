//! A field's shape: which leaves it needs, and how their arrays join into lists and structs.
//!
//! Every leaf's levels describe all the fields above it, so only the first leaf under a field
//! works out that field's offsets and validity.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, FieldRef, Fields};
use colfmt_common::categories::encode_categories;
use colfmt_common::nesting::item;
use colfmt_common::{Error, Result};
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;

use super::arrays::{join_list, join_struct, mismatch};
use super::batch::Batch;
use super::blob::{BlobReader, descriptor_type};
use super::columns::Columns;
use super::file::FileReader;
use super::leaf::{LeafColumn, LeafReader};
use super::page::Page;
use super::structure::FieldSlots;
use super::values::Values;
use crate::{Field, FileVersion, json};

pub enum FieldNode {
    /// The leaf with that number gives an array of this type.
    Leaf(usize, DataType, ValueConversion),
    /// A child that is `None` is in no file. Children past the fields only give the shape.
    Struct(Fields, Vec<Option<FieldNode>>),
    List(DataType, Box<FieldNode>),
}

/// What a leaf's stored values stand for.
pub enum ValueConversion {
    Identity,
    Json,
    Blobs(BlobReader),
}

/// Collects the leaves of one top-level field.
pub struct TreeBuilder<'a> {
    columns: &'a Columns,
    context: &'a Arc<ScanContext>,
    counter: IoCounter,
    names: Vec<&'a str>,
    path: Vec<bool>,
    /// How many fields of the path an earlier leaf describes.
    described: usize,
    scale: usize,
    pub leaves: Vec<LeafColumn>,
}

pub fn mixed_versions() -> Error {
    Error::unsupported("the field's parts are in files of version 2.0 and of a later one")
}

/// The stored child for each of `fields`.
pub fn match_children<'a>(stored: &'a Field, fields: &Fields) -> Result<Vec<&'a Field>> {
    let mut children = stored.children.iter();
    let find = |field: &FieldRef| {
        let absent = || Error::invalid(format_args!("there is no field {:?}", field.name()));
        children.find(|child| child.name == *field.name()).ok_or_else(absent)
    };
    fields.iter().map(find).collect()
}

impl<'a> TreeBuilder<'a> {
    pub fn new(columns: &'a Columns, context: &'a Arc<ScanContext>, counter: IoCounter) -> Self {
        let (names, path, leaves) = Default::default();
        Self { columns, context, counter, names, path, described: 0, scale: 1, leaves }
    }

    /// `None` if no file has anything of the field.
    pub fn node(&mut self, stored: &'a Field, output: &DataType) -> Result<Option<FieldNode>> {
        use DataType::{LargeList, List, Map};
        self.described = self.described.min(self.path.len());
        self.names.push(&stored.name);
        self.path.push(!stored.owns_column() && matches!(output, List(_) | LargeList(_) | Map(..)));
        let node = match (output, &stored.children[..], item(output)) {
            _ if stored.owns_column() => self.leaf(stored, output),
            (DataType::Struct(fields), ..) => self.structure(stored, fields),
            (_, [child], Some(item)) => self.list(child, output, item),
            _ => stored.known_type().and(Err(mismatch())),
        };
        let node = node.map_err(|error| error.with_column(self.names.join(".")));
        self.names.pop();
        self.path.pop();
        node
    }

    fn leaf(&mut self, stored: &Field, output: &DataType) -> Result<Option<FieldNode>> {
        let Some((file, index)) = self.columns.find(stored) else { return Ok(None) };
        if file.version() == FileVersion::V2_0 {
            return Err(mixed_versions());
        }
        // Each file knows a struct to be null only as far as its own fields go.
        if self.leaves.last().is_some_and(|last| !Arc::ptr_eq(&last.file, file)) {
            self.described = 0;
        }
        let (data_type, conversion) =
            stored_form(stored, file, index, &self.counter, self.context)?;
        self.leaves.push(LeafColumn {
            file: file.clone(),
            index,
            name: self.names.join("."),
            data_type,
            path: self.path.clone(),
            shapes: self.path.len() - self.described,
            scale: self.scale,
            has_blobs: stored.is_blob(),
            counter: self.counter.clone(),
        });
        self.described = self.path.len();
        Ok(Some(FieldNode::Leaf(self.leaves.len() - 1, output.clone(), conversion)))
    }

    fn structure(&mut self, stored: &'a Field, fields: &Fields) -> Result<Option<FieldNode>> {
        let wanted = match_children(stored, fields)?.into_iter().zip(fields);
        let child = |(child, field): (_, &FieldRef)| self.node(child, field.data_type());
        let mut children: Vec<_> = wanted.map(child).collect::<Result<_>>()?;
        let mut others = stored.children.iter();
        while children.iter().all(Option::is_none) {
            let Some(other) = others.next() else { return Ok(None) };
            children.extend(self.node(other, other.to_arrow().data_type())?.map(Some));
        }
        Ok(Some(FieldNode::Struct(fields.clone(), children)))
    }

    fn list(
        &mut self,
        child: &'a Field,
        output: &DataType,
        item: &FieldRef,
    ) -> Result<Option<FieldNode>> {
        let outer_scale = self.scale;
        if let DataType::FixedSizeList(_, size) = output {
            if self.path.contains(&true) {
                return Err(Error::unsupported("a fixed-size list of structs lies within a list"));
            }
            self.scale = outer_scale.saturating_mul(*size as usize);
        }
        let items = self.node(child, item.data_type());
        self.scale = outer_scale;
        Ok(items?.map(|items| FieldNode::List(output.clone(), Box::new(items))))
    }
}

/// The type of the values in a field's column, and what they stand for.
pub fn stored_form(
    field: &Field,
    file: &Arc<FileReader>,
    column: usize,
    counter: &IoCounter,
    context: &Arc<ScanContext>,
) -> Result<(DataType, ValueConversion)> {
    Ok(if field.is_blob() {
        let reader = BlobReader::new(file.clone(), counter.clone(), context.clone());
        (descriptor_type(file, column), ValueConversion::Blobs(reader))
    } else if field.is_json() {
        (DataType::LargeBinary, ValueConversion::Json)
    } else {
        (field.known_type()?, ValueConversion::Identity)
    })
}

impl ValueConversion {
    /// The array of type `output`, given the stored values in whichever type is asked of `finish`.
    pub fn convert(
        &mut self,
        stored: &DataType,
        output: &DataType,
        finish: impl FnOnce(&DataType) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        match self {
            Self::Identity => finish(output),
            Self::Json => {
                Ok(arrow_cast::cast(&json::to_text(finish(stored)?.as_binary())?, output)?)
            }
            Self::Blobs(reader) => reader.load(finish(stored)?.as_struct(), output),
        }
    }
}

impl FieldNode {
    /// The array that the `batches` of its leaves make, and the shapes of fields above this one.
    pub fn finish(
        &mut self,
        leaves: &[LeafReader],
        batches: &mut [Option<Batch>],
    ) -> Result<(ArrayRef, Vec<FieldSlots>)> {
        match self {
            Self::Leaf(number, output, conversion) => {
                let Batch { values, structure, .. } =
                    batches[*number].take().ok_or_else(mismatch)?;
                let mut shapes = structure.finish();
                let LeafReader { column, dictionary_pages, .. } = &leaves[*number];
                let nulls = shapes.pop().and_then(|own| own.nulls);
                let array = match &*output {
                    // The strings of one page keep its dictionary by themselves.
                    DataType::Dictionary(key, plain)
                        if dictionary_pages.len()
                            > usize::from(matches!(values, Values::Strings(_))) =>
                    {
                        let entries =
                            |page: &Arc<Page>| page.entries(&column.data_type, plain).transpose();
                        let categories: Result<Vec<_>> =
                            dictionary_pages.iter().filter_map(entries).collect();
                        categories.and_then(|all| {
                            encode_categories(&all, &values.finish(plain, nulls)?, key)
                        })
                    }
                    _ => {
                        conversion.convert(&column.data_type, output, |to| values.finish(to, nulls))
                    }
                };
                Ok((array.map_err(|error| column.locate_error(error, None))?, shapes))
            }
            Self::Struct(fields, children) => {
                let mut arrays = vec![None; children.len()];
                let mut shapes = None;
                let mut len = 0;
                for (child, slot) in children.iter_mut().zip(&mut arrays) {
                    let Some(child) = child else { continue };
                    let (array, theirs) = child.finish(leaves, batches)?;
                    len = slot.insert(array).len();
                    unite(&mut shapes, theirs);
                }
                let mut shapes = shapes.unwrap_or_default();
                let nulls = shapes.pop().and_then(|own| own.nulls);
                Ok((join_struct(fields, arrays, nulls, len)?, shapes))
            }
            Self::List(data_type, items) => {
                let (items, mut shapes) = items.finish(leaves, batches)?;
                if let DataType::FixedSizeList(_, size) = data_type {
                    shapes.iter_mut().for_each(|shape| keep_every(shape, *size as usize));
                }
                let own = shapes.pop().ok_or_else(mismatch)?;
                Ok((join_list(data_type, &own.starts, own.nulls, items)?, shapes))
            }
        }
    }
}

/// Takes the first child's shapes, but for slots that a child from another file knows to be valid.
fn unite(shapes: &mut Option<Vec<FieldSlots>>, theirs: Vec<FieldSlots>) {
    let Some(shapes) = shapes else { return *shapes = Some(theirs) };
    for (ours, theirs) in shapes.iter_mut().rev().zip(theirs.into_iter().rev()) {
        ours.nulls = ours.nulls.take().zip(theirs.nulls).map(|(ours, theirs)| {
            let is_alike = ours.len() == theirs.len();
            if is_alike { NullBuffer::new(ours.inner() | theirs.inner()) } else { ours }
        });
    }
}

/// Above a fixed-size list, the levels repeat for each of its items.
fn keep_every(shape: &mut FieldSlots, size: usize) {
    shape.nulls = shape.nulls.take().map(|nulls| {
        BooleanBuffer::collect_bool(nulls.len() / size, |slot| nulls.is_valid(slot * size)).into()
    });
}
