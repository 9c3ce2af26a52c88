//! Walks a field's arrays from the top down, and gives each leaf its levels and values.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_schema::DataType;
use colfmt_common::categories::Categoricals;
use colfmt_common::lists::Lists;
use colfmt_common::{Error, Result};

use super::column::{ColumnWriter, PathStep};
use super::output::AnyOutput;
use super::plain::{without_dictionary, wrong_type};
use super::raw_levels::{RawLevels, empty_at, null_at};
use crate::{Field, FileVersion};

/// Deeper than this, the raw levels of a leaf's entries would not fit a byte.
const MAX_DEPTH: usize = 126;

/// Writes one top-level field.
pub struct FieldWriter {
    root: FieldShredder,
    columns: Vec<ColumnWriter>,
    /// How many rows to take at once, so that a large batch does not make a large page.
    rows_per_step: usize,
}

struct FieldShredder {
    /// The dotted path.
    name: String,
    nullable: bool,
    depth: usize,
    kind: FieldKind,
}

enum FieldKind {
    /// The column with that number.
    Leaf(usize),
    Struct(Vec<FieldShredder>),
    /// Of a fixed size, if one is given.
    List(Option<usize>, Box<FieldShredder>),
}

impl FieldWriter {
    pub fn new(field: &Field, version: FileVersion, categoricals: &Categoricals) -> Result<Self> {
        let mut columns = Vec::new();
        let root = FieldShredder::new(field, &mut Vec::new(), version, categoricals, &mut columns)?;
        Ok(Self { root, columns, rows_per_step: 16 })
    }

    pub fn pending_bytes(&self) -> usize {
        self.columns.iter().map(ColumnWriter::pending_bytes).sum()
    }

    pub fn write(
        &mut self,
        array: &ArrayRef,
        page_bytes: usize,
        output: &mut AnyOutput,
    ) -> Result<()> {
        let mut done = 0;
        while done < array.len() {
            let rows = self.rows_per_step.min(array.len() - done);
            let before = self.pending_bytes();
            let step = array.slice(done, rows);
            self.root.shred(&step, RawLevels::rows(rows), &mut self.columns, output)?;
            let row_bytes = (self.pending_bytes() - before).div_ceil(rows);
            self.rows_per_step =
                (page_bytes / 8 / row_bytes.max(1)).clamp(1, self.rows_per_step.saturating_mul(8));
            done += rows;
            let mut full =
                self.columns.iter_mut().filter(|column| column.pending_bytes() >= page_bytes);
            full.try_for_each(|column| column.flush(output))?;
        }
        Ok(())
    }

    pub fn into_columns(self) -> Vec<ColumnWriter> {
        self.columns
    }
}

impl FieldShredder {
    fn new<'a>(
        field: &'a Field,
        path: &mut Vec<PathStep<'a>>,
        version: FileVersion,
        categoricals: &Categoricals,
        columns: &mut Vec<ColumnWriter>,
    ) -> Result<Self> {
        let names: Vec<&str> =
            path.iter().map(|step| step.field).chain([field]).map(|f| &*f.name).collect();
        let name = names.join(".");
        let depth = path.len();
        let refuse = |cause: &str| Err(Error::unsupported(cause).with_column(&name));
        let data_type = field.known_type().map_err(|error| error.with_column(&name))?;
        let size = match data_type {
            _ if depth >= MAX_DEPTH => return refuse("it is nested too deeply"),
            _ if field.owns_column() => None,
            DataType::Map(..) | DataType::FixedSizeList(..) if version < FileVersion::V2_2 => {
                return refuse("maps and fixed-size lists of structs need Lance file version 2.2");
            }
            DataType::FixedSizeList(..) if path.iter().any(|step| step.is_list) => {
                return refuse("Lance cannot store a fixed-size list of structs within a list");
            }
            DataType::FixedSizeList(_, size) => Some(size as usize),
            _ => None,
        };
        let is_struct = matches!(data_type, DataType::Struct(_));
        let is_list = !field.owns_column() && !is_struct && size.is_none();
        path.push(PathStep { field, is_list, is_sized: size.is_some() });
        let kind = if field.owns_column() {
            // A purge removes the unused ones of an unordered column only at the top.
            let has_categories = match field.to_arrow() {
                top if depth == 0 => categoricals.includes(&top, true),
                inner => inner.dict_is_ordered() == Some(true),
            };
            let column = ColumnWriter::new(name.clone(), field, path, version, has_categories);
            columns.push(column.map_err(|error| error.with_column(&name))?);
            FieldKind::Leaf(columns.len() - 1)
        } else {
            let child = |child| Self::new(child, path, version, categoricals, columns);
            let mut children: Vec<_> = field.children.iter().map(child).collect::<Result<_>>()?;
            if is_struct {
                FieldKind::Struct(children)
            } else {
                FieldKind::List(size, Box::new(children.remove(0)))
            }
        };
        path.pop();
        Ok(Self { name, nullable: field.nullable, depth, kind })
    }

    /// `array` has a row for each of the `raw_levels` that has a slot.
    fn shred(
        &self,
        array: &ArrayRef,
        raw_levels: RawLevels,
        columns: &mut [ColumnWriter],
        output: &mut AnyOutput,
    ) -> Result<()> {
        self.shred_field(array, raw_levels, columns, output)
            .map_err(|error| error.with_column(&self.name))
    }

    fn shred_field(
        &self,
        array: &ArrayRef,
        mut raw_levels: RawLevels,
        columns: &mut [ColumnWriter],
        output: &mut AnyOutput,
    ) -> Result<()> {
        if let FieldKind::Leaf(column) = self.kind {
            columns[column].declare(array)?;
        }
        let array = without_dictionary(array)?;
        if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            let marked = raw_levels.mark(&nulls, null_at(self.depth));
            if marked > 0 && !self.nullable {
                return Err(Error::invalid("it is not nullable, but has nulls"));
            }
        }
        match &self.kind {
            FieldKind::Leaf(column) => columns[*column].push(&array, raw_levels, output),
            FieldKind::Struct(children) => {
                let fields = array.as_struct_opt().map(|rows| rows.columns());
                let fields = fields.filter(|fields| fields.len() == children.len());
                let mut pairs = children.iter().zip(fields.ok_or_else(|| wrong_type(&array))?);
                pairs.try_for_each(|(child, field)| {
                    child.shred(field, raw_levels.clone(), columns, output)
                })
            }
            FieldKind::List(Some(size), item) => {
                let lists = array.as_fixed_size_list_opt();
                let lists = lists.filter(|lists| lists.value_length() as usize == *size);
                let items = lists.ok_or_else(|| wrong_type(&array))?.values();
                item.shred(items, raw_levels.repeat_each(*size), columns, output)
            }
            FieldKind::List(None, item) => {
                let lists = Lists::of(&array).ok_or_else(|| wrong_type(&array))?;
                let spans: Vec<_> = (0..array.len()).map(|row| lists.span_of(row)).collect();
                let (raw_levels, used) = raw_levels.enter_lists(&spans, empty_at(self.depth));
                item.shred(&gather(lists.items(), &used)?, raw_levels, columns, output)
            }
        }
    }
}

fn gather(items: &dyn Array, used: &[Range<usize>]) -> Result<ArrayRef> {
    Ok(match used {
        [] => items.slice(0, 0),
        [all] => items.slice(all.start, all.len()),
        _ => {
            let indices = used.iter().cloned().flatten().map(|item| item as u64);
            arrow_select::take::take(items, &UInt64Array::from_iter_values(indices), None)?
        }
    })
}
