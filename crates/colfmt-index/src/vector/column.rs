//! A column of vectors, read as slices of `f32`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, Float16Array, Float32Array, Float64Array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_vector::ExactSearch;
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

/// Each thread's share of a batch has about this many values, and so stays in its cache.
const SHARE_VALUES: usize = 1 << 18;
/// So many rows are read at a time while the length of the vectors is not known.
const FIRST_ROWS: usize = 64;

pub(crate) struct VectorColumn {
    pub snapshot: Arc<Snapshot>,
    /// As the caller gave it.
    pub name: String,
    /// The names from the top-level column down.
    pub path: Vec<String>,
    /// The type of its floats.
    pub item: DataType,
    /// The length of each vector, if its type or an index fixes that.
    pub dimension: Option<usize>,
    /// Whether its type does.
    pub is_fixed_size: bool,
}

impl VectorColumn {
    pub fn find(snapshot: &Arc<Snapshot>, name: &str) -> Result<Self> {
        let schema = plan(snapshot, name, None)?.schema;
        let mut fields = &schema.fields()[..];
        let mut path = Vec::new();
        let (item, dimension) = loop {
            let [field] = fields else { break (&DataType::Null, None) };
            path.push(field.name().clone());
            match field.data_type() {
                DataType::Struct(inner) => fields = inner,
                DataType::FixedSizeList(item, size) => {
                    break (item.data_type(), Some(*size as usize));
                }
                DataType::List(item) | DataType::LargeList(item) => break (item.data_type(), None),
                _ => break (&DataType::Null, None),
            }
        };
        let item = item.clone();
        let is_fixed_size = dimension.is_some();
        let column = Self {
            snapshot: snapshot.clone(),
            name: name.into(),
            path,
            item,
            dimension,
            is_fixed_size,
        };
        if !column.item.is_floating() || dimension == Some(0) {
            let found = fields.first().map_or(&DataType::Null, |field| field.data_type());
            return Err(
                column.refuse(format_args!("vectors are lists of floats, but it is {found}"))
            );
        }
        Ok(column)
    }

    pub fn refuse(&self, cause: impl std::fmt::Display) -> Error {
        Error::invalid(cause).with_file(&self.snapshot.name).with_column(&self.name)
    }

    /// The length of the first vector among `rows`, if they have any.
    pub fn first_length(&self, rows: &Selection) -> Result<Option<usize>> {
        let plan = plan(&self.snapshot, &self.name, Some(1))?.of_rows(rows.clone());
        let context = plan.context();
        for batch in plan.run(FIRST_ROWS, &context) {
            let lists = Lists::new(batch?.column(0));
            let mut lengths = (0..lists.offsets.len() - 1).map(|index| lists.length(index));
            if let Some(length) = lengths.find(|&length| length > 0) {
                return Ok(Some(length));
            }
        }
        Ok(None)
    }

    /// Offers the vectors of `rows` to a search.
    pub fn measure(&self, rows: &Selection, exact: &mut ExactSearch, threads: usize) -> Result<()> {
        self.read(rows, exact.dimension(), threads, |vectors, rows| {
            exact.offer(vectors, rows, threads);
            Ok(())
        })
    }

