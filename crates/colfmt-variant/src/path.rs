//! The values at a path. Shredded steps are taken for all rows at once, and encoded ones row by row.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, ListArray, StringViewArray, StructArray,
    UInt64Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use colfmt_common::Result;
use colfmt_common::nesting::value_type;

use crate::decode::{Metadata, Value};
use crate::field::{METADATA, VALUE, variant_field};
use crate::json::print;
use crate::leaf::{Leaf, binary_views, check_shredded_type};
use crate::typed::{Nested, TypedArrays, opaque};
use crate::unshred::{Group, as_group, as_lists, bytes_at, bytes_of, is_valid, typed_of};
use crate::wanted::{Step, position};
use crate::{Builder, Scalar};

/// The values at one path of some Variants.
pub struct Found<'a> {
    steps: &'a [Step],
    rows: usize,
    metadata: Option<ArrayRef>,
    /// Encoded values, the rows for which they count, and the steps that led to them.
    encoded: Vec<(BinaryViewArray, BooleanBuffer, usize)>,
    /// The shredded values at the path's end, and the rows that have one.
    typed: Option<(ArrayRef, Option<NullBuffer>)>,
    /// The group that those are in.
    group: Option<StructArray>,
}

/// An encoded value at the path's end.
struct Encoded<'a> {
    row: usize,
    bytes: &'a [u8],
}

impl<'a> Found<'a> {
    /// `array` has Variants, shredded or not, or is what a reader gave for a [`WantedPath`](crate::WantedPath).
    pub fn new(array: &ArrayRef, steps: &'a [Step]) -> Result<Self> {
        let rows = array.len();
        let mut found =
            Self { steps, rows, metadata: None, encoded: Vec::new(), typed: None, group: None };
        let Some(mut group) = array.as_struct_opt().cloned() else {
            let typed = Some(array).filter(|array| !array.data_type().is_null());
            return Ok(Self { typed: typed.map(|it| (it.clone(), it.nulls().cloned())), ..found });
        };
        found.metadata = group.column_by_name(METADATA).cloned();
        let mut reached = group.nulls().cloned();
        for depth in 0..=steps.len() {
            let next = match (typed_of(&group), steps.get(depth)) {
                (Some(typed), Some(step)) => step_into(typed, step)?.map(|it| (it, typed.nulls())),
                (Some(typed), None) => Some((typed.clone(), typed.nulls())),
                (None, _) => None,
            };
            let unshredded = match &next {
                Some((_, shredded)) => shredded.map(|rows| Some(NullBuffer::new(!rows.inner()))),
                None => Some(None),
            };
            if let Some(unshredded) = unshredded {
                let rows = NullBuffer::union(reached.as_ref(), unshredded.as_ref());
                found.add_encoded(&group, rows, depth)?;
            }
            let Some((next, shredded)) = next else { break };
            reached = NullBuffer::union(reached.as_ref(), shredded);
            if depth == steps.len() {
                found.typed = Some((next, reached));
                found.group = Some(group);
                break;
            }
            reached = NullBuffer::union(reached.as_ref(), next.nulls());
            group = as_group(&next)?.clone();
        }
        Ok(found)
    }

    fn add_encoded(
        &mut self,
        group: &StructArray,
        rows: Option<NullBuffer>,
        depth: usize,
    ) -> Result<()> {
        let Some(values) = group.column_by_name(VALUE) else { return Ok(()) };
        let rows = NullBuffer::union(rows.as_ref(), values.nulls());
        if rows.as_ref().is_none_or(|rows| rows.null_count() < self.rows) {
            let rows = rows.map_or_else(|| BooleanBuffer::new_set(self.rows), |it| it.into_inner());
            self.encoded.extend(bytes_of(group, VALUE)?.map(|values| (values, rows, depth)));
        }
        Ok(())
    }

    fn metadata(&self) -> Result<Names> {
        let is_needed = !self.encoded.is_empty() || self.has_nested();
        let metadata = self.metadata.as_ref().filter(|_| is_needed);
        Ok(Names(metadata.map(|array| binary_views(array)).transpose()?))
    }

