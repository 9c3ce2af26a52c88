//! Loops that read and build strings.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, StringViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use colfmt_common::Result;

use crate::typed::arrays::{any_null, check_result_size, row_count};
use crate::typed::node::Kernel;

/// The arguments of a function, each as text or as an integer.
pub(super) struct Columns<'a>(Vec<(Option<&'a StringViewArray>, Option<&'a Int64Array>)>);

/// One row of [`Columns`].
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    columns: &'a Columns<'a>,
    row: usize,
}

impl<'a> Columns<'a> {
    pub fn new(args: &'a [ArrayRef]) -> Self {
        Self(
            args.iter()
                .map(|arg| (arg.as_string_view_opt(), arg.as_primitive_opt::<Int64Type>()))
                .collect(),
        )
    }

    pub fn row(&'a self, row: usize) -> Row<'a> {
        Row { columns: self, row }
    }
}

impl<'a> Row<'a> {
    pub fn len(self) -> usize {
        self.columns.0.len()
    }

    /// `None` for a null, and for an argument that was left out.
    #[inline]
    pub fn optional_text(self, index: usize) -> Option<&'a str> {
        let array = self.columns.0.get(index)?.0?;
        let row = self.row.min(array.len() - 1);
        array.is_valid(row).then(|| array.value(row))
    }

    #[inline]
    pub fn text(self, index: usize) -> &'a str {
        self.optional_text(index).unwrap_or_default()
    }

    #[inline]
    pub fn integer(self, index: usize) -> i64 {
        self.columns.0[index].1.map_or(0, |array| array.value(self.row.min(array.len() - 1)))
    }
}

/// Strings that `write` appends to an empty one, in the rows that are `valid`.
pub(super) fn build_text(
    rows: usize,
    valid: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    let mut builder = StringViewBuilder::with_capacity(rows);
    let mut text = String::new();
    let mut bytes = 0;
    for row in 0..rows {
        if valid.as_ref().is_some_and(|valid| valid.is_null(row)) {
            builder.append_null();
            continue;
        }
        text.clear();
        write(row, &mut text)?;
        bytes += text.len();
        check_result_size(bytes)?;
        builder.append_value(&text);
    }
    Ok(Arc::new(builder.finish()))
}

/// A function of strings and integers that gives text.
pub(super) fn text_kernel(
    write: impl Fn(Row, &mut String) -> Result<()> + Send + Sync + 'static,
) -> Kernel {
    Kernel::new(DataType::Utf8View, move |args, _| {
        let columns = Columns::new(args);
        build_text(row_count(args), any_null(args), |row, out| write(columns.row(row), out))
    })
}

/// A function that gives a part of one of its strings.
pub(super) fn slice_kernel(
    part: impl for<'a> Fn(Row<'a>) -> &'a str + Send + Sync + 'static,
) -> Kernel {
    text_kernel(move |row, out| {
        out.push_str(part(row));
        Ok(())
    })
}

/// A function of strings that gives an integer.
pub(super) fn integer_kernel(count: impl Fn(Row) -> usize + Send + Sync + 'static) -> Kernel {
    Kernel::new(DataType::Int64, move |args, _| {
        let columns = Columns::new(args);
        let values = (0..row_count(args)).map(|row| count(columns.row(row)) as i64);
        Ok(Arc::new(Int64Array::new(values.collect(), any_null(args))))
    })
}

/// A test of strings.
pub(super) fn test_kernel(test: impl Fn(Row) -> bool + Send + Sync + 'static) -> Kernel {
    Kernel::new(DataType::Boolean, move |args, _| {
        let columns = Columns::new(args);
        let bits = BooleanBuffer::collect_bool(row_count(args), |row| test(columns.row(row)));
        Ok(Arc::new(BooleanArray::new(bits, any_null(args))))
    })
}