    /// Calls `take` with the vectors of `rows` and their numbers, some at a time and in order.
    /// It leaves out those that are null, have a null or are empty.
    pub fn read(
        &self,
        rows: &Selection,
        dimension: usize,
        threads: usize,
        mut take: impl FnMut(&[f32], &[u64]) -> Result<()>,
    ) -> Result<()> {
        if rows.is_none() {
            return Ok(());
        }
        let plan = plan(&self.snapshot, &self.name, Some(threads))?.of_rows(rows.clone());
        let context = plan.context();
        let batch_rows = SHARE_VALUES.div_ceil(dimension).saturating_mul(threads);
        let mut numbers = rows.ranges().flatten().map(|row| row as u64);
        for batch in plan.run(batch_rows, &context) {
            let lists = Lists::new(batch?.column(0));
            let mut kept = Vec::with_capacity(lists.offsets.len());
            let mut starts = Vec::with_capacity(lists.offsets.len());
            for (index, row) in (0..lists.offsets.len() - 1).zip(&mut numbers) {
                match lists.length(index) {
                    0 => continue,
                    length if length == dimension => {}
                    length => {
                        let others = if self.dimension.is_some() {
                            "other rows have"
                        } else {
                            "the query has"
                        };
                        let cause =
                            format!("row {row} has {length} values, but {others} {dimension}");
                        return Err(self.refuse(cause));
                    }
                }
                kept.push(row);
                starts.push(lists.offsets[index]);
            }
            let values = as_f32(&lists.values);
            let first = lists.offsets[0];
            if lists.offsets.last() == Some(&(first + kept.len() * dimension)) {
                take(&values[first..][..kept.len() * dimension], &kept)?;
            } else {
                let vectors: Vec<_> = starts.iter().map(|&at| &values[at..][..dimension]).collect();
                take(&vectors.concat(), &kept)?;
            }
        }
        Ok(())
    }
}

fn plan(snapshot: &Arc<Snapshot>, column: &str, threads: Option<usize>) -> Result<Plan> {
    let mut options = ScanOptions { threads, ..ScanOptions::default() };
    options.projection.columns = Some(Columns::Named(vec![column.to_owned()]));
    Plan::new(snapshot, &options)
}

/// Lists of any layout.
struct Lists {
    /// With those of the structs above them.
    nulls: Option<NullBuffer>,
    offsets: Vec<usize>,
    values: ArrayRef,
    null_values: Option<NullBuffer>,
}

impl Lists {
    fn new(mut array: &ArrayRef) -> Self {
        let mut nulls = array.nulls().cloned();
        while let Some(parent) = array.as_struct_opt() {
            array = parent.column(0);
            nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
        }
        let (offsets, values) = if let Some(lists) = array.as_list_opt::<i32>() {
            (lists.offsets().iter().map(|&at| at as usize).collect(), lists.values())
        } else if let Some(lists) = array.as_list_opt::<i64>() {
            (lists.offsets().iter().map(|&at| at as usize).collect(), lists.values())
        } else {
            let lists = array.as_fixed_size_list();
            let start = |index: usize| index * lists.value_length() as usize;
            ((0..=lists.len()).map(start).collect(), lists.values())
        };
        let null_values = values.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        Self { nulls, offsets, values: values.clone(), null_values }
    }

    /// Zero for a list that is null or has a null.
    fn length(&self, index: usize) -> usize {
        let start = self.offsets[index];
        let length = self.offsets[index + 1] - self.offsets[index];
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
        let has_null = |nulls: &NullBuffer| nulls.slice(start, length).null_count() > 0;
        if is_null || self.null_values.as_ref().is_some_and(has_null) { 0 } else { length }
    }
}

/// `values` as floats of the type `item`.
pub(super) fn from_f32(values: Vec<f32>, item: &DataType) -> ArrayRef {
    match item {
        DataType::Float16 => {
            let bits = values.iter().map(|&value| f16::from_f32(value).to_bits());
            Arc::new(Float16Array::new(Buffer::from_iter(bits).into(), None))
        }
        DataType::Float64 => {
            Arc::new(Float64Array::from_iter_values(values.into_iter().map(f64::from)))
        }
        _ => Arc::new(Float32Array::from(values)),
    }
}

pub(super) fn as_f32(values: &ArrayRef) -> Cow<'_, [f32]> {
    if let Some(halves) = values.as_primitive_opt::<Float16Type>() {
        // Through the bits, since Arrow may have another version of the crate.
        halves.values().inner().typed_data::<u16>().reinterpret_cast::<f16>().to_f32_vec().into()
    } else if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        doubles.values().iter().map(|&value| value as f32).collect()
    } else {
        values.as_primitive::<Float32Type>().values()[..].into()
    }
}