    fn has_nested(&self) -> bool {
        self.typed.as_ref().is_some_and(|(typed, _)| value_type(typed.data_type()).is_nested())
    }

    /// Takes the rest of the steps in the encoded values. Rows are in ascending order.
    fn follow(&self, names: &Names) -> Result<Vec<Encoded<'_>>> {
        let mut found = Vec::new();
        for (values, rows, depth) in &self.encoded {
            for row in rows.set_indices() {
                let bytes = values.value(row);
                // This is what lies under a null struct or list, which is not known here.
                if bytes.is_empty() && bytes_at(names.0.as_ref(), row).is_none_or(<[u8]>::is_empty)
                {
                    continue;
                }
                let bytes = follow(bytes, &self.steps[*depth..], &names.of(row)?)?;
                found.extend(bytes.map(|bytes| Encoded { row, bytes }));
            }
        }
        found.sort_by_key(|encoded| encoded.row);
        Ok(found)
    }

    /// The values as one array for each type among them. Each has all rows, and is null where the
    /// value is missing, JSON's null, or in another array. Integers of any width may be together.
    pub fn by_type(&self, nested: Nested) -> Result<Vec<ArrayRef>> {
        let names = self.metadata()?;
        let mut arrays = TypedArrays::new(self.rows);
        let mut text = String::new();
        for Encoded { row, bytes } in self.follow(&names)? {
            match (Value::parse(bytes)?, nested) {
                (Value::Scalar(scalar), _) => arrays.push(row, scalar),
                (_, Nested::Opaque) => arrays.push_opaque(row),
                (_, Nested::Json) => {
                    print(bytes, &names.of(row)?, &mut text)?;
                    arrays.push(row, Scalar::String(&text));
                }
            }
        }
        let mut arrays = arrays.finish()?;
        let Some((typed, rows)) = &self.typed else { return Ok(arrays) };
        arrays.push(match (self.has_nested(), nested) {
            (true, Nested::Opaque) => opaque(self.rows, rows.clone()),
            (true, Nested::Json) => Arc::new(self.print(&names, Vec::new())?),
            (false, _) => {
                check_shredded_type(typed.data_type())?;
                match rows.as_ref().filter(|rows| rows.null_count() > typed.null_count()) {
                    Some(rows) => nullif(typed, &BooleanArray::from(!rows.inner()))?,
                    None => typed.clone(),
                }
            }
        });
        Ok(arrays)
    }

    /// Calls `visit` with the value of each row, in order.
    fn each_row(
        &self,
        encoded: Vec<Encoded>,
        mut visit: impl FnMut(usize, Option<Source>) -> Result<()>,
    ) -> Result<()> {
        let (group, leaf) = match (&self.typed, &self.group) {
            (Some(_), Some(group)) => (Some(Group::new(group)?), None),
            (Some((typed, _)), None) => (None, Some(Leaf::new(typed)?)),
            (None, _) => (None, None),
        };
        let is_typed = |row| {
            let rows = self.typed.as_ref().map(|(_, rows)| rows.as_ref());
            rows.is_some_and(|rows| is_valid(rows, row))
        };
        let mut encoded = encoded.into_iter().peekable();
        for row in 0..self.rows {
            let source = match encoded.next_if(|encoded| encoded.row == row) {
                Some(encoded) => Some(Source::Encoded(encoded.bytes)),
                None if is_typed(row) => (group.as_ref().map(Source::Group))
                    .or_else(|| leaf.as_ref().map(|leaf| Source::Scalar(leaf.get(row)))),
                None => None,
            };
            visit(row, source)?;
        }
        Ok(())
    }

    /// The values as Variants of their own, whose metadata has only their own keys.
    pub fn to_variants(&self) -> Result<StructArray> {
        let names = self.metadata()?;
        let mut builder = Builder::default();
        self.each_row(self.follow(&names)?, |row, source| match source {
            Some(source) => builder.row(|builder| source.write(row, &names.of(row)?, builder)),
            None => {
                builder.null();
                Ok(())
            }
        })?;
        Ok(builder.finish())
    }

    /// The values as JSON.
    pub fn to_json(&self) -> Result<StringViewArray> {
        let names = self.metadata()?;
        self.print(&names, self.follow(&names)?)
    }

    fn print(&self, names: &Names, encoded: Vec<Encoded>) -> Result<StringViewArray> {
        let mut texts = StringViewBuilder::with_capacity(self.rows);
        let mut text = String::new();
        let mut builder = Builder::default();
        self.each_row(encoded, |row, source| {
            match source {
                None => {
                    texts.append_null();
                    return Ok(());
                }
                Some(Source::Encoded(bytes)) => print(bytes, &names.of(row)?, &mut text)?,
                Some(source) => {
                    builder.encode(None, |builder| source.write(row, &names.of(row)?, builder))?;
                    let [metadata, value] = builder.last();
                    print(value, &Metadata::parse(metadata)?, &mut text)?;
                }
            }
            texts.append_value(&text);
            Ok(())
        })?;
        Ok(texts.finish())
    }
}

