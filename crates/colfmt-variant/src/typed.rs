//! Values of mixed types, as one array for each type.

use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use colfmt_common::Result;

use crate::leaf::LeafBuilder;
use crate::{Kind, Scalar};

/// What objects and arrays become among values of plain types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    /// Structs without fields: they are not null, and compare with nothing.
    Opaque,
    /// Strings of JSON.
    Json,
}

/// Each of its arrays has all rows, and is null where a row's value is of another type.
pub(crate) struct TypedArrays {
    rows: usize,
    /// Each with the rows that it has so far.
    leaves: Vec<(Kind, LeafBuilder, usize)>,
    opaque: Option<BooleanBufferBuilder>,
}

impl TypedArrays {
    pub fn new(rows: usize) -> Self {
        Self { rows, leaves: Vec::new(), opaque: None }
    }

    /// Rows come in ascending order.
    pub fn push(&mut self, row: usize, scalar: Scalar) {
        let Some(kind) = scalar.kind().map(Kind::widest) else { return };
        let position = self.leaves.iter().position(|leaf| leaf.0 == kind).unwrap_or_else(|| {
            self.leaves.push((kind, LeafBuilder::new(kind), 0));
            self.leaves.len() - 1
        });
        let (_, leaf, filled) = &mut self.leaves[position];
        leaf.push_nulls(row - *filled);
        leaf.push(scalar);
        *filled = row + 1;
    }

    pub fn push_opaque(&mut self, row: usize) {
        let rows = self.opaque.get_or_insert_with(|| BooleanBufferBuilder::new(self.rows));
        rows.resize(self.rows);
        rows.set_bit(row, true);
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        let leaves = self.leaves.into_iter().map(|(_, mut leaf, filled)| {
            leaf.push_nulls(self.rows - filled);
            leaf.finish()
        });
        let nested = self.opaque.map(|mut rows| opaque(self.rows, Some(rows.finish().into())));
        leaves.chain(nested.map(Ok)).collect()
    }
}

pub(crate) fn opaque(rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(StructArray::new_empty_fields(rows, nulls))
}