/// The `metadata` of each row, if it was read.
struct Names(Option<BinaryViewArray>);

impl Names {
    fn of(&self, row: usize) -> Result<Metadata<'_>> {
        bytes_at(self.0.as_ref(), row).map_or(Ok(Metadata::EMPTY), Metadata::parse)
    }
}

/// Where one row's value is.
enum Source<'a> {
    Encoded(&'a [u8]),
    Group(&'a Group),
    Scalar(Scalar<'a>),
}

impl Source<'_> {
    fn write(&self, row: usize, metadata: &Metadata, builder: &mut Builder) -> Result<()> {
        match *self {
            Self::Encoded(bytes) => builder.copy(bytes, metadata),
            Self::Group(group) => group.write(row, metadata, builder),
            Self::Scalar(scalar) => {
                builder.scalar(scalar);
                Ok(())
            }
        }
    }
}

/// For each row, the group that `step` leads to in a `typed_value`, if that is shredded.
fn step_into(typed: &ArrayRef, step: &Step) -> Result<Option<ArrayRef>> {
    Ok(match (step, as_lists(typed)) {
        (Step::Key(key), _) => typed.as_struct_opt().and_then(|it| it.column_by_name(key)).cloned(),
        (Step::Index(index), Some(lists)) => {
            let items = (0..typed.len()).map(|row| {
                let span = lists.span_of(row);
                position(*index, span.len()).map(|at| (span.start + at) as u64)
            });
            Some(take(lists.items(), &items.collect::<UInt64Array>(), None)?)
        }
        (Step::Index(_), None) => None,
    })
}

fn follow<'a>(bytes: &'a [u8], steps: &[Step], metadata: &Metadata) -> Result<Option<&'a [u8]>> {
    let mut found = Some(bytes);
    for step in steps {
        let Some(bytes) = found else { break };
        found = match (step, Value::parse(bytes)?) {
            (Step::Key(key), Value::Object(object)) => object.member(key, metadata)?,
            (Step::Index(index), Value::Array(array)) => {
                position(*index, array.len).map(|at| array.item(at)).transpose()?
            }
            _ => None,
        };
    }
    Ok(found)
}

/// The arrays among Variants that are not shredded, as lists of Variants. Other values give null.
pub fn list_items(variants: &StructArray) -> Result<ListArray> {
    let names = Names(bytes_of(variants, METADATA)?);
    let values = bytes_of(variants, VALUE)?;
    let mut items = Builder::default();
    let mut lengths = vec![0; variants.len()];
    let mut nulls = NullBufferBuilder::new(variants.len());
    for (row, length) in lengths.iter_mut().enumerate() {
        let bytes = bytes_at(values.as_ref(), row).filter(|_| variants.is_valid(row));
        let Some(Value::Array(array)) = bytes.map(Value::parse).transpose()? else {
            nulls.append_null();
            continue;
        };
        for item in array.items() {
            items.row(|builder| builder.copy(item?, &names.of(row)?))?;
        }
        *length = array.len;
        nulls.append_non_null();
    }
    let field = Arc::new(variant_field(Field::LIST_FIELD_DEFAULT_NAME, true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(ListArray::try_new(field, offsets, Arc::new(items.finish()), nulls.finish())?)
}
